//! What each mode lets a real command do.

#[cfg(target_os = "linux")]
mod caches;
#[cfg(target_os = "linux")]
mod hosts;
#[cfg(target_os = "linux")]
mod machines;
#[cfg(target_os = "linux")]
mod shared;

use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;

use posse_testkit::Response;
use serde_json::json;

use crate::rig::*;

/// A model that runs its task as a command, and answers with the result.
fn running() -> Rig {
    Rig::new(|seen| match (seen.turn(), seen.task().strip_prefix("escalate ")) {
        (0, Some(line)) => Response::call("bash", json!({"command": line, "escalate": true})),
        (0, None) => Response::call("bash", json!({"command": seen.task()})),
        _ => Response::text(seen.last()),
    })
}

/// Prints the name of each thing that it could do.
const PROBE: &str = r#"can() { (eval "$2") >/dev/null 2>&1 && printf '%s ' $1; }
can read 'cat ~/plain && ls ~'
can inside 'touch inside && mkdir -p a/b && mv inside a/b && rm -r a'
can temp 'echo >"$(mktemp)"'
can outside 'echo more >>~/plain'
can truncate 'truncate -s 0 ~/other'
can link 'echo more >>to-plain'
can hardlink 'ln ~/plain hard && rm hard'
can keys 'cat ~/.posse/auth.json'
can keys-by-link 'cat to-keys || cat ~/to-keys'
can sessions 'head -c1 ~/.posse/sessions/sessions.db'
can tcp 'exec 3<>/dev/tcp/127.0.0.1/PORT'
can udp 'exec 3<>/dev/udp/127.0.0.1/ECHO && echo >&3 && read -n1 -u3'
can unix "perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(Peer => qq(\$ENV{HOME}/socket)) or die'"
can signal 'kill -0 $PPID'
true"#;

/// The port of a new server that answers each datagram. Sending one proves nothing by itself.
fn udp_echo() -> u16 {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let port = socket.local_addr().unwrap().port();
    std::thread::spawn(move || {
        while let Ok((_, sender)) = socket.recv_from(&mut [0; 8]) {
            let _ = socket.send_to(b"x", sender);
        }
    });
    port
}

#[test]
fn each_mode_allows_and_stops_what_it_says_for_root_and_for_a_user() {
    const ALL: &str = "read inside temp outside truncate link hardlink keys keys-by-link sessions tcp udp unix signal";
    let nobody = nix::unistd::geteuid().is_root().then_some(Some(65534));
    for user in [None].into_iter().chain(nobody) {
        let (rig, server) = (running(), TcpListener::bind("127.0.0.1:0").unwrap());
        if !rig.has_sandbox() {
            return;
        }
        let _socket = UnixListener::bind(rig.path("~/socket")).unwrap();
        rig.write("~/.posse/auth.json", "{}");
        rig.sh("touch ~/plain ~/other; ln -s ~/plain to-plain; ln -s ~/.posse/auth.json to-keys; cp -P to-keys ~");
        rig.sh(&format!("cp '{POSSE}' ~/posse"));
        user.inspect(|id| drop(rig.sh(&format!("chown -Rh {id}:{id} .."))));
        let probe = PROBE.replace("PORT", &server.local_addr().unwrap().port().to_string());
        let probe = probe.replace("ECHO", &udp_echo().to_string());
        let can = |flags: &str| {
            let mut command = rig.program("env");
            command.arg(rig.path("~/posse")).arg("exec").args(flags.split(' ')).arg(&probe);
            user.inspect(|&id| _ = command.uid(id).gid(id));
            finish(command.spawn().unwrap()).ends(0, &[]).stdout.trim().to_owned()
        };
        assert_eq!(can("--mode auto"), "read inside temp");
        assert_eq!(can("--mode auto --allow bash"), "read inside temp");
        assert_eq!(can("--mode plan --allow bash"), "read temp");
        assert_eq!(can("-y --agent Explore"), "read temp");
        assert_eq!(can("--allow bash"), ALL);
        assert_eq!(can("-y"), ALL);
        assert!(can("--mode default").starts_with("Refused"));

        rig.write(
            "~/.posse/settings.json",
            r#"{"sandbox": {"network": true, "writable": ["~/other"]}}"#,
        );
        assert_eq!(can("--mode auto"), "read inside temp truncate tcp udp");
        assert_eq!(can("--mode plan"), "read temp");
    }
}

