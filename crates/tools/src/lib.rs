//! posse's built-in tools. Each is a [`posse_core::Tool`].
//!
//! The file tools of one runtime are made from clones of one [`Files`].

mod agents;
mod bash;
mod edit;
mod files;
mod read;

pub use agents::Agents;
pub use bash::Bash;
pub use edit::Edit;
pub use files::Files;
pub use read::Read;
