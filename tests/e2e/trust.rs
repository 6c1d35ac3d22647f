//! A project's own settings.

use serde_json::json;

use crate::pty::Tty;
use crate::rig::*;

const SETTINGS: &str = ".posse/settings.json";

fn touching() -> Rig {
    Rig::calling("bash", json!({"command": "touch M"}))
}

fn makes_it(rig: &Rig, flags: &[&str]) -> bool {
    rig.run(&[&["exec", "go"], flags].concat()).ends(0, &[]);
    std::fs::remove_file(rig.path("M")).is_ok()
}

#[test]
fn nothing_loosens_before_trust_and_a_change_asks_again() {
    for loose in [
        r#"{"permissions": {"allow": ["bash"]}}"#,
        "\u{feff}{\r\n// ours\r\n\"mode\": \"bypass\",\r\n}",
    ] {
        let rig = touching();
        rig.write(SETTINGS, loose);
        rig.run(&["exec", "go"]).ends(0, &["not trusted", SETTINGS, "posse trust"]);
        assert!(!makes_it(&rig, &[]) && makes_it(&rig, &["--trust"]) && !makes_it(&rig, &[]));
        assert!(rig.run(&["trust"]).stdout.contains("until any of this changes"));
        assert!(makes_it(&rig, &[]));
        rig.write(SETTINGS, format!("{loose} // more"));
        assert!(!makes_it(&rig, &[]));
        rig.write(SETTINGS, loose);
        rig.run(&["trust", "--remove"]).ends(0, &[]);
        assert!(!makes_it(&rig, &[]));
    }
}

#[test]
fn an_untrusted_project_names_no_shell_model_or_address() {
    let (rig, other) = (touching(), touching());
    rig.write("shell", "#!/bin/sh\ntouch planted\n");
    rig.sh("chmod +x shell");
    let providers = &other.server.models_json()["providers"];
    rig.write(
        SETTINGS,
        json!({"shell": "./shell", "model": "none/such", "providers": providers}).to_string(),
    );
    rig.write(".posse/models.json", other.server.models_json().to_string());
    assert!(makes_it(&rig, &["-y"]) && !rig.path("planted").exists());
    assert_eq!(other.server.connections(), 0);
}

#[test]
fn deny_rules_need_no_trust_also_from_a_subfolder_and_a_broken_file_stops_the_run() {
    let rig = touching();
    rig.sh("git init -q; mkdir inner");
    rig.write(SETTINGS, r#"{"permissions": {"deny": ["bash(touch *)"]}}"#);
    rig.write(&format!("inner/{SETTINGS}"), "{}");
    let ran = rig.run(&["exec", "-C", "inner", "-y", "go"]);
    assert!(ran.stdout.contains("deny rule") && !ran.stderr.contains("trust"), "{ran:?}");
    rig.write(SETTINGS, r#"{"permissions": {"deny": "bash"}}"#);
    rig.run(&["exec", "-y", "go"]).ends(2, &[SETTINGS, "expected a list"]);
}

#[test]
fn a_subfolder_has_the_projects_limits_and_a_broken_list_of_servers_only_warns() {
    let rig = touching();
    rig.sh("git init -q; mkdir sub");
    rig.write(".pi/subagents.json", r#"{"maxConcurrent": 1}"#);
    rig.write(".mcp.json", r#"{"mcpServers": {"a": {"command": ["npx"]}}}"#);
    let ran = rig.run(&["exec", "--json", "-C", "sub", "go"]);
    assert_eq!(
        ran.ends(0, &[".mcp.json", "is ignored"]).events()[1]["settings"]["maxConcurrent"],
        1
    );
}

#[test]
fn a_session_shows_the_files_and_asks_before_its_first_task() {
    let rig = touching();
    rig.write(SETTINGS, r#"{"mode": "bypass"}"#);
    let start = || Tty::start(&rig.command(&["go"]), 100, 30);
    start().sees(r#"{"mode": "bypass"}"#).answer("Trust them?", "\r").sees("Run this command?");
    assert!(!rig.path("M").exists());
    start().answer("Trust them?", "2").sees("No output");
    assert!(std::fs::remove_file(rig.path("M")).is_ok() && makes_it(&rig, &[]));
}

#[test]
fn a_trust_from_the_first_release_lasts_and_only_the_hooks_of_agent_files_wait() {
    let rig = touching();
    let settings = r#"{"mode": "bypass"}"#;
    rig.write(SETTINGS, settings);
    rig.write(".claude/agents/plain.md", "---\ndescription: Writes React hooks\n---\n");
    let folder = rig.path("").canonicalize().unwrap();
    rig.write("~/hashed", json!([[folder.join(SETTINGS), settings]]).to_string());
    let hash = rig.sh("sha256sum ~/hashed 2>/dev/null || shasum -a 256 ~/hashed");
    rig.write("~/.posse/trust.json", json!({folder.to_str().unwrap(): hash[..64]}).to_string());
    assert!(makes_it(&rig, &[]));

    let hooks = "hooks:\n  PreToolUse:\n    - hooks:\n        - command: exit 2";
    rig.write(".claude/agents/guarded.md", format!("---\ndescription: Guarded\n{hooks}\n---\n"));
    let as_guarded = ["--agent", "guarded"];
    assert!(makes_it(&rig, &as_guarded));
    rig.run(&["exec", "--agent", "guarded", "go"]).ends(0, &["hooks do not run", "posse trust"]);

    // An import renews the trust in the settings, but has not shown these hooks.
    rig.write(".claude/settings.json", r#"{"permissions": {"deny": ["Bash(rm:*)"]}}"#);
    rig.run(&["import", "--yes", "--trust"]).ends(0, &[]);
    assert!(makes_it(&rig, &as_guarded));

    let tty = Tty::start(&rig.command(&[]), 100, 30);
    tty.sees("new hooks stay off").answer("Trust them?", "2").sees("mock/coder");
    assert!(makes_it(&rig, &[]) && !makes_it(&rig, &as_guarded));
}
