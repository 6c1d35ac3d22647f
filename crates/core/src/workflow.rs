//! Internal to posse: what the registry, a workflow's script and the clients tell each other.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::stored::{RecordedCall, Script};
use crate::{AgentId, AgentSpec, MapProgress, MapSpec, Outcome};

/// Where a script comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ScriptSource {
    /// The script itself.
    Text(String),
    /// A file. A relative path starts in the workspace.
    File(PathBuf),
    /// The name of a saved workflow.
    Saved(String),
}

/// A workflow that is ready to start.
#[derive(Clone, Debug)]
pub struct NewWorkflow {
    /// Has the workflow's name, the default type of its agents, and the key of their worktrees.
    pub spec: AgentSpec,
    /// Has the workflow's description and its branch. It has no items yet.
    pub map: MapSpec,
    /// The script.
    pub script: Script,
}

/// How a workflow that does not run goes on.
#[derive(Clone, Debug, Default)]
pub struct Rerun {
    /// An edited script. Without `args` of its own, it gets those of the last run.
    pub script: Option<Script>,
    /// Other `args`, as JSON.
    pub args: Option<String>,
    /// Whether the calls that failed get new agents.
    pub retries: bool,
}

/// Finds and checks scripts for the tool that starts workflows.
#[async_trait]
pub trait Workflows: Send + Sync {
    /// Says how to write a script, and lists the saved ones.
    async fn guide(&self) -> String;

    /// Reads a script, and checks its syntax and its `meta`.
    ///
    /// # Errors
    ///
    /// Returns a message that names the file and the line.
    async fn prepare(
        &self,
        source: ScriptSource,
        args: Option<String>,
    ) -> Result<NewWorkflow, String>;
}

/// The input of the attempt that runs a workflow's script.
#[derive(Clone, Debug, PartialEq)]
pub struct ScriptTask {
    /// The script.
    pub script: Arc<Script>,
    /// The index of each call that the journal has, by its key. New calls get the next indexes.
    pub recorded: HashMap<Arc<str>, u32>,
    /// The label and the resumed agent of each `resume` call whose work is merged, by its index.
    pub merged_resumes: HashMap<u32, (Arc<str>, AgentId)>,
    /// Whether the work goes to a branch, so that every agent must be isolated.
    pub has_branch: bool,
    /// The budget as the script first sees it.
    pub tokens: TokenReading,
}

/// The session's budget of tokens at one entry of the journal. A replay reads the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TokenReading {
    /// The entry.
    pub seq: u64,
    /// The budget, if there is one.
    pub total: Option<u64>,
    /// What all agents have used.
    pub spent: u64,
}

/// The calls that a script has made since its last result.
#[derive(Debug, Default)]
pub struct ScriptCalls {
    /// The indexes of those that the journal has.
    pub repeated: Vec<u32>,
    /// The others, each with its agent. The registry fills in [`RecordedCall::description`].
    pub new: Vec<(RecordedCall, Arc<AgentSpec>)>,
}

/// How one call ended.
#[derive(Debug)]
pub struct CallResult {
    /// The call's index.
    pub index: u32,
    /// The call's agent.
    pub agent: AgentId,
    /// How that agent's task ended.
    pub outcome: Arc<Outcome>,
    /// The budget at that moment.
    pub tokens: TokenReading,
}

/// What sets the agent of a workflow's call apart from that of a map's item.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CallTerms {
    /// The agents whose conversation this one goes on with, oldest first.
    pub continues: Vec<AgentId>,
    /// The name of the last such agent's worktree, if it was isolated.
    pub continued_worktree: Option<String>,
    /// Whether a model started the workflow, so that nobody has approved its merges in advance.
    pub asks_to_merge: bool,
}

/// How far the calls of one phase have come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PhaseProgress {
    /// The phase's title.
    pub title: Arc<str>,
    /// The counts of its calls.
    #[serde(flatten)]
    pub counts: MapProgress,
}

impl PhaseProgress {
    /// A phase with no call yet.
    pub fn new(title: Arc<str>) -> Self {
        Self { title, counts: MapProgress::default() }
    }
}

impl std::fmt::Display for PhaseProgress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let MapProgress { total, passed, failed, .. } = self.counts;
        write!(f, "{} {}/{total}", crate::text::one_line(&self.title, 40), passed + failed)?;
        if failed > 0 {
            write!(f, " ({failed} failed)")?;
        }
        Ok(())
    }
}
