//! The MCP client against the reference "everything" server, and against each revision of the spec.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::time::Duration;

use posse_mcp::{Servers, Surroundings};
use posse_process::{LocalProcesses, Options};
use posse_testkit::Response;
use serde_json::{Value, json};

use crate::mcp_client::{OFFICIAL, PROGRAMS, calling, configure, has_official_packages};
use crate::rig::{Rig, assert_has, has, with_enough_time};

/// A server from `tests/node` that listens on loopback until it is dropped.
pub struct NodeServer {
    process: Child,
    pub url: String,
}

impl NodeServer {
    pub fn start(rig: &Rig, script: &str, arguments: &[&str]) -> Self {
        let mut command = rig.program("node");
        command.arg(format!("{OFFICIAL}/{script}")).args(arguments);
        let mut process = command.stdin(Stdio::piped()).stderr(Stdio::inherit()).spawn().unwrap();
        let url = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { process, url }
    }
}

impl Drop for NodeServer {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn the_reference_servers_tools_and_resources_work() {
    if !has_official_packages() {
        return;
    }
    let link = "demo://resource/dynamic/blob/1";
    let rig = calling(&[
        ("get-structured-content", json!({"location": "Chicago"})),
        ("get-resource-links", json!({"count": 1})),
        ("read_resource", json!({"uri": link})),
        ("list_resources", json!({})),
        ("read_resource", json!({"uri": "demo://nothing"})),
    ]);
    let command = format!("{OFFICIAL}/node_modules/.bin/mcp-server-everything");
    configure(&rig, json!({"t": {"command": command}}));
    let said = rig.run(&["exec", "--json", "--allow", "mcp__t", "go"]).results();
    assert_eq!(said[0].matches("humidity").count(), 1, "{said:?}");
    assert_has(&said[1], &[link, "read it with mcp__t__read_resource"]);
    assert_has(&said[2], &["Resource 1: This is a base64 blob"]);
    assert_has(&said[3], &["demo://resource/static/document/", "dynamic/text/{resourceId}"]);
    assert_has(&said[4], &["not found"]);
    let system = rig.server.requests().pop().unwrap().system;
    assert_has(&system, &["The MCP server `t` gives this advice", "> # Everything Server"]);
    assert_eq!((rig.server.refusals(), rig.processes()), (vec![], vec![]));
}

#[test]
fn the_reference_servers_progress_extends_the_timeout() {
    if !has_official_packages() {
        return;
    }
    let command = format!("{OFFICIAL}/node_modules/.bin/mcp-server-everything");
    with_enough_time("a call outlasts its timeout", 2000, |limit_ms| {
        let seconds = limit_ms / 1000;
        let operation = json!({"duration": seconds + 1, "steps": seconds * 10});
        let rig = calling(&[("trigger-long-running-operation", operation)]);
        configure(&rig, json!({"t": {"command": command, "timeoutSeconds": seconds}}));
        let said = rig.run(&["exec", "--json", "--allow", "mcp__t", "go"]).results();
        if said[0].contains("did not answer within") {
            return false;
        }
        assert_has(&said[0], &["operation completed"]);
        true
    });
}

#[test]
fn a_servers_prompt_is_a_command() {
    if !has_official_packages() {
        return;
    }
    let rig = Rig::new(|seen| Response::text(seen.last()));
    let command = format!("{OFFICIAL}/node_modules/.bin/mcp-server-everything");
    configure(&rig, json!({"t": {"command": command}}));
    assert_has(&rig.run(&["exec", "/mcp__t__args-prompt Oslo"]).ends(0, &[]).stdout, &["in Oslo"]);
    rig.run(&["exec", "/mcp__t__args-prompt"]).ends(2, &["`city` is missing"]);
}

#[test]
fn prompts_that_are_too_many_too_long_or_too_late_name_their_limit() {
    if !has("python3") {
        return;
    }
    let rig = Rig::new(|_| Response::text("Done."));
    let args = [&format!("{PROGRAMS}/mcp_revisions.py"), "old"];
    let env = json!({"PROMPTS_AFTER": "go", "MORE_PROMPTS": 4999});
    configure(&rig, json!({"t": {"command": "python3", "args": args, "env": env}}));
    let too_late = "did not list its prompts: it did not answer within 10 s";
    rig.run(&["exec", "/mcp__t__greet"]).ends(2, &[too_late]);

    rig.write("go", "");
    let ran = rig.run_in_time(&["exec", "/mcp__t__long0"], too_late);
    ran.ends(2, &["has 5000 prompts, of which the first 500", "is over 200 KB"]);
    assert!(rig.server.requests().is_empty());
}

/// A session's servers, of which `server` is the only one and is called `t`.
async fn started(rig: &Rig, server: Value) -> Servers {
    let options = Options { shell: None, watchdog: None };
    let surroundings = Surroundings {
        processes: Arc::new(LocalProcesses::new(options).unwrap()),
        workspace: rig.path("").into(),
        variable: Arc::new(|_| None),
        home: None,
    };
    let servers = Servers::new(serde_json::from_value(json!({"t": server})).unwrap(), surroundings);
    servers.start(|warning| eprintln!("{warning}")).await;
    servers
}

#[tokio::test]
async fn a_servers_tools_do_not_wait_for_its_prompts() {
    if !has("python3") {
        return;
    }
    let rig = Rig::new(|_| Response::text(""));
    let args = [&format!("{PROGRAMS}/mcp_revisions.py"), "old"];
    let server = json!({"command": "python3", "args": args, "env": {"PROMPTS_AFTER": "go"}});
    let servers = started(&rig, server).await;
    let began = std::time::Instant::now();
    while servers.edition() == 0 {
        assert!(began.elapsed() < posse_testkit::DEADLINE, "the server never listed its tools");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    rig.write("go", "");
    assert_eq!(servers.listings()[0].1.as_ref().unwrap(), &["change", "break"]);
    assert_eq!(servers.prompt("mcp__t__greet", "").await.unwrap(), "Hello.");
}

#[tokio::test]
async fn the_reference_servers_prompts_take_the_users_arguments() {
    if !has_official_packages() {
        return;
    }
    let rig = Rig::new(|_| Response::text(""));
    let server = NodeServer::start(&rig, "everything-server.mjs", &[]);
    let servers = started(&rig, json!({"url": server.url})).await;

    let name = "mcp__t__args-prompt";
    let text = servers.prompt(name, "'Santa Fe' New Mexico").await;
    assert_eq!(text.unwrap(), "What's weather in Santa Fe, New Mexico?");
    assert_has(&servers.prompt(name, "").await.unwrap_err(), &["`city` is missing"]);
    let embedded = servers.prompt("mcp__t__resource-prompt", "Text 2").await.unwrap();
    assert_has(&embedded, &["Resource 2: This is a plaintext resource"]);
    let listed = servers.prompts().into_iter().find(|prompt| prompt.name == name).unwrap();
    assert_eq!(listed.argument_hint, "<city> [state]");
}

/// A model that lets the server `t` start, makes `calls`, and answers once it has the tool `added`.
fn changing_tools(revision: &str, calls: Vec<Response>) -> Rig {
    let rig = Rig::new(move |seen| match seen.turn() {
        0 => Response::call("bash", json!({"command": "touch go"}))
            .and_call("mcp__t__wait_for_tools", json!({})),
        turn if turn <= calls.len() => calls[turn - 1].clone(),
        turn if turn > 600 || seen.tools.contains(&"mcp__t__added".to_owned()) => {
            Response::text(seen.text())
        }
        turn => Response::call("bash", json!({"command": format!("sleep 0.1 # {turn}")})),
    });
    let args = [&format!("{PROGRAMS}/mcp_revisions.py"), revision];
    configure(
        &rig,
        json!({"t": {"command": "python3", "args": args, "env": {"START_AFTER": "go"}}}),
    );
    rig
}

#[test]
fn a_late_server_of_either_revision_brings_its_advice_its_data_and_its_changes() {
    if !has("python3") {
        return;
    }
    for (revision, starts) in [("new", 2), ("old", 1)] {
        let rig = changing_tools(revision, vec![Response::call("mcp__t__change", json!({}))]);
        assert_has(&rig.run(&["exec", "-y", "go"]).ends(0, &[]).stdout, &["Done.\n{\"tools\":3}"]);
        let requests = rig.server.requests();
        let last = requests.last().unwrap();
        assert!(last.tools.contains(&"mcp__t__added".to_owned()), "{revision}");
        assert_eq!(rig.read("starts").lines().count(), starts, "{revision}");
        assert!(last.system.starts_with(&requests[0].system));
        assert_has(&last.system, &["Change things gently."]);
        assert_eq!(last.system, requests[1].system);
    }
}

#[test]
fn a_failed_listing_costs_a_server_none_of_its_tools() {
    if !has("python3") {
        return;
    }
    let wait = json!({"command": "until [ -e failed ]; do sleep 0.05; done"});
    let calls = vec![
        Response::call("mcp__t__break", json!({})).and_call("bash", wait),
        Response::call("mcp__t__change", json!({})),
    ];
    let rig = changing_tools("old", calls);
    rig.run(&["exec", "-y", "go"]).ends(0, &["keeps its earlier tools", "out of order"]);
    assert!(rig.server.requests().pop().unwrap().tools.contains(&"mcp__t__added".to_owned()));
}
