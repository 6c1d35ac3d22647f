//! What a rewind and a fork do about sub-agents from earlier prompts.

use posse_testkit::Latch;

use super::*;
use crate::pty::{ENTER, ESC};
use crate::rig::{assert_has, spawn};

#[test]
fn the_agent_hears_that_the_files_of_a_result_which_comes_again_are_gone() {
    let latch = Latch::new();
    let held = latch.clone();
    let rig = Rig::new(move |seen| match (seen.task(), seen.turn()) {
        ("early", 0) => Response::call("bash", json!({"command": "touch work"})).held_until(&held),
        ("early", _) => Response::text("The early result."),
        (_, 0) => Response::call("agents", spawn("early")),
        _ if seen.last().contains("instead") => Response::text("Did instead."),
        _ if seen.last().contains("early result") => Response::text("Got it."),
        _ => Response::text(format!("Began {}.", prompt_of(seen))),
    });
    let tty = open(&rig, &["first"]);
    tty.sees("Began first.").press(ESC).sees(IDLE).say("second").sees("Began second.");
    latch.open();
    tty.sees("Got it.").sees(IDLE);
    tty.say("/rewind").sees("1. second").press(ENTER).sees("What goes back?").press("1");
    tty.sees("Undone: 1 file").sees("back in the editor").press(CLEAR_DRAFT);
    task(&tty, "instead");
    assert_has(&last_request(&rig), &["The early result.", "They are gone: work."]);
}

/// A session in which the prompt `second` has sent the agent of `first` a new task.
fn with_follow_up(reply: fn() -> Response) -> (Rig, Tty) {
    let mut helper = spawn("helper");
    helper["background"] = json!(false);
    let send = json!({"action": "send", "agent": "helper", "message": "follow-up"});
    let rig = Rig::new(move |seen| match (seen.task(), seen.turn()) {
        ("helper", 0) => Response::text("Helped."),
        ("helper", _) => reply(),
        (_, 0) => Response::call("agents", helper.clone()),
        _ if seen.last() == "second" => Response::call("agents", send.clone()),
        _ if seen.last().contains("instead") => Response::text("Did instead."),
        _ if seen.last().contains("late result") => Response::text("Got it."),
        _ => {
            Response::text(format!("Began {}.", if seen.turn() == 1 { "first" } else { "second" }))
        }
    });
    let tty = open(&rig, &["first"]);
    tty.sees("Began first.").sees(IDLE).say("second");
    (rig, tty)
}

#[test]
fn a_task_that_a_later_prompt_gave_to_an_older_agent_is_stopped_and_has_no_result() {
    let (rig, tty) = with_follow_up(|| Response::text("").silent());
    tty.sees("Began second.").say("/rewind").sees("1. second").press(ENTER);
    tty.sees("Stopped 1 later agent.").sees("back in the editor").press(CLEAR_DRAFT);
    task(&tty, "instead");
    assert!(!last_request(&rig).contains("went back"), "{}", last_request(&rig));
}

#[test]
fn the_result_of_such_a_task_does_not_come_again() {
    let (rig, tty) = with_follow_up(|| Response::text("The late result."));
    tty.sees("Got it.").sees(IDLE).say("/rewind").sees("1. second").press(ENTER);
    tty.sees("back in the editor").press(CLEAR_DRAFT);
    task(&tty, "instead");
    let request = last_request(&rig);
    assert!(request.contains("Helped.") && !request.contains("late result"), "{request}");
}

#[test]
fn a_fork_waits_for_a_merge_and_an_undone_merge_comes_back_with_redo() {
    let mut kid = spawn("kid");
    kid["background"] = json!(false);
    kid["isolation"] = json!("worktree");
    let rig = Rig::new(move |seen| match (seen.task(), seen.turn()) {
        ("first", 0) => Response::call("agents", kid.clone()),
        ("first", 1) => Response::text("Did first."),
        ("first", _) if !has_result(seen) => {
            Response::call("agents", json!({"action": "merge", "agent": "kid"}))
        }
        ("first", _) => obey(seen),
        (_, 0) => Response::call("bash", json!({"command": "echo x >work"})),
        _ => Response::text("Done."),
    });
    rig.sh("git init -q; echo a >a; git add .; git commit -qm a");
    let tty = open(&rig, &["--session-id", "s"]);
    task(&tty, "first");
    tty.say("/fork").sees("the agent kid has work that is not merged");
    task(&tty, "merge");
    tty.say("/undo").sees("Undone: 1 file");
    task(&tty, "again");
    assert_has(&last_request(&rig), &["/redo brings it back"]);
    tty.say("/redo").sees("Redone: 1 file");
    assert_eq!(rig.read("work"), "x\n");
    tty.say("/fork").sees("/resume s");
}
