//! The commands with which a person reviews a stored session: `sessions show`, `report`, `revert`
//! and `undo`.

mod patch;
mod report;
mod revert;
mod show;
mod undo;

use std::path::Path;
use std::sync::Arc;

use posse::{Clock, SystemClock};
use posse_config::Home;
use posse_report::{Reader, Review, Session, Transcripts};
use posse_store::{Store, Summary};
use posse_workspace::{GitWorktrees, WorktreeOptions};

pub use self::patch::print_patch;
pub use self::report::{report, write_report};
pub use self::revert::revert;
pub use self::show::{items_table, show, show_one};
pub use self::undo::undo;
use crate::output::warn;
use crate::setup::{Failure, home, with_processes};

/// A session in the user's store.
pub struct Stored {
    pub home: Home,
    pub store: Store,
    pub summary: Summary,
}

impl Stored {
    /// Finds the session `id`, or for `last` the latest one of the folder `here`.
    pub fn find(id: &str, here: &Path) -> Result<Self, Failure> {
        Self::find_in(home()?, id, here)
    }

    /// Like [`Stored::find`], in the store of another `home`.
    pub fn find_in(home: Home, id: &str, here: &Path) -> Result<Self, Failure> {
        let store = open_store(&home)?;
        let summary = store.find(id, &here.canonicalize().unwrap_or_else(|_| here.to_owned()))?;
        Ok(Self { home, store, summary })
    }

    pub fn review(&self, transcripts: Transcripts) -> Result<Review, Failure> {
        read_review(&self.store, &self.summary, transcripts)
    }
}

pub fn open_store(home: &Home) -> Result<Store, Failure> {
    Ok(Store::open_with_listener(&home.sessions_dir(), Arc::new(warn))?)
}

pub fn read_review(
    store: &Store,
    summary: &Summary,
    transcripts: Transcripts,
) -> Result<Review, Failure> {
    // This is asked first, so that a run which ends meanwhile is never called interrupted.
    let is_running = store.is_running(summary);
    let mut reader = Reader::new(transcripts);
    store.visit_entries(summary, None, |entry| reader.read(&entry))?;
    finish_review(reader, summary, is_running)
}

fn finish_review(reader: Reader, summary: &Summary, is_running: bool) -> Result<Review, Failure> {
    let session = Session {
        id: summary.id.clone(),
        workspace: summary.workspace.clone(),
        began_ms: summary.created_ms,
        is_running,
        now_ms: SystemClock.now_ms(),
    };
    Ok(Review::new(reader, session).map_err(|error| format!("the session is damaged: {error}"))?)
}

/// Lets `work` use the git repository of `workspace`.
fn with_repository<T>(
    home: &Home,
    workspace: &Path,
    work: impl AsyncFnOnce(&GitWorktrees) -> T,
) -> Result<T, Failure> {
    let options = WorktreeOptions {
        home: Some(home.dir().to_owned()),
        secrets: home.secrets(),
        ..WorktreeOptions::default()
    };
    with_processes(async |processes| {
        let repository = GitWorktrees::new(workspace, processes, options);
        let done = work(&repository).await;
        repository.shut_down().await;
        done
    })
}
