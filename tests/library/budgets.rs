//! Budgets over the whole tree.

use posse::{
    Answer, Approver, Budget, Builder, MemoryJournal, Mode, ModelInfo, Price, Question, Status,
};
use posse_testkit::{Response, Seen};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use crate::rig::*;

fn budget(set: impl FnOnce(&mut Budget)) -> Budget {
    let mut budget = Budget::default();
    set(&mut budget);
    budget
}

/// A model at $3 and $15 a million, whose replies may have 4,000 tokens.
fn priced(rig: &Rig) -> Builder {
    let mut info = ModelInfo::new("test/priced");
    (info.max_output, info.price) = (Some(4000), Some(Price::new(3.0, 15.0)));
    rig.faked().single_task().model(rig.model.clone().with_info(info))
}

fn billed(seen: &Seen) -> (u64, u64) {
    (1000 + seen.text().len() as u64 / 2, seen.max_output.unwrap())
}

#[test]
fn forty_greedy_agents_stay_inside_a_budget_and_use_most_of_it() {
    for budget in [
        budget(|b| b.usd = Some(10.0)),
        budget(|b| b.usd = Some(0.5)),
        budget(|b| b.tokens = Some(300_000)),
    ] {
        let rig = Rig::new(|seen| {
            let reply = match (seen.task(), seen.turn()) {
                (LEAD, 0) => agents((0..40).map(|number| spawn(&format!("c{number}")))),
                (LEAD, _) => Response::text("waiting"),
                (_, turn) => Response::call("bash", json!({"command": format!("echo {turn}")})),
            };
            let (input, output) = billed(seen);
            reply.usage(input, output).after(seconds(1))
        });
        let (outcome, _) = rig.lead_with(priced(&rig).limits(width(40)).budget(budget));
        let bills: Vec<_> = rig.model.requests().iter().map(billed).collect();
        let used: f64 = match budget.usd {
            Some(usd) => bills.iter().map(|(i, o)| (3 * i + 15 * o) as f64 / 1e6 / usd).sum(),
            None => bills.iter().map(|(i, o)| (i + o) as f64 / 300_000.0).sum(),
        };
        println!("{budget:?}: {used}");
        assert!((0.75..=1.0).contains(&used), "{used} of {budget:?}");
        assert_eq!(outcome.status, Status::Aborted);
        assert_has(&rig.model.requests().pop().unwrap().text(), "nearly used up");
    }
}

#[test]
fn a_refusal_is_free_and_an_attempt_of_unknown_cost_is_charged_in_full() {
    let answer = || Response::text("ok").usage(10, 5);
    for (first, is_free) in [
        (Response::status(500, ""), true),
        (answer().cut(), false),
        (answer().without_usage(), false),
        (Response::text("ok").usage(0, 5), false),
        (Response::text("ok").usage(10, 0), false),
    ] {
        let first = std::sync::Mutex::new(Some(first));
        let rig = Rig::new(move |_| first.lock().unwrap().take().unwrap_or_else(answer));
        let (outcome, _) = rig.lead_with(priced(&rig).budget(budget(|b| b.usd = Some(1.0))));
        assert_eq!(
            (outcome.status, outcome.usage.output_tokens / 4000),
            (Status::Completed, u64::from(!is_free))
        );
    }
}

#[test]
fn a_request_that_a_crash_cut_short_still_counts_and_the_budget_comes_back() {
    let (rig, journal) = (Rig::new(|_| Response::text("").silent()), MemoryJournal::default());
    let first = priced(&rig).journal(journal.clone()).budget(budget(|b| b.tokens = Some(15_000)));
    paused(first, async |posse| drop(timeout(seconds(9), posse.prompt(LEAD)).await));
    let resumed = priced(&rig).journal(journal.clone()).resume_from(journal.entries());
    let (outcome, _) = paused(resumed, async |posse| posse.go_on(None).await.unwrap());
    assert_eq!((outcome.status, rig.model.requests().len()), (Status::Aborted, 1));
    assert_has(outcome.error.as_deref().unwrap(), "budget of 15000 tokens");
}

#[test]
fn a_request_is_reserved_at_the_dearest_tier_that_it_may_reach() {
    for (above, limit) in [(1_000_000, 4000), (100, 1000)] {
        let rig = Rig::new(done);
        let mut info = ModelInfo::new("test/tiered");
        (info.max_output, info.price) = (Some(4000), Some(Price::new(0.0, 1.0)));
        info.tiers = vec![(above, Price::new(0.0, 1000.0))];
        let builder = rig.faked().model(rig.model.clone().with_info(info));
        rig.lead_with(builder.budget(budget(|b| b.usd = Some(1.0005))));
        assert_eq!(rig.model.requests()[0].max_output, Some(limit));
    }
}

#[test]
fn dollars_need_a_price() {
    let error =
        Rig::new(done).builder().budget(budget(|b| b.usd = Some(1.0))).build().err().unwrap();
    assert_has(&error.to_string(), "the price of test/scripted is unknown");
}

struct Slow;

#[posse::async_trait]
impl Approver for Slow {
    async fn ask(&self, _: Question) -> Answer {
        sleep(seconds(1000)).await;
        Answer::Yes
    }
}

