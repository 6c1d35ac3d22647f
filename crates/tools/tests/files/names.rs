//! Names that look the same.

use super::*;

#[tokio::test]
async fn the_only_name_that_looks_the_same_is_read_and_edited() {
    for (on_disk, written) in [
        ("re\u{301}sume\u{301}/cafe\u{301}.txt", "résumé/café.txt"),
        ("Shot at 9.41\u{202f}AM.txt", "Shot at 9.41 AM.txt"),
        ("it’s\u{200b}.txt", "it's.txt"),
    ] {
        let scene = Scene::new();
        scene.put(on_disk, "old");
        assert_eq!(scene.read(written).await.unwrap(), "1\told");
        scene.edit(written, "old", "new").await.unwrap();
        assert_eq!(scene.get(on_disk), b"new");
        assert_eq!(fs::read_dir(scene.path("")).unwrap().count(), 1);
    }
}

#[tokio::test]
async fn any_other_difference_is_spelt_out() {
    let scene = Scene::new();
    scene.put("d\u{430}ta.txt", "");
    assert_fails(scene.read("data.txt").await, r#"is "d\u0430ta.txt", and you wrote "data.txt""#);
    scene.put("a\u{a0}b", "");
    scene.put("a\u{202f}b", "");
    assert_fails(scene.read("a b").await, r#"b", and you wrote "a b""#);
}

#[tokio::test]
async fn a_name_that_looks_the_same_leads_to_no_hidden_file() {
    let scene = Scene::hiding(&["ke\u{301}y"]);
    scene.put("ke\u{301}y", "secret");
    assert_fails(scene.read("kéy").await, "is private");
}

#[tokio::test]
async fn a_name_that_looks_the_same_replaces_no_file_that_was_not_read() {
    let scene = Scene::new();
    scene.put("a\u{a0}b", "unseen");
    let overwrite =
        json!({"path": "a b", "old_string": "", "new_string": "new", "overwrite": true});
    assert_fails(scene.call(&scene.edit, overwrite.clone()).await, r#""a\u00a0b""#);
    scene.read("a b").await.unwrap();
    scene.call(&scene.edit, overwrite).await.unwrap();
    assert_eq!(scene.get("a\u{a0}b"), b"new");
}
