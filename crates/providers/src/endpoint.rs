//! A server's address and credentials, and the requests that go to it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use posse_core::{ModelError, ModelErrorKind, Progress};
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Response, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::CatalogError;
use crate::decoder::Decoder;
use crate::failure::{Failure, Subject};
use crate::host::Host;
use crate::rate_limits;
use crate::redact::Redactor;
use crate::secret::Secret;
use crate::server_error::ServerError;
use crate::sse::Events;

/// Limits on a body that is not a reply.
const MAX_BODY: usize = 64 << 10;
const BODY_TIME: Duration = Duration::from_secs(5);
/// How long a finished reply waits for the end of its body, which lets the connection be reused.
const LINGER: Duration = Duration::from_millis(100);
/// A part of a header or a path that is this long may be a token.
const TOKEN_LENGTH: usize = 16;

/// Lists the features in beta that a request uses, with commas between them.
pub(crate) const BETA_HEADER: &str = "anthropic-beta";

/// One request for a reply.
pub(crate) struct Post<'a> {
    pub url: &'a Url,
    pub body: Bytes,
    /// The headers of this request alone. One that the user has set is not replaced.
    pub headers: Vec<(&'a str, &'a str)>,
    /// The limit on the reply that the body names.
    pub output_limit: Option<u64>,
}

/// A key, and how the server wants it.
pub(crate) struct Credentials {
    pub key: Option<Secret>,
    pub scheme: Scheme,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scheme {
    Bearer,
    Anthropic,
    /// For gateways that speak Anthropic's protocol and read a bearer token.
    Both,
}

pub(crate) struct Endpoint {
    model: String,
    pub base: Url,
    key: Option<Secret>,
    scheme: Scheme,
    headers: Vec<(HeaderName, Secret)>,
    host: Arc<Host>,
    access: Mutex<Option<Arc<Access>>>,
}

/// What the first request works out for all, until the server refuses it.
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
        host: Arc<Host>,
    ) -> Result<Self, CatalogError> {
        let bad =
            |reason: &str| CatalogError::BadEntry { model: model.into(), reason: reason.into() };
        let base = web_address(base_url.ok_or_else(|| bad("its provider has no `baseUrl`"))?)
            .ok_or_else(|| bad("`baseUrl` must be a URL that starts with http:// or https://"))?;
        let header = |(name, value): (&String, &String)| {
            let name = name.parse().map_err(|_| bad("a name in `headers` is not a valid one"))?;
            Ok((name, Secret::parse(value, &host).map_err(|unset| unset.error(model))?))
        };
        let headers = headers.iter().map(header).collect::<Result<_, CatalogError>>()?;
        Ok(Self {
            model: model.to_owned(),
            base,
            key,
            scheme,
            headers,
            host,
            access: Mutex::default(),
        })
    }

    /// The variables that its key and headers come from, with their values.
    pub fn variables(&self) -> impl Iterator<Item = &(String, String)> {
        self.secrets().flat_map(|secret| &secret.variables)
    }

    fn secrets(&self) -> impl Iterator<Item = &Secret> {
        self.key.iter().chain(self.headers.iter().map(|(_, secret)| secret))
    }

    /// The base URL with `path` at its end, where the user may have put all or the start of it.
    pub fn url(&self, path: &str) -> Url {
        let base = self.base.path().trim_end_matches('/');
        let mut url = self.base.clone();
        let starts = path.rmatch_indices('/').filter(|(at, _)| *at > 0).map(|(at, _)| &path[..at]);
        let root = std::iter::once(path).chain(starts).find_map(|start| base.strip_suffix(start));
        url.set_path(&format!("{}{path}", root.unwrap_or(base)));
        url
    }

    /// Sends `post` and feeds the events of the answer to `decoder`, up to a finished reply.
    pub async fn stream(
        &self,
        post: Post<'_>,
        decoder: &mut impl Decoder,
        progress: &dyn Progress,
    ) -> Result<(), ModelError> {
        let access = self.access().await?;
        let headers = with_headers(access.headers.clone(), &post.headers);
        let request = access.client.post(post.url.clone()).headers(headers).body(post.body);
        let mut events = Events::default();
        let exchange = async {
            let response = request.send().await.map_err(Failure::Transport)?;
            if let Some(limits) = rate_limits::read(response.headers()) {
                progress.rate_limits(limits);
            }
            if !response.status().is_success() {
                return Err(refusal(response).await);
            }
            read_events(response, &mut events, decoder, progress).await
        };
        let Err(failure) = exchange.await else { return Ok(()) };
        let is_cut = matches!(failure, Failure::Cut | Failure::Transport(_));
        let may_have_output =
            decoder.has_output() || failure.may_hide_output() || is_cut && events.is_mid_event();
        let mut error = failure.explain(&Subject {
            model: &self.model,
            address: &self.base.origin().ascii_serialization(),
            key_origin: self.key.as_ref().map(Secret::origin),
            redactor: &access.redactor,
            output_limit: post.output_limit,
        });
        error.before_output = !may_have_output && error.kind != ModelErrorKind::Unusable;
        if error.kind == ModelErrorKind::Access {
            self.forget(&access).await;
        }
        Err(error)
    }

    /// A small JSON document from the same server, if it gives one promptly.
    pub async fn document<T: DeserializeOwned>(&self, url: Url) -> Option<T> {
        let access = self.access().await.ok()?;
        let request = access.client.get(url).headers(access.headers.clone()).timeout(BODY_TIME);
        serde_json::from_str(&short_body(request.send().await.ok()?).await).ok()
    }

    async fn access(&self) -> Result<Arc<Access>, ModelError> {
        let mut kept = self.access.lock().await;
        match &*kept {
            Some(access) => Ok(access.clone()),
            None => Ok(kept.insert(Arc::new(self.resolve().await?)).clone()),
        }
    }

    /// Makes the next request work its credentials out again, unless another has done so already.
    async fn forget(&self, refused: &Arc<Access>) {
        let mut kept = self.access.lock().await;
        if kept.take_if(|access| Arc::ptr_eq(access, refused)).is_some() {
            for secret in self.secrets() {
                secret.forget(&self.host).await;
            }
        }
    }

    async fn resolve(&self) -> Result<Access, ModelError> {
        let error =
            |kind, reason| ModelError::new(kind, format!("{}: {reason}", self.model)).free();
        let mut redactor = self.redactor();
        let mut headers = HeaderMap::new();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));

        let mut places = Vec::new();
        if self.scheme != Scheme::Anthropic {
            places.push((header::AUTHORIZATION, "Bearer "));
        }
        if self.scheme != Scheme::Bearer {
            places.push((HeaderName::from_static("x-api-key"), ""));
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        let keys = self.key.iter().flat_map(|key| {
            places.iter().map(move |(name, prefix)| (name, *prefix, key, key.origin().to_owned()))
        });
        let others = self.headers.iter().map(|(name, secret)| {
            (name, "", secret, format!("the header `{name}` in models.json"))
        });
        for (name, prefix, secret, what) in keys.chain(others).collect::<Vec<_>>() {
            let text = secret.value(&self.host).await.map_err(|reason| {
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
            // A server echoes the token of `Bearer TOKEN` by itself.
            redactor.hide(text.split_once(' ').map_or("", |(_, token)| token));
        }
        let client = self.host.client(&self.base).await;
        let client = client.map_err(|reason| error(ModelErrorKind::Rejected, reason))?.clone();
        Ok(Access { client, headers, redactor })
    }

    /// Hides what variables gave, and each part of the URL that may be a key.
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
        url.query_pairs().for_each(|(_, decoded)| redactor.hide(&decoded));
        redactor
    }
}

