//! A server's address and credentials, and the requests that go to it.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use posse_core::time_limit::timeout_awake;
use posse_core::{ModelError, ModelErrorKind, Progress};
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Response, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::CatalogError;
use crate::batches::Batches;
use crate::body::Payload;
use crate::decoder::Decoder;
use crate::environment::Environment;
use crate::failure::{Failure, FailureContext};
use crate::rate_limits;
use crate::redact::Redactor;
use crate::secret::Secret;
use crate::server_error::ServerError;
use crate::sse::EventParser;

/// Limits on a body that is not a reply.
const MAX_BODY: usize = 64 << 10;
const BODY_TIME: Duration = Duration::from_secs(5);
/// How long a finished reply waits for the end of its body, which lets the connection be reused.
const LINGER: Duration = Duration::from_millis(100);
/// A segment of the URL's path that is at least this long may be a token, and is hidden in
/// messages.
const TOKEN_LENGTH: usize = 16;

/// Lists the features in beta that a request uses, with commas between them.
pub(crate) const BETA_HEADER: &str = "anthropic-beta";

/// One request for a reply.
pub(crate) struct HttpRequest<'a> {
    pub url: &'a Url,
    pub body: Payload,
    /// The headers of this request alone. They do not replace a header that the user has set.
    pub headers: Vec<(&'a str, &'a str)>,
    /// The output limit that the body asks for.
    pub output_limit: Option<u64>,
}

/// A key, and how the server wants to receive it.
pub(crate) struct Credentials {
    pub key: Option<Secret>,
    pub scheme: AuthScheme,
}

/// Which headers carry the key.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum AuthScheme {
    /// `Authorization: Bearer`.
    Bearer,
    /// `x-api-key`, together with `anthropic-version`.
    Anthropic,
    /// For gateways that speak Anthropic's protocol and read a bearer token.
    Both,
}

/// The server of one model.
pub(crate) struct Endpoint {
    /// The model's full id, for error messages.
    model: String,
    pub base: Url,
    key: Option<Secret>,
    scheme: AuthScheme,
    headers: Vec<(HeaderName, Secret)>,
    environment: Arc<Environment>,
    access: Mutex<Option<Arc<Access>>>,
}

/// The client and the resolved headers. The first request makes them, and later requests reuse them
/// until the server refuses the key.
struct Access {
    client: Client,
    headers: HeaderMap,
    redactor: Redactor,
}

impl Endpoint {
    pub fn new(
        model: &str,
        base_url: Option<&str>,
        Credentials { key, scheme }: Credentials,
        headers: &BTreeMap<String, String>,
        environment: Arc<Environment>,
    ) -> Result<Self, CatalogError> {
        let bad =
            |reason: &str| CatalogError::BadEntry { model: model.into(), reason: reason.into() };
        let base = web_address(base_url.ok_or_else(|| bad("its provider has no `baseUrl`"))?)
            .ok_or_else(|| bad("`baseUrl` must be a URL that starts with http:// or https://"))?;
        let header = |(name, value): (&String, &String)| {
            let name = name.parse().map_err(|_| bad("a name in `headers` is not a valid one"))?;
            Ok((name, Secret::parse(value, &environment).map_err(|unset| unset.error(model))?))
        };
        let headers = headers.iter().map(header).collect::<Result<_, CatalogError>>()?;
        Ok(Self {
            model: model.to_owned(),
            base,
            key,
            scheme,
            headers,
            environment,
            access: Mutex::default(),
        })
    }

    /// The variables that the key and the headers come from, with their values.
    pub fn variables(&self) -> impl Iterator<Item = &(String, String)> {
        self.secrets().flat_map(|secret| &secret.variables)
    }

    fn secrets(&self) -> impl Iterator<Item = &Secret> {
        self.key.iter().chain(self.headers.iter().map(|(_, secret)| secret))
    }

    /// The base URL with `path` at its end. The user may already have written all of `path`, or its
    /// first segments, in the base URL; they are not repeated.
    pub fn url(&self, path: &str) -> Url {
        let base = self.base.path().trim_end_matches('/');
        let mut url = self.base.clone();
        let starts = path.rmatch_indices('/').filter(|(at, _)| *at > 0).map(|(at, _)| &path[..at]);
        let root = std::iter::once(path).chain(starts).find_map(|start| base.strip_suffix(start));
        url.set_path(&format!("{}{path}", root.unwrap_or(base)));
        url
    }

