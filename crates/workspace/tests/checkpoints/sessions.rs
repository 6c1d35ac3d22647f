//! Several sessions and runs in one workspace.

use std::fs;

use crate::rig::{Rig, let_files_age, paths, tasks};

#[tokio::test]
async fn a_session_that_only_reads_stores_nothing() {
    let rig = Rig::new("echo old >file");
    let checkpoints = rig.begin();
    checkpoints.settle().await;
    assert_eq!(tasks(&checkpoints).await, []);
    assert!(checkpoints.diff(&[1]).await.unwrap().files.is_empty());
    assert!(checkpoints.undo(&[1]).await.unwrap().is_empty());
    checkpoints.copy_to("two").await.unwrap();
    checkpoints.remove().await.unwrap();
    assert!(!rig.home.exists());
}

#[tokio::test]
async fn a_later_run_goes_on_with_the_latest_task_and_reuses_the_copies() {
    let rig = Rig::new("seq 1000 >file; echo old >other");
    let_files_age().await;
    let first = rig.open("one");
    first.begin_task(7);
    rig.command(&first, "echo new >made").await;
    rig.write("other", "mine\n");
    let second = rig.open("one");
    rig.command(&second, "rm file other").await;
    assert_eq!(rig.sh("grep -ac '^999$' ../home/checkpoints/*/copies"), "1\n");
    assert_eq!(tasks(&second).await, [(7, false)]);
    assert_eq!(paths(&second.undo(&[7]).await.unwrap()), ["file", "made", "other"]);
    assert_eq!(rig.sh("tail -n 1 file; cat other"), "1000\nmine\n");
}

#[tokio::test]
async fn a_fork_outlives_its_original_and_the_last_session_frees_all_space() {
    let rig = Rig::new("echo old >file");
    let original = rig.begin();
    rig.command(&original, "echo new >file").await;
    original.undo(&[1]).await.unwrap();
    original.copy_to("../two").await.unwrap();
    let fork = rig.open("../two");
    assert_eq!(paths(&fork.redo(&[1]).await.unwrap()), ["file"]);
    assert_eq!(tasks(&original).await, [(1, true)]);
    original.remove().await.unwrap();
    assert_eq!(tasks(&original).await, []);
    fork.undo(&[1]).await.unwrap();
    assert_eq!(rig.read("file"), "old\n");

    assert!(rig.sh("ls -ld ../home/checkpoints").starts_with("drwx------"));
    fs::remove_dir_all(&rig.workspace).unwrap();
    fork.remove().await.unwrap();
    assert_eq!(fs::read_dir(rig.home.join("checkpoints")).unwrap().count(), 0);
}

#[tokio::test]
async fn a_damaged_copy_is_never_written_to_the_users_files() {
    let rig = Rig::new("echo old >file");
    let checkpoints = rig.begin();
    rig.command(&checkpoints, "echo new >file").await;
    rig.sh("for span in ../home/checkpoints/*/sessions/one/1; do printf x 1<>$span; done");
    let error = checkpoints.undo(&[1]).await.unwrap_err().to_string();
    assert!(error.contains("damaged"), "{error}");
    assert_eq!(rig.read("file"), "new\n");
}
