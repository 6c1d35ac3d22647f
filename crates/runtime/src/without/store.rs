//! What takes the store's place without the feature `sqlite`.

use std::path::Path;
use std::sync::Arc;

use posse_config::Home;
use posse_core::{Journal, MemoryJournal};

use crate::Error;
use crate::past::Found;

pub(crate) fn warning(_: &Home) -> Option<String> {
    None
}

pub(crate) fn create(_: &Home, _: &str, _: &Path, _: u64) -> Result<Arc<dyn Journal>, Error> {
    Ok(Arc::new(MemoryJournal::default()))
}

pub(crate) fn resume(
    _: &Home,
    _: &str,
    _: &Path,
    _: impl FnMut(posse_core::Entry),
) -> Result<Found, Error> {
    Err(Error::Store("stored sessions need the feature `sqlite`".to_owned()))
}
