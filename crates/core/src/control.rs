use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;

use crate::{
    AgentId, AgentInfo, AgentSpec, Claim, InboxItem, Isolation, JobInfo, JobLabel, JobSpec, Lane,
    MapItem, MapSpec, Message, Outcome, Pending, Permit, Reservation, Thinking,
};

type Answered<T> = Pending<Result<T, ControlError>>;

/// The operations on agents and jobs, scoped to one caller: an agent reaches those that it
/// started, and a host all of them. An `agent` or `job` parameter is an id or a name.
///
/// Only the registry implements it, so that it can gain operations.
pub trait Control: crate::Sealed + Send + Sync {
    /// Makes an agent and queues its first task.
    fn spawn(&self, spec: AgentSpec, task: String, lane: Lane) -> Answered<AgentInfo>;

    /// Starts a map. It has an id, a name and one result, as an agent has, and `spec` describes
    /// the agents of its items. The permit is for its check.
    fn map(&self, spec: AgentSpec, map: MapSpec, permit: Permit) -> Answered<AgentInfo>;

    /// At most `limit` items of a map, from `offset` on.
    fn items(&self, map: &str, offset: usize, limit: usize) -> Answered<Vec<MapItem>>;

    /// Steers an unfinished agent, or queues a new task in `lane` for a finished one.
    fn send(&self, agent: &str, message: String, lane: Lane) -> Answered<Sent>;

    /// Waits for results.
    fn wait(&self, wait: Wait) -> Answered<Waited>;

    /// An agent's status and latest outcome.
    fn result(&self, agent: &str) -> Answered<Report>;

    /// How an agent stands. Unlike [`Control::result`], this does not hand out its result.
    #[doc(hidden)]
    fn info(&self, agent: &str) -> Answered<AgentInfo>;

    /// An agent's conversation.
    fn transcript(&self, agent: &str) -> Answered<Vec<Message>>;

    /// The caller's agents, oldest first.
    fn list(&self) -> Answered<Vec<AgentInfo>>;

    /// Stops an agent and its processes, and returns once it has ended.
    fn close(&self, agent: &str) -> Answered<Waited>;

    /// Says whether a job would be refused, so that nobody is asked about one in vain.
    fn check_job(&self, spec: JobSpec) -> Answered<()>;

    /// Starts a monitor or a schedule. A host's report to the main agent.
    fn start_job(&self, spec: JobSpec, permit: Permit) -> Answered<JobInfo>;

    /// The caller's jobs that run, oldest first. The main agent reaches every job.
    fn jobs(&self) -> Answered<Vec<JobInfo>>;

    /// Stops a job, and returns once it has ended.
    fn stop_job(&self, job: &str) -> Answered<JobLabel>;

    /// Reserves the budget for a request that is no turn, such as one that a tool makes.
    fn reserve(&self, claim: Claim) -> Answered<Reservation>;
}

/// What became of a message.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Sent {
    /// The agent finds it in its next request.
    Steered(AgentInfo),
    /// It is the agent's next task.
    NewTask(AgentInfo),
}

impl Sent {
    /// The agent that it went to.
    pub fn agent(&self) -> &AgentInfo {
        let (Self::Steered(agent) | Self::NewTask(agent)) = self;
        agent
    }
}

/// What to wait for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Wait {
    /// Ids or names; empty means all of the caller's agents.
    pub agents: Vec<String>,
    /// Whether to wait for every one of them, not only the first.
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

/// How things stood when a wait ended.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Waited {
    /// Results from the caller's inbox, for [`ToolOutput::delivers`](crate::ToolOutput::delivers).
    /// Any that no tool result delivers go into its next request.
    pub results: Vec<InboxItem>,
    /// Those waited for that have not ended.
    pub working: Vec<AgentInfo>,
    /// Those named in the wait that have ended.
    pub ended: Vec<AgentInfo>,
}

/// An agent's status and latest outcome.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// The agent.
    pub agent: AgentInfo,
    /// How its last finished task ended.
    pub outcome: Option<Arc<Outcome>>,
    /// Its results that the caller had not been given, as in [`Waited::results`].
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
    /// There are as many monitors, or jobs, as there may be. The message lists them.
    #[error("{0}")]
    TooManyJobs(String),
    /// The request cannot be met as it stands.
    #[error("{0}")]
    Invalid(String),
    /// The journal could not be written or read.
    #[error("{0}")]
    Journal(String),
    /// The session starts no work until it is told to go on, for this cause.
    #[error("{0}")]
    Suspended(String),
    /// The runtime has shut down.
    #[error("the runtime has shut down")]
    Closed,
}

/// What a caller asks of a new agent. Whatever is `None` comes from its type.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct SpawnRequest {
    /// A short name for it.
    pub name: String,
    /// The work to do.
    pub task: String,
    /// The name of its type. The default is `general-purpose`.
    pub agent_type: Option<String>,
    /// A model's name, or a part of it.
    pub model: Option<String>,
    /// How hard it thinks.
    pub thinking: Option<Thinking>,
    /// The turns before it is told to wrap up.
    pub max_turns: Option<u32>,
    /// Whether nobody is blocked on it.
    pub background: Option<bool>,
    /// Whether it starts from its parent's conversation, or for a host from the main agent's.
    pub inherit_context: Option<bool>,
    /// Whose files it works in.
    pub isolation: Option<Isolation>,
    /// A JSON Schema that its answer must match.
    pub schema: Option<Value>,
}

impl SpawnRequest {
    /// Asks for an agent called `name` that does `task`.
    pub fn new(name: impl Into<String>, task: impl Into<String>) -> Self {
        Self { name: name.into(), task: task.into(), ..Self::default() }
    }

    /// The same, of the type `name`.
    #[must_use]
    pub fn of_type(self, name: impl Into<String>) -> Self {
        Self { agent_type: Some(name.into()), ..self }
    }
}

/// What a [`SpawnRequest`] comes to.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Described {
    /// The agent.
    pub spec: AgentSpec,
    /// Its queue, if the request or its type names one.
    pub lane: Option<Lane>,
    /// Sentences on where it differs from what was asked for.
    pub notes: Vec<String>,
}

impl Described {
    /// An agent that is as it was asked for.
    pub fn new(spec: AgentSpec) -> Self {
        Self { spec, lane: None, notes: Vec::new() }
    }
}

/// Knows the agent types and the models, and so turns a request into a whole description.
#[async_trait]
pub trait Roster: Send + Sync {
    /// Describes the agent that `parent` asks for.
    async fn describe(
        &self,
        parent: Option<AgentId>,
        request: &SpawnRequest,
    ) -> Result<Described, ControlError>;

    /// The types, a line each, for the description of a tool that spawns.
    fn types(&self) -> String {
        String::new()
    }
}
