//! Items that change the same file: checks on the merged result, and conflicts.

use super::*;
use crate::rig::{assert_has, eventually};

fn resolvers() -> Rig {
    workers(|_, _| Some(KEEP_BOTH.to_owned()))
}

#[test]
fn thirty_two_items_that_add_a_line_to_one_file_all_land_after_one_conflict_at_most() {
    let rig = committed(resolvers(), "echo start >list");
    let items: Vec<_> =
        (0..32).map(|number| format!("{}; echo {number} >>list", meet(8))).collect();
    map(&rig, &["-j8"], &items.iter().map(String::as_str).collect::<Vec<_>>()).ends(0, &[]);
    assert_eq!(rig.sh("sort -n list | grep -v start"), rig.sh("seq 0 31"));
    let conflicts = |seen: &Seen| seen.text().matches("conflict with others in list").count();
    assert_eq!(rig.server.requests().iter().map(conflicts).max(), Some(1));
    assert_nothing_is_left(&rig);
}

#[test]
fn a_check_runs_again_only_if_others_changed_the_items_files_and_then_on_the_merged_result() {
    let rig = project("seq 9 >shared; touch other");
    let first = format!("{}; sed -i s/1/one/ shared", meet(3));
    let later = |work: &str| format!("{}; {}; {work}", meet(3), wait_until("grep -q one shared"));
    let (overlapping, apart) = (later("sed -i s/9/nine/ shared"), later("echo x >other"));
    let check = "cat other >>~/checks; test $(grep -c '[a-z]' shared) -lt 2";
    let ran = map(&rig, &["--check", check], &[&first, &overlapping, &apart]);
    assert_eq!(statuses(&ran), ["completed", "check_failed", "completed"]);
    assert_eq!(rig.sh("grep '[a-z]' shared"), "one\n");
    let checks_of_apart = rig.server.requests().iter().filter(|seen| seen.task() == apart).count();
    assert_eq!((checks_of_apart, times_told(&rig, "fails its check")), (2, 2));
}

#[test]
fn markers_that_are_left_in_never_land_but_a_heading_is_no_marker() {
    for (reaction, status) in [
        ("true", "conflict"),
        ("sed -i '/^[<>]/d' notes", "conflict"),
        ("mv notes moved", "conflict"),
        (r"printf 'first\nChanges\n=======\n' >notes", "completed"),
    ] {
        let rig = committed(workers(move |_, _| Some(reaction.to_owned())), "echo old >notes");
        let first = format!("{}; echo first >notes", meet(2));
        let second = format!(
            r"{}; {}; printf 'Changes\n=======\n' >notes",
            meet(2),
            wait_until("grep -q first notes")
        );
        assert_eq!(
            statuses(&map(&rig, &[], &[&first, &second])),
            ["completed", status],
            "{reaction}"
        );
        if status == "conflict" {
            let kept = rig.sh("cat notes; ls; git show $(git branch --list 'posse/*'):notes");
            assert_eq!(kept, "first\nnotes\nChanges\n=======\n");
            assert_eq!(times_told(&rig, "not resolved yet"), 2);
        }
    }
}

#[test]
fn a_conflict_goes_to_the_agent_even_if_a_kill_has_lost_its_notice() {
    let pause = format!("touch ~/paused; {}", wait_until("false"));
    let resolvers = workers(move |_, news| {
        Some(if news.contains("not resolved yet") { KEEP_BOTH.to_owned() } else { pause.clone() })
    });
    let rig = committed(resolvers, "touch list");
    let task = "echo agent >list; echo mine >~/../project/list";
    let mut run = rig.command(&map_arguments(&["-y", "--isolate"], &[task])).spawn().unwrap();
    eventually("the agent is told of the conflict", || rig.path("~/paused").exists());
    run.kill().unwrap();
    run.wait().unwrap();

    // The journal goes back to the moment at which only the markers had been written.
    let store = rusqlite::Connection::open(rig.path("~/.posse/sessions/sessions.db")).unwrap();
    let notice = "SELECT seq FROM entries WHERE record LIKE '%sent_back%'";
    store.execute(&format!("DELETE FROM entries WHERE seq >= ({notice})"), []).unwrap();
    drop(store);

    rig.run(&["map", "-y", "--resume", "last"]).ends(0, &[]);
    assert_eq!(rig.read("list"), "mine\nagent\n");
    assert_eq!(times_told(&rig, "The conflicts in list are not resolved yet"), 1);
}

