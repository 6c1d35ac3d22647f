//! posse as a client of MCP servers.

use std::io::{BufRead, BufReader};
use std::path::Path;

use posse_testkit::{Response, SeenMessage};
use serde_json::{Value, json};

use crate::rig::{Rig, assert_has, finish, has, needs, step, with_enough_time};

const SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/e2e/programs/mcp_server.py");
pub const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/e2e/programs");
pub const OFFICIAL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/node");

pub fn has_official_packages() -> bool {
    has("node")
        && needs("packages in tests/node", Path::new(OFFICIAL).join("node_modules").exists())
}

/// A model that waits for the server `t` if it has to, and then makes `calls`.
pub fn calling(calls: &[(&str, Value)]) -> Rig {
    let calls: Vec<_> = calls
        .iter()
        .map(|(name, arguments)| (format!("mcp__t__{name}"), arguments.clone()))
        .collect();
    waiting_for_servers(calls)
}

/// A model that waits for each server that is still starting, and then makes `calls`.
pub fn waiting_for_servers(calls: Vec<(String, Value)>) -> Rig {
    const WAIT: &str = "__wait_for_tools";
    Rig::new(move |seen| {
        if let Some(wait) = seen.tools.iter().find(|tool| tool.ends_with(WAIT)) {
            return Response::call(wait, json!({}));
        }
        let mut seen = seen.clone();
        let is_wait = |message: &SeenMessage| matches!(message, SeenMessage::Assistant { calls, .. } if calls.iter().any(|call| call.name.ends_with(WAIT)));
        while let Some(position) = seen.messages.iter().position(is_wait) {
            seen.messages.drain(position..position + 2);
        }
        calls.get(seen.turn()).map_or_else(
            || step("", &[], &seen),
            |(name, arguments)| Response::call(name, arguments.clone()),
        )
    })
}

pub fn configure(rig: &Rig, servers: Value) {
    rig.write("~/.posse/settings.json", json!({"mcpServers": servers}).to_string());
}

