//! Going on with another model while one is down.

use std::ops::Range;

use posse::{Budget, ControlError, Error, ItemStatus, ModelInfo, Price};
use posse_testkit::{Response, ScriptedModel};
use serde_json::json;

use crate::rig::*;

/// It answers with its id in a second, for 1,000 tokens at `price` a million.
fn model(id: &'static str, price: f64, down: Range<f64>, failure: Response) -> ScriptedModel {
    let (watch, mut info) = (Stopwatch::default(), ModelInfo::new(id));
    info.price = Some(Price::new(price, price));
    let script = move |_: &_| match down.contains(&watch.seconds()) {
        true => failure.clone(),
        false => Response::text(id).usage(900, 100).after(seconds(1)),
    };
    ScriptedModel::new(script).with_info(info)
}

fn down() -> Response {
    Response::status(503, "down")
}

fn healthy(id: &'static str, price: f64) -> ScriptedModel {
    model(id, price, 0.0..0.0, down())
}

fn switches(events: &[posse::Event]) -> Vec<String> {
    let switches = events_of(events, "provider:switched");
    let name = |id: &serde_json::Value| id.as_str().unwrap().to_owned();
    switches
        .iter()
        .map(|switch| format!("{} to {}", name(&switch["from"]), name(&switch["to"])))
        .collect()
}

#[test]
fn agents_go_on_with_the_fallback_at_its_price_and_return() {
    let reset = Response::status(429, "daily limit").header("retry-after", 100);
    for failure in [down(), reset] {
        let rig = Rig::new(done);
        let builder = rig.faked().model(model("one/first", 1.0, 10.0..100.0, failure));
        let ((items, usage), events) =
            paused(builder.fallback(healthy("two/second", 10.0)), async |posse| {
                (run_map(&posse, 800).await.unwrap(), posse.usage().await.unwrap())
            });
        let by = |id| items.iter().filter(|item| item.answer == id).count() as f64;
        assert_eq!(by("one/first") + by("two/second"), 800.0);
        assert!(by("two/second") > 300.0 && items.last().unwrap().answer == "one/first");
        let cost = by("one/first") * 0.001 + by("two/second") * 0.01;
        assert!((usage.cost_usd.unwrap() - cost).abs() < 1e-9, "{usage:?}");
        assert_eq!(switches(&events), ["one/first to two/second", "two/second to one/first"]);
    }
}

#[test]
fn a_spent_quota_and_a_fallback_with_a_wrong_key_are_passed_over() {
    let always = 0.0..f64::INFINITY;
    let first =
        model("one/first", 1.0, always.clone(), Response::status(429, "insufficient_quota"));
    let second = model("two/second", 1.0, always, Response::status(401, "bad key"));
    let rig = Rig::new(done);
    let builder = rig.faked().model(first).fallback(second).fallback(healthy("three/third", 1.0));
    let (items, events) = paused(builder, async |posse| run_map(&posse, 100).await.unwrap());
    assert_eq!(items.iter().filter(|item| item.answer == "three/third").count(), 100);
    let warnings = events_of(&events, "warning");
    assert_eq!(warnings.len(), 1);
    assert_has(warnings[0]["message"].as_str().unwrap(), "bad key");
}

#[test]
fn a_broken_fallback_does_not_end_the_wait_for_the_first_model() {
    let rig = Rig::new(done);
    let second =
        model("two/second", 1.0, 0.0..f64::INFINITY, Response::status(404, "no such model"));
    let builder = rig.faked().model(model("one/first", 1.0, 1.5..600.0, down())).fallback(second);
    let (items, _) = paused(builder, async |posse| run_map(&posse, 20).await.unwrap());
    assert_eq!(
        items
            .iter()
            .filter(|item| item.status == ItemStatus::Agent(posse::Status::Completed))
            .count(),
        20
    );
}

#[test]
fn with_every_model_down_the_run_is_suspended_and_names_each() {
    let rig = Rig::new(done);
    let first = model("one/first", 1.0, 1.5..f64::INFINITY, Response::status(503, "first is down"));
    let second = model("two/second", 1.0, 1.5..f64::INFINITY, Response::status(503, "second too"));
    let (ended, events) =
        paused(rig.faked().model(first).fallback(second), async |posse| run_map(&posse, 40).await);
    let Err(Error::Control(ControlError::Suspended(cause))) = ended else { panic!("{ended:?}") };
    assert_has(&cause, "first is down");
    assert_has(&cause, "second too");
    assert_eq!(events_of(&events, "subagents:failed").len(), 0);
}

#[test]
fn a_wrong_key_or_a_rate_limit_does_not_send_the_work_elsewhere() {
    let limit = Response::status(429, "slow down").header("retry-after", 20);
    for (failure, is_answered) in [(Response::status(401, "bad key"), false), (limit, true)] {
        let (rig, second) = (Rig::new(done), healthy("two/second", 1.0));
        let builder = rig.faked().model(model("one/first", 1.0, 0.0..30.0, failure));
        let (ended, _) =
            paused(builder.fallback(second.clone()), async |posse| posse.prompt(LEAD).await);
        assert_eq!((ended.is_ok(), second.requests().len()), (is_answered, 0));
    }
}

#[test]
fn the_fallback_takes_over_in_the_middle_of_a_task() {
    let rig = Rig::new(|seen| match seen.turn() {
        0 => Response::call("bash", json!({"command": "echo found"})),
        _ => down(),
    });
    let second = healthy("two/second", 1.0);
    let (outcome, _) = rig.lead_with(rig.faked().fallback(second.clone()));
    assert_eq!((&*outcome.result, rig.processes.started().len()), ("two/second", 1));
    assert_has(second.requests()[0].last(), "found");
}

#[test]
fn a_fallback_of_unknown_price_is_refused_under_a_budget() {
    let (rig, mut budget) = (Rig::new(done), Budget::default());
    budget.usd = Some(1.0);
    let builder = rig.faked().model(healthy("one/first", 1.0)).fallback(rig.model.clone());
    let error = builder.budget(budget).build().err().unwrap().to_string();
    assert_has(&error, "the price of test/scripted is unknown");
}
