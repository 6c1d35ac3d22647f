use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use posse::State;
use posse_store::Store;
use posse_testkit::{Latch, Response};
use serde_json::json;

use crate::rig::{Rig, finish, spawn};

fn modules() -> impl Iterator<Item = String> {
    (0..10).map(|number| format!("module{number}"))
}

fn git(rig: &Rig, arguments: &str) -> String {
    let identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"];
    let git = rig.program("git").args(identity).args(arguments.split(' ')).spawn().unwrap();
    finish(git).ends(0, &[]).stdout.clone()
}

#[test]
fn ten_sub_agents_work_in_a_repository_four_at_a_time_and_report_once() {
    let (at_work, four_at_work) = (AtomicUsize::new(0), Latch::new());
    let rig = Rig::new(move |seen| match (seen.task(), seen.turn()) {
        ("Upgrade", 0) => {
            modules().fold(Response::text(""), |reply, name| reply.and_call("agents", spawn(&name)))
        }
        ("Upgrade", _) => {
            Response::text(format!("{} results", seen.text().matches("<agent_result ").count()))
        }
        (name, 0) => {
            match at_work.fetch_add(1, SeqCst) + 1 {
                ..4 => {}
                4 => four_at_work.open(),
                _ => panic!("more than four at once"),
            }
            Response::call("read", json!({"path": name})).held_until(&four_at_work)
        }
        (name, 1) => {
            let (_, line) = seen.last().split_once('\t').unwrap();
            let change = |path, old: &str, new: &str| json!({"path": path, "old_string": old, "new_string": new});
            Response::call("edit", change(name, line, &line.replace("v1", "v2"))).and_call(
                "edit",
                change("plan.txt", &format!("[ ] {name}"), &format!("[x] {name}")),
            )
        }
        (name, 2) => {
            Response::call("bash", json!({"command": format!("git diff --numstat {name}")}))
        }
        _ => {
            at_work.fetch_sub(1, SeqCst);
            Response::text(seen.last())
        }
    });
    modules().for_each(|name| rig.write(&name, format!("{name} is at v1\n")));
    let list = |mark| modules().map(|name| format!("[{mark}] {name}\n")).collect::<String>();
    rig.write("plan.txt", list(' '));
    for arguments in ["init -q", "add .", "commit -qm first"] {
        git(&rig, arguments);
    }

    let ran =
        rig.run(&["exec", "--json", "--allow", "edit", "--allow", "bash(git diff *)", "Upgrade"]);

    ran.ends(0, &["10 agents, 0 refused calls"]);
    assert_eq!(rig.server.refusals(), [""; 0]);
    assert_eq!(ran.completed()["answer"], "10 results");
    assert_eq!(rig.read("plan.txt"), list('x'));
    let told = rig.server.requests().pop().unwrap().text();
    for name in modules() {
        assert_eq!(rig.read(&name), format!("{name} is at v2\n"));
        assert_eq!(told.matches(&format!("1\t1\t{name}")).count(), 1, "{told}");
    }
    assert_eq!(git(&rig, "status --porcelain").lines().count(), 11);

    let events = ran.events();
    let started = events.iter().filter(|event| event["type"] == "subagents:started");
    assert!(started.map(|event| event["name"].as_str().unwrap()).eq(modules()));
    let store = Store::open(&rig.path("~/.posse/sessions")).unwrap();
    let entries = store
        .entries(&store.find(events[0]["session"].as_str().unwrap(), &rig.path("")).unwrap())
        .unwrap();
    assert_eq!(json!(State::replay(&entries).unwrap().usage()), ran.completed()["usage"]);
}

#[test]
fn the_projects_limits_override_the_users_key_by_key() {
    let rig = Rig::new(|_| Response::text("ok"));
    rig.write("~/.pi/agent/subagents.json", r#"{"maxConcurrent": 9, "graceTurns": 2}"#);
    rig.write(
        ".pi/subagents.json",
        "\u{feff}{\r\n  // fewer here\r\n  \"maxConcurrent\": 1,\r\n}\r\n",
    );
    assert_eq!(
        rig.run(&["exec", "--json", "hi"]).events()[1]["settings"],
        json!({"maxConcurrent": 1, "maxOpen": 64, "defaultMaxTurns": 0, "graceTurns": 2})
    );
}

#[test]
fn a_failed_sub_agent_is_counted_and_fails_a_strict_run() {
    let rig = Rig::new(|seen| match (seen.task(), seen.turn()) {
        ("lead", 0) => Response::call("agents", spawn("child")),
        ("lead", _) => Response::text("went on"),
        _ => Response::status(400, r#"{"error": {"message": "not today"}}"#),
    });
    rig.run(&["exec", "lead"]).ends(0, &["[child] error", "not today", "1 agent (1 failed)"]);
    let strict =
        rig.run(&["exec", "--strict", "--json", "lead"]).ends(1, &["--strict"]).completed();
    assert_eq!((&strict["agents_failed"], &strict["answer"]), (&json!(1), &json!("went on")));
}

#[cfg(target_os = "linux")]
#[test]
fn memory_levels_off_however_much_the_children_say() {
    let rig = Rig::new(|seen| match (seen.task(), seen.turn()) {
        ("lead", round @ 0..16) if round % 2 == 0 => (0..8)
            .fold(Response::text(""), |reply, _| reply.and_call("agents", spawn("child")))
            .and_call("agents", json!({"action": "wait", "all": true, "timeout_ms": 600_000})),
        ("lead", 0..16) => {
            // The command's parent is a watchdog, and the watchdog's is posse.
            let posse = "$(awk '/^PPid/ {print $2}' /proc/$PPID/status)";
            let peak = format!("awk '/^VmHWM/ {{print $2}}' /proc/{posse}/status >>peaks");
            Response::call("bash", json!({"command": peak}))
        }
        ("lead", _) => Response::text("done"),
        _ => Response::text("x".repeat(1 << 20)),
    });
    rig.run(&["exec", "-y", "lead"]).ends(0, &["64 agents, "]);
    let peaks: Vec<u64> = rig.read("peaks").lines().map(|kib| kib.parse().unwrap()).collect();
    // The last 48 children said 48 MiB.
    assert!(peaks[7] - peaks[1] < 24 << 10, "{peaks:?}");
}