#[test]
fn a_server_that_hangs_dies_or_floods_costs_one_call() {
    if !has("python3") {
        return;
    }
    let names = ["fail", "hang", "echo", "die", "echo", "picture", "flood", "echo"];
    let rig = calling(&names.map(|name| (name, json!({"n": 1}))));
    let mut models = rig.server.models_json();
    let key = std::mem::replace(&mut models["providers"]["mock"]["apiKey"], "$LAB_KEY".into());
    models["providers"]["mock"]["models"] = json!([{"id": "m", "input": ["text", "image"]}]);
    rig.write("~/.posse/models.json", models.to_string());
    let args = [SERVER, "a 'b' $(c)", "${UNSET:-d}"];
    let mut said = Vec::new();
    with_enough_time("only the call that hangs reaches the timeout", 5000, |limit_ms| {
        let seconds = limit_ms / 1000;
        let env = json!({"GIVEN": "${WORD}!", "PORT": 1});
        configure(
            &rig,
            json!({"t": {"command": "python3", "args": args, "env": env, "timeoutSeconds": seconds}}),
        );
        let mut command = rig.command(&["exec", "--json", "--allow", "mcp__t", "go"]);
        command.env("WORD", "x y").env("LAB_KEY", key.as_str().unwrap());
        said = finish(command.spawn().unwrap()).results();
        let too_late = format!("did not answer within {seconds} s");
        assert_has(&said[1], &[&too_late, "connects afresh"]);
        said.iter().filter(|result| result.contains(&too_late)).count() == 1
    });
    assert_eq!(said[0], r#"fail {"n": 1} [["a 'b' $(c)", 'd'], 'x y!', None]"#);
    assert_has(&said[3], &["it ended", "out of luck"]);
    assert_has(&said[5], &["An image cannot be shown", "half \u{fffd}"]);
    assert_has(&said[6], &["MCP server `t` failed"]);
    [2, 4, 7].iter().for_each(|&call| assert_has(&said[call], &["echo {"]));
    assert_eq!(
        (rig.server.requests().last().unwrap().images.len(), rig.server.refusals()),
        (1, vec![])
    );
    assert_eq!(rig.processes(), []);
}

#[test]
fn its_tools_ask_the_gate() {
    if !has("python3") {
        return;
    }
    let rig = calling(&[("echo", json!({})), ("fail", json!({}))]);
    configure(&rig, json!({"t": {"command": "python3", "args": [SERVER]}}));
    assert_has(
        &rig.run(&["exec", "--json", "--mode", "auto", "go"]).results()[0],
        &["--allow 'mcp__t__echo'"],
    );
    let said = rig
        .run(&["exec", "--json", "--allow", "mcp__t__*", "--deny", "mcp__t__fail", "go"])
        .results();
    assert_has(&said.join("\n"), &["echo {}", "no tool `mcp__t__fail`: the user's deny rule"]);
}

#[test]
fn a_slow_server_joins_later_and_broken_ones_only_warn() {
    if !has("python3") {
        return;
    }
    let rig = Rig::new(|seen| match seen.turn() {
        0 => Response::call("bash", json!({"command": "touch go"}))
            .and_call("mcp__slow__wait_for_tools", json!({})),
        1 => Response::call("mcp__slow__grow", json!({})),
        _ if seen.tools.contains(&"mcp__slow__grown".to_owned()) => Response::text(seen.text()),
        600.. => Response::text("The new tool never came."),
        turn => Response::call("bash", json!({"command": format!("sleep 0.1 # {turn}")})),
    });
    configure(
        &rig,
        json!({
            "slow": {"command": "python3", "args": [SERVER], "env": {"START_AFTER": "go"}},
            "silent": {"command": "sleep", "args": ["1000"]},
            "missing": {"command": "no-such-program"},
            "keyless": {"command": "true", "env": {"A": "${NOT_SET}"}},
            "old": {"type": "sse", "url": "http://localhost"},
            "off": {"command": "touch", "args": ["M"], "disabled": true},
        }),
    );
    let ran = rig.run(&["exec", "-y", "go"]);
    ran.ends(
        0,
        &[
            "`missing` offers no tools",
            "no-such-program: not found",
            "NOT_SET is not set",
            "older transport",
        ],
    );
    assert_has(&ran.stdout, &["It has started, with 7 tools.", "grow {}"]);
    assert!(!rig.path("M").exists());
    assert_eq!(rig.processes(), []);
}

#[test]
fn a_server_is_reached_over_http_with_its_headers() {
    if !has("python3") {
        return;
    }
    let rig = calling(&[("echo", json!({"a": "é"}))]);
    let mut server = rig.program("python3").args([SERVER, "http"]).spawn().unwrap();
    let port = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let url = format!("http://127.0.0.1:{port}/mcp?key=hidden");
    configure(
        &rig,
        json!({"t": {"type": "http", "url": url, "headers": {"Authorization": "Bearer ${TOKEN:-abc}"}}}),
    );
    let ran = rig.run(&["exec", "--json", "-y", "go"]);
    server.kill().unwrap();
    server.wait().unwrap();
    assert_eq!(ran.results(), [r#"echo {"a": "\u00e9"} Bearer abc"#]);
    let ran = rig.run(&["exec", "-y", "go"]);
    assert!(!ran.ends(0, &["`t` offers no tools"]).stderr.contains("hidden"), "{ran:?}");
}

#[test]
fn a_projects_servers_start_only_after_trust() {
    let rig = waiting_for_servers(vec![("read".into(), json!({"path": "."}))]);
    let file = |name: &str| {
        json!({"mcpServers": {name: {"command": "touch", "args": [name]}}}).to_string()
    };
    rig.write(".mcp.json", format!("\u{feff}{}\r\n", file("M")));
    rig.write(".posse/settings.json", file("N"));
    let made = || ["M", "N", "O"].map(|name| rig.path(name).exists());
    rig.run(&["exec", "-y", "go"]).ends(0, &["not trusted", ".mcp.json"]);
    assert_has(&rig.run(&["trust"]).stdout, &[".mcp.json:", "touch"]);
    rig.run(&["doctor"]);
    assert_eq!(made(), [false; 3]);
    rig.run(&["exec", "go"]).ends(0, &[]);
    rig.write(".mcp.json", file("O"));
    rig.run(&["exec", "go"]).ends(0, &["not trusted"]);
    assert_eq!(made(), [true, true, false]);
}

#[test]
fn the_reference_filesystem_server_works() {
    if !has_official_packages() {
        return;
    }
    let rig = calling(&[
        ("write_file", json!({"path": "a.txt", "content": "héllo"})),
        ("read_text_file", json!({"path": "a.txt"})),
        ("read_text_file", json!({"path": "../b"})),
    ]);
    configure(
        &rig,
        json!({"t": {"command": format!("{OFFICIAL}/node_modules/.bin/mcp-server-filesystem"), "args": ["."]}}),
    );
    let said = rig.run(&["exec", "--json", "--allow", "mcp__t", "go"]).results();
    assert_eq!((&*said[1], &*rig.read("a.txt")), ("héllo", "héllo"));
    assert_has(&said[2], &["outside allowed directories"]);
    assert_eq!((rig.server.refusals(), rig.processes()), (vec![], vec![]));
}

#[test]
fn a_server_gets_the_blank_and_null_arguments_that_its_schema_allows() {
    if !has("python3") {
        return;
    }
    let rig = calling(&[("echo", json!({"title": "", "assignee": null}))]);
    configure(&rig, json!({"t": {"command": "python3", "args": [SERVER]}}));
    let said = rig.run(&["exec", "--json", "--allow", "mcp__t", "go"]).results();
    assert_has(&said[0], &[r#""title": """#, r#""assignee": null"#]);
}
