//! Internal to posse: the turn loop, the dispatcher and the prompts.
//!
//! [`TurnLoop`] is the registry's [`Runner`]. It names no provider, store or screen.

mod aside;
mod circles;
mod compaction;
mod conversation;
mod delivery;
mod dispatch;
mod isolation;
pub mod prompts;
mod request;
mod schema;
mod size;
mod streaming;
mod toolbox;
mod turn;

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use posse_core::{
    AgentId, AgentSpec, Approver, Assignment, CancellationToken, Ending, Link, Model, Place,
    Processes, Retry, Runner, Status, Thinking, Workspaces,
};
use posse_gate::{Gate, Policy};

pub use aside::ask_aside;
pub use delivery::spell_out;
pub use schema::Schema;
pub use toolbox::{Toolbox, tidy};

/// What one agent works with.
#[derive(Clone)]
pub struct Kit {
    /// Its model.
    pub model: Arc<dyn Model>,
    /// How hard that thinks.
    pub thinking: Option<Thinking>,
    /// Its system prompt.
    pub system: Arc<str>,
    /// Its tools.
    pub tools: Arc<Toolbox>,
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
    /// Answers the gate's questions. With none, a call that would ask is refused.
    pub approver: Option<Arc<dyn Approver>>,
    /// Runs the agents' commands.
    pub processes: Arc<dyn Processes>,
    /// Makes the worktrees of isolated agents.
    pub workspaces: Arc<dyn Workspaces>,
    /// How failed requests are repeated.
    pub retry: Retry,
    /// Seeds the jitter of those repeats.
    pub seed: u64,
}

/// Runs agents: a request, its calls, and again, until there is an answer.
pub struct TurnLoop {
    parts: Arc<Parts>,
    backoff: request::Backoff,
    /// Held while a question is open, so that they come one at a time.
    asking: tokio::sync::Mutex<()>,
}

impl TurnLoop {
    /// A loop over `parts`.
    pub fn new(parts: Parts) -> Self {
        let parts = Arc::new(parts);
        Self { backoff: request::Backoff::new(parts.seed), asking: Default::default(), parts }
    }

    async fn work(
        &self,
        assignment: Assignment,
        worktree: Option<&Place>,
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
        let _holdings = Holdings(assignment.agent, kit.tools.clone());
        match turn::Task::new(self, assignment, kit, worktree, link, cancel).await {
            Ok(task) => task.run().await,
            Err(ending) => ending,
        }
    }
}

/// What tools keep for a sub-agent, such as its tabs, goes however its task ends.
struct Holdings(AgentId, Arc<Toolbox>);

impl Drop for Holdings {
    fn drop(&mut self) {
        if self.0 != AgentId::MAIN {
            self.1.release(self.0);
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
        match assignment.spec.worktree_name(assignment.agent) {
            // Boxed, so that other agents' futures have no room for it.
            Some(name) => Box::pin(self.work_isolated(name, assignment, link, cancel)).await,
            None => self.work(assignment, None, link, cancel).await,
        }
    }

    async fn release(&self, agent: AgentId) {
        self.parts.processes.end_all_of(agent).await;
    }

    async fn shut_down(&self) {
        self.parts.processes.shut_down().await;
    }
}
