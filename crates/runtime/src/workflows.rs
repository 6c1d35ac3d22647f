//! Joins the engine of workflows to a session.

use std::path::Path;
use std::sync::Arc;

use posse_config::Home;
use posse_core::stored::Script;
use posse_core::workflow::{NewWorkflow, ScriptSource, Workflows};
use posse_core::{Action, AgentSpec, MapSpec, Runner, Worktree, async_trait};
use posse_gate::{Call, Gate, Verdict};
use posse_protocol::{CommandInfo, CommandList};
use posse_workflow::{GUIDE, Library, ScriptError, ScriptRunner, Waiting, inspect};

use crate::listing::listing;
use crate::roster::TypeRoster;

const MAX_LISTING_BYTES: usize = 8000;

/// The scripts that a session can run.
pub(crate) struct Scripts {
    library: Arc<Library>,
    /// Sets this run's worktrees apart from those of other sessions. See [`Worktree::key`].
    key: String,
    waiting: Waiting,
}

impl Scripts {
    /// A session that `is_seeded` must do the same each time, so it waits for each script.
    pub fn new(
        home: Option<Home>,
        workspace: Arc<Path>,
        gate: Arc<Gate>,
        key: String,
        is_seeded: bool,
    ) -> Option<Arc<Self>> {
        let folder = workspace.clone();
        let may_read = move |path: &Path| {
            let action = &Action::Read { path: path.to_owned() };
            let call = Call { tool: "read", action, workspace: &folder };
            !matches!(gate.judge_by_deny_rules(&call), Verdict::Deny(_))
        };
        let waiting = if is_seeded { Waiting::Blocks } else { Waiting::Yields };
        Some(Arc::new(Self { library: Library::new(home, &workspace, may_read), key, waiting }))
    }

    pub fn runner(&self, roster: Arc<TypeRoster>) -> Arc<dyn Runner> {
        Arc::new(ScriptRunner { roster, library: self.library.clone(), waiting: self.waiting })
    }

    pub fn has(&self, name: &str) -> bool {
        self.library.has(name)
    }

    /// Adds each saved workflow to `list`, unless a command has its name.
    pub fn add_commands(&self, list: &mut CommandList) {
        for saved in self.library.list() {
            match saved.description {
                _ if list.commands.iter().any(|command| command.name == saved.name) => {}
                Ok(description) => list.commands.push(CommandInfo {
                    name: saved.name,
                    description,
                    argument_hint: String::new(),
                }),
                Err(error) => list.problems.push(error.to_string()),
            }
        }
    }

    /// A script may compute for seconds before its `meta` is known.
    async fn with_library<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Library) -> T + Send + 'static,
    ) -> Result<T, String> {
        if self.waiting == Waiting::Blocks {
            return Ok(work(&self.library));
        }
        let library = self.library.clone();
        tokio::task::spawn_blocking(move || work(&library)).await.map_err(|error| error.to_string())
    }
}

#[async_trait]
impl Workflows for Scripts {
    async fn guide(&self) -> String {
        let saved = self.with_library(Library::list).await.unwrap_or_default();
        let usable = saved
            .iter()
            .filter_map(|saved| Some((saved.name.clone(), saved.description.as_deref().ok()?)));
        let lines = listing(&usable.collect::<Vec<_>>(), MAX_LISTING_BYTES).text;
        format!("{GUIDE}\nSaved workflows:\n{}", posse_core::tags::escape_body(&lines))
    }

    async fn prepare(
        &self,
        source: ScriptSource,
        args: Option<String>,
    ) -> Result<NewWorkflow, String> {
        let read = self.with_library(|library| {
            let source = library.read(source)?;
            Ok((inspect(&source)?, source))
        });
        let (meta, source) = read.await?.map_err(|error: ScriptError| error.to_string())?;
        let mut worktree = Worktree::default();
        worktree.key.clone_from(&self.key);
        let mut spec = AgentSpec::new(&meta.name);
        spec.worktree = Some(worktree.into());
        let script = Script { file: source.file, source: source.text, args, phases: meta.phases() };
        let map = MapSpec::new(format!("{}: {}", meta.name, meta.description), [""; 0]);
        Ok(NewWorkflow { spec, map, script })
    }
}
