use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use posse_core::{
    Approver, Budget, Clock, Entry, Hooks, Journal, Limits, Model, Processes, Retry, Thinking, Tool,
};
use posse_gate::Mode;
use posse_registry::RegistryBuilder;
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::environment::Environment;
use crate::options::{Answerer, ModelChoice, Options, Resume};
use crate::questions::OneAtATime;
use crate::session::Session;
use crate::warnings::{Listener, LiveWarnings};
use crate::{Error, Posse, Toolset, assembly};

/// Sets up a [`Posse`]. What is set here takes precedence over the user's files.
#[derive(Default)]
#[must_use]
pub struct Builder {
    options: Options,
    on_warning: Option<Listener>,
}

impl Posse {
    /// Begins to set up a session.
    pub fn builder() -> Builder {
        Builder::default()
    }
}

impl Builder {
    /// The folder that agents work in, and the only one that they can edit. The default is the
    /// current folder.
    pub fn workspace(mut self, folder: impl Into<PathBuf>) -> Self {
        self.options.sources.workspace = Some(folder.into());
        self
    }

    /// Works as the `posse` command does: reads the user's settings, models, limits, agent
    /// types, skills and instructions. With the feature `sqlite`, it keeps the journal in their
    /// session store.
    pub fn user_files(mut self) -> Self {
        self.options.sources.reads_user_files = true;
        self
    }

    /// Looks for keys and for the user's home in `variables`, not in this process's environment.
    /// Commands still inherit the process's.
    pub fn environment(
        mut self,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        self.options.sources.environment = Environment::Given(Arc::new(variables.collect()));
        self
    }

    /// Calls `hear` for each problem that [`Builder::build`] finds but can work with, such as an
    /// unknown key in a file. Later warnings are events.
    pub fn on_warning(mut self, hear: impl Fn(&str) + Send + 'static) -> Self {
        self.on_warning = Some(Box::new(hear));
        self
    }

    /// The main agent's model, which sub-agents inherit. The default is that of the first
    /// provider whose key variable is set.
    pub fn model(mut self, model: impl Model + 'static) -> Self {
        self.options.choices.model = Some(ModelChoice::Given(Arc::new(model)));
        self
    }

    /// The main agent's model by its name: `provider/id`, or a part such as `sonnet`.
    pub fn model_named(mut self, name: impl Into<String>) -> Self {
        self.options.choices.model = Some(ModelChoice::Named(name.into()));
        self
    }

    /// Adds a model that agents go on with while theirs is down or out of quota.
    pub fn fallback(mut self, model: impl Model + 'static) -> Self {
        self.options.choices.fallbacks.push(ModelChoice::Given(Arc::new(model)));
        self
    }

    /// Adds a fallback model by its name.
    pub fn fallback_named(mut self, name: impl Into<String>) -> Self {
        self.options.choices.fallbacks.push(ModelChoice::Named(name.into()));
        self
    }

    /// Makes the main agent one of the type `name`.
    pub fn agent_type(mut self, name: impl Into<String>) -> Self {
        self.options.choices.agent_type = Some(name.into());
        self
    }

