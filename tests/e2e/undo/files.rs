//! `/diff`, `/undo`, `/redo` and `posse undo`.

use posse_testkit::Latch;

use super::*;
use crate::rig::{assert_has, eventually, spawn};

const LINES: &str = "one\n2\n3\n4\n5\n6\n7\nlast\n";

#[test]
fn undo_takes_back_one_task_at_a_time_and_keeps_what_the_user_changed() {
    let rig = Rig::new(obey);
    rig.write("a", LINES);
    rig.write("gone", "kept");
    let tty = open(&rig, &[]);
    tty.say("/undo").sees("there are no changes to undo");
    task(&tty, "edit a one ONE");
    task(&tty, "run rm gone; echo fresh >made");
    task(&tty, "just talk");
    rig.write("a", rig.read("a").replace("last", "mine"));

    let requests = rig.server.requests().len();
    tty.say("/diff").sees("+fresh").sees("The last task that changed files: 2 files +1 -1.");
    assert!(!tty.all().contains("+mine"));
    tty.say("/diff session").sees("This session: 3 files +2 -2.");
    tty.say("/undo").sees("Undone: 2 files");
    assert_eq!((rig.read("gone"), rig.path("made").exists()), ("kept".into(), false));
    tty.say("/undo").sees("Undone: 1 file");
    assert_eq!(rig.read("a"), LINES.replace("last", "mine"));
    tty.say("/redo").sees("Redone: 1 file");
    assert_eq!(rig.read("a"), LINES.replace("last", "mine").replace("one", "ONE"));
    assert_eq!(rig.server.requests().len(), requests);

    task(&tty, "and now");
    assert_has(&last_request(&rig), &["has undone the changes", "gone, made", "has brought back"]);
}

#[test]
fn a_collision_changes_nothing_and_names_the_file() {
    let rig = Rig::new(obey);
    let tty = open(&rig, &[]);
    task(&tty, "run echo theirs >clash; echo fine >other");
    rig.write("clash", "mine\n");
    tty.say("/undo").sees("nothing was changed, as later edits collide with it in clash");
    assert_eq!((rig.read("clash"), rig.read("other")), ("mine\n".into(), "fine\n".into()));
    task(&tty, "and now");
    assert!(!last_request(&rig).contains("undone"));
}

#[test]
fn what_the_user_does_during_a_task_is_not_the_tasks() {
    let latch = Latch::new();
    let held = latch.clone();
    let rig = Rig::new(move |seen| match seen.turn() {
        0 => Response::call("bash", json!({"command": "echo 1 >first"})),
        1 => Response::call("bash", json!({"command": "echo 2 >second"})).held_until(&held),
        _ => Response::text("All done."),
    });
    let tty = open(&rig, &["go"]);
    rig.server.wait_for(|all| all.len() == 2);
    rig.write("saved", "mine");
    tty.say("!echo typed >typed");
    eventually("the user's command has run", || rig.path("typed").exists());
    tty.say("/undo").sees("an agent is still at work");
    latch.open();
    tty.sees("All done.").sees(IDLE).say("/undo").sees("Undone: 2 files");
    assert_eq!(rig.sh("ls"), "saved\ntyped\n");
}

#[test]
fn posse_undo_covers_sub_agents_and_merges_and_leaves_git_alone() {
    let map = json!({"action": "map", "task": "echo item >{item}", "items": ["i1", "i2"],
        "name": "m", "isolation": "worktree"});
    let rig = Rig::new(move |seen| match (seen.task(), seen.turn()) {
        ("lead", 0) => Response::call("agents", spawn("touch child"))
            .and_call("agents", map.clone())
            .and_call("bash", json!({"command": "echo changed >>tracked; echo built >out.log"})),
        ("lead", 1) => Response::call("agents", json!({"action": "wait", "agents": ["m"]})),
        ("lead", 2) => Response::call("agents", json!({"action": "merge", "agent": "m"})),
        ("lead", _) => Response::text("Led."),
        (task, 0) => Response::call("bash", json!({"command": task.lines().next().unwrap()})),
        _ => Response::text("Done."),
    });
    rig.sh("git init -q; echo '*.log' >.gitignore; echo a >tracked; git add .; git commit -qm a");
    rig.sh("echo b >>tracked; git stash -q; echo staged >staged; git add staged");
    let git_state = || rig.sh("git for-each-ref; git ls-files -s; git stash list");
    let before = git_state();
    rig.run(&["exec", "-y", "lead"]).ends(0, &[]);
    assert_eq!(rig.sh("ls"), "child\ni1\ni2\nout.log\nstaged\ntracked\n");

    assert_has(&rig.run(&["undo"]).ends(0, &[]).stdout, &["Undone: 4 files", "  child\n"]);
    assert_eq!(rig.sh("ls; cat tracked"), "out.log\nstaged\ntracked\na\n");
    assert_eq!(git_state(), before);
    rig.run(&["undo"]).ends(1, &["there are no changes to undo"]);
    rig.run(&["undo", "last", "--redo"]).ends(0, &[]);
    assert_eq!(rig.sh("cat child i1 tracked"), "item\na\nchanged\n");
    rig.run(&["exec", "--resume", "last", "and now"]).ends(0, &[]);
    assert_has(&last_request(&rig), &["has undone", "has brought back"]);
}

