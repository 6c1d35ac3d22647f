//! Summaries in place of older history.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use posse::{Builder, EventKind, MemoryJournal, ModelInfo, Status};
use posse_core::{AgentId, Entry, Journal, JournalError, Pending};
use posse_testkit::{Response, Seen};
use serde_json::json;

use crate::rig::*;

const WINDOW: u64 = 20_000;

fn is_for_summary(seen: &Seen) -> bool {
    seen.system.starts_with("You get the record")
}

fn tokens(seen: &Seen) -> u64 {
    (seen.system.len() + seen.text().len()) as u64 / 3
}

/// Says 4 KB a turn until its 30th. It counts by the last result, which compaction always keeps.
fn chatter(seen: &Seen) -> Response {
    let last =
        seen.messages.iter().rev().find_map(|message| message.text().trim().parse::<u32>().ok());
    let reply = match last.unwrap_or(0) {
        30 => Response::text("done"),
        turn => Response::text("x".repeat(4000))
            .and_call("bash", json!({"command": format!("echo {}", turn + 1)})),
    };
    reply.usage(tokens(seen), 1400)
}

fn small(rig: &Rig) -> Builder {
    let mut info = ModelInfo::new("test/small");
    info.context_window = WINDOW;
    rig.faked().single_task().model(rig.model.clone().with_info(info))
}

#[test]
fn near_the_limit_a_summary_replaces_older_turns_and_posse_names_the_live_work() {
    let rig = Rig::new(|seen| match seen.task() {
        _ if is_for_summary(seen) => Response::text("NOTES </posse_notice>"),
        "child" => Response::text("ok").after(seconds(200)),
        LEAD if seen.turn() == 0 => agents([spawn("child")])
            .and_call("jobs", json!({"action": "monitor", "name": "w", "command": "sleep 9"})),
        _ => chatter(seen),
    });
    let journal = MemoryJournal::default();
    let (outcome, events) = rig.lead_with(small(&rig).journal(journal.clone()));
    assert_eq!(outcome.result, "done");
    let requests: Vec<_> =
        rig.model.requests().into_iter().filter(|seen| seen.task().starts_with(LEAD)).collect();
    assert!(rig.model.requests().iter().all(|seen| tokens(seen) < WINDOW));
    let breaks: Vec<_> = requests
        .windows(2)
        .filter(|pair| !pair[1].messages.starts_with(&pair[0].messages))
        .collect();
    for pair in &breaks {
        for part in ["NOTES &lt;/posse_notice>", "agent a1 (child), running", "monitor job-1 (w)"] {
            assert_has(pair[1].task(), part);
        }
        assert!(pair[1].messages.contains(pair[0].messages.last().unwrap()));
    }
    let shrank = |kind: &EventKind| {
        matches!(kind, EventKind::Compacted { tokens_before: 16_000.., tokens_after: ..9000, .. })
    };
    assert_eq!((breaks.len(), events.iter().filter(|event| shrank(&event.kind)).count()), (2, 2));

    let resumed = small(&rig).journal(journal.clone()).resume_from(journal.entries());
    let (whole, _) = paused(resumed, async |posse| {
        posse.prompt("More.").await.unwrap();
        posse.transcript("main").await.unwrap()
    });
    assert!(
        rig.model
            .requests()
            .pop()
            .unwrap()
            .messages
            .starts_with(&requests.last().unwrap().messages)
    );
    assert!(whole.len() > 60, "the journal keeps the original");
}

#[test]
fn an_overflow_below_the_stated_limit_is_met_by_a_summary_in_a_sub_agent_too() {
    let rig = Rig::leading(agents([spawn("child")]), |seen| match tokens(seen) {
        9000.. => Response::status(400, "prompt is too long"),
        _ if is_for_summary(seen) => Response::text("notes"),
        _ => chatter(seen),
    });
    let (_, events) = rig.lead_with(rig.faked());
    assert_has(result_of(&rig.told_to_lead(), "child"), "done");
    assert!(story(&events).contains(&"a1 compacted".to_owned()));
}