    /// Sends `http_request` and feeds the events of the answer to `decoder`, up to a finished
    /// reply.
    pub async fn stream(
        &self,
        http_request: HttpRequest<'_>,
        decoder: &mut impl Decoder,
        progress: &dyn Progress,
    ) -> Result<(), ModelError> {
        let access = self.access().await?;
        let headers = with_headers(access.headers.clone(), &http_request.headers);
        let body = reqwest::Body::wrap(http_request.body);
        let request = access.client.post(http_request.url.clone()).headers(headers).body(body);
        let mut events = EventParser::default();
        let exchange = async {
            let response = request.send().await.map_err(Failure::Transport)?;
            if let Some(limits) = rate_limits::read(response.headers()) {
                progress.rate_limits(limits);
            }
            if !response.status().is_success() {
                return Err(read_failure(response).await);
            }
            read_events(response, &mut events, decoder, progress).await
        };
        let Err(failure) = exchange.await else { return Ok(()) };
        let is_cut = matches!(failure, Failure::Truncated | Failure::Transport(_));
        let may_have_output =
            decoder.has_output() || failure.may_hide_output() || (is_cut && events.is_mid_event());
        let mut error = failure.explain(&FailureContext {
            model: &self.model,
            address: &self.base.origin().ascii_serialization(),
            key_origin: self.key.as_ref().map(Secret::origin),
            redactor: &access.redactor,
            output_limit: http_request.output_limit,
        });
        error.before_output = !may_have_output && error.kind != ModelErrorKind::Unusable;
        if error.kind == ModelErrorKind::Access {
            self.forget(&access).await;
        }
        Err(error)
    }

    /// Fetches a small JSON document from the same server. `None` if that fails or takes too long.
    pub async fn document<T: DeserializeOwned>(&self, url: Url) -> Option<T> {
        let model = &self.model;
        let access = self.access().await.ok()?;
        let request = access.client.get(url).headers(access.headers.clone()).timeout(BODY_TIME);
        let response = match request.send().await {
            Ok(response) => response,
            Err(error) => {
                // The URL may hold a key.
                let error = error.without_url();
                tracing::debug!(model, %error, "a document could not be fetched from the server");
                return None;
            }
        };
        let status = response.status();
        let document = serde_json::from_str(&short_body(response).await).ok();
        if document.is_none() {
            // The parser's error is left out, because it may quote a key that the server echoed.
            tracing::debug!(model, %status, "the server did not send the expected document");
        }
        document
    }

    async fn access(&self) -> Result<Arc<Access>, ModelError> {
        let mut kept = self.access.lock().await;
        match &*kept {
            Some(access) => Ok(access.clone()),
            None => Ok(kept.insert(Arc::new(self.resolve().await?)).clone()),
        }
    }

    /// Makes the next request resolve the credentials again, unless another request has already
    /// replaced the `refused` ones.
    async fn forget(&self, refused: &Arc<Access>) {
        let mut kept = self.access.lock().await;
        if kept.take_if(|access| Arc::ptr_eq(access, refused)).is_some() {
            for secret in self.secrets() {
                secret.forget(&self.environment).await;
            }
        }
    }

    /// Builds the headers and the client. This runs any commands that print keys.
    async fn resolve(&self) -> Result<Access, ModelError> {
        let error =
            |kind, reason| ModelError::new(kind, format!("{}: {reason}", self.model)).free();
        let mut redactor = self.redactor();
        let mut headers = HeaderMap::new();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));

        let mut key_headers = Vec::new();
        if self.scheme != AuthScheme::Anthropic {
            key_headers.push((header::AUTHORIZATION, "Bearer "));
        }
        if self.scheme != AuthScheme::Bearer {
            key_headers.push((HeaderName::from_static("x-api-key"), ""));
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        // Each item is a header's name, the prefix of its value, its secret, and its name in
        // errors.
        let mut wanted = Vec::new();
        if let Some(key) = &self.key {
            for (name, prefix) in &key_headers {
                wanted.push((name, *prefix, key, key.origin().to_owned()));
            }
        }
        for (name, secret) in &self.headers {
            wanted.push((name, "", secret, format!("the header `{name}` in models.json")));
        }
        for (name, prefix, secret, what) in wanted {
            let text = secret.value(&self.environment).await.map_err(|reason| {
                let reason = format!("the command of {what} {reason}. Try it in a shell");
                error(ModelErrorKind::Access, reason)
            })?;
            let mut value = HeaderValue::try_from(format!("{prefix}{text}")).map_err(|_| {
                error(
                    ModelErrorKind::Access,
                    format!("{what} holds a control character; remove it"),
                )
            })?;
            value.set_sensitive(true);
            headers.insert(name, value);
            redactor.hide(&text);
            // A server may echo only the token of `Bearer TOKEN`.
            redactor.hide(text.split_once(' ').map_or("", |(_, token)| token));
        }
        let client = self.environment.client(&self.base).await;
        let client = client.map_err(|reason| error(ModelErrorKind::Rejected, reason))?.clone();
        Ok(Access { client, headers, redactor })
    }

    /// Makes a redactor that hides the values of variables, and each part of the URL that may be a
    /// key.
    fn redactor(&self) -> Redactor {
        let mut redactor = Redactor::default();
        let url = &self.base;
        let pairs = url.query().unwrap_or_default().split('&');
        let encoded = pairs.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
        let tokens = url.path().split('/').filter(|part| part.len() >= TOKEN_LENGTH);
        let variables = self.variables().map(|(_, value)| value.as_str());
        for secret in encoded.chain(tokens).chain(variables).chain(url.password()) {
            redactor.hide(secret);
        }
        redactor.hide(url.username());
        for (_, decoded) in url.query_pairs() {
            redactor.hide(&decoded);
        }
        redactor
    }
}

