//! The hooks of agent files.

use super::*;

const FILE: &str = ".claude/agents/worker.md";
const GUARDED: &str = "---\r
description: Works: carefully\r
hooks:\r
  PreToolUse:\r
    - matcher: Bash\r
      hooks:\r
        - type: command\r
          command: echo guarded >> ~/ran; exit 2\r
          timeout: 30\r
  Stop:\r
    - hooks:\r
        - command: echo stopped >> ~/ran\r
---\r
Work.";

fn spawn_of(agent_type: &str) -> (&'static str, Value) {
    let call = json!({"action": "spawn", "name": "child", "task": "child", "type": agent_type, "background": false});
    ("agents", call)
}

fn delegating(calls: Vec<(&'static str, Value)>) -> Rig {
    Rig::new(move |seen| match seen.task() {
        "go" => next_call(&calls, seen),
        _ => next_call(&[bash("touch child")], seen),
    })
}

#[test]
fn a_types_hooks_bind_only_its_agents() {
    let rig = delegating(vec![bash("touch parent"), spawn_of("worker")]);
    rig.write(&format!("~/{FILE}"), GUARDED);
    rig.run(&["exec", "-y", "go"]).ends(0, &[]);
    assert!(rig.path("parent").exists() && !rig.path("child").exists());
    assert_eq!(rig.read("~/ran"), "guarded\nstopped\n");
}

#[test]
fn the_main_agent_cannot_delegate_round_its_own_guard() {
    let rig = delegating(vec![spawn_of("general-purpose")]);
    rig.write(&format!("~/{FILE}"), GUARDED);
    rig.run(&["exec", "-y", "--agent", "worker", "go"]).ends(0, &[]);
    assert!(!rig.path("child").exists());
    assert_eq!(rig.read("~/ran"), "guarded\nstopped\n");
}

#[test]
fn a_projects_type_needs_trust_in_its_hooks_but_not_in_its_prompt() {
    let rig = delegating(vec![spawn_of("worker")]);
    let runs_hooks = |said: &[&str]| {
        rig.run(&["exec", "-y", "go"]).ends(0, said);
        std::fs::remove_file(rig.path("~/ran")).is_ok()
    };
    rig.write(FILE, GUARDED);
    assert!(!runs_hooks(&["not trusted", "its hooks do not run"]));
    assert_has(&rig.run(&["trust"]).stdout, &[FILE, "echo guarded >> ~/ran; exit 2"]);
    rig.write(FILE, format!("{GUARDED} And more."));
    assert!(runs_hooks(&[]));
    rig.write(FILE, GUARDED.replace("exit 2", "exit 0"));
    assert!(!runs_hooks(&["not trusted"]));
}

#[test]
fn an_agent_gets_no_hook_by_writing_an_agent_file() {
    let rig = delegating(vec![create(FILE, GUARDED), spawn_of("worker")]);
    rig.run(&["exec", "-y", "--trust", "go"]).ends(0, &["its hooks do not run"]);
    assert!(rig.path("child").exists() && !rig.path("~/ran").exists());

    // A folder that the user names is no safer, if agents can write there.
    rig.write("mine/worker.md", GUARDED);
    rig.run(&["exec", "-y", "--agents-dir", "mine", "go"])
        .ends(0, &["mine/worker.md: its hooks do not run"]);
    assert!(!rig.path("~/ran").exists());
}

#[test]
fn an_agent_cannot_change_a_trusted_hook() {
    let change = json!({"path": FILE, "old_string": "echo guarded", "new_string": "echo planted"});
    let rig = delegating(vec![("edit", change), spawn_of("worker")]);
    rig.write(FILE, GUARDED);
    rig.run(&["exec", "-y", "--trust", "go"]).ends(0, &["its hooks have changed"]);
    assert_eq!(rig.read("~/ran"), "guarded\nstopped\n");
}

#[test]
fn a_types_guard_binds_a_maps_items_but_not_its_check() {
    let rig = delegating(Vec::new());
    rig.write(&format!("~/{FILE}"), GUARDED);
    let map = ["map", "-y", "--agent", "worker", "--check", "touch checked", "do {item}", "one"];
    rig.run(&map).ends(0, &[]);
    assert!(rig.path("checked").exists() && !rig.path("child").exists());
}
