//! Images that are dropped or pasted, and `/copy`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::*;
use crate::pty::*;

const CTRL_V: &str = "\x16";

/// Starts posse with no clipboard program but those that [`install`] adds.
fn open_with_own_programs(rig: &Rig) -> Tty {
    let mut command = rig.command(&[]);
    command.env("PATH", rig.path("~/bin"));
    let tty = Tty::start(&command, 200, 40);
    tty.sees("mock/coder");
    tty
}

/// A shell writes the file, because one that this process has open for writing cannot be run.
fn install(rig: &Rig, program: &str, line: &str) {
    rig.write("~/script", format!("#!/bin/sh\n{line}\n"));
    rig.sh(&format!("mkdir -p ~/bin; cp ~/script ~/bin/{program}; chmod +x ~/bin/{program}"));
}

#[test]
fn a_dropped_image_becomes_a_mention_however_the_terminal_spells_its_path() {
    let rig = echoing();
    for name in ["my shot.PNG", "logo.png", "it's.jpg", "my notes.txt"] {
        rig.write(name, "");
    }
    let project = rig.path("").canonicalize().unwrap();
    let project = project.display();
    let tty = Tty::start(&rig.command(&[]), 200, 40);
    tty.sees("mock/coder");
    for (pasted, expected) in [
        (format!("'{project}/my shot.PNG' "), r#"see @"my shot.PNG""#),
        (format!(r"{project}/my\ shot.PNG"), r#"see @"my shot.PNG""#),
        (format!("{project}/my shot.PNG"), r#"see @"my shot.PNG""#),
        (format!("file://{project}/my%20shot.PNG\r\n"), r#"see @"my shot.PNG""#),
        (format!(r#""{project}/logo.png" 'it'\''s.jpg'"#), "see @logo.png @it's.jpg"),
        ("gone.png".into(), "seegone.png"),
        ("'my notes.txt'".into(), "see'my notes.txt'"),
        (" logo.png is wrong".into(), "see logo.png is wrong"),
    ] {
        has_draft(tty.press("see").paste(&pasted), expected).press(CTRL_C).sees(IDLE);
    }
    has_draft(tty.press("!file ").paste("logo.png"), "!file logo.png").press(CTRL_C).sees(IDLE);
    has_draft(tty.press("@notes").sees("my notes.txt").press("\t"), r#"@"my notes.txt""#);
}

#[test]
fn a_clipboard_that_never_answers_is_not_called_empty() {
    let rig = echoing();
    install(&rig, "xclip", "exec /bin/sleep 999");
    open_with_own_programs(&rig).press(CTRL_V).sees("xclip did not answer within 10 s");
}

#[test]
fn the_clipboards_image_is_saved_privately_until_the_terminal_ends() {
    let rig = echoing();
    let tty = open_with_own_programs(&rig);
    tty.press(CTRL_V).sees("install wl-clipboard or xclip");
    install(&rig, "xclip", "echo some text");
    tty.press(CTRL_V).sees("the clipboard holds no image");
    install(&rig, "xclip", r"printf '\211PNG pixels'");
    tty.press(CTRL_V).sees("image-1.png").paste("").sees("image-2.png");

    let screen = tty.all();
    let first = draft(&screen).split_whitespace().next().unwrap();
    let image = Path::new(first.strip_prefix('@').unwrap());
    let folder = image.parent().unwrap();
    assert_eq!(fs::read(image).unwrap(), b"\x89PNG pixels");
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    assert!(!folder.starts_with(rig.path("~/")));
    tty.press(CTRL_C);
    quit(tty);
    assert!(!folder.exists());
}

#[test]
fn copy_gives_the_last_answer_to_the_terminal_and_to_the_clipboards_program() {
    let rig = Rig::new(|seen| Response::text(format!("**{}**", seen.last().to_uppercase())));
    let tty = open_with_own_programs(&rig);
    tty.say("/copy").sees("no answer to copy").say("one").sees("ONE").sees(IDLE);
    tty.say("/copy").sees("Asked the terminal");
    assert!(tty.received().contains("\x1b]52;c;KipPTkUqKg==\x1b\\"));
    install(&rig, "wl-copy", "/bin/cat >~/copied");
    tty.say("two").sees("TWO").sees(IDLE).say("/copy").sees("Copied the last answer.");
    assert_eq!(rig.read("~/copied"), "**TWO**");
}

#[test]
fn copy_takes_a_plan_that_is_the_latest_thing_said() {
    let plan = serde_json::json!({"plan": "**Go**"});
    let rig = Rig::new(move |_| Response::text("Here.").and_call("ask", plan.clone()));
    let tty = open_with_own_programs(&rig);
    install(&rig, "wl-copy", "/bin/cat >~/copied");
    tty.say("go").answer("Carry out this plan?", "/copy").sees("/copy").press(ENTER);
    tty.sees("Copied the last answer.");
    assert_eq!(rig.read("~/copied"), "**Go**");
}
