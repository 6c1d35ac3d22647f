//! `inherit_context`.

use posse_testkit::Response;
use serde_json::json;

use crate::rig::*;

#[test]
fn a_fork_has_its_parents_conversation_as_it_was_at_the_spawn() {
    let rig = Rig::new(|seen| match (seen.system.contains("You are a sub-agent"), seen.turn()) {
        (false, 0) => Response::call("read", json!({"path": "before"})),
        (false, 1) => {
            agents([spawn("blocker"), spawn_with("fork", json!({"inherit_context": true}))])
        }
        (false, 2) => Response::call("read", json!({"path": "after"})),
        (false, 5) => agents([json!({"action": "send", "agent": "fork", "message": "again"})]),
        _ if seen.system.contains("You are a sub-agent") => Response::text("ok").after(seconds(1)),
        _ => Response::text("waiting"),
    });
    rig.write("before", "EARLY");
    rig.write("after", "LATE");
    rig.lead_with(rig.builder().limits(width(1)));

    let mut forks = rig.requests_of(LEAD);
    forks.retain(|seen| seen.system.contains("You are a sub-agent"));
    let [first, second] = &forks[..] else { panic!("{forks:#?}") };
    assert!(first.text().contains("EARLY") && !second.text().contains("LATE"));
    assert!(first.last().starts_with("fork\n\n<posse_notice>The conversation until"));
    assert_eq!(second.messages[..first.messages.len()], first.messages);
    assert_eq!(second.last(), "again");
}
