//! A detached `exec` or `map`.

use super::*;
use crate::rig::{finish, spawn};

#[test]
fn wait_prints_what_the_foreground_would_have_while_it_runs_and_afterwards() {
    let arguments =
        ["-y", "-j1", "--isolate", "--check", "test {item} != bad", "{item}", "good", "bad"];
    let start = || {
        let rig = Rig::new(|seen| match seen.turn() {
            0 => Response::call(
                "bash",
                json!({"command": "until test -e ~/go; do sleep 0.01; done"}),
            ),
            _ => Response::text("Done.").usage(10, 10),
        });
        rig.sh("git init -q; git commit -q --allow-empty -m First");
        rig
    };
    let foreground = start();
    foreground.write("~/go", "");
    let expected = foreground.run(&[&["map", "--session-id", "s"], &arguments[..]].concat());

    let rig = start();
    notifying(&rig, json!({}));
    let _session = detach(&rig, "map", &arguments);
    eventually("the map is listed with its items", || {
        let line = &rig.ps_json()[0];
        line["state"] == "working" && line["progress"]["total"] == 2
    });
    let early = rig.command(&["wait", "s"]).spawn().unwrap();
    rig.write("~/go", "");
    for waited in [finish(early), rig.run(&["wait", "last"])] {
        assert_eq!(
            waited.ends(1, &["1 passed and 1 failed", "-y --resume s --retry-failed"]).stdout,
            expected.stdout
        );
    }
    let events = rig.run(&["wait", "s", "--json"]).events();
    assert_eq!(events.iter().filter(|event| event["type"] == "map:item").count(), 2);
    leaves_nothing(&rig);
    assert_eq!(rig.read("notified"), "s ended\n");
    assert_eq!(rig.ps_json(), [] as [Value; 0]);
}

#[test]
fn every_event_of_a_delegation_with_a_monitor_is_the_same_when_waited_for() {
    let script = |seen: &Seen| match (seen.task(), seen.turn()) {
        ("lead", 0) => Response::call(
            "agents",
            json!({"action": "spawn", "name": "w", "task": "w", "background": false}),
        ),
        ("lead", 1) => Response::call(
            "jobs",
            json!({"action": "monitor", "name": "m", "command": "echo seen"}),
        ),
        _ => Response::text("Done."),
    };
    let kinds = |events: Vec<Value>| {
        let shape = |event: &Value| {
            format!("{} {:?}", event["type"], Vec::from_iter(event.as_object().unwrap().keys()))
        };
        events.iter().map(shape).collect::<std::collections::BTreeSet<_>>()
    };
    let expected = kinds(Rig::new(script).run(&["exec", "-y", "--json", "lead"]).events());
    assert!(expected.iter().any(|kind| kind.contains("jobs:ended")), "{expected:?}");
    let rig = Rig::new(script);
    let _session = detach(&rig, "exec", &["-y", "lead"]);
    assert_eq!(kinds(rig.run(&["wait", "s", "--json"]).ends(0, &[]).events()), expected);
}

#[test]
fn what_fails_at_the_start_fails_in_the_foreground_with_its_code() {
    let rig = Rig::new(held_work);
    rig.sh("git init -q; git commit -q --allow-empty -m First");
    for (arguments, cause) in [
        (&["exec", "--detach", "-m", "nothing/known", "go"][..], "nothing"),
        (&["exec", "--detach", "--resume", "unknown"], "no session"),
        (&["exec", "--ask", "go"], "--detach"),
        (&["map", "--detach", "-y", "--final-check", "false", "{item}", "one"], "final check"),
    ] {
        assert_eq!(rig.run(arguments).ends(2, &[cause]).stdout, "");
    }
    leaves_nothing(&rig);
}

#[test]
fn stop_returns_when_all_is_gone_and_a_detached_resume_finishes_the_task() {
    let rig = Rig::new(held_work);
    let _first = detach(&rig, "exec", &["-y", "job"]);
    begun(&rig, "job");
    rig.run(&["exec", "--detach", "--resume", "s"]).ends(2, &["in use"]);
    rig.run(&["stop", "s"]).ends(0, &[]);
    assert!(rig.processes().iter().all(|(_, line)| !line.contains("until test")));
    rig.run(&["wait", "s"]).ends(143, &["The task is kept"]);
    let line = &rig.ps_json()[0];
    assert_eq!(
        (&line["state"], &line["resume"]),
        (&json!("interrupted"), &json!("posse exec -y --resume s"))
    );
    rig.run(&["send", "s", "hello"]).ends(1, &["not running"]);
    assert_has(&rig.run(&["stop", "s"]).ends(0, &[]).stdout, &["not running"]);

    let _second = detach(&rig, "exec", &["-y", "--resume", "s"]);
    assert_eq!(rig.run(&["wait", "s"]).ends(0, &[]).stdout, "Did job.\n");
}

