//! The pattern between a rule's parentheses. To be safe, a pattern matches narrowly when it allows
//! and broadly when it denies.

mod command;
mod host;
mod path;

pub(crate) use command::{CommandPattern, allows_invocation};
pub(crate) use host::HostPattern;
pub(crate) use path::PathPattern;
