use std::fs;

use posse_core::Tool;
use serde_json::json;

use crate::{Scene, assert_fails, run};

#[tokio::test]
async fn no_link_reaches_keys_or_sessions() {
    let scene = Scene::new();
    let keys = scene.put("../home/auth.json", "secret");
    let session = scene.put("../home/sessions/project/1.db", "secret");
    scene.link("soft", "../home/auth.json");
    scene.link("folder", "../home/sessions");
    fs::hard_link(keys, scene.path("hard-keys")).unwrap();
    fs::hard_link(session, scene.path("hard-session")).unwrap();
    for path in ["../home/auth.json", "soft", "folder", "folder/project/1.db", "folder/projects"] {
        assert_fails(scene.read(path).await, "is private");
    }
    for path in ["hard-keys", "hard-session"] {
        assert_fails(scene.read(path).await, "is private");
        assert_fails(scene.edit(path, "secret", "x").await, "is private");
    }

    let neighbour = scene.put("../home/sessions-old", "public");
    fs::hard_link(neighbour, scene.path("hard-public")).unwrap();
    assert_eq!(scene.read("../home/sessions-old").await.unwrap(), "1\tpublic");
    assert_eq!(scene.read("hard-public").await.unwrap(), "1\tpublic");
}

#[tokio::test]
async fn hidden_paths_cannot_be_made() {
    let scene = Scene::hiding(&["home/auth.json", "home/sessions"]);
    scene.link("home", "dotfiles");
    for path in ["home/auth.json", "dotfiles/auth.json", "dotfiles/sessions/1.db"] {
        assert_fails(scene.edit(path, "", "x").await, "is private");
    }
    scene.edit("home/settings.json", "", "{}").await.unwrap();
}

#[tokio::test]
async fn calls_that_run_together_are_each_judged() {
    let scene = Scene::new();
    let paths =
        ["../home/notes", "../home/sessions/1.db", "../home/sessions/2.db", "../home/auth.json"];
    for path in paths {
        scene.put(path, "text");
    }
    let mut calls = Vec::new();
    for path in paths {
        calls.push(scene.read.prepare(json!({"path": path}), &scene.context).await.unwrap());
    }
    assert_eq!(run(calls.remove(0)).await.unwrap(), "1\ttext");
    for call in calls {
        assert_fails(run(call).await, "is private");
    }
}

#[tokio::test]
async fn keys_that_were_replaced_after_another_call_are_hidden() {
    let scene = Scene::new();
    scene.put("public", "text");
    let keys = scene.put("../home/auth.json", "old");
    let replace_keys_after_a_call = async || {
        let new_keys = scene.put("../home/new", "secret");
        scene.read("public").await.unwrap();
        fs::rename(new_keys, &keys).unwrap();
    };

    replace_keys_after_a_call().await;
    assert_fails(scene.read("../home/auth.json").await, "is private");

    let early_call = scene.read.prepare(json!({"path": keys}), &scene.context).await.unwrap();
    replace_keys_after_a_call().await;
    assert_fails(run(early_call).await, "is private");
}

#[tokio::test]
async fn a_link_put_in_the_way_after_the_gate_is_not_followed() {
    let scene = Scene::new();
    scene.put("../other/file", "never judged");
    scene.put("folder/file", "judged");
    let prepare = |path| scene.read.prepare(json!({"path": path}), &scene.context);
    let calls = [prepare("folder/file").await.unwrap(), prepare("folder").await.unwrap()];
    fs::remove_dir_all(scene.path("folder")).unwrap();
    scene.link("folder", "../other");
    for call in calls {
        assert!(run(call).await.unwrap_err().is_stale());
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn no_path_in_proc_reaches_keys() {
    use std::os::fd::AsRawFd;

    let scene = Scene::new();
    let keys = scene.put("../home/auth.json", "secret");
    let open = fs::File::open(&keys).unwrap();
    for path in [
        format!("/proc/self/root{}", keys.display()),
        format!("/proc/self/fd/{}", open.as_raw_fd()),
        format!("/proc/{}/environ", std::process::id()),
        "/proc/thread-self/environ".to_owned(),
        "/proc/self/mem".to_owned(),
    ] {
        assert_fails(scene.read(&path).await, "is private");
    }
    scene.put("environ", "public");
    assert_eq!(scene.read("environ").await.unwrap(), "1\tpublic");
}