#[test]
fn time_counts_over_runs_but_not_while_dead_idle_or_waiting_for_the_user() {
    let rig = Rig::new(|seen| {
        Response::call("bash", json!({"command": format!("sleep 5{}", seen.turn())}))
    });
    let journal = MemoryJournal::default();
    let builder = || rig.faked().journal(journal.clone());
    let first =
        builder().mode(Mode::Default).approver(Slow).budget(budget(|b| b.time_ms = Some(60_000)));
    paused(first, async |posse| {
        posse.usage().await.unwrap();
        sleep(seconds(500)).await;
        timeout(seconds(1020), posse.prompt(LEAD)).await.unwrap_err();
    });
    let clock = posse_testkit::FakeClock::default();
    clock.jump(86_400);
    paused(builder().clock(clock).resume_from(journal.entries()), async |posse| {
        let began = Instant::now();
        let outcome = posse.go_on(None).await.unwrap();
        assert_eq!((outcome.status, began.elapsed().as_secs()), (Status::Aborted, 40));
        assert_has(outcome.error.as_deref().unwrap(), "the time limit of 1m");
    });
    assert_eq!(rig.processes.alive(), 0);
}

/// A model at $3 and $15 a million, whose replies may have 64,000 tokens, under `--budget 5`.
fn five_dollars(rig: &Rig) -> Builder {
    let mut info = ModelInfo::new("test/priced");
    (info.max_output, info.price) = (Some(64_000), Some(Price::new(3.0, 15.0)));
    let builder = rig.faked().model(rig.model.clone().with_info(info));
    builder.limits(width(64)).budget(budget(|b| b.usd = Some(5.0)))
}

#[test]
fn a_budget_lowers_the_output_limits_and_not_the_parallelism() {
    let rig = Rig::new(|_| Response::text("done").usage(2000, 10).after(seconds(10)));
    paused(five_dollars(&rig), async |posse| {
        timeout(seconds(9), run_map(&posse, 100)).await.unwrap_err();
    });
    let requests = rig.model.requests();
    assert!(requests.len() >= 50, "{}", requests.len());
    assert!(requests.iter().all(|seen| seen.max_output >= Some(4096)));
}

#[test]
fn thinking_gets_its_room_beside_the_least_output() {
    let rig = Rig::new(|_| Response::text("done").usage(2000, 10).after(seconds(10)));
    let builder = five_dollars(&rig).thinking(posse::Thinking::High);
    paused(builder, async |posse| run_map(&posse, 64).await.unwrap());
    assert!(rig.model.requests().iter().all(|seen| seen.max_output >= Some(4096 + 16_384)));
}

#[test]
fn a_reply_that_its_share_cuts_off_is_asked_for_again_with_more() {
    let rig = Rig::new(|seen| match (seen.task(), seen.max_output.unwrap()) {
        ("0", limit @ ..10_000) => {
            Response::text("the first h").finish(posse::StopReason::Length).usage(2000, limit)
        }
        _ => Response::text("whole").usage(2000, 10).after(seconds(10)),
    });
    let ((items, usage), _) = paused(five_dollars(&rig), async |posse| {
        (run_map(&posse, 64).await.unwrap(), posse.usage().await.unwrap())
    });
    assert_eq!(items.iter().filter(|item| item.answer == "whole").count(), 64);
    let limits: Vec<_> = rig.requests_of("0").iter().map(|seen| seen.max_output.unwrap()).collect();
    assert_eq!(limits, [4096, 16_384]);
    assert_eq!(usage.output_tokens, 4096 + 640);
}

#[test]
fn requests_that_wait_out_a_refusal_cost_nothing_when_they_are_stopped() {
    let rig = Rig::new(|_| Response::status(429, "slow down").header("retry-after", 60));
    let (usage, _) = paused(five_dollars(&rig), async |posse| {
        timeout(seconds(2), run_map(&posse, 100)).await.unwrap_err();
        posse.stop_all("enough").await.unwrap();
        sleep(seconds(1)).await;
        posse.usage().await.unwrap()
    });
    assert_eq!(usage, posse::Usage::default());
}

#[test]
fn an_open_question_stops_the_clock_only_while_no_other_agent_works() {
    for (work_seconds, status) in [(30, Status::Completed), (90, Status::Aborted)] {
        let rig = Rig::leading(agents([spawn("asks"), spawn("works")]), move |seen| {
            match (seen.task(), seen.turn()) {
                ("asks", 0) => Response::call("bash", json!({"command": "echo asked"})),
                ("works", _) => Response::text("done").after(seconds(work_seconds)),
                _ => Response::text("done"),
            }
        });
        let builder = rig.faked().mode(Mode::Default).approver(Slow).single_task();
        let (outcome, _) = rig.lead_with(builder.budget(budget(|b| b.time_ms = Some(60_000))));
        assert_eq!(outcome.status, status);
    }
}

/// Reserves most of a budget of 100,000 tokens for a request of its own, and uses none of it.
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
            let reserved = control.reserve(posse_core::Claim::new(95_000, 1000, None)).await;
            reserved.map_err(posse::ToolError::new)?.settle(posse::Usage::default());
            Ok("granted".into())
        }))
    }
}

#[test]
fn a_hosts_request_goes_on_waiting_for_the_budget_when_the_main_agents_task_ends() {
    let rig = Rig::new(|_| Response::text("done").usage(10, 5).after(seconds(60)));
    let builder = priced(&rig).tool(Consults).budget(budget(|b| b.tokens = Some(100_000)));
    paused(builder, async |posse| {
        let began = Instant::now();
        posse.spawn(posse::SpawnRequest::new("slow", "slow")).await.unwrap();
        sleep(seconds(1)).await;
        let (granted, ()) = tokio::join!(posse.call("consult", json!({})), async {
            sleep(seconds(1)).await;
            drop(timeout(seconds(1), posse.prompt(LEAD)).await);
            posse.interrupt().await.unwrap();
        });
        assert_eq!(granted.unwrap().text, "granted");
        assert_eq!(began.elapsed().as_secs(), 60);
    });
}
