//! `kill -9` at seeded moments. `POSSE_KILLS=1000` asks for more of them.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use posse_testkit::{Response, Seen, SeenMessage};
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
            let line = format!(
                "echo {name}.{turn} | tee -a log; setsid sleep 600 >/dev/null 2>&1 & sleep 0.02"
            );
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

/// A command may be missing from the log only if its agent was told of an interruption.
fn assert_each_command_ran_once(rig: &Rig, name: &str) {
    let log = rig.read("log");
    let last = rig.server.requests().into_iter().rfind(|seen| seen.task() == name).unwrap();
    let results = last.messages.iter().filter(|one| matches!(one, SeenMessage::Tool { .. }));
    let results: Vec<_> = results.map(SeenMessage::text).collect();
    assert_eq!(results.len(), 2, "{name}: {results:?}");
    for (turn, result) in results.iter().enumerate() {
        let line = format!("{name}.{turn}");
        let runs = log.lines().filter(|logged| *logged == line).count();
        let least = if result.contains("was interrupted") { 0 } else { 1 };
        assert!((least..=1).contains(&runs), "{line} ran {runs} times, and gave: {result}");
    }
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
        eventually("the moment comes", || {
            rig.server.requests().len() >= requests || child.try_wait().unwrap().is_some()
        });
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
    for name in CHILDREN {
        assert_each_command_ran_once(&rig, name);
    }
    kills
}

#[test]
fn a_killed_run_loses_no_result_repeats_no_command_and_leaves_no_process() {
    let wanted = std::env::var("POSSE_KILLS").map_or(12, |count| count.parse().unwrap());
    let (mut kills, mut seed) = (0, 0);
    while kills < wanted {
        seed += 1;
        assert!(seed <= 20 * u64::from(wanted), "the runs end before the kills come");
        println!("seed {seed}, after {kills} kills");
        kills += survive(&mut fastrand::Rng::with_seed(seed));
    }
    println!("{kills} kills in {seed} sessions");
}
