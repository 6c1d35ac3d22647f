//! `posse map --branch`.

use super::*;

#[test]
fn each_item_that_passes_is_one_commit_of_the_users_and_their_files_stay() {
    let rig = project("echo old >a");
    rig.sh("echo unsaved >a; touch loose");
    let own_commits = "touch b; git add b; git commit -qm Mine; touch c";
    let flags = ["-y", "-j1", "--branch", "fix/all", "--check", "test ! -e bad"];
    let ran = rig.run(&map_arguments(&flags, &["echo new >>a", "touch bad", "true", own_commits]));
    ran.ends(
        1,
        &["uncommitted changes are not on fix/all", "What passed is on the branch fix/all."],
    );
    assert_eq!(
        rig.sh(
            "git log --reverse --format='%an: %s' --name-only main..fix/all; git show fix/all:a"
        ),
        format!(
            "Tester: echo new >>a: It is done.\n\na\nTester: {own_commits}: It is done.\n\nb\nc\nold\nnew\n"
        )
    );
    assert_eq!(rig.sh("cat a; git status --short --branch"), "unsaved\n## main\n M a\n?? loose\n");

    rig.sh("rm ~/.gitconfig");
    map(&rig, &["--branch", "fix/all"], &["cp b d"]).ends(0, &[]);
    assert_eq!(rig.sh("git log --format=%an main..fix/all"), "posse\nTester\nTester\n");
}

#[test]
fn a_branch_that_cannot_be_used_is_refused_before_anything_is_spent() {
    let rig = project("touch a");
    for (name, cause) in [
        ("main", "is checked out in"),
        ("main/sub", "cannot be a branch's name here"),
        ("a..b", "cannot be a branch's name"),
        ("x\ndelete refs/heads/main", "cannot be a branch's name"),
        ("", "cannot be a branch's name"),
    ] {
        map(&rig, &["--branch", name], &["true"]).ends(2, &[cause]);
    }
    assert_eq!((rig.server.requests().len(), &*rig.sh("git branch")), (0, "* main\n"));
}

#[test]
fn a_branch_that_the_user_checks_out_suspends_the_run_and_their_commit_on_it_stays() {
    let rig = project("touch a");
    let items = ["touch one", "touch two; git -C ~/../project switch -q out", "touch three"];
    map(&rig, &["-j1", "--branch", "out"], &items)
        .ends(1, &["is checked out in", "The task is kept"]);
    rig.sh("touch mine; git add mine; git commit -qm Mine; git switch -q main");
    rig.run(&["map", "-y", "--resume", "last"]).ends(0, &[]);
    assert_eq!(
        rig.sh("git log --reverse --format= --name-only main..out"),
        "one\nmine\ntwo\nthree\n"
    );
    assert_eq!(rig.server.requests().len(), 6);
    assert_nothing_is_left(&rig);
}
