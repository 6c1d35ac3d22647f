//! The demo's model. It keeps no state: like a real one, it has only the conversation to go by.

use std::time::Duration;

use posse::{Message, Model, ModelError, ModelInfo, Progress, Reply, Request, async_trait};
use serde_json::json;

use super::notes::Notes;
use super::surveyors::{Move, STEERED, STEERING, SURVEYORS};

/// Each reply takes this long, so that the user can watch the queue move.
const THINKING_TIME: Duration = Duration::from_millis(300);

/// The one command of the demo. It changes nothing.
pub const WATCHED: &str = "uname -sm";

const NEXT_STEP: &str = "To use a real model, set a key such as OPENAI_API_KEY or pass -m \
                         ollama/NAME, and run: posse exec 'Explain this project'";

pub struct Script(ModelInfo);

impl Script {
    pub fn new() -> Self {
        Self(ModelInfo::new("demo/script"))
    }
}

#[async_trait]
impl Model for Script {
    fn info(&self) -> &ModelInfo {
        &self.0
    }

    async fn respond(&self, request: Request<'_>, _: &dyn Progress) -> Result<Reply, ModelError> {
        tokio::time::sleep(THINKING_TIME).await;
        let notes = Notes::of(request.messages);
        let Some(surveyor) = SURVEYORS.iter().find(|one| notes.task().starts_with(one.task)) else {
            return Ok(lead(request.messages, &notes));
        };
        Ok(match surveyor.next_move(&notes) {
            Move::Answer(finding) => Reply::text(finding),
            Move::Read(paths) => (paths.iter())
                .fold(Reply::default(), |reply, path| reply.call("read", json!({"path": path}))),
        })
    }
}

/// The main agent delegates, steers one surveyor, starts a monitor, waits for all and reports.
fn lead(messages: &[Message], notes: &Notes) -> Reply {
    if messages.len() == 1 {
        let spawns = SURVEYORS.iter().map(
            |surveyor| json!({"action": "spawn", "name": surveyor.name, "task": surveyor.task}),
        );
        let steer = json!({"action": "send", "agent": STEERED, "message": STEERING});
        let reply = Reply::text("Six sub-agents will survey this folder, four at a time.");
        let reply = spawns.chain([steer]).fold(reply, |reply, call| reply.call("agents", call));
        return reply
            .call("jobs", json!({"action": "monitor", "name": "machine", "command": WATCHED}));
    }
    let finding = |name| Some(format!("{name:>9}: {}\n", notes.result_of(name)?));
    match SURVEYORS.iter().map(|surveyor| finding(surveyor.name)).collect::<Option<String>>() {
        Some(findings) => {
            let machine = notes.monitor_said().unwrap_or("the monitor has not reported");
            Reply::text(format!("\n{findings}  machine: {machine}\n\n{NEXT_STEP}"))
        }
        None => Reply::default().call("agents", json!({"action": "wait", "all": true})),
    }
}
