use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    AgentId, AgentSpec, JobEnding, JobInfo, JobLabel, Limits, MapProgress, Outcome, Usage,
};

/// Something that happened in a session. Its serde form is a line of `posse exec --json`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Event {
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
    /// The agent that it happened to; the main agent for the session as a whole.
    pub agent: AgentId,
}

impl Event {
    /// `kind` happened to `agent`.
    pub fn new(agent: AgentId, kind: EventKind) -> Self {
        Self { kind, agent }
    }
}

/// What an [`Event`] reports. All but streamed text, diffs, retries, waits, warnings and misses
/// are in the journal before they are reported.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type")]
#[non_exhaustive]
pub enum EventKind {
    /// An agent was given a task.
    #[serde(rename = "task:queued")]
    TaskQueued {
        /// The task, unless it is only to read what has come, or a schedule's.
        text: Option<Arc<str>>,
    },
    /// An agent begins or resumes work on its task.
    #[serde(rename = "task:started")]
    TaskStarted {
        /// Its model's context, in tokens.
        context_window: u64,
        /// The turns that the task has had.
        turns: u32,
        /// Its limit on them; 0 is none.
        max_turns: u32,
    },
    /// A task of the main agent's ended.
    #[serde(rename = "task:ended")]
    TaskEnded(Arc<Outcome>),
    /// A call changed a file. Its `tool:finished` follows.
    #[serde(rename = "tool:changed")]
    Changed {
        /// The call's id.
        call: String,
        /// The change as a unified diff.
        diff: String,
    },
    /// More of a reply has come. A retry voids the text of its attempt.
    #[serde(rename = "turn:text")]
    Text {
        /// The new part.
        text: String,
    },
    /// An attempt at a request failed, and another follows.
    #[serde(rename = "turn:retrying")]
    Retrying {
        /// The number of the attempt that failed, from 1.
        attempt: u32,
        /// The wait before the next.
        wait_ms: u64,
        /// Why it failed.
        error: String,
    },
    /// The model replied.
    #[serde(rename = "turn:completed")]
    TurnCompleted {
        /// The reply's text.
        text: String,
        /// The model's id.
        model: String,
        /// What the request used.
        usage: Usage,
    },
    /// Something was used that no reply reports: for a summary, or by an attempt of unknown cost.
    #[serde(rename = "turn:charged")]
    Charged {
        /// What is counted.
        usage: Usage,
    },
    /// A call is being carried out.
    #[serde(rename = "tool:called")]
    ToolCalled {
        /// The call's id.
        call: String,
        /// The tool's name.
        name: String,
        /// What the model gave it.
        arguments: Value,
    },
    /// A call has its result.
    #[serde(rename = "tool:finished")]
    ToolFinished {
        /// The call's id.
        call: String,
        /// The tool's name.
        name: String,
        /// What the model is told.
        output: String,
        /// Whether it failed or was refused.
        failed: bool,
        /// Whether the gate or the user refused it.
        refused: bool,
    },
    /// A sub-agent exists.
    #[serde(rename = "subagents:created")]
    Created(AgentLabel),
    /// A sub-agent's task left the queue.
    #[serde(rename = "subagents:started")]
    Started(AgentLabel),
    /// A sub-agent's task ended with an answer.
    #[serde(rename = "subagents:completed")]
    Completed {
        /// The agent.
        #[serde(flatten)]
        label: AgentLabel,
        /// How the task ended.
        #[serde(flatten)]
        outcome: Arc<Outcome>,
    },
    /// A sub-agent's task ended without one.
    #[serde(rename = "subagents:failed")]
    Failed {
        /// The agent.
        #[serde(flatten)]
        label: AgentLabel,
        /// How the task ended.
        #[serde(flatten)]
        outcome: Arc<Outcome>,
    },
    /// An unfinished sub-agent was sent a message.
    #[serde(rename = "subagents:steered")]
    Steered {
        /// The agent.
        id: AgentId,
        /// The message.
        message: Arc<str>,
    },
    /// A sub-agent's unfinished task goes on after a crash or a suspension.
    #[serde(rename = "subagents:resumed")]
    Resumed(AgentLabel),
    /// A summary took the place of an agent's older messages. The main agent has this event too.
    #[serde(rename = "subagents:compacted")]
    Compacted {
        /// The agent.
        id: AgentId,
        /// An estimate of its requests' size before.
        tokens_before: u64,
        /// And after.
        tokens_after: u64,
    },
    /// A map has begun or gone on, or one of its items has ended.
    #[serde(rename = "map:progress")]
    MapProgress(MapProgress),
    /// Requests to a model are held back, since it is down or a limit is spent.
    #[serde(rename = "provider:waiting")]
    ProviderWaiting(ProviderWait),
    /// The wait that was last announced for a model is over.
    #[serde(rename = "provider:serving")]
    ProviderServing {
        /// The model's id.
        model: String,
    },
    /// Agents go on with a fallback model, or return from one.
    #[serde(rename = "provider:switched")]
    ProviderSwitched(ModelSwitch),
    /// The provider is down, so no work starts until the session is told to go on.
    #[serde(rename = "run:suspended")]
    Suspended {
        /// The failure that tripped it.
        error: String,
    },
    /// The session began with these limits.
    #[serde(rename = "subagents:settings_loaded")]
    SettingsLoaded {
        /// The limits.
        settings: Limits,
    },
    /// The limits changed.
    #[serde(rename = "subagents:settings_changed")]
    SettingsChanged {
        /// The new limits.
        settings: Limits,
        /// Whether they were also saved for later sessions.
        persisted: bool,
    },
    /// A monitor or a schedule exists.
    #[serde(rename = "jobs:started")]
    JobStarted(JobInfo),
    /// A monitor printed a batch of lines.
    #[serde(rename = "jobs:output")]
    JobOutput {
        /// The monitor.
        #[serde(flatten)]
        label: JobLabel,
        /// The lines, as its agent gets them.
        text: String,
    },
    /// A schedule came due.
    #[serde(rename = "jobs:due")]
    JobDue {
        /// The schedule.
        #[serde(flatten)]
        label: JobLabel,
        /// How many earlier times merge into this fire.
        missed: u64,
        /// Its next time, in milliseconds since 1970.
        next_ms: Option<u64>,
    },
    /// A job ended.
    #[serde(rename = "jobs:ended")]
    JobEnded {
        /// The job.
        #[serde(flatten)]
        label: JobLabel,
        /// How it ended.
        #[serde(flatten)]
        ending: Arc<JobEnding>,
    },
    /// An extension has something for the user.
    #[serde(rename = "extension:notice")]
    ExtensionNotice {
        /// Its key.
        extension: String,
        /// What `text` is.
        kind: NoticeKind,
        /// The text.
        text: String,
    },
    /// An extension emitted an event of its own.
    #[serde(rename = "extension:event")]
    ExtensionEvent {
        /// Its key.
        extension: String,
        /// The event's name.
        name: String,
        /// What it carries.
        data: Value,
    },
    /// Something that the user should know, though the work goes on.
    #[serde(rename = "warning")]
    Warning {
        /// The warning.
        message: String,
    },
    /// This subscriber fell behind, and events were dropped at this place.
    #[serde(rename = "missed")]
    Missed {
        /// How many.
        count: u64,
    },
}

