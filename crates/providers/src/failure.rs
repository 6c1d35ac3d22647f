//! The ways in which a request can fail, and the [`ModelError`] that each becomes.

use std::error::Error;
use std::io;

use posse_core::{ModelError, ModelErrorKind as Kind};
use serde_json::Value;

use crate::decoder::Unusable;
use crate::redact::Redactor;
use crate::server_error::ServerError;

/// A failed attempt. Its texts are the server's, and may hold a key.
pub(crate) enum Failure {
    /// The connection could not be made, or was lost.
    Transport(reqwest::Error),
    /// The server answered with an error status.
    Status(Box<ServerError>),
    /// The server redirected the request to this address.
    Redirect(String),
    /// An error in the body of a response whose status was 200.
    InStream(Value),
    /// The body is not an event stream.
    NoStream(String),
    /// An event that does not parse.
    MalformedEvent(serde_json::Error),
    /// The stream ended with no finish marker.
    Truncated,
    /// The stream said that it was over, but not why.
    NoFinishReason,
    /// The server sent more than a limit allows. The text describes what it sent.
    TooLarge(&'static str),
}

/// The facts about a request that are needed to explain its failure.
pub(crate) struct FailureContext<'a> {
    pub model: &'a str,
    pub address: &'a str,
    /// Where the key came from, if there is one.
    pub key_origin: Option<&'a str>,
    pub redactor: &'a Redactor,
    /// The output limit that the request asked for.
    pub output_limit: Option<u64>,
}

impl Failure {
    /// Classifies the failure, and describes it to the user with all secrets hidden.
    pub fn explain(self, context: &FailureContext<'_>) -> ModelError {
        let FailureContext { model, address, redactor, .. } = context;
        let free = match &self {
            Self::Transport(error) => error.is_connect(),
            other => matches!(other, Self::Redirect(_)),
        };
        let (kind, message) = match self {
            Self::Transport(error) => transport(error, context),
            Self::Status(report) => {
                let mut error = reported(&report, &format!("answered {}", report.status), context);
                // A reply that the server could not parse was still generated.
                error.free = error.kind != Kind::Unusable;
                return error;
            }
            Self::InStream(report) => {
                return reported(&ServerError::in_stream(&report), "failed mid-reply", context);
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
            Self::MalformedEvent(error) => (
                Kind::Transient,
                format!("sent an unreadable event: {}", redactor.clean(&error.to_string())),
            ),
            Self::Truncated => (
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

    /// Whether the bytes that could not be read may have been output of the model.
    pub fn may_hide_output(&self) -> bool {
        matches!(self, Self::NoStream(_) | Self::MalformedEvent(_) | Self::TooLarge(_))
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

fn transport(error: reqwest::Error, context: &FailureContext<'_>) -> (Kind, String) {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
    let root = causes.last().unwrap_or(&error);
    let (address, cause) = (context.address, context.redactor.clean(&root.to_string()));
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

fn reported(report: &ServerError, what: &str, context: &FailureContext<'_>) -> ModelError {
    let class = report.classify(context.output_limit);
    let advice = match (class.kind, context.key_origin) {
        (Kind::Access, Some(origin)) => format!("Check {origin}"),
        (Kind::Access, None) => "No key was sent: set `apiKey` in models.json".to_owned(),
        _ => class.advice.to_owned(),
    };
    let model = context.model;
    let message = match context.redactor.clean(&report.message()).trim_end_matches('.') {
        "" => format!("{model} {what}. {advice}"),
        words => format!("{model} {what}: {words}. {advice}"),
    };
    let mut error = ModelError::new(class.kind, message);
    error.retry_after = report.retry_after();
    error.accepted_output = class.accepted_output;
    error.is_unavailable = report.says_unavailable();
    error
}
