//! Takes a task's changes out of the user's files, and puts them back.
//!
//! The checkpoints know which tasks are undone, and the journal only has the intent and what the
//! agent is told. A session that runs and `posse undo` both come through here.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use posse_config::Home;
use posse_core::changes::{RestoreReport, listed};
use posse_core::stored::{Direction, FileChange, OnCollision, Restore};
use posse_core::{ControlError, Processes, WorkspaceError, tags};
use posse_registry::State;
use posse_workspace::{CheckpointOptions, Checkpoints};
use serde::Deserialize;

use crate::Error;
use crate::past::Setup;

/// The folder of a session's last run, if the session began in another.
pub fn other_folder(state: &State) -> Option<PathBuf> {
    Setup::deserialize(state.setup()).ok()?.other_folder.map(PathBuf::from)
}

/// The checkpoints of `session`. They are in the store's folder, which no agent can read.
pub fn checkpoints_of(
    home: &Home,
    workspace: Arc<Path>,
    session: &str,
    processes: Arc<dyn Processes>,
) -> Arc<Checkpoints> {
    let options = CheckpointOptions {
        folder: home.sessions_dir().join("checkpoints"),
        workspace,
        session: session.to_owned(),
        home: Some(home.dir().to_owned()),
        secrets: home.secrets(),
    };
    Checkpoints::new(options, processes)
}

/// Chooses the task for the next undo or redo.
pub async fn plan(
    checkpoints: &Checkpoints,
    direction: Direction,
    on_collision: OnCollision,
) -> Result<Restore, Error> {
    let chosen = match direction {
        Direction::Undo => {
            let tasks = checkpoints.tasks().await.map_err(explain)?;
            let standing = tasks.iter().rfind(|changes| !changes.is_undone);
            standing.map(|changes| changes.task).ok_or("there are no changes to undo")
        }
        Direction::Redo => {
            checkpoints.last_undone().await.map_err(explain)?.ok_or("there is no undo to take back")
        }
    };
    Ok(Restore {
        direction,
        tasks: vec![chosen.map_err(refusal)?],
        tells_agent: true,
        on_collision,
    })
}

/// How an undo or a redo has ended.
pub struct Finished {
    /// What it has done to the files.
    pub report: Result<RestoreReport, Error>,
    /// What the main agent is to be told.
    pub notice: Option<Arc<str>>,
}

/// Changes the files. This can be repeated after a kill.
pub async fn carry_out(checkpoints: &Checkpoints, restore: &Restore) -> Finished {
    let report = checkpoints.restore(&restore.tasks, restore.direction, restore.on_collision).await;
    let notice = report.as_ref().ok().and_then(|report| notice_of(restore, report));
    let report = report.map_err(|error| match error {
        WorkspaceError::Conflict(files) => collision(&files, restore.direction),
        other => explain(other),
    });
    Finished { report, notice }
}

fn notice_of(restore: &Restore, report: &RestoreReport) -> Option<Arc<str>> {
    let what_happened = match restore.direction {
        Direction::Undo => {
            "The user has undone the changes to files that an earlier task or its agents made. \
            They are gone"
        }
        Direction::Redo => "The user has brought back the changes to files that they had undone",
    };
    let mut notices = Vec::new();
    if restore.tells_agent {
        notices.push(notice_about(what_happened, &report.files));
    }
    if !report.left.is_empty() {
        let left = listed(&report.left);
        notices.push(tags::notice(&format!("An undo or a redo has left these files out: {left}.")));
    }
    (!notices.is_empty()).then(|| notices.join("\n").into())
}

pub(crate) fn notice_about(what_happened: &str, files: &[FileChange]) -> String {
    let paths: Vec<_> = files.iter().map(|file| file.path.clone()).collect();
    // The list is empty if an attempt that a kill cut short has changed them all.
    let list = if paths.is_empty() { String::new() } else { format!(": {}", listed(&paths)) };
    tags::notice(&format!("{what_happened}{list}. Read a file again before you rely on it."))
}

/// The refusal for `files` that collide, with the way to go on.
pub(crate) fn collision(files: &[String], direction: Direction) -> Error {
    let (verb, command) = match direction {
        Direction::Undo => ("undo", "posse undo"),
        Direction::Redo => ("redo", "posse undo --redo"),
    };
    refusal(&format!(
        "nothing was changed, as later edits collide with it in {}.\nTo leave those files as they \
        are and {verb} the rest, use `/{verb} keep`, or add `--keep-colliding` to `{command}`.",
        listed(files)
    ))
}

pub(crate) fn explain(error: WorkspaceError) -> Error {
    refusal(&error.to_string())
}

pub(crate) fn refusal(cause: &str) -> Error {
    ControlError::Invalid(cause.to_owned()).into()
}
