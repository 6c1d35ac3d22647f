//! What checkpoints must neither keep nor change.

use std::fs::{self, File};

use posse_core::stored::{Direction, OnCollision};

use crate::rig::{Rig, let_files_age, paths};

#[tokio::test]
async fn ignored_files_and_the_repository_stay_untouched_in_a_subfolder() {
    let mut rig = Rig::new(
        r"git init -q; git config core.excludesFile ../global; echo '*.global' >../global
        git config core.autocrlf true; echo '* text=auto' >.gitattributes
        echo '*.info' >.git/info/exclude; printf '*.parent\n/sub/built/\n' >.gitignore
        mkdir -p sub/built; cd sub; printf '*.own\n!kept.parent\n' >.gitignore
        printf 'old\r\n' | tee plain kept.parent tracked.own built/tracked
        echo private | tee a.global a.info a.parent a.own built/a keys.json
        git add -f tracked.own built/tracked",
    );
    rig.workspace.push("sub");
    rig.home = rig.workspace.join("home");
    let repository = "find ../.git -type f | sort | xargs cksum";
    let before = rig.sh(repository);
    let checkpoints = rig.begin();
    let line = "echo new | tee plain *.parent *.own a.* built/* built/b keys.json home/file";
    assert!(rig.command(&checkpoints, line).await.is_empty());
    for ignored in ["b.global", "built/c", "keys.json", "home/other"] {
        rig.edit(&checkpoints, ignored, "private\n").await;
    }
    rig.edit(&checkpoints, "built/tracked", "newer\n").await;

    let undone = checkpoints.undo(&[1]).await.unwrap();
    assert_eq!(paths(&undone), ["built/tracked", "kept.parent", "plain", "tracked.own"]);
    assert_eq!(rig.sh("cat built/tracked plain a.own"), "old\r\nold\r\nnew\n");
    assert_eq!(rig.sh("grep -rl private home/checkpoints || true"), "");
    assert_eq!(rig.sh(repository), before);
}

#[tokio::test]
async fn a_change_to_the_rules_neither_deletes_an_ignored_file_nor_hides_a_change() {
    let rig = Rig::new(
        r"printf '.env\nout/\n' >.gitignore; mkdir out src; echo old | tee .env out/a src/a b",
    );
    let before = rig.listing();
    let checkpoints = rig.begin();
    rig.command(&checkpoints, r"printf 'src\nb\n' >.gitignore; echo new | tee src/a b").await;
    rig.command(&checkpoints, "true").await;
    assert_eq!(paths(&checkpoints.undo(&[1]).await.unwrap()), [".gitignore", "b", "src/a"]);
    assert_eq!(rig.listing(), before);
}

#[tokio::test]
async fn a_file_that_the_user_begins_to_ignore_is_left_out_from_then_on() {
    let rig = Rig::new("mkdir deep; echo old >deep/file; : >.gitignore");
    let_files_age().await;
    let checkpoints = rig.begin();
    rig.command(&checkpoints, "true").await;
    rig.write(".gitignore", "file\n");
    let notices = rig.command(&checkpoints, "echo new | tee deep/file other").await;
    assert_eq!(notices, ["Undo does not cover deep/file (ignored from now on)."]);
    assert_eq!(paths(&checkpoints.undo(&[1]).await.unwrap()), ["other"]);
}

#[tokio::test]
async fn the_only_copy_of_a_file_that_was_moved_in_is_not_deleted() {
    let rig = Rig::new("echo .env >.gitignore; echo only | tee .env ../download");
    if fs::metadata(&rig.workspace).unwrap().created().is_err() {
        return;
    }
    let_files_age().await;
    let checkpoints = rig.begin();
    rig.command(&checkpoints, "mv .env env.old; mv ../download .; echo new >made").await;
    assert_eq!(paths(&checkpoints.undo(&[1]).await.unwrap()), ["made"]);
}

#[tokio::test]
async fn large_files_and_folders_are_left_out_with_one_notice() {
    let rig = Rig::new(
        "mkdir node_modules data; echo old | tee node_modules/a data/a grows; mkfifo pipe",
    );
    let make =
        |name: &str, bytes| File::create(rig.workspace.join(name)).unwrap().set_len(bytes).unwrap();
    make("shrinks", 10_000_001);
    (0..21).for_each(|number| make(&format!("data/{number}"), 10_000_000));
    let checkpoints = rig.begin();
    let line = "echo new | tee node_modules/a data/a grows shrinks";
    let notices = rig.command(&checkpoints, line).await;
    assert_eq!(notices.len(), 1);
    for name in ["shrinks (over 10 MB)", "node_modules (installed", "data (a very large folder)"] {
        assert!(notices[0].contains(name), "{notices:?}");
    }
    make("grows", 10_000_001);
    assert_eq!(
        rig.command(&checkpoints, "echo new >small").await,
        ["Undo does not cover grows (over 10 MB)."]
    );
    assert!(rig.command(&checkpoints, "true").await.is_empty());
    let report = checkpoints.restore(&[1], Direction::Undo, OnCollision::Refuse).await.unwrap();
    assert_eq!(paths(&report.files), ["small"]);
    assert_eq!(report.left, ["grows"]);
}

#[tokio::test]
async fn in_a_workspace_that_is_too_large_only_edits_are_undone() {
    let rig = Rig::new("");
    for number in 0..101 {
        File::create(rig.workspace.join(number.to_string())).unwrap().set_len(10_000_000).unwrap();
    }
    let checkpoints = rig.begin();
    let notices = rig.command(&checkpoints, "echo new >made").await;
    assert!(notices[0].contains("too large for checkpoints"), "{notices:?}");
    rig.edit(&checkpoints, "edited", "new\n").await;
    assert_eq!(paths(&checkpoints.undo(&[1]).await.unwrap()), ["edited"]);
}

#[tokio::test]
async fn the_files_of_a_nested_repository_are_kept_but_not_its_history() {
    let rig = Rig::new("git init -q; git init -q inner; echo old >inner/file");
    let checkpoints = rig.begin();
    rig.command(&checkpoints, "cd inner; echo new >file; git add file; git commit -qm New").await;
    assert_eq!(paths(&checkpoints.undo(&[1]).await.unwrap()), ["inner/file"]);
    assert_eq!(rig.sh("cd inner; git status --short"), " M file\n");
}

#[tokio::test]
async fn a_failure_of_git_or_of_the_store_is_a_notice() {
    let rig = Rig::new("git init -q; echo damaged >.git/index; : >../home");
    let checkpoints = rig.begin();
    let notices = rig.command(&checkpoints, "true").await;
    assert!(notices[0].starts_with("A checkpoint failed"), "{notices:?}");
    assert!(rig.command(&checkpoints, "rm ../home").await.is_empty());
    let notices = rig.command(&checkpoints, "echo new >file").await;
    assert!(notices[0].contains("git ls-files failed"), "{notices:?}");
    assert_eq!(paths(&checkpoints.undo(&[1]).await.unwrap()), ["file"]);
}

#[tokio::test]
async fn an_outer_rule_that_ignores_the_workspace_itself_does_not_count() {
    let mut rig = Rig::new(
        r"git init -q; printf '*\n.env\n' >.gitignore; mkdir p; echo old | tee p/a p/.env",
    );
    rig.workspace.push("p");
    let checkpoints = rig.begin();
    rig.command(&checkpoints, "echo new | tee a .env").await;
    assert_eq!(paths(&checkpoints.undo(&[1]).await.unwrap()), ["a"]);
}
