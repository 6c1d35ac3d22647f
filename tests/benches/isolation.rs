//! What the sandbox and a worktree cost: `cargo bench --bench isolation`.

#![allow(clippy::unwrap_used, clippy::disallowed_methods, reason = "a benchmark starts programs")]
#![allow(dead_code, reason = "the rig is shared with the end-to-end tests")]

#[path = "../e2e/rig.rs"]
mod rig;

use std::time::{Duration, Instant};

use posse_testkit::Response;
use serde_json::json;

use rig::Rig;

const COMMANDS: u32 = 500;

fn median(mut run: impl FnMut()) -> Duration {
    let mut times = [(); 9].map(|()| {
        let began = Instant::now();
        run();
        began.elapsed()
    });
    times.sort();
    times[4]
}

fn main() {
    let (stamp, stamps) = std::sync::mpsc::channel();
    let rig = Rig::new(move |seen| {
        stamp.send(Instant::now()).unwrap();
        match (seen.task(), seen.turn()) {
            ("commands", 0) => (0..COMMANDS).fold(Response::text(""), |reply, _| {
                reply.and_call("bash", json!({"command": "true"}))
            }),
            (isolation @ ("none" | "worktree"), 0) => Response::call(
                "agents",
                json!({"action": "spawn", "task": "rest", "isolation": isolation, "background": false}),
            ),
            _ => Response::text("done"),
        }
    });
    for number in 0..2000 {
        rig.write(&format!("d{}/f{number}", number % 50), format!("line {number}\n").repeat(300));
    }
    rig.sh("git init -q; git add .; git commit -qm Files; sleep 1; git status");
    let exec = |mode, task| {
        median(|| _ = rig.run(&["exec", "--strict", "--mode", mode, task]).ends(0, &[]))
    };
    for mode in ["bypass", "auto"] {
        println!("a command in {mode}: {:.2?}", exec(mode, "commands") / COMMANDS);
    }
    for isolation in ["none", "worktree"] {
        stamps.try_iter().count();
        exec("auto", isolation);
        let requests: Vec<_> = stamps.try_iter().collect();
        for (step, what) in ["from the spawn to its request", "from its answer to the result"]
            .into_iter()
            .enumerate()
        {
            let mut times: Vec<_> =
                requests.chunks(3).map(|run| run[step + 1] - run[step]).collect();
            times.sort();
            println!("isolation {isolation}, {what}: {:.0?}", times[times.len() / 2]);
        }
    }
    for action in ["add", "remove"] {
        let mut numbers = 0..;
        let time = median(|| {
            drop(rig.sh(&format!("git worktree {action} ../w{}", numbers.next().unwrap())))
        });
        println!("git worktree {action}: {time:.0?}");
    }
}
