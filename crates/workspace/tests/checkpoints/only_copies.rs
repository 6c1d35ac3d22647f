//! New files that may hold the bytes of a file that is not kept.

use crate::rig::{Rig, let_files_age, paths};

const IGNORED: &str =
    r"printf '.env\n*.log\n' >.gitignore; echo KEY=real >.env; seq 99 >app.log; echo old >file";

#[tokio::test]
async fn an_undo_leaves_them_and_the_user_is_told() {
    for (lines, copy, original) in [
        (&["cp .env copy; echo X >.env"][..], "copy", ".env"),
        (&["cp .env copy; echo KEY=much-longer >.env"], "copy", ".env"),
        (&["cp .env copy", "echo X >.env"], "copy", ".env"),
        (&["sed s/KEY/K/ .env >changed; rm .env"], "changed", ".env"),
        (&["tail -n 90 app.log >end; : >app.log"], "end", "app.log"),
        (&["gzip app.log"], "app.log.gz", "app.log"),
    ] {
        let rig = Rig::new(IGNORED);
        let_files_age().await;
        let checkpoints = rig.begin();
        let mut notices = rig.command(&checkpoints, "echo new >file").await;
        for line in lines {
            notices.extend(rig.command(&checkpoints, line).await);
        }
        notices.extend(checkpoints.take_notices());
        let notice =
            format!("Undo does not cover {copy} (it may hold the only copy of {original}).");
        assert_eq!(notices, [notice], "{lines:?}");
        assert_eq!(paths(&checkpoints.undo(&[1]).await.unwrap()), ["file"], "{lines:?}");
        assert!(rig.workspace.join(copy).exists(), "{lines:?}");
    }
}

#[tokio::test]
async fn a_log_that_grows_or_a_file_of_the_same_size_spares_nothing() {
    let rig = Rig::new(IGNORED);
    let checkpoints = rig.begin();
    rig.command(&checkpoints, "echo more >>app.log; echo KEY=fake >made").await;
    assert_eq!(paths(&checkpoints.undo(&[1]).await.unwrap()), ["made"]);
}