#[test]
fn posse_undo_reaches_a_session_that_runs() {
    let rig = Rig::new(obey);
    let tty = open(&rig, &[]);
    task(&tty, "run echo x >made");
    rig.run(&["undo"]).ends(0, &[]);
    assert!(!rig.path("made").exists());
    tty.say("/redo").sees("Redone: 1 file");
}

#[test]
fn a_task_that_only_reads_keeps_nothing_and_checkpoints_go_with_their_session() {
    let rig = Rig::new(obey);
    let stored = || rig.sh("find ~/.posse/sessions -path '*checkpoints/*' -type f");
    rig.write("a", LINES);
    rig.run(&["exec", "-y", "run grep -r one . | wc -l"]).ends(0, &[]);
    assert_eq!(stored(), "");
    rig.run(&["exec", "-y", "--session-id", "s", "run rm a"]).ends(0, &[]);
    assert_ne!(stored(), "");
    rig.run(&["sessions", "delete", "s"]).ends(0, &[]);
    assert_eq!(stored(), "");

    rig.write("~/.posse/settings.json", r#"{"checkpoints": false}"#);
    rig.run(&["exec", "-y", "run touch b"]).ends(0, &[]);
    assert_eq!(stored(), "");
}

#[test]
fn an_edit_that_is_not_kept_is_warned_of_and_undo_names_the_task_that_it_takes_back() {
    let rig = Rig::new(obey);
    rig.sh("echo .env >.gitignore; echo real >.env");
    let tty = open(&rig, &[]);
    task(&tty, "run touch made");
    task(&tty, "edit .env real bad");
    tty.sees("Undo does not cover .env (ignored).");
    tty.say("/diff").sees("It was \"run touch made\".");
    tty.say("/undo").sees("Undone: 1 file +0 -0, of the task \"run touch made\".");
    tty.say("/redo").sees("Redone: 1 file +0 -0, of the task \"run touch made\".");
}

#[test]
fn what_the_last_command_of_a_task_puts_out_of_reach_is_warned_of() {
    let rig = Rig::new(obey);
    rig.sh("echo '*.log' >.gitignore; echo real >app.log");
    let warning = "app.log.gz (it may hold the only copy of app.log)";
    rig.run(&["exec", "-y", "run gzip app.log"]).ends(0, &[warning]);
}

#[test]
fn redo_reaches_the_task_that_was_undone_last_also_after_later_changes() {
    let rig = Rig::new(obey);
    rig.run(&["exec", "-y", "--session-id", "s", "run touch first"]).ends(0, &[]);
    for later in ["run touch second", "run touch third"] {
        rig.run(&["undo"]).ends(0, &[]);
        rig.run(&["exec", "-y", "--resume", "s", later]).ends(0, &[]);
    }
    for files in ["second\nthird\n", "first\nsecond\nthird\n"] {
        rig.run(&["undo", "--redo"]).ends(0, &[]);
        assert_eq!(rig.sh("ls"), files);
    }
}

#[test]
fn posse_undo_follows_a_session_that_was_resumed_in_another_folder() {
    let rig = Rig::new(obey);
    rig.write("../other/a", "");
    rig.run(&["exec", "-y", "--session-id", "s", "run touch first"]).ends(0, &[]);
    rig.run(&["exec", "-y", "--resume", "s", "-C", "../other", "run touch second"]).ends(0, &[]);
    let undone = rig.run(&["undo", "s"]);
    assert!(undone.ends(0, &[]).stdout.contains("/other.\n"), "{}", undone.stdout);
    assert!(rig.path("first").exists() && !rig.path("../other/second").exists());
    rig.run(&["undo", "--redo"]).ends(0, &[]);
    assert!(rig.path("../other/second").exists());

    // The session still belongs to the folder in which it began.
    rig.run(&["exec", "--resume", "last"]).ends(0, &[]);
    rig.run(&["undo"]).ends(0, &[]);
    assert!(!rig.path("first").exists() && rig.path("../other/second").exists());
}
