//! `login`, `models`, `doctor` and `completions`.

use std::os::unix::fs::PermissionsExt;

use posse_testkit::{MockServer, Response};
use serde_json::{Value, json};

use crate::rig::Rig;

/// The preset `anthropic` is moved to the mock, and has no key.
fn keyless() -> Rig {
    let list = json!({"anthropic": {"models": {"claude-new": {"tool_call": true}}}});
    let rig = Rig::with(
        MockServer::builder().document("/v1/api.json", list).start(|_| Response::text("ok")),
    );
    let moved = json!({"providers": {"anthropic": {"baseUrl": rig.server.base_url()}}});
    rig.write("~/.posse/models.json", moved.to_string());
    rig
}

#[test]
fn a_saved_key_is_private_used_and_removable_and_the_rest_of_the_file_stays() {
    let rig = keyless();
    rig.write("~/.posse/auth.json", "{\n  // Work's.\n  \"other\": \"k\"\n}");
    rig.run(&["exec", "go"]).ends(2, &["posse login"]);
    rig.pipe(b"two words", &["login", "anthropic"]).ends(2, &["nothing was saved"]);
    rig.pipe(b"k", &["login", "nobody"]).ends(2, &["there are anthropic, openai"]);

    let saved = rig.pipe(format!("{}\r\n", MockServer::KEY).as_bytes(), &["login", "Anthropic"]);
    assert!(!saved.ends(0, &[]).stdout.contains(MockServer::KEY));
    assert_eq!(
        rig.path("~/.posse/auth.json").metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert_eq!(rig.run(&["exec", "go"]).ends(0, &[]).stdout, "ok\n");

    rig.run(&["login", "anthropic", "--remove"]).ends(0, &[]);
    assert_eq!(rig.read("~/.posse/auth.json"), "{\n  // Work's.\n  \"other\": \"k\"\n}\n");
    rig.write("~/.posse/auth.json", "{broken");
    rig.pipe(b"k", &["login", "anthropic"]).ends(2, &["auth.json, line 1"]);
    assert_eq!(rig.read("~/.posse/auth.json"), "{broken");
}

#[test]
fn models_lists_what_can_be_used_and_a_refresh_adds_to_it() {
    let rig = keyless();
    let listed = |flags: &[&str]| -> Vec<Value> {
        serde_json::from_str(&rig.run(&[&["models", "--json"], flags].concat()).stdout).unwrap()
    };
    assert!(listed(&[]).is_empty() && listed(&["--all"])[0]["usable"] == false);
    rig.pipe(b"k", &["login", "anthropic"]).ends(0, &[]);
    let before = listed(&[]).len();
    let url = rig.server.base_url();
    rig.run(&["models", "refresh", "--from", &format!("{url}/api.json")]).ends(0, &[]);
    rig.run(&["models", "refresh", "--from", &url]).ends(1, &["404", "as it was"]);
    assert_eq!(listed(&[])[before]["id"], "anthropic/claude-new");
    assert!(rig.run(&["models"]).stdout.contains("anthropic/claude-haiku-4-5   200000"));
}

#[test]
fn doctor_names_what_is_broken_and_makes_no_request() {
    let rig = Rig::new(|_| Response::text("ok"));
    assert!(rig.run(&["doctor"]).ends(0, &[]).stdout.contains("ok      model     mock/coder"));
    rig.write(".pi/agents/bad.md", "---\n");
    rig.write("~/.posse/settings.json", r#"{"permissions": {"deny": ["bsh(rm *)"]}}"#);
    let report = rig.run(&["doctor"]).stdout;
    assert!(report.contains("bad.md is skipped") && report.contains("has no effect"), "{report}");
    rig.write("~/.posse/settings.json", "{,");
    assert!(rig.run(&["doctor"]).ends(1, &[]).stdout.contains("settings.json, line 1"));
    assert!(keyless().run(&["doctor"]).ends(1, &[]).stdout.contains("posse login"));
    assert_eq!(rig.server.connections(), 0);
}

#[test]
fn bash_completes_a_command() {
    let rig = keyless();
    rig.write("completions", &rig.run(&["completions", "bash"]).stdout);
    let script = "source completions; COMP_WORDS=(posse doc); COMP_CWORD=1; _posse posse doc posse; echo $COMPREPLY";
    assert_eq!(rig.program("bash").args(["-c", script]).output().unwrap().stdout, b"doctor\n");
}
