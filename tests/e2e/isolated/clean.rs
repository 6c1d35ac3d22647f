//! `posse clean`.

use super::*;
use crate::rig::{assert_has, eventually, finish};

fn clean(rig: &Rig, flags: &[&str]) -> String {
    let mut command = rig.command(&[&["clean"], flags].concat());
    finish(command.env("TMPDIR", rig.path("~/tmp")).spawn().unwrap()).ends(0, &[]).stdout.clone()
}

#[test]
fn a_branch_goes_unforced_only_if_its_work_is_elsewhere() {
    let rig = project("touch a");
    map(&rig, &["--check", "false"], &["touch copied", "touch tagged", "touch only"]).ends(1, &[]);
    rig.sh("touch copied; git tag mine $(git branch --list '*tagged*'); git branch posse/mine");
    let branches = || rig.sh("git branch --list 'posse/*' | cut -d- -f1,2");
    let all = branches();
    assert_has(&clean(&rig, &["--dry-run", "--force"]), &["Would remove 3 leftovers."]);
    assert_eq!(branches(), all);

    let said = clean(&rig, &[]);
    assert_has(
        &said,
        &[
            "kept branch posse/touch-only-",
            "work that is not merged: 1 file changed",
            "Removed 2",
            "--force",
        ],
    );
    assert_eq!(branches(), "  posse/mine\n  posse/touch-only\n");
    clean(&rig, &["--force"]);
    assert_eq!(rig.sh("git for-each-ref --format='%(refname:short)'"), "main\nposse/mine\nmine\n");
}

#[test]
fn a_running_map_is_left_alone_and_a_killed_one_keeps_its_work_unless_forced() {
    let rig = project("touch a");
    rig.write("~/tmp/posse-notes", "The user's own.");
    let items = ["touch bad", "touch landed", "touch unsaved; seq 99999", "seq 99999"];
    let check = "test -e bad && exit 1; case {item} in *seq*) touch ~/reached-$$; sleep 99;; esac";
    let mut command =
        rig.command(&map_arguments(&["-y", "--isolate", "-j2", "--check", check], &items));
    let mut run = command.env("TMPDIR", rig.path("~/tmp")).spawn().unwrap();
    eventually("both are checked", || rig.sh("ls ~ | grep -c reached || true") == "2\n");
    assert_eq!(clean(&rig, &["--force"]), "There is nothing to clean.\n");
    run.kill().unwrap();
    run.wait().unwrap();
    eventually("its commands end", || rig.processes().is_empty());

    assert_has(
        &clean(&rig, &[]),
        &["removed worktree", "kept worktree", "kept branch", "kept queue", "removed temporary"],
    );
    assert_eq!(
        rig.sh("ls ~/tmp; ls ~/.posse/worktrees/*/ | grep unsaved"),
        "posse-notes\nunsaved\n"
    );
    clean(&rig, &["--force"]);
    assert_nothing_is_left(&rig);
    rig.run(&["map", "-y", "--resume", "last", "--check", ""]).ends(1, &["3 passed"]);
    assert_eq!(times_told(&rig, "that is gone, and must be done again"), 2);
}

#[test]
fn the_worktrees_of_a_repository_that_is_gone_are_found_from_anywhere() {
    let rig = project("touch a");
    map(&rig, &[], &["touch b; rm -rf ~/../project/.git"]).ends(1, &["is gone"]);
    assert_has(&clean(&rig, &[]), &["kept worktree", "work whose repository is gone"]);
    clean(&rig, &["--force"]);
    assert_eq!(rig.sh("find ~/.posse/worktree* -mindepth 1"), "");
}
