use posse_core::ControlError;

/// Why a session could not be set up, or could not do what it was asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting, a rule, a config file or the workspace cannot be used.
    #[error("{0}")]
    Config(String),
    /// No usable model is named, or follows from the keys and files at hand.
    #[error("{0}")]
    Model(String),
    /// The session store, or the session in it, cannot be opened.
    #[error("{0}")]
    Store(String),
    /// A hook did not let the message through.
    #[error("{0}")]
    Blocked(String),
    /// An operation was refused.
    #[error(transparent)]
    Control(#[from] ControlError),
}

impl Error {
    pub(crate) fn config(cause: impl ToString) -> Self {
        Self::Config(cause.to_string())
    }
}
