//! The calls of one reply take effect in order, and what was called off stays off.

use posse_testkit::Response;
use serde_json::json;

use crate::rig::*;

#[test]
fn a_call_after_one_that_waits_waits_too() {
    let close = json!({"action": "close", "agent": "k"});
    for calls in [
        vec![spawn("k"), json!({"action": "wait", "name": "k"}), close.clone()],
        vec![spawn_with("k", json!({"background": false})), close.clone()],
    ] {
        let rig = Rig::leading(agents(calls), |_| Response::text("found").after(seconds(9)));
        rig.lead();
        assert_has(result_of(&rig.told_to_lead(), "k"), "status=\"completed\"");
    }
}

#[test]
fn a_stopped_task_and_its_steering_do_not_come_back() {
    let send = |message: &str| json!({"action": "send", "agent": "v", "message": message});
    let close = json!({"action": "close", "agent": "v"});
    let calls = [spawn("first"), spawn("v"), send("and quickly"), close, send("hello")];
    let rig = Rig::leading(agents(calls), |_| Response::text("ok").after(seconds(1)));
    rig.lead_with(rig.builder().limits(width(1)));
    assert_eq!(rig.requests_of("hello").len(), 1);
}

#[test]
fn an_answer_stands_if_a_late_result_gets_no_reply() {
    let rig = Rig::new(|seen| match (seen.task(), seen.turn()) {
        (LEAD, 0) => agents([spawn("late")]),
        (LEAD, 1) => Response::text("The answer."),
        (LEAD, _) => Response::text(""),
        _ => Response::text("ok").after(seconds(5)),
    });
    assert_eq!(rig.lead().0.result, "The answer.");
}
