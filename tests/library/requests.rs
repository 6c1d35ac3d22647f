//! Retries, and the text that streams to hosts.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use posse::{Event, EventKind};
use posse_testkit::Response;
use tokio::time::Instant;

use crate::rig::{LEAD, Rig, agents, seconds, spawn};

fn in_turn(responses: Vec<Response>) -> Rig {
    let next = AtomicUsize::new(0);
    Rig::new(move |_| responses[next.fetch_add(1, SeqCst)].clone())
}

fn waits(events: &[Event]) -> Vec<u64> {
    let wait = |event: &Event| match event.kind {
        EventKind::Retrying { wait_ms, .. } => Some(wait_ms),
        _ => None,
    };
    events.iter().filter_map(wait).collect()
}

#[test]
fn waits_double_from_half_a_second_unless_the_provider_names_one() {
    let rig = in_turn(vec![
        Response::status(529, "overloaded"),
        Response::text("half a repl").cut(),
        Response::status(429, "slow down").header("retry-after", 7),
        Response::text("whole"),
    ]);
    let (outcome, events) = rig.lead();
    assert_eq!((&*outcome.result, outcome.turns), ("whole", 1));
    assert!(matches!(waits(&events)[..], [500..=625, 1000..=1250, 7000]), "{events:?}");
    assert_eq!(rig.told_to_lead(), LEAD);
}

#[test]
fn a_bad_key_or_a_spent_quota_is_never_retried() {
    for refusal in [Response::status(401, "bad key"), Response::status(429, "insufficient_quota")] {
        let rig = in_turn(vec![refusal]);
        let (ended, _) = crate::rig::paused(rig.builder(), async |posse| posse.prompt(LEAD).await);
        assert!(matches!(ended, Err(posse::Error::Control(posse::ControlError::Suspended(_)))));
        assert_eq!(rig.model.requests().len(), 1);
    }
}

#[test]
fn a_429_pauses_every_agent_on_the_provider() {
    let limited_at = Mutex::new(None);
    let rig = Rig::new(move |seen| {
        let mut limited_at = limited_at.lock().unwrap();
        match (seen.task(), seen.turn(), *limited_at) {
            (LEAD, 0, _) => agents([spawn("other"), spawn("limited")]),
            (LEAD, ..) => Response::text("done"),
            ("limited", _, None) => {
                *limited_at = Some(Instant::now());
                Response::status(429, "slow down").header("retry-after", 60)
            }
            ("other", 0, _) => Response::raw_call("read", r#"{"path": "."}"#).after(seconds(1)),
            (.., since) => {
                Response::text(format!("{} s later", since.unwrap().elapsed().as_secs()))
            }
        }
    });
    rig.lead();
    assert_eq!(rig.told_to_lead().matches("\n60 s later\n").count(), 2);
}

#[test]
fn streamed_text_reaches_hosts_whole_and_in_batches() {
    let words = "word ".repeat(1000);
    let rig = in_turn(vec![Response::text(&words).slow(seconds(1) / 1000)]);
    let batches: Vec<_> = (rig.lead().1.into_iter())
        .filter_map(
            |event| if let EventKind::Text { text } = event.kind { Some(text) } else { None },
        )
        .collect();
    assert_eq!(batches.concat(), words);
    assert!((20..=70).contains(&batches.len()), "{}", batches.len());
}

#[test]
fn reasoning_reaches_hosts_whole_in_batches_and_before_the_text() {
    let thoughts = "hm ".repeat(1000);
    let reply = Response::text("It is so.").reasoning(&thoughts).slow(seconds(1) / 1000);
    let mut batches = Vec::new();
    let mut said = String::new();
    for event in in_turn(vec![reply]).lead().1 {
        match event.kind {
            EventKind::Reasoning { text } => {
                assert_eq!(said, "");
                batches.push(text);
            }
            EventKind::Text { text } => said += &text,
            _ => {}
        }
    }
    assert_eq!((batches.concat(), &*said), (thoughts, "It is so."));
    assert!((20..=70).contains(&batches.len()), "{}", batches.len());
}
