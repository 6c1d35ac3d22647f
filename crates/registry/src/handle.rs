//! Starting the actor system, and the handle that hosts hold.

use std::io;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use actix::{AsyncContext, Context, System};
use posse_core::{
    AgentInfo, AgentSpec, Budget, Clock, Control, ControlError, Event, Journal, Limits,
    MemoryJournal, Outcome, Pending, Processes, Runner, SystemClock, Usage,
};
use serde_json::Value;
use tokio::runtime::Runtime;
use tokio::sync::watch;

use crate::actor::RegistryActor;
use crate::command::{Command, HostCommand, Respond};
use crate::control::ScopedControl;
use crate::machine::{JobRules, Machine, Opening};
use crate::mailbox::Mailbox;
use crate::{State, Subscription};

/// File work is short, so more threads than this only cost memory.
const BLOCKING_THREADS: usize = 8;
const THREAD_NAME: &str = "posse-actors";

/// Sets up a [`Registry`].
#[must_use]
pub struct RegistryBuilder {
    runner: Arc<dyn Runner>,
    journal: Arc<dyn Journal>,
    clock: Arc<dyn Clock>,
    processes: Option<Arc<dyn Processes>>,
    opening: Opening,
    past: State,
    job_rules: JobRules,
}

impl RegistryBuilder {
    /// Where everything is recorded. The default is in memory.
    pub fn journal(mut self, journal: Arc<dyn Journal>) -> Self {
        self.journal = journal;
        self
    }

    /// The wall clock. The default is the machine's.
    pub fn clock(mut self, clock: Arc<dyn Clock>) -> Self {
        self.clock = clock;
        self
    }

    /// The limits on sub-agents.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.opening.limits = limits;
        self
    }

    /// What all agents may spend together. The default is unlimited.
    pub fn budget(mut self, budget: Budget) -> Self {
        self.opening.budget = budget;
        self
    }

    /// The description of the main agent.
    pub fn main_agent(mut self, spec: AgentSpec) -> Self {
        self.opening.main = spec;
        self
    }

    /// Takes up a session from the state that its journal adds up to. It starts no work until
    /// [`Registry::go_on`] or a prompt.
    pub fn resume(mut self, past: State) -> Self {
        self.past = past;
        self
    }

    /// Anything that the host wants back from [`State::setup`] at a resume.
    pub fn setup(mut self, setup: Value) -> Self {
        self.opening.setup = setup;
        self
    }

    /// What runs the commands of monitors. With nothing, they are refused.
    pub fn processes(mut self, processes: Arc<dyn Processes>) -> Self {
        self.processes = Some(processes);
        self
    }

    /// Makes this a session for one task. The main agent's monitors then hold that task open,
    /// nothing starts another by itself, and schedules are refused.
    pub fn single_task(mut self) -> Self {
        self.job_rules.single_task = true;
        self
    }

    /// The latest deadline of a monitor. The default is 30 minutes, or 10 for a single task.
    pub fn longest_monitor(mut self, longest: Duration) -> Self {
        self.job_rules.longest_monitor = Some(longest);
        self
    }

    /// Starts the actors on a thread of their own.
    pub fn start(self) -> io::Result<Registry> {
        self.check()?;
        let (started, starting) = mpsc::channel();
        let thread = std::thread::Builder::new().name(THREAD_NAME.into()).spawn(move || {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            match runtime
                .enable_all()
                .thread_name(THREAD_NAME)
                .max_blocking_threads(BLOCKING_THREADS)
                .build()
            {
                Ok(runtime) => in_system(runtime, async {
                    let (inner, running) = self.launch();
                    let _ = started.send(Ok(inner));
                    running.await;
                }),
                Err(error) => drop(started.send(Err(error))),
            }
        })?;
        let mut inner = starting.recv().map_err(io::Error::other)??;
        inner.thread = Some(thread);
        Ok(Registry(Arc::new(inner)))
    }

    /// Runs the actors and `drive` on this thread, and shuts down when `drive` is done. With a
    /// current-thread `runtime` whose clock is paused, a run is quick and repeatable.
    pub fn run_on<T>(
        self,
        runtime: Runtime,
        drive: impl AsyncFnOnce(Registry) -> T,
    ) -> io::Result<T> {
        self.check()?;
        Ok(in_system(runtime, async {
            let (inner, running) = self.launch();
            let registry = Registry(Arc::new(inner));
            let driven = async {
                let value = drive(registry.clone()).await;
                registry.shut_down().await;
                value
            };
            tokio::join!(biased; driven, running).0
        }))
    }

    fn check(&self) -> io::Result<()> {
        let mut checked = self.opening.limits.check();
        if self.opening.budget.usd.is_some_and(|usd| !usd.is_finite() || usd < 0.0) {
            checked = Err("the budget is no amount of dollars".to_owned());
        }
        checked.map_err(|problem| io::Error::new(io::ErrorKind::InvalidInput, problem))
    }

    /// The future ends when the registry has stopped and nothing of its agents is left.
    fn launch(self) -> (Inner, impl Future<Output = ()>) {
        let Self { runner, journal, clock, processes, opening, past, mut job_rules } = self;
        (job_rules.time_zone, job_rules.runs_commands) = (clock.time_zone(), processes.is_some());
        let context = Context::new();
        let mailbox = Mailbox::new(context.address(), journal);
        let (alive, mut all_gone) = tokio::sync::mpsc::channel(1);
        let (finish, finished) = watch::channel(());
        context.run(RegistryActor {
            machine: Machine::new(past, opening, job_rules),
            mailbox: mailbox.clone(),
            runner: runner.clone(),
            clock,
            processes: processes.clone(),
            agents: Default::default(),
            jobs: Default::default(),
            writing: false,
            began: tokio::time::Instant::now(),
            alive,
        });
        let inner = Inner {
            mailbox: mailbox.clone(),
            finished,
            thread: None,
            is_detached: false,
            runtime: tokio::runtime::Handle::current(),
        };
        let running = async move {
            all_gone.recv().await;
            runner.shut_down().await;
            if let Some(processes) = processes {
                processes.shut_down().await;
            }
            mailbox.events().close();
            drop(finish);
        };
        (inner, running)
    }
}

