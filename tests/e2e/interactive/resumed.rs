//! What a resumed session shows and asks.

use serde_json::json;

use super::*;
use crate::pty::*;
use crate::rig::assert_has;

fn quit_with_work_under_way(mut tty: Tty) {
    tty.say("/quit").sees("Quit?").press("1");
    ends(&mut tty, 0);
}

#[test]
fn the_earlier_mode_is_asked_for_before_any_work_goes_on() {
    for (mode, keys, expected) in [
        ("auto", ENTER, "auto"),
        ("auto", "n\r", "default"),
        ("bypass", ENTER, "default"),
        ("bypass", "y\r", "bypass"),
    ] {
        let rig = Rig::new(|_| Response::text("").silent());
        let tty = open(&rig, &["--mode", mode, "go"]);
        rig.server.wait_for(|all| all.len() == 1);
        quit_with_work_under_way(tty);

        let tty = Tty::start(&rig.command(&["resume", "last"]), 100, 40);
        tty.sees(&format!("This session ran in {mode}. Go on in that mode?"));
        tty.press(keys).sees("Go on with it?");
        assert_eq!(rig.server.requests().len(), 1);
        tty.press("1").sees(&format!("· {expected} ·"));
        rig.server.wait_for(|all| all.len() == 2);
        assert!(!tty.all().contains("ran with"), "{}", tty.all());
    }
}

#[test]
fn agents_keep_their_figures_in_eighty_columns_and_ended_monitors_are_listed() {
    let rig = Rig::new(|seen| match (seen.task(), seen.turn()) {
        ("lead", 0) => Response::call(
            "agents",
            json!({"action": "spawn", "name": "scout", "task": "Find the bug"}),
        )
        .and_call("jobs", json!({"action": "monitor", "name": "log", "command": "sleep 99"})),
        ("Find the bug", 0) => {
            calls("read", [json!({"path": "."}), json!({"path": "."})]).usage(12_000, 300)
        }
        _ => Response::text("").silent(),
    });
    rig.set_models(json!([{"id": "coder", "contextWindow": 100_000}]));
    let figures = "2 tools · 12.3k tok · 12% ctx  Find the bug";
    let tty = Tty::start(&rig.command(&["--allow", "bash", "lead"]), 80, 40);
    tty.sees(figures).sees("log watching");
    quit_with_work_under_way(tty);

    let tty = Tty::start(&rig.command(&["resume", "last"]), 80, 40);
    let screen = tty.sees("Go on with it?").all();
    let after_conversation = screen.split_once("Resumed").unwrap().1;
    assert_has(after_conversation, &["The monitor log ended", "ran with --allow 'bash'"]);
    assert_eq!(screen.matches("The monitor log ended").count(), 1, "{screen}");
    tty.press("1").sees(figures);
}

#[test]
fn a_sessions_title_leaves_out_the_attached_files() {
    let rig = echoing();
    rig.write("notes.md", "Kept");
    let tty = open(&rig, &[]);
    tty.say("See @notes.md now").sees("Attached notes.md.").sees("Heard");
    quit(tty);
    for arguments in [&["sessions"][..], &["report", "--markdown"]] {
        let ran = rig.run(arguments);
        ran.ends(0, &[]);
        assert_has(&ran.stdout, &["See @notes.md now"]);
        assert!(!ran.stdout.contains("attached_file"), "{}", ran.stdout);
    }
}
