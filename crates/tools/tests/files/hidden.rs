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