#[test]
fn the_agent_resolves_on_the_new_base_while_items_with_other_files_pass_it() {
    let resolve = format!(
        "touch ~/resolving; {}; git diff >~/diff; cat more >~/more; {KEEP_BOTH}",
        wait_until("test -e apart")
    );
    let rig = committed(workers(move |_, _| Some(resolve.clone())), "touch list");
    let first = format!("{}; echo first | tee list more", meet(3));
    let second = format!("{}; {}; echo second >list", meet(3), wait_until("test -e more"));
    let apart = format!("{}; {}; touch apart", meet(3), wait_until("test -e ~/resolving"));
    map(&rig, &[], &[&first, &second, &apart]).ends(0, &[]);
    assert_eq!(rig.sh("cat list ~/more"), "first\nsecond\nfirst\n");
    assert_has(&rig.read("~/diff"), &["+<<<<<<< ", "\n first\n+=======\n+second\n+>>>>>>> "]);
}

#[test]
fn the_users_own_edits_are_merged_or_go_back_to_the_agent_or_are_followed() {
    for (users, expected) in [
        ("sed -i s/1/mine/ a", "mine 2 3 4 5 6 7 8 nine "),
        ("sed -i s/9/mine/ a", "1 2 3 4 5 6 7 8 mine nine "),
        ("mv a moved", "1 2 3 4 5 6 7 8 nine "),
    ] {
        let rig = committed(resolvers(), "seq 9 >a");
        map(&rig, &[], &[&format!("sed -i s/9/nine/ a; cd ~/../project; {users}")]).ends(0, &[]);
        assert_eq!(rig.sh("cat * | tr '\\n' ' '"), expected, "{users}");
    }
}

#[test]
fn a_conflict_without_markers_is_explained_and_is_not_resolved_by_doing_nothing() {
    let rig = project("echo old >a");
    let ran = map(&rig, &[], &["echo new >a; rm ~/../project/a"]);
    assert_eq!((statuses(&ran), rig.path("a").exists()), (vec!["conflict"], false));
    assert_eq!(times_told(&rig, "a deleted in the new base and modified in your work"), 1);
}

#[test]
fn files_folders_and_links_can_take_each_others_places_but_not_that_of_an_ignored_file() {
    let rig = project(
        "echo '*.log' >.gitignore; mkdir folder other full; touch file folder/a other/a full/a full/my.log",
    );
    let swap =
        "rm -r file folder other; mkdir file; echo 1 >file/a; echo 2 >folder; ln -s file other";
    let ran =
        map(&rig, &["-j1"], &[swap, "cat file/a folder other/a >seen", "rm -r full; touch full"]);
    assert_eq!(statuses(&ran), ["completed", "completed", "conflict"]);
    assert_eq!(rig.sh("cat seen; readlink other; ls full"), "1\n2\n1\nfile\na\nmy.log\n");
}

#[test]
fn the_branches_of_an_items_earlier_agents_go_once_it_has_passed() {
    let rig = project("touch a");
    let retry = ["map", "-y", "--resume", "last", "--retry-failed"];
    map(&rig, &["--check", "false"], &["echo new >a"]).ends(1, &[]);
    rig.run(&retry).ends(1, &[]);
    assert_eq!(rig.sh("git branch --list 'posse/*' | wc -l"), "2\n");
    rig.run(&[&retry[..], &["--check", "grep new a"]].concat()).ends(0, &[]);
    assert_eq!(rig.read("a"), "new\n");
    assert_nothing_is_left(&rig);
}

#[test]
fn the_items_of_a_models_map_resolve_their_conflicts_before_it_merges_them() {
    let lead = [
        json!({"action": "map", "name": "m", "task": "{item}", "isolation": "worktree", "background": false, "items": [
            format!("{}; {}; echo late >>list", meet(2), wait_until("git for-each-ref | grep -q /tip")),
            format!("{}; echo early >>list", meet(2)),
        ]}),
        json!({"action": "merge", "agent": "m"}),
    ];
    let rig = Rig::new(move |seen| match seen.turn() {
        _ if seen.task() == "lead" => crate::rig::step("agents", &lead, seen),
        0 => Response::call("bash", json!({"command": seen.task()})),
        2 => Response::call("bash", json!({"command": KEEP_BOTH})),
        _ => Response::text("It is done."),
    });
    let rig = committed(rig, "echo start >list");
    assert_eq!(
        rig.run(&["exec", "-y", "--json", "lead"]).results()[1],
        "Of 2 items that passed, 2 are merged."
    );
    assert_eq!(rig.read("list"), "start\nearly\nlate\n");
    assert_nothing_is_left(&rig);
}

#[test]
fn a_later_item_starts_from_what_the_user_has_changed_or_taken_back() {
    let rig = project("echo bug >a; echo old >b");
    let meddle = "cd ~/../project; echo bug >a; echo new >b";
    map(&rig, &["-j1"], &["echo fixed >a", meddle, "cat a b >seen"]).ends(0, &[]);
    assert_eq!(rig.read("seen"), "bug\nnew\n");
}
