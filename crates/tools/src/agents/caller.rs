//! Who calls a delegation tool.

use std::sync::Arc;

use posse_core::{CallContext, Control, ToolError};

/// Decides how a caller gets the results of its agents.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CallerKind {
    /// An agent gets results in its inbox, without asking.
    Agent,
    /// A program outside the runtime has to call `wait`.
    Host,
}

/// The caller's access to agents. Outside a runtime there is none.
pub(super) fn control_of(context: &CallContext) -> Result<Arc<dyn Control>, ToolError> {
    context.control.clone().ok_or_else(|| ToolError::new("Agents cannot be started here."))
}
