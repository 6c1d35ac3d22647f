//! What a session tells a client unasked.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use posse_core::stored::{QuestionId, RecordedQuestion};
use posse_core::{
    AgentId, AgentInfo, Budget, Event, JobEnding, JobLabel, Limits, Usage, async_trait,
};
use posse_gate::Mode;
use serde::{Deserialize, Serialize};

/// A session at one moment. It does not grow with the finished items of a map.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    /// What stays the same for the whole run.
    pub session: SessionInfo,
    /// The last entry of the journal that this holds.
    pub seq: u64,
    /// Whether the session is for one map, and so has no main agent.
    pub is_for_map: bool,
    /// Whether there is work, and all of it waits for a provider.
    pub waits_for_provider: bool,
    /// The agents of items that are at work.
    pub item_agents: Vec<AgentId>,
    /// The agents that are at work on workers.
    #[serde(default)]
    pub placements: Vec<Placement>,
    /// The model and the mode.
    pub setup: Setup,
    /// The limits on sub-agents. Until the run's first request, they are those of the last run.
    pub limits: Limits,
    /// Every sub-agent and map, oldest first.
    pub agents: Vec<AgentInfo>,
    /// How far each of them has come, if it has a task.
    #[serde(default)]
    pub tasks: Vec<TaskProgress>,
    /// The monitors that have ended, and whose agents have not been told yet.
    #[serde(default)]
    pub ended_monitors: Vec<(JobLabel, JobEnding)>,
    /// How many agents have been started, those of items included. A map is no agent.
    pub agents_started: u64,
    /// Whether the main agent has a task.
    pub main_has_task: bool,
    /// How many other agents, items and maps have one.
    pub others_with_task: usize,
    /// What the main agent has used.
    pub main_usage: Usage,
    /// What all agents have used.
    pub usage: Usage,
    /// How many calls were refused since the main agent's latest task began.
    pub refused_calls: u64,
    /// The agents that have failed since then.
    pub failed_agents: Vec<AgentId>,
    /// The questions that wait for the user, oldest first.
    pub questions: Vec<OpenQuestion>,
}

impl Snapshot {
    /// Whether any agent or map has a task.
    pub fn has_task(&self) -> bool {
        self.main_has_task || self.others_with_task > 0
    }
}

/// Where an agent's commands run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Placement {
    /// The agent.
    pub agent: AgentId,
    /// The agent's name.
    pub name: String,
    /// The worker's name.
    pub worker: String,
}

impl From<(AgentId, &str, &str)> for Placement {
    fn from((agent, name, worker): (AgentId, &str, &str)) -> Self {
        Self { agent, name: name.to_owned(), worker: worker.to_owned() }
    }
}

/// How far a sub-agent has come with its task.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskProgress {
    /// The sub-agent.
    pub agent: AgentId,
    /// The start of the task's text.
    pub description: String,
    /// How many replies the task has had.
    pub turns: u32,
    /// How many of its calls have a result.
    pub tool_uses: u32,
    /// How many tokens the task has used.
    pub tokens: u64,
    /// How many tokens the latest request and its reply had.
    pub context_tokens: u64,
}

/// What the agents of one map's items have used.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ItemCosts {
    /// The map.
    pub map: AgentId,
    /// The few that cost most, by the names of their items. The costliest is first.
    pub costliest: Vec<(String, Usage)>,
    /// How many others there are.
    pub others: usize,
    /// What those others have used together.
    pub usage_of_others: Usage,
}

/// What stays the same for a whole run of a session.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SessionInfo {
    /// The session's id.
    pub id: String,
    /// Where its agents work.
    #[serde(serialize_with = "path_as_text")]
    pub workspace: PathBuf,
    /// Whether it has had an earlier run.
    pub is_resumed: bool,
    /// The flags that allowed the earlier run more than this one began with.
    pub lapsed_flags: Option<String>,
    /// The mode of the earlier run, if it is among those flags.
    pub lapsed_mode: Option<Mode>,
    /// What all agents may spend together.
    pub budget: Budget,
    /// The user's command that takes the place of the bell.
    pub notify: Option<String>,
    /// How long it goes on detached with nothing to do.
    pub idle_limit: Duration,
    /// Why no other process can connect to it, if none can.
    pub unreachable: Option<String>,
}

/// Why the user is called.
#[derive(Clone, Copy)]
pub enum Occasion {
    /// A question waits.
    Question,
    /// A task has ended.
    Ended,
    /// The work is kept until it is told to go on.
    Suspended,
}

impl SessionInfo {
    /// The user's `notify` command, with the session and the occasion in its environment.
    pub fn notify_command(&self, occasion: Occasion) -> Option<String> {
        let line = self.notify.as_ref()?;
        let session = posse_core::text::shell_word(&self.id);
        let event = match occasion {
            Occasion::Question => "question",
            Occasion::Ended => "ended",
            Occasion::Suspended => "suspended",
        };
        Some(format!("export POSSE_SESSION={session} POSSE_EVENT={event}\n{line}"))
    }
}

/// serde refuses a path that is not UTF-8.
fn path_as_text<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}

/// The choices that any client can change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setup {
    /// The id of the main agent's model.
    pub model: String,
    /// What happens to a call that no rule decides.
    pub mode: Mode,
}

/// A question that any client can answer. Only the agent that asked waits for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenQuestion {
    /// An answer names the question by this.
    pub id: QuestionId,
    /// The agent that waits.
    pub agent: AgentId,
    /// What is asked.
    pub question: Arc<RecordedQuestion>,
}

/// One change in a session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Update {
    /// Something has happened.
    Event(Event),
    /// An agent waits for the user.
    Asked(OpenQuestion),
    /// The question has been answered, maybe by another client, or withdrawn.
    QuestionClosed(QuestionId),
    /// These choices hold from here on.
    Setup(Setup),
}

/// A session's updates, in order.
///
/// The session never waits for a client, and keeps only a few megabytes for each. A client that
/// falls further behind still gets all that the journal holds, but loses streamed text.
#[async_trait]
pub trait Updates: Send {
    /// The next update, or `None` once the session has ended. Dropping the future loses nothing.
    async fn next(&mut self) -> Option<Update>;

    /// The next update, if it can be had without waiting.
    fn try_next(&mut self) -> Option<Update>;

    /// Whether the next updates must first be read from the journal.
    fn is_catching_up(&self) -> bool;
}
