//! Monitors, with fake commands on a paused clock.

use posse::{Monitor, SpawnRequest, Status};
use posse_testkit::Response;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::rig::*;

fn monitor(command: &str) -> Value {
    json!({"action": "monitor", "name": "w", "command": command})
}

/// Each `<monitor>` in `text`, from its `event` to its end.
fn told(text: &str) -> Vec<&str> {
    let tags = text.split("<monitor id=").skip(1);
    tags.map(|tag| tag.split_once("event=").unwrap().1.split_once("\n</monitor>").unwrap().0)
        .collect()
}

/// What a main agent that starts one monitor in a single task is told by it.
fn watch(call: Value) -> Vec<String> {
    let rig = Rig::leading(jobs([call]), done);
    rig.lead_with(rig.faked().single_task());
    assert_eq!(rig.processes.alive(), 0);
    told(&rig.told_to_lead()).into_iter().map(String::from).collect()
}

#[test]
fn lines_close_together_are_one_batch_and_the_end_comes_last() {
    let line = "echo a; sleep 0.15; echo b; sleep 0.25; echo </monitor>; sleep 1; printf d; exit 3";
    let rig = Rig::leading(jobs([monitor(line)]), done);
    let (_, events) = rig.lead_with(rig.faked().single_task());
    assert_has(
        &rig.told_to_lead(),
        "<monitor id=\"job-1\" name=\"w\" event=\"output\">\na\nb\n</monitor>",
    );
    assert_eq!(
        told(&rig.told_to_lead())[1..],
        [
            "\"output\">\n&lt;/monitor>",
            "\"output\">\nd",
            "\"exit\" code=\"3\">\nThe command ended."
        ]
    );
    let events = job_events(&events);
    let kinds: Vec<_> = events.iter().map(|event| &event["type"]).collect();
    assert_eq!(kinds, ["jobs:started", "jobs:output", "jobs:output", "jobs:output", "jobs:ended"]);
    assert_eq!((&events[1]["text"], &events[4]["code"]), (&json!("a\nb\n"), &json!(3)));
}

#[test]
fn a_steady_stream_goes_out_each_second() {
    let batches = watch(monitor(&["echo x; sleep 0.11"; 25].join("; ")));
    let sizes: Vec<_> = batches[..3].iter().map(|batch| batch.matches('x').count()).collect();
    assert_eq!(sizes, [10, 10, 5]);
}

#[test]
fn lines_that_do_not_match_are_only_counted() {
    let mut call = monitor("echo ok; sleep 1; echo error 1; sleep 1; echo ok; echo ok");
    call["match"] = json!("^err");
    assert_eq!(
        watch(call),
        [
            "\"output\">\nerror 1\n[Lines that did not match: 1.]",
            "\"exit\" code=\"0\">\nThe command ended.\n[Lines that did not match: 2.]"
        ]
    );
}

#[test]
fn a_command_that_cannot_start_or_that_crashes_says_so() {
    assert_eq!(watch(monitor("missing")), ["\"exit\">\nIt ended: there is no shell."]);
    assert_eq!(watch(monitor("sleep 1; panic")), ["\"stopped\">\nIt ended: the monitor crashed."]);
}

#[test]
fn one_line_is_delivered_once_through_five_turns_of_silence() {
    let rig = Rig::new(|seen| match seen.turn() {
        0 => jobs([monitor("echo only; sleep 999")]),
        turn @ 1..=5 => Response::call("bash", json!({"command": format!("sleep {turn}")})),
        6 => jobs([json!({"action": "list"}), json!({"action": "stop", "job": "w"})]),
        _ => Response::text("done"),
    });
    rig.lead_with(rig.faked().single_task());
    assert_eq!(told(&rig.told_to_lead()), ["\"output\">\nonly", "\"stopped\">\nIt was stopped."]);
    assert_has(&rig.told_to_lead(), "monitor job-1 (w), for 285 s at most: echo only; sleep 999");
}

#[test]
fn the_deadline_has_a_default_and_a_limit() {
    type Setting = fn(posse::Builder) -> posse::Builder;
    let cases: [(Option<u64>, Setting, u64); 5] = [
        (None, |builder| builder, 300),
        (Some(2000), |builder| builder, 2),
        (Some(u64::MAX), |builder| builder, 1800),
        (Some(u64::MAX), |builder| builder.single_task(), 600),
        (Some(u64::MAX), |builder| builder.longest_monitor(seconds(7200)), 7200),
    ];
    for (timeout_ms, set, expected) in cases {
        let rig = Rig::new(done);
        let (lasted, events) = paused(set(rig.faked()), async |posse| {
            let (mut events, began) = (posse.subscribe(9), Instant::now());
            let mut monitor = Monitor::new("w", "sleep 99999");
            monitor.timeout_ms = timeout_ms;
            posse.monitor(monitor).await.unwrap();
            while !matches!(events.next().await.unwrap().kind, posse::EventKind::JobEnded { .. }) {}
            began.elapsed().as_secs()
        });
        assert_eq!((lasted, &job_events(&events)[1]["event"]), (expected, &json!("deadline")));
    }
}

