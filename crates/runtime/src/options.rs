//! What a host has told a [`Builder`](crate::Builder), grouped by what each part is for.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use posse_core::{
    Approver, Budget, Clock, Entry, Hooks, Journal, Limits, Model, Processes, Retry, Thinking,
    Tool, Workspaces,
};
use posse_gate::Mode;
use serde_json::Value;

use crate::environment::Environment;
use crate::toolset::Toolset;

#[derive(Default)]
pub(crate) struct Options {
    pub sources: Sources,
    pub choices: Choices,
    pub parts: HostParts,
    pub is_single_task: bool,
    pub seed: Option<u64>,
}

/// Where the session works, and which files and which past it starts from.
#[derive(Default)]
pub(crate) struct Sources {
    pub workspace: Option<PathBuf>,
    pub reads_user_files: bool,
    pub trusts_project: bool,
    pub environment: Environment,
    pub session_id: Option<String>,
    pub resume: Option<Resume>,
    /// MCP servers that join those of the user's files, and replace any of the same name.
    pub mcp_servers: BTreeMap<String, posse_config::McpServer>,
}

pub(crate) enum Resume {
    /// The session of this id in the user's store.
    Stored(String),
    /// The entries of the host's own journal.
    Given(Vec<Entry>),
}

/// The choices that an earlier run or the user's files can make too. `precedence.rs` says which wins.
#[derive(Default)]
pub(crate) struct Choices {
    pub model: Option<ModelChoice>,
    pub fallbacks: Vec<ModelChoice>,
    pub thinking: Option<Thinking>,
    pub retry: Option<Retry>,
    pub wait: Option<Duration>,
    pub mode: Option<Mode>,
    pub allow: Vec<String>,
    pub deny: Vec<String>,
    pub limits: Option<Limits>,
    pub budget: Budget,
    pub agent_type: Option<String>,
    pub agents_dirs: Vec<PathBuf>,
    pub toolset: Option<Toolset>,
    pub schema: Option<Value>,
    pub longest_monitor: Option<Duration>,
    /// The queue of workers. An empty name means none, even if the earlier run had one.
    pub workers: Option<String>,
}

pub(crate) enum ModelChoice {
    Given(Arc<dyn Model>),
    Named(String),
}

/// The host's own code, which adds to posse's parts or replaces them.
#[derive(Default)]
pub(crate) struct HostParts {
    pub answerer: Answerer,
    pub tools: Vec<Arc<dyn Tool>>,
    pub hooks: Vec<Arc<dyn Hooks>>,
    pub processes: Option<Arc<dyn Processes>>,
    pub has_watchdogs: bool,
    pub buffers: Option<Arc<dyn posse_tools::Buffers>>,
    /// Whether the host has given a seed, and so wants the same run each time.
    pub is_seeded: bool,
    pub workspaces: Option<Arc<dyn Workspaces>>,
    pub journal: Option<Arc<dyn Journal>>,
    pub clock: Option<Arc<dyn Clock>>,
    pub connect_to_workers: Option<crate::workers::Connect>,
}

/// Who answers the questions of agents.
#[derive(Default)]
pub(crate) enum Answerer {
    /// A call that needs approval is refused.
    #[default]
    Nobody,
    Host(Arc<dyn Approver>),
    /// Questions are recorded, for any client to answer. The main agent also gets the `ask` tool.
    Clients,
}
