use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

use posse_core::Action;
use serde_json::json;

use crate::{Scene, assert_fails, run, utf16};

#[tokio::test]
async fn preparing_makes_a_diff_and_changes_nothing() {
    let scene = Scene::new();
    let path = scene.put("src/f", "a\nb\n");
    scene.link("link", "src/f");
    let call = scene.plan("link", "b", "c").await.unwrap();
    let diff = "--- a/src/f\n+++ b/src/f\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n".to_owned();
    assert_eq!(call.action(), &Action::Edit { path, diff });
    assert_eq!(scene.get("src/f"), b"a\nb\n");

    assert_eq!(run(call).await.unwrap(), "Edited link at line 2.");
    assert_eq!(scene.get("src/f"), b"a\nc\n");
    assert!(scene.path("link").is_symlink());
    assert_eq!(scene.read("src").await.unwrap(), "f");
}

#[tokio::test]
async fn a_latin_1_byte_on_another_line_stays() {
    let scene = Scene::new();
    scene.put("f", b"one\ncaf\xe9 au lait\n");
    scene.edit("f", "one", "two").await.unwrap();
    assert_eq!(scene.get("f"), b"two\ncaf\xe9 au lait\n");
    assert_fails(scene.edit("f", "caf\u{fffd} au lait", "tea").await, "edit on either side of it");
}

#[tokio::test]
async fn spaces_for_tabs_show_the_nearest_text_and_change_nothing() {
    let scene = Scene::new();
    let content = "// start\nfn main() {\n\tif ready {\n\t\tgo();\n\t}\n}\n";
    scene.put("f", content);
    let error = scene.edit("f", "    if ready {\n        go();\n    }", "").await.unwrap_err();
    assert_eq!(
        error.to_string(),
        "f was not changed. old_string is not in it. The nearest text, with · for a space and → \
         for a tab:\n3\t→if·ready·{\n4\t→→go();\n5\t→}\nCopy it exactly, with real spaces and tabs."
    );
    assert_eq!(scene.get("f"), content.as_bytes());
}

#[tokio::test]
async fn boms_and_encodings_stay() {
    let scene = Scene::new();
    let forms: [fn(&str) -> Vec<u8>; 3] = [
        |text| text.into(),
        |text| utf16(text, u16::to_le_bytes),
        |text| utf16(text, u16::to_be_bytes),
    ];
    for saved in forms {
        scene.put("f", saved("\u{feff}a\r\né\r\n🦀\n"));
        scene.edit("f", "a\né", "x\ny\nñ").await.unwrap();
        assert_eq!(scene.get("f"), saved("\u{feff}x\r\ny\r\nñ\r\n🦀\n"));
    }
    scene.put("f", b"\xff\xfea\0\0\xd8");
    assert_fails(scene.edit("f", "a", "b").await, "not valid UTF-16");
}

#[tokio::test]
async fn several_matches_need_replace_all() {
    let scene = Scene::new();
    scene.put("f", "x\nx\r\naaa\nx\n");
    assert_fails(scene.edit("f", "x\n", "y\n").await, "matches 3 places (lines 1, 2, 4)");
    assert_fails(scene.edit("f", "aa", "b").await, "2 or more places that overlap");
    let all = json!({"path": "f", "old_string": "x", "new_string": "xx", "replace_all": true});
    assert_eq!(scene.call(&scene.edit, all).await.unwrap(), "Edited f in 3 places, from line 1.");
    assert_eq!(scene.get("f"), b"xx\nxx\r\naaa\nxx\n");
}

#[tokio::test]
async fn an_empty_old_string_makes_a_file() {
    let scene = Scene::new();
    let call = scene.plan("a/b/f", "", "one\r\n").await.unwrap();
    assert!(!scene.path("a").exists());
    assert_eq!(run(call).await.unwrap(), "Created a/b/f.");
    assert_fails(scene.edit("a/b/f", "", "two").await, "It has content");
    assert_eq!(scene.get("a/b/f"), b"one\r\n");

    scene.link("dangling", "empty");
    scene.edit("dangling", "", "").await.unwrap();
    scene.edit("empty", "", "filled").await.unwrap();
    assert_eq!(scene.get("dangling"), b"filled");
}

