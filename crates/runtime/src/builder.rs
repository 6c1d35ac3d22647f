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
use crate::past::{EarlierPermissions, Past};
use crate::session::Session;
use crate::{Error, Posse, Toolset, assembly};

/// Sets up a [`Posse`]. What is set here beats the user's files.
#[derive(Default)]
#[must_use]
pub struct Builder {
    pub(crate) workspace: Option<PathBuf>,
    pub(crate) user_files: bool,
    pub(crate) environment: Environment,
    pub(crate) on_warning: Option<Listener>,
    pub(crate) model: Option<ModelChoice>,
    pub(crate) thinking: Option<Thinking>,
    pub(crate) fallbacks: Vec<ModelChoice>,
    /// Those of the run that is resumed.
    pub(crate) earlier_fallbacks: Vec<String>,
    pub(crate) retry: Option<Retry>,
    pub(crate) wait: Option<Duration>,
    pub(crate) mode: Option<Mode>,
    pub(crate) allow: Vec<String>,
    pub(crate) deny: Vec<String>,
    pub(crate) approver: Option<Arc<dyn Approver>>,
    pub(crate) tools: Vec<Arc<dyn Tool>>,
    pub(crate) hooks: Vec<Arc<dyn Hooks>>,
    pub(crate) processes: Option<Arc<dyn Processes>>,
    pub(crate) watchdogs: bool,
    pub(crate) workspaces: Option<Arc<dyn posse_core::Workspaces>>,
    pub(crate) trusts: bool,
    pub(crate) journal: Option<Arc<dyn Journal>>,
    pub(crate) clock: Option<Arc<dyn Clock>>,
    pub(crate) limits: Option<Limits>,
    pub(crate) budget: Budget,
    pub(crate) agent_type: Option<String>,
    pub(crate) agents_dirs: Vec<PathBuf>,
    pub(crate) toolset: Option<Toolset>,
    pub(crate) schema: Option<Value>,
    pub(crate) single_task: bool,
    pub(crate) seed: Option<u64>,
    pub(crate) session_id: Option<String>,
    pub(crate) past: Option<Past>,
    pub(crate) earlier: Option<EarlierPermissions>,
    pub(crate) longest_monitor: Option<Duration>,
}

type Listener = Box<dyn Fn(&str) + Send>;

pub(crate) enum ModelChoice {
    Given(Arc<dyn Model>),
    Named(String),
}

impl Builder {
    /// The folder that agents work in, and the only one that they can edit. The default is the
    /// current folder.
    pub fn workspace(self, folder: impl Into<PathBuf>) -> Self {
        Self { workspace: Some(folder.into()), ..self }
    }

    /// Works as the `posse` command does: reads the user's settings, models, limits, agent
    /// types, skills and instructions. With the feature `sqlite`, it keeps the journal in their
    /// session store.
    pub fn user_files(self) -> Self {
        Self { user_files: true, ..self }
    }

    /// Looks for keys and for the user's home in `variables`, not in this process's environment.
    /// Commands still inherit the process's.
    pub fn environment(
        self,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        Self { environment: Environment::Given(Arc::new(variables.collect())), ..self }
    }

    /// Hears of what [`Builder::build`] finds amiss but can work with, such as an unknown key in a
    /// file. Later warnings are events.
    pub fn on_warning(self, hear: impl Fn(&str) + Send + 'static) -> Self {
        Self { on_warning: Some(Box::new(hear)), ..self }
    }

    /// The main agent's model, which sub-agents inherit. The default is that of the first
    /// provider whose key variable is set.
    pub fn model(self, model: impl Model + 'static) -> Self {
        Self { model: Some(ModelChoice::Given(Arc::new(model))), ..self }
    }

    /// The main agent's model by its name: `provider/id`, or a part such as `sonnet`.
    pub fn model_named(self, name: impl Into<String>) -> Self {
        Self { model: Some(ModelChoice::Named(name.into())), ..self }
    }

    /// Adds a model that agents go on with while theirs is down or out of quota.
    pub fn fallback(mut self, model: impl Model + 'static) -> Self {
        self.fallbacks.push(ModelChoice::Given(Arc::new(model)));
        self
    }

    /// The same by its name.
    pub fn fallback_named(mut self, name: impl Into<String>) -> Self {
        self.fallbacks.push(ModelChoice::Named(name.into()));
        self
    }

    /// Makes the main agent one of the type `name`.
    pub fn agent_type(self, name: impl Into<String>) -> Self {
        Self { agent_type: Some(name.into()), ..self }
    }

