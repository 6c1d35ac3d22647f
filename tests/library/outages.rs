//! Waiting for a provider that is down, and giving up on it.

use std::ops::Range;
use std::time::Duration;

use posse::{Builder, ControlError, Error, ItemStatus, MemoryJournal, Retry};
use posse_testkit::Response;
use tokio::time::Instant;

use crate::rig::*;

const HOUR: f64 = 3600.0;

/// A provider that takes a second to answer, and gives `failure` during these seconds.
fn failing(during: Range<f64>, failure: Response) -> Rig {
    let watch = Stopwatch::default();
    Rig::new(move |_| match during.contains(&watch.seconds()) {
        true => failure.clone(),
        false => Response::text("done").after(seconds(1)),
    })
}

fn down() -> Response {
    Response::status(503, "down")
}

fn with_retry(builder: Builder, set: impl FnOnce(&mut Retry)) -> Builder {
    let mut retry = Retry::default();
    set(&mut retry);
    builder.retry(retry)
}

fn assert_all_passed(items: &[posse::MapItem], count: usize) {
    let passed =
        items.iter().filter(|item| item.status == ItemStatus::Agent(posse::Status::Completed));
    assert_eq!(passed.count(), count, "{items:?}");
}

/// After how many seconds a map of 40 items is suspended and why, with all the events.
fn suspension(builder: Builder) -> (u64, String, Vec<posse::Event>) {
    let ((passed, ended), events) = paused(builder, async |posse| {
        let start = Instant::now();
        let ended = run_map(&posse, 40).await;
        (start.elapsed().as_secs(), ended)
    });
    let Err(Error::Control(ControlError::Suspended(cause))) = ended else { panic!("{ended:?}") };
    (passed, cause, events)
}

#[test]
fn six_hours_of_outage_cost_one_request_in_half_a_minute_and_no_item() {
    let rig = failing(2.5..6.0 * HOUR, down());
    let builder = with_retry(rig.faked().limits(width(8)), |retry| retry.wait = seconds(86_400));
    let (items, events) = paused(builder, async |posse| run_map(&posse, 100).await.unwrap());
    assert_all_passed(&items, 100);
    let wasted = rig.model.requests().len() - 100;
    assert!((720..740).contains(&wasted), "{wasted}");

    let waits = events_of(&events, "provider:waiting");
    let (first, last) = (&waits[0], waits.last().unwrap());
    assert_has(last["error"].as_str().unwrap(), "503");
    assert_eq!(
        (last["model"].as_str(), last["wait_ms"].as_u64()),
        (Some("test/scripted"), Some(30_000))
    );
    let hours = |key: &str| {
        (last[key].as_f64().unwrap() - first["until_ms"].as_f64().unwrap()) / 1000.0 / HOUR
    };
    assert_eq!((hours("until_ms").round(), hours("deadline_ms").round()), (6.0, 24.0));
    assert_eq!(events_of(&events, "provider:serving").len(), 1);
}

#[test]
fn after_fifteen_minutes_the_run_is_suspended_and_no_item_has_failed() {
    for lanes in [1, 2, 8] {
        let rig = failing(1.5..f64::INFINITY, down());
        let (passed, cause, events) = suspension(rig.faked().limits(width(lanes)));
        assert_eq!(passed, 902);
        assert_has(&cause, "gave up after waiting 15m");
        assert_eq!(events_of(&events, "subagents:failed").len(), 0);
    }
}

#[test]
fn a_provider_that_is_back_just_before_the_deadline_is_found() {
    let rig = failing(1.5..901.0, down());
    let (items, _) = paused(rig.faked(), async |posse| run_map(&posse, 40).await.unwrap());
    assert_all_passed(&items, 40);
}

#[test]
fn a_quota_is_left_alone_until_it_resets() {
    let spent = Response::status(429, "daily limit").header("retry-after", 3600);
    let rig = failing(1.5..HOUR, spent.clone());
    let builder = with_retry(rig.faked(), |retry| retry.wait = seconds(7200));
    let (items, events) = paused(builder, async |posse| run_map(&posse, 40).await.unwrap());
    assert_all_passed(&items, 40);
    assert!(rig.model.requests().len() <= 44);
    assert_eq!(events_of(&events, "provider:waiting")[0]["wait_ms"], 3_600_000);

    let rig = failing(1.5..HOUR, spent);
    assert_eq!(suspension(rig.faked()).0, 902);
}

#[test]
fn a_quota_with_no_reset_or_a_refused_key_suspends_at_once_and_fails_no_item() {
    for refusal in [Response::status(429, "insufficient_quota"), Response::status(401, "bad key")] {
        let rig = failing(1.5..f64::INFINITY, refusal);
        let (passed, _, events) = suspension(rig.faked());
        assert_eq!((passed, events_of(&events, "subagents:failed").len()), (2, 0));
    }
}

