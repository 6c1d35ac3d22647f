//! Hooks after calls, before messages, at the start and on answers.

use super::*;

#[test]
fn a_hook_after_a_call_sees_its_result_and_is_heard_by_the_model() {
    let rig = making(vec![bash("echo made"), ("read", json!({"path": "missing"}))]);
    set_hooks(&rig, hook("PostToolUse", "", &format!("{LOG}; echo 'lint failed' >&2; exit 2")));
    let results = rig.run(&["exec", "-y", "--json", "go"]).results();
    assert_has(&results[0], &["made", "lint failed"]);
    let inputs = logged(&rig);
    assert_eq!(inputs.len(), 1);
    assert_has(inputs[0]["tool_response"]["stdout"].as_str().unwrap(), &["made"]);
}

#[test]
fn an_undo_takes_back_what_hooks_changed() {
    let rig = making(vec![create("a.txt", "new")]);
    rig.write("b.txt", "old");
    let mut hooks = hook("PostToolUse", "Edit|Write", "echo formatted | tee a.txt > b.txt");
    hooks["Stop"] = json!([{"hooks": [{"command": "touch c.txt"}]}]);
    set_hooks(&rig, hooks);
    rig.run(&["exec", "-y", "go"]).ends(0, &[]);
    assert!(rig.read("a.txt") == "formatted\n" && rig.path("c.txt").exists());
    rig.run(&["undo"]).ends(0, &[]);
    assert!(!rig.path("a.txt").exists() && !rig.path("c.txt").exists());
    assert_eq!(rig.read("b.txt"), "old");
}

#[test]
fn hooks_add_to_the_start_and_to_a_message_or_block_it() {
    let rig = Rig::new(|_| Response::text("ok"));
    let mut hooks = hook("SessionStart", "", &format!("{LOG}; echo on main"));
    let context = printing(json!({"hookSpecificOutput": {"additionalContext": "it is Friday"}}));
    hooks["UserPromptSubmit"] =
        json!([{"hooks": [{"command": refusing("password")}, {"command": context}]}]);
    set_hooks(&rig, hooks);
    rig.run(&["exec", "go"]).ends(0, &[]);
    assert_has(&rig.server.requests()[0].text(), &["on main", "it is Friday"]);

    let ran = rig.run(&["exec", "--resume", "last", "my password"]);
    assert!(ran.code != Some(0) && ran.stderr.contains("not that"), "{ran:?}");
    assert_eq!(rig.server.requests().len(), 1);
    let sources: Vec<_> = logged(&rig).iter().map(|input| input["source"].clone()).collect();
    assert_eq!(sources, ["startup", "resume"]);
}

#[test]
fn a_stop_hook_sends_the_agent_back_but_not_for_ever() {
    let rig = Rig::new(|seen| Response::text(format!("answer {}", seen.turn())));
    set_hooks(&rig, hook("Stop", "", &refusing(r#""stop_hook_active":false"#)));
    assert_eq!(rig.run(&["exec", "go"]).ends(0, &[]).stdout, "answer 1\n");
    assert_has(rig.server.requests()[1].last(), &["not that"]);

    set_hooks(&rig, hook("Stop", "", &printing(json!({"decision": "block", "reason": "more"}))));
    let ran = rig.run(&["exec", "go"]);
    assert!(
        ran.code != Some(0) && ran.stderr.contains("still refuses its answer: more"),
        "{ran:?}"
    );
    assert_eq!(rig.server.requests().len(), 2 + 9);
}

#[test]
fn a_projects_hooks_need_trust_and_know_its_folder() {
    let rig = Rig::new(|_| Response::text("ok"));
    rig.sh("git init -q; mkdir inner");
    let hooks = hook("SessionStart", "", r#"touch "$CLAUDE_PROJECT_DIR/M""#);
    rig.write(".posse/settings.json", json!({"hooks": hooks}).to_string());
    rig.run(&["exec", "-C", "inner", "go"]).ends(0, &["not trusted"]);
    assert!(!rig.path("M").exists());
    assert_has(&rig.run(&["trust"]).stdout, &["CLAUDE_PROJECT_DIR/M"]);
    rig.run(&["exec", "-C", "inner", "go"]).ends(0, &[]);
    assert!(rig.path("M").exists());
}
