mod calls;
mod commands;
mod going_back;
mod inspection;
mod maps;
mod messages;
mod settings;
mod workflows;

use std::path::Path;
use std::sync::Arc;

use posse_core::{
    AgentId, AgentInfo, ControlError, Described, Event, EventKind, JobInfo, JobSpec, Lane, Message,
    Monitor, Outcome, Permit, Report, Roster, Schedule, SpawnRequest, Usage, Wait,
};
use posse_registry::{Registry, State, Subscription};

use crate::error::Error;
use crate::session::Session;

/// A running session: a main agent, and the sub-agents that it or the host starts.
///
/// Wherever a method takes an `agent`, that is an id or a name. Dropping the last clone shuts the
/// session down, and blocks until its threads and processes have ended.
#[derive(Clone)]
pub struct Posse {
    pub(crate) registry: Registry,
    pub(crate) session: Arc<Session>,
}

impl Posse {
    /// Joins the registry, which has just started, to the parts that were made before it.
    pub(crate) fn new(registry: Registry, session: Session) -> Self {
        let publish = registry.publisher();
        session.live_warnings.redirect(Box::new(move |warning| {
            publish(Event::new(AgentId::MAIN, EventKind::Warning { message: warning.to_owned() }));
        }));
        let posse = Self { registry, session: Arc::new(session) };
        if let Some(questions) = &posse.session.questions {
            questions.attach(&posse);
        }
        posse.attach_extensions();
        posse
    }

    /// A clone that does not keep the session open.
    fn detached(&self) -> Self {
        Self { registry: self.registry.detached(), session: self.session.clone() }
    }

    /// The session's id.
    pub fn session_id(&self) -> &str {
        &self.session.id
    }

    /// Where the agents work: absolute, with links resolved.
    pub fn workspace(&self) -> &Path {
        &self.session.workspace
    }

    /// Subscribes to events, with room for `capacity` unread ones. Nothing is published before the
    /// first operation, so a subscriber that comes before it sees all.
    pub fn subscribe(&self, capacity: usize) -> Subscription {
        self.registry.subscribe(capacity)
    }

    /// How things stood when the session was resumed, if it was.
    pub fn resumed_from(&self) -> Option<&State> {
        self.session.resumed_from.as_ref()
    }

    /// Stops the main agent's task, and leaves sub-agents and jobs working.
    pub async fn interrupt(&self) -> Result<(), Error> {
        self.stop(AgentId::MAIN).await
    }

    /// Starts a sub-agent, or queues it. Its result is the host's: the main agent is not told.
    ///
    /// # Errors
    ///
    /// It fails if the request's model, type, schema or worktree cannot be used, or if the registry
    /// refuses the agent.
    pub async fn spawn(&self, request: SpawnRequest) -> Result<AgentInfo, Error> {
        let roster = self.session.roster.clone();
        let asked = request.clone();
        let Described { spec, lane, notes, .. } =
            self.on_runtime(async move { roster.describe(None, &asked).await }).await??;
        let lane = lane.unwrap_or(Lane::Background);
        let agent = self.registry.control().spawn(spec, request.task, lane).await?;
        for message in notes {
            self.registry.publish(Event::new(agent.id, EventKind::Warning { message }));
        }
        Ok(agent)
    }

    /// Applies an isolated agent's changes to the workspace, wholly or not at all, and says what
    /// they were. As the host's own act, it does not ask the gate.
    ///
    /// # Errors
    ///
    /// It fails if the agent is unknown, is a map or has no changes to merge, or if the changes
    /// cannot be applied.
    pub async fn merge(&self, agent: impl ToString) -> Result<String, Error> {
        let agent = self.registry.control().info(&agent.to_string()).await?;
        if agent.map.is_some() {
            return Err(ControlError::Invalid(
                "a host's map merges by itself, if its `merges` is set".to_owned(),
            )
            .into());
        }
        let name = agent.worktree_to_merge()?.to_owned();
        let workspaces = self.session.roster.workspaces.clone();
        let merged = self.on_runtime(async move {
            let plan = workspaces.plan_merge(&name).await.map_err(|error| error.to_string())?;
            plan.run(Permit::unchecked()).await.map_err(|error| error.to_string())
        });
        Ok(merged.await?.map_err(ControlError::Invalid)?.text)
    }

    /// Runs `work` on the session's own runtime. Commands belong to that runtime, whichever one the
    /// host calls from.
    async fn on_runtime<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, ControlError> {
        self.registry.runtime().spawn(work).await.or(Err(ControlError::Closed))
    }

    /// Stops an agent and its processes, and returns once it has ended.
    pub async fn stop(&self, agent: impl ToString) -> Result<(), Error> {
        self.registry.control().close(&agent.to_string()).await?;
        Ok(())
    }

