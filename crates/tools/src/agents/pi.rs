//! pi's three tools for delegation. They run the same operations as the `agents` tool.

use std::sync::Arc;

use posse_core::{
    CallContext, Lane, Overlap, Prepared, Roster, SpawnRequest, Thinking, Tool, ToolError,
    ToolSpec, async_trait, parameters_of, parse_declared_arguments,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::caller::CallerKind;
use super::operations::{Operation, Page};
use super::with_types;

const SUBAGENT: &str = "\
Hand a task to a sub-agent, and get its answer. Do it for independent parts of a big job, and for \
searches whose details you will not need. Calls in one reply run in parallel. Without \
inherit_context it sees nothing of this conversation, so the prompt must hold the goal, the paths \
and what to report. With run_in_background you get its id at once, and its answer later, unasked, \
as <agent_result>: never poll.";

/// `subagent`, `get_subagent_result` and `steer_subagent`, whose spawns `roster` describes.
pub fn pi_agents(roster: Arc<dyn Roster>) -> Vec<Arc<dyn Tool>> {
    vec![Arc::new(PiTool::Spawn(roster)), Arc::new(PiTool::Result), Arc::new(PiTool::Steer)]
}

enum PiTool {
    Spawn(Arc<dyn Roster>),
    Result,
    Steer,
}

#[derive(Deserialize, JsonSchema)]
struct SpawnArguments {
    prompt: String,
    // The schema requires `description` and `subagent_type`, but a call without them is accepted.
    #[serde(default)]
    #[schemars(!default, description = "Its name: a few words")]
    description: String,
    #[schemars(required)]
    subagent_type: Option<String>,
    model: Option<String>,
    #[schemars(with = "Option<String>", extend("enum" = Thinking::ALL))]
    thinking: Option<Thinking>,
    max_turns: Option<u32>,
    run_in_background: Option<bool>,
    #[schemars(description = "The id of an agent to go on with")]
    resume: Option<String>,
    inherit_context: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct ResultArguments {
    agent_id: String,
    #[serde(default)]
    #[schemars(description = "Until it has ended")]
    wait: bool,
    #[serde(default)]
    #[schemars(description = "Its whole conversation")]
    verbose: bool,
    #[serde(default)]
    #[schemars(description = "For the rest of a cut answer")]
    offset: usize,
}

#[derive(Deserialize, JsonSchema)]
struct SteerArguments {
    agent_id: String,
    message: String,
}

#[async_trait]
impl Tool for PiTool {
    fn spec(&self) -> ToolSpec {
        match self {
            Self::Spawn(roster) => ToolSpec::new(
                "subagent",
                with_types(SUBAGENT, &**roster),
                parameters_of::<SpawnArguments>(),
            ),
            Self::Result => {
                let description = "A sub-agent's status and answer.";
                ToolSpec::new(
                    "get_subagent_result",
                    description,
                    parameters_of::<ResultArguments>(),
                )
            }
            Self::Steer => {
                let description = "Send a sub-agent a message, which it reads in its next turn.";
                ToolSpec::new("steer_subagent", description, parameters_of::<SteerArguments>())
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
                let ResultArguments { agent_id, wait, verbose, offset } =
                    parse_declared_arguments(arguments)?;
                Operation::Result { agent: agent_id, page: Page { verbose, offset }, wait }
            }
            Self::Steer => {
                let SteerArguments { agent_id, message } = parse_declared_arguments(arguments)?;
                Operation::Send { agent: agent_id, message, lane: Lane::Background }
            }
        };
        operation.prepare(CallerKind::Agent, context)
    }
}

async fn spawn(
    roster: &dyn Roster,
    given: SpawnArguments,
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
