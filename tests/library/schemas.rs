//! Answers that must match a schema.

use posse_testkit::Response;
use serde_json::{Value, json};

use crate::rig::*;

fn told_after(answers: &'static [&str], schema: Value) -> (Rig, String) {
    let reply = agents([spawn_with("child", json!({"schema": schema}))]);
    let rig = Rig::leading(reply, |seen| Response::text(answers[seen.turn()]));
    rig.lead();
    let told = rig.told_to_lead();
    (rig, told)
}

fn counting() -> Value {
    json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]})
}

#[test]
fn an_answer_is_repaired_and_loses_its_fence() {
    let (rig, told) =
        told_after(&["Two.", r#"{"n": "2"}"#, "Here:\n```json\n{\"n\": 2}\n```"], counting());
    let requests =
        rig.requests_of(&rig.model.requests().iter().find(|s| s.task() != LEAD).unwrap().text());
    assert_has(requests[0].last(), r#""required":["n"]"#);
    assert_has(requests[1].last(), "it is not JSON");
    assert_has(requests[2].last(), "at `/n`");
    assert!(result_of(&told, "child").ends_with(">\n{\"n\": 2}\n"), "{told}");
}

#[test]
fn after_two_repairs_the_agent_has_failed() {
    let (_, told) = told_after(&["a", "b", "c"], counting());
    assert_has(result_of(&told, "child"), "status=\"error\" turns=\"3\"");
    assert_has(&told, "does not match the schema");
}

#[test]
fn a_schema_that_cannot_be_used_spawns_nothing() {
    for schema in [json!({"type": "thing"}), json!({"$ref": "other.json"})] {
        let (rig, told) = told_after(&[], schema);
        assert_has(&told, "the schema is not valid");
        assert_eq!(rig.model.requests().len(), 2);
    }
}
