use std::path::PathBuf;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{Prepared, Relocation};

/// Gives agents copies of the workspace to work in, and brings their changes back. A copy is known
/// by its name, and every operation can be repeated after a crash.
#[async_trait]
pub trait Workspaces: Send + Sync {
    /// Saves the workspace's files as they are now, and returns an id for [`Workspaces::open`].
    async fn snapshot(&self) -> Result<String, WorkspaceError>;

    /// Prepares the copy `name` for a task. A copy with no earlier work starts from `snapshot` or,
    /// without a snapshot, from the files as they are now.
    async fn open(&self, name: &str, snapshot: Option<&str>) -> Result<Place, WorkspaceError>;

    /// Saves the work in a copy after a task. Returns a text that says what changed and where it is
    /// kept.
    async fn put_away(&self, name: &str) -> String;

    /// Plans to apply a copy's changes to the workspace, wholly or not at all.
    ///
    /// # Errors
    ///
    /// Fails if the copy cannot be read, or if its changes conflict with the workspace. For a
    /// conflict, the error names the files.
    async fn plan_merge(&self, name: &str) -> Result<Prepared, WorkspaceError>;
}

/// What an isolated agent's copy is made from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Worktree {
    /// Makes the copy's name differ from the names in other sessions.
    pub key: String,
    /// The files that the agent's first task starts from. Without a snapshot, it starts from the
    /// files as they are at that time.
    pub snapshot: Option<String>,
}

/// The folder in which an agent works, such as an opened worktree, and what its commands need
/// there.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Place {
    /// The agent's workspace, as an absolute path with links resolved.
    pub folder: PathBuf,
    /// The other paths that the agent's commands must be able to write, such as git's objects.
    pub also_writable: Vec<PathBuf>,
    /// How a worktree is kept apart from the main checkout.
    #[doc(hidden)]
    pub separation: Separation,
    /// What the agent must be told before it goes on there, such as that it has conflicts.
    #[doc(hidden)]
    pub notice: Option<String>,
    /// Whether the agent must act on the `notice`, even if it had already answered.
    #[doc(hidden)]
    pub needs_work: bool,
}

/// What makes the commands in a worktree use its files, and not those of the main checkout.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[doc(hidden)]
pub struct Separation {
    /// The main checkout, which sandboxed commands cannot read.
    pub checkout: Option<PathBuf>,
    /// The paths in the checkout that commands can still read: git's folders, and what git ignores.
    pub readable: Vec<PathBuf>,
    /// Points paths of the checkout at the worktree.
    pub relocation: Relocation,
    /// Shell text that goes before every command, to set its environment.
    pub prelude: String,
    /// Where a sandbox keeps its tools' caches, so that the worktree's next agent finds them warm.
    pub cache_folder: Option<PathBuf>,
    /// Says what the worktree lacks, and which settings provide it.
    pub advice: String,
}

impl Place {
    /// A place that needs nothing outside `folder`.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self {
            folder: folder.into(),
            also_writable: Vec::new(),
            separation: Separation::default(),
            notice: None,
            needs_work: false,
        }
    }
}

/// Why a copy could not be made or merged.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum WorkspaceError {
    /// Both sides changed these files.
    #[error("nothing was merged, as there are conflicts in {}", crate::text::one_line(&.0.join(", "), 2000))]
    Conflict(Vec<String>),
    /// Both sides changed these files, and the text shows where.
    #[doc(hidden)]
    #[error("{}.\n{}", Self::Conflict(.0.clone()), .1)]
    ConflictShown(Vec<String>, String),
    /// Any other cause.
    #[error("{0}")]
    Failed(String),
}

impl From<std::io::Error> for WorkspaceError {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}
