//! Internal to posse: the turn loop, the dispatcher and the prompts.
//!
//! [`TurnLoop`] is the registry's [`Runner`]. It names no provider, store or screen.
//!
//! Start at `turn.rs`, which has the loop. A turn gets its reply through `compaction.rs`, `request.rs`
//! and `attempt.rs`. The reply's calls go through `reply_calls.rs` to the [`Dispatcher`], and a reply
//! with none goes to `answer.rs`. `task.rs` has the state that they share.

mod answer;
mod arguments;
mod aside;
mod attempt;
mod charge;
mod check;
mod compaction;
mod conversation;
mod delivery;
mod dispatcher;
mod final_check;
mod head_start;
mod hooked;
mod isolation;
mod notices;
mod progress;
pub mod prompts;
mod queued_item;
mod reply_calls;
mod request;
mod review;
mod schema;
mod size;
mod streaming;
mod task;
mod task_view;
mod toolbox;
mod traffic;
mod turn;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};
use posse_core::{
    AgentId, AgentKind, AgentSpec, Approver, Assignment, CancellationToken, Contribution, Ending,
    Hitch, Hooks, Link, Model, Place, Processes, Runner, Status, Thinking, Workspaces,
};
use posse_gate::{Gate, Mode, Policy};
use posse_workspace::{GitWorktrees, QueuedItem, WorktreeProcesses};

pub use aside::ask_aside;
pub use dispatcher::{Authority, Dispatcher};
pub use schema::Schema;
pub use task_view::TaskView;
pub use toolbox::Toolbox;
pub use traffic::{Traffic, TrafficOptions};

/// What one agent works with.
#[derive(Clone)]
pub struct Kit {
    /// Its model.
    pub model: Arc<dyn Model>,
    /// How hard that thinks.
    pub thinking: Option<Thinking>,
    /// Its system prompt.
    pub system: Arc<str>,
    /// The mode that its system prompt names.
    pub stated_mode: Mode,
    /// Its tools.
    pub tools: Arc<Toolbox>,
    /// The hooks of its persona, in order.
    pub hooks: Arc<[Arc<dyn Hooks>]>,
    /// Its own rules.
    pub policy: Arc<Policy>,
    /// Where it works.
    pub workspace: Arc<Path>,
    /// The [`Kits::edition`] of its tools.
    pub edition: u64,
}

/// Turns an agent's description, which is plain data, into the things that it names.
#[async_trait]
pub trait Kits: Send + Sync {
    /// Starts what offers tools later, such as MCP servers, and gives that a moment. `link` takes
    /// its warnings.
    async fn get_ready(&self, link: &Arc<dyn Link>);

    /// Ends that again.
    async fn shut_down(&self);

    /// Rises whenever the tools that kits have may have changed.
    fn edition(&self) -> u64;

    /// The kit of `agent`, which works in `worktree` if it has one, or why it cannot have a kit.
    fn kit(
        &self,
        agent: AgentId,
        spec: &AgentSpec,
        worktree: Option<&Place>,
    ) -> Result<Kit, String>;
}

/// What all the agents of a session share.
pub struct Parts {
    /// Equips each agent.
    pub kits: Arc<dyn Kits>,
    /// Judges every call.
    pub gate: Arc<Gate>,
    /// Answers the gate's questions, several at once. With none, a call that would ask is refused.
    pub approver: Option<Arc<dyn Approver>>,
    /// Runs the agents' commands.
    pub processes: Arc<WorktreeProcesses>,
    /// Where the agents work that are not isolated.
    pub workspace: Arc<Path>,
    /// Makes the worktrees of isolated agents.
    pub workspaces: Arc<dyn Workspaces>,
    /// The same, unless the host has its own. Only these have merge queues.
    pub worktrees: Option<Arc<GitWorktrees>>,
    /// Paces and repeats requests to models.
    pub traffic: Arc<Traffic>,
}

/// Runs agents: a request, its calls, and again, until there is an answer.
pub struct TurnLoop {
    parts: Arc<Parts>,
    head_starts: head_start::HeadStarts,
    /// This wakes the calls that wait for an answer, as new rules may settle their questions.
    rules_changed: tokio::sync::Notify,
    /// Held while an item is merged by a host's own workspaces.
    merging: tokio::sync::Mutex<()>,
    /// How often [`TurnLoop::examine_map`] has been called.
    examined_maps: AtomicU32,
    task_views: Mutex<HashMap<AgentId, Arc<TaskView>>>,
    /// What hooks added to the prompt of the main agent's last task.
    main_contributions: Mutex<Option<Vec<Contribution>>>,
}