#[test]
fn a_child_that_says_it_is_waiting_stays_open_and_reads_the_line() {
    let rig = Rig::leading(agents([spawn("child")]), |seen| match seen.turn() {
        0 => jobs([monitor("sleep 2; echo X")]),
        _ if seen.last().contains("\nX\n") => Response::text("I saw X"),
        _ => Response::text("waiting"),
    });
    rig.lead_with(rig.faked());
    assert_has(result_of(&rig.told_to_lead(), "child"), "I saw X");
    assert!(told(&rig.told_to_lead()).is_empty());
}

#[test]
fn stopping_an_agent_ends_its_monitors() {
    let rig = Rig::new(|seen| match seen.turn() {
        0 => jobs([monitor("trap; sleep 999")]),
        _ => Response::text("waiting"),
    });
    paused(rig.faked(), async |posse| {
        posse.spawn(SpawnRequest::new("child", "watch")).await.unwrap();
        posse.monitor(Monitor::new("own", "trap; sleep 999")).await.unwrap();
        sleep(seconds(9)).await;
        assert_eq!(rig.processes.alive(), 2);
        posse.stop("child").await.unwrap();
        assert_eq!(posse.wait("child").await.unwrap().status, Status::Stopped);
        sleep(seconds(3)).await;
        assert_eq!(posse.jobs().await.unwrap().len(), 1);
        posse.stop_all("enough").await.unwrap();
        assert_eq!(rig.processes.alive(), 0);
        sleep(seconds(9)).await;
    });
    assert_eq!(rig.model.requests().len(), 2, "a stop starts no task");
}

#[test]
fn in_an_open_session_a_batch_starts_a_task() {
    let rig = Rig::leading(jobs([monitor("sleep 60; echo late; sleep 99")]), done);
    paused(rig.faked(), async |posse| {
        posse.prompt(LEAD).await.unwrap();
        assert!(told(&rig.told_to_lead()).is_empty());
        sleep(seconds(61)).await;
    });
    assert_eq!(told(&rig.told_to_lead()), ["\"output\">\nlate"]);
}

#[test]
fn batches_merge_for_a_busy_agent_and_the_user_goes_first() {
    let rig = Rig::new(|_| Response::text("ok").after(seconds(40)));
    let lines: Vec<_> = (0..900).map(|number| format!("echo {number}; sleep 0.1")).collect();
    paused(rig.faked(), async |posse| {
        posse.monitor(Monitor::new("w", lines.join("; "))).await.unwrap();
        sleep(seconds(5)).await;
        posse.prompt("typed").await.unwrap();
    });
    let second = rig.model.requests()[1].since_reply();
    let [batch] = told(&second)[..] else { panic!("{second}") };
    assert!(second.starts_with("typed\n\n<monitor"), "{second}");
    assert!(
        batch.starts_with("\"output\">\n10\n11\n") && batch.contains("\n109\n[Dropped: "),
        "{batch}"
    );
    assert_eq!(batch.lines().count(), 1 + 200 + 1);
}

#[test]
fn after_a_hundred_batches_they_come_once_a_minute() {
    let batches = watch(monitor(&["echo x; sleep 1"; 250].join("; ")));
    let sizes: Vec<_> = batches.iter().map(|batch| batch.matches("\nx").count()).collect();
    assert_eq!(sizes, [&[1; 100][..], &[60, 60, 30, 0]].concat());
}

#[test]
fn a_ninth_monitor_and_a_bad_pattern_are_refused() {
    let mut bad = monitor("sleep 9");
    bad["match"] = json!("(unclosed");
    let stop = json!({"action": "stop", "job": "job-2"});
    let calls = [vec![bad], vec![monitor("sleep 9"); 9], vec![stop, monitor("sleep 9")]].concat();
    let rig = Rig::leading(jobs(calls), done);
    rig.lead_with(rig.faked().single_task());
    let told = rig.told_to_lead();
    assert_has(
        &told,
        "`(unclosed` is not a usable regular expression: unclosed group. Write it as `error|",
    );
    assert_has(&told, "8 monitors are running, which is the limit: job-1 (w), job-2 (w.2), job-3");
    assert_has(&told, "Started monitor job-9 (w.2), for 300 s at most.");
    assert_eq!(rig.processes.started().len(), 9);
}
