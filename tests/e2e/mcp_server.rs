//! `posse mcp`.

use posse_testkit::Response;
use serde_json::{Value, json};

use crate::lent::Lent;
use crate::mcp_client::{OFFICIAL, has_official_packages};
use crate::rig::{POSSE, Rig, assert_has, eventually, finish, spawn, step};

fn names(lent: &mut Lent) -> Vec<Value> {
    lent.ask("tools/list", json!({}))["result"]["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| tool["name"].clone())
        .collect()
}

#[test]
fn tabs_are_served_with_no_model_and_no_question_but_a_deny_rule_holds() {
    let rig = Rig::new(|_| Response::text(""));
    std::fs::remove_file(rig.path("~/.posse/models.json")).unwrap();
    rig.run(&["mcp", "--agents"]).ends(2, &["error:"]);
    rig.run(&["mcp"]).ends(0, &[]);
    let mut lent = Lent::start(&rig, &["--deny", "bash(touch *)"]);
    assert_eq!(names(&mut lent), ["window"]);
    assert_has(
        &lent
            .ask("tools/call", json!({"name": "bash", "arguments": {"command": "true"}}))
            .to_string(),
        &["no tool `bash`"],
    );
    lent.works(json!({"command": "echo hi", "wait_for": "never"}), &["hi"]);
    lent.fails(json!({"command": "touch M"}), &["deny rule"]);
    lent.hang_up().ends(0, &[]);
    assert_eq!(rig.run(&["sessions", "--json"]).stdout.trim(), "[]");
}

#[test]
fn each_answer_is_handed_out_once_and_the_agents_obey_the_mode() {
    let rig = Rig::new(|seen| {
        step("bash", &[json!({"command": format!("echo {0}; touch {0}", seen.task())})], seen)
    });
    let mut lent =
        Lent::start(&rig, &["--agents", "--allow", "bash(echo *)", "--allow", "bash(touch a)"]);
    assert_eq!(names(&mut lent), ["agents", "window"]);
    for name in ["a", "b"] {
        lent.text("agents", spawn(name), false, &["Call wait for its result"]);
    }
    let both = lent.text(
        "agents",
        json!({"action": "wait", "all": true}),
        false,
        &["name=\"a\"", "needs approval"],
    );
    assert_eq!(both.matches("<agent_result").count(), 2);
    lent.text("agents", json!({"action": "wait"}), false, &["you have had every result"]);
    let blocking = json!({"action": "spawn", "name": "c", "task": "c", "background": false});
    lent.text("agents", blocking, false, &["<agent_result", "name=\"c\""]);
    assert_eq!((rig.path("a").exists(), rig.path("b").exists()), (true, false));
    lent.hang_up().ends(0, &[]);
}

#[test]
fn a_cancelled_call_stops_and_a_disconnect_ends_the_rest() {
    let rig = Rig::new(|seen| {
        step("bash", &[json!({"command": format!("sleep {}", seen.task())})], seen)
    });
    let runs = |line: &str| rig.processes().iter().any(|process| process.1.trim() == line);
    let mut lent = Lent::start(&rig, &["--agents", "-y"]);
    let blocking = json!({"action": "spawn", "name": "a", "task": "1001", "background": false});
    let waiting = json!({"command": "sleep 1002", "wait_for": "never", "timeout_ms": 600_000});
    for (name, arguments, line) in
        [("agents", blocking, "sleep 1001"), ("window", waiting, "sleep 1002")]
    {
        let id = lent.send("tools/call", json!({"name": name, "arguments": arguments}));
        eventually(line, || runs(line));
        lent.notify("notifications/cancelled", json!({"requestId": id}));
    }
    eventually("the agent stops", || !runs("sleep 1001"));
    lent.works(json!({"read": true}), &["[The screen."]);
    lent.text("agents", spawn("1003"), false, &[]);
    eventually("the next one runs", || runs("sleep 1003"));
    lent.send("tools/call", json!({"name": "agents", "arguments": {"action": "wait", "agents": ["1003"], "timeout_ms": 600_000}}));
    lent.hang_up().ends(0, &[]);
    assert_eq!(rig.processes(), []);
}

#[test]
fn the_official_client_works() {
    if !has_official_packages() {
        return;
    }
    let rig = Rig::new(|seen| Response::text(format!("I did {}", seen.task())));
    let ran = finish(
        rig.program("node").args([&format!("{OFFICIAL}/mcp-client.mjs"), POSSE]).spawn().unwrap(),
    );
    assert_has(&ran.ends(0, &[]).stdout, &["agents window\n", "HELLO", "I did the job"]);
}

#[test]
fn a_map_takes_no_file_that_a_deny_rule_hides_from_the_client() {
    let rig = Rig::new(|_| posse_testkit::Response::text("done"));
    rig.write("open.txt", "");
    rig.write("secret/key.txt", "");
    let mut lent = Lent::start(&rig, &["--agents", "--deny", "read(secret/**)"]);
    let map = json!({"action": "map", "task": "{item}", "glob": "**/*.txt", "background": false});
    lent.text("agents", map, false, &["<agent_result"]);
    let tasks: Vec<_> = rig.server.requests().iter().map(|seen| seen.task().to_owned()).collect();
    assert_eq!(tasks, ["open.txt"]);
}

#[test]
fn a_merge_leaves_the_result_for_wait() {
    let rig = Rig::stepping("bash", vec![json!({"command": "echo work >file"})]);
    rig.sh("git init -q; git commit -q --allow-empty -m First");
    let mut lent = Lent::start(&rig, &["--agents", "-y"]);
    let spawn = json!({"action": "spawn", "name": "a", "task": "a", "isolation": "worktree"});
    lent.text("agents", spawn, false, &[]);
    eventually("the agent ends", || {
        lent.text("agents", json!({"action": "list"}), false, &[]).contains("completed")
    });
    lent.text("agents", json!({"action": "merge", "agent": "a"}), false, &[]);
    assert_eq!(rig.read("file"), "work\n");
    lent.text("agents", json!({"action": "wait"}), false, &["<agent_result", "name=\"a\""]);
    lent.text("agents", json!({"action": "wait"}), false, &["you have had every result"]);
}
