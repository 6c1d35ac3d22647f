//! Every task ends once, with an honest status.

use posse::{Budget, SpawnRequest, Status, StopReason};
use posse_testkit::Response;
use serde_json::json;

use crate::rig::{LEAD, Rig, agents, paused, result_of, seconds, spawn};

/// A call that differs from turn to turn.
fn busy(turn: usize) -> Response {
    Response::text("Still looking.").and_call("read", json!({"path": format!("file{turn}")}))
}

#[test]
fn three_failures_have_three_endings_each_with_its_cause_and_text() {
    let rig = Rig::new(|seen| match (seen.task(), seen.turn()) {
        (LEAD, 0) => agents([
            spawn("broken"),
            json!({"action": "spawn", "name": "endless", "task": "endless", "max_turns": 2}),
            spawn("mute"),
        ]),
        (LEAD, _) => Response::text("done"),
        ("broken", 1..) => Response::status(500, "the server is on fire"),
        ("mute", _) => Response::text(""),
        (_, turn) => busy(turn),
    });
    rig.lead();
    let told = rig.told_to_lead();
    for (name, expected) in [
        ("broken", &["status=\"error\"", "on fire", "attempt 8", "Still looking."][..]),
        ("endless", &["status=\"aborted\" turns=\"7\"", "its 2 turns", "Still looking."]),
        ("mute", &["status=\"completed\"", "The answer was empty."]),
    ] {
        let result = result_of(&told, name);
        assert!(expected.iter().all(|part| result.contains(part)), "{result}");
    }
}

#[test]
fn a_silent_stream_fails_as_stalled_and_a_slow_one_is_left_alone() {
    let rig = Rig::new(|seen| match (seen.task(), seen.turn()) {
        (LEAD, 0) => agents([spawn("silent"), spawn("slow"), spawn("quick")]),
        (LEAD, _) => Response::text("done"),
        ("silent", _) => Response::text("half a").silent(),
        ("slow", _) => Response::text("one two three four five").slow(seconds(299)),
        _ => Response::text("at once"),
    });
    rig.lead();
    let told = rig.told_to_lead();
    assert!(result_of(&told, "silent").contains("stalled") && !told.contains("half a"));
    assert!(result_of(&told, "slow").contains("four five"));
    assert_eq!((rig.requests_of("silent").len(), rig.requests_of("slow").len()), (8, 1));
    let order = ["quick", "slow", "silent"].map(|name| told.find(&format!("name=\"{name}\"")));
    assert!(order.is_sorted(), "{order:?}");
}

#[test]
fn an_agent_that_heeds_the_warning_has_wrapped_up() {
    let rig = Rig::new(|seen| match seen.last().contains("Wrap up now") {
        true => Response::text("This is what I have."),
        false => busy(seen.turn()),
    });
    let (outcome, _) = paused(rig.builder(), async |posse| {
        let mut request = SpawnRequest::new("child", "work");
        request.max_turns = Some(3);
        posse.spawn(request).await.unwrap();
        posse.wait("child").await.unwrap()
    });
    assert_eq!((outcome.status, outcome.turns), (Status::WrappedUp, 4));
}

#[test]
fn going_in_circles_is_warned_at_the_fifth_turn_and_aborted_at_the_twentieth() {
    let rig = Rig::new(|_| Response::call("read", json!({"path": "."})));
    let (outcome, _) = rig.lead();
    assert_eq!((outcome.status, outcome.turns), (Status::Aborted, 20));
    assert!(outcome.error.as_ref().unwrap().contains("going in circles"));
    let warned = rig.model.requests().into_iter().filter(|seen| seen.last().contains("same calls"));
    assert_eq!(warned.map(|seen| seen.turn()).collect::<Vec<_>>(), [5]);
}

#[test]
fn waiting_long_for_a_child_is_not_going_in_circles() {
    let rig = Rig::new(|seen| match (seen.task(), seen.turn()) {
        (LEAD, 0) => agents([spawn("slow")]),
        (LEAD, _) if seen.last().contains("<agent_result") => Response::text("done"),
        (LEAD, _) => agents([json!({"action": "wait"})]),
        _ => Response::text("a b c d e f").slow(seconds(200)),
    });
    let (outcome, _) = rig.lead();
    assert_eq!((outcome.status, outcome.turns > 20), (Status::Completed, true));
}

#[test]
fn arguments_that_were_cut_off_never_run_and_tries_are_bounded() {
    let whole = r#"{"path": "M", "old_string": "", "new_string": "half"}"#;
    for (arguments, finish) in [
        (&whole[..45], StopReason::Length),
        (&whole[..45], StopReason::Finished),
        (whole, StopReason::Length),
    ] {
        let rig = Rig::new(move |_| Response::raw_call("edit", arguments).finish(finish));
        let builder = rig.builder().mode(posse::Mode::Bypass);
        let (outcome, _) = paused(builder, async |posse| posse.prompt(LEAD).await.unwrap());
        assert_eq!((outcome.status, outcome.turns), (Status::Error, 3));
        assert!(rig.model.requests()[1].last().starts_with("Not run:"));
        assert!(!rig.path("M").exists());
    }
}

#[test]
fn a_panic_ends_one_agent_and_no_other() {
    let rig = Rig::new(|seen| match (seen.task(), seen.turn()) {
        (LEAD, 0) => agents([spawn("doomed"), spawn("fine")]),
        ("doomed", _) => std::panic::resume_unwind(Box::new("a bug in a model")),
        _ => Response::text("ok"),
    });
    assert_eq!(rig.lead().0.status, Status::Completed);
    let told = rig.told_to_lead();
    assert!(result_of(&told, "doomed").contains("panicked: a bug in a model"));
    assert!(result_of(&told, "fine").contains("status=\"completed\""));
}

#[test]
fn a_turn_budget_covers_the_whole_tree() {
    let rig = Rig::new(|seen| match (seen.task(), seen.turn()) {
        (LEAD, 0) => agents(["a", "b", "c", "d", "e", "f"].map(spawn)),
        (LEAD, _) => Response::text("waiting"),
        (_, turn) => busy(turn).after(seconds(1)),
    });
    let mut budget = Budget::default();
    budget.turns = Some(13);
    let ((outcome, agents), _) = paused(rig.builder().budget(budget), async |posse| {
        (posse.prompt(LEAD).await.unwrap(), posse.wait_all().await.unwrap())
    });
    assert_eq!((outcome.status, rig.model.requests().len()), (Status::Aborted, 13));
    assert_eq!(agents.iter().map(|agent| agent.status).collect::<Vec<_>>(), [Status::Aborted; 6]);
}
