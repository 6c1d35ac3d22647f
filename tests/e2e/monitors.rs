use posse_testkit::Response;
use serde_json::{Value, json};

use crate::rig::{Rig, with_enough_time};

/// What a main agent that starts this monitor, and then only waits, has been told at the end.
fn told(mut call: Value, settings: &str) -> String {
    call["action"] = json!("monitor");
    let rig = Rig::new(move |seen| match seen.turn() {
        0 => Response::call("jobs", call.clone()),
        _ => Response::text("waiting"),
    });
    rig.write("~/.posse/settings.json", settings);
    let ran = rig.run(&["exec", "-y", "--json", "watch"]);
    let ends = ran.ends(0, &[]).events().into_iter().filter(|event| event["type"] == "jobs:ended");
    assert_eq!(ends.count(), 1);
    let stored = std::fs::read_dir(rig.path("~/.posse/sessions")).unwrap();
    assert!(stored.map(|file| file.unwrap().metadata().unwrap().len()).sum::<u64>() < 2 << 20);
    let last = rig.server.requests().pop().unwrap();
    assert!(!last.body["tools"].to_string().contains("cron"), "exec offers no schedules");
    last.text()
}

#[test]
fn a_flood_stays_bounded_and_says_what_was_dropped() {
    let text = told(
        json!({"command": "yes | head -n 2000000; head -c 100000000 /dev/zero | tr '\\0' x"}),
        "",
    );
    let number = |text: &str| text.split(' ').next().unwrap().parse::<usize>().unwrap();
    let dropped: usize = text.split("[Dropped: ").skip(1).map(number).sum();
    assert_eq!(dropped + text.lines().filter(|line| *line == "y").count(), 2_000_000);
    let (kept, rest) =
        text.lines().find(|line| line.starts_with("xx")).unwrap().split_once(" [").unwrap();
    assert_eq!(kept.len() + number(rest), 100_000_000);
    assert!(text.split("<monitor").all(|batch| batch.len() < 8192));
}

#[test]
fn a_loop_that_calls_a_missing_program_does_not_look_quiet() {
    with_enough_time("the shell's complaint is told", 2000, |limit_ms| {
        let command = "while :; do nosuch71; sleep 0.3; done";
        let text = told(json!({"command": command, "timeout_ms": limit_ms}), "");
        assert!(text.contains("event=\"deadline\""), "{text}");
        text.contains("nosuch71: command not found")
    });
}

#[test]
fn the_settings_raise_the_longest_deadline() {
    let call = json!({"command": "true", "timeout_ms": 99_000_000});
    assert!(told(call.clone(), "").contains("for 600 s at most"));
    assert!(told(call, r#"{"monitorMaxMinutes": 120}"#).contains("for 7200 s at most"));
}
