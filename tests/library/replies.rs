//! Replies that are no answer, and requests that a provider takes only when they are changed.

use std::sync::Mutex;

use posse::{
    Budget, Message, Model, ModelError, ModelErrorKind, ModelInfo, Outcome, Price, Progress, Reply,
    Request, Status, StopReason, ToolCall, Usage, async_trait,
};
use posse_testkit::Response;
use serde_json::json;

use crate::rig::*;

type Step = Box<dyn FnOnce(&Request<'_>) -> Result<Reply, ModelError> + Send>;

/// A model at $1 and $10 a million that takes each of its steps once.
struct Stepwise(ModelInfo, Mutex<std::vec::IntoIter<Step>>);

#[async_trait]
impl Model for Stepwise {
    fn info(&self) -> &ModelInfo {
        &self.0
    }

    async fn respond(&self, request: Request<'_>, _: &dyn Progress) -> Result<Reply, ModelError> {
        let step = self.1.lock().unwrap().next().expect("there is one request too many");
        step(&request)
    }
}

fn run(dollars: Option<f64>, steps: Vec<Step>) -> (Outcome, Rig) {
    let (rig, mut budget) = (Rig::new(done), Budget::default());
    budget.usd = dollars;
    let mut info = ModelInfo::new("test/stepwise");
    (info.max_output, info.price) = (Some(64_000), Some(Price::new(1.0, 10.0)));
    let model = Stepwise(info, Mutex::new(steps.into_iter()));
    let (outcome, _) = rig.lead_with(rig.faked().model(model).budget(budget));
    (Outcome::clone(&outcome), rig)
}

fn used() -> Usage {
    let mut usage = Usage::new(1000, 100);
    usage.cost_usd = Some(0.002);
    usage
}

fn reply(change: impl FnOnce(&mut Reply, &Request<'_>) + Send + 'static) -> Step {
    Box::new(|request| {
        let mut reply = Reply::text("done");
        reply.usage = used();
        change(&mut reply, request);
        Ok(reply)
    })
}

fn failure(kind: ModelErrorKind, change: impl FnOnce(&mut ModelError) + Send + 'static) -> Step {
    Box::new(move |_| {
        let mut error = ModelError::new(kind, "it went wrong");
        change(&mut error);
        Err(error)
    })
}

fn call() -> ToolCall {
    ToolCall::new("call", "bash", r#"{"command": "echo hello"}"#)
}

#[test]
fn an_unusable_reply_is_paid_for_and_asked_again_twice() {
    let unusable = || failure(ModelErrorKind::Unusable, |error| error.usage = Some(used().into()));
    let told = reply(|_, request| assert_has(&request.messages[1].to_string(), "nothing was run"));
    let (outcome, _) = run(None, vec![unusable(), unusable(), told]);
    assert_eq!((&*outcome.result, outcome.usage.input_tokens), ("done", 3000));
    assert_eq!(outcome.usage.unconfirmed_usd, 0.0);

    let (outcome, _) = run(None, vec![unusable(), unusable(), unusable()]);
    assert_eq!((outcome.status, outcome.error.as_deref()), (Status::Error, Some("it went wrong")));
}

#[test]
fn an_empty_reply_after_a_call_is_asked_again_and_then_an_error() {
    for (empty_replies, status) in [(2, Status::Completed), (3, Status::Error)] {
        let rig = Rig::new(move |seen| match seen.turn() {
            0 => Response::call("bash", json!({"command": "echo hello"})),
            turn if turn <= empty_replies => Response::text(" "),
            _ => Response::text("done"),
        });
        let (outcome, _) = rig.lead_with(rig.faked());
        assert_eq!((outcome.status, outcome.turns), (status, 4));
    }
}

#[test]
fn no_call_of_a_refusal_runs_and_its_reason_is_shown() {
    let refusal = reply(|reply, _| {
        (reply.stop, reply.refusal) = (StopReason::Refusal, Some("against the policy".into()));
        reply.calls.push(call());
    });
    let (outcome, rig) = run(None, vec![refusal]);
    assert_has(outcome.error.as_deref().unwrap(), "declined to answer: against the policy");
    assert_eq!(rig.processes.started().len(), 0);
}

#[test]
fn refused_reasoning_is_dropped() {
    let thinks =
        reply(|reply, _| (reply.native, reply.calls) = (Some(json!("signed")), vec![call()]));
    let plain = reply(|_, request| {
        assert!(
            matches!(&request.messages[1], Message::Assistant(reply) if reply.native.is_none())
        );
    });
    let (outcome, _) = run(None, vec![thinks, failure(ModelErrorKind::Reasoning, |_| {}), plain]);
    assert_eq!(outcome.result, "done");
}

#[test]
fn a_lower_output_limit_that_the_provider_names_is_taken_and_kept() {
    for kind in [ModelErrorKind::RateLimited, ModelErrorKind::Quota] {
        let too_high = failure(kind, |error| error.accepted_output = Some(3000));
        let first = reply(|reply, request| {
            assert_eq!(request.max_output, Some(3000));
            reply.calls.push(call());
        });
        let second = reply(|_, request| assert_eq!(request.max_output, Some(3000)));
        assert_eq!(run(None, vec![too_high, first, second]).0.result, "done");
    }
}

#[test]
fn under_a_budget_a_failure_is_assumed_to_cost_what_it_can_have_cost() {
    let assumed = |change: fn(&mut ModelError)| {
        let steps = vec![failure(ModelErrorKind::Transient, change), reply(|_, _| {})];
        let usage = run(Some(5.0), steps).0.usage;
        assert!(
            (usage.cost_usd.unwrap() - usage.unconfirmed_usd - 0.002).abs() < 1e-9,
            "{usage:?}"
        );
        usage.unconfirmed_usd
    };
    assert_eq!(assumed(|error| error.free = true), 0.0);
    let input = assumed(|error| error.before_output = true);
    assert!((0.001..0.03).contains(&input), "{input}");
    assert!((assumed(|_| {}) - input - 0.64).abs() < 1e-9);
}
