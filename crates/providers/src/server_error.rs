//! An error that a server reports, and its classification by status and by text.

use std::time::Duration;

use posse_core::ModelErrorKind as Kind;
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::rate_limits;

/// Phrases that mean that the input does not fit the context.
const OVERFLOW: &[&str] = &[
    "prompt is too long",
    "prompt too long",
    "prompt exceeds max length",
    "input is too long",
    "context_length_exceeded",
    "context length exceeded",
    "context_window_exceeded",
    "context window exceeded",
    "context window exceeds limit",
    "exceeds the context window",
    "exceeds the context length",
    "maximum context length",
    "maximum prompt length",
    "maximum allowed input length",
    "greater than the context length",
    "longer than the model's context length",
    "exceeds the available context size",
    "exceeded model token limit",
    "range of input length should be",
    "input token count",
    "prompt token count of",
    "reduce the length",
    "exceed_context_size_error",
    "request_too_large",
];
/// Phrases that mean that the account's credit or quota is used up.
const QUOTA_SPENT: &[&str] = &[
    "insufficient_quota",
    "credit balance is too low",
    "api usage limits",
    "spend limit",
    "spend_limit",
    "spending limit",
    "insufficient balance",
    "exceeded_current_quota",
    "key limit exceeded",
    // Gemini names the quota that was exceeded. Slowing down does not help with a daily quota.
    "perdayperproject",
];
/// Phrases that mean that a content policy refused the request.
const POLICY: &[&str] = &[
    "cyber_policy",
    "bio_policy",
    "policy_violation",
    "usage policy",
    "content management policy",
    "content_filter",
    "requires moderation",
    "moderation_blocked",
    "flagged_input",
];
/// Groq parses what the model wrote, and reports a failure to do so as the request's fault.
const BAD_GENERATION: &[&str] = &["tool_use_failed", "output_parse_failed"];
/// Google and xAI answer a bad key with 400.
const BAD_KEY: &[&str] =
    &["api_key_invalid", "api key not valid", "pass a valid api key", "incorrect api key"];
/// Phrases that mean that the server refuses earlier reasoning in the conversation.
const REASONING: &[&str] = &[
    "`signature`",
    "thought_signature",
    "thought signature",
    "encrypted_content",
    "encrypted content",
    "`thinking`",
    "redacted_thinking",
    "thinking block",
    "block_binding",
    "bound to a different conversation",
    "'reasoning'",
];
/// The status that an error inside a stream stands for, by its type or code.
const STATUS_WORDS: &[(&str, u16)] = &[
    ("rate_limit", 429),
    ("RESOURCE_EXHAUSTED", 429),
    ("authentication_error", 401),
    ("invalid_api_key", 401),
    ("billing_error", 402),
    ("permission_error", 403),
    ("invalid_request", 400),
    ("invalid_prompt", 400),
    ("data_residency", 400),
    ("image", 400),
];
/// With less room than this for a reply, only a shorter conversation helps.
const LEAST_USEFUL_OUTPUT: u64 = 256;

/// An error in a response with a failing status, or in the body of one whose status was 200.
pub(crate) struct ServerError {
    pub status: u16,
    body: String,
    lowercase_body: String,
    headers: HeaderMap,
}

/// How the turn loop should treat a [`ServerError`].
pub(crate) struct Classification {
    pub kind: Kind,
    /// What the user can do. It is empty for a refused key, whose origin only the caller knows.
    pub advice: &'static str,
    /// A lower output limit that the server would accept, if its message shows one.
    pub accepted_output: Option<u64>,
}

impl ServerError {
    pub fn new(status: u16, headers: HeaderMap, body: String) -> Self {
        Self { status, lowercase_body: body.to_lowercase(), body, headers }
    }

    pub fn in_stream(error: &Value) -> Self {
        Self::new(implied_status(error), HeaderMap::new(), error.to_string())
    }

    /// The server's own message. It may hold a key.
    pub fn message(&self) -> String {
        serde_json::from_str(&self.body).map_or_else(|_| self.body.clone(), |json| message(&json))
    }

    /// Classifies the error. `output_limit` is the limit that the request asked for.
    pub fn classify(&self, output_limit: Option<u64>) -> Classification {
        let accepted_output = self.accepted_output(output_limit);
        let (kind, advice) = self.kind_and_advice(accepted_output);
        Classification { kind, advice, accepted_output }
    }

