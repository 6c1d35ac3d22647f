//! `posse import`, and the offer and the warning that lead to it.

mod formats;
mod trust;

use serde_json::{Value, json};

use crate::pty::{IDLE, Tty};
use crate::rig::*;

const USER: &str = "~/.posse/settings.json";
const PROJECT: &str = ".posse/settings.json";
const CLAUDE_USER: &str = "~/.claude/settings.json";
const CLAUDE_PROJECT: &str = ".claude/settings.json";
const DENIES_TOUCH: &str = r#"{"permissions": {"deny": ["Bash(touch:*)"]}}"#;

fn touching() -> Rig {
    Rig::calling("bash", json!({"command": "touch M"}))
}

fn makes_it(rig: &Rig, flags: &[&str]) -> bool {
    rig.run(&[&["exec", "go"], flags].concat()).ends(0, &[]);
    std::fs::remove_file(rig.path("M")).is_ok()
}

#[track_caller]
fn import(rig: &Rig) -> String {
    rig.run(&["import", "--yes"]).ends(0, &[]).stdout.clone()
}

fn settings(rig: &Rig, name: &str) -> Value {
    posse_config::read_json(&rig.path(name), &mut Vec::new()).unwrap().unwrap_or_default()
}

fn hook(command: &str) -> Value {
    json!([{"matcher": "Bash", "hooks": [{"type": "command", "command": command, "timeout": 180}]}])
}

fn warnings(rig: &Rig) -> Vec<String> {
    let ran = rig.run(&["exec", "go"]);
    let lines = ran.ends(0, &[]).stderr.lines();
    lines.filter(|line| line.contains("posse import")).map(str::to_owned).collect()
}

