//! Agents behind a provider's limit.

use std::sync::{Arc, Mutex};

use posse::{Budget, ItemStatus, ModelInfo, Price};
use posse_testkit::Response;
use tokio::time::{Instant, sleep};

use crate::rig::*;

/// A provider that serves `most` requests at once, each in about two seconds.
fn limited(most: usize) -> Rig {
    let (ends, random) = (Mutex::new(Vec::new()), Mutex::new(fastrand::Rng::with_seed(1)));
    Rig::new(move |_| {
        let mut ends = ends.lock().unwrap();
        ends.retain(|end| *end > Instant::now());
        if ends.len() == most {
            return Response::status(429, "too many").header("retry-after", 1);
        }
        let length = seconds(1).mul_f64(1.0 + 2.0 * random.lock().unwrap().f64());
        ends.push(Instant::now() + length);
        Response::text("done").usage(2000, 10).after(length)
    })
}

#[test]
fn a_limit_is_filled_and_uses_up_no_attempt_with_or_without_a_budget() {
    for dollars in [None, Some(5.0)] {
        let rig = limited(16);
        let (mut info, mut budget) = (ModelInfo::new("test/priced"), Budget::default());
        (info.max_output, info.price) = (Some(64_000), Some(Price::new(1.0, 5.0)));
        budget.usd = dollars;
        let mut retry = posse::Retry::default();
        retry.attempts = 1;
        let builder = rig.faked().model(rig.model.clone().with_info(info)).limits(width(256));
        let ((items, length), events) =
            paused(builder.budget(budget).retry(retry), async |posse| {
                let start = Instant::now();
                (run_map(&posse, 800).await.unwrap(), start.elapsed().as_secs_f64())
            });
        assert_eq!(
            items
                .iter()
                .filter(|item| item.status == ItemStatus::Agent(posse::Status::Completed))
                .count(),
            800
        );
        assert!(800.0 / 8.0 / length > 0.9, "{length}");
        assert!(rig.model.requests().len() < 900, "{}", rig.model.requests().len());
        assert_eq!(events_of(&events, "turn:retrying").len(), 0);
    }
}

#[test]
fn the_main_agent_does_not_wait_behind_a_map() {
    let rig = limited(4);
    let (waits, _) = paused(rig.faked().limits(width(256)), async |posse| {
        let prompts = async {
            let mut waits = Vec::new();
            for _ in 0..10 {
                sleep(seconds(10)).await;
                let start = Instant::now();
                posse.prompt(LEAD).await.unwrap();
                waits.push(start.elapsed().as_secs());
            }
            waits
        };
        tokio::join!(run_map(&posse, 500), prompts).1
    });
    // At the end of the line it would wait two minutes.
    assert!(waits.iter().all(|wait| *wait < 10), "{waits:?}");
}

#[test]
fn a_map_goes_at_once_unless_its_first_request_can_fill_a_cache() {
    for (has_prompt_cache, second_start) in [(false, 0.0), (true, 3.0)] {
        let (starts, watch) = (Arc::new(Mutex::new(Vec::new())), Stopwatch::default());
        let noted = starts.clone();
        let rig = Rig::new(move |_| {
            noted.lock().unwrap().push(watch.seconds().round());
            Response::text("a long answer").after(seconds(2)).slow(seconds(1))
        });
        let mut info = ModelInfo::new("test/caching");
        info.has_prompt_cache = has_prompt_cache;
        let builder = rig.faked().model(rig.model.clone().with_info(info)).limits(width(4));
        paused(builder, async |posse| run_map(&posse, 4).await.unwrap());
        assert_eq!(*starts.lock().unwrap(), [0.0, second_start, second_start, second_start]);
    }
}

#[test]
fn a_refused_request_keeps_no_turn_of_the_budget_from_the_others() {
    for (most, turns) in [1, 2, 4].into_iter().flat_map(|most| (3..40).map(move |n| (most, n))) {
        let rig = limited(most);
        let mut budget = Budget::default();
        budget.turns = Some(turns);
        let (_, events) = paused(rig.faked().limits(width(16)).budget(budget), async |posse| {
            let ended = tokio::time::timeout(seconds(3600), run_map(&posse, 60)).await;
            assert!(ended.is_ok(), "{turns} turns, {most} at once");
        });
        assert_eq!(events_of(&events, "turn:completed").len() as u64, turns);
    }
}

#[test]
fn the_pace_is_back_soon_after_an_hour_of_refusals() {
    let (watch, counts) = (Stopwatch::default(), Mutex::new([0; 7200]));
    let rig = Rig::new(move |_| {
        let second = watch.seconds() as usize;
        let count = &mut counts.lock().unwrap()[second];
        *count += 1;
        match *count > 10 || (10..3600).contains(&second) {
            true => Response::status(429, "too many"),
            false => Response::text("done").after(seconds(1)),
        }
    });
    let mut retry = posse::Retry::default();
    retry.wait = seconds(7200);
    let (length, _) = paused(rig.faked().limits(width(64)).retry(retry), async |posse| {
        let start = Instant::now();
        run_map(&posse, 1100).await.unwrap();
        start.elapsed().as_secs()
    });
    // The items need 100 s, and the probe that finds the provider comes within 30 s.
    assert!(length < 3600 + 160, "{length}");
}
