use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::workflow::PhaseProgress;
use crate::{AgentId, Hitch, ItemOf, MapProgress, Role, Thinking, Usage, Worktree};

/// The complete description of one agent, as plain data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AgentSpec {
    /// The agent's name. The registry adds a suffix to a name that is taken.
    pub name: String,
    /// The name of the agent's type.
    pub agent_type: String,
    /// The [`ModelInfo::id`](crate::ModelInfo::id) of the agent's model. `None` means the session's
    /// model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// How hard the model thinks. `None` means the session's level.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thinking: Option<Thinking>,
    /// How many turns a task has before the agent is told to wrap up. 0 is unlimited, and `None`
    /// means [`Limits::default_max_turns`](crate::Limits::default_max_turns).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_turns: Option<u32>,
    /// The agent's prompt, tools and policy.
    #[serde(default, skip_serializing_if = "Role::is_default")]
    pub role: Arc<Role>,
    /// A JSON Schema that each of the agent's answers must match.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<Arc<Value>>,
    /// Whether the agent starts from its parent's conversation, as that was at the spawn.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inherit_context: bool,
    /// The agent's own copy of the workspace, if the agent is isolated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worktree: Option<Box<Worktree>>,
    /// The item of a map that the agent works on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub item: Option<Box<ItemOf>>,
}

impl AgentSpec {
    /// The type of an agent for which none is named.
    pub const DEFAULT_TYPE: &str = "general-purpose";

    /// An agent of the default type.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            agent_type: Self::DEFAULT_TYPE.to_owned(),
            model: None,
            thinking: None,
            max_turns: None,
            role: Arc::default(),
            schema: None,
            inherit_context: false,
            worktree: None,
            item: None,
        }
    }

    /// The name of the merge queue of `map`. `self` must describe that map or one of its items.
    #[doc(hidden)]
    pub fn queue_name(&self, map: AgentId) -> Option<String> {
        Some(format!("queue-{map}-{}", self.worktree.as_ref()?.key))
    }

    /// The name of the worktree of the agent `id`. It is valid as a file name and as a git branch.
    #[doc(hidden)]
    pub fn worktree_name(&self, id: AgentId) -> Option<String> {
        let plain = |c: char| if c.is_ascii_alphanumeric() { c } else { '-' };
        let name: String = self.name.chars().take(30).map(plain).collect();
        let name = format!("{name}-{id}-{}", self.worktree.as_ref()?.key);
        Some(name.trim_start_matches('-').to_owned())
    }
}

/// The queue in which a task waits for a slot. Each queue has its own slots, so neither delays the
/// other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Lane {
    /// Nobody is blocked on the task.
    Background,
    /// The agent's parent is blocked until the task ends.
    Foreground,
}

/// Where an agent's latest task stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// The task waits for a slot.
    Queued,
    /// The task has a slot.
    Running,
    /// The agent answered.
    Completed,
    /// The agent answered after it was told that its turns were used up.
    WrappedUp,
    /// The agent ran out of turns or budget, or kept repeating the same calls.
    Aborted,
    /// The user or the agent's parent stopped the task.
    Stopped,
    /// The provider failed permanently, or the agent panicked.
    Error,
}

impl Status {
    /// Whether the task ended with an answer.
    pub fn answered(self) -> bool {
        matches!(self, Self::Completed | Self::WrappedUp)
    }

    /// Whether the task has yet to end.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Queued | Self::Running)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Completed => "completed",
            Self::WrappedUp => "wrapped_up",
            Self::Aborted => "aborted",
            Self::Stopped => "stopped",
            Self::Error => "error",
        })
    }
}

/// How one task ended. It never changes afterwards.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The kind of ending.
    pub status: Status,
    /// The answer. If there is none, this is the last thing that the agent said.
    pub result: String,
    /// Why there is no answer.
    pub error: Option<String>,
    /// How many replies the model gave in the task.
    pub turns: u32,
    /// How many tool calls the task made.
    pub tool_uses: u32,
    /// The time from the task's start to its end.
    pub duration_ms: u64,
    /// What the task's own requests used.
    pub usage: Usage,
    /// What an isolated agent has changed, and where that is kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changes: Option<String>,
    /// The kind of failure, where the status does not say enough.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hitch: Option<Hitch>,
}

impl Outcome {
    /// The outcome of a task that used nothing.
    pub fn new(status: Status, result: impl Into<String>) -> Self {
        Self {
            status,
            result: result.into(),
            error: None,
            turns: 0,
            tool_uses: 0,
            duration_ms: 0,
            usage: Usage::default(),
            changes: None,
            hitch: None,
        }
    }
}

/// A snapshot of an agent's state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AgentInfo {
    /// The agent's id.
    pub id: AgentId,
    /// The agent's name, which is unique in the session.
    pub name: String,
    /// The name of the agent's type.
    pub agent_type: String,
    /// The status of the agent's latest task.
    pub status: Status,
    /// How many replies the model gave, over all of the agent's tasks.
    pub turns: u32,
    /// What all of the agent's tasks used.
    pub usage: Usage,
    /// The name of the agent's worktree, if the agent is isolated.
    pub worktree: Option<String>,
    /// The counts of items, if the agent is a map.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub map: Option<MapProgress>,
    /// The counts of each phase, if the agent is a workflow.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phases: Option<Vec<PhaseProgress>>,
}

impl AgentInfo {
    /// An agent that has used nothing.
    pub fn new(id: AgentId, spec: &AgentSpec, status: Status) -> Self {
        let name = spec.name.clone();
        let agent_type = spec.agent_type.clone();
        Self {
            id,
            name,
            agent_type,
            status,
            turns: 0,
            usage: Usage::default(),
            worktree: spec.worktree_name(id),
            map: None,
            phases: None,
        }
    }

    /// The name of the agent's worktree, for a merge.
    ///
    /// # Errors
    ///
    /// Fails if the agent is not isolated, or is still at work.
    #[doc(hidden)]
    pub fn worktree_to_merge(&self) -> Result<&str, crate::ControlError> {
        let refuse = |cause| crate::ControlError::Invalid(format!("`{}` {cause}", self.name));
        match &self.worktree {
            None => Err(refuse("is not isolated, so its changes are in the workspace already")),
            Some(_) if self.status.is_open() => {
                Err(refuse("is still at work; wait for its result"))
            }
            Some(name) => Ok(name),
        }
    }
}
