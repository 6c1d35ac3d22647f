//! What comes back when a session is resumed.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use posse_agent::Traffic;
use posse_config::Home;
use posse_core::{Entry, Journal, Thinking};
use posse_gate::Mode;
use posse_registry::State;
use serde::{Deserialize, Serialize};

use crate::agent_factory::AgentFactory;
use crate::builder::ModelChoice;
use crate::{Builder, Error, Toolset, store};

pub(crate) enum Past {
    Stored(String),
    Given(Vec<Entry>),
}

/// A stored session, of which this process is now the writer.
pub(crate) struct Found {
    pub id: String,
    pub workspace: PathBuf,
    pub journal: Arc<dyn Journal>,
}

/// The choices that outlast a run. What loosens the gate is kept only to warn of its lack.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Setup {
    pub model: Option<String>,
    pub fallbacks: Vec<String>,
    pub thinking: Option<Thinking>,
    pub toolset: Toolset,
    pub agents_dirs: Vec<String>,
    pub mode: Option<String>,
    pub allow: Vec<String>,
    pub deny: Vec<String>,
}

/// What an earlier run was allowed.
pub(crate) struct EarlierPermissions {
    pub mode: Mode,
    pub allow: Vec<String>,
}

impl EarlierPermissions {
    /// The flags for what that run had and this one, in `mode`, lacks, unless the user has chosen anew.
    pub fn lapsed(&self, builder: &Builder, mode: Mode) -> Option<String> {
        let mut flags = Vec::from_iter(
            mode.is_stricter_than(self.mode).then(|| format!("--mode {}", self.mode)),
        );
        flags.extend(
            self.allow.iter().map(|rule| format!("--allow {}", posse_core::text::shell_word(rule))),
        );
        (builder.mode.is_none() && builder.allow.is_empty() && !flags.is_empty())
            .then(|| flags.join(" "))
    }
}

impl Setup {
    pub fn of(agent_factory: &AgentFactory, builder: &Builder, traffic: &Traffic) -> Self {
        let folders = builder.agents_dirs.iter().filter_map(|folder| folder.canonicalize().ok());
        Self {
            model: Some(agent_factory.models.main().info().id.clone()),
            fallbacks: traffic.fallbacks().iter().map(|model| model.info().id.clone()).collect(),
            thinking: agent_factory.thinking,
            toolset: agent_factory.toolset,
            agents_dirs: distinct(folders.map(|folder| folder.to_string_lossy().into_owned())),
            mode: Some(agent_factory.gate.mode().to_string()),
            allow: builder.allow.clone(),
            deny: distinct(agent_factory.gate.deny_rules().iter().map(ToString::to_string)),
        }
    }
}

/// Gives the state of the session that `builder` resumes, and fills in what it leaves open.
pub(crate) fn take_up(
    builder: &mut Builder,
    home: Option<&Home>,
    here: &Path,
) -> Result<Option<State>, Error> {
    let damaged = |cause: String| Error::Store(format!("the session is damaged: {cause}"));
    // Entries are taken in one at a time, as all of a large session would not fit in memory.
    let mut replayed = Ok::<_, posse_registry::Inconsistent>(State::default());
    let mut take_in = |entry: Entry| {
        if let Ok(Err(error)) = replayed.as_mut().map(|state| state.apply(&entry)) {
            replayed = Err(error);
        }
    };
    match (builder.past.take(), home) {
        (None, _) => return Ok(None),
        (Some(Past::Given(entries)), _) if builder.journal.is_some() => {
            entries.into_iter().for_each(take_in)
        }
        (Some(Past::Given(_)), _) => {
            return Err(Error::config("`resume_from` needs the `journal` of its entries"));
        }
        (Some(Past::Stored(_)), None) => return Err(Error::config("`resume` needs `user_files`")),
        (Some(Past::Stored(id)), Some(home)) => {
            let Found { id, workspace, journal } = store::resume(home, &id, here, &mut take_in)?;
            (builder.session_id, builder.journal) = (Some(id), Some(journal));
            builder.workspace.get_or_insert(workspace);
        }
    }
    let state = replayed.map_err(|error| damaged(error.to_string()))?;
    let setup =
        Option::<Setup>::deserialize(state.setup()).map_err(|error| damaged(error.to_string()))?;
    let Setup { model, fallbacks, thinking, toolset, agents_dirs, mode, allow, deny } =
        setup.unwrap_or_default();

    builder.model = builder.model.take().or(model.map(ModelChoice::Named));
    builder.earlier_fallbacks = fallbacks;
    builder.thinking = builder.thinking.or(thinking);
    builder.toolset.get_or_insert(toolset);
    builder.earlier =
        mode.and_then(|mode| mode.parse().ok()).map(|mode| EarlierPermissions { mode, allow });
    builder.budget = builder.budget.or(state.budget());
    builder.deny.extend(deny);
    let kept = agents_dirs.into_iter().map(PathBuf::from).filter(|folder| folder.is_dir());
    builder.agents_dirs.splice(..0, kept);
    Ok(Some(state))
}

/// `items` without their repeats, which each resume would add to.
fn distinct(items: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    items.filter(|item| seen.insert(item.clone())).collect()
}