impl EventKind {
    /// Whether it only serves a live display. `posse exec --json` leaves these out.
    #[doc(hidden)]
    pub fn is_for_screens(&self) -> bool {
        match self {
            Self::Text { .. }
            | Self::TaskQueued { .. }
            | Self::TaskStarted { .. }
            | Self::TaskEnded(_)
            | Self::Changed { .. } => true,
            Self::Retrying { .. }
            | Self::TurnCompleted { .. }
            | Self::Charged { .. }
            | Self::ToolCalled { .. }
            | Self::ToolFinished { .. }
            | Self::Created(_)
            | Self::Started(_)
            | Self::Completed { .. }
            | Self::Failed { .. }
            | Self::Steered { .. }
            | Self::Resumed(_)
            | Self::Compacted { .. }
            | Self::MapProgress(_)
            | Self::ProviderWaiting(_)
            | Self::ProviderServing { .. }
            | Self::ProviderSwitched(_)
            | Self::Suspended { .. }
            | Self::SettingsLoaded { .. }
            | Self::SettingsChanged { .. }
            | Self::JobStarted(_)
            | Self::JobOutput { .. }
            | Self::JobDue { .. }
            | Self::JobEnded { .. }
            | Self::ExtensionNotice { .. }
            | Self::ExtensionEvent { .. }
            | Self::Warning { .. }
            | Self::Missed { .. } => false,
        }
    }

