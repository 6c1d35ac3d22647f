//! What a session needs of the other machines that its isolated agents work on.

use std::sync::Arc;

use posse_core::{AgentId, Command, Permit, Process, ProcessError, Tool, async_trait};

use crate::{Replica, Result};

/// Runs the commands of isolated agents on workers.
///
/// Such an agent keeps its worktree here, with no dependencies in it. That worktree is the record of
/// its work, so merges, conflicts and recovery are the same as without workers. The worker has a
/// [`Replica`] of it, and each command carries the changes there and back.
#[async_trait]
pub trait Fleet: Send + Sync {
    /// Waits until a worker has a slot for `agent`, with its files and its dependencies.
    ///
    /// # Errors
    ///
    /// Fails if the files cannot be sent, or if `worktree.setup` fails there.
    async fn enter(&self, agent: AgentId, entrant: Entrant) -> Result<()>;

    /// Frees the slot of `agent`, which ends its processes.
    fn leave(&self, agent: AgentId);

    /// Whether `agent` has entered, and not left.
    fn has(&self, agent: AgentId) -> bool;

    /// Makes a built-in tool work for the agents that have entered too.
    fn adapt(self: Arc<Self>, tool: Arc<dyn Tool>) -> Arc<dyn Tool>;

    /// Like [`posse_core::Processes::start`], on the worker of the command's owner.
    async fn start(
        &self,
        command: Command,
        permit: &Permit,
    ) -> Result<Box<dyn Process>, ProcessError>;

    /// Ends what the commands of `agent` have left running, and fetches what that has changed.
    async fn end_all_of(&self, agent: AgentId);

    /// Waits a moment for the workers to hear that their slots are free.
    async fn shut_down(&self);
}

/// An agent that is to work on a worker.
pub struct Entrant {
    /// The agent's worktree here.
    pub replica: Replica,
    /// Sets the agent's calls apart from those of any other, in every run of its session.
    pub name: String,
    /// Is told the name of each worker that the agent moves to.
    pub on_placed: Box<dyn Fn(&str) + Send + Sync>,
}
