//! The refusals that depend on the account, though the request is well formed.

use serde_json::json;

use crate::{Response, Seen};

/// What the account allows. The default allows everything.
#[derive(Clone, Copy, Default)]
pub(super) struct Account {
    pub largest_request: Option<u64>,
    pub affordable_output: Option<u64>,
    pub is_unverified: bool,
}

impl Account {
    /// The error that the provider would answer with, if any.
    pub fn refusal(&self, seen: &Seen) -> Option<Response> {
        let output = seen.max_output.unwrap_or(0);
        let requested = seen.size.div_ceil(4) as u64 + output;
        if let Some(limit) = self.largest_request.filter(|limit| requested > *limit) {
            let message = format!(
                "Request too large for model `{}` on tokens per minute (TPM): Limit {limit}, \
                 Requested {requested}, please reduce your message size and try again.",
                seen.model
            );
            let error =
                json!({"message": message, "type": "tokens", "code": "rate_limit_exceeded"});
            return Some(Response::status(413, json!({"error": error}).to_string()));
        }
        if let Some(affordable) = self.affordable_output.filter(|affordable| output > *affordable) {
            let message = format!(
                "This request requires more credits, or fewer max_tokens. You requested up to \
                 {output} tokens, but can only afford {affordable}."
            );
            let error = json!({"message": message, "code": 402});
            return Some(Response::status(402, json!({"error": error}).to_string()));
        }
        if self.is_unverified && seen.body["reasoning"]["summary"].is_string() {
            let message = "Your organization must be verified to generate reasoning summaries.";
            let error = json!({"message": message, "param": "reasoning.summary"});
            return Some(Response::status(400, json!({"error": error}).to_string()));
        }
        None
    }
}
