//! Internal to posse: rules, modes and shell analysis.
//!
//! A [`Gate`] holds a session's [`Mode`] and its allow and deny [`Rule`]s. A [`Policy`] adds the
//! restrictions of one agent's type, and the [`Sandboxes`] that its commands can run in. From
//! these, [`Gate::judge_under`] gives a [`Verdict`] on each prepared [`Call`]: allow, ask or deny.
//!
//! Deny rules decide first, then allow rules, then the mode. A command line is parsed by the
//! `shell` module, and each command in it is judged separately.
//!
//! Nothing here does I/O or asks anyone. The caller asks for approval, and runs the call.

mod call;
mod checkers;
mod evaluation;
mod gate;
mod mode;
mod pattern;
mod policy;
mod proposal;
mod read_only;
mod refusal;
mod rule;
mod shell;
mod verdict;

pub use call::{Call, kind_of};
pub use gate::Gate;
pub use mode::{Mode, ModeError};
pub use policy::{Policy, Sandboxes};
pub use read_only::only_reads;
#[doc(hidden)]
pub use refusal::without_advice;
pub use rule::{Rule, RuleError};
pub use verdict::Verdict;