fn in_system<T>(runtime: Runtime, future: impl Future<Output = T>) -> T {
    let runtime = std::cell::Cell::new(Some(runtime));
    System::with_tokio_rt(|| runtime.take().expect("a system asks for one runtime"))
        .block_on(future)
}

/// A handle on a running registry, for any thread and any runtime.
///
/// Dropping the last clone shuts it down, and blocks until its thread and processes have ended.
#[derive(Clone)]
pub struct Registry(Arc<Inner>);

struct Inner {
    mailbox: Mailbox,
    finished: watch::Receiver<()>,
    thread: Option<JoinHandle<()>>,
    is_detached: bool,
    runtime: tokio::runtime::Handle,
}

impl Registry {
    /// Begins to set up a registry whose agents' work is done by `runner`.
    pub fn builder(runner: Arc<dyn Runner>) -> RegistryBuilder {
        let main = AgentSpec::new("main");
        RegistryBuilder {
            runner,
            journal: Arc::new(MemoryJournal::default()),
            clock: Arc::new(SystemClock),
            processes: None,
            job_rules: JobRules::default(),
            opening: Opening {
                limits: Limits::default(),
                budget: Budget::default(),
                main,
                setup: Value::Null,
            },
            past: State::default(),
        }
    }

    /// Gives the main agent a task, after any that it has, and waits for its end.
    pub fn prompt(&self, text: String) -> Pending<Result<Arc<Outcome>, ControlError>> {
        self.ask(|respond| HostCommand::Prompt(text, respond))
    }

    /// Ends a suspension, and waits for the main agent's unfinished task, which `text` steers. With
    /// no such task, `text` is the next one; with neither, this gives the last outcome again.
    pub fn go_on(&self, text: Option<String>) -> Pending<Result<Arc<Outcome>, ControlError>> {
        self.ask(|respond| HostCommand::GoOn(text, respond))
    }

