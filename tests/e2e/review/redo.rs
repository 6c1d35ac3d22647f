//! `posse revert`, and doing only some of a map's items.

use super::*;
use crate::pty::Tty;

fn numbers(rig: &Rig) -> String {
    rig.read("numbers").split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn a_revert_takes_out_one_item_and_keeps_the_others_and_the_users_edits() {
    let rig = reviewed();
    rig.sh("sed -i s/5/five/ numbers");
    assert_has(
        &rig.run(&["revert", "s", "two"]).ends(0, &[]).stdout,
        &["Reverted two: 2 files +1 -3"],
    );
    assert_eq!(numbers(&rig), "one 2 3 4 five 6 7 8 9");
    assert_eq!(rig.sh("git status --short"), " M numbers\n");
    assert_has(&line_with(&show(&rig, &["s"]), "two"), &["reverted"]);
    assert!(!show(&rig, &["s", "--diff"]).contains("nine"));
    for (item, cause) in [
        ("two", "reverted already"),
        ("bad", "no changes that were merged"),
        ("idle", "no changes"),
    ] {
        rig.run(&["revert", "s", item]).ends(1, &[cause]);
    }
}

#[test]
fn a_revert_that_conflicts_in_one_file_changes_none() {
    let rig = reviewed();
    rig.sh("sed -i s/nine/NINE/ numbers");
    rig.run(&["revert", "s", "two"]).ends(1, &["nothing was reverted", "later changes in numbers"]);
    assert_eq!(
        (rig.read("new"), numbers(&rig)),
        ("a\nb\n".into(), "one 2 3 4 5 6 7 8 NINE".into())
    );
    assert_has(&line_with(&show(&rig, &["s"]), "two"), &["completed"]);
}

#[test]
fn a_revert_works_after_a_commit_and_after_git_has_pruned_the_items_commits() {
    let rig = reviewed();
    rig.run(&["clean", "--force"]).ends(0, &[]);
    rig.sh("git add .; git commit -qm Work; git reflog expire --expire=now --all; git gc -q --prune=now");
    assert_eq!(rig.sh("git fsck --unreachable"), "");
    rig.run(&["revert", "s", "two"]).ends(0, &[]);
    assert_eq!(rig.sh("git status --short"), " D new\n M numbers\n");
    assert_eq!(numbers(&rig), "one 2 3 4 5 6 7 8 9");
}

#[test]
fn a_sub_agents_work_is_reverted_only_if_it_was_merged() {
    let isolated =
        |name| json!({"action": "spawn", "name": name, "task": name, "isolation": "worktree"});
    let calls = [
        isolated("one"),
        isolated("two"),
        json!({"action": "wait", "all": true}),
        json!({"action": "merge", "agent": "one"}),
    ];
    let rig = project_with(move |seen| match seen.task() {
        "lead" => crate::rig::step("agents", &calls, seen),
        _ => work(seen),
    });
    rig.run(&["exec", "-y", "lead"]).ends(0, &[]);
    assert_has(&line_with(&show(&rig, &["last"]), "a2"), &["2 files +3 -1"]);
    let whole = show(&rig, &["last", "--diff"]);
    assert!(whole.contains("+one") && !whole.contains("nine"), "{whole}");
    rig.run(&["revert", "last", "two"]).ends(1, &["no changes that were merged"]);
    rig.run(&["revert", "last", "one"]).ends(0, &[]);
    assert_eq!(rig.sh("git status --short"), "");
    assert_eq!(show(&rig, &["last", "--diff"]), "");
    assert_has(
        &rig.run(&["report", "--markdown"]).stdout,
        &["no change", "1 agent reverted since"],
    );
}

#[test]
fn a_limit_on_retries_leaves_the_other_failures_as_they_are() {
    let rig = project_with(|_| Response::text("Done."));
    let start = ["map", "-y", "--session-id", "s", "--limit", "2", "--check", "test -e ready"];
    rig.run(&[&start[..], &["{item}", "red", "green", "blue"]].concat()).ends(1, &["2 failed"]);
    rig.write("ready", "");
    let ran = rig.run(&["map", "-y", "--resume", "s", "--retry-failed", "--limit", "1"]);
    assert_has(&ran.ends(1, &["1 not done"]).stdout, &["completed\tred", "check_failed\tgreen"]);
}

fn retry(rig: &Rig, item: &str, advice: &str) -> Ran {
    rig.run(&["map", "-y", "--resume", "last", "--retry", item, "--message", advice])
}

#[test]
fn a_retry_does_only_its_item_with_the_advice_even_after_a_later_exec() {
    let rig = reviewed();
    rig.run(&["exec", "-y", "something else"]).ends(0, &[]);
    let before = rig.server.requests().len();
    retry(&rig, "bad", "run: echo fixed >good").ends(0, &["4 passed and 0 failed"]);
    assert_eq!(rig.server.requests().len() - before, 2);
    assert!(rig.read("good") == "fixed\n" && !rig.path("bad").exists());
    assert_has(&line_with(&show(&rig, &["s"]), "bad"), &["completed bad 6 $0.1600 1 file +1 -0"]);
    retry(&rig, "nothing", "x").ends(2, &["no agent or item `nothing`"]);
    rig.run(&["map", "-y", "--resume", "s", "--message", "x"]).ends(2, &["--retry"]);
}

#[test]
fn an_item_that_passed_lands_again_wherever_the_work_goes() {
    for flags in [&["--limit", "2"][..], &["--branch", "out"], &["--final-check", "true"]] {
        let rig = project_with(work);
        map_all(&rig, flags);
        let ran = retry(&rig, "one", "run: sed -i s/one/uno/ numbers");
        assert_has(&ran.stdout, &["completed\tone"]);
        let numbers =
            rig.sh(if flags[0] == "--branch" { "git show out:numbers" } else { "cat numbers" });
        assert!(numbers.starts_with("uno\n"), "{flags:?}: {numbers}");
        assert_has(&show(&rig, &["s", "one", "--diff"]), &["-1\n+one", "-one\n+uno"]);
        let reverted = rig.run(&["revert", "s", "one"]);
        match flags[0] {
            "--branch" => reverted.ends(1, &["on the branch out"]),
            _ => reverted.ends(0, &[]),
        };
        assert!(rig.read("numbers").starts_with("1\n"), "{flags:?}");
    }
}

#[test]
fn a_limit_does_a_few_items_estimates_the_rest_and_says_how_to_go_on() {
    let rig = project_with(work);
    let items: String = (0..22).map(|number| format!("{number}\n")).collect();
    let ran =
        rig.pipe(items.as_bytes(), &["map", "-y", "--session-id", "s", "--limit", "2", "{item}"]);
    ran.ends(
        0,
        &["the other 20 will likely cost $1.00 ($0.80 to $1.25) and take ", "with 4 at once"],
    );
    assert!(ran.stderr.ends_with("to resume: posse map -y --resume s\n"), "{}", ran.stderr);
    assert_eq!((ran.stdout.lines().count(), rig.server.requests().len()), (2, 4));

    let events = rig.run(&["map", "-y", "--json", "--resume", "s", "--limit", "10"]).events();
    let estimate = events.iter().find(|event| event["type"] == "map:estimate").unwrap();
    assert_eq!((&estimate["left"], &estimate["tokens"]["likely"]), (&json!(10), &json!(32_000.0)));
    rig.run(&["map", "-y", "--resume", "s"]).ends(0, &["22 passed"]);
    assert_eq!(rig.server.requests().len(), 44);
}

#[test]
fn on_a_terminal_a_map_has_a_row_for_each_item_at_work_and_leaves_none_behind() {
    let rig = project_with(|seen| match seen.turn() {
        0 => Response::call(
            "bash",
            json!({"command": format!("until test -e {}; do sleep 0.01; done", seen.task())}),
        ),
        _ => Response::text("Done."),
    });
    let mut command = rig.command(&["map", "-y", "-j2", "{item}", "red", "green", "blue"]);
    let mut tty = Tty::start(command.env("TERM", "xterm"), 160, 24);
    let has_row = |screen: &str, item| screen.contains(&format!("bash until test -e {item}"));
    tty.until("two rows", |screen| {
        has_row(screen, "red") && has_row(screen, "green") && !has_row(screen, "blue")
    });
    rig.write("red", "");
    tty.until("the next row", |screen| has_row(screen, "blue") && !has_row(screen, "red"));
    rig.sh("touch green blue");
    tty.sees("3 passed");
    assert!(
        tty.child.wait().unwrap().success() && !tty.all().contains("until test"),
        "{}",
        tty.all()
    );
}

#[test]
fn wait_shows_that_an_item_was_reverted_after_the_run() {
    let rig = project_with(work);
    map_all(&rig, &["--detach"]).ends(0, &[]);
    let before = rig.run(&["wait", "s"]).ends(1, &[]).stdout.clone();
    assert_has(&before, &["completed\tone", "completed\ttwo"]);
    rig.run(&["revert", "s", "two"]).ends(0, &[]);
    let after = rig.run(&["wait", "s"]);
    assert_eq!(after.ends(1, &[]).stdout, before.replace("completed\ttwo", "reverted\ttwo"));
    assert_eq!(rig.run(&["wait", "s", "--json"]).stderr.matches("Reverted since: two").count(), 1);

    rig.run(&["map", "-y", "--resume", "s", "--retry", "two", "--detach"]).ends(0, &[]);
    assert_has(&rig.run(&["wait", "s"]).stdout, &["completed\ttwo"]);
}
