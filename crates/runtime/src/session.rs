//! What names a session and places it.

use std::path::Path;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use posse_config::Home;
use posse_core::Journal;

use crate::Error;
use crate::roster::TypeRoster;

/// The facts about a session that never change.
pub(crate) struct Session {
    pub id: String,
    pub workspace: Arc<Path>,
    pub roster: Arc<TypeRoster>,
}

/// The date in UTC, as `2026-03-08`.
pub(crate) fn date(now: SystemTime) -> String {
    humantime::format_rfc3339(now.max(UNIX_EPOCH)).to_string().chars().take(10).collect()
}

/// Short enough to type, and it says when the session began.
pub(crate) fn new_id(now: SystemTime, random: &mut fastrand::Rng) -> String {
    let letters: String = (0..8).map(|_| random.digit(36)).collect();
    format!("{}-{letters}", date(now).replace('-', ""))
}

#[cfg(feature = "sqlite")]
pub(crate) fn stored_journal(
    home: &Home,
    id: &str,
    workspace: &Path,
    now: SystemTime,
) -> Result<Arc<dyn Journal>, Error> {
    use posse_store::{NewSession, Store};

    let created_ms = now.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
    let journal = Store::open(&home.sessions_dir())
        .and_then(|store| store.create(&NewSession { id, workspace, created_ms }))
        .map_err(|error| Error::Store(error.to_string()))?;
    Ok(Arc::new(journal))
}

#[cfg(not(feature = "sqlite"))]
pub(crate) fn stored_journal(
    _: &Home,
    _: &str,
    _: &Path,
    _: SystemTime,
) -> Result<Arc<dyn Journal>, Error> {
    Ok(Arc::new(posse_core::MemoryJournal::default()))
}
