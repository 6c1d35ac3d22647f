//! What takes the store's place without the feature `sqlite`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use posse_config::Home;
use posse_core::{Entry, Journal, MemoryJournal};

use crate::error::Error;
use crate::warnings::LiveWarnings;

pub(crate) fn warning(_: &Home) -> Option<String> {
    None
}

pub(crate) fn create(
    _: &Home,
    _: &str,
    _: &Path,
    _: u64,
    _: &LiveWarnings,
) -> Result<Arc<dyn Journal>, Error> {
    Ok(Arc::new(MemoryJournal::default()))
}

pub(crate) fn resume(
    _: &Home,
    _: &str,
    _: &Path,
    _: &LiveWarnings,
    _: impl FnMut(Entry),
) -> Result<(String, PathBuf, Arc<dyn Journal>), Error> {
    Err(Error::Store("stored sessions need the feature `sqlite`".to_owned()))
}

pub(crate) fn copy(_: &Home, _: &str, _: u64, _: &str, _: &LiveWarnings) -> Result<(), Error> {
    Err(Error::Store("stored sessions need the feature `sqlite`".to_owned()))
}
