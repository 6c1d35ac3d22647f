//! Finds the rules, hooks and MCP servers of Claude Code, Codex and pi, and translates them.
//!
//! - A [`Plan`] says what an import would write and what it leaves out, and then writes it.
//! - [`warning`] names the files whose deny rules or hooks do not apply, until they are imported or
//!   [`dismiss`]ed.
//! - [`first_offer`] gives the plan that the first interactive session shows.
//!
//! `sources` lists the files. `claude`, `codex` and `pi` each read their own into `findings`.

mod claude;
mod claude_rules;
mod codex;
mod destination;
mod findings;
mod overlap;
mod pi;
mod plan;
mod reminder;
mod report;
mod secrets;
mod sources;
mod starlark;

pub(crate) use claude_rules::translate_rule;
pub(crate) use findings::Decision;
pub use plan::{Consent, Plan};
pub use reminder::{dismiss, first_offer, remember_offer, warning};
