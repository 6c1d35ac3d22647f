//! pi's three tools for delegation, as faces of the same operations as `agents`.

use std::sync::Arc;

use posse_core::{
    CallContext, Lane, Overlap, Prepared, Roster, SpawnRequest, Thinking, Tool, ToolError,
    ToolSpec, async_trait, parse_declared_arguments,
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::operations::{CallerKind, Operation, Page};
use super::with_types;

const SUBAGENT: &str = "\
Hand a task to a sub-agent, and get its answer. Do it for independent parts of a big job, and for \
searches whose details you will not need. Calls in one reply run in parallel. Without \
inherit_context it sees nothing of this conversation, so the prompt must hold the goal, the paths \
and what to report. With run_in_background you get its id at once, and its answer later, unasked, \
as <agent_result>: never poll.";

/// `subagent`, `get_subagent_result` and `steer_subagent`, whose spawns `roster` describes.
pub fn pi_agents(roster: Arc<dyn Roster>) -> Vec<Arc<dyn Tool>> {
    vec![Arc::new(Face::Spawn(roster)), Arc::new(Face::Result), Arc::new(Face::Steer)]
}

enum Face {
    Spawn(Arc<dyn Roster>),
    Result,
    Steer,
}

#[derive(Deserialize)]
struct Spawn {
    prompt: String,
    #[serde(default)]
    description: String,
    subagent_type: Option<String>,
    model: Option<String>,
    thinking: Option<Thinking>,
    max_turns: Option<u32>,
    run_in_background: Option<bool>,
    resume: Option<String>,
    inherit_context: Option<bool>,
}

#[derive(Deserialize)]
struct Look {
    agent_id: String,
    #[serde(default)]
    wait: bool,
    #[serde(default)]
    verbose: bool,
    #[serde(default)]
    offset: usize,
}

#[derive(Deserialize)]
struct Steer {
    agent_id: String,
    message: String,
}

#[async_trait]
impl Tool for Face {
    fn spec(&self) -> ToolSpec {
        let object = |required: &[&str], properties| json!({"type": "object", "properties": properties, "required": required});
        let levels: Vec<_> = Thinking::ALL.iter().map(|level| level.as_str()).collect();
        match self {
            Self::Spawn(roster) => {
                let properties = json!({
                    "prompt": {"type": "string"},
                    "description": {"type": "string", "description": "Its name: a few words"},
                    "subagent_type": {"type": "string"},
                    "model": {"type": "string"},
                    "thinking": {"type": "string", "enum": levels},
                    "max_turns": {"type": "integer"},
                    "run_in_background": {"type": "boolean"},
                    "resume": {"type": "string", "description": "The id of an agent to go on with"},
                    "inherit_context": {"type": "boolean"},
                });
                let parameters = object(&["prompt", "description", "subagent_type"], properties);
                ToolSpec::new("subagent", with_types(SUBAGENT, &**roster), parameters)
            }
            Self::Result => {
                let properties = json!({
                    "agent_id": {"type": "string"},
                    "wait": {"type": "boolean", "description": "Until it has ended"},
                    "verbose": {"type": "boolean", "description": "Its whole conversation"},
                    "offset": {"type": "integer", "description": "For the rest of a cut answer"},
                });
                let description = "A sub-agent's status and answer.";
                ToolSpec::new("get_subagent_result", description, object(&["agent_id"], properties))
            }
            Self::Steer => {
                let properties =
                    json!({"agent_id": {"type": "string"}, "message": {"type": "string"}});
                let description = "Send a sub-agent a message, which it reads in its next turn.";
                ToolSpec::new(
                    "steer_subagent",
                    description,
                    object(&["agent_id", "message"], properties),
                )
            }
        }
    }

    fn overlap(&self, _: &Map<String, Value>) -> Overlap {
        match self {
            Self::Spawn(_) => Overlap::Spawns,
            Self::Result => Overlap::Waits,
            Self::Steer => Overlap::Runtime,
        }
    }

    fn is_repeatable(&self, _: &Map<String, Value>) -> bool {
        true
    }

    async fn prepare(
        &self,
        arguments: Value,
        context: &CallContext,
    ) -> Result<Prepared, ToolError> {
        let operation = match self {
            Self::Spawn(roster) => {
                spawn(&**roster, parse_declared_arguments(arguments)?, context).await?
            }
            Self::Result => {
                let Look { agent_id, wait, verbose, offset } = parse_declared_arguments(arguments)?;
                Operation::Result { agent: agent_id, page: Page { verbose, offset }, wait }
            }
            Self::Steer => {
                let Steer { agent_id, message } = parse_declared_arguments(arguments)?;
                Operation::Send { agent: agent_id, message, lane: Lane::Background }
            }
        };
        operation.prepare(CallerKind::Agent, context)
    }
}

async fn spawn(
    roster: &dyn Roster,
    given: Spawn,
    context: &CallContext,
) -> Result<Operation, ToolError> {
    if let Some(agent) = given.resume {
        let lane =
            if given.run_in_background == Some(true) { Lane::Background } else { Lane::Foreground };
        return Ok(Operation::Send { agent, message: given.prompt, lane });
    }
    let mut request = SpawnRequest::new(given.description, given.prompt);
    request.agent_type = given.subagent_type;
    request.model = given.model;
    request.thinking = given.thinking;
    request.max_turns = given.max_turns;
    request.background = given.run_in_background;
    request.inherit_context = given.inherit_context;
    Operation::spawn(roster, request, Lane::Foreground, context).await
}