pub(crate) fn web_address(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

fn with_headers(mut headers: HeaderMap, more: &[(&str, &str)]) -> HeaderMap {
    for &(name, value) in more {
        let value = match headers.get(name).map(HeaderValue::as_bytes) {
            None => value.as_bytes().to_vec(),
            Some(betas) if name == BETA_HEADER => [betas, b",", value.as_bytes()].concat(),
            Some(_) => continue,
        };
        if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) {
            headers.insert(name, value);
        }
    }
    headers
}

/// One check of a whole event is quicker than the parser's own of each key and string.
pub(crate) fn as_text(data: &[u8]) -> Result<&str, Failure> {
    if posse_core::text::has_too_many_values(data) {
        return Err(Failure::TooLarge("an event of over 200,000 values"));
    }
    str::from_utf8(data).map_err(|error| Failure::Garbled(serde::de::Error::custom(error)))
}

async fn refusal(response: Response) -> Failure {
    let (status, headers) = (response.status(), response.headers());
    let target = headers.get(header::LOCATION).and_then(|target| target.to_str().ok());
    if let Some(target) = target.filter(|_| status.is_redirection()) {
        return Failure::Redirect(target.split('?').next().unwrap_or_default().to_owned());
    }
    let headers = headers.clone();
    let body = short_body(response).await;
    Failure::Status(Box::new(ServerError::new(status.as_u16(), headers, body)))
}

/// As much of the body as comes within the limits.
async fn short_body(mut response: Response) -> String {
    let mut body = Vec::new();
    let read = async {
        while body.len() < MAX_BODY
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
    };
    let _ = timeout(BODY_TIME, read).await;
    String::from_utf8_lossy(&body).into_owned()
}

async fn read_events(
    mut response: Response,
    events: &mut Events,
    decoder: &mut impl Decoder,
    progress: &dyn Progress,
) -> Result<(), Failure> {
    let mut last = None;
    let mut each = |data: &[u8]| {
        let flow = decoder.event(as_text(data)?)?;
        last = Some(flow);
        Ok(flow)
    };
    let broken = loop {
        match response.chunk().await {
            Ok(Some(chunk)) if events.feed(&chunk, &mut each)?.is_continue() => {
                if events.take_comment() {
                    progress.alive();
                }
            }
            Ok(Some(_)) => {
                let drain = async { while let Ok(Some(_)) = response.chunk().await {} };
                let _ = timeout(LINGER, drain).await;
                break None;
            }
            Ok(None) => match events.finish(&mut each) {
                // A last event that does not parse was cut short.
                Ok(_) | Err(Failure::Garbled(_)) => break None,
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
    Err(match (report.filter(|report| report.get("choices").is_none()), broken) {
        (Some(report), _) if stray.contains("error") => Failure::InStream(report),
        (_, Some(error)) => Failure::Transport(error),
        _ if last.is_some_and(|flow| flow.is_break()) => Failure::NoFinishReason,
        _ if last.is_some() || "data:".starts_with(stray.trim()) => Failure::Cut,
        _ => Failure::NoStream(stray.into_owned()),
    })
}
