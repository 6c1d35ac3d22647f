use posse_core::ToolError;
use posse_tools::Write;
use serde_json::json;

use crate::Scene;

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
