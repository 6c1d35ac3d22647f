//! Confines the commands that a worker runs for itself in one session's repository.

use std::sync::Arc;

use posse_core::{
    AgentId, Command, Permit, Process, ProcessError, Processes, Sandbox, async_trait,
};
use posse_process::LocalProcesses;

use super::slot::PRELUDE;

/// Starts commands as `inner` does, but puts posse's own in a sandbox, if there is one.
pub(super) struct OwnCommands {
    pub inner: Arc<LocalProcesses>,
    /// A sandbox belongs to one owner, so each repository has an owner for these commands.
    pub owner: AgentId,
    pub sandbox: Option<Arc<Sandbox>>,
}

#[async_trait]
impl Processes for OwnCommands {
    fn shell(&self) -> &str {
        self.inner.shell()
    }

    fn hide_variable(&self, name: &str) {
        self.inner.hide_variable(name);
    }

    async fn start(
        &self,
        mut command: Command,
        permit: &Permit,
    ) -> Result<Box<dyn Process>, ProcessError> {
        match &self.sandbox {
            Some(sandbox) if command.owner == AgentId::SESSION => {
                command.owner = self.owner;
                command.line.insert_str(0, PRELUDE);
                self.inner.start(command, &Permit::within(sandbox.clone())).await
            }
            _ => self.inner.start(command, permit).await,
        }
    }

    async fn end_all_of(&self, owner: AgentId) {
        self.inner.end_all_of(owner).await;
    }

    async fn remove_temporary_folder(&self, owner: AgentId) {
        self.inner.remove_temporary_folder(owner).await;
    }

    /// The worker ends all processes itself.
    async fn shut_down(&self) {}
}