    /// Adds a folder of agent files, which override all others.
    pub fn agents_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.options.choices.agents_dirs.push(folder.into());
        self
    }

    /// The main agent's tools.
    pub fn toolset(mut self, toolset: Toolset) -> Self {
        self.options.choices.toolset = Some(toolset);
        self
    }

    /// A JSON Schema that the main agent's answers must match.
    pub fn schema(mut self, schema: Value) -> Self {
        self.options.choices.schema = Some(schema);
        self
    }

    /// How hard models think. The default is up to the provider.
    pub fn thinking(mut self, level: Thinking) -> Self {
        self.options.choices.thinking = Some(level);
        self
    }

    /// How failed requests are repeated.
    pub fn retry(mut self, retry: Retry) -> Self {
        self.options.choices.retry = Some(retry);
        self
    }

    /// Sets [`Retry::wait`] alone, and leaves the rest to the user's settings.
    #[doc(hidden)]
    pub fn wait(mut self, wait: Duration) -> Self {
        self.options.choices.wait = Some(wait);
        self
    }

    /// What happens to an edit or a command that no rule decides. By default it needs approval.
    pub fn mode(mut self, mode: Mode) -> Self {
        self.options.choices.mode = Some(mode);
        self
    }

    /// Lets calls that match `rule`, such as `bash(cargo test *)`, run unasked.
    pub fn allow(mut self, rule: impl Into<String>) -> Self {
        self.options.choices.allow.push(rule.into());
        self
    }

    /// Refuses calls that match `rule`, in every mode.
    pub fn deny(mut self, rule: impl Into<String>) -> Self {
        self.options.choices.deny.push(rule.into());
        self
    }

    /// Who is asked about calls that need approval, one question at a time. With nobody, such calls
    /// are refused.
    pub fn approver(mut self, approver: impl Approver + 'static) -> Self {
        self.options.parts.answerer = Answerer::Host(Arc::new(OneAtATime::new(approver)));
        self
    }

    /// Like [`Builder::approver`], but several questions can be open at once. An agent then waits
    /// only for its own.
    pub fn concurrent_approver(mut self, approver: impl Approver + 'static) -> Self {
        self.options.parts.answerer = Answerer::Host(Arc::new(approver));
        self
    }

    /// Leaves questions to the clients of [`Posse::connect`], and offers the `ask` tool.
    #[doc(hidden)]
    pub fn ask_clients(mut self) -> Self {
        self.options.parts.answerer = Answerer::Clients;
        self
    }

    /// Offers one more tool. It replaces a built-in one of the same name.
    pub fn tool(mut self, tool: impl Tool + 'static) -> Self {
        self.options.parts.tools.push(Arc::new(tool));
        self
    }

    /// Adds hooks. They are called in the order in which they were added, before any extension's.
    pub fn hooks(mut self, hooks: impl Hooks + 'static) -> Self {
        self.options.parts.hooks.push(Arc::new(hooks));
        self
    }

    /// What runs commands. The default runs them on this machine.
    pub fn processes(mut self, processes: impl Processes + 'static) -> Self {
        self.options.parts.processes = Some(Arc::new(processes));
        self
    }

    /// Runs each command under a copy of this program, which ends it even if this process is
    /// killed. `main` must begin with [`serve_if_watchdog`](crate::serve_if_watchdog).
    pub fn watchdogs(mut self) -> Self {
        self.options.parts.has_watchdogs = true;
        self
    }

    /// Where the session is recorded. The default is in memory, or with
    /// [`Builder::user_files`] the user's session store.
    pub fn journal(mut self, journal: impl Journal + 'static) -> Self {
        self.options.parts.journal = Some(Arc::new(journal));
        self
    }

    /// Names a new session. An id that the store has already is refused.
    pub fn session_id(mut self, id: impl Into<String>) -> Self {
        self.options.sources.session_id = Some(id.into());
        self
    }

    /// Resumes a session in the user's store: the one with this id, or for `last` the workspace's
    /// latest. It starts no work until [`Posse::go_on`] or a prompt.
    ///
    /// Its workspace, model, fallbacks, thinking, toolset, agent type, schema and budget come back
    /// unless they are set here, and so do deny rules and a stricter mode. What loosens the gate
    /// does not.
    pub fn resume(mut self, id: impl Into<String>) -> Self {
        self.options.sources.resume = Some(Resume::Stored(id.into()));
        self
    }

    /// Resumes a session from the `entries` of a host's own [`Builder::journal`]. It restores all
    /// that [`Builder::resume`] does, except the workspace.
    pub fn resume_from(mut self, entries: Vec<Entry>) -> Self {
        self.options.sources.resume = Some(Resume::Given(entries));
        self
    }

    /// The wall clock. The default is the machine's.
    pub fn clock(mut self, clock: impl Clock + 'static) -> Self {
        self.options.parts.clock = Some(Arc::new(clock));
        self
    }

    /// Puts isolated agents on the workers of `queue`, or with `None` on those of the resumed run.
    #[doc(hidden)]
    pub fn workers(
        mut self,
        queue: Option<String>,
        connect: impl Fn(crate::FleetRequest) -> Result<Arc<dyn posse_workspace::Fleet>, String>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        self.options.choices.workers = queue;
        self.options.parts.connect_to_workers = Some(Box::new(connect));
        self
    }

    /// Adds what an editor brings: its MCP servers, and the files that are unsaved in it.
    #[doc(hidden)]
    pub fn editor(
        mut self,
        mcp_servers: std::collections::BTreeMap<String, posse_config::McpServer>,
        buffers: Option<Arc<dyn posse_tools::Buffers>>,
    ) -> Self {
        self.options.sources.mcp_servers = mcp_servers;
        self.options.parts.buffers = buffers;
        self
    }

    /// Seeds all that is random: the session's id, and the waits between retries.
    pub fn seed(mut self, seed: u64) -> Self {
        self.options.seed = Some(seed);
        self
    }

    /// The limits on sub-agents.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.options.choices.limits = Some(limits);
        self
    }

    /// What all agents may spend together. The default is unlimited, and so are 0 turns.
    pub fn budget(mut self, budget: Budget) -> Self {
        self.options.choices.budget = budget;
        self
    }

    /// Makes this a session for one task, as `posse exec` is. The main agent's monitors then hold
    /// that task open, nothing starts another by itself, and there are no schedules.
    pub fn single_task(mut self) -> Self {
        self.options.is_single_task = true;
        self
    }

    /// Makes the copies that isolated agents work in. The default is git worktrees.
    pub fn workspaces(mut self, workspaces: impl posse_core::Workspaces + 'static) -> Self {
        self.options.parts.workspaces = Some(Arc::new(workspaces));
        self
    }

    /// With [`Builder::user_files`], applies the project's own settings in this run, whatever they
    /// hold. The default is to apply them only if the user has trusted them.
    pub fn trust_project(mut self) -> Self {
        self.options.sources.trusts_project = true;
        self
    }

    /// The latest deadline of a monitor. The default is 30 minutes, or 10 for a single task.
    pub fn longest_monitor(mut self, longest: Duration) -> Self {
        self.options.choices.longest_monitor = Some(longest);
        self
    }

    /// Starts the session. It reads a few small files, and makes no request.
    ///
    /// # Errors
    ///
    /// It fails if a setting, the workspace, the model or the session store cannot be used. If
    /// another process has locked the store, it tells [`Builder::on_warning`] and waits.
    pub fn build(self) -> Result<Posse, Error> {
        let (registry, session) = self.assemble()?;
        Ok(Posse::new(registry.start().map_err(Error::config)?, session))
    }

    /// Runs the session and `drive` on this thread, and shuts down when `drive` is done. It is
    /// for tests: on a current-thread `runtime` with a paused clock, hours pass at once.
    ///
    /// # Errors
    ///
    /// It fails for the same reasons as [`Builder::build`].
    pub fn run_on<T>(
        self,
        runtime: Runtime,
        drive: impl AsyncFnOnce(Posse) -> T,
    ) -> Result<T, Error> {
        let (registry, session) = self.assemble()?;
        let driven = async |registry| drive(Posse::new(registry, session)).await;
        registry.run_on(runtime, driven).map_err(Error::config)
    }

    fn assemble(self) -> Result<(RegistryBuilder, Session), Error> {
        let live_warnings = LiveWarnings::new(self.on_warning);
        let mut warnings = Vec::new();
        let assembled = assembly::assemble(self.options, &live_warnings, &mut warnings);
        for warning in &warnings {
            live_warnings.tell(warning);
        }
        assembled
    }
}
