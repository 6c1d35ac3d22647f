//! How the terminal gets a session. Whoever starts the terminal builds it.

use std::path::PathBuf;
use std::pin::Pin;

use posse_protocol::{Connection, Error, Setup};

/// Opens a session and connects to it. The second argument is told of warnings meanwhile.
pub type Launcher = Box<dyn FnMut(Opening, Box<dyn Fn(&str) + Send>) -> Launching>;

/// The future of a session that is being opened. It must not block the thread.
pub type Launching = Pin<Box<dyn Future<Output = Result<Connection, Error>>>>;

/// Which session to open.
pub enum Opening {
    /// A new session, as the command's flags and the user's settings describe it.
    New,
    /// A new session with this model, where there was no usable model before.
    WithModel(String),
    /// A new session that takes over from another.
    Like {
        /// The other session's model and mode.
        setup: Setup,
        /// The other session's workspace.
        workspace: PathBuf,
    },
    /// The stored session of this id.
    Resume(String),
    /// A stored copy of the session that is being left.
    Fork {
        /// The copy's id.
        id: String,
        /// The model and the mode, which go on as they are.
        setup: Setup,
    },
    /// The session of this id, which another process runs.
    Attach(String),
}

/// Which session the terminal begins with.
pub enum First {
    /// A new one.
    New,
    /// A new one, and the user then picks a stored one.
    Pick,
    /// The stored session of this id.
    Resume(String),
    /// The running session of this id.
    Attach(String),
}
