//! Approving a plan, and allowing all edits.

use serde_json::json;

use super::*;
use crate::pty::{CTRL_C, ENTER};
use crate::rig::assert_has;

fn create(path: &str) -> Value {
    json!({"path": path, "old_string": "", "new_string": "x"})
}

fn planning() -> Rig {
    Rig::new(|seen| match seen.since_reply() {
        said if said.contains("approved the plan") => Response::call("edit", create("made")),
        said if said.contains("wants changes") => {
            Response::call("ask", json!({"plan": "The **second** plan"}))
        }
        _ if seen.turn() == 0 => Response::call("ask", json!({"plan": "The first plan"})),
        said => Response::text(format!("Heard: {said}")),
    })
}

#[test]
fn a_plan_is_changed_and_then_approved_into_auto() {
    let rig = planning();
    let tty = open(&rig, &["--mode", "plan", "go"]);
    tty.sees("The first plan").answer("Carry out this plan?", "shorter").sees("shorter");
    tty.press(ENTER).sees("│ The second plan").sees("› shorter");
    assert!(!rig.path("made").exists());
    tty.answer("Carry out this plan?", "2").press(ENTER).sees("Heard:").sees("· auto ·");
    assert_eq!(rig.read("made"), "x");
    assert_has(
        &rig.server.requests().pop().unwrap().text(),
        &["new plan: shorter", "the mode to auto"],
    );
}

#[test]
fn a_plan_that_is_approved_into_default_still_asks_and_one_that_is_refused_changes_nothing() {
    let rig = planning();
    let tty = open(&rig, &["--mode", "plan", "go"]);
    tty.answer("Carry out this plan?", "1").press(ENTER).sees("Change made?");
    let tty = open(&rig, &["--mode", "plan", "go"]);
    tty.answer("Carry out this plan?", "3")
        .press(ENTER)
        .sees("Heard: The user has not")
        .sees("· plan ·");
    assert!(!rig.path("made").exists());
}

#[test]
fn changes_that_begin_with_a_digit_do_not_approve_a_plan() {
    let rig = planning();
    let tty = open(&rig, &["--mode", "plan", "go"]);
    tty.answer("Carry out this plan?", "2 things").sees("2 things").press(ENTER);
    tty.sees("The second plan");
    assert_has(&rig.server.requests().pop().unwrap().text(), &["new plan: 2 things"]);
    tty.answer("Carry out this plan?", "n").press(ENTER).sees("has not approved").sees("· plan ·");
}

#[test]
fn a_plan_that_is_approved_into_default_takes_back_all_edits() {
    let rig = Rig::new(|seen| match seen.turn() {
        0 => Response::call("edit", create("a")),
        1 => Response::text("Over."),
        2 => Response::call("ask", json!({"plan": "Make b"})),
        _ => Response::call("edit", create("b")),
    });
    let tty = open(&rig, &["go"]);
    tty.answer("4. Yes, and allow all edits", "4").sees("Over.").sees(IDLE);
    tty.say("/mode plan").sees("· plan ·").say("more");
    tty.answer("Carry out this plan?", "1").press(ENTER).sees("Change b?");
}

#[test]
fn outside_the_mode_plan_an_approval_keeps_the_mode() {
    let rig = planning();
    let tty = open(&rig, &["--mode", "bypass", "go"]);
    tty.sees("1. Yes\n").sees("2. No\n").answer("Carry out this plan?", "y").press(ENTER);
    tty.sees("Heard:").sees("· bypass ·");
    assert_eq!(rig.read("made"), "x");
}

#[test]
fn a_resumed_session_shows_its_plan_and_no_notice() {
    let rig = Rig::new(|seen| match seen.turn() {
        0 => Response::text("Here.").and_call("ask", json!({"plan": "**Go**"})),
        _ => Response::text("").silent(),
    });
    let tty = open(&rig, &["--mode", "plan", "go"]);
    tty.answer("Carry out this plan?", "1").press(ENTER);
    rig.server.wait_for(|all| all.len() == 2);
    tty.press(CTRL_C).sees("Stopped.");
    quit(tty);

    let tty = open(&rig, &["resume", "last"]);
    tty.sees("╭ Plan\n│ Go\n").sees("approved the plan").sees(IDLE);
    assert!(!tty.all().contains("posse_notice"), "{}", tty.all());
}

#[test]
fn all_edits_leaves_out_commands_and_guarded_folders_and_can_be_taken_back() {
    let rig = Rig::new(|seen| match seen.turn() {
        0 => calls("edit", ["a", "b/c", ".posse/settings.json"].map(create))
            .and_call("bash", json!({"command": "touch d"})),
        2 => Response::call("edit", create("e")),
        _ => Response::text("Over."),
    });
    let tty = open(&rig, &["go"]);
    tty.answer("4. Yes, and allow all edits in this session", "4");
    tty.sees("Change .posse/settings.json?").sees("5. No, and say why");
    tty.answer("Change .posse/settings.json?", "4").answer("Run this command?", "4");
    tty.sees("Over.").sees(IDLE);
    assert_eq!(rig.sh("ls -A"), "a\nb\n");
    tty.say("/permissions").sees("2. Remove all edits").press("2").sees("Removed all edits.");
    tty.say("more").sees("Change e?");
}

#[test]
fn a_command_at_a_question_is_run_and_long_rules_are_shown_whole() {
    let line = format!("touch {}end", "long-".repeat(12));
    let rig = Rig::calling("bash", json!({"command": line}));
    let tty = open(&rig, &["go"]);
    tty.sees("The rules on offer: bash(touch long-").sees("end)");
    tty.answer("Run this command?", "/diff").sees("/diff").press(ENTER).sees("have no changes");
    tty.answer("Run this command?", "1").sees("[No output.]");
}