    /// About how much memory its longer texts take. This bounds what waits for a slow client.
    #[doc(hidden)]
    pub fn text_bytes(&self) -> usize {
        match self {
            Self::Text { text }
            | Self::TurnCompleted { text, .. }
            | Self::JobOutput { text, .. }
            | Self::JobStarted(JobInfo { text, .. })
            | Self::ExtensionNotice { text, .. }
            | Self::Changed { diff: text, .. }
            | Self::ToolFinished { output: text, .. }
            | Self::Retrying { error: text, .. }
            | Self::Suspended { error: text }
            | Self::ProviderWaiting(ProviderWait { error: text, .. })
            | Self::Warning { message: text } => text.len(),
            Self::TaskQueued { text } => text.as_deref().map_or(0, str::len),
            Self::Steered { message, .. } => message.len(),
            Self::ToolCalled { arguments: value, .. }
            | Self::ExtensionEvent { data: value, .. } => bytes_of(value),
            Self::TaskEnded(outcome)
            | Self::Completed { outcome, .. }
            | Self::Failed { outcome, .. } => {
                outcome.result.len() + outcome.error.as_deref().map_or(0, str::len)
            }
            Self::TaskStarted { .. }
            | Self::Charged { .. }
            | Self::Created(_)
            | Self::Started(_)
            | Self::Resumed(_)
            | Self::Compacted { .. }
            | Self::MapProgress(_)
            | Self::ProviderServing { .. }
            | Self::ProviderSwitched(_)
            | Self::SettingsLoaded { .. }
            | Self::SettingsChanged { .. }
            | Self::JobDue { .. }
            | Self::JobEnded { .. }
            | Self::Missed { .. } => 0,
        }
    }
}

fn bytes_of(value: &Value) -> usize {
    let inside = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(bytes_of).sum(),
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| key.len() + bytes_of(value)).sum()
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => 0,
    };
    size_of::<Value>() + inside
}

/// What requests to a model wait for, and until when. Times are milliseconds since 1970.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ProviderWait {
    /// The model's id.
    pub model: String,
    /// Why it does not serve.
    pub error: String,
    /// When it is tried next.
    pub until_ms: u64,
    /// How long that is from now.
    pub wait_ms: u64,
    /// When the session is suspended if it still does not serve, if time decides that.
    pub deadline_ms: Option<u64>,
}

/// A change of the model that agents use.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ModelSwitch {
    /// The id of the model that they used.
    pub from: String,
    /// The id of the model that they use now.
    pub to: String,
    /// The failure that led to it. A return has none.
    pub error: Option<String>,
}

impl std::fmt::Display for ModelSwitch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.error {
            Some(error) => {
                write!(f, "going on with {} in place of {}: {error}", self.to, self.from)
            }
            None => write!(f, "{} is back, and takes over from {}", self.to, self.from),
        }
    }
}

/// What an extension's notice is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NoticeKind {
    /// Something to show for a moment.
    Toast,
    /// A line from its console.
    Log,
    /// A message that it has sent to the main agent.
    Message,
    /// The path of a file that it has saved.
    Artifact,
}

/// Says which agent is meant.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct AgentLabel {
    /// Its id.
    pub id: AgentId,
    /// Its name.
    pub name: String,
    /// The name of its type.
    pub agent_type: String,
    /// The map that it works on an item of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub map: Option<AgentId>,
}

impl AgentLabel {
    /// The label of the agent `id`.
    pub fn new(id: AgentId, spec: &AgentSpec) -> Self {
        Self {
            id,
            name: spec.name.clone(),
            agent_type: spec.agent_type.clone(),
            map: spec.item.as_ref().map(|item| item.map),
        }
    }
}