    /// Ends a suspension, and has a map do the items that are left: with `retries`, the failed ones too.
    pub fn resume_map(&self, map: &str, retries: bool) -> Pending<Result<AgentInfo, ControlError>> {
        self.ask(|respond| HostCommand::ResumeMap { map: map.to_owned(), retries, respond })
    }

    /// Has the main agent compact its conversation, after any task that it has.
    pub fn compact(&self) -> Pending<Result<Arc<Outcome>, ControlError>> {
        self.ask(HostCommand::Compact)
    }

    /// Replaces what was given to [`RegistryBuilder::setup`].
    pub fn set_setup(&self, setup: Value) -> Pending<Result<(), ControlError>> {
        self.ask(|respond| HostCommand::SetSetup(setup, respond))
    }

    /// The tokio runtime that the agents run on. Work that shares their processes belongs there.
    pub fn runtime(&self) -> &tokio::runtime::Handle {
        &self.0.runtime
    }

    /// The host's operations on agents and jobs. The id `main` reaches the main agent.
    pub fn control(&self) -> Arc<dyn Control> {
        Arc::new(ScopedControl { caller: None, position: None, mailbox: self.0.mailbox.clone() })
    }

    /// Stops every agent and monitor, giving `cause` as the reason, and waits until all have ended.
    pub async fn stop_all(&self, cause: &str) -> Result<(), ControlError> {
        self.ask(|respond| HostCommand::StopAll(cause.to_owned(), respond)).await.map(drop)
    }

    /// Changes the limits at once. `persisted` only tells subscribers whether they were saved.
    pub fn set_limits(&self, limits: Limits, persisted: bool) -> Pending<Result<(), ControlError>> {
        self.ask(|respond| HostCommand::SetLimits { limits, persisted, respond })
    }

    /// From now on, the results of the host's agents wait until one of its operations hands them out.
    pub fn keep_results(&self) {
        self.0.mailbox.send(Command::Host(HostCommand::KeepResults));
    }

    /// What all agents have used.
    pub fn usage(&self) -> Pending<Result<Usage, ControlError>> {
        self.ask(HostCommand::Usage)
    }

    /// A copy of the live state, given once the journal has caught up with it.
    pub fn snapshot(&self) -> Pending<Result<State, ControlError>> {
        self.ask(HostCommand::Snapshot)
    }

    /// Subscribes to events, with room for `capacity` unread ones. None is published before the
    /// first operation.
    pub fn subscribe(&self, capacity: usize) -> Subscription {
        self.0.mailbox.events().subscribe(capacity)
    }

    /// Tells subscribers of something that is not recorded.
    pub fn publish(&self, event: Event) {
        self.0.mailbox.events().publish(event);
    }

    /// A handle that does not keep the registry running, for its own parts to hold.
    pub fn detached(&self) -> Self {
        let Inner { mailbox, finished, runtime, .. } = &*self.0;
        let (mailbox, finished, runtime) = (mailbox.clone(), finished.clone(), runtime.clone());
        Self(Arc::new(Inner { mailbox, finished, thread: None, is_detached: true, runtime }))
    }

    /// Suspends unfinished tasks, recording no ending for them, and waits until no process is left.
    pub async fn shut_down(&self) {
        self.0.mailbox.send(Command::Host(HostCommand::ShutDown));
        let _ = self.0.finished.clone().changed().await;
    }

    fn ask<T: Send + 'static>(
        &self,
        command: impl FnOnce(Respond<T>) -> HostCommand,
    ) -> Pending<Result<T, ControlError>> {
        self.0.mailbox.ask(|respond| Command::Host(command(respond)))
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        if self.is_detached {
            return;
        }
        self.mailbox.send(Command::Host(HostCommand::ShutDown));
        // A host's tool may hold the last handle, and a thread cannot wait for itself.
        let is_ours = std::thread::current().name() == Some(THREAD_NAME);
        if let Some(thread) = self.thread.take().filter(|_| !is_ours) {
            let _ = thread.join();
        }
    }
}
