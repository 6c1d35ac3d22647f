//! Nothing happens before it is recorded.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use posse::{
    AgentId, ControlError, Entry, Error, Journal, JournalError, MemoryJournal, Mode, Pending, State,
};
use posse_core::{Record, Step};
use posse_store::Store;
use posse_testkit::Response;
use serde_json::json;

use crate::rig::{LEAD, Rig, agents, paused, run_map, spawn, width};

#[tokio::test]
async fn the_state_rebuilt_from_sqlite_equals_the_live_one() {
    let rig = Rig::new(|seen| match (seen.task(), seen.turn()) {
        (LEAD, 0) => {
            agents(["ok", "refused", "ok", "stuck", "stuck", "stuck", "stuck", "ok"].map(spawn))
                .and_call("agents", json!({"action": "send", "agent": "a8", "message": "unread"}))
        }
        ("refused", _) => Response::status(400, "no"),
        ("ok", 0) => Response::call("read", json!({"path": "."})).usage(123, 45),
        ("stuck", _) => Response::text("").silent(),
        _ => Response::text("fine"),
    });
    let posse = rig.builder().user_files().build().unwrap();
    let midway = async {
        rig.model.until(|all| all.iter().filter(|seen| seen.task() == "stuck").count() == 4).await;
        posse.interrupt().await.unwrap();
        posse.state().await.unwrap()
    };
    let (_, live) = tokio::join!(posse.prompt(LEAD), midway);
    posse.shut_down().await;

    let store = Store::open(&rig.path("home/.posse/sessions")).unwrap();
    let entries = store.entries(&store.find("last", posse.workspace()).unwrap()).unwrap();
    assert!(live.usage().input_tokens > 246);
    assert_eq!(State::replay(&entries).unwrap(), live);
}

/// Refuses the write that says that a call is about to run.
struct FailsAtTheCall(MemoryJournal);

impl Journal for FailsAtTheCall {
    fn append(&self, entries: Vec<Entry>) -> Pending<Result<(), JournalError>> {
        let is_call = |entry: &Entry| matches!(entry.record, Record::Stepped(Step::Calling { .. }));
        if entries.iter().any(is_call) {
            return Box::pin(async { Err(JournalError::new("the disk is full")) });
        }
        self.0.append(entries)
    }

    fn read(&self, agent: Option<AgentId>) -> Pending<Result<Vec<Entry>, JournalError>> {
        self.0.read(agent)
    }
}

#[test]
fn a_call_that_cannot_be_recorded_does_not_run() {
    let rig = Rig::new(|_| {
        Response::call("edit", json!({"path": "M", "old_string": "", "new_string": "x"}))
    });
    let builder = rig.builder().mode(Mode::Bypass).journal(FailsAtTheCall(Default::default()));
    let (ended, _) = paused(builder, async |posse| posse.prompt(LEAD).await);
    assert_eq!(ended, Err(Error::Control(ControlError::Journal("the disk is full".into()))));
    assert!(!rig.path("M").exists());
}

/// Counts the writes that hold a reply.
struct CountsReplies(MemoryJournal, Arc<AtomicU64>);

impl Journal for CountsReplies {
    fn append(&self, entries: Vec<Entry>) -> Pending<Result<(), JournalError>> {
        if entries.iter().any(|entry| matches!(entry.record, Record::Stepped(Step::Replied(_)))) {
            self.1.fetch_add(1, Ordering::Relaxed);
        }
        self.0.append(entries)
    }

    fn read(&self, agent: Option<AgentId>) -> Pending<Result<Vec<Entry>, JournalError>> {
        self.0.read(agent)
    }
}

#[test]
fn many_agents_share_their_writes_and_a_few_wait_for_none() {
    for (agents, expected_writes) in [(16, 16..=16), (250, 10..=125)] {
        // Each reply comes a millisecond after the last.
        let delay_ms = AtomicU64::new(1000);
        let rig = Rig::new(move |_| {
            let delay = Duration::from_millis(delay_ms.fetch_add(1, Ordering::Relaxed));
            Response::text("done").after(delay)
        });
        let writes = Arc::new(AtomicU64::new(0));
        let journal = CountsReplies(MemoryJournal::default(), writes.clone());
        let builder = rig.faked().limits(width(agents)).journal(journal);
        paused(builder, async |posse| run_map(&posse, agents as usize).await.unwrap());
        let writes = writes.load(Ordering::Relaxed);
        assert!(expected_writes.contains(&writes), "{agents} agents made {writes} writes");
    }
}
