//! The gate's questions, and the `ask` tool.

use std::time::Duration;

use posse_testkit::{Latch, Response};
use serde_json::json;

use super::*;
use crate::pty::*;
use crate::rig::spawn;

#[test]
fn two_children_ask_one_at_a_time_under_their_names() {
    let rig = Rig::new(|seen| match (seen.task(), seen.turn()) {
        ("lead", 0) => {
            calls("agents", [spawn("left"), spawn("right"), json!({"action": "wait", "all": true})])
        }
        ("lead", _) => Response::text("Both ended."),
        (name, 0) => Response::call("bash", json!({"command": format!("touch {name}")})),
        _ => Response::text(seen.last()),
    });
    let tty = open(&rig, &["lead"]);
    let question = |name| format!("[{name}] Run this command?");
    let is_left = tty.sees("Run this command?").all().contains(&question("left"));
    let (first, second) = if is_left { ("left", "right") } else { ("right", "left") };
    assert!(!tty.all().contains(&question(second)));
    tty.answer(&question(first), "1").answer(&question(second), "use the other");
    tty.sees("use the other").press(ENTER).sees("Both ended.");
    assert_eq!((rig.path(first).exists(), rig.path(second).exists()), (true, false));
    assert!(rig.server.requests().pop().unwrap().text().contains("use the other"));
    assert_eq!(tty.received().matches('\x07').count(), 2);
}

#[test]
fn keys_that_are_typed_as_a_question_comes_stay_in_the_draft() {
    let latch = Latch::new();
    let held = latch.clone();
    let rig = Rig::new(move |_| {
        Response::call("bash", json!({"command": "touch made"})).held_until(&held)
    });
    let tty = open(&rig, &["go"]);
    tty.press("wh").sees("› wh");
    latch.open();
    // This notice goes again when the typing pauses, so the screen may not have it for long.
    let notices = || tty.received().matches("A question waits").count();
    eventually("the question is held back", || {
        tty.press("\x05");
        notices() > 0
    });
    tty.press("\x1b[Z").press("y").press(ENTER).sees("Press an arrow key");
    let before = notices();
    tty.press("3");
    eventually("the question is held back again", || notices() > before);
    tty.answer("Run this command?", CTRL_C).sees("Stopped.").sees("› why\n  3");
    assert!(!rig.path("made").exists());
    assert_eq!(rig.server.requests().len(), 1);
}

