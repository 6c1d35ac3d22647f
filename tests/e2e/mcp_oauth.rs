//! Logging in to the official SDK's example server, and to one that is harder to please.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use posse_testkit::Response;
use serde_json::{Value, json};

use crate::mcp_client::{calling, configure, has_official_packages};
use crate::mcp_spec::NodeServer;
use crate::rig::{Ran, Rig, assert_has, eventually, finish, has, in_three_rounds};

const TOKENS: &str = "~/.posse/mcp-logins/tokens.json";
const RUN: [&str; 5] = ["exec", "--json", "--allow", "mcp__t", "go"];
const ADVICE: &str = "Run `posse mcp login t`";
const GREETING: &str = "Hello, Ann!";

/// A model that has the server `t` greet, and that server.
fn greeter(arguments: &[&str]) -> (Rig, NodeServer) {
    let rig = calling(&[("greet", json!({"name": "Ann"}))]);
    let server = NodeServer::start(&rig, "oauth-server.mjs", arguments);
    configure(&rig, json!({"t": {"url": server.url}}));
    (rig, server)
}

/// Starts a login, and returns the page that it prints.
fn begin_login(rig: &Rig) -> (Child, String) {
    let mut command = rig.command(&["mcp", "login", "t"]);
    let mut login = command.env("POSSE_LOG", "trace").stdin(Stdio::piped()).spawn().unwrap();
    let page = BufReader::new(login.stdout.as_mut().unwrap())
        .lines()
        .map(Result::unwrap)
        .find(|line| line.starts_with("http"));
    match page {
        Some(page) => (login, page),
        None => panic!("{:#?}", finish(login)),
    }
}

/// Prints what `expression` gives in Node, where `url` is set.
fn in_node(rig: &Rig, url: &str, expression: &str) -> String {
    let script = format!("const url = process.argv[1]; (async () => console.log({expression}))()");
    let ran = finish(rig.program("node").args(["-e", &script, url]).spawn().unwrap());
    ran.ends(0, &[]).stdout.trim().to_owned()
}

fn log_in(rig: &Rig) -> Ran {
    let (login, page) = begin_login(rig);
    assert_has(&page, &["code_challenge_method=S256"]);
    assert_has(&in_node(rig, &page, "await (await fetch(url)).text()"), &["close this page"]);
    let ran = finish(login);
    assert_has(&ran.ends(0, &[]).stdout, &["Logged in to `t`"]);
    ran
}

/// Registers a client that has a secret, as a user would do by hand.
fn register_client(rig: &Rig, server: &NodeServer, port: u16) -> Value {
    let metadata = "new URL('/.well-known/oauth-authorization-server', url)";
    let endpoint = format!("(await (await fetch({metadata})).json()).registration_endpoint");
    let body = json!({"redirect_uris": [format!("http://localhost:{port}/callback")]}).to_string();
    let post =
        json!({"method": "POST", "headers": {"content-type": "application/json"}, "body": body});
    let answer = format!("await (await fetch({endpoint}, {post})).text()");
    serde_json::from_str(&in_node(rig, &server.url, &answer)).unwrap()
}

fn saved(rig: &Rig, server: &NodeServer) -> Value {
    serde_json::from_str::<Value>(&rig.read(TOKENS)).unwrap()[&server.url]["credentials"].take()
}

#[test]
fn a_login_opens_one_server_until_the_logout_and_its_token_stays_secret() {
    if !has_official_packages() {
        return;
    }
    let (rig, server) = greeter(&[]);
    rig.run(&["exec", "go"]).ends(0, &[ADVICE]);
    let login = log_in(&rig);
    let ran = finish(rig.command(&RUN).env("POSSE_LOG", "trace").spawn().unwrap());
    assert_eq!(ran.results(), [GREETING]);

    let token = saved(&rig, &server)["token_response"]["access_token"].as_str().unwrap().to_owned();
    assert!(!format!("{login:?} {ran:?} {:?}", rig.server.requests()).contains(&token));
    let holders = rig.sh(&format!("cd ~/.posse && grep -rl {token} ."));
    assert_eq!(holders.trim(), "./mcp-logins/tokens.json");
    assert_eq!(rig.path(TOKENS).metadata().unwrap().permissions().mode() & 0o777, 0o600);

    // The server would take the token at this address too, if posse sent it.
    configure(&rig, json!({"t": {"url": format!("{}?other", server.url)}}));
    rig.run(&["exec", "go"]).ends(0, &[ADVICE]);

    configure(&rig, json!({"t": {"url": server.url}}));
    assert_has(&rig.run(&["mcp", "logout", "t"]).ends(0, &[]).stdout, &["Logged out"]);
    assert!(!rig.read(TOKENS).contains(&token));
    rig.run(&["exec", "go"]).ends(0, &[ADVICE]);
}

#[test]
fn neither_a_tool_nor_a_sandboxed_command_reads_the_tokens() {
    let rig = Rig::new(|seen| match seen.turn() {
        0 => Response::call("read", json!({"path": seen.task()}))
            .and_call("bash", json!({"command": format!("cat {}", seen.task())})),
        _ => Response::text(seen.since_reply()),
    });
    if !rig.has_sandbox() {
        return;
    }
    for (file, is_hidden) in [(TOKENS, true), ("~/notes.txt", false)] {
        rig.write(file, "SESAME");
        let path = rig.path(file);
        let ran = rig.run(&["exec", "--mode", "auto", "--allow", "read", path.to_str().unwrap()]);
        assert_eq!(
            ran.ends(0, &[]).stdout.matches("SESAME").count(),
            if is_hidden { 0 } else { 2 }
        );
    }
}

