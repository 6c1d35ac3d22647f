//! Internal to posse: path resolution, path locks, safe file writes, worktrees, merge queues and
//! checkpoints.
//!
//! Every function that is not async may block.
//!
//! # Files, for the tools
//!
//! [`resolve`] follows a path's links once, and the gate judges the resolved path. [`open`],
//! [`create`] and [`replace`] then follow no link, so a link that appears after the gate's decision
//! cannot redirect them. [`Hidden`] says which files no tool may reach. [`Locks`] gives each user
//! of a file a [`Turn`], so that two tools never change one file at once.
//!
//! # Worktrees, for isolated agents
//!
//! [`GitWorktrees`] is the entry point. It gives each isolated sub-agent a git worktree under the
//! agent's own name, and merges the agent's branch on request. [`WorktreeProcesses`] gives the
//! commands in a worktree their environment. [`Cleaner`] removes what runs have left behind.
//!
//! # Merge queues, for the items of a map
//!
//! [`GitWorktrees::queue`] gives a map its [`MergeQueue`], whose page explains the whole process.
//! The queue gives each item a worktree from a pool, as a [`QueuedItem`]. An item that passes its
//! check lands as one commit, and its work goes to the queue's [`Destination`]. If the map has a
//! final check, the commits first wait as a [`HeldLine`].
//!
//! # Replicas, for workers
//!
//! A [`Fleet`] runs an isolated agent's commands on another machine. The agent's worktree here and
//! the one there are each a [`Replica`], and a worker keeps its own in [`SessionReplicas`].
//!
//! # Checkpoints, for undo
//!
//! [`Checkpoints`] records what each task changes in the workspace, and can take that back. A
//! [`Watch`] is held around each call that may change files.

mod apply;
mod checkpoints;
mod clean;
mod content;
mod dependencies;
mod file_lock;
mod fleet;
mod folders;
mod git;
mod hidden;
mod locks;
mod open;
mod patches;
mod processes;
mod project;
mod queue;
mod replicas;
mod repository;
mod repository_info;
mod resolve;
mod stamp;
mod work;
mod work_refs;
mod worktree;
mod worktrees;
mod write;

pub use checkpoints::recorded::{read_recorded_index, read_recorded_span};
pub use checkpoints::{CheckpointOptions, Checkpoints, Scope, TaskChanges, Watch};
pub use clean::{Cleaner, Cleaning, Fate, Leftover};
pub use dependencies::relocated_content;
pub use fleet::{Entrant, Fleet};
pub use git::quoting::name_in_header;
pub use git::recorded::{RecordedWork, read_recorded_work};
pub use hidden::{Hidden, Sighting};
pub use locks::{Locks, Turn};
pub use open::{FileId, open};
pub use patches::split_counts;
use posse_core::WorkspaceError;
pub use processes::{PlaceGuard, WorktreeProcesses};
pub use project::{WorktreeOptions, check_git};
pub use queue::line::{ItemCommit, parse_item_commits};
pub use queue::{
    CheckWorktree, Destination, HeldLine, ItemAttempt, ItemKey, ItemReport, Landing, MergeQueue,
    Overlaps, QueueOptions, QueuedItem, ReadyToLand,
};
pub use replicas::{SessionReplicas, WorkerFolder, update_cache};
pub use repository::git_folders;
pub use repository_info::{NamedObject, RepositoryInfo, address_for_others};
pub use resolve::{ResolveError, resolve};
pub use worktree::replica::{ChangedFile, FileState, MAX_PACK_BYTES, Replica, opened_for};
pub use worktrees::GitWorktrees;
pub use write::{WriteError, check_writable, create, replace};

type Result<T, E = WorkspaceError> = std::result::Result<T, E>;

fn failed(cause: impl ToString) -> WorkspaceError {
    WorkspaceError::Failed(cause.to_string())
}

/// Returns a random name, long enough that no other process will choose it too.
fn random_name() -> String {
    std::iter::repeat_with(|| fastrand::digit(36)).take(10).collect()
}

/// Runs `work` as a task of its own. If the caller is cancelled, `work` still runs to its end and
/// is not left half done.
async fn uninterrupted<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    tokio::spawn(work).await.map_err(failed)?
}
