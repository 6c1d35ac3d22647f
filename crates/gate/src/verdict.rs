//! The gate's decision on a call.

use posse_core::Permit;

use crate::Rule;

/// The gate's decision on a [`Call`](crate::Call).
#[derive(Debug)]
pub enum Verdict {
    /// The call may run.
    Allow(Permit),
    /// The call may run if someone approves.
    Ask {
        /// Rules that, added together, would allow the call. Empty if only a very broad rule could.
        proposed: Vec<Rule>,
        /// What the model is told when there is nobody to ask.
        unattended: String,
    },
    /// The call may not run, and the model is told this text.
    Deny(String),
}

/// Allows a call, with no sandbox.
pub(crate) fn allowed() -> Verdict {
    Verdict::Allow(Permit::grant())
}