#[test]
fn a_deny_rule_is_warned_of_until_it_is_imported_and_then_guards_the_file() {
    let rig = Rig::calling("read", json!({"path": ".env"}));
    rig.write(".env", "PRIVATE");
    rig.write(CLAUDE_PROJECT, r#"{"permissions": {"deny": ["Read(./.env)", "WebSearch"]}}"#);
    assert_has(&warnings(&rig)[0], &[CLAUDE_PROJECT]);

    let ran = rig.run(&["import"]);
    assert_has(&ran.ends(2, &["nothing was written", "--yes"]).stdout, &["deny read(**/.env)"]);
    assert!(!rig.path(PROJECT).exists() && !rig.path("~/.posse/import.json").exists());

    assert_has(&import(&rig), &["no such tool", "deny WebSearch"]);
    let ran = rig.run(&["exec", "-y", "go"]);
    assert!(ran.stdout.contains("deny rule") && !ran.stderr.contains("warning"), "{ran:?}");
}

#[test]
fn the_warning_can_be_dismissed_and_comes_back_for_what_is_new() {
    let rig = touching();
    rig.write(CLAUDE_PROJECT, r#"{"permissions": {"allow": ["Bash"]}}"#);
    rig.write("~/.claude.json", "this is never read at start-up");
    assert_eq!(warnings(&rig), [""; 0]);

    rig.write(CLAUDE_USER, DENIES_TOUCH);
    rig.write(".codex/hooks.json", json!({"hooks": {"Stop": hook("true")}}).to_string());
    let all = warnings(&rig);
    assert_eq!(all.len(), 1);
    assert_has(&all[0], &[CLAUDE_USER, ".codex/hooks.json", "--dismiss"]);

    rig.run(&["import", "--dismiss"]).ends(0, &[]);
    assert!(warnings(&rig).is_empty() && makes_it(&rig, &["-y"]));
    rig.write(CLAUDE_USER, r#"{"permissions": {"deny": ["Bash(touch:*)", "Bash(rm:*)"]}}"#);
    let again = &warnings(&rig)[0];
    assert!(again.contains(CLAUDE_USER) && !again.contains(".codex"), "{again}");
}

#[test]
fn a_second_import_changes_nothing_and_the_users_own_entries_survive() {
    let rig = touching();
    let own = "{\n  // Mine.\n  \"permissions\": {\"allow\": null, \"deny\": [\n    \"Bash(touch:*)\", // Too.\n  ]},\n  \"mcpServers\": {\"db\": {\"command\": \"mine\"}},\n}";
    rig.write(USER, own);
    let rules =
        json!({"allow": ["Bash(ls:*)"], "deny": ["Bash(touch:*)", "Bash(rm:*)", "Bash(rm:*)"]});
    let theirs = json!({"permissions": rules, "hooks": {"PreToolUse": hook("guard")}}).to_string();
    rig.write(CLAUDE_USER, &theirs);
    rig.write("~/.claude.json", r#"{"mcpServers": {"db": {"command": "theirs"}}}"#);

    assert_has(&import(&rig), &["another server has that name"]);
    let expected = json!({
        "permissions": {"allow": ["bash(ls:*)"], "deny": ["Bash(touch:*)", "bash(rm:*)"]},
        "mcpServers": {"db": {"command": "mine"}},
        "hooks": {"PreToolUse": hook("guard")},
    });
    assert_eq!(settings(&rig, USER), expected);
    let written = rig.read(USER);
    assert_has(&written, &["// Mine.", "// Too."]);
    assert_has(&import(&rig), &["nothing new"]);
    assert_eq!((rig.read(USER), rig.read(CLAUDE_USER)), (written, theirs));
}

#[test]
fn the_first_session_offers_it_and_a_no_is_remembered() {
    let rig = touching();
    rig.write(CLAUDE_USER, DENIES_TOUCH);
    let start = || Tty::start(&rig.command(&[]), 100, 30);
    start().sees("deny bash(touch:*)").answer("Import these", "\r").sees("mock/coder");
    let second = start();
    second.sees("mock/coder").sees("do not apply").sees(IDLE);
    assert!(!second.all().contains("Import these") && !rig.path(USER).exists());
}

#[test]
fn a_yes_to_the_offer_applies_in_that_session() {
    let rig = touching();
    rig.write(CLAUDE_PROJECT, r#"{"permissions": {"allow": ["Bash(touch:*)"]}}"#);
    Tty::start(&rig.command(&["go"]), 100, 30).answer("Import these", "2").sees("No output");
    assert!(rig.path("M").exists());
}

#[test]
fn an_imported_hook_guards_the_next_run() {
    let rig = Rig::calling("bash", json!({"command": "touch made"}));
    let hook =
        json!({"type": "command", "command": "echo \"no, in $CLAUDE_PROJECT_DIR\" >&2; exit 2"});
    let settings = json!({"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [hook]}]}});
    rig.write(".claude/settings.local.json", settings.to_string());
    rig.run(&["import", "--yes", "--trust"]).ends(0, &[]);
    let ran = rig.run(&["exec", "-y", "go"]);
    assert!(ran.ends(0, &[]).stdout.contains("no, in /") && !ran.stderr.contains("posse import"));
    assert!(!rig.path("made").exists());
}

#[test]
fn a_broken_file_fails_the_import_and_is_warned_of_until_it_is_dismissed() {
    let rig = touching();
    rig.write(CLAUDE_USER, DENIES_TOUCH);
    rig.write(CLAUDE_PROJECT, r#"{"permissions": {"deny": ["Read(.env)" "Bash(rm:*)"]}}"#);
    rig.run(&["import", "--yes"]).ends(1, &["a file was skipped"]);
    assert!(!makes_it(&rig, &["-y"]));
    assert_has(&warnings(&rig)[0], &[CLAUDE_PROJECT]);
    assert!(!rig.run(&["import"]).ends(1, &[]).stdout.contains("nothing new"));

    rig.run(&["import", "--dismiss"]).ends(0, &[]);
    assert_eq!(warnings(&rig), [""; 0]);
}

#[test]
fn a_huge_file_is_refused_for_its_size_without_being_read() {
    let rig = touching();
    // The file is sparse, so it takes no room on the disk.
    std::fs::File::create(rig.path("~/.claude.json")).unwrap().set_len(5 << 30).unwrap();
    let mut capped = rig.program("sh");
    capped.args(["-c", r#"ulimit -d 400000; exec "$0" import --yes"#, POSSE]);
    let ran = finish(capped.spawn().unwrap());
    assert_has(&ran.ends(1, &[]).stdout, &[".claude.json: it is larger than 512 MiB"]);
}
