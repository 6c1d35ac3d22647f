//! Checkpoints: what each task has changed in the workspace, and taking that back.
//!
//! A task's changes are a list of *spans*. A span opens when a [`Watch`] begins, and closes when
//! the last overlapping watch ends. So what the user edits between two calls is not the task's.
//!
//! - `recorder` opens and closes spans. For a command it compares two `tree`s, which `walk` makes
//!   from the files that `rules` let through. `cache` has a copy of each of those files.
//! - `store` has each session's spans. A `span_file` holds both versions of what its span changed.
//! - `history` joins spans. From that, `patch` makes a diff and `restore` plans an undo or a redo.
//!
//! git stores nothing here, so that a watch starts no process. It is only asked which files it
//! tracks (see `tracked`).

mod cache;
mod history;
mod notices;
mod only_copies;
mod patch;
pub(crate) mod recorded;
mod recorder;
mod restore;
mod rules;
mod span_file;
mod store;
mod tracked;
mod tree;
mod undoing;
mod version;
mod walk;
mod watch;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use parking_lot::Mutex;
use posse_core::Processes;
use posse_core::changes::RestoreReport;
use posse_core::stored::{Direction, FileChange, OnCollision, Patch};

use self::history::History;
use self::notices::Notices;
use self::recorder::Recorder;
use self::store::Store;
use self::tracked::TrackedFiles;
pub use self::watch::Watch;
use crate::folders::blocking;
use crate::{Result, uninterrupted};

/// Whose checkpoints are kept, and where.
#[derive(Clone, Debug)]
pub struct CheckpointOptions {
    /// The folder for the checkpoints of all workspaces.
    pub folder: PathBuf,
    /// The folder that the session works in, with links resolved.
    pub workspace: Arc<Path>,
    /// The session's id.
    pub session: String,
    /// posse's home, which is left out if it is in the workspace.
    pub home: Option<PathBuf>,
    /// The files and folders that hold keys. They are left out too.
    pub secrets: Vec<PathBuf>,
}

/// What a call may change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Only the files at these resolved paths. Those outside the workspace are not kept.
    Paths(Vec<PathBuf>),
    /// Any file.
    Anything,
}

/// A task that has changed files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TaskChanges {
    /// The id that [`Checkpoints::begin_task`] was given.
    pub task: u64,
    /// Whether all of its changes have been taken back.
    pub is_undone: bool,
}

/// The checkpoints of one session.
///
/// Each operation first finishes an undo or a redo that a kill has cut short. Each fails if the
/// checkpoints' folder cannot be read or written.
pub struct Checkpoints(Arc<Shared>);

/// What the operations and the watches share. An operation runs as a task of its own, so that a
/// cancelled caller leaves nothing half done.
struct Shared {
    store: Store,
    /// The task that new watches belong to, if one was given.
    task: Mutex<Option<u64>>,
    /// How many watches have begun and not ended. It rises only during a turn.
    watches: AtomicUsize,
    /// Makes the operations take turns.
    turn: tokio::sync::Mutex<TrackedFiles>,
    /// Only the operation that has the turn locks this, so nobody waits for it.
    recorder: Mutex<Recorder>,
    notices: Arc<Notices>,
}

impl Checkpoints {
    /// Nothing is read or written before the first use.
    pub fn new(options: CheckpointOptions, processes: Arc<dyn Processes>) -> Arc<Self> {
        let store = Store::new(&options);
        let notices = Arc::new(Notices::default());
        let tracked = TrackedFiles::new(options.workspace.clone(), processes, notices.clone());
        Arc::new(Self(Arc::new(Shared {
            recorder: Mutex::new(Recorder::new(options, store.clone(), notices.clone())),
            store,
            task: Mutex::default(),
            watches: AtomicUsize::new(0),
            turn: tokio::sync::Mutex::new(tracked),
            notices,
        })))
    }

    /// Makes later watches belong to `task`. Until this is called, they belong to the latest stored
    /// task, or to task 0.
    pub fn begin_task(&self, task: u64) {
        *self.0.task.lock() = Some(task);
    }

    /// Begins to watch, just before a call that may change files. A failure becomes a notice.
    pub async fn watch(self: &Arc<Self>, scope: Scope) -> Watch {
        Watch::begin(self.0.clone(), scope).await
    }

