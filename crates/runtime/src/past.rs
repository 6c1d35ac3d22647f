//! What comes back when a session is resumed.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use posse_config::Home;
use posse_core::{Entry, Journal, Thinking};
use posse_registry::{Inconsistent, State};
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::options::Resume;
use crate::store;
use crate::toolset::Toolset;
use crate::warnings::LiveWarnings;

/// The choices that outlast a run, as the journal stores them. A choice that loosens the gate is
/// not restored. It is stored only so that a resume can warn that it is missing.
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workers: Option<String>,
    /// The run's folder, if the session began in another. Only `posse undo` uses it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other_folder: Option<String>,
}

/// How the last run of a resumed session left it.
pub(crate) struct EarlierRun {
    pub state: State,
    pub setup: Setup,
}

/// A session in the user's store, of which this process is now the writer.
pub(crate) struct StoredSession {
    pub id: String,
    pub workspace: PathBuf,
    pub journal: Arc<dyn Journal>,
}

/// Replays the session to resume. `here` is the workspace whose latest session `last` names.
pub(crate) fn replay(
    resume: Resume,
    home: Option<&Home>,
    here: &Path,
    warnings: &LiveWarnings,
) -> Result<(EarlierRun, Option<StoredSession>), Error> {
    // Entries are applied one at a time, as all of a large session would not fit in memory.
    let mut replayed = Ok::<_, Inconsistent>(State::default());
    let apply = |entry: Entry| {
        if let Ok(state) = &mut replayed
            && let Err(error) = state.apply(&entry)
        {
            replayed = Err(error);
        }
    };
    let stored = match resume {
        Resume::Given(entries) => {
            entries.into_iter().for_each(apply);
            None
        }
        Resume::Stored(id) => {
            let home = home.ok_or_else(|| Error::config("`resume` needs `user_files`"))?;
            let (id, workspace, journal) = store::resume(home, &id, here, warnings, apply)?;
            Some(StoredSession { id, workspace, journal })
        }
    };
    let state = replayed.map_err(damaged)?;
    let setup = Option::<Setup>::deserialize(state.setup()).map_err(damaged)?.unwrap_or_default();
    Ok((EarlierRun { state, setup }, stored))
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::Store(format!("the session is damaged: {cause}"))
}
