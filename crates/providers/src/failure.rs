//! What can go wrong with a request, and what the turn loop and the user should make of it.

use std::error::Error;
use std::io;
use std::time::Duration;

use posse_core::{Clock, ModelError, ModelErrorKind as Kind, SystemClock};
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::redact::Redactor;

const OVERFLOW: &[&str] = &[
    "prompt is too long",
    "context_length_exceeded",
    "exceeds the context window",
    "maximum context length",
    "maximum prompt length",
    "greater than the context length",
    "exceeds the available context size",
    "input token count",
    "reduce the length",
    "exceed_context_size_error",
];
const NO_CREDIT: &[&str] = &["insufficient_quota", "credit balance is too low"];
/// Google and xAI answer a bad key with 400.
const BAD_KEY: &[&str] =
    &["api_key_invalid", "api key not valid", "pass a valid api key", "incorrect api key"];
/// What a server speaks of when it refuses an image or reasoning in the conversation.
const ATTACHMENTS: &[&str] = &["image", "signature", "encrypted", "`thinking`", "'reasoning'"];
/// The status that an error inside a stream stands for, by its type or code.
const STATUS_WORDS: &[(&str, u16)] = &[
    ("rate_limit", 429),
    ("authentication_error", 401),
    ("invalid_api_key", 401),
    ("permission_error", 403),
    ("invalid_request", 400),
    ("invalid_prompt", 400),
    ("invalid_image", 400),
];
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);

/// A failed attempt. Its texts are the server's, and may hold a key.
pub(crate) enum Failure {
    Transport(reqwest::Error),
    Status {
        status: u16,
        body: String,
        retry_after: Option<Duration>,
    },
    Redirect(String),
    /// An error in the body of a response whose status was 200.
    InStream(Value),
    /// A body that is no event stream.
    NoStream(String),
    /// An event that does not parse.
    Garbled(serde_json::Error),
    /// The stream ended with no finish marker.
    Cut,
    /// The stream said that it was over, but not why.
    NoFinishReason,
    TooLarge(&'static str),
}

/// Whom a failure is about.
pub(crate) struct Subject<'a> {
    pub model: &'a str,
    pub address: &'a str,
    /// Where the key came from, if there is one.
    pub key_origin: Option<&'a str>,
    pub redactor: &'a Redactor,
}

impl Failure {
    pub fn explain(self, subject: &Subject<'_>) -> ModelError {
        let Subject { model, address, redactor, .. } = subject;
        let mut wait = None;
        let free = match &self {
            Self::Transport(error) => error.is_connect(),
            other => matches!(other, Self::Status { .. } | Self::Redirect(_)),
        };
        let (kind, message) = match self {
            Self::Transport(error) => transport(error, subject),
            Self::Status { status, body, retry_after } => {
                wait = retry_after;
                refusal(status, &format!("answered {status}"), &body, subject)
            }
            Self::InStream(error) => {
                refusal(implied_status(&error), "failed mid-reply", &error.to_string(), subject)
            }
            Self::Redirect(target) => (
                Kind::Rejected,
                format!(
                    "was redirected to {}, and keys follow no redirect. If that server is right, \
                     put it in `baseUrl` in models.json",
                    redactor.clean(&target)
                ),
            ),
            Self::NoStream(body) => (
                Kind::Rejected,
                format!(
                    "sent no event stream from {address}, but: {}. Check `baseUrl` in models.json",
                    redactor.clean(&body)
                ),
            ),
            Self::Garbled(error) => (
                Kind::Transient,
                format!("sent an unreadable event: {}", redactor.clean(&error.to_string())),
            ),
            Self::Cut => (Kind::Transient, "ended its stream before the reply was whole. If this goes on, check the server and any \
 proxy".into()),
            Self::NoFinishReason => (
                Kind::Transient,
                "ended its stream with no finish reason. If the server never gives one, set \
                 `compat.supportsFinishReason` to false in models.json"
                    .into(),
            ),
            Self::TooLarge(what) => {
                (Kind::Rejected, format!("sent {what}, which is refused. Check the server"))
            }
        };
        let mut error = ModelError::new(kind, format!("{model} {message}"));
        error.retry_after = wait;
        error.free = free;
        error
    }
}

