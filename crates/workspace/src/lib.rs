//! Internal to posse: path resolution, path locks, safe file writes and worktrees.
//!
//! [`resolve`] follows a path's links once, and the gate judges the result. Whatever is then opened
//! or written here follows no link, so one that is put in the way later leads nowhere. Every
//! function that is not async may block.

mod git;
mod hidden;
mod locks;
mod open;
mod repository;
mod resolve;
mod worktrees;
mod write;

pub use hidden::Hidden;
pub use locks::{Locks, Turn};
pub use open::{FileId, open};
pub use repository::git_folders;
pub use resolve::{ResolveError, resolve};
pub use worktrees::{GitWorktrees, WorktreeOptions};
pub use write::{WriteError, check_writable, create, replace};
