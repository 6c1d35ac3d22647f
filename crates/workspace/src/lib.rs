//! Internal to posse: path resolution, path locks and safe file writes.
//!
//! [`resolve`] follows a path's links once, and the gate judges the result. Whatever is then opened
//! or written here follows no link, so one that is put in the way later leads nowhere. Every
//! function may block.

mod hidden;
mod locks;
mod open;
mod resolve;
mod write;

pub use hidden::Hidden;
pub use locks::{Locks, Turn};
pub use open::{FileId, open};
pub use resolve::{ResolveError, resolve};
pub use write::{WriteError, check_writable, create, replace};
