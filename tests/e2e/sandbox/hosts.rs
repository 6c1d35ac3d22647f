//! `sandbox.allowHosts`. Every name that is used ends at a server of the test's, or is refused.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

use serde_json::json;

use super::machines::{Machine, User, commands, in_auto};
use super::shared::SERVE;
use crate::rig::*;

/// A server that answers each request, also one in a tunnel, with `hello`. It passes on their heads.
fn server() -> (u16, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let (tell, heads) = channel();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let mut lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let mut next_head = || {
                let head: Vec<_> = lines.by_ref().take_while(|line| !line.is_empty()).collect();
                let _ = tell.send(head.join("\n"));
                head
            };
            if next_head().first().is_some_and(|line| line.starts_with("CONNECT")) {
                let _ = (&stream).write_all(b"HTTP/1.1 200 OK\r\n\r\n");
                next_head();
            }
            let _ = (&stream).write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nhello\n");
        }
    });
    (port, heads)
}

fn allow(rig: &Rig, hosts: &[&str]) {
    rig.write("~/.posse/settings.json", json!({"sandbox": {"allowHosts": hosts}}).to_string());
}

#[test]
fn an_allowed_host_is_reached_and_any_other_is_refused_by_name() {
    for user in User::all().filter(|_| has("curl")) {
        let ((open, reached), (shut, never_reached)) = (server(), server());
        let Some(rig) = commands(&[
            &format!("curl -s -H 'Host: other.test' localhost:{open}/plain"),
            &format!("curl -s --proxytunnel 127.0.0.1:{open}/tunnelled"),
            // Both requests share one connection to the proxy.
            &format!("curl -sf localhost:{open}/first localhost:{shut}/second | cat"),
            &format!("curl -s --proxytunnel localhost:{shut} | cat"),
            &format!("curl -s --noproxy '*' localhost:{open}/direct"),
            "curl -s localhost:3000",
            &format!("echo own >page; {SERVE}; curl -s localhost:3000/page"),
        ]) else {
            return;
        };
        allow(&rig, &[&format!("localhost:{open}")]);
        let said = in_auto(&rig, user, Machine::AsItIs);
        assert_eq!(said[..2], ["hello\n", "hello\n"]);
        for refused in &said[2..4] {
            assert_has(
                refused,
                &[&format!("refused to connect to localhost:{shut}."), "`sandbox.allowHosts`"],
            );
        }
        assert_has(&said[4], &["[Exit code 7.]"]);
        assert_has(&said[5], &["No server of your own listens there.", "[Exit code 52.]"]);
        assert!(said[6].starts_with("own\n"), "{said:?}");
        let heads: Vec<_> = reached.try_iter().collect();
        let paths: Vec<_> = heads.iter().map(|head| head.split(' ').nth(1).unwrap()).collect();
        assert_eq!(paths, ["/plain", "/tunnelled", "/first"]);
        assert!(!heads[0].contains("other.test"), "{heads:?}");
        assert_eq!(never_reached.try_iter().count(), 0);
    }
}

#[test]
fn requests_go_on_through_the_users_own_proxy_whose_password_no_command_sees() {
    let Some(rig) = commands(&[
        "curl -s files.registry.test/plain; env | grep -c secret; :",
        "curl -s --proxytunnel files.registry.test/tunnelled",
        "curl -s registry.test.evil.test",
    ])
    .filter(|_| has("curl")) else {
        return;
    };
    let (port, reached) = server();
    allow(&rig, &["*.registry.test"]);
    let mut command = rig.command(&["exec", "--json", "--mode", "auto", "go"]);
    command.envs(
        ["http_proxy", "HTTPS_PROXY"]
            .map(|name| (name, format!("http://me:secret@127.0.0.1:{port}"))),
    );
    let said = finish(command.env("NO_PROXY", "127.0.0.1").spawn().unwrap()).results();
    assert_eq!(said[..2], ["hello\n0\n", "hello\n"]);
    assert_has(&said[2], &["refused to connect to registry.test.evil.test:80."]);
    let heads: Vec<_> = reached.try_iter().collect();
    assert_eq!(heads.len(), 3, "{heads:?}");
    assert_has(&heads[0], &["GET http://files.registry.test/plain", "Basic bWU6c2VjcmV0"]);
    assert_has(&heads[1], &["CONNECT files.registry.test:80", "Basic bWU6c2VjcmV0"]);
}

#[test]
fn no_host_is_reached_by_a_read_only_agent_or_without_namespaces() {
    let (port, reached) = server();
    let Some(rig) = commands(&[&format!("curl -s localhost:{port}")]).filter(|_| has("curl"))
    else {
        return;
    };
    allow(&rig, &[&format!("localhost:{port}")]);
    assert_has(&rig.run(&["exec", "--mode", "plan", "go"]).stdout, &["[Exit code 7.]"]);
    assert_has(&in_auto(&rig, User::Current, Machine::Docker)[0], &["[Exit code 7.]"]);
    assert_eq!(reached.try_iter().count(), 0);
}

#[test]
fn an_entry_that_is_no_host_stops_the_run_with_its_cause() {
    let rig = Rig::stepping("bash", Vec::new());
    allow(&rig, &["https://registry.test/simple"]);
    rig.run(&["exec", "go"])
        .ends(2, &["sandbox.allowHosts", "`https://registry.test/simple` is no host"]);
}
