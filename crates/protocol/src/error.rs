use serde::{Deserialize, Serialize};

/// Why a request, or the opening of a session, has failed. There is a variant for each cause that
/// a client treats in a way of its own.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum Error {
    /// There is no usable model.
    #[error("{0}")]
    NoModel(String),
    /// A hook did not let the user's message through.
    #[error("{0}")]
    Blocked(String),
    /// The work is kept until the session is told to go on. An event has told of this too.
    #[error("{0}")]
    Suspended(String),
    /// The session has ended.
    #[error("the runtime has shut down")]
    Closed,
    /// Anything else went wrong.
    #[error("{0}")]
    Failed(String),
}
