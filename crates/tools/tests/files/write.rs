use posse_core::ToolError;
use posse_tools::Write;
use serde_json::json;

use crate::{Scene, assert_fails};

async fn write(scene: &Scene, path: &str, content: &str) -> Result<String, ToolError> {
    scene.call(&Write::new(scene.files.clone()), json!({"path": path, "content": content})).await
}

#[tokio::test]
async fn a_file_is_made_with_its_folders_and_only_in_the_workspace() {
    let scene = Scene::new();
    assert_eq!(write(&scene, "a/b/c", "x").await.unwrap(), "Created a/b/c.");
    assert_eq!(scene.get("a/b/c"), b"x");
    assert!(write(&scene, "../out", "x").await.unwrap_err().to_string().contains("outside"));
}

#[tokio::test]
async fn only_anothers_change_since_the_read_is_in_the_way() {
    let scene = Scene::new();
    scene.put("f", "one\ntwo\n");
    scene.read("f").await.unwrap();
    scene.edit("f", "one", "1").await.unwrap();
    write(&scene, "f", "mine\ntwo\n").await.unwrap();

    scene.put("f", "theirs\ntwo\n");
    scene.edit("f", "two", "2").await.unwrap();
    let refusal = write(&scene, "f", "lost").await.unwrap_err();
    assert!(refusal.to_string().contains("changed since you read it") && !refusal.is_stale());
    assert_eq!(scene.get("f"), b"theirs\n2\n");
    scene.read("f").await.unwrap();
    write(&scene, "f", "new").await.unwrap();
}

#[tokio::test]
async fn the_encoding_and_the_line_ends_stay() {
    let scene = Scene::new();
    for (before, after) in [
        (&b"\xef\xbb\xbfa\r\n"[..], &b"\xef\xbb\xbfb\r\n"[..]),
        (b"\xff\xfea\0\n\0", b"\xff\xfeb\0\n\0"),
        (b"a\r\nc\n", b"b\n"),
    ] {
        scene.put("f", before);
        scene.read("f").await.unwrap();
        write(&scene, "f", "b\n").await.unwrap();
        assert_eq!(scene.get("f"), after);
    }
}

#[tokio::test]
async fn edit_replaces_a_whole_file_only_when_told_to_and_only_as_it_was_read() {
    let scene = Scene::new();
    scene.put("f", "one\r\n");
    let overwrite = |old: &str| {
        let arguments =
            json!({"path": "f", "old_string": old, "new_string": "new\n", "overwrite": true});
        scene.call(&scene.edit, arguments)
    };
    assert_fails(scene.edit("f", "", "new").await, "set `overwrite`");
    assert_fails(overwrite("one").await, "old_string must be empty");
    scene.read("f").await.unwrap();
    scene.put("f", "one\r\nand the user's\r\n");
    assert_fails(overwrite("").await, "has changed since you read it");
    scene.read("f").await.unwrap();
    assert_eq!(overwrite("").await.unwrap(), "Replaced f.");
    assert_eq!(scene.get("f"), b"new\r\n");
}

#[tokio::test]
async fn a_file_in_a_legacy_encoding_takes_only_ascii() {
    for before in [&b"# caf\xe9\nname = x\n"[..], b"# \x90\xdd\x92\xe8\nname = x\n"] {
        let scene = Scene::new();
        scene.put("f", before);
        assert_fails(scene.edit("f", "= x", "= é").await, "It is not UTF-8");
        assert_fails(write(&scene, "f", "é").await, "It is not UTF-8");
        assert_eq!(scene.get("f"), before);
        scene.edit("f", "= x", "= y").await.unwrap();
    }
}