fn transport(error: reqwest::Error, subject: &Subject<'_>) -> (Kind, String) {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
    let root = causes.last().unwrap_or(&error);
    let (address, cause) = (subject.address, subject.redactor.clean(&root.to_string()));
    if !error.is_connect() {
        return (Kind::Transient, format!("lost its connection to {address}: {cause}"));
    }
    let (kind, advice) = match root.downcast_ref().map(io::Error::kind) {
        Some(io::ErrorKind::ConnectionRefused) => {
            (Kind::Transient, "Check that the server is running there")
        }
        _ if cause.contains("certificate") => {
            (Kind::Rejected, "If the server has a private CA, name its file in SSL_CERT_FILE")
        }
        _ if cause.contains("InvalidContentType") => {
            (Kind::Rejected, "It does not speak TLS: try http:// in `baseUrl` in models.json")
        }
        _ => (Kind::Transient, "Check the address and the network"),
    };
    (kind, format!("cannot be reached at {address}: {cause}. {advice}"))
}

fn refusal(status: u16, what: &str, body: &str, subject: &Subject<'_>) -> (Kind, String) {
    let lower = body.to_lowercase();
    let says = |signs: &[&str]| signs.iter().any(|sign| lower.contains(sign));
    let check_key = match subject.key_origin {
        Some(origin) => format!("Check {origin}"),
        None => "No key was sent: set `apiKey` in models.json".to_owned(),
    };
    let (kind, advice) = match status {
        _ if status == 402 || says(NO_CREDIT) => (Kind::Access, "Check the account's credit"),
        401 | 403 => (Kind::Access, check_key.as_str()),
        // Before overflow, as a rate limit speaks of tokens too.
        429 => (Kind::RateLimited, "If this goes on, run fewer agents at once"),
        _ if status == 413 || says(OVERFLOW) => (
            Kind::Overflow,
            "Shorten the input, or check the model's `contextWindow` in models.json",
        ),
        _ if says(BAD_KEY) => (Kind::Access, check_key.as_str()),
        // llama.cpp refuses an image with 500.
        _ if matches!(status, 400 | 415 | 422) && says(ATTACHMENTS)
            || lower.contains("image input is not supported") =>
        {
            (Kind::Attachment, "Check the model's entry in models.json, or choose another model")
        }
        408 | 409 | 500.. => (Kind::Transient, "If this goes on, check the server or try later"),
        404 | 405 => (Kind::Rejected, "Check the model's id, and `baseUrl` in models.json"),
        _ => (Kind::Rejected, "Check the model's entry in models.json, or choose another model"),
    };
    let words = serde_json::from_str(body).map_or_else(|_| body.to_owned(), |json| message(&json));
    match subject.redactor.clean(&words).trim_end_matches('.') {
        "" => (kind, format!("{what}. {advice}")),
        words => (kind, format!("{what}: {words}. {advice}")),
    }
}

/// The sentence in an error, whichever of the usual shapes that has.
fn message(error: &Value) -> String {
    if let Some(text) = error.as_str() {
        return text.to_owned();
    }
    // OpenRouter keeps the words of the provider behind it in `raw`.
    let places = ["/0", "/metadata/raw", "/error", "/message", "/detail"];
    let inner = places.iter().find_map(|place| error.pointer(place).filter(|v| !v.is_null()));
    inner.map_or_else(|| error.to_string(), message)
}

fn implied_status(error: &Value) -> u16 {
    let error = error.get(0).unwrap_or(error);
    let error = error.get("error").unwrap_or(error);
    let labels = ["code", "status", "status_code", "type"].map(|field| error[field].to_string());
    let number = labels.iter().filter_map(|label| label.trim_matches('"').parse().ok());
    let labelled = |word: &str| labels.iter().any(|label| label.contains(word));
    let by_word = STATUS_WORDS.iter().filter(|(word, _)| labelled(word)).map(|(_, code)| *code);
    number.chain(by_word).find(|status| (400..600).contains(status)).unwrap_or(500)
}

/// How long the server asks to be left alone.
pub(crate) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok().map(str::trim);
    let number = |name, unit: f64| {
        let seconds = header(name)?.parse::<f64>().ok().filter(|n| *n >= 0.0)? * unit;
        Some(Duration::try_from_secs_f64(seconds).unwrap_or(LONGEST_WAIT))
    };
    let date = |name| httpdate::parse_http_date(header(name)?).ok();
    let until_date = || {
        // The server's own clock is the one that the date was meant for.
        let now = date("date").unwrap_or_else(|| SystemClock.now());
        Some(date("retry-after")?.duration_since(now).unwrap_or_default())
    };
    let wait = number("retry-after-ms", 1e-3).or(number("retry-after", 1.0)).or_else(until_date)?;
    Some(wait.min(LONGEST_WAIT))
}
