//! Sessions in the user's store.

use std::path::Path;
use std::sync::Arc;

use posse_config::Home;
use posse_core::{Entry, Journal};
use posse_store::{NewSession, Store, StoreError};

use crate::Error;
use crate::past::Found;

fn failed(error: StoreError) -> Error {
    Error::Store(error.to_string())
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
) -> Result<Arc<dyn Journal>, Error> {
    let store = Store::open(&home.sessions_dir()).map_err(failed)?;
    Ok(Arc::new(store.create(&NewSession { id, workspace, created_ms }).map_err(failed)?))
}

pub(crate) fn resume(
    home: &Home,
    id: &str,
    workspace: &Path,
    each: impl FnMut(Entry),
) -> Result<Found, Error> {
    let store = Store::open(&home.sessions_dir()).map_err(failed)?;
    let session = store.find(id, workspace).map_err(failed)?;
    let journal = store.resume(&session, each).map_err(failed)?;
    Ok(Found { id: session.id, workspace: session.workspace, journal: Arc::new(journal) })
}