#[test]
fn an_edit_shows_its_diff_once_and_a_rule_for_the_project_lasts() {
    let rig = Rig::new(|seen| match seen.turn() {
        0 => Response::call(
            "edit",
            json!({"path": "notes.txt", "old_string": if seen.task() == "beta" {"alpha"} else {""}, "new_string": seen.task()}),
        ),
        _ => Response::text("Written."),
    });
    rig.write("~/.posse/settings.json", r#"{"notify": "touch ~/rang"}"#);
    let tty = open(&rig, &["alpha"]);
    tty.answer("Change notes.txt?", "3").sees("Written.");
    assert_eq!(tty.all().matches("+alpha").count(), 1, "{}", tty.all());
    eventually("notify ran", || rig.path("~/rang").exists());
    quit(tty);
    open(&rig, &["beta"]).sees("Written.").sees("+beta").sees("-alpha");
    assert_eq!(rig.read("notes.txt"), "beta");
}

#[test]
fn ask_takes_an_option_or_the_users_own_words() {
    let questions = json!([
        {"question": "Which store?", "options": ["SQLite", "Files"]},
        {"question": "Which name?", "options": ["posse"]},
    ]);
    let rig = Rig::calling("ask", json!({"questions": questions}));
    let tty = open(&rig, &["go"]);
    tty.answer("Files", "2").answer("1. posse", "herd").sees("herd").press(ENTER);
    rig.server.wait_for(|all| all.len() == 2);
    assert_eq!(rig.server.requests()[1].last(), "Which store?\nFiles\n\nWhich name?\nherd");
}

#[test]
fn ctrl_c_ends_the_task_at_a_later_question_too() {
    let questions = ["Which store?", "Which name?", "Which day?"]
        .map(|question| json!({"question": question, "options": [question.to_uppercase()]}));
    let rig = Rig::calling("ask", json!({"questions": questions}));
    let tty = open(&rig, &["go"]);
    tty.answer("WHICH STORE?", "1").sees("WHICH NAME?").press("\x03").sees("Stopped.");
    assert_eq!(rig.server.requests().len(), 1);
}

#[test]
fn output_waits_while_a_question_stands() {
    let latch = Latch::new();
    let held = latch.clone();
    let rig = Rig::new(move |seen| match (seen.task(), seen.turn()) {
        ("lead", 0) => calls("agents", [spawn("kid")]),
        ("lead", 1) => Response::text("Filler.\n\n".repeat(60))
            .and_call("read", json!({"path": "."}))
            .held_until(&held),
        ("kid", 0) => Response::call("bash", json!({"command": "touch made"})),
        _ => Response::text("").silent(),
    });
    let tty = open(&rig, &["lead"]);
    tty.sees("Run this command?");
    latch.open();
    rig.server.wait_for(|all| all.len() == 4);
    // The pause only gives wrong output the time to appear.
    std::thread::sleep(Duration::from_millis(300));
    tty.answer("│ touch made", "1").sees("Filler.");
}

#[test]
fn a_question_can_be_put_off_so_that_it_holds_up_no_other_agent() {
    let rig = Rig::new(|seen| match (seen.task(), seen.turn()) {
        ("lead", 0) => calls("agents", [spawn("left"), spawn("right")]),
        (name @ ("left" | "right"), 0) => {
            Response::call("bash", json!({"command": format!("touch {name}")}))
        }
        _ => Response::text("Ended."),
    });
    let tty = open(&rig, &["lead"]);
    let question = |name| format!("[{name}] Run this command?");
    let is_left = tty.sees("next of 2 questions").all().contains(&question("left"));
    let (first, second) = if is_left { ("left", "right") } else { ("right", "left") };
    tty.answer(&question(first), "\x1b[C").answer(&question(second), "1");
    eventually("the second command has run", || rig.path(second).exists());
    tty.sees(&question(first));
    assert!(!rig.path(first).exists());
}

#[test]
fn moving_right_in_a_draft_does_not_turn_to_a_question() {
    let latch = Latch::new();
    let held = latch.clone();
    let rig = Rig::new(move |_| {
        Response::call("bash", json!({"command": "touch made"})).held_until(&held)
    });
    let tty = open(&rig, &["go"]);
    tty.press("wh").sees("› wh");
    latch.open();
    tty.answer("Press an arrow key", "\x1b[C1").sees("› wh1");
    assert!(!rig.path("made").exists());
}

#[test]
fn yes_and_no_can_be_typed_and_any_other_words_are_a_reason() {
    let answers = ["y", "YES", "n", "no", "yes, but 1 later"];
    let commands = (0..answers.len()).map(|at| json!({"command": format!("touch made{at}")}));
    let rig = Rig::stepping("bash", commands.collect());
    let tty = open(&rig, &["go"]);
    for (at, answer) in answers.iter().enumerate() {
        tty.sees(&format!("│ touch made{at}")).answer("No, and say why", answer);
        tty.sees(&format!("5. {answer}")).press(ENTER);
    }
    rig.server.wait_for(|all| all.len() == 6);
    let made = [0, 1, 2, 3, 4].map(|at| rig.path(&format!("made{at}")).exists());
    assert_eq!(made, [true, true, false, false, false]);
    let requests = rig.server.requests();
    assert_eq!(requests[3].last(), requests[4].last());
    assert!(requests[5].last().contains("yes, but 1 later"));
}
