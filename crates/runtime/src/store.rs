//! Sessions in the user's store.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use posse_config::Home;
use posse_core::{Entry, Journal};
use posse_store::{NewSession, Store, StoreError};

use crate::error::Error;
use crate::warnings::LiveWarnings;

fn failed(error: StoreError) -> Error {
    Error::Store(error.to_string())
}

fn open(home: &Home, warnings: &LiveWarnings) -> Result<Store, Error> {
    let warnings = warnings.clone();
    let listener = Arc::new(move |message: &str| warnings.tell(message));
    Store::open_with_listener(&home.sessions_dir(), listener).map_err(failed)
}

/// What the user should know about where the store is.
pub(crate) fn warning(home: &Home) -> Option<String> {
    posse_store::network_disk_warning(&home.sessions_dir())
}

pub(crate) fn create(
    home: &Home,
    id: &str,
    workspace: &Path,
    created_ms: u64,
    warnings: &LiveWarnings,
) -> Result<Arc<dyn Journal>, Error> {
    let session = NewSession { id, workspace, created_ms };
    Ok(Arc::new(open(home, warnings)?.create(&session).map_err(failed)?))
}

/// Hands `each` the session's entries, and returns its real id, its workspace and its journal.
pub(crate) fn resume(
    home: &Home,
    id: &str,
    workspace: &Path,
    warnings: &LiveWarnings,
    each: impl FnMut(Entry),
) -> Result<(String, PathBuf, Arc<dyn Journal>), Error> {
    let store = open(home, warnings)?;
    let session = store.find(id, workspace).map_err(failed)?;
    let journal = store.resume(&session, each).map_err(failed)?;
    Ok((session.id, session.workspace, Arc::new(journal)))
}

/// Stores the session `id`, as of its entry `until`, a second time as `copy`.
pub(crate) fn copy(
    home: &Home,
    id: &str,
    until: u64,
    copy: &str,
    warnings: &LiveWarnings,
) -> Result<(), Error> {
    let files = [id, copy].map(|id| home.artifacts_dir(id));
    open(home, warnings)?.copy(id, until, copy, &files).map_err(failed)
}