impl TurnLoop {
    /// A loop over `parts`.
    pub fn new(parts: Parts) -> Self {
        let parts = Arc::new(parts);
        Self {
            head_starts: Default::default(),
            rules_changed: Default::default(),
            merging: Default::default(),
            examined_maps: AtomicU32::default(),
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

    fn task_views(&self) -> MutexGuard<'_, HashMap<AgentId, Arc<TaskView>>> {
        self.task_views.lock()
    }

    fn processes(&self) -> &dyn Processes {
        &*self.parts.processes
    }

    /// Without its workspace, every item of a map would be paid for and come to nothing.
    fn require_workspace(&self) -> Result<(), Ending> {
        if self.parts.workspace.is_dir() {
            return Ok(());
        }
        let cause = format!("the workspace {} is gone", self.parts.workspace.display());
        Err(Ending::hitched(Hitch::Machine, cause))
    }

    async fn run_item(
        &self,
        assignment: Assignment,
        link: Arc<dyn Link>,
        cancel: CancellationToken,
    ) -> Ending {
        if let Err(ending) = self.require_workspace() {
            return ending;
        }
        let agent = assignment.agent;
        let spec = assignment.spec.clone();
        let ending = match &spec.item {
            Some(item) if spec.worktree.is_some() && self.has_queue(item) => {
                let ended = Box::pin(self.work_in_queue(item, assignment, link, cancel)).await;
                ended.unwrap_or_else(|early_ending| early_ending)
            }
            _ => self.run_agent(assignment, link, cancel).await,
        };
        // Thousands of items must not leave a process or a folder each.
        self.release(agent).await;
        self.processes().remove_temporary_folder(agent).await;
        ending
    }

    /// Runs an agent that has no merge queue, in a worktree of its own or in the workspace.
    async fn run_agent(
        &self,
        assignment: Assignment,
        link: Arc<dyn Link>,
        cancel: CancellationToken,
    ) -> Ending {
        match assignment.spec.worktree_name(assignment.agent) {
            Some(name) => Box::pin(self.work_isolated(name, assignment, link, cancel)).await,
            None => self.work(assignment, None, None, link, cancel).await,
        }
    }

    /// Equips the agent, loads its task from the journal, and runs the turn loop.
    async fn work(
        &self,
        assignment: Assignment,
        worktree: Option<&Place>,
        queued: Option<&mut QueuedItem>,
        link: Arc<dyn Link>,
        cancel: CancellationToken,
    ) -> Ending {
        if cancel.run_until_cancelled(self.parts.kits.get_ready(&link)).await.is_none() {
            return turn::stopped();
        }
        let kit = match self.parts.kits.kit(assignment.agent, &assignment.spec, worktree) {
            Ok(kit) => kit,
            Err(cause) => return Ending::failed(Status::Error, cause),
        };
        for variable in &kit.model.info().key_variables {
            self.parts.processes.hide_variable(variable);
        }
        if !kit.hooks.is_empty() {
            let view =
                TaskView { kit: kit.clone(), link: link.clone(), messages: Mutex::default() };
            self.task_views().insert(assignment.agent, Arc::new(view));
        }
        let _release = ReleaseGuard {
            shared: self,
            agent: assignment.agent,
            kind: assignment.kind(),
            tools: kit.tools.clone(),
        };
        let _entered = worktree.map(|place| self.parts.processes.enter(assignment.agent, place));
        match task::Task::load(self, assignment, kit, worktree, queued, link, cancel).await {
            Ok((task, last_reply)) => task.run(last_reply).await,
            Err(ending) => ending,
        }
    }
}

/// However a task ends, this has hooks and tools let go of what they keep for it.
struct ReleaseGuard<'a> {
    shared: &'a TurnLoop,
    agent: AgentId,
    kind: AgentKind,
    tools: Arc<Toolbox>,
}

impl Drop for ReleaseGuard<'_> {
    fn drop(&mut self) {
        let view = self.shared.task_views().remove(&self.agent);
        for hooks in view.iter().flat_map(|view| view.kit.hooks.iter()) {
            hooks.release(self.agent);
        }
        if !self.kind.keeps_processes() {
            self.tools.release(self.agent);
        }
    }
}

#[async_trait]
impl Runner for TurnLoop {
    async fn run(
        &self,
        assignment: Assignment,
        link: Arc<dyn Link>,
        cancel: CancellationToken,
    ) -> Ending {
        // The rarer kinds of work are boxed, so that other agents' futures have no room for them.
        match assignment.kind() {
            AgentKind::Main | AgentKind::SubAgent => self.run_agent(assignment, link, cancel).await,
            AgentKind::Item { .. } => self.run_item(assignment, link, cancel).await,
            AgentKind::Map => {
                let checking = Box::pin(self.run_final_check(&assignment));
                cancel.run_until_cancelled(checking).await.unwrap_or_else(turn::stopped)
            }
        }
    }

    async fn release(&self, agent: AgentId) {
        self.parts.processes.end_all_of(agent).await;
    }

    async fn end_map(&self, map: AgentId, spec: &AgentSpec, is_complete: bool) {
        self.head_starts.forget(map);
        if let Some((worktrees, name)) = self.parts.worktrees.as_ref().zip(spec.queue_name(map))
            && let Err(error) = worktrees.end_queue(&name, is_complete).await
        {
            tracing::warn!(%error, "a map's merge queue could not be removed");
        }
    }

    async fn shut_down(&self) {
        self.parts.kits.shut_down().await;
        if let Some(worktrees) = &self.parts.worktrees {
            worktrees.shut_down().await;
        }
        self.parts.processes.shut_down().await;
    }
}
