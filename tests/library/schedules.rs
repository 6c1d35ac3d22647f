//! Schedules, on a paused clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::SystemTime;

use posse::{Clock, Mode, Schedule, SpawnRequest, When};
use posse_testkit::{FakeClock, Response};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::rig::*;

fn each_minute() -> Schedule {
    Schedule::new("tick", When::Every("* * * * *".into()), "Look.")
}

fn schedule(more: Value) -> Value {
    let mut call = json!({"action": "schedule", "name": "s", "prompt": "Look."});
    call.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    call
}

/// How many times were missed before each fire that a model has been given.
fn fires(rig: &Rig) -> Vec<u32> {
    let missed = |text: String| {
        let (_, rest) = text.strip_prefix("Look.")?.split_once("missed: ").unwrap_or(("", "0."));
        rest.split('.').next()?.parse().ok()
    };
    rig.model.requests().iter().filter_map(|seen| missed(seen.since_reply())).collect()
}

/// A model that takes `busy` seconds over the task `long`.
fn slow_at_long(busy: u64) -> Rig {
    Rig::new(move |seen| {
        Response::text("ok").after(seconds(if seen.last() == "long" { busy } else { 0 }))
    })
}

#[test]
fn the_main_agent_gets_its_prompt_when_it_is_due() {
    let rig = Rig::leading(jobs([schedule(json!({"in": "45M"}))]), done);
    let ((), events) = paused(rig.faked(), async |posse| {
        posse.prompt(LEAD).await.unwrap();
        sleep(seconds(45 * 60 - 1)).await;
        assert_eq!(fires(&rig), [0; 0]);
        sleep(seconds(2)).await;
        assert_eq!(posse.jobs().await.unwrap(), []);
    });
    assert_has(&rig.told_to_lead(), "Started schedule job-1 (s), due Mon 2026-06-01 00:45:10 UTC.");
    assert_eq!(fires(&rig), [0]);
    let events = job_events(&events);
    let kinds: Vec<_> = events.iter().map(|event| &event["type"]).collect();
    assert_eq!(kinds, ["jobs:started", "jobs:due", "jobs:ended"]);
    assert_eq!(events[2]["event"], "fired");
}

#[test]
fn a_jump_of_three_hours_is_one_fire_that_counts_the_missed() {
    let rig = Rig::new(done);
    paused(rig.faked(), async |posse| {
        posse.schedule(each_minute()).await.unwrap();
        sleep(seconds(1)).await;
        rig.clock.jump(3 * 3600);
        sleep(seconds(30)).await;
    });
    assert_eq!(fires(&rig), [179]);
}

#[test]
fn a_step_back_repeats_no_fire_and_a_stop_withdraws_a_queued_one() {
    let rig = slow_at_long(100);
    paused(rig.faked(), async |posse| {
        posse.schedule(each_minute()).await.unwrap();
        sleep(seconds(51)).await;
        rig.clock.jump(-2);
        sleep(seconds(30)).await;
        let stop = async {
            sleep(seconds(60)).await;
            posse.stop_job("tick").await.unwrap();
        };
        tokio::join!(posse.prompt("long"), stop).0.unwrap();
        sleep(seconds(600)).await;
    });
    assert_eq!(fires(&rig), [0]);
}

#[test]
fn fires_merge_in_the_queue_keep_their_place_and_outlast_an_interrupt() {
    let rig = slow_at_long(999);
    paused(rig.faked(), async |posse| {
        posse.schedule(each_minute()).await.unwrap();
        let interrupt = async {
            sleep(seconds(180)).await;
            posse.interrupt().await.unwrap();
            posse.prompt("later").await.unwrap();
        };
        tokio::join!(posse.prompt("long"), interrupt).0.unwrap();
    });
    let requests = rig.model.requests();
    assert_has(requests[1].last(), "schedule job-1 (tick). Earlier fires that were missed: 2.");
    assert_eq!((requests.len(), requests[2].last()), (3, "later"));
}

#[test]
fn a_recurring_one_ends_after_a_week_and_says_so() {
    let call = schedule(json!({"cron": "0 9 * * *", "recurring": true}));
    let rig = Rig::leading(jobs([call]), done);
    paused(rig.faked(), async |posse| {
        posse.prompt(LEAD).await.unwrap();
        sleep(seconds(9 * 86_400)).await;
        assert_eq!(posse.jobs().await.unwrap(), []);
    });
    assert_has(
        &rig.told_to_lead(),
        "due Mon 2026-06-01 09:00:00 UTC, Tue 2026-06-02 09:00:00 UTC, Wed",
    );
    assert_eq!(fires(&rig), [0; 7]);
    assert_has(rig.requests_of(LEAD).last().unwrap().last(), "job-1 (s): It has expired.");
}

