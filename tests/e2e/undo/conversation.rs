//! `/rewind`, `/fork` and `posse -c`.

use posse_testkit::Latch;

use super::*;
use crate::pty::{ENTER, ESC};
use crate::rig::{assert_has, eventually, spawn};

fn two_tasks() -> (Rig, Tty) {
    let rig = Rig::new(obey);
    let tty = open(&rig, &["--session-id", "s"]);
    task(&tty, "run echo 1 >first");
    task(&tty, "run echo 2 >second");
    (rig, tty)
}

#[test]
fn a_rewind_of_both_forgets_the_task_also_after_a_resume_and_the_journal_keeps_it() {
    let (rig, mut tty) = two_tasks();
    tty.press(&ESC.repeat(2)).sees("Go back to before").press("1").sees("What goes back?");
    tty.press("1").sees("Undone: 1 file").sees("back in the editor");
    assert_eq!(rig.sh("ls"), "first\n");
    tty.press(" again").sees("› run echo 2 >second again").press(CLEAR_DRAFT);
    task(&tty, "instead");
    assert!(!last_request(&rig).contains("second"), "{}", last_request(&rig));
    tty.say("/quit");
    tty.child.wait().unwrap();

    let tty = open(&rig, &["-c"]);
    tty.sees("Resumed s.");
    task(&tty, "later");
    assert_has(&last_request(&rig), &["first", "instead"]);
    assert!(!last_request(&rig).contains("second") && !tty.all().contains("second"));
    assert_has(&rig.run(&["sessions", "show", "s", "main"]).stdout, &["second", "went back"]);
}

#[test]
fn the_agent_is_told_when_only_the_conversation_or_only_the_files_go_back() {
    let (rig, tty) = two_tasks();
    tty.say("/rewind").sees("Go back to before").press("1").sees("What goes back?").press("2");
    tty.sees("back in the editor").press(CLEAR_DRAFT);
    task(&tty, "instead");
    assert_eq!(rig.sh("ls"), "first\nsecond\n");
    assert_has(&last_request(&rig), &["Files have changed since your last reply: second."]);
    assert!(!last_request(&rig).contains("echo 2"));

    tty.say("/rewind").sees("2. run echo 1").press("2").sees("What goes back?").press("3");
    tty.sees("Undone: 2 files");
    task(&tty, "and now");
    assert_eq!(rig.sh("ls"), "");
    assert_has(&last_request(&rig), &["Did instead.", "has undone the changes"]);
}

#[test]
fn a_second_rewind_keeps_what_the_first_had_to_tell() {
    let (rig, tty) = two_tasks();
    tty.say("/rewind").sees("Go back to before").press("1").sees("What goes back?").press("2");
    tty.sees("back in the editor").press(CLEAR_DRAFT);
    task(&tty, "third");
    tty.say("/rewind").sees("1. third").press("1").sees("Went back to before: third");
    tty.until("the prompt is back", |screen| screen.matches("back in the editor").count() == 2);
    tty.press(CLEAR_DRAFT);
    task(&tty, "fourth");
    assert_eq!(last_request(&rig).matches("Files have changed since").count(), 1);
}

#[test]
fn a_rewind_that_would_collide_changes_nothing_and_an_undo_is_told_of_again() {
    let (rig, tty) = two_tasks();
    rig.write("first", "mine\n");
    tty.say("/rewind").sees("Go back to before").press("2").sees("What goes back?").press("1");
    tty.sees("collide with it in first").sees("Go back anyway?").press("1");
    tty.sees("Nothing was changed.").say("/undo").sees("Undone: 1 file");
    task(&tty, "third");
    assert_has(&last_request(&rig), &["echo 2", "has undone"]);
    tty.say("/rewind").sees("1. third").press("1").sees("back in the editor").press(CLEAR_DRAFT);
    task(&tty, "fourth");
    assert_eq!(last_request(&rig).matches("has undone").count(), 1);
    assert!(!last_request(&rig).contains("third"));
}

#[test]
fn later_work_is_stopped_earlier_results_come_again_and_money_stays_spent() {
    let latch = Latch::new();
    let held = latch.clone();
    let monitor = json!({"action": "monitor", "name": "watch", "command": "sleep 31337"});
    let rig = Rig::new(move |seen| match (seen.task(), prompt_of(seen)) {
        ("early", _) => Response::text("The early result.").held_until(&held),
        ("late", _) => Response::text("").silent(),
        _ if seen.last().contains("instead") => Response::text("Did instead."),
        _ if seen.last().contains("early result") => Response::text("Got it."),
        (_, prompt) if has_result(seen) => Response::text(format!("Began {prompt}.")),
        (_, "first") => Response::call("agents", spawn("early")),
        _ => Response::call("agents", spawn("late")).and_call("jobs", monitor.clone()),
    });
    rig.set_models(json!([{"id": "coder", "cost": {"input": 1, "output": 1}}]));
    let monitors = || rig.processes().iter().filter(|(_, line)| line.contains("31337")).count();
    let tty = open(&rig, &["--session-id", "s", "first"]);
    tty.sees("Began first.").press(ESC).sees(IDLE).say("second").sees("Began second.");
    eventually("the monitor runs", || monitors() > 0);
    latch.open();
    tty.sees("Got it.");
    let cost = || {
        let shown = rig.run(&["sessions", "--json"]).stdout;
        serde_json::from_str::<serde_json::Value>(&shown).unwrap()[0]["cost_usd"].as_f64().unwrap()
    };
    let spent = cost();

    tty.say("/rewind").sees("1. second").press(ENTER).sees("Stopped 1 later agent.");
    eventually("the monitor has ended", || monitors() == 0);
    assert!(cost() >= spent && spent > 0.0);
    tty.press(CLEAR_DRAFT);
    task(&tty, "instead");
    let request = last_request(&rig);
    assert_eq!(request.matches("The early result.").count(), 1, "{request}");
    for later in ["second", "\"late\"", "watch", "Got it."] {
        assert!(!request.contains(later), "{later} in {request}");
    }
}

#[test]
fn a_fork_goes_on_with_its_mode_and_its_undo_and_leaves_the_original_as_it_was() {
    let (rig, mut tty) = two_tasks();
    let original = || rig.run(&["sessions", "show", "s", "main"]).stdout;
    let before = original();
    tty.say("/mode plan").sees("· plan ·").say("/fork").sees("/resume s").sees("Resumed 2");
    task(&tty, "in the copy");
    assert_has(&last_request(&rig), &["Did run echo 2"]);
    tty.sees("· plan ·").say("/undo").sees("Undone: 1 file").say("/quit");
    tty.child.wait().unwrap();
    assert_eq!((original(), rig.sh("ls")), (before, "first\n".into()));
}
