//! The steps of an undo or a redo, from the history to the user's files.

use std::sync::Arc;

use posse_core::changes::RestoreReport;
use posse_core::stored::{Direction, OnCollision};

use super::history::History;
use super::recorder::Recorder;
use super::restore::{self, Sorted};
use super::store::Store;
use super::{Shared, patch};
use crate::apply::{Applied, Receipt, Replacement};
use crate::folders::blocking;
use crate::repository::Repository;
use crate::{Result, WorkspaceError, failed};

/// How often the plan is made again because the user saved one of its files at that moment.
const MAX_PLANS: usize = 20;

impl Shared {
    pub(super) async fn restore(
        self: Arc<Self>,
        tasks: Vec<u64>,
        direction: Direction,
        on_collision: OnCollision,
    ) -> Result<RestoreReport> {
        let _turn = self.turn.lock().await;
        self.close_if_unwatched().await;
        // A call that still runs must not take the restored files for its own changes.
        self.record(Recorder::split).await;
        let restored = restore(&self.store, &tasks, direction, on_collision).await;
        self.record(Recorder::skip_changes).await;
        restored
    }
}

async fn restore(
    store: &Store,
    tasks: &[u64],
    direction: Direction,
    on_collision: OnCollision,
) -> Result<RestoreReport> {
    let Some(lock) = store.lock_if_there().await? else { return Ok(RestoreReport::default()) };
    for _ in 0..MAX_PLANS {
        let planning = {
            let store = store.clone();
            let tasks = tasks.to_vec();
            blocking(move || Ok(plan(&store, &tasks, direction, on_collision)))
        };
        let Some(Plan { replacements, report, receipt }) = planning.await?? else {
            return Ok(RestoreReport::default());
        };
        if store.files().write(replacements, receipt, &lock).await? == Applied::Whole {
            return Ok(report);
        }
    }
    Err(failed("nothing was changed, as another program keeps saving the files"))
}

struct Plan {
    replacements: Vec<Replacement>,
    report: RestoreReport,
    receipt: Receipt,
}

/// Returns `None` if there is nothing to undo or redo.
fn plan(
    store: &Store,
    tasks: &[u64],
    direction: Direction,
    on_collision: OnCollision,
) -> Result<Option<Plan>> {
    let history = History::read(store)?;
    let Some(undone) = history.undone_after(tasks, direction) else { return Ok(None) };
    let Sorted { files, colliding, too_large } =
        restore::plan(&store.workspace, &history.steps(tasks, direction))?;
    if on_collision == OnCollision::Refuse && !colliding.is_empty() {
        return Err(WorkspaceError::Conflict(colliding));
    }
    let head = Repository::around(&store.workspace).and_then(|repository| repository.head());
    let report = RestoreReport {
        files: files.iter().map(|file| patch::count(&file.path, &file.old, &file.new)).collect(),
        left: [colliding, too_large].concat(),
        has_head_moved: direction == Direction::Undo
            && history.head_before(tasks).is_some_and(|before| Some(before) != head.as_deref()),
        prompt: None,
    };
    let new_folders = history.new_folders(tasks);
    let replacements = files.into_iter().map(|file| {
        file.into_replacement(|folder| direction == Direction::Redo || new_folders.contains(folder))
    });
    Ok(Some(Plan {
        replacements: replacements.collect(),
        report,
        receipt: store.receipt_for(undone),
    }))
}
