//! The `agents` tool: delegation.

mod caller;
mod map;
mod operations;
mod pi;
mod report;
mod workflow;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use posse_core::workflow::Workflows;
use posse_core::{
    CallContext, Check, Isolation, Lane, MapSpec, Overlap, Prepared, Roster, SpawnRequest,
    Thinking, Tool, ToolError, ToolSpec, Wait, Workspaces, parameters_of, parse_declared_arguments,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use caller::CallerKind;
use operations::{Operation, Page};
pub use pi::pi_agents;

use crate::Files;
use crate::arguments::{refuse_if_given, required};
use crate::search::glob_files;

const DEFAULT_WAIT_MS: u64 = 30_000;
const MAX_WAIT_MS: u64 = 600_000;

const DESCRIPTION: &str = "\
Hand work to sub-agents, which run in parallel in this workspace. Do it for independent parts of \
a big job, and for searches whose details you will not need; do small things yourself. Spawn all \
of them in one reply: any beyond the limit are queued. Without inherit_context a sub-agent sees \
nothing of this conversation, so its task must hold the goal, the paths and what to report. Give no two the same \
files to change.";
const DELIVERY_TO_AGENT: &str = "Each answer comes to you unasked, once, as <agent_result>: never poll. \
With nothing else to do, wait or just end your reply, and you will be woken.";
const DELIVERY_TO_HOST: &str =
    "Each answer comes once, as <agent_result>, from wait: call that until you have them all.";
const ACTIONS: &str = "\
spawn(task, name, type?): start one.
send(agent, message): steer it or, if it has finished, give it a follow-up.
wait(agents?, all?, timeout_ms?): until an answer comes, or with all, every one.
result(agent, verbose?, offset?): its status and answer, or the rest of a cut one.
map(name, task, items or glob, check?): one agent an item, and one result for all. {item} in task \
and in the shell command check is the item. Best for over ten alike. result pages it.
workflow(script or path or name, args?): a script that runs agents in stages. With none, its guide.
merge(agent): apply the changes of one that had isolation.
list. close(agent): stop it.";
const MERGE_BY_HAND_ADVICE: &str = "Its work stays on its branch: bring it over by hand.";
const RESOLVE_CONFLICTS_ADVICE: &str = "Its work stays on its branch. Send it a message to resolve the conflicts: \
its next task starts on today's files, with git's markers in them. Then merge again.";

/// The `agents` tool. It works only inside a runtime, which gives each call its `Control`.
pub struct Agents {
    roster: Arc<dyn Roster>,
    workspaces: Option<Arc<dyn Workspaces>>,
    files: Option<Files>,
    workflows: Option<Arc<dyn Workflows>>,
    caller: CallerKind,
}

impl Agents {
    /// A tool whose spawns are described by `roster`.
    pub fn new(roster: Arc<dyn Roster>) -> Self {
        Self { roster, workspaces: None, files: None, workflows: None, caller: CallerKind::Agent }
    }

    /// Lets the tool merge the work of isolated agents.
    #[must_use]
    pub fn with_workspaces(self, workspaces: Arc<dyn Workspaces>) -> Self {
        Self { workspaces: Some(workspaces), ..self }
    }

    /// Lets a map take its items from a glob.
    #[must_use]
    pub fn with_files(self, files: Files) -> Self {
        Self { files: Some(files), ..self }
    }

    /// Lets the tool start workflows.
    #[must_use]
    #[doc(hidden)]
    pub fn with_workflows(self, workflows: Arc<dyn Workflows>) -> Self {
        Self { workflows: Some(workflows), ..self }
    }

    /// Adapts the tool to a caller outside the runtime. Such a caller has no inbox, so the tool
    /// tells it to call `wait` for results.
    #[must_use]
    #[doc(hidden)]
    pub fn for_host(self) -> Self {
        Self { caller: CallerKind::Host, ..self }
    }

    async fn plan_map(
        &self,
        mut given: Arguments,
        context: &CallContext,
    ) -> Result<Prepared, ToolError> {
        let mut items: Vec<_> = given.items.iter().map(posse_core::text::unquoted).collect();
        if let Some(glob) = &given.glob
            && let Some(files) = &self.files
        {
            items.extend(glob_files(files, glob, MapSpec::MAX_ITEMS + 1, context).await?);
        }
        let check = given.check.take();
        let mut request = given.into_request()?;
        // A model that fills in every field sends 0 where it means the default.
        request.max_turns = request.max_turns.filter(|&turns| turns > 0);
        let described =
            self.roster.describe(Some(context.agent), &request).await.map_err(report::refusal)?;
        let mut map = MapSpec::new(request.task, items);
        map.check = check.map(Check::new);
        map.stacks = described.spec.worktree.is_some();
        let lane =
            if request.background == Some(false) { Lane::Foreground } else { Lane::Background };
        map::start(described, map, lane, self.caller, context)
    }

    async fn plan_merge(&self, agent: &str, context: &CallContext) -> Result<Prepared, ToolError> {
        let (Some(workspaces), Some(control)) = (&self.workspaces, &context.control) else {
            return Err(ToolError::new("Nothing can be merged here."));
        };
        let agent = control.info(agent).await.map_err(report::refusal)?;
        if agent.map.is_some() {
            return map::plan_merge(workspaces.clone(), &**control, &agent).await;
        }
        let name = agent.worktree_to_merge().map_err(report::refusal)?;
        // The agents of a map's items are not listed, and take no further task.
        let listed = control.list().await.map_err(report::refusal)?;
        let agent_is_item = !listed.iter().any(|other| other.id == agent.id);
        let plan = workspaces.plan_merge(name).await;
        plan.map(|plan| naming_merged(plan, agent.id)).map_err(|error| match error {
            posse_core::WorkspaceError::Conflict(_) => {
                ToolError::new(format!("Not done: {error}. {MERGE_BY_HAND_ADVICE}"))
            }
            posse_core::WorkspaceError::ConflictShown(..) => {
                let advice =
                    if agent_is_item { MERGE_BY_HAND_ADVICE } else { RESOLVE_CONFLICTS_ADVICE };
                let error = posse_core::tags::escape_body(&error.to_string());
                ToolError::new(format!("Not done: {error}\n{advice}"))
            }
            _ => ToolError::new(format!("Not done: {error}.")),
        })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Spawn,
    Send,
    Wait,
    Result,
    List,
    Close,
    Merge,
    Map,
    Workflow,
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    action: Action,
    task: Option<String>,
    #[schemars(description = "One or two words")]
    name: Option<String>,
    #[serde(rename = "type", alias = "subagent_type")]
    agent_type: Option<String>,
    #[schemars(description = "Default: its type's, or yours")]
    model: Option<String>,
    #[schemars(with = "Option<String>", extend("enum" = Thinking::ALL))]
    thinking: Option<Thinking>,
    max_turns: Option<u32>,
    #[schemars(description = "false: block until it answers")]
    background: Option<bool>,
    #[schemars(description = "It starts from this conversation")]
    inherit_context: Option<bool>,
    #[schemars(with = "Option<String>", extend("enum" = [Isolation::None, Isolation::Worktree]))]
    #[schemars(description = "worktree: it edits its own copy of a git project")]
    isolation: Option<Isolation>,
    #[schemars(with = "Option<Map<String, Value>>", description = "A JSON Schema for its answer")]
    schema: Option<Value>,
    #[schemars(description = "An id or a name")]
    agent: Option<String>,
    message: Option<String>,
    #[serde(default)]
    #[schemars(description = "Default: all")]
    agents: Vec<String>,
    #[serde(default)]
    all: bool,
    #[schemars(description = "Default 30000, at most 600000")]
    timeout_ms: Option<u64>,
    #[serde(default)]
    #[schemars(description = "Its whole conversation")]
    verbose: bool,
    offset: Option<usize>,
    // The model is asked for strings, but any value is accepted and used as text.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    items: Vec<Value>,
    glob: Option<String>,
    check: Option<String>,
    script: Option<String>,
    #[serde(alias = "scriptPath")]
    path: Option<String>,
    // Some providers take no parameter without a type, but any value is accepted.
    #[schemars(with = "Option<Map<String, Value>>")]
    args: Option<Value>,
}

/// The schema is derived once, because it is large and a session may build the spec many times.
static PARAMETERS: LazyLock<Value> = LazyLock::new(parameters_of::<Arguments>);

impl Arguments {
    fn into_request(self) -> Result<SpawnRequest, ToolError> {
        let mut request =
            SpawnRequest::new(self.name.unwrap_or_default(), required(self.task, "task")?);
        request.agent_type = self.agent_type;
        request.model = self.model;
        request.thinking = self.thinking;
        request.inherit_context = self.inherit_context;
        request.isolation = self.isolation;
        request.schema = self.schema;
        request.max_turns = self.max_turns;
        request.background = self.background;
        Ok(request)
    }
}

#[async_trait]
impl Tool for Agents {
    fn spec(&self) -> ToolSpec {
        let delivery =
            if self.caller == CallerKind::Host { DELIVERY_TO_HOST } else { DELIVERY_TO_AGENT };
        ToolSpec::new(
            "agents",
            with_types(&format!("{DESCRIPTION} {delivery}\n{ACTIONS}"), &*self.roster),
            PARAMETERS.clone(),
        )
    }

    fn overlap(&self, arguments: &Map<String, Value>) -> Overlap {
        match arguments.get("action").and_then(Value::as_str) {
            Some("spawn" | "map" | "workflow") => Overlap::Spawns,
            Some("wait") => Overlap::Waits,
            Some("merge") => Overlap::Never,
            _ => Overlap::Runtime,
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
        let given: Arguments = parse_declared_arguments(arguments)?;
        // Models often pass the agent as `name`, which is the parameter that they spawned it with.
        let agent = given.agent.clone().or_else(|| given.name.clone());
        let operation = match given.action {
            Action::Spawn => {
                let map_parameters = [
                    ("check", given.check.is_some()),
                    ("glob", given.glob.is_some()),
                    ("items", !given.items.is_empty()),
                ];
                refuse_if_given("map", &map_parameters)?;
                Operation::spawn(&*self.roster, given.into_request()?, Lane::Background, context)
                    .await?
            }
            Action::Map => return self.plan_map(given, context).await,
            Action::Workflow => {
                let none = || ToolError::new("No workflow can run here.");
                let workflows = self.workflows.as_deref().ok_or_else(none)?;
                return workflow::plan(workflows, given, self.caller, context).await;
            }
            Action::Send => Operation::Send {
                agent: required(agent, "agent")?,
                message: required(given.message, "message")?,
                lane: Lane::Background,
            },
            Action::Wait => {
                let mut wait = Wait::default();
                wait.agents = given.agents.into_iter().chain(agent).collect();
                wait.agents.retain(|agent| !agent.trim().is_empty());
                wait.all = given.all;
                // A model that fills in every field sends 0 where it means the default.
                let timeout = given.timeout_ms.filter(|&ms| ms > 0).unwrap_or(DEFAULT_WAIT_MS);
                wait.timeout = Some(Duration::from_millis(timeout.min(MAX_WAIT_MS)));
                wait.until_message = true;
                Operation::Wait(wait)
            }
            Action::Result => Operation::Result {
                agent: required(agent, "agent")?,
                page: Page { verbose: given.verbose, offset: given.offset.unwrap_or(0) },
                wait: false,
            },
            Action::Merge => return self.plan_merge(&required(agent, "agent")?, context).await,
            Action::List => Operation::List,
            Action::Close => Operation::Close(required(agent, "agent")?),
        };
        operation.prepare(self.caller, context)
    }
}

/// Makes the output of `plan` say that it has merged the work of `agent`.
fn naming_merged(plan: Prepared, agent: posse_core::AgentId) -> Prepared {
    Prepared::new(plan.action().clone(), move |permit| async move {
        let mut output = plan.run(permit).await?;
        output.merged.push(agent);
        Ok(output)
    })
}

/// `description`, followed by the agent types that `roster` offers.
fn with_types(description: &str, roster: &dyn Roster) -> String {
    match roster.types() {
        types if types.is_empty() => description.to_owned(),
        types => format!("{description}\nTypes:\n{types}"),
    }
}
