use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::workflow::PhaseProgress;
use crate::{
    AgentId, AgentSpec, JobEnding, JobInfo, JobLabel, Limits, MapProgress, Outcome, Usage,
};

/// Something that happened in a session. Its serde form is a line of `posse exec --json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Event {
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
    /// The agent that the event is about. An event about the whole session names the main agent.
    pub agent: AgentId,
}

impl Event {
    /// `kind` happened to `agent`.
    pub fn new(agent: AgentId, kind: EventKind) -> Self {
        Self { kind, agent }
    }
}

/// What an [`Event`] reports. An event is in the journal before it is reported, except for streamed
/// text, diffs, retries, waits, warnings and [`EventKind::Missed`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
#[non_exhaustive]
pub enum EventKind {
    /// An agent was given a task.
    #[serde(rename = "task:queued")]
    TaskQueued {
        /// The task's text. It is `None` if the task comes from a schedule, or is only to read the
        /// inbox.
        text: Option<Arc<str>>,
    },
    /// An agent begins or resumes work on its task.
    #[serde(rename = "task:started")]
    TaskStarted {
        /// The size of the model's context, in tokens.
        context_window: u64,
        /// The turns that the task has had.
        turns: u32,
        /// The task's limit on turns. 0 is unlimited.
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
    /// More text of a reply has arrived. After a retry, the failed attempt's text must be
    /// discarded.
    #[serde(rename = "turn:text")]
    Text {
        /// The new part.
        text: String,
    },
    /// A piece of the model's reasoning has arrived. It is only for screens, and is not recorded.
    #[serde(rename = "turn:reasoning")]
    #[doc(hidden)]
    Reasoning {
        /// The new part.
        text: String,
    },
    /// An attempt at a request failed, and another follows.
    #[serde(rename = "turn:retrying")]
    Retrying {
        /// The number of the attempt that failed, from 1.
        attempt: u32,
        /// The wait before the next attempt.
        wait_ms: u64,
        /// Why the attempt failed.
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
    /// Tokens were used that no reply reports, for a summary or by an attempt of unknown cost.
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
        /// The arguments that the model gave.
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
        /// Whether the call failed or was refused.
        failed: bool,
        /// Whether the gate or the user refused the call.
        refused: bool,
    },
    /// A sub-agent was created.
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
    /// A sub-agent's task ended without an answer.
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
        /// The estimated size of a request before the compaction.
        tokens_before: u64,
        /// The estimated size of a request after the compaction.
        tokens_after: u64,
    },
    /// A map has begun or gone on, or one of its items has ended.
    #[serde(rename = "map:progress")]
    MapProgress(MapProgress),
    /// The counts of a workflow's phases have changed. This is only for screens.
    #[serde(rename = "workflow:phases")]
    #[doc(hidden)]
    Phases {
        /// Every phase, in order.
        phases: Vec<PhaseProgress>,
    },
    /// A workflow's script has begun a phase. It is not recorded, and comes again in a resume.
    #[serde(rename = "workflow:phase")]
    PhaseBegun {
        /// The phase's title.
        title: String,
    },
    /// A workflow's script has logged a line. It is not recorded, and comes again in a resume.
    #[serde(rename = "workflow:log")]
    Logged {
        /// The line.
        text: String,
    },
    /// Requests to a model are held back, because the model is down or a limit is used up.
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
        /// The failure that caused the suspension.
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
        /// Whether the limits were also saved for later sessions.
        persisted: bool,
    },
    /// A monitor or a schedule was started.
    #[serde(rename = "jobs:started")]
    JobStarted(JobInfo),
    /// A monitor printed a batch of lines.
    #[serde(rename = "jobs:output")]
    JobOutput {
        /// The monitor.
        #[serde(flatten)]
        label: JobLabel,
        /// The lines, as the monitor's agent gets them.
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
        /// The schedule's next time, in milliseconds since 1970.
        next_ms: Option<u64>,
    },
    /// A job ended.
    #[serde(rename = "jobs:ended")]
    JobEnded {
        /// The job.
        #[serde(flatten)]
        label: JobLabel,
        /// How the job ended.
        #[serde(flatten)]
        ending: Arc<JobEnding>,
    },
    /// An extension has something for the user.
    #[serde(rename = "extension:notice")]
    ExtensionNotice {
        /// The extension's key.
        extension: String,
        /// What `text` is.
        kind: NoticeKind,
        /// The text.
        text: String,
    },
    /// An extension emitted an event of its own.
    #[serde(rename = "extension:event")]
    ExtensionEvent {
        /// The extension's key.
        extension: String,
        /// The event's name.
        name: String,
        /// The event's data.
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
        /// How many events were dropped.
        count: u64,
    },
}

impl EventKind {
    /// Whether the event only serves a live display. `posse exec --json` leaves such events out.
    #[doc(hidden)]
    pub fn is_for_screens(&self) -> bool {
        match self {
            Self::Text { .. }
            | Self::Reasoning { .. }
            | Self::TaskQueued { .. }
            | Self::TaskStarted { .. }
            | Self::TaskEnded(_)
            | Self::Phases { .. }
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
            | Self::PhaseBegun { .. }
            | Self::Logged { .. }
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

    /// About how much memory the event's longer texts take. This is used to limit what is buffered
    /// for a slow client.
    #[doc(hidden)]
    pub fn text_bytes(&self) -> usize {
        match self {
            Self::Text { text }
            | Self::Reasoning { text }
            | Self::TurnCompleted { text, .. }
            | Self::JobOutput { text, .. }
            | Self::JobStarted(JobInfo { text, .. })
            | Self::ExtensionNotice { text, .. }
            | Self::Changed { diff: text, .. }
            | Self::ToolFinished { output: text, .. }
            | Self::Retrying { error: text, .. }
            | Self::Suspended { error: text }
            | Self::ProviderWaiting(ProviderWait { error: text, .. })
            | Self::PhaseBegun { title: text }
            | Self::Logged { text }
            | Self::Warning { message: text } => text.len(),
            Self::Phases { phases } => size_of_val(&phases[..]),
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
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ProviderWait {
    /// The model's id.
    pub model: String,
    /// Why the model does not serve requests.
    pub error: String,
    /// When the model is tried next.
    pub until_ms: u64,
    /// The time from now to `until_ms`.
    pub wait_ms: u64,
    /// When the session is suspended if the model still does not serve. It is `None` if no time
    /// limit decides that.
    pub deadline_ms: Option<u64>,
}

/// A change of the model that agents use.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ModelSwitch {
    /// The id of the model that the agents used before.
    pub from: String,
    /// The id of the model that the agents use now.
    pub to: String,
    /// The failure that caused the switch. A return to an earlier model has none.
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NoticeKind {
    /// Something to show for a moment.
    Toast,
    /// A line from the extension's console.
    Log,
    /// A message that the extension has sent to the main agent.
    Message,
    /// The path of a file that the extension has saved.
    Artifact,
}

/// Identifies an agent in events and results.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AgentLabel {
    /// The agent's id.
    pub id: AgentId,
    /// The agent's name.
    pub name: String,
    /// The name of the agent's type.
    pub agent_type: String,
    /// The map that the agent's item belongs to, if the agent works on an item.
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
