//! Starting the actor system.

use std::io;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use actix::{AsyncContext, Context, System};
use posse_core::{
    AgentSpec, Budget, Clock, Journal, Limits, MemoryJournal, Processes, Runner, SystemClock,
};
use serde_json::Value;
use tokio::runtime::Runtime;
use tokio::sync::watch;

use crate::State;
use crate::actor::RegistryActor;
use crate::handle::{Inner, Registry, THREAD_NAME};
use crate::machine::{JobRules, Machine, Opening};
use crate::mailbox::Mailbox;
use crate::pacing::RequestCounter;

/// File work is short, so more threads than this only cost memory.
const BLOCKING_THREADS: usize = 8;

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
            let requests = RequestCounter::default();
            let counter = requests.clone();
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            match runtime
                .enable_all()
                .thread_name(THREAD_NAME)
                .max_blocking_threads(BLOCKING_THREADS)
                .on_thread_park(move || std::thread::sleep(counter.rest()))
                .build()
            {
                Ok(runtime) => in_system(runtime, async {
                    let (inner, running) = self.launch(requests);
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
            let (inner, running) = self.launch(RequestCounter::default());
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
    fn launch(self, requests: RequestCounter) -> (Inner, impl Future<Output = ()>) {
        let Self { runner, journal, clock, processes, opening, past, mut job_rules } = self;
        job_rules.time_zone = clock.time_zone();
        job_rules.runs_commands = processes.is_some();
        let context = Context::new();
        let mailbox = Mailbox::new(context.address().recipient(), journal);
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
            is_writing: false,
            awaiting_write: Vec::new(),
            last_write: tokio::time::Instant::now(),
            requests,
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
