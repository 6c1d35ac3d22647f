use std::process::Child;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use posse_testkit::{Latch, Response};
use serde_json::json;

use crate::rig::{POSSE, Rig, eventually, finish};

const RESUME: [&str; 3] = ["exec", "--resume", "last"];

fn kill(mut child: Child) {
    child.kill().unwrap();
    child.wait().unwrap();
}

#[test]
fn of_three_calls_each_gets_one_result_and_none_runs_twice() {
    let rig = Rig::new(|seen| match seen.turn() {
        0 => ["echo 1 >> log", "echo 2 >> log; sleep 600", "echo 3 >> log"]
            .iter()
            .fold(Response::text(""), |reply, line| {
                reply.and_call("bash", json!({"command": line}))
            }),
        _ => Response::text(seen.since_reply()),
    });
    let child = rig.command(&["exec", "-y", "go"]).spawn().unwrap();
    eventually("the second runs", || rig.path("log").exists() && rig.read("log") == "1\n2\n");
    kill(child);
    let ran = rig.run(&[&RESUME[..], &["-y"]].concat());
    let unknown: Vec<_> = ran
        .ends(0, &[])
        .stdout
        .lines()
        .filter(|l| !l.is_empty())
        .map(|l| l.contains("unknown"))
        .collect();
    assert_eq!((unknown, rig.read("log")), (vec![false, true, false], "1\n2\n3\n".into()));
    assert_eq!(
        (rig.run(&RESUME).ends(0, &[]).stdout.clone(), rig.server.requests().len()),
        (ran.stdout, 2)
    );
}

#[test]
fn a_session_has_one_writer_whose_lock_dies_with_it() {
    let latch = Latch::new();
    let held = latch.clone();
    let rig = Rig::new(move |_| Response::text("through").held_until(&held));
    let child = rig.command(&["exec", "--session-id", "one", "go"]).spawn().unwrap();
    rig.server.wait_for(|requests| requests.len() == 1);
    for arguments in
        [&RESUME[..], &["sessions", "delete", "one"], &["exec", "--session-id", "one", "go"]]
    {
        rig.run(arguments).ends(2, &["`one` is in use"]);
    }
    kill(child);
    latch.open();
    assert_eq!(rig.run(&RESUME).ends(0, &["posse exec --resume one"]).stdout, "through\n");
    rig.run(&["exec", "--session-id", "one", "go"]).ends(2, &["`one` already"]);
}

#[test]
fn what_restricts_comes_back_and_what_loosens_does_not() {
    for (first, again, writes) in [
        (&["--mode", "plan"][..], &["--allow", "edit"][..], false),
        (&["--mode", "plan"], &["-y"], true),
        (&["--deny", "edit(M)"], &["-y"], false),
        (&["--agent", "Plan"], &["-y"], false),
        (&["-y"], &[], false),
        (&["--allow", "edit"], &[], false),
    ] {
        let rig = Rig::new(|seen| match seen.last() {
            "write" => {
                Response::call("edit", json!({"path": "M", "old_string": "", "new_string": "x"}))
            }
            _ => Response::text("ok"),
        });
        rig.run(&[&["exec", "go"], first].concat()).ends(0, &[]);
        rig.run(&[&RESUME[..], &["write"], again].concat()).ends(0, &[]);
        assert_eq!(rig.path("M").exists(), writes, "{first:?} {again:?}");
    }
}