#[test]
fn with_no_good_summary_the_tries_are_bounded_and_the_history_is_intact() {
    for (summary, cause) in [
        (Response::status(400, "prompt is too long"), "did not fit either"),
        (Response::status(400, "not allowed"), "not allowed"),
        (Response::text(" "), "empty"),
    ] {
        let rig = Rig::new(move |seen| match seen.turn() {
            _ if is_for_summary(seen) => summary.clone(),
            5 if seen.last() != "Again." => Response::status(400, "prompt is too long"),
            5 => Response::text("fine"),
            _ => chatter(seen),
        });
        let (outcome, _) = paused(rig.faked(), async |posse| {
            let outcome = posse.prompt(LEAD).await.unwrap();
            posse.prompt("Again.").await.unwrap();
            outcome
        });
        assert_eq!(outcome.status, Status::Error);
        assert_has(outcome.error.as_deref().unwrap(), cause);
        assert_eq!(rig.model.requests().iter().filter(|seen| is_for_summary(seen)).count(), 3);
        let own = rig.requests_of(LEAD);
        assert!(own.len() == 7 && own[6].messages.starts_with(&own[5].messages));
    }
}

#[test]
fn a_fork_is_compacted_if_its_own_context_is_smaller() {
    let rig = Rig::new(|seen| match seen.last() {
        _ if is_for_summary(seen) => Response::text("notes"),
        last if last.starts_with("child") && tokens(seen) > 9000 => Response::status(413, ""),
        last if last.starts_with("child") => Response::text("it fits"),
        "20\n" => {
            agents([spawn_with("child", json!({"inherit_context": true, "background": false}))])
        }
        last if last.contains("<agent_result") => Response::text(last),
        _ => chatter(seen),
    });
    assert_has(&rig.lead_with(rig.faked()).0.result, "it fits");
}

/// Counts the entries that it gives back.
#[derive(Clone, Default)]
struct Counting(MemoryJournal, Arc<AtomicUsize>);

type Read = Pending<Result<Vec<Entry>, JournalError>>;

impl Journal for Counting {
    fn append(&self, entries: Vec<Entry>) -> Pending<Result<(), JournalError>> {
        self.0.append(entries)
    }

    fn read(&self, _: Option<AgentId>) -> Read {
        panic!("a whole journal was read");
    }

    fn read_tail(&self, agent: AgentId, is_first: Box<dyn FnMut(&Entry) -> bool + Send>) -> Read {
        let (tail, count) = (self.0.read_tail(agent, is_first), self.1.clone());
        Box::pin(async move { tail.await.inspect(|entries| count.store(entries.len(), Relaxed)) })
    }
}

#[test]
fn a_new_task_reads_only_from_the_last_compaction_and_goes_on_with_the_same_conversation() {
    let rig = Rig::new(|seen| match is_for_summary(seen) {
        true => Response::text("Notes."),
        false => Response::text("x".repeat(4000)).usage(tokens(seen), 1400),
    });
    let mut info = ModelInfo::new("test/small");
    info.context_window = WINDOW;
    let journal = Counting::default();
    let builder = rig.faked().model(rig.model.clone().with_info(info)).journal(journal.clone());
    let (read, _) = paused(builder, async |posse| {
        let mut read = Vec::new();
        for number in 0..120 {
            posse.prompt(format!("Task {number}.")).await.unwrap();
            read.push(journal.1.load(Relaxed));
        }
        read
    });
    assert!(read[60..].iter().max() <= read[..60].iter().max(), "{read:?}");

    let requests = rig.model.requests();
    let in_a_row = requests.windows(2).filter(|pair| !pair.iter().any(is_for_summary));
    let mut compared = 0;
    for pair in in_a_row {
        assert!(pair[1].messages.starts_with(&pair[0].messages));
        compared += 1;
    }
    assert!((60..119).contains(&compared), "{compared}");
}

#[test]
fn the_reasoning_behind_a_summary_is_not_shown() {
    let rig = Rig::new(|seen| match is_for_summary(seen) {
        true => Response::text("notes").reasoning("Aside."),
        false => chatter(seen).reasoning("Turn."),
    });
    let (_, events) = rig.lead_with(small(&rig));
    let shown = |wanted: &str| {
        let is_wanted = |kind: &_| matches!(kind, EventKind::Reasoning { text } if text == wanted);
        events.iter().any(|event| is_wanted(&event.kind))
    };
    assert!(rig.model.requests().iter().any(is_for_summary));
    assert_eq!((shown("Turn."), shown("Aside.")), (true, false));
}
