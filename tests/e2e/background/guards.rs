//! Who can reach a session's socket, and what cannot break it.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};

use super::*;
use crate::rig::{POSSE, finish};

/// All that the session answers to a greeting.
fn answer_to(rig: &Rig, hello: &Value) -> String {
    let mut stream = UnixStream::connect(&running_files(rig, "sock")[0]).unwrap();
    writeln!(stream, "{hello}").unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

#[test]
fn a_wrong_token_gets_nothing_and_another_version_can_only_stop() {
    let rig = Rig::new(held_work);
    let _session = detach(&rig, "exec", &["-y", "job"]);
    let mode = rig.path("~/.posse/sessions/running").metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o700);
    let address: Value =
        serde_json::from_slice(&std::fs::read(&running_files(&rig, "json")[0]).unwrap()).unwrap();
    let hello =
        |token: &Value, purpose| json!({"version": "9.9.9/9", "token": token, "purpose": purpose});
    assert_eq!(answer_to(&rig, &hello(&json!("wrong"), "stop")), "");
    assert_eq!(answer_to(&rig, &hello(&address["token"], "attach")).lines().count(), 1);
    comes_to(&rig, "working");
    answer_to(&rig, &hello(&address["token"], "stop"));
    assert_eq!(rig.ps_json()[0]["state"], "interrupted");
}

#[test]
fn a_client_names_both_versions() {
    let rig = Rig::new(held_work);
    let _session = detach(&rig, "exec", &["-y", "job"]);
    let socket = &running_files(&rig, "sock")[0];
    std::fs::rename(socket, rig.path("~/real")).unwrap();
    let later_release = UnixListener::bind(socket).unwrap();
    let client = rig.command(&["send", "s", "hello"]).spawn().unwrap();
    let (mut stream, _) = later_release.accept().unwrap();
    BufReader::new(&stream).read_line(&mut String::new()).unwrap();
    writeln!(stream, "{}", json!({"version": "9.9.9/9"})).unwrap();
    let ran = finish(client);
    std::fs::rename(rig.path("~/real"), socket).unwrap();
    ran.ends(1, &["runs posse 9.9.9/9", env!("CARGO_PKG_VERSION"), "posse stop s"]);
}

#[test]
fn a_sandboxed_command_cannot_reach_its_own_session_even_with_the_network() {
    let command = "cat ~/.posse/sessions/running/*.json; ./posse send s 'from inside'; ./posse stop s; ./posse --version";
    for has_network in [false, true] {
        let rig = Rig::calling("bash", json!({"command": command}));
        if !rig.has_sandbox() {
            return;
        }
        rig.write(
            "~/.posse/settings.json",
            json!({"sandbox": {"network": has_network}}).to_string(),
        );
        std::fs::copy(POSSE, rig.path("posse")).unwrap();
        let ran = rig.run(&["exec", "--mode", "auto", "--session-id", "s", "go"]);
        ran.ends(0, &["0 refused"]);
        let told = rig.server.requests().pop().unwrap().last().to_owned();
        assert_has(&told, &[env!("CARGO_PKG_VERSION")]);
        assert!(
            ["token", "Sent to", "Stopped s"].iter().all(|sign| !told.contains(sign)),
            "{told}"
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_long_home_and_a_replaced_binary_disturb_nothing() {
    let rig = Rig::new(|seen| match seen.turn() {
        0 => held_command("job"),
        1 => Response::call("bash", json!({"command": "echo one"})).and_call(
            "jobs",
            json!({"action": "monitor", "name": "m", "command": "echo later >monitored"}),
        ),
        _ => Response::text("Done."),
    });
    let home = rig.path(&format!("~/{}", "long".repeat(40)));
    std::fs::rename(rig.path("~/.posse"), &home).unwrap();
    rig.sh(&format!("cp {POSSE} ~/posse"));
    let run = |program: &str, arguments: &[&str]| {
        finish(rig.program(program).env("POSSE_HOME", &home).args(arguments).spawn().unwrap())
    };
    run(
        rig.path("~/posse").to_str().unwrap(),
        &["exec", "--detach", "-y", "--session-id", "s", "go"],
    )
    .ends(0, &[]);
    rig.sh("rm ~/posse; echo broken >~/posse");
    let sent = run(POSSE, &["send", "s", "hello"]);
    rig.write("job", "");
    sent.ends(0, &[]);
    run(POSSE, &["wait", "s"]).ends(0, &[]);
    assert_eq!(rig.read("monitored"), "later\n");
}