#[test]
fn a_mode_that_is_stricter_than_the_settings_comes_back() {
    let rig = Rig::new(|seen| match seen.last() {
        "touch" => Response::call("bash", json!({"command": "touch M"})),
        _ => Response::text("ok"),
    });
    rig.write("~/.posse/settings.json", r#"{"mode": "bypass"}"#);
    rig.run(&["exec", "--mode", "default", "--allow", "edit(a b)", "go"])
        .ends(0, &["posse exec --allow 'edit(a b)' --resume"]);
    rig.run(&[&RESUME[..], &["touch"]].concat())
        .ends(0, &["ran with --allow 'edit(a b)'", "1 refused"]);
    assert!(!rig.path("M").exists());
}

#[test]
fn a_resume_from_elsewhere_begins_its_request_as_the_last_one_began() {
    let rig = Rig::new(|_| Response::text("ok"));
    rig.write("../other/file", "");
    rig.run(&["exec", "--session-id", "s", "-m", "mock/second", "--toolset", "pi", "go"])
        .ends(0, &[]);
    let mut elsewhere = rig.command(&["exec", "--resume", "s", "more"]);
    finish(elsewhere.current_dir(rig.path("../other")).spawn().unwrap()).ends(0, &[]);
    let [first, second] = &rig.server.requests()[..] else { panic!() };
    assert_eq!(
        (&*second.model, &second.system, &second.body["tools"]),
        ("second", &first.system, &first.body["tools"])
    );
    assert!(second.messages.starts_with(&first.messages));
    rig.run(&[&RESUME[..], &["-C", "../other"]].concat()).ends(2, &["no session in", "\n  s  go"]);
}

#[test]
fn an_outage_suspends_the_run() {
    let is_down = Arc::new(AtomicBool::new(true));
    let down = is_down.clone();
    let rig = Rig::new(move |_| match down.load(Ordering::Relaxed) {
        true => Response::status(429, r#"{"error": {"code": "insufficient_quota"}}"#),
        false => Response::text("back"),
    });
    rig.run(&["exec", "go"]).ends(1, &["The task is kept", "to resume: posse exec --resume "]);
    is_down.store(false, Ordering::Relaxed);
    assert_eq!(rig.run(&RESUME).ends(0, &[]).stdout, "back\n");
}

#[test]
fn a_full_disk_stops_the_run_until_there_is_room() {
    let rig = Rig::new(|seen| match seen.turn() {
        turn @ 0..20 => Response::text("x".repeat(20_000))
            .and_call("bash", json!({"command": format!("echo {turn} >> log")})),
        _ => Response::text("through"),
    });
    // To SQLite, a limit on the size of files is as good as a full disk.
    let limited = "trap '' XFSZ; ulimit -f 300; exec \"$0\" exec -y go";
    finish(rig.program("bash").args(["-c", limited, POSSE]).spawn().unwrap())
        .ends(1, &["the disk has room"]);
    assert!((1..20).contains(&rig.read("log").lines().count()));
    assert_eq!(rig.run(&[&RESUME[..], &["-y"]].concat()).ends(0, &[]).stdout, "through\n");
    assert_eq!(rig.read("log"), (0..20).map(|turn| format!("{turn}\n")).collect::<String>());
}

#[test]
fn each_budget_ends_a_run_with_code_three() {
    for (flag, value, cause) in [
        ("--budget", "$0.05", "budget of $0.05"),
        ("--token-budget", "20000", "budget of 20000 tokens"),
        ("--timeout", "300ms", "time limit of 300ms"),
    ] {
        let rig = Rig::new(|seen| {
            Response::call("read", json!({"path": seen.turn().to_string()})).usage(2000, 256)
        });
        rig.run(&["exec", "--budget", "1", "go"]).ends(2, &["price of mock/coder is unknown"]);
        let mut models = rig.server.models_json();
        models["providers"]["mock"]["models"][0]["cost"] = json!({"input": 3, "output": 15});
        rig.write("~/.posse/models.json", models.to_string());
        let ran = rig.run(&["exec", "--json", flag, value, "go"]);
        assert_eq!(ran.ends(3, &[cause]).completed()["status"], "limit");
    }
    let rig = Rig::new(|_| Response::text("ok"));
    for bad in
        ["--budget=NaN", "--budget=0", "--timeout=90", "--token-budget=0", "--session-id=../x"]
    {
        rig.run(&["exec", bad, "go"]).ends(2, &[]);
    }
}
