//! What a task has learnt about the output limit of its requests.

/// The bounds on the next request's output limit, in tokens, that earlier attempts have shown.
#[derive(Default)]
pub(crate) struct OutputLimit {
    /// The lowest limit to ask the budget for, because a reply was cut off at a lower one.
    pub needed: u64,
    /// Whether the budget lowered the limit of the last request.
    pub was_lowered: bool,
    /// The highest limit that the provider accepts, if it has refused a higher one.
    pub accepted: Option<u64>,
    /// The provider's message, if it refused the higher limit for lack of credit.
    pub lack_of_credit: Option<String>,
}