#[test]
fn one_with_a_type_does_not_wait_for_the_main_agent_which_gets_the_result() {
    let rig = Rig::new(|seen| match (seen.task(), seen.turn()) {
        (LEAD, 0) => jobs([schedule(json!({"in": "1m", "type": "Explore"}))]),
        (LEAD, 1) => Response::text("busy").after(seconds(200)),
        _ => Response::text("found it"),
    });
    let (_, events) = rig.lead_with(rig.faked());
    assert_eq!(story(&events), ["a1 created", "a1 started", "a1 completed completed"]);
    assert_eq!(rig.model.requests()[2].messages.len(), 1);
    assert_has(result_of(&rig.told_to_lead(), "s"), "found it");
}

#[test]
fn a_slow_sub_agent_gets_no_twin_and_a_queued_one_is_withdrawn() {
    let rig = Rig::new(|_| Response::text("ok").after(seconds(150)));
    let ((), events) = paused(rig.faked().limits(width(1)), async |posse| {
        posse.schedule(each_minute().of_type("Plan")).await.unwrap();
        sleep(seconds(210)).await;
        posse.spawn(SpawnRequest::new("other", "other")).await.unwrap();
        sleep(seconds(150)).await;
        posse.stop_job("job-1").await.unwrap();
        sleep(seconds(600)).await;
    });
    assert_eq!(fires(&rig), [0, 1]);
    assert!(story(&events).contains(&"a4 failed stopped".to_owned()), "{:?}", story(&events));
}

#[test]
fn what_cannot_work_is_refused_before_anyone_is_asked() {
    let cases = [
        (json!({"in": 45}), "`45` has no unit. Write it as `45m`"),
        (json!({"cron": "0 0 30 2 *"}), "names a date that never comes"),
        (json!({"in": "1h", "cron": "* * * * *"}), "Give one of `in` and `cron`"),
        (json!({"in": "1h", "recurring": true}), "`recurring` needs `cron`"),
        (json!({"in": "1h", "type": "Explor"}), "did you mean `Explore`?"),
        (json!({"in": "1h"}), "--allow 'jobs'"),
    ];
    let rig = Rig::leading(jobs(cases.iter().map(|(more, _)| schedule(more.clone()))), done);
    rig.lead_with(rig.faked().mode(Mode::Default));
    for (result, (_, expected)) in rig.requests_of(LEAD)[1].messages[2..].iter().zip(cases) {
        assert_has(result.text(), expected);
    }
}

#[test]
fn a_fifty_first_job_is_refused() {
    let rig = Rig::leading(jobs(vec![schedule(json!({"in": "1h"})); 51]), done);
    let (_, events) = rig.lead_with(rig.faked());
    assert_eq!(job_events(&events).len(), 50);
    assert_has(&rig.told_to_lead(), "50 jobs are running, which is the limit: job-1 (s), job-2");
}

#[test]
fn neither_a_single_task_nor_a_sub_agent_makes_one() {
    let call = || jobs([schedule(json!({"in": "1h"}))]);
    let rig =
        Rig::leading(
            agents([spawn("child")]),
            move |seen| if seen.turn() == 0 { call() } else { done(seen) },
        );
    rig.lead_with(rig.faked());
    assert_has(rig.requests_of("child")[1].last(), "Only the main agent");
    let rig = Rig::leading(call(), done);
    rig.lead_with(rig.faked().single_task());
    assert_has(&rig.told_to_lead(), "a session that stays open");
}

/// Panics as often as it is told to, when a task other than the registry's reads it.
#[derive(Clone, Default)]
struct Fragile(FakeClock, Arc<AtomicU32>, Arc<std::sync::OnceLock<Option<tokio::task::Id>>>);

impl Clock for Fragile {
    fn now(&self) -> SystemTime {
        let task = tokio::task::try_id();
        let is_schedule = task.is_some() && *self.2.get_or_init(|| task) != task;
        let take = |left: u32| left.checked_sub(1);
        if is_schedule && self.1.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).is_ok() {
            std::panic::resume_unwind(Box::new("a planned panic"));
        }
        self.0.now()
    }
}

#[test]
fn one_that_crashes_is_restarted_three_times() {
    for (panics, expected, end) in [(3, vec![0], "fired"), (4, vec![], "stopped")] {
        let (rig, clock) = (Rig::new(done), Fragile::default());
        clock.1.store(panics, Ordering::Relaxed);
        let ((), events) = paused(rig.faked().clock(clock), async |posse| {
            posse.schedule(Schedule::new("s", When::In("1m".into()), "Look.")).await.unwrap();
            sleep(seconds(600)).await;
        });
        assert_eq!(fires(&rig), expected);
        assert_eq!(job_events(&events).last().unwrap()["event"], end);
    }
}