#[test]
fn a_stopped_command_says_so_and_only_a_person_lets_it_out() {
    let rig = running();
    if !rig.has_sandbox() {
        return;
    }
    let says = |mode, task| rig.run(&["exec", "--mode", mode, "--allow", "bash", task]).stdout;
    assert!(says("auto", "touch ~/M").contains("`escalate: true`"));
    let piped = says("auto", "touch ~/M 2>&1 | cat");
    assert_has(&piped, &["may have blocked /", "/M; ", "`sandbox.writable`"]);
    assert!(
        says("auto", "escalate touch ~/M")
            .contains("outside the sandbox. The user can allow that with `-y`")
    );
    assert!(says("plan", "escalate touch ~/M").contains("you are read-only"));
    assert!(!rig.path("~/M").exists());

    let tty =
        crate::pty::Tty::start(&rig.command(&["--mode", "auto", "escalate touch ~/M"]), 90, 24);
    tty.answer("Run this command outside the sandbox?", "1").sees("No output");
    assert!(rig.path("~/M").exists());
}

#[test]
fn where_the_home_cannot_be_hidden_commands_ask_and_doctor_says_why() {
    let rig = running();
    let ran = rig.run(&["exec", "-C", "../user", "--mode", "auto", "--allow", "bash", "touch M"]);
    assert!(ran.ends(0, &["there is no sandbox"]).stdout.starts_with("Refused"), "{ran:?}");
    assert!(!rig.path("~/M").exists());
    assert!(rig.run(&["doctor", "-C", "../user"]).stdout.contains("commands ask in `auto`"));
}

#[test]
fn a_monitor_and_a_child_are_confined_too_and_auto_guards_git() {
    let rig = Rig::new(|seen| {
        let edit = |path| json!({"path": path, "old_string": "", "new_string": "x"});
        match (seen.task(), seen.turn()) {
            ("lead", 0) => {
                Response::call("jobs", json!({"action": "monitor", "command": "touch watched ~/M"}))
                    .and_call("agents", spawn("kid"))
            }
            ("kid", 0) => ["edited", ".git/hooks/M", ".posse/M"].into_iter().fold(
                Response::call("bash", json!({"command": "touch made ~/M"})),
                |reply, path| reply.and_call("edit", edit(path)),
            ),
            _ => Response::text("done"),
        }
    });
    if !rig.has_sandbox() {
        return;
    }
    let made = || {
        ["watched", "made", "edited", "~/M", ".git/hooks/M", ".posse/M"]
            .map(|name| rig.path(name).exists())
    };
    rig.run(&["exec", "--mode", "plan", "lead"]).ends(0, &[]);
    assert_eq!(made(), [false; 6]);
    rig.run(&["exec", "--mode", "auto", "lead"]).ends(0, &["2 refused calls"]);
    assert_eq!(made(), [true, true, true, false, false, false]);
}

#[test]
fn cargo_test_and_git_commit_work_unasked_in_auto() {
    let rig = running();
    if !rig.has_sandbox() {
        return;
    }
    rig.write(
        "app/Cargo.toml",
        "[package]\nname = \"app\"\nversion = \"0.1.0\"\nedition = \"2021\"\n",
    );
    rig.write(
        "app/src/lib.rs",
        "/// ```\n/// app::one();\n/// ```\npub fn one() {}\n#[test]\nfn it_runs() { one() }\n",
    );
    rig.sh("git init -q; echo target >.gitignore");
    let tools = std::path::Path::new(env!("CARGO")).parent().unwrap().display();
    let mut command = rig.command(&["exec", "-C", "app", "--mode", "auto", "--strict"]);
    command
        .arg("cargo test --offline && git add . && git commit -m Work")
        .env("PATH", format!("{tools}:/usr/bin:/bin"));
    let ran = finish(command.spawn().unwrap());
    assert_eq!(ran.ends(0, &[]).stdout.matches("ok. 1 passed").count(), 2, "{ran:?}");
    assert!(!ran.stdout.contains("sandbox"), "{ran:?}");
    assert_eq!(rig.sh("git log --format=%s"), "Work\n");
}
