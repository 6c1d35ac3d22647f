//! What may happen between an edit's two halves.

use std::fs;
use std::sync::Arc;

use tokio::task::JoinSet;

use crate::{Scene, assert_fails, run};

#[tokio::test]
async fn an_approval_is_void_once_the_content_changes() {
    let scene = Scene::new();
    scene.put("changed", "a b");
    scene.put("removed", "a b");
    let calls = [
        scene.plan("changed", "a", "x").await.unwrap(),
        scene.plan("removed", "a", "x").await.unwrap(),
        scene.plan("made", "", "x").await.unwrap(),
    ];
    scene.edit("changed", "b", "c").await.unwrap();
    fs::remove_file(scene.path("removed")).unwrap();
    scene.put("made", "theirs");
    for call in calls {
        assert!(run(call).await.unwrap_err().is_stale());
    }
    assert_eq!((scene.get("changed"), scene.get("made")), (b"a c".into(), b"theirs".into()));
    assert!(!scene.path("removed").exists());
}

#[tokio::test]
async fn an_approval_is_void_once_the_path_leads_elsewhere() {
    let scene = Scene::new();
    scene.put("first", "a");
    scene.put("second", "a");
    scene.link("link", "first");
    let call = scene.plan("link", "a", "b").await.unwrap();
    scene.link("link", "second");
    assert!(run(call).await.unwrap_err().is_stale());
    assert_eq!((scene.get("first"), scene.get("second")), (b"a".into(), b"a".into()));
}

#[tokio::test]
async fn an_approval_outlives_a_save_that_changes_nothing() {
    let scene = Scene::new();
    let path = scene.put("f", "a");
    let call = scene.plan("f", "a", "b").await.unwrap();
    fs::rename(scene.put("saved", "a"), path).unwrap();
    run(call).await.unwrap();
    assert_eq!(scene.get("f"), b"b");
}

#[tokio::test]
async fn a_stopped_agent_writes_nothing() {
    let scene = Scene::new();
    let call = scene.plan("f", "", "b").await.unwrap();
    scene.context.cancel.cancel();
    assert_fails(run(call).await, "Interrupted");
    assert!(!scene.path("f").exists());
}

#[tokio::test]
async fn ten_agents_edit_one_file_at_once() {
    for names in [["f", "soft"], ["f", "hard"]] {
        let scene = Arc::new(Scene::new());
        let before: String = (0..10).map(|line| format!("todo {line}\n")).collect();
        let path = scene.put("f", &before);
        scene.link("soft", "f");
        if names.contains(&"hard") {
            fs::hard_link(path, scene.path("hard")).unwrap();
        }
        let mut agents = JoinSet::new();
        for line in 0..10 {
            let scene = Arc::clone(&scene);
            agents.spawn(async move {
                let (old, new) = (format!("todo {line}"), format!("finished {line}"));
                // A try goes stale only because another agent succeeded, so ten are enough.
                for _ in 0..10 {
                    match scene.edit(names[line % 2], &old, &new).await {
                        Ok(_) => return,
                        Err(error) => assert!(error.is_stale(), "{error}"),
                    }
                }
            });
        }
        agents.join_all().await;
        assert_eq!(scene.get("f"), before.replace("todo", "finished").as_bytes());
    }
}
