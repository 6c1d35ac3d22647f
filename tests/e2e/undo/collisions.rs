//! The ways on after a collision.

use super::*;
use crate::rig::assert_has;

const CLASHING: &str = "run echo theirs >clash; echo fine >other";

#[test]
fn undo_and_redo_can_leave_the_files_that_collide() {
    let rig = Rig::new(obey);
    let tty = open(&rig, &[]);
    task(&tty, CLASHING);
    rig.write("clash", "mine\n");
    tty.say("/undo").sees("`/undo keep`").say("/undo keep").sees("Left unchanged: clash.");
    assert_eq!(rig.sh("ls; cat clash"), "clash\nmine\n");
    tty.say("/redo").sees("`/redo keep`").say("/redo keep").sees("Redone: 1 file");
    assert_eq!(rig.sh("cat clash other"), "mine\nfine\n");
    task(&tty, "and now");
    assert_has(&last_request(&rig), &["has left these files out: clash."]);
}

#[test]
fn a_rewind_can_leave_them_too_and_the_agent_hears_of_them() {
    let rig = Rig::new(obey);
    let tty = open(&rig, &[]);
    task(&tty, CLASHING);
    rig.write("clash", "mine\n");
    tty.say("/rewind").sees("Go back to before").press("1").sees("What goes back?").press("1");
    tty.sees("Go back anyway?").press("2").sees("Left unchanged: clash.");
    tty.sees("back in the editor").press(CLEAR_DRAFT);
    assert_eq!(rig.sh("ls; cat clash"), "clash\nmine\n");
    task(&tty, "instead");
    assert_has(&last_request(&rig), &["has left these files out: clash."]);
    assert!(!last_request(&rig).contains("theirs"));
}

/// Only Linux shows that a file is open for writing.
#[test]
#[cfg(target_os = "linux")]
fn a_log_that_a_server_holds_open_collides() {
    let rig = Rig::new(obey);
    rig.write("log", "started\n");
    let _server = std::fs::File::options().append(true).open(rig.path("log")).unwrap();
    rig.run(&["exec", "-y", "--session-id", "s", "run echo hit >>log; touch made"]).ends(0, &[]);
    rig.run(&["undo"]).ends(1, &["collide with it in log", "--keep-colliding"]);
    assert!(rig.path("made").exists());
    assert_has(
        &rig.run(&["undo", "--keep-colliding"]).ends(0, &[]).stdout,
        &["of the task \"run echo hit", "Left unchanged: log.", "`posse undo s --redo`"],
    );
    assert_eq!(rig.sh("ls; cat log"), "log\nstarted\nhit\n");
}
