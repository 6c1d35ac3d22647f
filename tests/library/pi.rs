//! pi's toolset.

use posse::Toolset;
use posse_testkit::Response;
use serde_json::{Value, json};

use crate::rig::*;

fn subagent(name: &str, background: Value) -> Value {
    json!({"prompt": name, "description": name, "subagent_type": "general-purpose", "run_in_background": background})
}

#[test]
fn subagent_blocks_and_resume_goes_on_with_the_conversation() {
    let rig = Rig::new(|seen| match (seen.task(), seen.turn()) {
        (LEAD, 0) => Response::call("subagent", subagent("a", Value::Null))
            .and_call("subagent", subagent("b", Value::Null)),
        (LEAD, 1) => Response::call("subagent", json!({"prompt": "more", "resume": "a1"})),
        (LEAD, _) => Response::text("done"),
        _ => Response::text(format!("heard {}", seen.text())).after(seconds(1)),
    });
    let (_, events) = rig.lead_with(rig.builder().toolset(Toolset::Pi));
    let leads = rig.requests_of(LEAD);
    let files = "read edit bash write grep find ls";
    assert_eq!(
        leads[0].tools.join(" "),
        format!("{files} subagent get_subagent_result steer_subagent")
    );
    assert_eq!(rig.requests_of("a")[0].tools.join(" "), files);
    assert_eq!(story(&events)[..4], ["a1 created", "a1 started", "a2 created", "a2 started"]);
    assert_has(result_of(leads[1].last(), "b"), "heard b");
    assert_has(result_of(leads[2].last(), "a"), "heard a\nheard a\nmore");
}

#[test]
fn a_wait_lasts_through_the_queue_and_steering_arrives() {
    let look = |verbose| json!({"agent_id": "a2", "wait": true, "verbose": verbose});
    for verbose in [false, true] {
        let reply = Response::call("subagent", subagent("a", json!(true)))
            .and_call("subagent", subagent("b", json!(true)))
            .and_call("steer_subagent", json!({"agent_id": "a2", "message": "left"}))
            .and_call("get_subagent_result", look(verbose))
            .and_call("get_subagent_result", look(false));
        let rig = Rig::leading(reply, |seen| Response::text(seen.text()).after(seconds(3600)));
        rig.lead_with(rig.builder().toolset(Toolset::Pi).limits(width(1)).retry({
            let mut retry = posse::Retry::default();
            retry.stall = seconds(9000);
            retry
        }));
        let told = rig.requests_of(LEAD)[1].since_reply();
        assert_has(result_of(&told, "b"), "b\n\nleft");
        assert_eq!(told.contains("[told] b"), verbose);
    }
}
