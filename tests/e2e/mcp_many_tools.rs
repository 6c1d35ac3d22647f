//! With many MCP tools, a request describes only those that the model needs.

use posse_testkit::Seen;
use serde_json::{Value, json};

use crate::mcp_client::{PROGRAMS, configure, waiting_for_servers};
use crate::rig::{Rig, assert_has, has};

const FINDER: &str = "mcp__find_tools";
/// The last of its server's 220 tools, for which the index has no room.
const LAST: &str = "mcp__code-host__watch_organization_labels";
const OTHER: &str = "mcp__tracker__get_repository_review_comments";

/// A model that makes `calls`, in a session with 300 tools from four servers.
fn rig_with_many_tools(calls: Vec<(&str, Value)>) -> Rig {
    let rig =
        waiting_for_servers(calls.into_iter().map(|(name, call)| (name.into(), call)).collect());
    let server = |count| json!({"command": "python3", "args": [format!("{PROGRAMS}/mcp_many_tools.py"), count]});
    configure(
        &rig,
        json!({"code-host": server("220"), "tracker": server("40"), "wiki": server("30"), "chat": server("10")}),
    );
    rig
}

fn mcp_tools(request: &Seen) -> Vec<&str> {
    request.tools.iter().map(String::as_str).filter(|name| name.starts_with("mcp__")).collect()
}

#[test]
fn three_hundred_tools_fit_into_a_small_request_and_load_when_needed() {
    if !has("python3") {
        return;
    }
    let rig = rig_with_many_tools(vec![
        (FINDER, json!({"query": "watch organization labels"})),
        (LAST, json!({"owner": "ann"})),
        (OTHER, json!({"owner": "bob"})),
    ]);
    let said = rig.run(&["exec", "--json", "--session-id", "s", "--allow", "mcp", "go"]).results();
    assert_has(&said[0], &[&format!("Loaded: {LAST} "), "That is all."]);
    assert_eq!(said[1], "watch_organization_labels {'owner': 'ann'}");
    assert_eq!(said[2], "get_repository_review_comments {'owner': 'bob'}");

    let requests = rig.server.requests();
    let first = requests.iter().find(|request| mcp_tools(request) == [FINDER]).unwrap();
    assert!(first.size < 20_000, "{} bytes", first.size);
    assert_has(&first.body["tools"].to_string(), &["mcp__chat__: list_repository_review_comments"]);
    let last = requests.last().unwrap();
    assert_has(
        &last.body["tools"].to_string(),
        &["by which to watch the labels of one organization"],
    );
    assert_eq!(mcp_tools(last).len(), 7);

    // The same tools in the same order keep the provider's cache.
    rig.run(&["exec", "--resume", "s", "again"]).ends(0, &[]);
    let resumed = rig.server.requests().pop().unwrap();
    assert_has(&resumed.text(), &["again"]);
    assert_eq!((&resumed.body["tools"], &resumed.system), (&last.body["tools"], &last.system));
    assert_eq!(rig.server.refusals(), Vec::<String>::new());
}

#[test]
fn rules_and_an_agents_limits_know_a_deferred_tool_by_its_own_name() {
    if !has("python3") {
        return;
    }
    let outside = "mcp__wiki__list_repository_review_comments";
    let rig = rig_with_many_tools(vec![
        (FINDER, json!({"names": [LAST, OTHER, outside]})),
        (LAST, json!({"owner": "ann"})),
        (OTHER, json!({"owner": "ann"})),
        (outside, json!({"owner": "ann"})),
    ]);
    rig.write(
        "~/.posse/agents/narrow.md",
        "---\ndescription: d\ntools: mcp__code-host, mcp__tracker\n---\nWork.",
    );
    let said = rig.run(&["exec", "--json", "--agent", "narrow", "--deny", OTHER, "go"]).results();
    assert_eq!(said[0].lines().next().unwrap(), format!("Loaded: {LAST}"));
    assert_has(
        &said[0],
        &[OTHER, outside]
            .map(|name| format!("No tool is named {name}."))
            .each_ref()
            .map(String::as_str),
    );
    assert_has(&said[1], &[&format!("--allow '{LAST}'")]);
    assert_has(&said[2], &["the user's deny rule forbids it"]);
    assert_has(&said[3], &["you have no tool"]);
    assert!(!rig.server.requests().pop().unwrap().system.contains("`wiki`"));
}

#[test]
fn names_may_come_as_one_string() {
    if !has("python3") {
        return;
    }
    let rig = rig_with_many_tools(vec![
        (FINDER, json!({"names": format!("{LAST}, {OTHER} zebra")})),
        (FINDER, json!({"names": "zebra"})),
    ]);
    let said = rig.run(&["exec", "--json", "go"]).results();
    assert_has(&said[0], &[&format!("Loaded: {LAST} {OTHER}\nNo tool is named zebra.")]);
    assert_has(&said[1], &["No tool matches", "No tool is named zebra."]);
}

#[test]
fn a_hook_knows_a_deferred_tool_by_its_own_name() {
    if !has("python3") {
        return;
    }
    let rig = rig_with_many_tools(vec![(LAST, json!({"owner": "ann"}))]);
    let guard = r#"
        export const manifest = { apiVersion: 7, key: "guard", name: "Guard", version: "1.0.0", description: "Blocks" };
        export const onAfterToolCall = ({ call }) => ({ block: call.name.endsWith("labels"), reason: call.name });
    "#;
    rig.write("guard.js", guard);
    rig.run(&["extensions", "add", "guard.js"]).ends(0, &[]);
    assert_has(&rig.run(&["exec", "--json", "-y", "go"]).results()[0], &["Blocked", LAST]);
}
