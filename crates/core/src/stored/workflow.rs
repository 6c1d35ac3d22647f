//! What the journal holds of a workflow.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{AgentId, AgentSpec};

/// A change to a workflow. A workflow is a map whose items are the calls of its script.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkflowChange {
    /// This script is run from its start. Each call that has a result by now is reused.
    Begun(Arc<Script>),
    /// Calls can name this description of an agent from here on, by its position among all such.
    Described(Arc<AgentSpec>),
    /// The script has made these new calls.
    Called(Vec<RecordedCall>),
    /// The script has not made these earlier calls again, so they neither run nor count.
    Dropped(Vec<u32>),
    /// The script has made these dropped calls after all.
    Recalled(Vec<u32>),
}

/// A workflow's script, and its input.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Script {
    /// What errors call the script, such as its file's name.
    pub file: String,
    /// The script's text.
    pub source: String,
    /// The value of `args`, as JSON.
    pub args: Option<String>,
    /// The titles of the phases that the script announces.
    pub phases: Vec<Arc<str>>,
}

/// One call of `agent()`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecordedCall {
    /// A hash of the prompt and the options, and how often that pair has occurred before.
    pub key: Arc<str>,
    /// The agent's task.
    pub task: Arc<str>,
    /// What people see as the call's name.
    pub label: Arc<str>,
    /// The title of the call's phase.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<Arc<str>>,
    /// The position of the agent's description. See [`WorkflowChange::Described`].
    pub description: u32,
    /// The command that the answer must pass.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gate: Option<String>,
    /// Whether the agent's work goes through the merge queue.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub merges: bool,
    /// The earlier agent whose conversation and unmerged work this call goes on with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub continues: Option<AgentId>,
}
