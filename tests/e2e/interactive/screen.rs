//! What reaches the screen and the editor, and how the terminal is left.

use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use posse_testkit::{Latch, Response};
use serde_json::json;

use super::*;
use crate::pty::*;
use crate::rig::{POSSE, spawn};

#[test]
fn a_short_terminal_keeps_its_history_whole_through_eight_agents_and_resizes() {
    let lines: String = (0..300).map(|number| format!("- line {number}.\n")).collect();
    let rig = Rig::new(move |seen| match (seen.task(), seen.turn()) {
        ("lead", 0) => calls("agents", (0..8).map(|number| spawn(&format!("worker{number}")))),
        ("lead", 1) => Response::text(lines.clone() + "\nThe end.").slow(Duration::from_millis(2)),
        _ => Response::text("").silent(),
    });
    rig.write(".pi/subagents.json", r#"{"maxConcurrent": 8}"#);
    let tty = Tty::start(&rig.command(&["lead"]), 80, 10);
    tty.sees("mock/coder").press("my draft").sees("my draft");
    for (line, columns, rows) in [(20, 50, 10), (90, 100, 12), (160, 70, 10)] {
        eventually("the reply goes on", || tty.all().contains(&format!("line {line}.")));
        tty.resize(columns, rows);
    }
    eventually("the reply ends", || tty.all().contains("The end."));
    tty.sees("more").sees("my draft");
    let all = tty.all();
    let numbers =
        all.lines().filter_map(|row| row.split_once("line ")?.1.strip_suffix('.')?.parse().ok());
    assert_eq!(numbers.collect::<Vec<u32>>(), Vec::from_iter(0..300), "{all}");
    assert_eq!(
        (all.matches("my draft").count(), all.matches("mock/coder").count()),
        (1, 1),
        "{all}"
    );
    assert_eq!(all.matches("worker0 thinking").count(), 1, "{all}");
}

#[test]
fn control_codes_from_a_model_or_a_tool_stay_text_in_twenty_columns() {
    const HOSTILE: &str = "\x1b[2J\x1b]0;owned\x07\u{9b}31m漢字\t👩‍🔬\r";
    let rig = Rig::new(|seen| match (seen.task(), seen.turn()) {
        ("lead", 0) => Response::text(format!("{HOSTILE}\n```\n{HOSTILE}\n```\n&#27;[2J"))
            .and_call("bash", json!({"command": r"printf '\033]0;owned\007\033[2J'"}))
            .and_call("agents", json!({"action": "spawn", "task": HOSTILE}))
            .and_call("agents", json!({"action": "wait", "all": true})),
        ("lead", _) => Response::text("Finished."),
        _ => Response::text(HOSTILE).after(Duration::from_millis(200)),
    });
    let tty = Tty::start(&rig.command(&["-y", "lead"]), 20, 24);
    tty.sees("Finished.").press("漢字").sees("› 漢字");
    eventually("the cursor is at the caret", || tty.cursor_column() == 6);
    for code in ["\x1b[2J", "\x1b]", "\x07", "\u{9b}"] {
        assert!(!tty.received().contains(code), "{code:?} in {}", tty.all());
    }
}

#[test]
fn a_paste_is_one_draft_with_or_without_its_markers() {
    for paste in
        ["\x1b[200~one\rtwo\rthree\r\x1b[201~", "one\rtwo\rthree\r", "one\r\ntwo\r\nthree\r\n"]
    {
        let rig = echoing();
        let tty = open(&rig, &[]);
        tty.press(paste).sees("› one\n  two\n  three");
        tty.press("four").sees("four");
        assert!(rig.server.requests().is_empty());
        tty.press(ENTER).sees("Heard");
        assert_eq!(rig.server.requests()[0].task(), "one\ntwo\nthree\nfour");
    }
}

#[test]
fn a_megabyte_is_pasted_and_sent_whole() {
    let rig = echoing();
    let mut models = rig.server.models_json();
    models["providers"]["mock"]["models"][0]["contextWindow"] = json!(2_000_000);
    rig.write("~/.posse/models.json", models.to_string());
    let (tty, text) = (open(&rig, &[]), "nineteen characters\n".repeat(50_000));
    tty.press(&format!("see \x1b[200~{text}\x1b[201~ now")).sees(" now").press(ENTER);
    tty.sees("Heard 1000008 bytes.");
    assert!(tty.all().lines().count() < 40, "{}", tty.all());
}

#[test]
fn an_idle_session_draws_nothing() {
    let rig = echoing();
    let tty = open(&rig, &["hello"]);
    tty.sees("Heard 5 bytes.").sees(IDLE);
    let before = tty.received().len();
    std::thread::sleep(Duration::from_millis(400));
    assert_eq!(tty.received()[before..], *"");
}

#[test]
fn the_terminal_is_restored_after_a_signal_even_in_the_viewer() {
    for (signal, code) in [(Signal::SIGTERM, 143), (Signal::SIGHUP, 143)] {
        let rig = echoing();
        let mut tty = open(&rig, &[]);
        tty.press("\x0f").sees("The latest output");
        assert!(!tty.is_restored());
        kill(Pid::from_raw(tty.child.id() as i32), signal).unwrap();
        ends(&mut tty, code);
    }
}

#[test]
fn ctrl_z_gives_the_terminal_to_the_shell_and_the_draft_comes_back() {
    let rig = echoing();
    let mut shell = rig.program("sh");
    shell.args(["-mc", r#""$0"; echo "at the shell"; read line; fg"#, POSSE]);
    let tty = Tty::start(&shell, 80, 24);
    tty.sees(IDLE).press("kept").sees("kept").press("\x1a").sees("at the shell").loses("kept");
    assert!(tty.is_restored());
    tty.press(ENTER).sees("› kept").press(ENTER).sees("Heard 4 bytes.");
    quit(tty);
}

#[test]
fn the_editor_has_history_files_commands_and_an_outside_editor() {
    let rig = echoing();
    rig.write("src/parser.rs", "");
    let mut command = rig.command(&[]);
    command.env("EDITOR", "sed -i.old s/first/second/");
    let tty = Tty::start(&command, 80, 24);
    tty.sees(IDLE).say("!echo $((600 * 7007))").sees("4204200");
    tty.press("first @pars").sees("src/parser.rs").press("\t").sees("first @src/parser.rs");
    tty.press("\x07").sees("› second @src/parser.rs").press(ENTER).sees("Heard");
    let task = rig.server.requests()[0].task().to_owned();
    assert!(task.starts_with("second @src/parser.rs") && task.contains("4204200"), "{task}");
    tty.sees(IDLE)
        .press("\x1b[A")
        .until("history", |screen| screen.matches("› second").count() == 2);
}

#[test]
fn exec_on_a_terminal_shows_agent_rows_and_leaves_none_behind() {
    let latch = Latch::new();
    let held = latch.clone();
    let rig = Rig::new(move |seen| match (seen.task(), seen.turn()) {
        ("lead", 0) => calls("agents", [spawn("scout"), json!({"action": "wait"})]),
        ("lead", _) => Response::text("All done."),
        _ => Response::text("found").held_until(&held),
    });
    let mut tty = Tty::start(&rig.command(&["exec", "lead"]), 100, 24);
    let has_row = |screen: &str| {
        screen.lines().any(|row| {
            row.contains("scout")
                && row.trim_start().starts_with(|first| ('⠀'..='⣿').contains(&first))
        })
    };
    tty.until("a spinner", has_row);
    latch.open();
    tty.sees("All done.").sees("to resume");
    ends(&mut tty, 0);
    assert!(!has_row(&tty.all()), "{}", tty.all());
}

#[test]
fn with_no_terminal_it_points_to_exec() {
    echoing().run(&["hello"]).ends(2, &["posse exec"]);
}
