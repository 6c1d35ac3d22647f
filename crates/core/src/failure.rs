//! How a request to a model fails.

use std::time::Duration;

use crate::Usage;

/// A failed attempt at a request.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct ModelError {
    /// Decides whether the attempt is repeated.
    pub kind: ModelErrorKind,
    /// What failed and what to do next. It never holds a key.
    pub message: String,
    /// How long the provider asked the client to wait before it tries again.
    pub retry_after: Option<Duration>,
    /// Whether it is certain that the attempt cost nothing, as when the server refused it.
    pub free: bool,
    /// Whether the attempt failed before the model wrote anything, so that it cost its input at
    /// most.
    #[doc(hidden)]
    pub before_output: bool,
    /// What the attempt used, if the provider reported that.
    #[doc(hidden)]
    pub usage: Option<Box<Usage>>,
    /// A lower output limit with which the provider would take the request.
    #[doc(hidden)]
    pub accepted_output: Option<u64>,
    /// Whether the provider says that it is overloaded or unavailable, whatever the request.
    #[doc(hidden)]
    pub is_unavailable: bool,
}

impl ModelError {
    /// A failure that names no time to wait, and may have been billed.
    pub fn new(kind: ModelErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            retry_after: None,
            free: false,
            before_output: false,
            usage: None,
            accepted_output: None,
            is_unavailable: false,
        }
    }

    /// The same failure, known to have cost nothing.
    #[must_use]
    pub fn free(self) -> Self {
        Self { free: true, ..self }
    }
}

/// The kinds of failure that the turn loop tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ModelErrorKind {
    /// The connection broke, the stream was cut or the server failed. The request is retried.
    Transient,
    /// There were too many requests. The request is retried, and all agents on the model slow down.
    RateLimited,
    /// The conversation does not fit the model's context.
    Overflow,
    /// The key is missing or refused.
    Access,
    /// The provider refuses an image or reasoning in the conversation. The request is retried
    /// without images and reasoning.
    Attachment,
    /// Any other failure that a repeat would meet again.
    Rejected,
    /// The credit or the quota is spent. The request waits only if `retry_after` says when the
    /// quota resets.
    Quota,
    /// No connection could be made. The request is retried, but only briefly if the address has
    /// never answered.
    Unreachable,
    /// The model wrote something that is neither an answer nor a call. It is asked again.
    Unusable,
    /// The provider refuses earlier reasoning in the conversation. The request is retried without
    /// the reasoning.
    Reasoning,
}