    /// Stops every agent and monitor, giving `cause` as the reason, and returns once all have
    /// ended. Schedules stay.
    pub async fn stop_all(&self, cause: &str) -> Result<(), Error> {
        Ok(self.registry.stop_all(cause).await?)
    }

    /// Stops every agent and job, closes every tab, and ends whatever their commands left running.
    /// Hooks hear of it afterwards.
    pub async fn stop_everything(&self, cause: &str) -> Result<(), Error> {
        for job in self.jobs().await? {
            // The job may have ended by itself meanwhile.
            let _ = self.stop_job(job.label.id).await;
        }
        self.stop_all(cause).await?;
        if let Ok(kit) = self.session.agent_factory.main_kit() {
            kit.tools.release(AgentId::MAIN);
        }
        let owners: Vec<_> = self.list().await?.iter().map(|agent| agent.id).collect();
        let session = self.session.clone();
        let ended = self.on_runtime(async move {
            for owner in owners.into_iter().chain([AgentId::MAIN]) {
                session.processes.end_all_of(owner).await;
            }
            // The lock prevents an endless loop if a hook answers with a stop of its own.
            let Ok(_once) = session.emergency_stop_lock.try_lock() else { return };
            for hooks in session.agent_factory.all_hooks().collect::<Vec<_>>() {
                hooks.after_emergency_stop().await;
            }
        });
        Ok(ended.await?)
    }

    /// Puts a summary in the place of the main agent's older messages, after any task that it has.
    pub async fn compact(&self) -> Result<Arc<Outcome>, Error> {
        Ok(self.registry.compact().await?)
    }

    /// Waits, through the queue too, until an agent's task has ended.
    ///
    /// # Errors
    ///
    /// It fails if the agent is unknown, or has had no task.
    pub async fn wait(&self, agent: impl ToString) -> Result<Arc<Outcome>, Error> {
        let agent = agent.to_string();
        self.registry.control().wait(Wait::for_agent(&agent)).await?;
        let idle = || ControlError::Invalid(format!("`{agent}` has had no task"));
        Ok(self.get(&agent).await?.outcome.ok_or_else(idle)?)
    }

    /// Waits for every sub-agent that is unfinished now, and then lists them all.
    pub async fn wait_all(&self) -> Result<Vec<AgentInfo>, Error> {
        let mut wait = Wait::default();
        wait.all = true;
        self.registry.control().wait(wait).await?;
        self.list().await
    }

    /// An agent's status and latest outcome.
    pub async fn get(&self, agent: impl ToString) -> Result<Report, Error> {
        Ok(self.registry.control().result(&agent.to_string()).await?)
    }

    /// An agent's conversation.
    pub async fn transcript(&self, agent: impl ToString) -> Result<Vec<Message>, Error> {
        Ok(self.registry.control().transcript(&agent.to_string()).await?)
    }

    /// Every sub-agent, oldest first.
    pub async fn list(&self) -> Result<Vec<AgentInfo>, Error> {
        Ok(self.registry.control().list().await?)
    }

    /// Watches a command in the workspace. Its lines go to the main agent, and are events too. The
    /// command is the host's own, so the gate is not asked.
    pub async fn monitor(&self, monitor: Monitor) -> Result<JobInfo, Error> {
        let spec = JobSpec::Monitor(monitor, self.workspace().to_owned());
        Ok(self.registry.control().start_job(spec, Permit::unchecked()).await?)
    }

    /// Schedules a prompt. If it has a type, the results of its sub-agents are the host's.
    pub async fn schedule(&self, schedule: Schedule) -> Result<JobInfo, Error> {
        let roster = self.session.roster.clone();
        let (spec, notes) = self
            .on_runtime(async move { JobSpec::of_schedule(schedule, &*roster, None).await })
            .await??;
        let job = self.registry.control().start_job(spec, Permit::unchecked()).await?;
        for message in notes {
            self.registry.publish(Event::new(AgentId::MAIN, EventKind::Warning { message }));
        }
        Ok(job)
    }

    /// Every job that runs, oldest first.
    pub async fn jobs(&self) -> Result<Vec<JobInfo>, Error> {
        Ok(self.registry.control().jobs().await?)
    }

    /// Stops the job of this id or name, and returns once it has ended.
    pub async fn stop_job(&self, job: impl ToString) -> Result<(), Error> {
        self.registry.control().stop_job(&job.to_string()).await?;
        Ok(())
    }

    /// What all agents have used.
    pub async fn usage(&self) -> Result<Usage, Error> {
        Ok(self.registry.usage().await?)
    }

    /// The registry's state. [`State::replay`] rebuilds the same from the journal.
    pub async fn state(&self) -> Result<State, Error> {
        Ok(self.registry.snapshot().await?)
    }

    /// Ends the session for every clone, and returns once no process of it is left. Unfinished
    /// tasks get no ending in the journal.
    pub async fn shut_down(&self) {
        self.registry.shut_down().await;
    }
}
