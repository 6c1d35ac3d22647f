//! Shift-Tab, Esc Esc, and keys in the extended encodings.

use std::time::{Duration, Instant};

use serde_json::json;

use super::*;
use crate::pty::*;
use crate::rig::in_three_rounds;

const SHIFT_TAB: &str = "\x1b[Z";
/// Unlike the old Esc, this cannot merge with the key after it.
const KITTY_ESC: &str = "\x1b[27u";

#[test]
fn each_shift_tab_moves_the_mode_on_and_none_leads_to_bypass() {
    let rig = Rig::calling("edit", json!({"path": "made", "old_string": "", "new_string": "x"}));
    let tty = open(&rig, &["-y"]);
    tty.sees("· bypass ·").press(SHIFT_TAB).sees("· default ·");
    tty.press(SHIFT_TAB).sees("· auto ·").press("\x1b[9;2u").sees("· plan ·");
    tty.press(&SHIFT_TAB.repeat(5)).say("write").sees("+x").sees("· auto ·");
    assert!(rig.path("made").exists());
    assert!(!tty.all().contains("The mode is"), "{}", tty.all());
}

/// Presses two Escs, and says whether they rewind. They may fail to only if posse can have read
/// them a second apart.
#[track_caller]
fn rewinds(tty: &Tty, escs: &str) -> bool {
    let pressed_at = Instant::now();
    // The paste shows only after both Escs have been read.
    tty.press(escs).paste("later");
    tty.until("an effect", |screen| screen.contains("› /rewind") || screen.contains("› later"));
    let has_rewound = tty.all().contains("› /rewind");
    assert!(has_rewound || pressed_at.elapsed() >= Duration::from_secs(1), "{}", tty.all());
    has_rewound
}

#[test]
fn esc_esc_rewinds_only_with_no_task_and_no_draft() {
    in_three_rounds("two Escs rewind after a task", || {
        let rig = Rig::new(|_| Response::text("").silent());
        let tty = open(&rig, &["go"]);
        rig.server.wait_for(|all| all.len() == 1);
        tty.sees("Esc interrupts").press(ESC).sees("Stopped.").sees(IDLE);
        has_draft(tty.press(KITTY_ESC).press("a"), "a");
        has_draft(tty.press(KITTY_ESC).press(KITTY_ESC).press("b"), "ab");
        assert!(!tty.all().contains("/rewind"), "{}", tty.all());
        rewinds(tty.press(CTRL_C).sees(IDLE), "\x1b\x1b")
    });
    let rig = echoing();
    in_three_rounds("two Escs rewind at the start", || {
        rewinds(&open(&rig, &[]), &KITTY_ESC.repeat(2))
    });
}

#[test]
fn shift_enter_starts_a_line_and_the_other_keys_keep_their_meaning() {
    let kitty = ["\x1b[13;2u", "\x1b[13;3u", "\x1b[106;5u", KITTY_ESC, "\x1b[99;5u"];
    let xterm = ["\x1b[27;2;13~", "\x1b[27;3;13~", "\x1b[27;5;106~", ESC, "\x1b[27;5;99~"];
    for [shift_enter, alt_enter, ctrl_j, esc, ctrl_c] in [kitty, xterm] {
        let rig = Rig::new(|_| Response::text("").silent());
        let mut tty = open(&rig, &[]);
        assert!(tty.has_extended_keys() && tty.received().contains("\x1b[>4;1m"));
        has_draft(tty.press(&format!("a{shift_enter}b{alt_enter}c")), "a\n  b\n  c");
        has_draft(tty.press(ctrl_j).press("d"), "a\n  b\n  c\n  d").press(ENTER);
        rig.server.wait_for(|all| all.len() == 1);
        assert_eq!(rig.server.requests()[0].task(), "a\nb\nc\nd");
        tty.sees("Esc interrupts").press(esc).sees("Stopped.").sees(IDLE);
        assert!(tty.press("\x0f").sees("The latest output").has_extended_keys());
        assert!(tty.press(ctrl_c).sees(IDLE).has_extended_keys());
        tty.press(ctrl_c);
        ends(&mut tty, 0);
        assert!(tty.received().rsplit("\x1b[>4").next().unwrap().starts_with('m'));
    }
}

#[test]
fn the_users_editor_and_the_shell_after_a_detach_get_plain_keys() {
    let rig = echoing();
    rig.write("~/.posse/settings.json", r#"{"detachedIdleSeconds": 1}"#);
    let mut command = rig.command(&[]);
    command.env("EDITOR", "echo Editing; read line; echo $line >");
    let mut tty = Tty::start(&command, 100, 40);
    assert!(tty.sees("mock/coder").press("\x07").sees("Editing").is_restored());
    assert!(has_draft(tty.press("edited\n"), "edited").has_extended_keys());
    tty.press(CTRL_C).sees(IDLE).say("/detach").sees("posse attach");
    ends(&mut tty, 0);
    eventually("the idle session ends", || rig.processes().is_empty());
}
