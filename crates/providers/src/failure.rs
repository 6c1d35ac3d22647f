//! What can go wrong with a request, and what the turn loop and the user should make of it.

use std::error::Error;
use std::io;

use posse_core::{ModelError, ModelErrorKind as Kind};
use serde_json::Value;

use crate::decoder::Unusable;
use crate::redact::Redactor;
use crate::server_error::ServerError;

/// A failed attempt. Its texts are the server's, and may hold a key.
pub(crate) enum Failure {
    Transport(reqwest::Error),
    Status(Box<ServerError>),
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
    /// The limit on the reply that the request named.
    pub output_limit: Option<u64>,
}

impl Failure {
    pub fn explain(self, subject: &Subject<'_>) -> ModelError {
        let Subject { model, address, redactor, .. } = subject;
        let free = match &self {
            Self::Transport(error) => error.is_connect(),
            other => matches!(other, Self::Redirect(_)),
        };
        let (kind, message) = match self {
            Self::Transport(error) => transport(error, subject),
            Self::Status(report) => {
                let mut error = reported(&report, &format!("answered {}", report.status), subject);
                // A reply that the server could not parse was still generated.
                error.free = error.kind != Kind::Unusable;
                return error;
            }
            Self::InStream(report) => {
                return reported(&ServerError::in_stream(&report), "failed mid-reply", subject);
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
            Self::Cut => (
                Kind::Transient,
                "ended its stream before the reply was whole. If this goes on, check the server \
                 and any proxy"
                    .into(),
            ),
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
        error.free = free;
        error
    }

    /// Whether what could not be read may have been the model's output.
    pub fn may_hide_output(&self) -> bool {
        matches!(self, Self::NoStream(_) | Self::Garbled(_) | Self::TooLarge(_))
    }
}

impl Unusable {
    pub fn explain(self, model: &str) -> ModelError {
        let what = match self {
            Self::UnknownStop(reason) => format!(
                "ended its reply for the reason `{}`. If this goes on, choose another model",
                posse_core::text::one_line(&reason, 100)
            ),
            Self::CallAsText => "wrote a tool call as text. If this goes on, check the server's \
                                 chat template and tool parser, or choose another model"
                .to_owned(),
            Self::OnlyReasoning => {
                "wrote reasoning and no answer. If this goes on, choose another model".to_owned()
            }
        };
        ModelError::new(Kind::Unusable, format!("{model} {what}"))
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
    let advice = match root.downcast_ref().map(io::Error::kind) {
        Some(io::ErrorKind::ConnectionRefused) => "Check that the server is running there",
        _ if cause.contains("certificate") => {
            "If the server has a private CA, name its file in SSL_CERT_FILE"
        }
        _ if cause.contains("InvalidContentType") => {
            "It does not speak TLS: try http:// in `baseUrl` in models.json"
        }
        _ => "Check the address and the network",
    };
    (Kind::Unreachable, format!("cannot be reached at {address}: {cause}. {advice}"))
}

fn reported(report: &ServerError, what: &str, subject: &Subject<'_>) -> ModelError {
    let class = report.class(subject.output_limit);
    let advice = match (class.kind, subject.key_origin) {
        (Kind::Access, Some(origin)) => format!("Check {origin}"),
        (Kind::Access, None) => "No key was sent: set `apiKey` in models.json".to_owned(),
        _ => class.advice.to_owned(),
    };
    let model = subject.model;
    let message = match subject.redactor.clean(&report.words()).trim_end_matches('.') {
        "" => format!("{model} {what}. {advice}"),
        words => format!("{model} {what}: {words}. {advice}"),
    };
    let mut error = ModelError::new(class.kind, message);
    error.retry_after = report.retry_after();
    error.accepted_output = class.accepted_output;
    error.is_unavailable = report.says_unavailable();
    error
}
