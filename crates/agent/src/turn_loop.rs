//! The state that all agents of a session share. `runner.rs` starts tasks with it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32};

use parking_lot::{Mutex, MutexGuard};
use posse_core::{AgentId, Approver, Contribution, Ending, Hitch, Processes, Runner, Workspaces};
use posse_gate::{Gate, Mode};
use posse_workspace::{Checkpoints, GitWorktrees, WorktreeProcesses};

use crate::head_start::HeadStarts;
use crate::{Kits, LocalInstructions, TaskView, Traffic};

/// The services that all the agents of a session share.
pub struct Parts {
    /// Builds the kit of each agent.
    pub kits: Arc<dyn Kits>,
    /// Judges every call.
    pub gate: Arc<Gate>,
    /// Answers the gate's questions, several at once. Without an approver, a call that needs
    /// approval is refused.
    pub approver: Option<Arc<dyn Approver>>,
    /// Runs the agents' commands.
    pub processes: Arc<WorktreeProcesses>,
    /// The folder of the agents that are not isolated.
    pub workspace: Arc<Path>,
    /// Makes the worktrees of isolated agents.
    pub workspaces: Arc<dyn Workspaces>,
    /// The same object as `workspaces`, or `None` if the host supplies its own workspaces. Only git
    /// worktrees have merge queues.
    pub worktrees: Option<Arc<GitWorktrees>>,
    /// Paces and repeats requests to models.
    pub traffic: Arc<Traffic>,
    /// Has the instructions of the folders below the workspace, if the user's files are read.
    pub local_instructions: Option<Arc<dyn LocalInstructions>>,
    /// Keeps the user's files for an undo, if the session is stored.
    pub checkpoints: Option<Arc<Checkpoints>>,
    /// Runs the scripts of workflows, if the session has an engine for them.
    pub scripts: Option<Arc<dyn Runner>>,
    /// Whether the main agent had a task in an earlier run.
    pub has_had_main_task: bool,
}

/// Runs a session's agents. For each agent it sends a request, runs the tool calls of the reply,
/// and repeats until the model answers.
pub struct TurnLoop {
    pub(crate) parts: Arc<Parts>,
    pub(crate) head_starts: HeadStarts,
    /// Wakes the calls that wait for the user's approval, because new rules may decide them.
    pub(crate) rules_changed: tokio::sync::Notify,
    /// This lock is held while an item is merged through a host's own workspaces.
    pub(crate) merging: tokio::sync::Mutex<()>,
    /// How often [`TurnLoop::examine_map`] has been called.
    pub(crate) examined_maps: AtomicU32,
    pub(crate) has_had_main_task: AtomicBool,
    task_views: Mutex<HashMap<AgentId, Arc<TaskView>>>,
    /// The text that hooks added to the prompt of the main agent's last task.
    pub(crate) main_contributions: Mutex<Option<Vec<Contribution>>>,
}

impl TurnLoop {
    /// Creates the turn loop of the session that has these `parts`.
    pub fn new(parts: Parts) -> Self {
        let parts = Arc::new(parts);
        Self {
            head_starts: Default::default(),
            rules_changed: Default::default(),
            merging: Default::default(),
            examined_maps: AtomicU32::default(),
            has_had_main_task: parts.has_had_main_task.into(),
            task_views: Mutex::default(),
            main_contributions: Mutex::default(),
            parts,
        }
    }

    /// Changes the gate's mode. An open question that the new mode settles is withdrawn.
    pub fn set_mode(&self, mode: Mode) {
        self.parts.gate.set_mode(mode);
        self.rules_changed.notify_waiters();
    }

    /// Returns the view of the task of `agent`, if that task is running and has hooks.
    pub fn task_view(&self, agent: AgentId) -> Option<Arc<TaskView>> {
        self.task_views().get(&agent).cloned()
    }

    pub(crate) fn task_views(&self) -> MutexGuard<'_, HashMap<AgentId, Arc<TaskView>>> {
        self.task_views.lock()
    }

    pub(crate) fn processes(&self) -> &dyn Processes {
        &*self.parts.processes
    }

    /// Fails if the workspace folder is gone. Otherwise every item of a map would be paid for and
    /// produce nothing.
    pub(crate) fn require_workspace(&self) -> Result<(), Ending> {
        if self.parts.workspace.is_dir() {
            return Ok(());
        }
        let cause = format!("the workspace {} is gone", self.parts.workspace.display());
        Err(Ending::hitched(Hitch::Machine, cause))
    }
}
