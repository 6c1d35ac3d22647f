//! A Rust host's hooks.

use posse::{Action, CallContext, Contribution, Error, Hooks, Placement, ToolCall, ToolResult};
use posse_testkit::Response;
use serde_json::json;

use crate::rig::*;

struct Careful;

#[posse::async_trait]
impl Hooks for Careful {
    fn applies_to(&self, persona: &str) -> bool {
        persona == "main"
    }

    async fn before_user_message(&self, text: String) -> Result<String, String> {
        if text.contains("key") { Err("It holds a key.".into()) } else { Ok(text) }
    }

    async fn prompt_contributions(&self, _: &CallContext) -> Vec<Contribution> {
        vec![Contribution::new(Placement::SystemPre, "Be careful.")]
    }

    async fn after_tool_call(
        &self,
        _: &CallContext,
        _: &ToolCall,
        action: Option<&Action>,
    ) -> Option<String> {
        matches!(action, Some(Action::Command { .. })).then(|| "no commands".to_owned())
    }

    async fn after_tool_result(&self, _: &CallContext, _: &ToolCall, result: &mut ToolResult) {
        result.output += " (seen)";
    }
}

#[test]
fn hooks_shape_the_tasks_of_their_persona() {
    let rig = Rig::leading(
        Response::call("bash", json!({"command": "true"})).and_call("agents", spawn("child")),
        done,
    );
    let (refused, _) = paused(rig.faked().hooks(Careful), async |posse| {
        posse.prompt(LEAD).await.unwrap();
        posse.steer("main", "my key").await
    });
    assert_eq!(refused, Err(Error::Blocked("It holds a key.".into())));
    assert_has(&rig.told_to_lead(), "Blocked: no commands (seen)");
    let is_told =
        |task| rig.requests_of(task)[0].system.starts_with("Be careful.\n\nYou are posse");
    assert!(is_told(LEAD) && !is_told("child"));
}
