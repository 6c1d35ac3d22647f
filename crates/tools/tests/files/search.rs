use std::sync::Arc;

use posse_tools::{Find, Grep, Ls};
use serde_json::{Value, json};

use crate::Scene;

fn project() -> Scene {
    let scene = Scene::new();
    scene.put(".gitignore", "target/\n");
    scene.put(".git/config", "needle");
    scene.put("target/out.rs", "needle");
    scene.put("src/a.rs", "one\r\nNeedle (x)\r\nthree\r\n");
    scene.put("src/deep/b.rs", "needle\n");
    scene.put("data.bin", b"\0needle");
    scene.put("../home/auth.json", "needle");
    scene.link("keys", "../home/auth.json");
    std::fs::hard_link(scene.path("../home/auth.json"), scene.path("src/twin.txt")).unwrap();
    nix::unistd::mkfifo(&scene.path("pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    scene
}

async fn grep(scene: &Scene, arguments: Value) -> String {
    scene.call(&Grep::new(scene.files.clone()), arguments).await.unwrap_or_else(|e| e.to_string())
}

#[tokio::test]
async fn grep_skips_what_is_ignored_binary_or_private() {
    let scene = project();
    for (arguments, expected) in [
        (json!({"pattern": "needle"}), "src/deep/b.rs:1:needle"),
        (json!({"pattern": "needle", "path": "../home"}), "No line matches."),
        (json!({"pattern": "^one$", "path": "src/a.rs"}), "src/a.rs:1:one"),
        (
            json!({"pattern": "needle (", "literal": true, "ignoreCase": true, "context": 1, "glob": "*.rs"}),
            "src/a.rs-1-one\nsrc/a.rs:2:Needle (x)\nsrc/a.rs-3-three",
        ),
        (
            json!({"pattern": "e", "limit": 1, "glob": "src/*.rs"}),
            "src/a.rs:1:one\n[There are more than these 1: narrow the search, or raise the limit.]",
        ),
    ] {
        assert_eq!(grep(&scene, arguments).await, expected);
    }
    for (path, words) in [("keys", "is private"), ("pipe", "is a pipe"), ("sr", "does not exist")] {
        assert!(
            grep(&scene, json!({"pattern": "n", "path": path})).await.contains(words),
            "{path}"
        );
    }
    assert!(grep(&scene, json!({"pattern": "("})).await.contains("set literal"));
}

#[tokio::test]
async fn a_walk_obeys_the_rules_and_its_output_is_bounded() {
    let mut scene = project();
    scene.context.may_read = Arc::new(|_, path| !path.ends_with("deep"));
    assert_eq!(
        grep(&scene, json!({"pattern": "needle", "glob": "*.rs"})).await,
        "No line matches."
    );
    scene.put("long", format!("{}\n", "é".repeat(9000)).repeat(99));
    let found = grep(&scene, json!({"pattern": "é"})).await;
    assert!(found.len() < 20_200 && found.contains("[17500 more bytes]"), "{}", found.len());
}

#[tokio::test]
async fn find_and_ls_name_what_is_not_ignored() {
    let scene = project();
    let (find, ls) = (Find::new(scene.files.clone()), Ls::new(scene.files.clone()));
    for (pattern, expected) in [
        ("*.rs", "src/a.rs\nsrc/deep/b.rs"),
        ("src/*.rs", "src/a.rs"),
        ("**/deep", "src/deep/"),
        ("x", "No path matches."),
    ] {
        assert_eq!(scene.call(&find, json!({"pattern": pattern})).await.unwrap(), expected);
    }
    assert_eq!(scene.call(&ls, json!({})).await.unwrap(), ".gitignore\ndata.bin\npipe\nsrc/");
}
