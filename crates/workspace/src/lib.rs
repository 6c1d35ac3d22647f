//! Internal to posse: path resolution, path locks, safe file writes, worktrees and merge queues.
//!
//! [`resolve`] follows a path's links once, and the gate judges the result. Whatever is then opened
//! or written here follows no link, so one that is put in the way later leads nowhere. Every
//! function that is not async may block.
//!
//! [`GitWorktrees`] gives each isolated sub-agent a worktree under its own name, and merges its
//! branch on request. The items of a map go through a [`MergeQueue`] instead. Each is a
//! [`QueuedItem`] in a worktree from a pool, and lands as one commit on the queue's line. Under a
//! final check, the commits wait there as a [`HeldLine`]. [`WorktreeProcesses`] gives the commands
//! in a worktree their environment, and [`Cleaner`] removes what runs have left behind.

mod apply;
mod clean;
mod dependencies;
mod file_lock;
mod folders;
mod git;
mod hidden;
mod locks;
mod open;
mod processes;
mod project;
mod queue;
mod repository;
mod resolve;
mod work;
mod worktree;
mod worktrees;
mod write;

pub use clean::{Cleaner, Cleaning, Fate, Leftover};
pub use hidden::Hidden;
pub use locks::{Locks, Turn};
pub use open::{FileId, open};
use posse_core::WorkspaceError;
pub use processes::{PlaceGuard, WorktreeProcesses};
pub use project::check_git;
pub use queue::{
    CheckWorktree, Destination, HeldLine, ItemNames, ItemReport, Landing, MergeQueue, Overlaps,
    QueueOptions, QueuedItem, ReadyToLand,
};
pub use repository::git_folders;
pub use resolve::{ResolveError, resolve};
pub use worktrees::{GitWorktrees, WorktreeOptions};
pub use write::{WriteError, check_writable, create, replace};

type Result<T, E = WorkspaceError> = std::result::Result<T, E>;

fn failed(cause: impl ToString) -> WorkspaceError {
    WorkspaceError::Failed(cause.to_string())
}

/// A name that no other process chooses.
fn random_name() -> String {
    std::iter::repeat_with(|| fastrand::digit(36)).take(10).collect()
}

/// Runs `work` to its end even if the caller is stopped, which must not leave it half done.
async fn uninterrupted<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    tokio::spawn(work).await.map_err(failed)?
}