#[test]
fn a_provider_that_never_served_gets_only_its_attempts() {
    let rig = failing(0.0..f64::INFINITY, down());
    let (passed, cause, events) = suspension(rig.faked().limits(width(8)));
    assert!((60..65).contains(&passed), "{passed}");
    assert_has(&cause, "gave up after attempt 8");
    assert_eq!(events_of(&events, "subagents:failed").len(), 0);
}

#[test]
fn attempts_that_the_user_chose_still_bind() {
    for (attempts, longest) in [(3, 5), (8, 70)] {
        let rig = failing(1.5..f64::INFINITY, down());
        let choose =
            |retry: &mut Retry| (retry.attempts, retry.has_chosen_attempts) = (attempts, true);
        let (passed, cause, _) = suspension(with_retry(rig.faked(), choose));
        assert!(passed <= longest, "{passed}");
        assert_has(&cause, &format!("gave up after attempt {attempts}"));
    }
}

#[test]
fn a_request_that_always_fails_while_others_pass_fails_alone() {
    for failure in [Response::status(500, "odd"), Response::status(429, "too large")] {
        let rig = Rig::new(move |seen| match seen.task() {
            "3" => failure.clone(),
            _ => Response::text("done").after(seconds(5)),
        });
        let builder = with_retry(rig.faked(), |retry| retry.wait = seconds(60));
        let (items, _) = paused(builder, async |posse| run_map(&posse, 400).await.unwrap());
        assert_all_passed(&items, 399);
        assert!(rig.requests_of("3").len() < 20);
    }
}

#[test]
fn such_a_request_does_not_block_a_map_of_one_lane_for_ever() {
    let rig = Rig::new(|seen| match seen.task() {
        "1" => Response::status(500, "odd"),
        _ => Response::text("done"),
    });
    let (items, _) = paused(rig.faked().limits(width(1)), async |posse| {
        run_map(&posse, 4).await.unwrap_err();
        let map = posse.resume_map("map", false).await.unwrap();
        posse.wait(map.id).await.unwrap();
        posse.items(map.id, 0, 4).await.unwrap()
    });
    assert_all_passed(&items, 3);
}

#[test]
fn a_resumed_session_is_patient_from_its_first_request() {
    let journal = MemoryJournal::default();
    let rig = Rig::new(done);
    rig.lead_with(rig.faked().journal(journal.clone()));
    let rig = failing(0.0..600.0, down());
    let builder = rig.faked().resume_from(journal.entries()).journal(journal);
    assert_eq!(rig.lead_with(builder).0.result, "done");
}

#[test]
fn an_outage_that_was_interrupted_long_ago_does_not_use_up_the_next_wait() {
    let rig = failing(0.5..2.0 * HOUR + 300.0, down());
    let (outcome, _) = paused(rig.faked(), async |posse| {
        posse.prompt(LEAD).await.unwrap();
        tokio::time::timeout(seconds(60), posse.prompt("second")).await.unwrap_err();
        posse.interrupt().await.unwrap();
        tokio::time::sleep(Duration::from_secs_f64(2.0 * HOUR)).await;
        posse.prompt("third").await.unwrap()
    });
    assert_eq!(outcome.result, "done");
}

#[test]
fn a_provider_that_says_it_is_unavailable_fails_no_item_however_often_it_is_given_up() {
    for (lanes, wait) in [(1, 0), (2, 0), (1, 900)] {
        let rig = failing(1.5..f64::INFINITY, down());
        let builder = rig.faked().limits(width(lanes));
        let (_, events) =
            paused(with_retry(builder, |retry| retry.wait = seconds(wait)), async |posse| {
                run_map(&posse, 40).await.unwrap_err();
                let map = posse.resume_map("map", false).await.unwrap();
                posse.wait(map.id).await.unwrap_err();
            });
        assert_eq!(events_of(&events, "subagents:failed").len(), 0, "{lanes} {wait}");
    }
}

#[test]
fn a_reply_that_breaks_off_in_a_long_outage_does_not_end_the_wait() {
    let watch = Stopwatch::default();
    let rig = Rig::new(move |_| match watch.seconds() {
        1.5..300.0 | 340.0..600.0 => down(),
        300.0..340.0 => Response::text("half a").cut(),
        _ => Response::text("done").after(seconds(1)),
    });
    let (items, _) = paused(rig.faked(), async |posse| run_map(&posse, 40).await.unwrap());
    assert_all_passed(&items, 40);
}
