use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;

use crate::workflow::{NewWorkflow, Rerun};
use crate::{
    AgentId, AgentInfo, AgentSpec, Claim, InboxItem, Isolation, JobInfo, JobLabel, JobSpec, Lane,
    MapItem, MapSpec, Message, Outcome, Pending, Permit, Reservation, Thinking,
};

type Answered<T> = Pending<Result<T, ControlError>>;

/// The operations on agents and jobs, scoped to one caller: an agent reaches those that it
/// started, and a host all of them. An `agent` or `job` parameter is an id or a name.
///
/// Only the registry implements this trait, so that new operations can be added.
///
/// # Errors
///
/// Each operation fails with a [`ControlError`], whose variants say when they happen.
pub trait Control: crate::Sealed + Send + Sync {
    /// Makes an agent and queues its first task.
    fn spawn(&self, spec: AgentSpec, task: String, lane: Lane) -> Answered<AgentInfo>;

    /// Starts a map. Like an agent, a map has an id, a name and one result. `spec` describes the
    /// agents of its items, and the permit is for its check.
    fn map(&self, spec: AgentSpec, map: MapSpec, permit: Permit) -> Answered<AgentInfo>;

    /// Starts a workflow, which is reached as a map is.
    #[doc(hidden)]
    fn workflow(&self, workflow: NewWorkflow) -> Answered<AgentInfo>;

    /// Runs a workflow's script again from its start, with the results that the workflow has.
    #[doc(hidden)]
    fn rerun_workflow(&self, workflow: &str, rerun: Rerun) -> Answered<AgentInfo>;

    /// At most `limit` items of a map, from `offset` on.
    fn items(&self, map: &str, offset: usize, limit: usize) -> Answered<Vec<MapItem>>;

    /// Steers an unfinished agent, or queues a new task in `lane` for a finished one.
    fn send(&self, agent: &str, message: String, lane: Lane) -> Answered<Sent>;

    /// Waits for results.
    fn wait(&self, wait: Wait) -> Answered<Waited>;

    /// An agent's status and latest outcome.
    fn result(&self, agent: &str) -> Answered<Report>;

    /// An agent's current state. Unlike [`Control::result`], this does not deliver the agent's
    /// result.
    #[doc(hidden)]
    fn info(&self, agent: &str) -> Answered<AgentInfo>;

    /// An agent's conversation.
    fn transcript(&self, agent: &str) -> Answered<Vec<Message>>;

    /// The caller's agents, oldest first.
    fn list(&self) -> Answered<Vec<AgentInfo>>;

    /// Stops an agent and its processes, and returns once it has ended.
    fn close(&self, agent: &str) -> Answered<Waited>;

    /// Checks whether a job would be refused, so that the user is not asked to approve one that
    /// cannot start.
    fn check_job(&self, spec: JobSpec) -> Answered<()>;

    /// Starts a monitor or a schedule. A job that the host starts reports to the main agent.
    fn start_job(&self, spec: JobSpec, permit: Permit) -> Answered<JobInfo>;

    /// The caller's running jobs, oldest first. The main agent sees every job.
    fn jobs(&self) -> Answered<Vec<JobInfo>>;

    /// Stops a job, and returns once it has ended.
    fn stop_job(&self, job: &str) -> Answered<JobLabel>;

    /// Reserves the budget for a request outside any turn, such as one that a tool makes.
    fn reserve(&self, claim: Claim) -> Answered<Reservation>;
}

/// How a message that was sent to an agent is delivered.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Sent {
    /// The agent is at work, and gets the message with its next request.
    Steered(AgentInfo),
    /// The message is the agent's next task.
    NewTask(AgentInfo),
}

impl Sent {
    /// The agent that the message went to.
    pub fn agent(&self) -> &AgentInfo {
        let (Self::Steered(agent) | Self::NewTask(agent)) = self;
        agent
    }
}

/// What to wait for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Wait {
    /// The ids or names of the agents. An empty list means all of the caller's agents.
    pub agents: Vec<String>,
    /// Whether to wait for all of the agents, and not only for the first to end.
    pub all: bool,
    /// When to give up waiting.
    pub timeout: Option<Duration>,
    /// Whether a message for the caller ends the wait too.
    pub until_message: bool,
}

impl Wait {
    /// Waits for one agent, however long it takes.
    pub fn for_agent(agent: impl ToString) -> Self {
        Self { agents: vec![agent.to_string()], all: true, ..Self::default() }
    }
}

