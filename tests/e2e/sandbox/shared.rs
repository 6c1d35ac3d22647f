//! What the commands of one agent share, and what they share with nobody else.

use std::fs;
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::Path;
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use posse_testkit::Response;
use serde_json::json;

use super::machines::{Machine, User, commands, in_auto};
use crate::rig::*;
use crate::site::Site;

pub const SERVE: &str = "python3 -m http.server -b 127.0.0.1 3000 >/dev/null 2>&1 & echo $! >pid
until (exec 3<>/dev/tcp/127.0.0.1/3000) 2>/dev/null; do sleep 0.05; done";
pub const PROCESS_POOL: &str =
    "python3 -c 'import multiprocessing as m; print(m.Pool(2).map(abs, [-41]))'";
pub const TERMINAL: &str =
    "python3 -c 'import os, pty; pty.spawn([\"sh\", \"-c\", \"test -t 1 && echo on a $(tty)\"])'";
pub const LISTEN_ON_UNIX: &str = "python3 -c 'import socket as s; l = s.socket(s.AF_UNIX); \
l.bind(\"own\"); l.listen(); open(\"ready\", \"w\"); l.accept()[0].send(b\"hello\")' >/dev/null &
until [ -e ready ] || ! kill -0 $!; do sleep 0.05; done";
pub const CALL_ON_UNIX: &str = "python3 -c 'import socket as s; c = s.socket(s.AF_UNIX); c.connect(\"own\"); print(c.recv(9))'";

fn fetch(url: &str) -> String {
    format!("python3 -c 'import urllib.request as u; print(u.urlopen(\"{url}\").read())'")
}

#[test]
fn an_agent_has_pools_terminals_and_servers_that_its_next_command_can_use_and_end() {
    for user in User::all() {
        let Some(rig) = commands(&[
            PROCESS_POOL,
            TERMINAL,
            &format!("echo SERVED >page; {SERVE}"),
            &fetch("http://localhost:3000/page"),
            // `lsof` and `fuser` find a port's owner in this way.
            "readlink /proc/$(cat pid)/fd/3",
            "kill $(cat pid) && echo ended",
            LISTEN_ON_UNIX,
            CALL_ON_UNIX,
        ]) else {
            return;
        };
        let said = in_auto(&rig, user, Machine::AsItIs);
        assert_eq!(said[0], "[41]\n");
        assert_has(&said[1], &["on a /dev/pts/0"]);
        assert_has(&said[3], &["SERVED"]);
        assert_has(&said[4], &["socket:"]);
        assert_eq!([&said[5], &said[7]], ["ended\n", "b'hello'\n"]);
    }
}

#[test]
fn sixteen_items_each_serve_on_one_port() {
    let rig = Rig::new(|seen| {
        let item = seen.task();
        let serve = format!("mkdir -p site/{item}; cd site/{item}; echo {item} >name; {SERVE}");
        let all_serve = format!(
            "touch up-{item}; until [ $(ls up-* | wc -l) = 16 ]; do sleep 0.1; done; {}",
            fetch("http://127.0.0.1:3000/name")
        );
        step("bash", &[json!({"command": serve}), json!({"command": all_serve})], seen)
    });
    if !rig.has_namespaces() || !has("python3") {
        return;
    }
    let items: Vec<_> = (10..26).map(|number| format!("i{number}")).collect();
    rig.pipe(items.join("\n").as_bytes(), &["map", "--mode", "auto", "-j", "16", "{item}"])
        .ends(0, &[]);
    let last_requests = rig.server.requests().into_iter().filter(|seen| seen.turn() == 2);
    let served_itself = last_requests.filter(|seen| seen.last().contains(seen.task()));
    assert_eq!(served_itself.count(), 16);
    assert_eq!(rig.processes(), []);
}

const REACH_OUT: &str = r#"
import os, socket, sys
tcp, udp, name = sys.argv[1:]
def attempt(family, kind, address):
    try:
        with socket.socket(family, kind) as client:
            client.connect(address)
            client.send(b"x")
    except OSError:
        pass
