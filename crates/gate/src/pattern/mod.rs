//! What stands between a rule's parentheses. A pattern reads narrowly when it allows, and widely
//! when it denies.

mod command;
mod path;

pub(crate) use command::{CommandPattern, allow_step};
pub(crate) use path::PathPattern;
