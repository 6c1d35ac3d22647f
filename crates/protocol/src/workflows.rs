//! What a client says to run a workflow.

use posse_core::workflow::ScriptSource;

/// A workflow to start.
pub struct WorkflowStart {
    /// Its script.
    pub source: ScriptSource,
    /// The script's `args`, as JSON.
    pub args: Option<String>,
    /// The type of the agents for which the script names none.
    pub agent_type: Option<String>,
    /// A git branch that gets the agents' work, in place of the workspace's files.
    pub branch: Option<String>,
}

/// What changes when a workflow is run again. The calls that do not change are reused.
#[derive(Default)]
pub struct WorkflowRerun {
    /// An edited script.
    pub source: Option<ScriptSource>,
    /// Other `args`, as JSON.
    pub args: Option<String>,
    /// Whether the calls that failed get new agents.
    pub retries: bool,
}
