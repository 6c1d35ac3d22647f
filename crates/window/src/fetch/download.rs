//! Gets the bytes of a page from one host.

use std::error::Error;

use posse_core::{AgentId, is_loopback, text};
use reqwest::header::{ACCEPT, ACCEPT_ENCODING, HeaderMap, LOCATION};
use reqwest::{Client, Response, StatusCode};
use tokio::sync::OnceCell;
use url::Url;

use crate::Options;

/// The most bytes of a body that are read, both before and after it is decompressed.
pub(super) const MAX_BYTES: usize = 5 << 20;
const MAX_REDIRECTS: usize = 10;
/// Some documentation sites serve Markdown to a client that prefers it.
const ACCEPTED_TYPES: &str = "text/markdown, text/html;q=0.9, */*;q=0.8";

/// A server's last answer, after any redirects.
pub(super) struct Download {
    pub url: Url,
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// The body as it was sent. It is longer than [`MAX_BYTES`] only if its end is missing.
    pub body: Vec<u8>,
}

/// A client for each scheme, which is built on first use.
#[derive(Default)]
pub(super) struct Clients {
    plain: OnceCell<Client>,
    secure: OnceCell<Client>,
}

impl Clients {
    /// Downloads `url`. A redirect to another host is an error that names the new address, so that
    /// the call which follows it passes the gate.
    pub async fn download(
        &self,
        options: &Options,
        agent: AgentId,
        url: &Url,
    ) -> Result<Download, String> {
        let mut url = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let request = self.client(options, agent, &url).await?.get(url.clone());
            let request = request.header(ACCEPT, ACCEPTED_TYPES).header(ACCEPT_ENCODING, "gzip");
            let mut response = request.send().await.map_err(|error| failure(&url, &error))?;
            let Some(next) = redirect(&url, &response)? else {
                let body = read_body(&mut response).await.map_err(|error| failure(&url, &error))?;
                let headers = std::mem::take(response.headers_mut());
                return Ok(Download { url, status: response.status(), headers, body });
            };
            if !is_same_server(&url, &next) {
                return Err(format!(
                    "{url} redirects to another server. To follow, fetch {}",
                    text::head(next.as_str(), 4000)
                ));
            }
            url = next;
        }
        Err(format!("Gave up after {MAX_REDIRECTS} redirects, of which the last led to {url}"))
    }

    async fn client(&self, options: &Options, agent: AgentId, url: &Url) -> Result<Client, String> {
        // As in a browser tab, `localhost` is first that of the agent's sandbox.
        if url.host_str().is_some_and(is_loopback)
            && let Some(proxy) = options.processes.localhost_proxy(agent)
        {
            return posse_providers::http_client_through(url, proxy).await;
        }
        let client = if url.scheme() == "http" { &self.plain } else { &self.secure };
        let variable = options.variable.clone();
        let build = || posse_providers::http_client(url, move |name| variable(name));
        client.get_or_try_init(build).await.cloned()
    }
}

/// The address that `response` redirects to, if it is a redirect.
fn redirect(from: &Url, response: &Response) -> Result<Option<Url>, String> {
    let is_redirect = response.status().is_redirection();
    let Some(location) = response.headers().get(LOCATION).filter(|_| is_redirect) else {
        return Ok(None);
    };
    let location = String::from_utf8_lossy(location.as_bytes());
    match from.join(&location) {
        Ok(next) if matches!(next.scheme(), "http" | "https") => Ok(Some(next)),
        _ => Err(format!(
            "{from} redirects to `{}`, which is no http or https address.",
            text::one_line(&location, 200)
        )),
    }
}

/// Whether the approval of `from` covers `to`. It covers the usual step from http up to https, and
/// no other change of scheme or port.
fn is_same_server(from: &Url, to: &Url) -> bool {
    let has_usual_ports = from.port().is_none() && to.port().is_none();
    let is_upgrade = from.host() == to.host() && has_usual_ports && to.scheme() == "https";
    from.origin() == to.origin() || is_upgrade
}

async fn read_body(response: &mut Response) -> reqwest::Result<Vec<u8>> {
    let mut body = Vec::new();
    while body.len() <= MAX_BYTES
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// Only the innermost cause says what happened, such as a refused connection or a bad certificate.
fn failure(url: &Url, error: &reqwest::Error) -> String {
    let mut cause: &dyn Error = error;
    while let Some(inner) = cause.source() {
        cause = inner;
    }
    format!("{url} could not be fetched: {cause}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirect_is_followed_only_on_the_same_server_or_up_to_https() {
        for (from, to, is_followed) in [
            ("https://a.test/x", "https://A.test:443/y", true),
            ("http://a.test", "https://a.test", true),
            ("https://a.test", "http://a.test", false),
            ("http://a.test", "https://a.test:8443", false),
            ("http://a.test:8080", "https://a.test", false),
            ("https://a.test", "https://www.a.test", false),
            ("https://a.test", "https://a.test@b.test", false),
        ] {
            let is_same = is_same_server(&from.parse().unwrap(), &to.parse().unwrap());
            assert_eq!(is_same, is_followed, "{from} to {to}");
        }
    }
}
