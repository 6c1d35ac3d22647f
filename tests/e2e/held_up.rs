//! A run that something outside holds up: a reader that takes no output, or a locked store.

use std::io::{BufRead, BufReader};
use std::process::Child;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use posse_testkit::{Latch, Response};
use serde_json::json;

use crate::pty::{CTRL_C, IDLE, Tty};
use crate::rig::{Rig, eventually, finish};

const WAITING: &str = "waiting for the session store";

#[cfg(target_os = "linux")]
fn own_memory_mb(child: &Child) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.trim().trim_end_matches(" kB").parse::<usize>().unwrap() / 1024
}

#[test]
fn with_stdout_blocked_the_work_goes_on_in_bounded_memory_and_no_line_is_lost() {
    const ITEMS: usize = 300;
    // The events of all items together hold 60 MB.
    let rig = Rig::new(|seen| Response::text(format!("{} {}", seen.task(), "x".repeat(100_000))));
    rig.set_models(json!([{"id": "coder", "maxTokens": 100_000, "contextWindow": 1_000_000}]));
    let items: Vec<_> = (0..ITEMS).map(|number| number.to_string()).collect();
    let mut command = rig.command(&["map", "--json", "{item}"]);
    let child = command.args(&items).spawn().unwrap();
    eventually("every item is asked for", || rig.server.requests().len() == ITEMS);
    #[cfg(target_os = "linux")]
    assert!(own_memory_mb(&child) < 45, "{} MB", own_memory_mb(&child));

    let events = finish(child).ends(0, &[]).events();
    let of_type = |kind: &'static str| events.iter().filter(move |event| event["type"] == kind);
    let lines: Vec<_> = of_type("map:item").map(|line| line["item"].as_str().unwrap()).collect();
    assert_eq!(lines, items);
    assert_eq!(of_type("turn:completed").count(), ITEMS);
    assert_eq!(of_type("subagents:completed").count(), ITEMS + 1);
    assert_eq!(of_type("missed").count(), 0);
}

/// Holds the store's lock until it is dropped, as a posse that is stopped in mid-write does.
fn lock_store(rig: &Rig) -> rusqlite::Connection {
    let store = rusqlite::Connection::open(rig.path("~/.posse/sessions/sessions.db")).unwrap();
    store.execute_batch("BEGIN IMMEDIATE").unwrap();
    store
}

#[track_caller]
fn wait_until_it_says_why(child: &mut Child) {
    let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains(WAITING)));
}

/// Its model answers the task `held` only once `latch` is open.
fn holding(latch: &Latch) -> Rig {
    let latch = latch.clone();
    Rig::new(move |seen| match seen.task() {
        "held" => Response::text("done").held_until(&latch),
        _ => Response::text("done"),
    })
}

#[test]
fn at_a_locked_store_every_command_waits_says_why_and_then_goes_on() {
    let latch = Latch::new();
    let rig = holding(&latch);
    rig.run(&["exec", "--session-id", "old", "quick"]).ends(0, &[]);
    let mut running = rig.command(&["exec", "held"]).spawn().unwrap();
    rig.server.wait_for(|all| all.len() == 2);
    let lock = lock_store(&rig);
    latch.open();
    let mut starting = rig.command(&["exec", "quick"]).spawn().unwrap();
    let mut deleting = rig.command(&["sessions", "delete", "old"]).spawn().unwrap();
    for child in [&mut running, &mut starting, &mut deleting] {
        wait_until_it_says_why(child);
    }
    drop(lock);
    for child in [running, starting] {
        assert_eq!(finish(child).ends(0, &["free again"]).stdout, "done\n");
    }
    assert_eq!(finish(deleting).ends(0, &[]).stdout, "Deleted old.\n");
}

#[test]
fn a_signal_ends_a_run_that_waits_for_the_store_and_it_can_be_resumed() {
    let latch = Latch::new();
    let rig = holding(&latch);
    let start = |id| rig.command(&["exec", "--session-id", id, "held"]).spawn().unwrap();
    let mut runs = [(start("term"), Signal::SIGTERM, 143), (start("int"), Signal::SIGINT, 130)];
    rig.server.wait_for(|all| all.len() == 2);
    let lock = lock_store(&rig);
    latch.open();
    for (child, signal, _) in &mut runs {
        wait_until_it_says_why(child);
        kill(Pid::from_raw(child.id() as i32), *signal).unwrap();
    }
    for (child, _, code) in runs {
        finish(child).ends(code, &[]);
    }
    drop(lock);
    assert_eq!(rig.run(&["exec", "--resume", "term"]).ends(0, &[]).stdout, "done\n");
}

#[test]
fn a_stop_ends_a_command_although_it_cannot_be_recorded() {
    let rig = Rig::calling("bash", json!({"command": "sleep 987"}));
    let is_sleeping = || rig.processes().iter().any(|(_, line)| line.starts_with("sleep 987"));
    let tty = Tty::start(&rig.command(&["-y", "go"]), 200, 40);
    eventually("the command runs", is_sleeping);
    tty.sees("Esc interrupts");
    let lock = lock_store(&rig);
    tty.press(CTRL_C).sees(WAITING);
    eventually("the command has ended", || !is_sleeping());
    drop(lock);
    tty.sees("Stopped.");
}

#[test]
fn the_terminal_says_that_it_waits_for_the_store_and_can_be_left() {
    let rig = holding(&Latch::new());
    rig.run(&["exec", "quick"]).ends(0, &[]);
    let mut open = Tty::start(&rig.command(&[]), 200, 40);
    open.sees("mock/coder");
    let lock = lock_store(&rig);
    let [mut impatient, patient] = [(); 2].map(|()| Tty::start(&rig.command(&[]), 200, 40));
    open.say("quick").sees(WAITING).say("/quit").answer("a write to the session store", "1");
    assert_eq!(open.child.wait().unwrap().code(), Some(0));
    impatient.sees(WAITING).press(CTRL_C);
    assert_eq!(impatient.child.wait().unwrap().code(), Some(2));
    patient.sees(WAITING).press("typed early");
    drop(lock);
    patient.sees("mock/coder").sees("› typed early").loses(IDLE);
}