#[test]
fn a_run_in_the_foreground_is_listed_steered_and_stopped_too() {
    let rig = Rig::new(|seen| match (seen.task(), seen.turn()) {
        ("lead", 0) => Response::call("agents", spawn("child"))
            .and_call("agents", json!({"action": "wait", "all": true})),
        ("child", 0) => held_command("child"),
        _ => held_command("steered"),
    });
    let run = rig.command(&["exec", "-y", "--session-id", "s", "lead"]).spawn().unwrap();
    let _session = Detached(&rig);
    begun(&rig, "child");
    assert_has(&rig.ps(&[]), &["working", "2 agents with a task", "project"]);
    rig.run(&["send", "s", "--agent", "child", "use tabs"]).ends(0, &[]);
    rig.run(&["send", "s", "--agent", "nobody", "x"]).ends(2, &["no agent or item `nobody`"]);
    rig.run(&["wait", "s"]).ends(2, &["not started with --detach"]);
    rig.write("child", "");
    rig.server.wait_for(|all| {
        all.iter().any(|seen| seen.task() == "child" && seen.text().contains("use tabs"))
    });
    rig.run(&["stop", "s"]).ends(0, &[]);
    finish(run).ends(143, &[]);
}

#[test]
fn a_map_has_no_main_agent_to_send_to_but_its_items_take_messages() {
    let rig = Rig::new(held_work);
    let _session = detach(&rig, "map", &["-y", "{item}", "one"]);
    begun(&rig, "one");
    rig.run(&["send", "s", "hello"]).ends(1, &["is a map"]);
    rig.run(&["send", "s", "--agent", "one", "use tabs"]).ends(0, &[]);
    rig.write("one", "");
    rig.run(&["wait", "s"]).ends(0, &[]);
    assert_has(&rig.server.requests().pop().unwrap().text(), &["use tabs"]);
}

#[test]
fn an_outage_shows_as_waiting_and_a_suspension_notifies() {
    let rig = Rig::new(|seen| match seen.turn() {
        0 => Response::call("bash", json!({"command": "true"})),
        _ => Response::status(503, "down"),
    });
    notifying(&rig, json!({}));
    let first = detach(&rig, "exec", &["-y", "go"]);
    comes_to(&rig, "waiting");
    drop(first);
    notifying(&rig, json!({"retry": {"attempts": 1}}));
    let _second = detach(&rig, "exec", &["-y", "--resume", "s"]);
    rig.run(&["wait", "s"]).ends(1, &["The task is kept"]);
    leaves_nothing(&rig);
    assert_eq!(rig.read("notified"), "s suspended\n");
}

#[test]
fn without_ask_a_detached_run_refuses() {
    let rig = Rig::new(held_work);
    let _session = detach(&rig, "exec", &["--strict", "job"]);
    rig.run(&["wait", "s"]).ends(1, &["1 refused call"]);
}

#[test]
fn the_last_notify_finds_the_run_over_and_no_pipe_of_the_caller_stays_open() {
    let rig = Rig::new(held_work);
    let posse = crate::rig::POSSE;
    let notify = format!("{posse} send s more 2>told; {posse} wait s >>told; echo $? >>told");
    rig.write("~/.posse/settings.json", json!({"notify": notify}).to_string());
    let _session = Detached(&rig);
    assert_eq!(rig.sh(&format!("{posse} exec --detach -y --session-id s job 3>&1 | cat")), "s\n");
    rig.write("job", "");
    leaves_nothing(&rig);
    assert_has(&rig.read("told"), &["not running", "Did job.\n0\n"]);
}

#[test]
fn two_stops_both_wait_for_a_command_that_ignores_term() {
    let command = "trap '' TERM; echo >job.began; until test -e never; do sleep 0.01; done";
    let rig = Rig::calling("bash", json!({"command": command}));
    let _session = detach(&rig, "exec", &["-y", "job"]);
    begun(&rig, "job");
    let first = rig.command(&["stop", "s"]).spawn().unwrap();
    std::thread::sleep(std::time::Duration::from_millis(100));
    rig.run(&["stop", "s"]).ends(0, &[]);
    finish(first).ends(0, &[]);
    assert!(rig.processes().iter().all(|(_, line)| !line.contains("until test")));
    rig.run(&["wait", "s"]).ends(143, &[]);
}

#[test]
fn wait_gives_the_time_left_only_for_progress_that_it_has_seen_live() {
    let rig = Rig::new(held_work);
    let _session = detach(&rig, "map", &["-y", "-j1", "{item}", "earlier", "later"]);
    rig.write("earlier", "");
    begun(&rig, "later");
    // A session logs its events in order, but maybe only after it has acted on them.
    let log = || rig.sh("find ~/.posse/sessions/artifacts -type f -exec cat {} +");
    eventually("the first item is in the log", || log().contains("later.began"));
    let printed = std::fs::File::create(rig.path("printed")).unwrap();
    let mut waiting = rig.command(&["wait", "s"]).stderr(printed).spawn().unwrap();
    eventually("it has caught up", || rig.read("printed").contains("1/2 passed"));
    rig.write("later", "");
    assert!(waiting.wait().unwrap().success());
    let printed = rig.read("printed");
    let lines = printed.lines().filter(|line| line.contains("/2 passed"));
    let has_time_left: Vec<_> = lines.map(|line| line.ends_with(" s left")).collect();
    assert_eq!(has_time_left, [false, true], "{printed}");
}
