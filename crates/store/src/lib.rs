//! Internal to posse: the SQLite journal.
//!
//! One database holds every session. Many processes may use it at once, and each session has one
//! writer, with threads that keep SQLite's waits away from the actors.
//!
//! A [`Store`] lists, finds and deletes sessions. Creating or resuming one turns the store into that
//! session's [`SessionJournal`].

mod copying;
mod database;
mod deletion;
mod journal;
mod lock;
mod network_disk;
mod sessions;
mod summary;
mod waiting;
mod worker;

use std::path::PathBuf;

pub use database::Store;
pub use journal::SessionJournal;
pub use network_disk::network_disk_warning;
pub use sessions::NewSession;
pub use summary::{ItemCounts, Summary};
pub use waiting::WaitListener;

/// Why the store cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// The store's folder or files could not be made or opened.
    #[error("cannot open the session store {}: {source}; check the folder, or set POSSE_HOME to another", path.display())]
    Open {
        /// What was being opened.
        path: PathBuf,
        /// The cause.
        source: std::io::Error,
    },
    /// SQLite refused.
    #[error("cannot use the session store {}: {source}{}", path.display(), advice(source))]
    Sqlite {
        /// The database.
        path: PathBuf,
        /// The cause.
        source: rusqlite::Error,
    },
    /// A later release wrote the store.
    #[error(
        "the session store {} has format {found}, but this posse reads up to {}; upgrade posse",
        path.display(), database::FORMAT
    )]
    Newer {
        /// The database.
        path: PathBuf,
        /// The store's format version.
        found: u32,
    },
    /// There is no such session. The message names the recent ones.
    #[error("{0}")]
    UnknownSession(String),
    /// Another process, or another part of this one, writes to the session.
    #[error("the session `{0}` is in use by another posse; end that one first")]
    InUse(String),
    /// The files that a session has saved could not be removed.
    #[error("cannot remove {}: {source}; the session was not deleted", path.display())]
    Files {
        /// The folder of the session's files.
        path: PathBuf,
        /// The cause.
        source: std::io::Error,
    },
    /// The session is deleted, but another process kept SQLite's log from being emptied.
    #[error(
        "the session `{0}` is deleted, but some of its text stays in sessions.db-wal until every \
         other posse has ended"
    )]
    StillInLog(String),
    /// A new session cannot have this id.
    #[error("there is a session `{0}` already; resume it, or choose another id")]
    Taken(String),
}

fn advice(error: &rusqlite::Error) -> &'static str {
    use rusqlite::ErrorCode::{DatabaseCorrupt, DiskFull, NotADatabase, SystemIoFailure};
    match error.sqlite_error_code() {
        Some(DiskFull | SystemIoFailure) => "; check that the disk has room",
        Some(DatabaseCorrupt | NotADatabase) => "; it is damaged, so move it away to start afresh",
        _ if matches!(error, rusqlite::Error::FromSqlConversionFailure(..)) => {
            "; the session is damaged, or a later posse wrote it"
        }
        _ => "",
    }
}