    /// What the user should know and no watch has told yet, because it was found at a watch's end.
    pub fn take_notices(&self) -> Vec<String> {
        self.0.notices.take()
    }

    /// Waits until the changes of every ended watch are stored.
    pub async fn settle(&self) {
        self.0.clone().settle().await;
    }

    /// The tasks that have changed something, oldest first.
    pub async fn tasks(&self) -> Result<Vec<TaskChanges>> {
        self.read(|history, _| Ok(history.tasks())).await
    }

    /// Of the tasks that can be redone, the one that was undone last.
    pub async fn last_undone(&self) -> Result<Option<u64>> {
        self.read(|history, _| Ok(history.last_undone())).await
    }

    /// What `tasks` have changed and is not undone, without the user's own edits.
    pub async fn diff(&self, tasks: &[u64]) -> Result<Patch> {
        let tasks = tasks.to_vec();
        self.read(move |history, _| Ok(patch::of_steps(&history.steps(&tasks, Direction::Undo))?))
            .await
    }

    /// The files that would collide with an undo of `tasks`.
    pub async fn collisions(&self, tasks: &[u64]) -> Result<Vec<String>> {
        let tasks = tasks.to_vec();
        self.read(move |history, workspace| {
            Ok(restore::plan(workspace, &history.steps(&tasks, Direction::Undo))?.colliding)
        })
        .await
    }

    /// Takes back all changes of `tasks`, or makes the undone ones again. The user's own stay.
    ///
    /// # Errors
    ///
    /// With [`OnCollision::Refuse`], [`Conflict`](posse_core::WorkspaceError::Conflict) names the
    /// files in which the same lines have been changed since, and those that a program holds open
    /// for writing. Nothing has changed then.
    pub async fn restore(
        &self,
        tasks: &[u64],
        direction: Direction,
        on_collision: OnCollision,
    ) -> Result<RestoreReport> {
        uninterrupted(self.0.clone().restore(tasks.to_vec(), direction, on_collision)).await
    }

    /// Undoes all of `tasks` or nothing, and returns what that changed.
    pub async fn undo(&self, tasks: &[u64]) -> Result<Vec<FileChange>> {
        Ok(self.restore(tasks, Direction::Undo, OnCollision::Refuse).await?.files)
    }

    /// Redoes all of `tasks` or nothing, and returns what that changed.
    pub async fn redo(&self, tasks: &[u64]) -> Result<Vec<FileChange>> {
        Ok(self.restore(tasks, Direction::Redo, OnCollision::Refuse).await?.files)
    }

    /// Gives `session` a copy of these checkpoints, in place of any that it has.
    pub async fn copy_to(&self, session: &str) -> Result<()> {
        let shared = self.0.clone();
        let session = session.to_owned();
        uninterrupted(async move {
            let _turn = shared.turn.lock().await;
            shared.store_changes_so_far().await;
            let Some(_lock) = shared.store.lock_if_there().await? else { return Ok(()) };
            let store = shared.store.clone();
            Ok(blocking(move || store.copy_to(&session)).await?)
        })
        .await
    }

    /// Removes the session's checkpoints. The workspace need not exist any more.
    pub async fn remove(&self) -> Result<()> {
        let shared = self.0.clone();
        uninterrupted(async move {
            let _turn = shared.turn.lock().await;
            shared.recorder.lock().forget();
            shared.store.remove().await
        })
        .await
    }

    /// Runs `work` on the history and the workspace's path, while no process changes the history.
    async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(History, &Path) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = self.0.clone();
        uninterrupted(async move {
            let _turn = shared.turn.lock().await;
            shared.store_changes_so_far().await;
            let _lock = shared.store.lock_if_there().await?;
            let store = shared.store.clone();
            blocking(move || Ok(work(History::read(&store)?, &store.workspace))).await?
        })
        .await
    }
}

impl Shared {
    /// Runs `work` off the actors' thread. A failure becomes a notice, because it must not stop the
    /// agent's call. The caller must have the turn.
    async fn record(
        self: &Arc<Self>,
        work: impl FnOnce(&mut Recorder) -> io::Result<()> + Send + 'static,
    ) {
        let shared = self.clone();
        if let Err(error) = blocking(move || work(&mut shared.recorder.lock())).await {
            self.notices.add_failure(&error);
        }
    }
}
