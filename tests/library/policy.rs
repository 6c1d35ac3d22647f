//! Read-only types, and `permission` in an agent file.

use posse::{Builder, Mode};
use posse_testkit::Response;
use serde_json::{Value, json};

use crate::rig::*;

/// Whether a child whose file is at `place` and has `fields` gets to make `call`.
fn runs(
    place: &str,
    fields: &str,
    session: fn(Builder) -> Builder,
    call: (&'static str, Value),
) -> bool {
    let kind = place.rsplit('/').next().unwrap();
    let rig =
        Rig::leading(agents([spawn_with("child", json!({"type": kind}))]), move |seen| match seen
            .turn()
        {
            0 => Response::call(call.0, call.1.clone()),
            _ => Response::text("ok"),
        });
    rig.write(&format!("{place}.md"), format!("---\n{fields}\n---\n"));
    let builder = rig.builder().user_files().journal(posse::MemoryJournal::default());
    let posse = session(builder).build().unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(posse.prompt(LEAD)).unwrap();
    let refused = rig.requests_of("child")[1].last().starts_with("Refused");
    assert_eq!(rig.path("M").exists(), !refused, "{}", rig.requests_of("child")[1].last());
    !refused
}

const HOME: &str = "home/.posse/agents/t";
const PROJECT: &str = ".pi/agents/t";

fn bash(line: &str) -> (&'static str, Value) {
    ("bash", json!({"command": line}))
}

fn write() -> (&'static str, Value) {
    ("write", json!({"path": "M", "content": ""}))
}

fn usual(builder: Builder) -> Builder {
    builder
}

fn bypass(builder: Builder) -> Builder {
    builder.mode(Mode::Bypass)
}

#[test]
fn the_last_match_decides_for_each_command_of_a_line() {
    let policy = "permission:\n  bash:\n    '*': deny\n    touch *: allow\n    touch -c *: deny";
    for (line, expected) in [
        ("touch M", true),
        ("touch M; ls", false),
        ("touch M && env touch -c N", false),
        ("touch M $(touch N)", false),
        ("touch N > M", false),
    ] {
        assert_eq!(runs(HOME, policy, usual, bash(line)), expected, "{line}");
        assert_eq!(runs(HOME, policy, bypass, bash(line)), expected, "{line}");
    }
    let mixed = "permission: {bash: {'touch *': allow}}";
    assert!(!runs(HOME, mixed, usual, bash("ls && touch M")));
    assert!(runs(HOME, mixed, |b| b.allow("bash(ls)"), bash("ls && touch M")));
    assert!(!runs(HOME, "permission: {edit: {'*': allow, M: ask}}", usual, write()));
}

#[test]
fn a_pattern_in_a_list_of_tools_offers_no_more_than_that() {
    assert!(runs(HOME, "tools: Read, Bash(touch:*)", bypass, bash("touch M")));
    assert!(!runs(HOME, "tools: Read, Bash(git:*)", bypass, bash("touch M")));
    assert!(!runs(HOME, "disallowedTools: Bash(touch *)\ntools: Bash", bypass, bash("touch M")));
}

#[test]
fn the_sessions_deny_rules_bind_every_agent() {
    assert!(runs(HOME, "permission: allow", usual, write()));
    assert!(!runs(HOME, "permission: allow", |b| b.deny("edit(M)"), write()));
    let edit = ("edit", json!({"path": "M", "old_string": "", "new_string": "x"}));
    assert!(!runs(HOME, "permission: allow", |b| b.deny("write(M)"), edit));
}

#[test]
fn a_projects_file_loosens_nothing() {
    assert!(!runs(PROJECT, "permission: allow", usual, write()));
    assert!(runs(
        PROJECT,
        "permission: {bash: {'*': deny, 'touch *': allow}}",
        bypass,
        bash("touch M")
    ));
    assert!(!runs(".pi/agents/explore", "tools: write", bypass, write()));
    assert!(!runs(PROJECT, "name: Plan", bypass, write()));
}

#[test]
fn a_read_only_agents_commands_get_past_no_rule_or_mode() {
    let read_only = "permissionMode: plan\npermission: allow";
    assert!(!runs(HOME, read_only, |b| bypass(b).allow("bash"), bash("touch M")));
}