    fn kind_and_advice(&self, accepted_output: Option<u64>) -> (Kind, &'static str) {
        let check_entry = "Check the model's entry in models.json, or choose another model";
        let check_limits = "If this goes on, check the account's rate limits";
        let is_bad_request = matches!(self.status, 400 | 415 | 422);
        let is_final = self.headers.get("x-should-retry").is_some_and(|value| value == "false");
        match self.status {
            // These two checks come first, because such errors quote the model or the user, whose
            // text may match any other phrase.
            _ if self.mentions_any(BAD_GENERATION) => {
                (Kind::Unusable, "If this goes on, choose another model")
            }
            _ if self.mentions_any(POLICY) => {
                (Kind::Rejected, "Reword the task, or choose another model")
            }
            // OpenRouter sets credit aside for each open request, and frees it when that ends.
            402 if self.mentions_any(&["in_flight_budget"]) => (Kind::RateLimited, check_limits),
            _ if self.status == 402
                || (self.status == 429 && is_final)
                || self.mentions_any(QUOTA_SPENT) =>
            {
                (Kind::Quota, "Check the account's credit and its spending limits")
            }
            401 | 403 => (Kind::Access, ""),
            _ if self.exceeds_a_minutes_tokens() => match accepted_output {
                Some(_) => (Kind::RateLimited, "Lower the model's `maxTokens` in models.json"),
                None => (Kind::Overflow, "Shorten the input, or raise the account's rate limit"),
            },
            // This check comes before overflow, because a rate limit's message mentions tokens too.
            429 => (Kind::RateLimited, check_limits),
            _ if self.status == 413 || self.mentions_any(OVERFLOW) => (
                Kind::Overflow,
                "Shorten the input, or check the model's `contextWindow` in models.json",
            ),
            _ if self.mentions_any(BAD_KEY) => (Kind::Access, ""),
            _ if is_bad_request && self.mentions_any(REASONING) => (Kind::Reasoning, check_entry),
            _ if is_bad_request && self.mentions_any(&["image"]) => (Kind::Attachment, check_entry),
            // An image file has a signature too, so the bare word is checked after `image`.
            _ if is_bad_request && self.mentions_any(&["signature", "encrypted"]) => {
                (Kind::Reasoning, check_entry)
            }
            // llama.cpp refuses an image with 500.
            _ if self.mentions_any(&["image input is not supported"]) => {
                (Kind::Attachment, check_entry)
            }
            408 | 409 | 500.. => {
                (Kind::Transient, "If this goes on, check the server or try later")
            }
            404 | 405 => (Kind::Rejected, "Check the model's id, and `baseUrl` in models.json"),
            _ => (Kind::Rejected, check_entry),
        }
    }

    /// Whether the server says that it is unavailable. A 500, a 502 or a 504 does not count,
    /// because one request can cause it.
    pub fn says_unavailable(&self) -> bool {
        let is_overloaded = self.status >= 500 && self.mentions_any(&["overloaded"]);
        is_overloaded || matches!(self.status, 503 | 529)
    }

    /// How long the server asks the client to wait, in its headers or in its message.
    pub fn retry_after(&self) -> Option<Duration> {
        let delay_after = |label| {
            let rest = self.after(label)?.trim_start_matches([':', ' ', '"', '\\']);
            let word = rest.split([' ', '"', '\\', ',']).next()?.trim_end_matches('.');
            // A bare number is ignored, because its unit may be in the next word and may be
            // minutes.
            rate_limits::duration(word).filter(|_| word.ends_with(['s', 'm', 'h']))
        };
        self.time_until_access()
            .or_else(|| rate_limits::retry_after(&self.headers))
            .or_else(|| delay_after("retrydelay"))
            .or_else(|| delay_after("try again in"))
    }

    /// Anthropic gives the end of a spending limit as `2026-11-01 at 00:00 UTC`.
    fn time_until_access(&self) -> Option<Duration> {
        let (moment, _) = self.after("regain access on ")?.split_once(" utc")?;
        let (day, time) = moment.split_once(" at ")?;
        rate_limits::until(&format!("{day}T{time}Z"), rate_limits::server_time(&self.headers))
    }

    /// Whether the request alone is larger than a whole minute's allowance, so no wait helps.
    fn exceeds_a_minutes_tokens(&self) -> bool {
        self.mentions_any(&["request too large"]) && self.mentions_any(&["tokens per min"])
    }

    fn accepted_output(&self, output_limit: Option<u64>) -> Option<u64> {
        let accepted = if self.exceeds_a_minutes_tokens() {
            // What was requested is the input and the output limit together.
            let input = self.number_after("requested ")?.checked_sub(output_limit?)?;
            let room = self.number_after("): limit ")?.checked_sub(input)?;
            Some(room).filter(|room| *room >= LEAST_USEFUL_OUTPUT)?
        } else {
            self.number_after("can only afford ")?
        };
        (1..output_limit.unwrap_or(u64::MAX)).contains(&accepted).then_some(accepted)
    }

    fn mentions_any(&self, signs: &[&str]) -> bool {
        signs.iter().any(|sign| self.lowercase_body.contains(sign))
    }

    fn after(&self, label: &str) -> Option<&str> {
        self.lowercase_body.split_once(label).map(|(_, rest)| rest)
    }

    fn number_after(&self, label: &str) -> Option<u64> {
        let number = self.after(label)?.split(|c: char| !c.is_ascii_digit() && c != ',').next()?;
        number.replace(',', "").parse().ok()
    }
}

/// The message in an error, which may have any of the usual shapes.
fn message(error: &Value) -> String {
    if let Some(text) = error.as_str() {
        return text.to_owned();
    }
    // OpenRouter keeps the words of the provider behind it in `raw`.
    let places = ["/0", "/metadata/raw", "/error", "/message", "/detail"];
    let inner = places.iter().find_map(|place| error.pointer(place).filter(|v| !v.is_null()));
    inner.map_or_else(|| error.to_string(), message)
}

/// The HTTP status that an error inside a stream stands for. The default is 500.
fn implied_status(error: &Value) -> u16 {
    let error = error.get(0).unwrap_or(error);
    let error = error.get("error").unwrap_or(error);
    let labels = ["code", "status", "status_code", "type"].map(|field| error[field].to_string());
    let number = labels.iter().filter_map(|label| label.trim_matches('"').parse().ok());
    let labelled = |word: &str| labels.iter().any(|label| label.contains(word));
    let by_word = STATUS_WORDS.iter().filter(|(word, _)| labelled(word)).map(|(_, code)| *code);
    number.chain(by_word).find(|status| (400..600).contains(status)).unwrap_or(500)
}