/// Parses `text` as an http or https URL.
pub(crate) fn web_address(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// Adds `more` to `headers`. A header that is already set stays, except that betas are appended.
fn with_headers(mut headers: HeaderMap, more: &[(&str, &str)]) -> HeaderMap {
    for &(name, value) in more {
        let value = match headers.get(name).map(HeaderValue::as_bytes) {
            None => value.as_bytes().to_vec(),
            Some(betas) if name == BETA_HEADER => [betas, b",", value.as_bytes()].concat(),
            Some(_) => continue,
        };
        match (HeaderName::try_from(name), HeaderValue::try_from(value)) {
            (Ok(name), Ok(value)) => {
                headers.insert(name, value);
            }
            _ => tracing::warn!(
                "a header is not sent, because it is invalid; check `compat.cacheKeyHeader`"
            ),
        }
    }
    headers
}

/// Checks that an event is UTF-8 and not too large. One check of the whole event is faster than the
/// parser's own check of each key and string.
pub(crate) fn event_text(data: &[u8]) -> Result<&str, Failure> {
    if posse_core::text::has_too_many_values(data) {
        return Err(Failure::TooLarge("an event of over 200,000 values"));
    }
    str::from_utf8(data).map_err(|error| Failure::MalformedEvent(serde::de::Error::custom(error)))
}

/// Reads a response whose status is not a success.
async fn read_failure(response: Response) -> Failure {
    let (status, headers) = (response.status(), response.headers());
    let target = headers.get(header::LOCATION).and_then(|target| target.to_str().ok());
    if let Some(target) = target.filter(|_| status.is_redirection()) {
        return Failure::Redirect(target.split('?').next().unwrap_or_default().to_owned());
    }
    let headers = headers.clone();
    let body = short_body(response).await;
    Failure::Status(Box::new(ServerError::new(status.as_u16(), headers, body)))
}

/// Reads as much of the body as arrives within [`MAX_BODY`] and [`BODY_TIME`].
async fn short_body(mut response: Response) -> String {
    let mut body = Vec::new();
    let read = async {
        while body.len() < MAX_BODY
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
    };
    if timeout_awake(BODY_TIME, read).await.is_err() {
        tracing::debug!("a response's body did not end in time, so only its start is used");
    }
    String::from_utf8_lossy(&body).into_owned()
}

/// Feeds the response's events to `decoder`. Fails unless they make a finished reply.
async fn read_events(
    response: Response,
    events: &mut EventParser,
    decoder: &mut impl Decoder,
    progress: &dyn Progress,
) -> Result<(), Failure> {
    let mut last_flow = None;
    let mut each = |data: &[u8]| {
        let flow = decoder.event(event_text(data)?)?;
        last_flow = Some(flow);
        Ok(flow)
    };
    let mut body = Batches::of(response);
    let transport_error = loop {
        match body.next().await {
            Ok(Some(chunk)) => {
                if events.feed(&chunk, &mut each)?.is_break() {
                    // Reading the body to its end lets the connection be reused.
                    let drain = async { while let Ok(Some(_)) = body.next().await {} };
                    let _ = timeout(LINGER, drain).await;
                    break None;
                }
                if events.take_comment() {
                    progress.alive();
                }
            }
            Ok(None) => match events.finish(&mut each) {
                // A last event that does not parse was cut short.
                Ok(_) | Err(Failure::MalformedEvent(_)) => break None,
                Err(failure) => return Err(failure),
            },
            Err(error) => break Some(error),
        }
    };
    if decoder.is_finished() {
        return Ok(());
    }
    // Some servers report a failure as bare JSON, or in a field named `error`.
    let stray = String::from_utf8_lossy(&events.stray);
    let report = serde_json::from_str::<Value>(stray.trim_start_matches("error:")).ok();
    if let Some(report) = report
        && report.get("choices").is_none()
        && stray.contains("error")
    {
        return Err(Failure::InStream(report));
    }
    if let Some(error) = transport_error {
        return Err(Failure::Transport(error));
    }
    Err(match last_flow {
        Some(ControlFlow::Break(())) => Failure::NoFinishReason,
        Some(ControlFlow::Continue(())) => Failure::Truncated,
        // The stream ended before the first `data:` was complete.
        None if "data:".starts_with(stray.trim()) => Failure::Truncated,
        None => Failure::NoStream(stray.into_owned()),
    })
}