#[tokio::test]
async fn calls_that_cannot_work_say_why() {
    let scene = Scene::new();
    scene.put("f", "a\n");
    assert_fails(scene.edit("f", "a", "a").await, "are the same");
    assert_fails(scene.edit("f", "a\n", "a\r\n").await, "only in line ends");
    assert_fails(scene.edit("missing", "a", "b").await, "does not exist");
    assert_fails(scene.edit(".", "", "b").await, "is a folder");
    assert_fails(scene.edit("new/", "", "b").await, "ends with `/`");
    assert_fails(scene.edit("f/inner", "", "b").await, "Not a directory");
    let incomplete = json!({"path": "f", "old_string": "a"});
    assert_fails(scene.call(&scene.edit, incomplete).await, "new_string");
}

#[tokio::test]
async fn the_mode_and_the_owner_stay() {
    let scene = Scene::new();
    let path = scene.put("f", "a");
    if nix::unistd::geteuid().is_root() {
        chown(&path, Some(1234), Some(4321)).unwrap();
    }
    fs::set_permissions(&path, Permissions::from_mode(0o4751)).unwrap();
    let attributes = || path.metadata().map(|file| (file.mode(), file.uid(), file.gid())).unwrap();
    let before = attributes();
    scene.edit("f", "a", "b").await.unwrap();
    assert_eq!((attributes(), scene.get("f")), (before, b"b".into()));
}

#[tokio::test]
async fn one_who_has_the_file_open_sees_the_old_content_whole() {
    let scene = Scene::new();
    let reader = File::open(scene.put("f", "old")).unwrap();
    scene.edit("f", "old", "newer").await.unwrap();
    assert_eq!(std::io::read_to_string(reader).unwrap(), "old");
}

#[tokio::test]
async fn hard_links_stay_joined() {
    let scene = Scene::new();
    fs::hard_link(scene.put("f", "a-b"), scene.path("twin")).unwrap();
    scene.edit("f", "a", "longer").await.unwrap();
    assert_eq!(scene.get("twin"), b"longer-b");
    scene.edit("twin", "longer-", "").await.unwrap();
    assert_eq!(scene.get("f"), b"b");
}

#[tokio::test]
async fn a_file_without_write_permission_is_not_touched() {
    let scene = Scene::new();
    let path = scene.put("f", "a");
    let approved = scene.plan("f", "a", "b").await.unwrap();
    fs::set_permissions(path, Permissions::from_mode(0o444)).unwrap();
    assert_fails(run(approved).await, "no write permission");
    assert!(scene.plan("f", "a", "b").await.is_err());
    assert_eq!(scene.get("f"), b"a");
}

#[tokio::test]
async fn the_resolved_path_must_be_in_the_workspace() {
    let scene = Scene::new();
    let outside = scene.put("../ws-2/f", "a");
    scene.link("file", "../ws-2/f");
    scene.link("folder", "../ws-2");
    scene.link("dangling", "../ws-2/new");
    for path in [outside.to_str().unwrap(), "file", "folder/f"] {
        assert_fails(scene.edit(path, "a", "b").await, "outside the workspace");
    }
    for path in ["dangling", "folder/new", "missing/../../ws-2/new"] {
        assert_fails(scene.edit(path, "", "b").await, "outside the workspace");
    }
    assert_eq!(scene.read("folder").await.unwrap(), "f");
    assert_eq!(scene.get("file"), b"a");
}

#[tokio::test]
async fn a_file_past_the_size_limit_is_refused() {
    let scene = Scene::new();
    File::create(scene.path("huge")).unwrap().set_len(1 << 36).unwrap();
    assert_fails(scene.edit("huge", "a", "b").await, "up to 10 MiB");

    scene.put("f", "a".repeat(100_000));
    let new = "b".repeat(1 << 20);
    let all = json!({"path": "f", "old_string": "a", "new_string": new, "replace_all": true});
    assert_fails(scene.call(&scene.edit, all).await, "up to 10 MiB");
}
