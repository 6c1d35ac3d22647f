//! Earlier prompts, across runs.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use super::*;
use crate::pty::*;

const CTRL_R: &str = "\x12";

fn history_file(rig: &Rig) -> PathBuf {
    let mut files = fs::read_dir(rig.path("~/.posse/sessions/history")).unwrap();
    files.next().unwrap().unwrap().path()
}

#[test]
fn prompts_of_two_terminals_come_back_in_their_project_despite_a_damaged_line() {
    let rig = echoing();
    let left = open(&rig, &[]);
    let right = open(&rig, &[]);
    let long = "a pasted line\n".repeat(99);
    left.press("see ").paste(&long).press(" now").sees(" now").press(ENTER).sees("Heard");
    let mut file = fs::OpenOptions::new().append(true).open(history_file(&rig)).unwrap();
    file.write_all(b"\n[\"cut sh\xff").unwrap();
    right.say("from the right").sees("Heard");
    has_draft(left.sees(IDLE).press(UP), "see [paste 1: 99 lines, 1386 bytes] now");
    quit_with_draft(left);
    right.press("a mistaken paste").sees("mistaken");
    quit_with_draft(right);
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let tty = open(&rig, &[]);
    has_draft(tty.press(UP), "from the right");
    has_draft(tty.press(UP), "see [paste 1: 99 lines, 1386 bytes] now").press(ENTER).sees("Heard");
    assert_eq!(rig.server.requests()[2].task(), format!("see {long} now"));

    rig.write("other/file", "");
    open(&rig, &["-C", "other"]).press(CTRL_R).sees("no earlier prompt");
}

fn quit_with_draft(tty: Tty) {
    tty.press(CTRL_C);
    quit(tty);
}

#[test]
fn ctrl_r_finds_a_prompt_by_its_words_and_does_not_send_it() {
    let rig = echoing();
    let tty = open(&rig, &[]);
    for prompt in ["fix the parser", "test the Parser well", "write docs"] {
        tty.sees(IDLE).say(prompt).sees(&format!("Heard {} bytes.", prompt.len()));
    }
    quit(tty);

    let tty = open(&rig, &[]);
    tty.press(CTRL_R).sees("❯ write docs").press("parser").sees("❯ test the Parser well");
    has_draft(tty.press(CTRL_R).sees("❯ fix the parser").press(ENTER), "fix the parser");
    has_draft(tty.press(CTRL_R).sees("❯ write docs").press(ESC), "fix the parser");
    assert_eq!(rig.server.requests().len(), 3);
}
