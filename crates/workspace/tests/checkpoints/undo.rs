//! Undo, redo and diff, beside the user's own edits.

use std::sync::atomic::Ordering::SeqCst;

use posse_core::stored::{Direction, OnCollision};
use posse_workspace::Scope;

use crate::rig::{Rig, conflicts, let_files_age, paths, tasks};

#[tokio::test]
async fn every_kind_of_change_is_undone_and_redone_exactly() {
    let rig = Rig::new(
        r#"printf 'a\r\nb' >text; printf '\0\1' >binary; echo s >secret; chmod 600 secret
        echo x >script; ln -s text link; ln -s text becomes-file; echo l >becomes-link
        echo f >becomes-folder; mkdir -p was-folder/in; echo i >was-folder/in/file; : >empty
        echo o >"$(printf -- '-odd "\n\303\251')"; echo m >moved"#,
    );
    let_files_age().await;
    let before = rig.listing();
    let checkpoints = rig.begin();
    let line = r#"printf 'a\r\nc' >text; printf '\0\2' >binary; rm secret empty ./-odd*; chmod +x script
        ln -sf binary link; rm becomes-*; echo f >becomes-file; ln -s nowhere becomes-link
        mkdir becomes-folder; echo n >becomes-folder/new; rm -r was-folder; echo w >was-folder
        mkdir -p new/deep; mv moved new/deep"#;
    assert!(rig.command(&checkpoints, line).await.is_empty());
    rig.edit(&checkpoints, "edited/file", "new\n").await;
    let after = rig.listing();

    assert_eq!(checkpoints.undo(&[1]).await.unwrap().len(), 16);
    assert_eq!(rig.listing(), before);
    assert_eq!(tasks(&checkpoints).await, [(1, true)]);
    assert!(checkpoints.undo(&[1]).await.unwrap().is_empty());
    assert!(checkpoints.diff(&[1]).await.unwrap().files.is_empty());

    assert_eq!(checkpoints.redo(&[1]).await.unwrap().len(), 16);
    assert_eq!(rig.listing(), after);
    assert_eq!(tasks(&checkpoints).await, [(1, false)]);
    assert!(checkpoints.redo(&[1]).await.unwrap().is_empty());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_name_that_is_not_text_comes_back() {
    let rig = Rig::new(r#"echo x >"$(printf 'a\377')""#);
    let before = rig.listing();
    let checkpoints = rig.begin();
    rig.command(&checkpoints, "rm a*").await;
    checkpoints.undo(&[1]).await.unwrap();
    assert_eq!(rig.listing(), before);
}

#[tokio::test]
async fn the_users_edits_during_and_after_a_task_are_neither_shown_nor_undone() {
    let rig = Rig::new("seq 7 >file");
    let checkpoints = rig.begin();
    rig.edit(&checkpoints, "file", "one\n2\n3\n4\n5\n6\n7\n").await;
    rig.write("file", "one\n2\nmine\n4\n5\n6\n7\n");
    rig.write("notes", "mine\n");
    rig.command(&checkpoints, r"printf 'one\n2\nmine\n4\nfive\n6\n7\n' >file").await;
    rig.write("file", "one\n2\nmine\n4\nfive\n6\nlater\n");
    rig.sh("chmod 700 file");

    let patch = checkpoints.diff(&[1]).await.unwrap();
    let hunk = "@@ -1,7 +1,7 @@\n-1\n+one\n 2\n mine\n 4\n-5\n+five\n 6\n 7\n";
    assert_eq!(patch.text, format!("diff --git a/file b/file\n--- a/file\n+++ b/file\n{hunk}"));
    assert_eq!((patch.files[0].added, patch.files[0].removed), (Some(2), Some(2)));
    assert_eq!(paths(&checkpoints.undo(&[1]).await.unwrap()), ["file"]);
    assert_eq!(rig.sh("test -x file; cat file notes"), "1\n2\nmine\n4\n5\n6\nlater\nmine\n");
}

#[tokio::test]
async fn a_watch_on_paths_sees_no_other_file() {
    let rig = Rig::new("");
    let checkpoints = rig.begin();
    let scope = Scope::Paths(vec![rig.workspace.join("edited"), rig.root.join("outside")]);
    let watch = checkpoints.watch(scope).await;
    rig.sh("echo a >edited; echo b >other; echo c >../outside");
    watch.end().await;
    assert_eq!(paths(&checkpoints.undo(&[1]).await.unwrap()), ["edited"]);
}

#[tokio::test]
async fn a_collision_names_every_file_and_changes_nothing() {
    let rig =
        Rig::new("for f in clean line gone blocked; do echo old >$f; done; mkdir d; echo old >d/f");
    let checkpoints = rig.begin();
    rig.command(&checkpoints, "echo new | tee clean line gone made; rm -r blocked d").await;
    rig.sh(
        "echo mine | tee line d; echo more >>made; rm gone; mkdir blocked; echo mine >blocked/f",
    );
    let before = rig.listing();
    let expected = ["blocked", "d/f", "gone", "line", "made"];
    assert_eq!(checkpoints.collisions(&[1]).await.unwrap(), expected);
    assert_eq!(conflicts(checkpoints.undo(&[1]).await), expected);
    assert_eq!(rig.listing(), before);
    assert_eq!(tasks(&checkpoints).await, [(1, false)]);
}

#[tokio::test]
async fn a_task_that_puts_everything_back_has_changed_nothing() {
    let rig = Rig::new("echo old >file");
    let checkpoints = rig.begin();
    rig.command(&checkpoints, "echo new | tee file scratch").await;
    assert_eq!(tasks(&checkpoints).await, [(1, false)]);
    rig.command(&checkpoints, "echo old >file; rm scratch").await;
    assert_eq!(tasks(&checkpoints).await, []);
    rig.sh("echo mine | tee file scratch");
    assert!(checkpoints.undo(&[1]).await.unwrap().is_empty());
}

#[tokio::test]
async fn overlapping_watches_of_two_tasks_lose_no_change() {
    let rig = Rig::new("echo old >edited");
    let checkpoints = rig.begin();
    let edit = checkpoints.watch(rig.scope("edited")).await;
    rig.write("edited", "new\n");
    let long = checkpoints.watch(Scope::Anything).await;
    edit.end().await;
    rig.write("first", "1\n");
    checkpoints.begin_task(2);
    rig.command(&checkpoints, "echo 2 >second").await;
    drop(long);
    checkpoints.settle().await;
    rig.write("mine", "after the last watch\n");
    assert_eq!(paths(&checkpoints.undo(&[2]).await.unwrap()), ["second"]);
    assert_eq!(paths(&checkpoints.undo(&[1]).await.unwrap()), ["edited", "first"]);
    assert_eq!(rig.read("edited"), "old\n");
}

#[tokio::test]
async fn a_command_that_runs_on_after_an_undo_has_only_its_later_changes() {
    let rig = Rig::new("echo old >file");
    let checkpoints = rig.begin();
    let long = checkpoints.watch(Scope::Anything).await;
    rig.write("file", "new\n");
    assert_eq!(paths(&checkpoints.diff(&[1]).await.unwrap().files), ["file"]);
    assert_eq!(paths(&checkpoints.undo(&[1]).await.unwrap()), ["file"]);
    assert_eq!(tasks(&checkpoints).await, [(1, true)]);
    rig.write("late", "late\n");
    long.end().await;
    assert_eq!(tasks(&checkpoints).await, [(1, false)]);
    assert_eq!(paths(&checkpoints.undo(&[1]).await.unwrap()), ["late"]);
    assert_eq!(paths(&checkpoints.redo(&[1]).await.unwrap()), ["file", "late"]);
}

#[tokio::test]
async fn a_change_that_keeps_the_size_and_the_time_is_found_without_starting_git() {
    let rig = Rig::new("echo old >file; touch -r file ../time; git init -q; git add file");
    let_files_age().await;
    let checkpoints = rig.begin();
    rig.command(&checkpoints, "true").await;
    let started = rig.processes.started.load(SeqCst);
    rig.command(&checkpoints, "echo new >file; touch -r ../time file").await;
    checkpoints.undo(&[1]).await.unwrap();
    assert_eq!(rig.read("file"), "old\n");
    assert_eq!(rig.processes.started.load(SeqCst), started);
}

#[tokio::test]
async fn only_the_folders_that_the_task_made_are_removed() {
    let rig = Rig::new("mkdir -p uploads/tmp empty; chmod 700 uploads");
    let before = rig.listing();
    let checkpoints = rig.begin();
    rig.command(&checkpoints, "echo x >uploads/tmp/file; mkdir -p made/deep").await;
    for path in ["made/deep/file", "empty/new/a", "empty/new/b"] {
        rig.edit(&checkpoints, path, "x\n").await;
    }
    checkpoints.undo(&[1]).await.unwrap();
    assert_eq!(rig.listing(), before);
}

#[tokio::test]
async fn windows_line_ends_stay_when_the_users_edit_is_merged() {
    let rig = Rig::new("git init -q; git config core.autocrlf true");
    rig.write("file", "one\r\n2\r\n3\r\nlast\r\n");
    let checkpoints = rig.begin();
    rig.edit(&checkpoints, "file", "ONE\r\n2\r\n3\r\nlast\r\n").await;
    rig.write("file", "ONE\r\n2\r\n3\r\nmine\r\n");
    checkpoints.undo(&[1]).await.unwrap();
    assert_eq!(rig.read("file"), "one\r\n2\r\n3\r\nmine\r\n");
    checkpoints.redo(&[1]).await.unwrap();
    assert_eq!(rig.read("file"), "ONE\r\n2\r\n3\r\nmine\r\n");
}

#[tokio::test]
async fn an_undo_says_whether_head_has_moved() {
    for (line, has_moved) in [
        ("git commit -qam New", true),
        ("git checkout -qb other", true),
        ("git add file; git pack-refs --all", false),
    ] {
        let rig = Rig::new("git init -q; echo old >file; git add file; git commit -qm Old");
        let checkpoints = rig.begin();
        rig.edit(&checkpoints, "file", "new\n").await;
        rig.command(&checkpoints, line).await;
        let report = checkpoints.restore(&[1], Direction::Undo, OnCollision::Refuse).await.unwrap();
        assert_eq!(report.tell(Direction::Undo).contains("HEAD has moved"), has_moved, "{line}");
    }
}
