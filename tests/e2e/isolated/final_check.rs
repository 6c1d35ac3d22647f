//! `posse map --final-check`.

use super::*;
use crate::rig::{assert_has, eventually};

const NO_BUGS: &str = "! ls bug* 2>/dev/null";

#[test]
fn nothing_is_applied_or_passed_until_all_of_it_has_passed_together() {
    let rig = project("touch a");
    let check = "ls | wc -l >>~/in-worktree; ls ~/../project | wc -l >>~/in-checkout";
    let ran = rig.run(&map_arguments(
        &["-y", "--json", "--final-check", check],
        &["touch b", "true", "touch c"],
    ));
    let events = ran.ends(0, &[]).events();
    let progress = events.iter().filter(|event| event["type"] == "map:progress");
    let counts: Vec<_> =
        progress.map(|event| (event["passed"].as_u64().unwrap(), event["held"].as_u64())).collect();
    assert_eq!(counts, [(0, None), (0, Some(1)), (0, Some(2)), (0, Some(3)), (3, None)]);
    assert_eq!(rig.sh("cat ~/in-worktree ~/in-checkout; ls"), "1\n3\n1\n1\na\nb\nc\n");
    assert_nothing_is_left(&rig);
}

#[test]
fn each_item_that_breaks_it_gets_the_output_and_is_left_out_unless_it_fixes_that() {
    for destination in [&[][..], &["--branch", "out"]] {
        let fix = |task: &str, news: &str| {
            (task == "touch bug1" && news.contains("said:\nbug1")).then(|| "mv bug1 fixed".into())
        };
        let rig = committed(workers(fix), "touch a");
        let items = ["touch b", "touch bug1", "touch c", "touch d", "touch bug2", "touch e"];
        let ran = map(&rig, &[&["--final-check", NO_BUGS], destination].concat(), &items);
        let expected =
            items.map(|item| if item == "touch bug2" { "check_failed" } else { "completed" });
        assert_eq!(statuses(ran.ends(1, &["5 passed and 1 failed"])), expected);
        assert_has(
            &ran.stdout,
            &["the final check exited with 1: bug2 [Its changes are on the branch posse/"],
        );
        assert_eq!(times_told(&rig, "fails their final check"), 2);
        if !destination.is_empty() {
            assert_eq!(rig.sh("ls; git rev-list --count main..out; git switch -q out"), "a\n5\n");
        }
        assert_eq!(rig.sh("echo *"), "a b c d e fixed\n");
    }
}

#[test]
fn an_item_that_built_on_a_culprit_is_checked_again_without_it() {
    let rig = project("seq 9 >a");
    let items = ["touch bug; sed -i s/1/one/ a", "sed -i s/9/needs/ a", "sed -i s/5/five/ a"];
    let check = "! grep -q needs a || grep -q one a";
    let ran = map(&rig, &["-j1", "--check", check, "--final-check", NO_BUGS], &items);
    assert_eq!(statuses(&ran), ["check_failed", "check_failed", "completed"]);
    assert_eq!(rig.sh("grep '[a-z]' a; ls"), "five\na\n");
    assert_eq!(rig.server.requests().iter().filter(|seen| seen.task() == items[2]).count(), 2);
}

#[test]
fn one_that_fails_before_any_change_or_names_an_item_costs_nothing() {
    let rig = project("touch bug");
    map(&rig, &["--final-check", NO_BUGS], &["true"])
        .ends(2, &["fails before any change", "said:\nbug"]);
    map(&rig, &["--final-check", "ls {item}"], &["true"]).ends(2, &["can have no {item}"]);
    assert_eq!(rig.server.requests(), []);
    assert_nothing_is_left(&rig);
}

