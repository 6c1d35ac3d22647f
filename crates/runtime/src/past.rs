//! What comes back when a session is resumed.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use posse_config::Home;
use posse_core::{Entry, Journal, Thinking};
use posse_gate::Mode;
use posse_registry::State;
use serde::{Deserialize, Serialize};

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
    pub entries: Vec<Entry>,
}

/// The choices that outlast a run. Nothing that loosens the gate is among them.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Setup {
    pub model: Option<String>,
    pub thinking: Option<Thinking>,
    pub toolset: Toolset,
    pub agents_dirs: Vec<String>,
    pub plan: bool,
    pub deny: Vec<String>,
}

/// Gives the state of the session that `builder` resumes, and fills in what it leaves open.
pub(crate) fn take_up(
    builder: &mut Builder,
    home: Option<&Home>,
    here: &Path,
) -> Result<Option<State>, Error> {
    let entries = match (builder.past.take(), home) {
        (None, _) => return Ok(None),
        (Some(Past::Given(entries)), _) if builder.journal.is_some() => entries,
        (Some(Past::Given(_)), _) => {
            return Err(Error::config("`resume_from` needs the `journal` of its entries"));
        }
        (Some(Past::Stored(_)), None) => return Err(Error::config("`resume` needs `user_files`")),
        (Some(Past::Stored(id)), Some(home)) => {
            let Found { id, workspace, journal, entries } = store::resume(home, &id, here)?;
            (builder.session_id, builder.journal) = (Some(id), Some(journal));
            builder.workspace.get_or_insert(workspace);
            entries
        }
    };
    let damaged = |cause: String| Error::Store(format!("the session is damaged: {cause}"));
    let state = State::replay(&entries).map_err(|error| damaged(error.to_string()))?;
    let setup =
        Option::<Setup>::deserialize(state.setup()).map_err(|error| damaged(error.to_string()))?;
    let Setup { model, thinking, toolset, agents_dirs, plan, deny } = setup.unwrap_or_default();

    builder.model = builder.model.take().or(model.map(ModelChoice::Named));
    builder.thinking = builder.thinking.or(thinking);
    builder.toolset.get_or_insert(toolset);
    builder.mode = builder.mode.or(plan.then_some(Mode::Plan));
    builder.budget = builder.budget.or(state.budget());
    builder.deny.extend(deny);
    let kept = agents_dirs.into_iter().map(PathBuf::from).filter(|folder| folder.is_dir());
    builder.agents_dirs.splice(..0, kept);
    Ok(Some(state))
}

/// `items` without their repeats, which each resume would add to.
pub(crate) fn distinct(items: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    items.filter(|item| seen.insert(item.clone())).collect()
}
