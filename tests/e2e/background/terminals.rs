//! `/detach` and `posse attach`, on pseudo-terminals.

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use posse_testkit::Latch;

use super::*;
use crate::pty::{CTRL_C, Tty};
use crate::rig::{POSSE, spawn};

fn attach(rig: &Rig, columns: u16, rows: u16) -> Tty {
    let tty = Tty::start(&rig.command(&["attach"]), columns, rows);
    tty.sees("Attached to s.");
    tty
}

fn signal(tty: &Tty, signal: Signal) {
    killpg(Pid::from_raw(tty.child.id() as i32), signal).unwrap();
}

#[test]
fn a_stream_and_a_command_go_on_and_another_terminal_sees_each_result_once() {
    let latch = Latch::new();
    let held = latch.clone();
    let rig = Rig::new(move |seen| match (seen.task(), seen.turn()) {
        ("lead", 0) => Response::call("agents", spawn("child")),
        ("lead", 1) => Response::text("Streamed across.").last_chunk_held_until(&held),
        ("lead", 2) => Response::call("bash", json!({"command": "touch approved"})),
        ("lead", _) => Response::text("All over."),
        _ => held_work(seen),
    });
    notifying(&rig, json!({}));
    let _session = Detached(&rig);
    let mut shell = rig.program("sh");
    let line =
        r#""$0" --session-id s lead; echo "exited $?"; read line; echo "got $line"; read line"#;
    shell.args(["-mc", line, POSSE]);
    let first = Tty::start(&shell, 100, 40);
    first.answer("Run this command?", "1").sees("Streamed across");
    begun(&rig, "child");
    first.say("/detach").sees("posse attach s").sees("exited 0");
    assert!(first.is_restored());
    first.press("every key\r").sees("got every key");
    drop(first);
    rig.write("notified", "");

    let second = attach(&rig, 60, 20);
    second.sees("child");
    latch.open();
    second.sees("Streamed across.");
    rig.write("child", "");
    second.sees("Run this command?");
    assert_eq!(second.all().matches("Streamed across.").count(), 1, "{}", second.all());
    assert_eq!(second.all().matches("Did child.").count(), 1, "{}", second.all());
    signal(&second, Signal::SIGHUP);
    comes_to(&rig, "asking");

    let third = attach(&rig, 120, 50);
    third.answer("Run this command?", "1").sees("All over.");
    for result in ["Streamed across.", "Did child.", "All over."] {
        assert_eq!(third.all().matches(result).count(), 1, "{}", third.all());
    }
    assert!(rig.path("approved").exists());
    assert_eq!((rig.read("child.began").as_str(), rig.server.requests().len()), ("\n", 6));
    rig.run(&["stop", "s"]).ends(0, &[]);
    third.sees("The session has ended");
    leaves_nothing(&rig);
}

#[test]
fn a_question_waits_and_notifies_and_the_first_of_two_terminals_answers() {
    let rig = Rig::new(held_work);
    notifying(&rig, json!({}));
    let _session = detach(&rig, "map", &["--ask", "{item}", "one"]);
    eventually("it notifies", || rig.read("notified") == "s question\n");
    comes_to(&rig, "asking");
    let [mut one, other] = [attach(&rig, 100, 30), attach(&rig, 80, 24)];
    other.sees("Run this command?");
    one.answer("Run this command?", "1");
    other.loses("Run this command?");
    one.loses("Run this command?").press(CTRL_C).sees("The session goes on");
    assert!(one.child.wait().unwrap().success());
    rig.write("one", "");
    assert_eq!(rig.run(&["wait", "s"]).ends(0, &[]).stdout, "completed\tone\tDid one.\n");
    other.sees("1 passed").sees("The session has ended");
}

#[test]
fn a_stopped_terminal_holds_up_nothing_and_then_catches_up() {
    let rig = Rig::new(|seen| match seen.task() {
        "lead" if seen.turn() == 0 => held_command("go"),
        "lead" if seen.turn() == 1 => {
            let items: Vec<_> = (0..150).map(|number| number.to_string()).collect();
            Response::call(
                "agents",
                json!({"action": "map", "name": "m", "task": "{item}", "items": items, "background": false}),
            )
        }
        "lead" if seen.turn() == 2 => held_command("end"),
        "lead" => Response::text("All over."),
        _ => Response::text("x".repeat(30_000)),
    });
    let _session = detach(&rig, "exec", &["-y", "lead"]);
    let tty = attach(&rig, 100, 30);
    signal(&tty, Signal::SIGSTOP);
    rig.write("go", "");
    begun(&rig, "end");
    signal(&tty, Signal::SIGCONT);
    tty.sees("bash echo >>end.began");
    rig.write("end", "");
    tty.sees("All over.");
    assert_eq!(tty.all().matches("150 passed and 0 failed").count(), 1, "{}", tty.all());
}

#[test]
fn quitting_offers_to_detach_and_the_idle_session_takes_a_task_and_later_exits() {
    let rig = Rig::new(|seen| match seen.turn() {
        0 => held_command("job"),
        1 => Response::text("First done."),
        2 => held_command("next"),
        _ => Response::text("Second done."),
    });
    notifying(&rig, json!({"detachedIdleSeconds": 1}));
    let _session = Detached(&rig);
    let mut tty = Tty::start(&rig.command(&["-y", "--session-id", "s", "go"]), 100, 40);
    begun(&rig, "job");
    tty.say("/quit").answer("Detach; the work goes on", "3").sees("posse attach s");
    assert!(tty.child.wait().unwrap().success());
    // A terminal keeps the session while it is idle.
    let watching = attach(&rig, 100, 40);
    rig.write("job", "");
    comes_to(&rig, "idle");
    rig.run(&["send", "s", "one more"]).ends(0, &[]);
    begun(&rig, "next");
    drop(watching);
    // Work keeps it past its limit.
    std::thread::sleep(std::time::Duration::from_millis(1500));
    comes_to(&rig, "working");
    rig.write("next", "");
    leaves_nothing(&rig);
    assert_eq!(rig.read("notified"), "s ended\n");
    assert_eq!(rig.run(&["exec", "--resume", "s"]).ends(0, &[]).stdout, "Second done.\n");
}

#[test]
fn without_detaching_a_kill_leaves_no_process() {
    let rig = Rig::new(held_work);
    let mut tty = Tty::start(&rig.command(&["-y", "job"]), 100, 40);
    begun(&rig, "job");
    tty.child.kill().unwrap();
    comes_to(&rig, "interrupted");
    leaves_nothing(&rig);
}

#[test]
fn a_session_that_was_suspended_before_it_detached_waits_and_a_message_has_it_go_on() {
    let rig = Rig::new(|seen| match seen.turn() {
        0 => Response::call("bash", json!({"command": "true"})),
        _ if seen.text().contains("it is back") => Response::text("Done."),
        _ => Response::status(503, "down"),
    });
    notifying(&rig, json!({"retry": {"attempts": 1}}));
    let _session = Detached(&rig);
    let tty = Tty::start(&rig.command(&["-y", "--session-id", "s", "go"]), 100, 40);
    tty.answer("Try again?", "2").loses("Try again?").say("/detach").sees("posse attach s");
    comes_to(&rig, "waiting");
    rig.run(&["send", "s", "it is back"]).ends(0, &[]);
    comes_to(&rig, "idle");
    attach(&rig, 100, 40).sees("Done.").say("/clear").sees("only attached");
}
