//! `window {fetch: URL}`. Every address that is used ends at a server of the test's.

mod content;
mod server;

use posse_testkit::Response;
use serde_json::{Value, json};

use self::server::{Server, html, redirect, typed};
use crate::pty::Tty;
use crate::rig::{Rig, assert_has, finish, has, step};

/// The results of `calls` in an `exec` with `flags`.
fn results(calls: Vec<Value>, flags: &[&str]) -> Vec<String> {
    Rig::stepping("window", calls).run(&[&["exec", "--json"], flags, &["go"]].concat()).results()
}

/// The results of fetching each of `paths`, under a rule that allows `server`.
fn fetched(server: &Server, paths: &[&str]) -> Vec<String> {
    let call = |path: &&str| json!({"fetch": server.url(path), "timeout_ms": 120_000});
    results(paths.iter().map(call).collect(), &["--allow", &server.rule()])
}

#[test]
fn nothing_is_requested_without_approval_or_against_a_deny_rule() {
    let server = Server::start(|_| html("Hello"));
    let fetch = |flags: &[&str]| results(vec![json!({"fetch": server.url("/")})], flags).remove(0);
    let rule = server.rule();
    for mode in ["default", "auto", "plan"] {
        assert_has(&fetch(&["--mode", mode]), &["nobody to ask", &format!("--allow '{rule}'")]);
    }
    assert_has(&fetch(&["-y", "--deny", &rule]), &["deny rule", &rule]);
    assert_eq!(server.targets(), [""; 0]);
    assert_has(&fetch(&["--mode", "plan", "--allow", &rule]), &["Hello"]);
}

#[test]
fn a_redirect_is_followed_on_its_own_server_only() {
    let other = Server::start(|_| html("Elsewhere"));
    let elsewhere = other.url("/there");
    let server = Server::start(move |target| match target {
        "/old" => redirect("new"),
        "/away" => redirect(&elsewhere),
        "/file" => redirect("file:///no/such/file"),
        "/loop" => redirect("/loop"),
        _ => html("Arrived"),
    });
    let said = fetched(&server, &["/old", "/away", "/file", "/loop"]);
    assert_eq!(said[0], format!("Page: {}\n\nArrived", server.url("/new")));
    assert!(said[1].ends_with(&format!("To follow, fetch {}", other.url("/there"))), "{said:?}");
    assert_has(&said[2], &["no http or https address"]);
    assert_has(&said[3], &["Gave up after 10 redirects"]);
    assert_eq!(other.targets(), [""; 0]);
}

#[test]
fn the_user_is_asked_for_each_host_and_again_after_a_redirect() {
    let other = Server::start(|_| typed("text/plain", "A line.\n".repeat(5000)));
    let there = other.url("/there");
    let location = there.clone();
    let server = Server::start(move |target| match target {
        "/away" => redirect(&location),
        _ => html("Here"),
    });
    let urls = [server.url("/first"), server.url("/away")];
    let rig = Rig::new(move |seen| match seen.turn() {
        turn @ (0 | 1) => Response::call("window", json!({"fetch": urls[turn]})),
        2 => Response::call("window", json!({"fetch": seen.last().rsplit(' ').next()})),
        3 => Response::call("window", json!({"fetch": there, "page": 2})),
        _ => Response::text(format!("Ended at {}", seen.last().lines().last().unwrap())),
    });
    let tty = Tty::start(&rig.command(&["go"]), 100, 40);
    tty.sees("Fetch a page from 127.0.0.1?").sees(&server.url("/first"));
    assert_eq!(server.targets(), [""; 0]);
    // The first answer is for the session, and the second for one call.
    tty.answer(&server.rule(), "2").sees(&other.rule());
    assert_eq!((server.targets().len(), other.targets().len()), (2, 0));
    tty.answer(&other.rule(), "1").sees("Ended at [Page 2 of 2.]");
    assert_eq!(other.targets(), ["/there"]);
}

#[test]
fn the_users_proxy_is_used_but_not_for_this_machine() {
    let proxy = Server::start(|_| html("By proxy"));
    let local = Server::start(|_| html("Direct"));
    let urls = ["http://docs.test/a", "docs.test", &local.url("/")];
    let rig = Rig::stepping("window", urls.map(|url| json!({"fetch": url})).into());
    let mut command = rig.command(&["exec", "--json", "-y", "go"]);
    let said = finish(command.env("all_proxy", proxy.url("")).spawn().unwrap()).results();
    assert_has(&said[0], &["By proxy"]);
    // The proxy opens no real tunnel, so https gets no further than that.
    assert_has(&said[1], &["https://docs.test/ could not be fetched"]);
    assert_has(&said[2], &["Direct"]);
    assert_eq!(proxy.targets(), ["http://docs.test/a", "docs.test:443"]);
}

#[test]
fn a_call_that_makes_no_sense_is_explained() {
    let server = Server::start(|_| html("Hello"));
    let calls = vec![
        json!({"fetch": "file:///no/such/file"}),
        json!({"fetch": server.url("/"), "command": "true"}),
        json!({"page": 2}),
    ];
    let said = results(calls, &["-y"]);
    assert_has(&said[0], &["only http and https"]);
    assert_has(&said[1], &["`fetch` uses no tab"]);
    assert_has(&said[2], &["`page` needs `fetch`"]);
}

#[test]
fn an_agent_with_no_shell_and_no_browser_can_still_fetch() {
    let server = Server::start(|_| html("Hello"));
    let rig = Rig::calling("window", json!({"fetch": server.url("/")}));
    let mut command = rig.command(&["exec", "-y", "--deny", "bash", "go"]);
    assert_has(&finish(command.env("PATH", rig.path("")).spawn().unwrap()).stdout, &["Hello"]);
    let tools = rig.server.requests()[0].body["tools"].to_string();
    assert!(!tools.contains("close_tab"), "{tools}");
}

#[test]
fn localhost_is_first_that_of_the_agents_sandbox() {
    let users = Server::start(|_| html("Outside"));
    // The sandbox has ports of its own, so both servers can use this one.
    let port = users.host.rsplit(':').next().unwrap();
    let serve = format!(
        "echo Inside >index.html; python3 -m http.server -b 127.0.0.1 {port} >/dev/null 2>&1 &
         until (exec 3<>/dev/tcp/127.0.0.1/{port}) 2>/dev/null; do sleep 0.05; done"
    );
    let fetch = ("window", json!({"fetch": users.url("/")}));
    let bash = |line: &str| ("bash", json!({"command": line}));
    let calls = [bash("true"), fetch.clone(), bash(&serve), fetch];
    let rig = Rig::new(move |seen| match calls.get(seen.turn()) {
        Some((tool, arguments)) => Response::call(*tool, arguments.clone()),
        None => step("", &[], seen),
    });
    if rig.has_namespaces() && has("python3") {
        let flags = ["exec", "--json", "--mode", "auto", "--allow", &users.rule(), "go"];
        let said = rig.run(&flags).results();
        assert_has(&said[1], &["Outside", "the user's own localhost"]);
        assert_has(&said[3], &["Inside"]);
    }
}