/// The state of the awaited agents when a wait ended.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Waited {
    /// Results from the caller's inbox, for [`ToolOutput::delivers`](crate::ToolOutput::delivers).
    /// Any that no tool result delivers go into its next request.
    pub results: Vec<InboxItem>,
    /// The awaited agents that have not ended.
    pub working: Vec<AgentInfo>,
    /// The agents that the wait named and that have ended.
    pub ended: Vec<AgentInfo>,
}

/// The reply of [`Control::result`]: an agent's status and latest outcome.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// The agent.
    pub agent: AgentInfo,
    /// How the agent's last finished task ended.
    pub outcome: Option<Arc<Outcome>>,
    /// The agent's results that the caller had not been given yet, as in [`Waited::results`].
    pub results: Vec<InboxItem>,
}

impl Report {
    /// A report on an agent that has finished no task.
    pub fn new(agent: AgentInfo) -> Self {
        Self { agent, outcome: None, results: Vec::new() }
    }
}

/// Why an operation on agents or jobs was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ControlError {
    /// No agent of the caller's has this id or name.
    #[error("there is no agent `{0}`; list the agents to see their ids and names")]
    UnknownAgent(String),
    /// This many agents are unfinished already.
    #[error(
        "{0} agents are already running or queued, which is the limit (maxOpen in \
         subagents.json); wait for one to finish, or close one"
    )]
    TooManyOpen(u32),
    /// No job of the caller's that still runs has this id or name.
    #[error("no job `{0}` is running; list the jobs to see their ids and names")]
    UnknownJob(String),
    /// The limit on monitors, or on all jobs, is reached. The message lists them.
    #[error("{0}")]
    TooManyJobs(String),
    /// The request cannot be met as it stands.
    #[error("{0}")]
    Invalid(String),
    /// The journal could not be written or read.
    #[error("{0}")]
    Journal(String),
    /// The session is suspended for this reason, and starts no work until it is told to go on.
    #[error("{0}")]
    Suspended(String),
    /// The runtime has shut down.
    #[error("the runtime has shut down")]
    Closed,
}

/// A caller's request for a new agent. A field that is `None` gets its value from the agent's type.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct SpawnRequest {
    /// A short name for the agent.
    pub name: String,
    /// The work to do.
    pub task: String,
    /// The name of the agent's type. The default is `general-purpose`.
    pub agent_type: Option<String>,
    /// A model's name, or a part of it.
    pub model: Option<String>,
    /// How hard the model thinks.
    pub thinking: Option<Thinking>,
    /// How many turns the agent has before it is told to wrap up.
    pub max_turns: Option<u32>,
    /// Whether the agent runs in the background, so that nobody is blocked on it.
    pub background: Option<bool>,
    /// Whether the agent starts from its parent's conversation. For a host, that is the main
    /// agent's conversation.
    pub inherit_context: Option<bool>,
    /// Whose files the agent works in.
    pub isolation: Option<Isolation>,
    /// A JSON Schema that the agent's answer must match.
    pub schema: Option<Value>,
}

impl SpawnRequest {
    /// Asks for an agent called `name` that does `task`.
    pub fn new(name: impl Into<String>, task: impl Into<String>) -> Self {
        Self { name: name.into(), task: task.into(), ..Self::default() }
    }

    /// Sets the agent's type to `name`.
    #[must_use]
    pub fn of_type(self, name: impl Into<String>) -> Self {
        Self { agent_type: Some(name.into()), ..self }
    }
}

/// The complete description of an agent, which a [`Roster`] makes from a [`SpawnRequest`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Described {
    /// The agent.
    pub spec: AgentSpec,
    /// The queue that the task waits in, if the request or the agent's type names one.
    pub lane: Option<Lane>,
    /// Sentences that say where the agent differs from the request.
    pub notes: Vec<String>,
}

impl Described {
    /// A description that does not differ from the request.
    pub fn new(spec: AgentSpec) -> Self {
        Self { spec, lane: None, notes: Vec::new() }
    }
}

/// The catalog of agent types and models, which turns a request into a complete description.
#[async_trait]
pub trait Roster: Send + Sync {
    /// Describes the agent that `parent` asks for.
    async fn describe(
        &self,
        parent: Option<AgentId>,
        request: &SpawnRequest,
    ) -> Result<Described, ControlError>;

    /// Lists the agent types, one on each line, for the description of a tool that spawns agents.
    fn types(&self) -> String {
        String::new()
    }
}