#[test]
fn a_resume_takes_a_new_one_and_keeps_what_was_held_through_a_kill() {
    let rig = project("touch a");
    let hangs = "test ! -e b || { touch ~/reached; sleep 99; }";
    let mut run = rig
        .command(&map_arguments(&["-y", "--final-check", hangs], &["touch b", "touch bug"]))
        .spawn()
        .unwrap();
    eventually("the final check runs", || rig.path("~/reached").exists());
    run.kill().unwrap();
    run.wait().unwrap();
    assert_eq!(rig.sh("ls"), "a\n");

    let resume = |check| rig.run(&["map", "-y", "--resume", "last", "--final-check", check]);
    resume("false").ends(2, &["fails before any change"]);
    assert_eq!(statuses(resume(NO_BUGS).ends(1, &[])), ["completed", "check_failed"]);
    assert_eq!(rig.sh("ls"), "a\nb\n");
    assert_eq!(rig.server.requests().iter().filter(|seen| seen.task() == "touch b").count(), 2);
}

#[test]
fn the_users_changes_meanwhile_are_checked_with_the_items_and_blamed_on_none() {
    let rig = committed(workers(|_, _| Some(KEEP_BOTH.into())), "echo start >list");
    let items = ["echo item >>list; cd ~/../project; echo mine >>list; touch bug"];
    let ran = map(&rig, &["--final-check", NO_BUGS], &items);
    ran.ends(1, &["fails before any change", "The task is kept"]);
    assert_eq!(
        (rig.sh("cat list; rm bug"), statuses(&ran)),
        ("start\nmine\n".into(), vec!["queued"])
    );
    rig.run(&["map", "-y", "--resume", "last"]).ends(0, &[]);
    assert_eq!(
        (rig.read("list"), times_told(&rig, "final check")),
        ("start\nmine\nitem\n".into(), 0)
    );
}

#[test]
fn what_is_finished_when_the_budget_ends_is_still_checked_and_merged() {
    let rig = project("touch a");
    let flags = ["-j1", "--max-turns", "4", "--final-check", NO_BUGS];
    map(&rig, &flags, &["touch b", "touch c", "touch d"])
        .ends(3, &["2 passed and 0 failed, 1 not done"]);
    assert_eq!(rig.sh("echo *"), "a b c\n");
    rig.run(&["map", "-y", "--resume", "last", "--max-turns", "0"]).ends(0, &[]);
    assert_eq!(rig.sh("echo *"), "a b c d\n");
}

#[test]
fn the_summary_has_the_end_of_a_failed_checks_output() {
    let rig = project("touch a");
    let ran = map(&rig, &["--check", "seq 999; echo 3 tests failed; false"], &["true"]);
    ran.ends(1, &["its check exited with 1: 1 2 3", "998 999 3 tests failed\n"]);
}

#[test]
fn an_item_that_passed_only_thanks_to_a_culprit_does_not_pass() {
    let rig = project("echo broken >shared");
    let items = ["echo fixed >shared; touch bug", "true", "touch other"];
    let ran = map(&rig, &["-j1", "--check", "grep fixed shared", "--final-check", NO_BUGS], &items);
    assert_eq!((statuses(&ran), &*rig.sh("ls")), (vec!["check_failed"; 3], "shared\n"));
    assert_eq!(times_told(&rig, "must be done again"), 0);
}

#[test]
fn a_held_item_is_checked_again_after_the_user_changes_its_file_or_its_check() {
    let rig = project("seq 9 >a");
    let work = "sed -i s/9/nine/ a; sed -i s/1/mine/ ~/../project/a";
    let ran = map(&rig, &["--check", "! grep mine a", "--final-check", "true"], &[work]);
    assert_eq!((statuses(&ran), &*rig.sh("grep '[a-z]' a")), (vec!["check_failed"], "mine\n"));

    map(&rig, &["--final-check", NO_BUGS], &["touch b ~/../project/bug"]).ends(1, &["1 held"]);
    rig.sh("rm bug");
    let ran = rig.run(&["map", "-y", "--resume", "last", "--check", "test ! -e b"]);
    assert_eq!((statuses(&ran), &*rig.sh("ls")), (vec!["check_failed"], "a\n"));
}
