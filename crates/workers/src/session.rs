//! The session's side: the [`Fleet`] that its isolated agents work on.
//!
//! - `leases` claims slots, renews them, and sends their requests.
//! - `remote_agent` carries one agent's files to its worker and back, and moves it when that is lost.
//! - `tools` and `processes` make the agent's tools, checks and monitors go through that.

mod leases;
mod processes;
mod remote_agent;
mod tools;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use posse_core::{
    AgentId, Command, Permit, Process, ProcessError, Tool, WorkspaceError, async_trait,
};
use posse_workspace::{Entrant, Fleet, Replica};
use tokio::sync::OnceCell;

use self::leases::Leases;
use self::remote_agent::RemoteAgent;
use crate::directory::require_worker;
use crate::{Error, Temporal};

/// How a session uses a queue.
pub struct SessionOptions {
    /// The queue's name.
    pub queue: String,
    /// The session's id.
    pub session: String,
    /// How long either side waits for a sign of life from the other.
    pub timeout: Duration,
    /// Tells the user something while the work goes on.
    pub warn: Arc<dyn Fn(&str) + Send + Sync>,
}

/// The workers of one queue.
pub struct Workers {
    options: Arc<SessionOptions>,
    /// A connection belongs to the runtime that made it, so this is made at the first use.
    leases: OnceCell<Arc<Leases>>,
    agents: Mutex<HashMap<AgentId, Arc<RemoteAgent>>>,
    /// The user hears of filtered files once.
    filters_checked: OnceCell<()>,
}

impl Workers {
    /// Checks that the queue can be used. The workers may then be used on another runtime.
    ///
    /// # Errors
    ///
    /// Fails if Temporal cannot be used, or if the queue has no worker of this version.
    pub async fn check(options: SessionOptions) -> Result<Arc<Self>, Error> {
        let temporal = Temporal::connect(&identity(&options), |_| {}).await?;
        require_worker(&temporal, &options.queue).await?;
        Ok(Arc::new(Self {
            options: Arc::new(options),
            leases: OnceCell::new(),
            agents: Mutex::default(),
            filters_checked: OnceCell::new(),
        }))
    }

    async fn leases(&self) -> Result<&Arc<Leases>, Error> {
        let connect = || async {
            let warn = self.options.warn.clone();
            let temporal =
                Temporal::connect(&identity(&self.options), move |text| warn(text)).await?;
            Ok(Arc::new(Leases::new(temporal, self.options.clone())))
        };
        self.leases.get_or_try_init(connect).await
    }

    async fn warn_of_filters(&self, replica: &Replica) {
        if let Some(file) = replica.filtered_file().await {
            (self.options.warn)(&format!(
                "workers run no git filter, such as that of LFS or git-crypt, so their commands see {file} and files like it as git stores them"
            ));
        }
    }

    fn agent(&self, agent: AgentId) -> Option<Arc<RemoteAgent>> {
        self.agents.lock().get(&agent).cloned()
    }
}

fn identity(options: &SessionOptions) -> String {
    format!("posse-session/{}", options.session)
}

#[async_trait]
impl Fleet for Workers {
    async fn enter(&self, agent: AgentId, entrant: Entrant) -> Result<(), WorkspaceError> {
        let failed = |error: Error| WorkspaceError::Failed(error.0);
        let leases = self.leases().await.map_err(failed)?;
        self.filters_checked.get_or_init(|| self.warn_of_filters(&entrant.replica)).await;
        let remote = RemoteAgent::enter(leases.clone(), entrant).await.map_err(failed)?;
        self.agents.lock().insert(agent, Arc::new(remote));
        Ok(())
    }

    fn leave(&self, agent: AgentId) {
        let remote = self.agents.lock().remove(&agent);
        if let Some(remote) = remote {
            remote.leave();
        }
    }

    fn has(&self, agent: AgentId) -> bool {
        self.agents.lock().contains_key(&agent)
    }

    fn adapt(self: Arc<Self>, tool: Arc<dyn Tool>) -> Arc<dyn Tool> {
        tools::adapt(self, tool)
    }

    async fn start(
        &self,
        command: Command,
        permit: &Permit,
    ) -> Result<Box<dyn Process>, ProcessError> {
        let remote =
            self.agent(command.owner).ok_or_else(|| ProcessError::new("its agent has ended"))?;
        Ok(processes::start(remote, command, permit))
    }

    async fn end_all_of(&self, agent: AgentId) {
        if let Some(remote) = self.agent(agent) {
            remote.end_processes().await;
        }
    }

    async fn shut_down(&self) {
        for remote in std::mem::take(&mut *self.agents.lock()).into_values() {
            remote.leave();
        }
        if let Some(leases) = self.leases.get() {
            leases.finish().await;
        }
    }
}
