//! Giving the commands of an agent in a worktree their environment.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use posse_core::{
    AgentId, Command, Permit, Place, Process, ProcessError, Processes, Site, async_trait,
};

use crate::Fleet;
use crate::repository::Repository;

/// Shell text that moves LFS's storage to `$TMPDIR`. Even `git status` makes LFS write to its
/// storage, which a read-only agent must not change.
const SCRATCH_LFS: &str = r#"export GIT_CONFIG_PARAMETERS="${GIT_CONFIG_PARAMETERS:+$GIT_CONFIG_PARAMETERS }'lfs.storage=$TMPDIR/lfs'"; "#;

/// Wraps other [`Processes`], and puts a *prelude* before each command: shell text that sets up the
/// environment of the agent's [`Place`]. Because the prelude is text, it also works with a host's
/// own way of running commands.
pub struct WorktreeProcesses {
    inner: Arc<dyn Processes>,
    workspace: PathBuf,
    preludes: Mutex<HashMap<AgentId, String>>,
    fleet: Option<Arc<dyn Fleet>>,
}

/// While this guard lives, an agent's commands get the environment of the agent's place, and the
/// agent keeps any slot that it has on a worker.
pub struct PlaceGuard<'a> {
    processes: &'a WorktreeProcesses,
    agent: AgentId,
}

impl WorktreeProcesses {
    /// Wraps `inner`, for the agents of `workspace`.
    pub fn new(inner: Arc<dyn Processes>, workspace: &Path) -> Self {
        Self { inner, workspace: workspace.to_owned(), preludes: Mutex::default(), fleet: None }
    }

    /// Sends the commands of isolated agents to `fleet`, if there is one.
    #[must_use]
    pub fn with_fleet(self, fleet: Option<Arc<dyn Fleet>>) -> Self {
        Self { fleet, ..self }
    }

    /// Gives all commands of `agent` this `prelude`.
    #[must_use]
    pub fn with_prelude(self, agent: AgentId, prelude: String) -> Self {
        self.preludes.lock().insert(agent, prelude);
        self
    }

    /// The workers that isolated agents work on, if there are any.
    pub fn fleet(&self) -> Option<&Arc<dyn Fleet>> {
        self.fleet.as_ref()
    }

    fn fleet_of(&self, agent: AgentId) -> Option<&Arc<dyn Fleet>> {
        self.fleet().filter(|fleet| fleet.has(agent))
    }

    /// Gives the commands of `agent` the environment of `place`, until the guard is dropped.
    pub fn enter(&self, agent: AgentId, place: &Place) -> PlaceGuard<'_> {
        self.preludes.lock().insert(agent, place.separation.prelude.clone());
        PlaceGuard { processes: self, agent }
    }

    fn prelude(&self, agent: AgentId, permit: &Permit) -> String {
        let mut prelude = self.preludes.lock().get(&agent).cloned().unwrap_or_default();
        let is_read_only = permit.sandbox().is_some_and(|sandbox| sandbox.writable.is_empty());
        let uses_lfs = |repository: Repository| repository.common_dir.join("lfs").is_dir();
        if is_read_only && Repository::around(&self.workspace).is_some_and(uses_lfs) {
            prelude += SCRATCH_LFS;
        }
        prelude
    }
}

impl Drop for PlaceGuard<'_> {
    fn drop(&mut self) {
        self.processes.preludes.lock().remove(&self.agent);
        if let Some(fleet) = &self.processes.fleet {
            fleet.leave(self.agent);
        }
    }
}

#[async_trait]
impl Processes for WorktreeProcesses {
    fn shell(&self) -> &str {
        self.inner.shell()
    }

    fn hide_variable(&self, name: &str) {
        self.inner.hide_variable(name);
    }

    fn check_sandbox(&self) -> Result<(), ProcessError> {
        self.inner.check_sandbox()
    }

    async fn start(
        &self,
        mut command: Command,
        permit: &Permit,
    ) -> Result<Box<dyn Process>, ProcessError> {
        if command.site != Site::Session
            && let Some(fleet) = self.fleet_of(command.owner)
        {
            return fleet.start(command, permit).await;
        }
        let prelude = self.prelude(command.owner, permit);
        if !prelude.is_empty() {
            // The command gets its own `eval`, so that a syntax error quotes the command and not
            // the prelude.
            let line = posse_core::text::shell_word(&format!(" {}", command.line));
            command.line = format!("{prelude}eval {line}");
        }
        self.inner.start(command, permit).await
    }

    async fn end_all_of(&self, owner: AgentId) {
        self.inner.end_all_of(owner).await;
        if let Some(fleet) = self.fleet_of(owner) {
            fleet.end_all_of(owner).await;
        }
    }

    async fn remove_temporary_folder(&self, owner: AgentId) {
        self.inner.remove_temporary_folder(owner).await;
    }

    fn localhost_proxy(&self, owner: AgentId) -> Option<SocketAddr> {
        self.inner.localhost_proxy(owner)
    }

    async fn shut_down(&self) {
        if let Some(fleet) = &self.fleet {
            fleet.shut_down().await;
        }
        self.inner.shut_down().await;
    }
}
