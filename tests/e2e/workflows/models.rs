//! Workflows that a model starts.

use super::*;
use crate::rig::assert_has;

/// The main agent makes each of `calls` in turn, and answers with all that it has been told.
fn starting(calls: Vec<Value>) -> Rig {
    Rig::new(move |seen| match calls.get(seen.turn()) {
        _ if !seen.task().starts_with(['/', '!']) => obey(seen),
        Some(call) => Response::call("agents", call.clone()),
        None => Response::text(seen.text()),
    })
}

#[test]
fn the_guide_comes_on_demand_and_the_first_request_stays_small() {
    let rig = starting(vec![json!({"action": "workflow"})]);
    let ran = rig.run(&["exec", "!"]);
    assert_has(&ran.ends(0, &[]).stdout, &["pipeline(items, ...stages)", "best-of-n"]);
    let first = rig.server.requests().remove(0).body.to_string();
    assert!(first.len() < 10_000 && !first.contains("pipeline"), "{} bytes", first.len());
}

#[test]
fn args_are_decoded_and_the_result_comes_once_with_its_failures() {
    let script = format!("{META}return parallel(args.prompts.map((text) => () => agent(text)))");
    let args = r#"{"prompts": ["fine", "refuse"]}"#;
    let rig = starting(vec![json!({"action": "workflow", "script": script, "args": args})]);
    let told = rig.run(&["exec", "!"]).ends(0, &[]).stdout.clone();
    assert_has(&told, &[r#"["<fine>",null]"#, "Of 2 agents, 1 passed and 1 failed"]);
    assert_eq!(told.matches("<agent_result").count(), 1, "{told}");
}

#[test]
fn a_model_fixes_its_script_and_pays_only_for_what_is_new() {
    let call = |agent: &str, last: &str| {
        let script = format!("{META}await agent('first');\n{last}");
        json!({"action": "workflow", "script": script, "agent": agent, "background": false})
    };
    let rig =
        starting(vec![call("", "=="), call("", "null.x"), call("a1", "return agent('second')")]);
    let told = rig.run(&["exec", "!"]).ends(0, &[]).stdout.clone();
    assert_has(
        &told,
        &["script:3: SyntaxError", "script:3: TypeError", "\"<second>\"", "1 reused"],
    );
    assert_eq!(prompts(&rig).iter().filter(|prompt| *prompt == "first").count(), 1);
}

#[test]
fn a_saved_workflow_is_a_command() {
    let rig = starting(vec![json!({"action": "workflow", "name": "mine", "args": {"n": 2}})]);
    rig.write(".claude/workflows/mine.js", format!("{META}return args.n * 21"));
    let told = rig.run(&["exec", "/mine with two"]).ends(0, &[]).stdout.clone();
    assert_has(&told, &["/mine with two", r#"{"action":"workflow","name":"mine"}"#, "\n42\n"]);
}

#[test]
fn a_models_merge_is_judged_as_an_edit() {
    let script = format!("{META}return agent('$ touch new', {{merge: true}})");
    let rig = starting(vec![json!({"action": "workflow", "script": script})]);
    rig.sh("git init -q; touch a; git add .; git commit -qm First");
    let told = rig.run(&["exec", "--allow", "bash", "!"]).ends(0, &[]).stdout.clone();
    assert_has(&told, &["its work is not merged", "needs approval"]);
    assert!(!rig.path("new").exists());
    rig.run(&["exec", "--allow", "bash", "--allow", "edit(new)", "!"]).ends(0, &[]);
    assert!(rig.path("new").exists());
}
