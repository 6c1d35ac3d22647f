//! Hooks bind sub-agents, the items of maps, their checks and their merges.

use super::*;

fn repository(rig: &Rig) {
    rig.sh("git init -q; echo one > a.txt; git add .; git commit -qm first");
}

fn isolated_child() -> (&'static str, Value) {
    let call = json!({"action": "spawn", "name": "child", "task": "child", "background": false, "isolation": "worktree"});
    ("agents", call)
}

#[test]
fn a_sub_agent_in_a_worktree_is_seen_there_and_can_be_sent_back() {
    let rig = Rig::new(|seen| match seen.task() {
        "go" => next_call(&[isolated_child()], seen),
        _ => next_call(&[create("new.txt", "x")], seen),
    });
    repository(&rig);
    let mut hooks = hook(
        "PreToolUse",
        "Agent|Write",
        &format!("{LOG}; pwd > ~/pwd; echo \"$CLAUDE_PROJECT_DIR\" > ~/project"),
    );
    let once = refusing(r#""stop_hook_active":false"#);
    hooks["SubagentStop"] = json!([{"matcher": "general-purpose", "hooks": [{"command": once}]}]);
    set_hooks(&rig, hooks);
    rig.run(&["exec", "-y", "go"]).ends(0, &[]);

    let inputs = logged(&rig);
    assert_eq!(inputs[0]["tool_name"], "Task");
    assert_eq!(inputs[0]["tool_input"]["prompt"], "child");
    let worktree = inputs[1]["cwd"].as_str().unwrap();
    assert_ne!(inputs[0]["cwd"], worktree);
    assert_eq!(inputs[0]["cwd"], rig.read("~/project").trim());
    assert_eq!(rig.read("~/pwd").trim(), worktree);
    assert_eq!(inputs[1]["tool_input"]["file_path"], format!("{worktree}/new.txt"));
    assert_eq!(inputs[1]["agent_type"], "general-purpose");
    let sent_back =
        rig.server.requests().into_iter().filter(|seen| seen.last().contains("stop yet"));
    assert_eq!(sent_back.filter(|seen| seen.task() != "go").count(), 1);
}

#[test]
fn a_guard_that_is_missing_from_a_worktree_blocks_there() {
    let rig = Rig::new(|seen| match seen.task() {
        "go" => next_call(&[isolated_child()], seen),
        _ => next_call(&[bash("touch ~/M")], seen),
    });
    repository(&rig);
    rig.sh("echo 'exit 2' > ../guard; chmod +x ../guard");
    set_hooks(&rig, hook("PreToolUse", "Bash", "../guard"));
    rig.run(&["exec", "-y", "go"]).ends(0, &["not found in a worktree"]);
    assert!(!rig.path("~/M").exists());
}

#[test]
fn a_merge_does_not_get_round_a_guard_on_edits() {
    let rig = Rig::new(|seen| match seen.task() {
        "go" => next_call(
            &[isolated_child(), ("agents", json!({"action": "merge", "agent": "child"}))],
            seen,
        ),
        _ => next_call(&[bash("echo two > a.txt; echo TOKEN > z.txt")], seen),
    });
    repository(&rig);
    // The first guard knows a path, and the second what a file gains.
    for word in ["project/z.txt", "TOKEN"] {
        set_hooks(&rig, hook("PreToolUse", "Edit|Write", &refusing(word)));
        assert_has(&rig.run(&["exec", "-y", "go"]).ends(0, &[]).stdout, &["not that"]);
        rig.run(&["map", "-y", "--isolate", "change {item}", "one"]);
        assert!(!rig.path("z.txt").exists() && rig.read("a.txt") == "one\n");
    }
    set_hooks(&rig, hook("PreToolUse", "Edit|Write", &refusing("other")));
    rig.run(&["map", "-y", "--isolate", "change {item}", "one"]).ends(0, &[]);
    assert!(rig.path("z.txt").exists());
}

#[test]
fn a_guard_on_bash_sees_a_check_with_each_item_filled_in() {
    let map = json!({
        "action": "map", "name": "all", "task": "do {item}", "background": false,
        "items": ["allowed", "forbidden"], "check": "touch {item}",
    });
    let rig = Rig::new(move |seen| match seen.task() {
        "go" => next_call(&[("agents", map.clone())], seen),
        _ => Response::text("done"),
    });
    set_hooks(&rig, hook("PreToolUse", "Bash", &refusing("forbidden")));
    rig.run(&["exec", "-y", "go"]).ends(0, &[]);
    assert!(rig.path("allowed").exists() && !rig.path("forbidden").exists());
}
