//! Takes a task's changes out of the user's files, and puts them back.
//!
//! The checkpoints know which tasks are undone, and the journal only has the intent and what the
//! agent is told. A session that runs and `posse undo` both come through here.

use std::path::Path;
use std::sync::Arc;

use posse_config::Home;
use posse_core::stored::{Direction, FileChange, Restore};
use posse_core::{ControlError, Processes, WorkspaceError, tags, text};
use posse_workspace::{CheckpointOptions, Checkpoints, TaskChanges};

use crate::Error;

const MAX_LIST_CHARS: usize = 2000;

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
pub async fn plan(checkpoints: &Checkpoints, direction: Direction) -> Result<Restore, Error> {
    let tasks = checkpoints.tasks().await.map_err(explain)?;
    let standing = tasks.iter().rposition(|task| !task.is_undone);
    let chosen = match direction {
        Direction::Undo => standing.map(|at| &tasks[at]).ok_or("there are no changes to undo"),
        // What was undone before a later task changed files stays undone.
        Direction::Redo => {
            tasks.get(standing.map_or(0, |at| at + 1)).ok_or("there is no undo to take back")
        }
    };
    let TaskChanges { task, .. } = chosen.map_err(refusal)?;
    Ok(Restore { direction, tasks: vec![*task], tells_agent: true })
}

/// How an undo or a redo has ended.
pub struct Finished {
    /// The files that it has changed.
    pub files: Result<Vec<FileChange>, Error>,
    /// What the main agent is to be told.
    pub notice: Option<Arc<str>>,
}

/// Changes the files. This can be repeated after a kill.
pub async fn carry_out(checkpoints: &Checkpoints, restore: &Restore) -> Finished {
    let (files, what_happened) = match restore.direction {
        Direction::Undo => (
            checkpoints.undo(&restore.tasks).await,
            "The user has undone the changes to files that an earlier task made. They are gone",
        ),
        Direction::Redo => (
            checkpoints.redo(&restore.tasks).await,
            "The user has brought back the changes to files that they had undone",
        ),
    };
    let told = files.as_ref().ok().filter(|_| restore.tells_agent);
    let notice = told.map(|files| notice_about(what_happened, files).into());
    Finished { files: files.map_err(explain), notice }
}

pub(crate) fn notice_about(what_happened: &str, files: &[FileChange]) -> String {
    let list = match files {
        // The attempt that a kill cut short has changed them all.
        [] => String::new(),
        _ => format!(": {}", listed(files.iter().map(|file| &*file.path))),
    };
    tags::notice(&format!("{what_happened}{list}. Read a file again before you rely on it."))
}

pub(crate) fn explain(error: WorkspaceError) -> Error {
    match error {
        WorkspaceError::Conflict(files) => refusal(&format!(
            "nothing was changed, as later edits collide with it in {}",
            listed(files.iter().map(String::as_str))
        )),
        other => refusal(&other.to_string()),
    }
}

pub(crate) fn refusal(cause: &str) -> Error {
    ControlError::Invalid(cause.to_owned()).into()
}

fn listed<'a>(paths: impl Iterator<Item = &'a str>) -> String {
    text::one_line(&paths.collect::<Vec<_>>().join(", "), MAX_LIST_CHARS)
}