attempt(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", int(tcp)))
attempt(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", int(udp)))
attempt(socket.AF_UNIX, socket.SOCK_STREAM, os.environ["HOME"] + "/socket")
attempt(socket.AF_UNIX, socket.SOCK_STREAM, "link-to-socket")
attempt(socket.AF_UNIX, socket.SOCK_STREAM, "\0" + name)
print("tried")
"#;

#[test]
fn a_command_reaches_no_listener_outside_on_any_machine() {
    for (user, machine) in User::all().flat_map(|user| Machine::ALL.map(|machine| (user, machine)))
    {
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
        let ports = [tcp.local_addr(), udp.local_addr()].map(|address| address.unwrap().port());
        let name = format!("posse-test-{}", ports[0]);
        let line = format!("python3 reach.py {} {} {name}", ports[0], ports[1]);
        let Some(rig) = commands(&[&line]) else { return };
        rig.write("reach.py", REACH_OUT);
        rig.sh("ln -s ~/socket link-to-socket");
        let by_path = UnixListener::bind(rig.path("~/socket")).unwrap();
        let by_name =
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap();
        tcp.set_nonblocking(true).unwrap();
        udp.set_nonblocking(true).unwrap();
        by_path.set_nonblocking(true).unwrap();
        by_name.set_nonblocking(true).unwrap();
        let reached = || {
            [
                tcp.accept().is_ok(),
                udp.recv(&mut [0]).is_ok(),
                by_path.accept().is_ok(),
                by_name.accept().is_ok(),
            ]
        };

        assert_eq!(in_auto(&rig, user, machine), ["tried\n"]);
        assert_eq!(reached(), [false; 4], "{user:?} on {machine:?}");
        rig.run(&["exec", "-y", "go"]).ends(0, &[]);
        assert_eq!(reached(), [true; 4]);
    }
}

#[test]
fn an_agent_cannot_reach_another_agents_processes_or_the_machines_shared_memory() {
    let memory = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
    let probe = format!(
        "kill -0 $(cat pid) || echo no signal; (exec 3<>/dev/tcp/127.0.0.1/3000) || echo no port
         ls /dev/shm/of-lead {} || echo no memory",
        memory.path().display()
    );
    let rig = Rig::new(move |seen| match (seen.task(), seen.turn()) {
        ("lead", 0) => {
            Response::call("bash", json!({"command": format!("touch /dev/shm/of-lead; {SERVE}")}))
        }
        ("lead", 1) => {
            Response::call("agents", json!({"action": "spawn", "task": "kid", "background": false}))
        }
        ("kid", 0) => {
            Response::call("bash", json!({"command": format!("exec 2>/dev/null; {probe}")}))
        }
        _ => Response::text(seen.last()),
    });
    if rig.has_namespaces() && has("python3") {
        let ran = rig.run(&["exec", "--mode", "auto", "lead"]);
        assert_has(&ran.stdout, &["\nno signal\nno port\nno memory\n"]);
    }
}

#[test]
fn a_file_that_appears_beside_a_hidden_one_can_be_read_and_the_server_can_still_be_found_and_ended()
{
    let wait = "touch waiting; until [ -e go-on ]; do sleep 0.05; done";
    let Some(rig) = commands(&[
        SERVE,
        wait,
        "readlink /proc/$(cat pid)/fd/3",
        "cat ~/new; kill $(cat pid); cat ~/.posse/auth.json",
    ]) else {
        return;
    };
    let posse = rig.command(&["exec", "--json", "--mode", "auto", "go"]).spawn().unwrap();
    eventually("the second command", || rig.path("waiting").exists());
    rig.write("~/new", "new file\n");
    rig.write("~/.posse/auth.json", "{}");
    rig.write("go-on", "");
    let said = finish(posse).results();
    assert!(said[2].starts_with("socket:"), "{said:?}");
    assert!(said[3].starts_with("new file\n[stderr]\ncat: "), "{said:?}");
    assert_has(&said[3], &["which hides", "auth.json"]);
}

/// The process `id` and its ancestors below `top`, each with its name.
fn ancestry(id: &str, top: u32) -> Vec<(Pid, String)> {
    let (mut id, mut found) = (id.trim().to_owned(), Vec::new());
    while id != top.to_string() {
        let status = fs::read_to_string(format!("/proc/{id}/status")).unwrap();
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim();
        found.push((Pid::from_raw(id.parse().unwrap()), field("Name:").to_owned()));
        id = field("PPid:").to_owned();
    }
    found
}

fn is_alive(id: Pid) -> bool {
    fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn nothing_in_a_sandbox_outlives_a_posse_that_is_killed_even_if_the_inner_watchdog_died_first() {
    for (machine, kills_watchdog) in
        [(Machine::AsItIs, false), (Machine::AsItIs, true), (Machine::Docker, true)]
    {
        let daemon = "(trap '' TERM; setsid sleep 600 & echo $! >draft); mv draft pid";
        let Some(rig) = commands(&[daemon, "touch waiting; sleep 600"]) else { return };
        let mut command = rig.command(&["exec", "--mode", "auto", "go"]);
        machine.imitate(&mut command);
        let mut posse = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        eventually("the second command", || rig.path("waiting").exists());
        let chain = ancestry(&rig.read("pid"), posse.id());
        let names: Vec<_> = chain[1..].iter().map(|(_, name)| name).collect();
        assert_eq!(names, ["posse-watchdog", "posse-sandbox", "posse-sandbox", "posse-watchdog"]);
        if kills_watchdog {
            kill(chain[1].0, Signal::SIGKILL).unwrap();
        }
        posse.kill().unwrap();
        posse.wait().unwrap();
        eventually("their end", || !chain.iter().any(|(id, _)| is_alive(*id)));
        eventually("the end of the rest", || rig.processes().is_empty());
    }
}

#[test]
fn a_timeout_ends_only_its_own_command_and_a_killed_keeper_is_replaced() {
    let keeper = "$(cut -d' ' -f4 /proc/$PPID/stat)";
    let with_timeout = |seconds: u64| {
        Rig::stepping(
            "bash",
            vec![
                json!({"command": "(setsid sleep 600 & echo $! >earlier)"}),
                json!({"command": "(setsid sleep 600 & echo $! >own); sleep 600", "timeout": seconds}),
                json!({"command": "for name in earlier own; do kill -0 $(cat $name) 2>/dev/null && echo $name; done; :"}),
                // What it leaves running makes the next command need a new watchdog.
                json!({"command": format!("kill -9 {keeper}; sleep 600 &")}),
                json!({"command": "echo again; touch ~/M"}),
            ],
        )
    };
    with_enough_time("the command starts its child", 3000, |limit_ms| {
        let rig = with_timeout(limit_ms / 1000);
        if !rig.has_namespaces() {
            return true;
        }
        let said = rig.run(&["exec", "--json", "--mode", "auto", "go"]).results();
        assert_eq!(said[2], "earlier\n");
        assert_has(&said[4], &["again\n", "Permission denied"]);
        assert_eq!(rig.processes(), []);
        fs::read(rig.path("own")).is_ok_and(|id| !id.is_empty())
    });
}

#[test]
fn a_browser_tab_opens_the_agents_server_and_then_the_users() {
    let Some(site) = Site::start() else { return };
    let calls = [
        ("window", json!({"url": site.url("/form")})),
        (
            "bash",
            json!({"command": format!("echo '<title>From inside</title>' >index.html; {SERVE}")}),
        ),
        ("window", json!({"url": "localhost:3000"})),
        ("window", json!({"url": site.url("/form")})),
    ];
    let rig = Rig::new(move |seen| match calls.get(seen.turn()) {
        Some((tool, arguments)) => Response::call(*tool, arguments.clone()),
        None => step("", &[], seen),
    });
    if !rig.has_namespaces() || !has("python3") {
        return;
    }
    site.admit(&rig);
    let mut command = rig.command(&["exec", "--json", "--mode", "auto", "--allow", "window", "go"]);
    // The browser's own socket would not fit in this folder.
    let long = rig.path(&"long".repeat(30));
    fs::create_dir(&long).unwrap();
    let said = finish(command.env("TMPDIR", Path::new(&long)).spawn().unwrap()).results();
    assert_has(&said[2], &["Page: From inside", "2 (current)"]);
    assert_has(&said[3], &["Page: Order", "This is the user's own localhost"]);
    assert!(!said[2].contains("the user's own"), "{said:?}");
    assert!(!said[3].contains("Tabs:"), "{said:?}");
}
