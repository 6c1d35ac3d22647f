//! How a session gets its workers. They are in a crate of their own, which only the command uses.

use std::sync::Arc;

use posse_workspace::Fleet;

/// The workers that a session asks for.
pub struct FleetRequest {
    /// The queue's name.
    pub queue: String,
    /// The session's id.
    pub session: String,
    /// Tells the user something while the work goes on.
    pub warn: Box<dyn Fn(&str) + Send + Sync>,
}

/// Checks that a queue can be used, or says why not. It may block.
pub(crate) type Connect = Box<dyn Fn(FleetRequest) -> Result<Arc<dyn Fleet>, String> + Send + Sync>;