    /// Adds a folder of agent files, which override all others.
    pub fn agents_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.agents_dirs.push(folder.into());
        self
    }

    /// The main agent's tools.
    pub fn toolset(self, toolset: Toolset) -> Self {
        Self { toolset: Some(toolset), ..self }
    }

    /// A JSON Schema that the main agent's answers must match.
    pub fn schema(self, schema: Value) -> Self {
        Self { schema: Some(schema), ..self }
    }

    /// How hard models think. The default is up to the provider.
    pub fn thinking(self, level: Thinking) -> Self {
        Self { thinking: Some(level), ..self }
    }

    /// How failed requests are repeated.
    pub fn retry(self, retry: Retry) -> Self {
        Self { retry: Some(retry), ..self }
    }

    /// Sets [`Retry::wait`] alone, and leaves the rest to the user's settings.
    #[doc(hidden)]
    pub fn wait(self, wait: Duration) -> Self {
        Self { wait: Some(wait), ..self }
    }

    /// What happens to an edit or a command that no rule decides. By default it needs approval.
    pub fn mode(self, mode: Mode) -> Self {
        Self { mode: Some(mode), ..self }
    }

    /// Lets calls that match `rule`, such as `bash(cargo test *)`, run unasked.
    pub fn allow(mut self, rule: impl Into<String>) -> Self {
        self.allow.push(rule.into());
        self
    }

    /// Refuses calls that match `rule`, in every mode.
    pub fn deny(mut self, rule: impl Into<String>) -> Self {
        self.deny.push(rule.into());
        self
    }

    /// Who is asked about calls that need approval. With nobody, they are refused.
    pub fn approver(self, approver: impl Approver + 'static) -> Self {
        Self { approver: Some(Arc::new(approver)), ..self }
    }

    /// Offers one more tool. It replaces a built-in one of the same name.
    pub fn tool(mut self, tool: impl Tool + 'static) -> Self {
        self.tools.push(Arc::new(tool));
        self
    }

    /// Adds hooks. They are called in the order in which they were added, before any extension's.
    pub fn hooks(mut self, hooks: impl Hooks + 'static) -> Self {
        self.hooks.push(Arc::new(hooks));
        self
    }

    /// What runs commands. The default runs them on this machine.
    pub fn processes(self, processes: impl Processes + 'static) -> Self {
        Self { processes: Some(Arc::new(processes)), ..self }
    }

    /// Runs each command under a copy of this program, which ends it even if this process is
    /// killed. `main` must begin with [`serve_if_watchdog`](crate::serve_if_watchdog).
    pub fn watchdogs(self) -> Self {
        Self { watchdogs: true, ..self }
    }

    /// Where the session is recorded. The default is in memory, or with
    /// [`Builder::user_files`] the user's session store.
    pub fn journal(self, journal: impl Journal + 'static) -> Self {
        Self { journal: Some(Arc::new(journal)), ..self }
    }

    /// Names a new session. An id that the store has already is refused.
    pub fn session_id(self, id: impl Into<String>) -> Self {
        Self { session_id: Some(id.into()), ..self }
    }

    /// Takes up a session in the user's store: that of this id, or for `last` the workspace's
    /// latest. It starts no work until [`Posse::go_on`] or a prompt.
    ///
    /// Its workspace, model, fallbacks, thinking, toolset, agent type, schema and budget come back
    /// unless they are set here, and so do deny rules and a stricter mode. What loosens the gate
    /// does not.
    pub fn resume(self, id: impl Into<String>) -> Self {
        Self { past: Some(Past::Stored(id.into())), ..self }
    }

    /// The same for the `entries` of a host's own [`Builder::journal`], but for the workspace.
    pub fn resume_from(self, entries: Vec<Entry>) -> Self {
        Self { past: Some(Past::Given(entries)), ..self }
    }

    /// The wall clock. The default is the machine's.
    pub fn clock(self, clock: impl Clock + 'static) -> Self {
        Self { clock: Some(Arc::new(clock)), ..self }
    }

    /// Seeds all that is random: the session's id, and the waits between retries.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// The limits on sub-agents.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits: Some(limits), ..self }
    }

    /// What all agents may spend together. The default is unlimited, and so are 0 turns.
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }

    /// Makes this a session for one task, as `posse exec` is. The main agent's monitors then hold
    /// that task open, nothing starts another by itself, and there are no schedules.
    pub fn single_task(self) -> Self {
        Self { single_task: true, ..self }
    }

    /// Makes the copies that isolated agents work in. The default is git worktrees.
    pub fn workspaces(self, workspaces: impl posse_core::Workspaces + 'static) -> Self {
        Self { workspaces: Some(Arc::new(workspaces)), ..self }
    }

    /// With [`Builder::user_files`], applies the project's own settings in this run, whatever they
    /// hold. The default is to apply them only if the user has trusted them.
    pub fn trust_project(self) -> Self {
        Self { trusts: true, ..self }
    }

    /// The latest deadline of a monitor. The default is 30 minutes, or 10 for a single task.
    pub fn longest_monitor(self, longest: Duration) -> Self {
        Self { longest_monitor: Some(longest), ..self }
    }

    /// Starts the session. It reads a few small files, and makes no request.
    pub fn build(self) -> Result<Posse, Error> {
        let (registry, session) = self.assemble()?;
        Ok(Posse::new(registry.start().map_err(Error::config)?, session))
    }

    /// Runs the session and `drive` on this thread, and shuts down when `drive` is done. It is
    /// for tests: on a current-thread `runtime` with a paused clock, hours pass at once.
    pub fn run_on<T>(
        self,
        runtime: Runtime,
        drive: impl AsyncFnOnce(Posse) -> T,
    ) -> Result<T, Error> {
        let (registry, session) = self.assemble()?;
        let driven = async |registry| drive(Posse::new(registry, session)).await;
        registry.run_on(runtime, driven).map_err(Error::config)
    }

    fn assemble(mut self) -> Result<(RegistryBuilder, Session), Error> {
        let (hear, mut warnings) = (self.on_warning.take(), Vec::new());
        let assembled = assembly::assemble(self, &mut warnings);
        if let Some(hear) = hear {
            warnings.iter().for_each(|warning| hear(warning));
        }
        assembled
    }
}
