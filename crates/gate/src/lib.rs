//! Internal to posse: rules, modes and shell analysis.
//!
//! A [`Gate`] gives a [`Verdict`] on each prepared [`Call`]. Nothing here does I/O or asks anyone.

mod case;
mod gate;
mod looking;
mod mode;
mod pattern;
mod policy;
mod proposal;
mod refusal;
mod rule;
mod shell;

pub use gate::{Call, Gate, Verdict, kind_of};
pub use mode::{Mode, ModeError};
pub use policy::{Policy, Sandboxes};
pub use rule::{Rule, RuleError};
