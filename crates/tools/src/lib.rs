//! posse's built-in tools. Each is a [`posse_core::Tool`].
//!
//! The file tools of one runtime are made from clones of one [`Files`].

mod agents;
mod bash;
mod change;
mod edit;
mod files;
mod read;
mod readings;
mod search;
mod write;

pub use agents::{Agents, pi_agents};
pub use bash::Bash;
pub use edit::Edit;
pub use files::Files;
pub use read::Read;
pub use search::{Find, Grep, Ls};
pub use write::Write;
