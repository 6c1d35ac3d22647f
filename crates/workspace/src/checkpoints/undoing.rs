//! The steps of an undo or a redo, from the history to the user's files.

use std::sync::Arc;

use posse_core::stored::FileChange;

use super::history::{Direction, History};
use super::recorder::Recorder;
use super::restore::{self, Restored};
use super::store::Store;
use super::{Shared, patch};
use crate::apply::{Applied, Receipt};
use crate::folders::blocking;
use crate::{Result, failed};

/// How often the plan is made again because the user saved one of its files at that moment.
const MAX_PLANS: usize = 20;

impl Shared {
    pub(super) async fn restore(
        self: Arc<Self>,
        tasks: Vec<u64>,
        direction: Direction,
    ) -> Result<Vec<FileChange>> {
        let _turn = self.turn.lock().await;
        self.close_if_unwatched().await;
        // A call that still runs must not take the restored files for its own changes.
        self.record(Recorder::split).await;
        let restored = restore(&self.store, &tasks, direction).await;
        self.record(Recorder::skip_changes).await;
        restored
    }
}

async fn restore(store: &Store, tasks: &[u64], direction: Direction) -> Result<Vec<FileChange>> {
    let Some(lock) = store.lock_if_there().await? else { return Ok(Vec::new()) };
    for _ in 0..MAX_PLANS {
        let planning = {
            let store = store.clone();
            let tasks = tasks.to_vec();
            blocking(move || Ok(plan(&store, &tasks, direction)))
        };
        let Some(Plan { files, counts, receipt }) = planning.await?? else { return Ok(Vec::new()) };
        let replacements = files.into_iter().map(Restored::into_replacement).collect();
        if store.files().write(replacements, receipt, &lock).await? == Applied::Whole {
            return Ok(counts);
        }
    }
    Err(failed("nothing was changed, as another program keeps saving the files"))
}

struct Plan {
    files: Vec<Restored>,
    counts: Vec<FileChange>,
    receipt: Receipt,
}

/// Returns `None` if there is nothing to undo or redo.
fn plan(store: &Store, tasks: &[u64], direction: Direction) -> Result<Option<Plan>> {
    let history = History::read(store)?;
    let Some(undone) = history.undone_after(tasks, direction) else { return Ok(None) };
    let files = restore::plan(&store.workspace, &history.steps(tasks, direction))?;
    let counts = files.iter().map(|file| patch::count(&file.path, &file.old, &file.new)).collect();
    Ok(Some(Plan { files, counts, receipt: store.receipt_for(undone) }))
}
