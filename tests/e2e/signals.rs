//! However a run is ended, its processes end too.

use std::process::Child;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use posse_testkit::{Latch, Response};
use serde_json::json;

use crate::rig::{POSSE, Ran, Rig, eventually, finish, spawn};

fn send(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.id() as i32), signal).unwrap();
}

/// Signals posse while a sub-agent's command, which has left its session, still runs.
fn signalled(signal: Signal) -> Ran {
    let rig = Rig::new(|seen| match (seen.task(), seen.turn()) {
        ("lead", 0) => Response::call("agents", spawn("child")),
        ("lead", _) => Response::text("waiting"),
        _ => Response::call(
            "bash",
            json!({"command": "$(command -v setsid) sh -c 'echo $$ >p; mv p pid; exec sleep 600' & wait"}),
        ),
    });
    let child = rig.command(&["exec", "--json", "-y", "lead"]).spawn().unwrap();
    eventually("the command starts", || rig.path("pid").exists());
    send(&child, signal);
    let (ran, sleeper) = (finish(child), Pid::from_raw(rig.read("pid").trim().parse().unwrap()));
    if signal == Signal::SIGKILL {
        eventually("the command ends", || kill(sleeper, None).is_err());
    }
    assert!(kill(sleeper, None).is_err(), "the command outlived posse");
    ran
}

#[test]
fn an_interrupt_stops_every_agent() {
    let ran = signalled(Signal::SIGINT);
    assert_eq!(ran.ends(130, &["1 agent, "]).completed()["status"], "interrupted");
    assert!(ran.events().iter().any(|event| event["id"] == "a1" && event["status"] == "stopped"));
}

#[test]
fn an_interrupt_while_input_is_awaited_still_gives_the_last_event() {
    use std::io::{BufRead, BufReader, Write};

    let rig = Rig::new(|_| Response::text("unasked"));
    let (reader, mut input) = std::io::pipe().unwrap();
    input.write_all(b"a start").unwrap();
    let mut child = rig.command(&["exec", "--json", "go"]).stdin(reader).spawn().unwrap();
    let mut warning = String::new();
    BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut warning).unwrap();
    assert!(warning.contains("waiting for the piped input"), "{warning}");
    send(&child, Signal::SIGINT);
    assert_eq!(finish(child).ends(130, &[]).completed()["status"], "interrupted");
}

#[test]
fn term_and_hangup_suspend_the_run() {
    for signal in [Signal::SIGTERM, Signal::SIGHUP] {
        let ran = signalled(signal);
        assert_eq!(ran.ends(143, &[]).completed()["status"], "interrupted");
        assert!(ran.events().iter().all(|event| event["type"] != "subagents:failed"));
    }
}

#[test]
fn no_command_outlives_a_kill() {
    assert_eq!(signalled(Signal::SIGKILL).code, None);
}

#[test]
fn under_nohup_a_hangup_changes_nothing() {
    let latch = Latch::new();
    let held = latch.clone();
    let rig = Rig::new(move |_| Response::text("survived").held_until(&held));
    let child = rig.program("nohup").args([POSSE, "exec", "go"]).spawn().unwrap();
    rig.server.wait_for(|requests| requests.len() == 1);
    send(&child, Signal::SIGHUP);
    latch.open();
    assert_eq!(finish(child).ends(0, &[]).stdout, "survived\n");
}

#[test]
fn a_signal_ends_a_run_whose_output_nobody_takes() {
    let rig = Rig::new(|seen| match seen.turn() {
        0 => Response::text("x".repeat(1 << 20)).and_call("read", json!({"path": "."})),
        _ => Response::text("").silent(),
    });
    let mut child = rig.command(&["exec", "--json", "go"]).spawn().unwrap();
    rig.server.wait_for(|requests| requests.len() == 2);
    send(&child, Signal::SIGTERM);
    assert_eq!(child.wait().unwrap().code(), Some(143));
}
