//! Steering and stopping, jobs, and coming back.

use std::sync::atomic::{AtomicBool, Ordering};

use posse_testkit::{Latch, Response};
use serde_json::json;

use super::*;
use crate::pty::*;
use crate::rig::spawn;

#[test]
fn enter_steers_the_task_and_tab_queues_another() {
    let latch = Latch::new();
    let held = latch.clone();
    let rig = Rig::new(move |seen| match seen.turn() {
        0 => Response::call("read", json!({"path": "."})).held_until(&held),
        turn => Response::text(format!("Answer {turn}.")),
    });
    let tty = open(&rig, &["go"]);
    rig.server.wait_for(|all| all.len() == 1);
    tty.sees("Enter steers").press("afterwards").sees("› afterwards").press("\t").sees("Queued.");
    tty.say("meanwhile").sees("next turn");
    latch.open();
    tty.sees("Answer 2.");
    let heard: Vec<_> = rig.server.requests().iter().map(|seen| seen.since_reply()).collect();
    assert!(heard[1].contains("meanwhile") && !heard[1].contains("afterwards"), "{heard:?}");
    assert_eq!(heard[2], "afterwards");
}

#[test]
fn one_agent_is_opened_steered_and_stopped_from_the_widget() {
    let latch = Latch::new();
    let held = latch.clone();
    let rig = Rig::new(move |seen| match (seen.task(), seen.turn()) {
        ("lead", 0) => calls("agents", [spawn("scout"), spawn("other")]),
        ("lead", _) => Response::text("Waiting."),
        ("scout", 0) => Response::call("read", json!({"path": "."})).held_until(&held),
        ("scout", _) if seen.text().contains("look left") => {
            Response::text("Looking left").last_chunk_held_until(&Latch::new())
        }
        _ => Response::text("").silent(),
    });
    let tty = open(&rig, &["lead"]);
    tty.sees("Waiting.")
        .press(DOWN)
        .sees("x stops")
        .press(ENTER)
        .loses("Waiting.")
        .say("look left");
    tty.until("the steer", |screen| {
        screen.contains("look left") && !screen.rsplit('›').next().unwrap().contains("look left")
    });
    latch.open();
    tty.sees("Looking").press(ESC).sees("x stops").press("x").sees("stopped");
    tty.press(ESC).loses("x stops").say("/agents").sees("In this session");
    let status = |name| tty.all().lines().any(|row| row.contains(name) && row.ends_with("running"));
    assert_eq!((status("scout"), status("other")), (false, true), "{}", tty.all());
}

#[test]
fn esc_leaves_agents_working_and_ctrl_c_stops_them() {
    let latch = Latch::new();
    let held = latch.clone();
    let rig = Rig::new(move |seen| match (seen.task(), seen.turn()) {
        ("lead", 0) => calls("agents", [spawn("quick"), spawn("slow")]),
        ("quick", _) => Response::text("A finding.").held_until(&held),
        _ => Response::text("").silent(),
    });
    let tty = open(&rig, &["lead"]);
    rig.server.wait_for(|all| all.len() == 4);
    tty.sees("Enter steers").press("later").sees("› later").press("\t").sees("Queued.");
    tty.press(ESC).sees("back in the editor").press("\x15");
    latch.open();
    tty.sees("A finding.").sees(IDLE).say("and now?");
    rig.server.wait_for(|all| all.len() == 5);
    let heard = rig.server.requests()[4].since_reply();
    assert!(heard.contains("A finding.") && heard.contains("and now?"), "{heard}");
    tty.press(CTRL_C).sees("the user stopped the task");
    quit(tty);
}

#[test]
fn a_monitor_and_a_schedule_wake_an_idle_session() {
    let rig = Rig::new(|seen| match seen.turn() {
        0 => Response::call(
            "jobs",
            json!({"action": "monitor", "name": "log", "command": "read line <pipe; echo $line; sleep 99"}),
        ),
        1 => Response::text("Watching."),
        2 => Response::call(
            "jobs",
            json!({"action": "schedule", "in": "1s", "prompt": "Check again"}),
        ),
        3 => Response::text("Scheduled."),
        _ => Response::text(format!("Woken: {}", seen.last().contains("Check again"))),
    });
    nix::unistd::mkfifo(&rig.path("pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let mut tty = open(&rig, &["-y", "go"]);
    tty.sees("Watching.").sees(IDLE);
    rig.write("pipe", "disk full\n");
    tty.sees("│ disk full").sees("is due").sees("Woken: true").sees(IDLE);
    tty.press("\x04").sees("Under way: 1 job. Quit?").press("1");
    ends(&mut tty, 0);
}

#[test]
fn a_killed_session_is_picked_and_goes_on() {
    let is_first = AtomicBool::new(true);
    let rig = Rig::new(move |seen| match (seen.task(), seen.turn()) {
        ("lead", 0) => calls("agents", [spawn("scout"), json!({"action": "wait"})]),
        ("lead", _) => Response::text(format!("Got it: {}", seen.text().contains("a finding"))),
        _ if is_first.swap(false, Ordering::SeqCst) => Response::text("").silent(),
        _ => Response::text("a finding"),
    });
    let tty = open(&rig, &["lead"]);
    rig.server.wait_for(|all| all.len() == 2);
    drop(tty);
    let mut tty = Tty::start(&rig.command(&["resume"]), 100, 40);
    tty.sees("1 agent")
        .press(ENTER)
        .sees("Unfinished: the task, scout.")
        .sees("Go on with it?")
        .press("1");
    tty.sees("Got it: true").sees(IDLE).press("\x04").sees("To resume: posse resume");
    ends(&mut tty, 0);
}

#[test]
fn a_map_opens_to_its_items_and_each_to_its_transcript_and_its_diff() {
    let rig = Rig::new(|seen| match (seen.task(), seen.turn()) {
        ("lead", 0) => {
            let items = ["first", "second"];
            calls(
                "agents",
                [json!({"action": "map", "name": "both", "task": "{item}", "items": items})],
            )
        }
        ("lead", _) => Response::text("Mapping."),
        (item, 0) => Response::text(format!("Working on {item}.")).and_call(
            "edit",
            json!({"path": item, "old_string": "", "new_string": format!("in {item}")}),
        ),
        _ => Response::text("").silent(),
    });
    let tty = open(&rig, &["-y", "lead"]);
    rig.server.wait_for(|all| all.len() == 6);
    tty.sees("0/2 passed").press(DOWN).sees("Enter opens").press(ENTER);
    tty.sees("running      second").press("2").sees("Working on second.");
    tty.press("\t").sees("+in second").press("\t").sees("Working on second.");
    tty.press(ESC).sees("Open an item").press("1").sees("Working on first.");
}
