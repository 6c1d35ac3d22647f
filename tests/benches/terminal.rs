//! Times the interactive session on a pseudo-terminal: `cargo bench --bench terminal`.

#![allow(clippy::unwrap_used, clippy::disallowed_methods, reason = "a benchmark starts programs")]
#![allow(dead_code, reason = "the rigs are shared with the end-to-end tests")]

#[path = "../e2e/pty.rs"]
mod pty;
#[path = "../e2e/rig.rs"]
mod rig;

use std::time::{Duration, Instant};

use posse_testkit::{MockServer, Response};
use serde_json::json;

use pty::{IDLE, Tty};
use rig::{Rig, spawn};

fn report(what: &str, mut times: Vec<Duration>) {
    times.sort();
    println!(
        "{what}: median {:.1?}, worst {:.1?} of {}",
        times[times.len() / 2],
        times[times.len() - 1],
        times.len()
    );
}

fn cpu_time(process: u32) -> Duration {
    let threads = std::fs::read_dir(format!("/proc/{process}/task")).unwrap();
    let stats = threads
        .filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("schedstat")).ok());
    Duration::from_nanos(
        stats.map(|stat| stat.split(' ').next().unwrap().parse::<u64>().unwrap()).sum(),
    )
}

fn key_times(tty: &Tty) -> Vec<Duration> {
    let time = |typed: usize| {
        std::thread::sleep(Duration::from_millis(23));
        let began = Instant::now();
        tty.press("z").sees(&"z".repeat(typed));
        began.elapsed()
    };
    (1..=100).map(time).collect()
}

fn streaming(history: usize) -> Rig {
    let rig = Rig::new(move |seen| match (seen.task(), seen.turn()) {
        ("lead", 0) => (0..64)
            .fold(Response::text("A line of history.\n\n".repeat(history / 2)), |reply, number| {
                reply.and_call("agents", spawn(&format!("w{number}")))
            }),
        ("lead", _) => Response::text("Under way."),
        _ => Response::text("word ".repeat(20_000)).slow(Duration::from_millis(20)),
    });
    let mut models = rig.server.models_json();
    models["providers"]["mock"]["models"][0]["contextWindow"] = json!(100_000_000);
    rig.write("~/.posse/models.json", models.to_string());
    rig.write(".pi/subagents.json", r#"{"maxConcurrent": 64}"#);
    rig
}

fn idle_times(rig: &Rig) {
    let [open, detached] = ["open", "detached"].map(|id| {
        let tty = Tty::start(&rig.command(&["--session-id", id, "hi"]), 160, 40);
        tty.sees("Hello.").sees(IDLE);
        tty
    });
    let processes = [&open, &detached].map(|tty| tty.forked().unwrap());
    detached.say("/detach").sees("posse attach");
    std::thread::sleep(Duration::from_secs(15));
    let before = processes.map(cpu_time);
    std::thread::sleep(Duration::from_secs(20));
    let [open, detached] = [0, 1].map(|at| cpu_time(processes[at]) - before[at]);
    println!("posse, CPU in 20 idle seconds: {open:?}, and detached {detached:?}");
    rig.run(&["stop", "detached"]).ends(0, &[]);
}

/// All items are done but one, which gets no reply.
fn attach_times(items: usize) -> Vec<Duration> {
    // Keeping every request would make this process large, and so each start of a terminal slow.
    let rig = Rig::with(MockServer::builder().forgetful().start(|seen| match seen.task() {
        "0" => Response::text("").silent(),
        _ => Response::text("Done."),
    }));
    let list: String = (0..=items).rev().map(|number| format!("{number}\n")).collect();
    rig.pipe(list.as_bytes(), &["map", "--detach", "--session-id", "s", "{item}"]).ends(0, &[]);
    let progress = format!("{items}/{} passed", items + 1);
    while !rig.run(&["ps"]).stdout.contains(&progress) {
        std::thread::sleep(Duration::from_millis(500));
    }
    let attach = |_| {
        std::thread::sleep(Duration::from_millis(50));
        let began = Instant::now();
        let tty = Tty::start(&rig.command(&["attach", "s"]), 160, 40);
        tty.sees(&progress);
        began.elapsed()
    };
    let times = (0..20).map(attach).collect();
    rig.run(&["stop", "s"]).ends(0, &[]);
    times
}

fn main() {
    let rig = Rig::new(|_| Response::text("Hello."));
    let mut bash = rig.program("bash");
    bash.args(["--norc"]).env("PS1", IDLE);
    for (name, command) in [("posse", &rig.command(&[])), ("bash", &bash)] {
        let start = |_| {
            let began = Instant::now();
            let tty = Tty::start(command, 160, 40);
            tty.sees(IDLE);
            began.elapsed()
        };
        report(&format!("{name}, start"), (0..20).map(start).collect());
        report(&format!("{name}, a key"), key_times(Tty::start(command, 160, 40).sees(IDLE)));
    }

    idle_times(&rig);
    for items in [100, 10_000] {
        report(&format!("posse, attaching to a map after {items} items"), attach_times(items));
    }

    for history in [0, 100_000] {
        let rig = streaming(history);
        let tty = Tty::start(&rig.command(&["lead"]), 160, 40);
        tty.sees("Under way.");
        rig.server.wait_for(|all| all.len() >= 66);
        report(
            &format!("posse, a key with 64 agents streaming after {history} lines"),
            key_times(&tty),
        );
    }
}
