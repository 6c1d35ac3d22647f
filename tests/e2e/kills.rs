//! `kill -9` at seeded moments. `POSSE_KILLS=1000` asks for more of them.

use std::collections::HashSet;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use posse_testkit::{Response, Seen};
use serde_json::json;

use crate::rig::{Rig, eventually, spawn};

const CHILDREN: [&str; 6] = ["c1", "c2", "c3", "c4", "c5", "c6"];

fn script(seen: &Seen) -> Response {
    match (seen.task(), seen.turn()) {
        ("lead", 0) => CHILDREN
            .iter()
            .fold(Response::text(""), |reply, name| reply.and_call("agents", spawn(name))),
        ("lead", _) => Response::text("done"),
        (name, turn @ 0..2) => {
            let line =
                format!("echo {name}.{turn} >> log; setsid sleep 600 >/dev/null 2>&1 & sleep 0.02");
            Response::call("bash", json!({"command": line}))
        }
        (name, _) => Response::text(format!("{name} is through")),
    }
}

/// The processes that work in `folder`: commands, what they left behind, and watchdogs.
fn processes_in(folder: &Path) -> usize {
    let all = std::fs::read_dir("/proc").unwrap().flatten();
    all.filter(|process| process.path().join("cwd").read_link().is_ok_and(|cwd| cwd == folder))
        .count()
}

/// Works one session to its end, through up to three kills, and gives their number.
fn survive(random: &mut fastrand::Rng) -> u32 {
    let (rig, mut kills) = (Rig::new(script), 0);
    let project = rig.path("").canonicalize().unwrap();
    let has_begun = || rig.run(&["sessions", "show", "last"]).code == Some(0);
    let arguments = |resumes| {
        if resumes { &["exec", "-y", "--resume", "last"][..] } else { &["exec", "-y", "lead"] }
    };
    for _ in 0..random.u32(1..=3) {
        let (before, mut command) =
            (rig.server.requests().len(), rig.command(arguments(has_begun())));
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        // The moment is a number of requests and then some microseconds, on a slow machine too.
        let requests = before + random.usize(0..(22_usize.saturating_sub(before)).max(1));
        while rig.server.requests().len() < requests && child.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_micros(500));
        }
        std::thread::sleep(Duration::from_micros(random.u64(0..15_000)));
        child.kill().unwrap();
        kills += u32::from(child.wait().unwrap().code().is_none());
        eventually("every process ends", || processes_in(&project) == 0);
    }
    assert_eq!(rig.run(arguments(has_begun())).ends(0, &["6 agents, "]).stdout, "done\n");
    eventually("every process ends", || processes_in(&project) == 0);

    assert_eq!(rig.server.refusals(), [""; 0]);
    let told = rig.server.requests().iter().rfind(|seen| seen.task() == "lead").unwrap().text();
    assert_eq!(
        CHILDREN.map(|name| told.matches(&format!("{name} is through")).count()),
        [1; 6],
        "{told}"
    );
    let log = std::fs::read_to_string(rig.path("log")).unwrap_or_default();
    assert_eq!(
        log.lines().collect::<HashSet<_>>().len(),
        log.lines().count(),
        "a command ran twice: {log}"
    );
    kills
}

#[test]
fn a_killed_run_loses_no_result_repeats_no_command_and_leaves_no_process() {
    let wanted = std::env::var("POSSE_KILLS").map_or(12, |count| count.parse().unwrap());
    let (mut kills, mut seed) = (0, 0);
    while kills < wanted {
        seed += 1;
        println!("seed {seed}, after {kills} kills");
        kills += survive(&mut fastrand::Rng::with_seed(seed));
    }
    println!("{kills} kills in {seed} sessions");
}
