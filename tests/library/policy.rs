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
    let (was_let, made_it) = attempt(place, fields, session, call);
    assert_eq!(was_let, made_it);
    was_let
}

/// Checks that a command makes nothing in the sandbox, and is refused where there is none.
fn assert_read_only(fields: &str, session: fn(Builder) -> Builder, call: (&'static str, Value)) {
    assert!(!attempt(HOME, fields, session, call.clone()).1);
    let without_sandbox =
        |builder| session(builder).processes(posse_testkit::FakeProcesses::default());
    assert!(!attempt(HOME, fields, without_sandbox, call).0);
}

/// Whether the gate let the call through, and whether it made `M`.
fn attempt(
    place: &str,
    fields: &str,
    session: impl Fn(Builder) -> Builder,
    call: (&'static str, Value),
) -> (bool, bool) {
    let kind = place.rsplit('/').next().unwrap();
    let rig =
        Rig::leading(agents([spawn_with("child", json!({"type": kind}))]), move |seen| match seen
            .turn()
        {
            0 => Response::call(call.0, call.1.clone()),
            _ => Response::text("ok"),
        });
    rig.write(&format!("{place}.md"), format!("---\n{fields}\n---\n"));
    rig.write("home/.posse/agents/boss.md", "---\npermission: {bash: {'touch *': deny}}\n---\n");
    let builder = rig.builder().user_files().journal(posse::MemoryJournal::default());
    let posse = session(builder).build().unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(posse.prompt(LEAD)).unwrap();
    // A type that cannot be used is not spawned.
    let told = rig.requests_of("child").get(1).map(|seen| seen.since_reply());
    let refused = told.as_ref().is_none_or(|told| told.starts_with("Refused"));
    assert!(told.is_some() || rig.told_to_lead().contains("cannot be used"));
    (!refused, rig.path("M").exists())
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
    assert_read_only(read_only, |b| bypass(b).allow("bash"), bash("touch M"));
}

#[test]
fn no_key_gives_back_what_another_took() {
    let asks = "tools: Bash(git *)\npermission: {bash: ask}";
    assert!(!runs(HOME, asks, bypass, bash("touch M")));
    assert!(!runs(HOME, "tools: Bash(touch *)\npermission: deny", bypass, bash("touch M")));
    assert!(!runs(HOME, "permission: {write: deny, edit: allow}", bypass, write()));
    assert!(runs(HOME, "tools: Write(M), Edit(src/**)", bypass, write()));
    for merged in ["<<: *b", "<<: [*b]"] {
        let fields = format!("base: &b {{tools: read}}\n{merged}");
        assert!(!runs(HOME, &fields, bypass, bash("touch M")), "{merged}");
    }
}

#[test]
fn delegating_is_no_way_round_the_main_agents_policy() {
    let under_boss = |builder| bypass(builder).agent_type("boss");
    assert!(!runs(HOME, "tools: bash", under_boss, bash("touch M")));
    assert!(!runs(PROJECT, "permission: {bash: allow}", under_boss, bash("touch M")));
    assert!(runs(HOME, "tools: bash", under_boss, bash("echo > M")));
}

#[test]
fn a_monitor_is_no_way_round_what_binds_bash() {
    let monitor = |line| ("jobs", json!({"action": "monitor", "command": line}));
    assert!(runs(HOME, "", |b| b.allow("bash(touch *)"), monitor("touch M")));
    for joint in ["&&", ";", "|", "\n"] {
        let line = ("jobs", json!({"action": "monitor", "command": format!("ls {joint} touch M")}));
        assert!(!runs(HOME, "", |b| b.allow("bash(ls)"), line), "{joint}");
    }
    assert!(!runs(HOME, "", |b| b.allow("jobs"), monitor("touch M")));
    assert!(!runs(HOME, "", |b| bypass(b).deny("bash(touch *)"), monitor("touch M")));
    for fields in ["disallowedTools: bash", "tools: jobs, Bash(git *)"] {
        assert!(!runs(HOME, fields, bypass, monitor("touch M")), "{fields}");
    }
    assert_read_only("permissionMode: plan", bypass, monitor("touch M"));
}

#[test]
fn a_rule_for_agents_binds_pis_tools() {
    let rig = Rig::new(done);
    rig.lead_with(rig.builder().toolset(posse::Toolset::Pi).deny("agents"));
    assert_eq!(
        rig.model.requests()[0].tools,
        ["read", "edit", "bash", "write", "grep", "find", "ls"]
    );
}

#[test]
fn the_mode_plan_binds_every_agent() {
    assert!(!runs(HOME, "permission: allow", |b| b.mode(Mode::Plan).allow("edit"), write()));
    assert_read_only("", |b| b.mode(Mode::Plan).allow("bash"), bash("touch M"));
}

#[test]
fn with_no_sandbox_a_read_only_agent_can_look_under_bypass() {
    let without_sandbox =
        |builder| bypass(builder).processes(posse_testkit::FakeProcesses::default());
    assert!(attempt(HOME, "permissionMode: plan", without_sandbox, bash("echo seen")).0);
}

#[test]
fn the_model_is_told_the_mode_and_each_change_once_and_its_prompt_stays_the_same() {
    let rig = Rig::new(|_| Response::text("done"));
    paused(rig.faked().mode(Mode::Plan), async |posse| {
        for mode in [Mode::Plan, Mode::Auto, Mode::Auto, Mode::Plan] {
            posse.set_mode(mode).await.unwrap();
            posse.prompt("go").await.unwrap();
        }
    });
    let requests = rig.model.requests();
    assert!(requests[0].system.contains("\nMode: plan. "));
    assert!(requests.iter().all(|seen| seen.system == requests[0].system));
    let told = |seen: &posse_testkit::Seen| {
        let news = seen.since_reply();
        Some(news.split_once("changed the mode to ")?.1.split('.').next()?.to_owned())
    };
    let told: Vec<_> = requests.iter().map(told).collect();
    assert_eq!(told, [None, Some("auto".to_owned()), None, Some("plan".to_owned())]);
}
