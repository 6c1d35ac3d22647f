//! Going on after a run has been cut short, or suspended by an outage.

use posse::{
    Builder, ControlError, Error, MemoryJournal, Monitor, Schedule, SpawnRequest, Status, When,
};
use posse_testkit::Response;
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::rig::*;

/// Works [`LEAD`] for `seconds_of_work`, shuts down, and gives the builder that resumes it.
fn cut_short(rig: &Rig, seconds_of_work: u64) -> Builder {
    let journal = MemoryJournal::default();
    let builder = || rig.faked().limits(width(2)).journal(journal.clone());
    paused(builder(), async |posse| {
        drop(timeout(seconds(seconds_of_work), posse.prompt(LEAD)).await)
    });
    builder().resume_from(journal.entries())
}

fn bash(line: &str) -> serde_json::Value {
    json!({"command": line})
}

#[test]
fn the_whole_tree_goes_on_from_its_last_steps() {
    let spawns = ["sleep 1", "sleep 50", "sleep 51", "sleep 52", "sleep 53"].map(spawn);
    let rig =
        Rig::leading(agents(spawns).and_call("bash", bash("sleep 99")), |seen| match seen.turn() {
            0 => Response::call("bash", bash(seen.task())),
            _ => Response::text(seen.last()),
        });
    let (outcome, events) = paused(cut_short(&rig, 10), async |posse| {
        sleep(seconds(99)).await;
        assert_eq!(rig.model.requests().len(), 5, "nothing starts unasked");
        posse.go_on(Some("Be brief.".into())).await.unwrap()
    });
    assert_eq!(outcome.result, "done");
    let begun: Vec<_> =
        story(&events).into_iter().filter(|told| !told.contains("completed")).collect();
    assert_eq!(begun, ["a2 resumed", "a3 resumed", "a4 started", "a5 started"]);
    assert_eq!(rig.processes.started().len(), 6);
    let told = rig.told_to_lead();
    assert_has(&told, "Be brief.");
    for (name, was_cut) in
        [("sleep 1", false), ("sleep 50", true), ("sleep 51", true), ("sleep 53", false)]
    {
        assert_eq!(result_of(&told, name).contains("its effect is unknown"), was_cut, "{name}");
    }
}

#[test]
fn a_spawn_that_was_waiting_for_its_answer_gets_it() {
    let call = spawn_with("child", json!({"background": false}));
    let rig = Rig::leading(agents([call]), |_| Response::text("late").after(seconds(60)));
    let (agents, _) = paused(cut_short(&rig, 10), async |posse| {
        posse.go_on(None).await.unwrap();
        posse.list().await.unwrap()
    });
    assert_eq!(agents.len(), 1);
    assert_has(result_of(rig.requests_of(LEAD)[1].messages[2].text(), "child"), "late");
}

#[test]
fn a_task_that_had_ended_gives_its_answer_again_with_no_request() {
    let rig = Rig::new(|seen| Response::text(format!("answer {}", seen.turn())));
    paused(cut_short(&rig, 10), async |posse| {
        assert_eq!(posse.go_on(None).await.unwrap().result, "answer 0");
        assert_eq!(rig.model.requests().len(), 1);
        assert_eq!(posse.go_on(Some("More.".into())).await.unwrap().result, "answer 1");
    });
}

#[test]
fn monitors_are_reported_as_ended_schedules_come_back_and_the_stopped_stay_so() {
    let (rig, journal) =
        (Rig::new(|_| Response::text("ok").after(seconds(5))), MemoryJournal::default());
    paused(rig.faked().journal(journal.clone()), async |posse| {
        posse.monitor(Monitor::new("w", "sleep 99")).await.unwrap();
        posse.schedule(Schedule::new("s", When::Every("0 * * * *".into()), "Look.")).await.unwrap();
        posse.spawn(SpawnRequest::new("child", "child")).await.unwrap();
        posse.stop("child").await.unwrap();
    });
    let clock = posse_testkit::FakeClock::default();
    clock.jump(3 * 3600);
    let resumed = rig.faked().clock(clock).journal(journal.clone()).resume_from(journal.entries());
    paused(resumed, async |posse| {
        assert_eq!(posse.jobs().await.unwrap().len(), 1);
        sleep(seconds(1)).await;
        posse.go_on(None).await.unwrap();
        assert_eq!(posse.get("child").await.unwrap().agent.status, Status::Stopped);
    });
    let told = rig.model.requests().pop().unwrap().text();
    assert_has(&told, "Earlier fires that were missed: 2.");
    assert_has(&told, "event=\"stopped\">\nIt ended: posse itself was ended meanwhile.");
    assert_eq!(rig.processes.started().len(), 1);
}

#[test]
fn an_outage_does_not_drain_the_queue() {
    let is_down = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(true));
    let down = is_down.clone();
    let names = ["c1", "c2", "c3", "c4", "c5"];
    let rig = Rig::leading(agents(names.map(spawn)), move |_| {
        match down.load(std::sync::atomic::Ordering::Relaxed) {
            true => Response::status(503, "down"),
            false => Response::text("fine"),
        }
    });
    paused(rig.faked().limits(width(1)), async |posse| {
        let suspended = |error| matches!(error, Err(Error::Control(ControlError::Suspended(cause))) if cause.contains("503"));
        assert!(suspended(posse.prompt(LEAD).await) && suspended(posse.wait("c5").await));
        sleep(seconds(3600)).await;
        assert!(rig.requests_of("c2").is_empty());
        is_down.store(false, std::sync::atomic::Ordering::Relaxed);
        posse.go_on(None).await.unwrap();
    });
    let told = rig.told_to_lead();
    let failed = names.map(|name| result_of(&told, name).contains("status=\"error\""));
    assert_eq!(failed, [false; 5]);
}

/// Sets 500 tokens aside, and never says what it used.
struct Consults;

#[posse::async_trait]
impl posse::Tool for Consults {
    fn spec(&self) -> posse::ToolSpec {
        posse::ToolSpec::new("consult", "", json!({"type": "object"}))
    }

    async fn prepare(
        &self,
        _: serde_json::Value,
        context: &posse::CallContext,
    ) -> Result<posse::Prepared, posse::ToolError> {
        let control = context.control.clone().unwrap();
        Ok(posse::Prepared::new(posse::Action::Internal, |_| async move {
            let _held = control.reserve(posse_core::Claim::new(200, 300, None)).await.unwrap();
            std::future::pending().await
        }))
    }
}

#[test]
fn a_tools_own_request_that_is_cut_short_is_charged_in_full_and_once() {
    for is_killed in [false, true] {
        let (rig, journal) = (
            Rig::leading(Response::call("consult", json!({})).usage(10, 5), done),
            MemoryJournal::default(),
        );
        let mut budget = posse::Budget::default();
        budget.tokens = Some(1_000_000);
        let builder = || rig.faked().tool(Consults).budget(budget).journal(journal.clone());
        paused(builder(), async |posse| {
            drop(timeout(seconds(5), posse.prompt(LEAD)).await);
            if !is_killed {
                posse.interrupt().await.unwrap();
            }
        });
        for _ in 0..2 {
            let (usage, _) = paused(builder().resume_from(journal.entries()), async |posse| {
                posse.usage().await.unwrap()
            });
            assert_eq!(usage.tokens(), 515);
        }
    }
}