#[test]
fn a_configured_client_logs_in_with_a_pasted_address() {
    if !has_official_packages() {
        return;
    }
    let (rig, server) = greeter(&[]);
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let client = register_client(&rig, &server, port);
    let oauth = json!({"clientId": client["client_id"], "clientSecret": client["client_secret"], "callbackPort": port});
    configure(&rig, json!({"t": {"url": server.url, "oauth": oauth}}));

    let paste = |change: fn(String) -> String| {
        let (mut login, page) = begin_login(&rig);
        let location = "(await fetch(url, {redirect: 'manual'})).headers.get('location')";
        writeln!(login.stdin.as_mut().unwrap(), "{}", change(in_node(&rig, &page, location)))
            .unwrap();
        finish(login)
    };
    paste(|url| url.replace("state=", "state=x")).ends(1, &["not the whole address"]);
    paste(|url| url + "&error=access_denied").ends(1, &["refused: access_denied"]);
    paste(|url| url).ends(0, &[]);
    assert_eq!(saved(&rig, &server)["client_id"], client["client_id"]);
    assert_eq!(rig.run(&RUN).results(), [GREETING]);
}

#[test]
fn processes_take_turns_to_refresh_a_token() {
    if !has_official_packages() {
        return;
    }
    let (rig, server) = greeter(&["--refresh"]);
    log_in(&rig);
    let first = saved(&rig, &server)["token_response"]["refresh_token"].take();
    let runs = [(); 3].map(|()| rig.command(&RUN).spawn().unwrap());
    for run in runs {
        assert_eq!(finish(run).results(), [GREETING]);
    }
    assert_ne!(saved(&rig, &server)["token_response"]["refresh_token"], first);
    assert_eq!(rig.run(&RUN).results(), [GREETING]);
}

#[test]
fn a_login_that_cannot_work_says_why() {
    let rig = Rig::new(|_| Response::text(""));
    configure(&rig, json!({"local": {"command": "true", "oauth": false}}));
    rig.run(&["mcp", "login", "locl"]).ends(2, &["no MCP server `locl`", "There are: local"]);
    rig.run(&["mcp", "login", "local"]).ends(1, &["it has no `url`"]);
}

/// A model that calls `tool` of the server in `mcp_oauth.mjs`, and that server, after a login.
fn logged_in(tool: &str) -> (Rig, NodeServer) {
    let rig = calling(&[(tool, json!({}))]);
    let server = NodeServer::start(&rig, "../e2e/programs/mcp_oauth.mjs", &[]);
    configure(&rig, json!({"t": {"url": server.url}}));
    log_in(&rig);
    (rig, server)
}

#[test]
fn a_login_that_release_0_2_0_saved_is_refreshed_and_used() {
    if !has("node") {
        return;
    }
    // This login only makes the server know the fixture's refresh token.
    let (rig, server) = logged_in("greet");
    let fixture = include_str!("../fixtures/mcp-logins-1.json");
    let origin = server.url.strip_suffix("/mcp").unwrap();
    rig.write(TOKENS, fixture.replace("http://127.0.0.1:42797", origin));
    rig.write("expired", "");
    assert_eq!(rig.run(&RUN).results(), [GREETING]);
    assert_eq!(saved(&rig, &server)["token_response"]["access_token"], "access2");
}

#[test]
fn a_login_follows_the_challenge_of_a_post_and_a_missing_scope_is_named() {
    if !has("node") {
        return;
    }
    let (rig, server) = logged_in("change");
    assert_eq!(rig.read("scopes"), "read");
    assert_has(&rig.run(&RUN).results()[0], &["the scope `write`", "`oauth.scopes`"]);
    configure(&rig, json!({"t": {"url": server.url, "oauth": {"scopes": "read write"}}}));
    log_in(&rig);
    assert_eq!(rig.read("scopes"), "read write");
}

#[test]
fn a_failed_refresh_gives_its_cause_and_the_next_step() {
    if !has("node") {
        return;
    }
    let (rig, _server) = logged_in("greet");
    rig.write("expired", "");
    rig.write("forgotten", "");
    rig.run(&["exec", "go"]).ends(0, &["invalid_client", "run `posse mcp login t`"]);
}

#[test]
fn a_run_that_ends_during_a_refresh_saves_the_new_token() {
    if !has("node") {
        return;
    }
    // posse waits only so long for a refresh, so a round that takes longer shows nothing.
    const LONGEST_WAIT: Duration = Duration::from_secs(5);
    in_three_rounds("the refresh ends in time", || {
        let (rig, server) = logged_in("greet");
        rig.write("expired", "");
        rig.write("hold", "");
        let refresh = posse_testkit::Latch::new();
        let has_begun = refresh.clone();
        let hasty = Rig::new(move |_| Response::text("Done.").held_until(&has_begun));
        rig.write("~/.posse/models.json", hasty.server.models_json().to_string());
        let mut run = rig.command(&["exec", "--json", "go"]).spawn().unwrap();
        eventually("the refresh has begun", || rig.path("held").exists());
        let released_at = Instant::now();
        refresh.open();
        let mut events = BufReader::new(run.stdout.as_mut().unwrap()).lines();
        assert!(events.any(|event| event.unwrap().contains("Done.")));
        std::fs::remove_file(rig.path("hold")).unwrap();
        finish(run).ends(0, &[]);
        let is_saved = saved(&rig, &server)["token_response"]["refresh_token"] == "refresh2";
        assert!(is_saved || released_at.elapsed() >= LONGEST_WAIT, "posse did not wait");
        is_saved
    });
}
