//! Sends rmcp's OAuth requests with posse's client, which knows the user's proxy and certificates.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::Response;
use reqwest::header::{ACCEPT, CONTENT_TYPE, WWW_AUTHENTICATE};
use reqwest::{StatusCode, Url};
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRequest,
};

use crate::connect::ReadVariable;

const TIME_LIMIT: Duration = Duration::from_secs(30);
const MAX_BODY_BYTES: usize = 1 << 20;

pub(super) async fn manager(
    resource: &str,
    variable: Arc<ReadVariable>,
) -> Result<AuthorizationManager, AuthError> {
    AuthorizationManager::new_with_oauth_http_client(resource, Arc::new(Client(variable))).await
}

/// The `WWW-Authenticate` header with which the server refuses a request that has no token. rmcp
/// asks only with a GET, which a server need not support.
pub(super) async fn challenge(address: &Url, variable: Arc<ReadVariable>) -> Option<String> {
    let client = posse_providers::http_client(address, move |name| variable(name)).await.ok()?;
    let request = client
        .post(address.clone())
        .header(CONTENT_TYPE, "application/json")
        .header(ACCEPT, "application/json, text/event-stream")
        .body(r#"{"jsonrpc":"2.0","id":0,"method":"tools/list"}"#)
        .timeout(TIME_LIMIT);
    // The discovery that follows reports a server that cannot be reached.
    let answer = request.send().await.ok()?;
    let headers = answer.headers().get_all(WWW_AUTHENTICATE);
    let challenges: Vec<_> = headers.iter().filter_map(|header| header.to_str().ok()).collect();
    let is_challenge = answer.status() == StatusCode::UNAUTHORIZED && !challenges.is_empty();
    is_challenge.then(|| challenges.join(", "))
}

/// Refuses an address on whose way others could read a token.
pub(super) fn check_is_private(url: &Url) -> Result<(), String> {
    let host = url.host_str().unwrap_or_default();
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    let is_local = host == "localhost" || address.is_ok_and(|address| address.is_loopback());
    match url.scheme() {
        "https" => Ok(()),
        "http" if is_local => Ok(()),
        scheme => Err(format!("a login needs https, but `{host}` is reached over {scheme}")),
    }
}

/// It follows no redirect. For discovery, rmcp follows the safe ones itself.
#[derive(Clone)]
pub(super) struct Client(pub Arc<ReadVariable>);

impl OAuthHttpClient for Client {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        let variable = self.0.clone();
        Box::pin(async move {
            let mut request = reqwest::Request::try_from(request.request)?;
            *request.timeout_mut() = Some(TIME_LIMIT);
            check_is_private(request.url())?;
            let client =
                posse_providers::http_client(request.url(), move |name| variable(name)).await?;
            let mut answer = client.execute(request).await?;
            let mut response = Response::new(Vec::new());
            *response.status_mut() = answer.status();
            *response.headers_mut() = answer.headers().clone();
            while let Some(chunk) = answer.chunk().await? {
                response.body_mut().extend_from_slice(&chunk);
                if response.body().len() > MAX_BODY_BYTES {
                    return Err("the answer is larger than 1 MiB".into());
                }
            }
            Ok(response)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_https_and_this_machine_may_get_a_token() {
        let is_private = |url: &str| check_is_private(&url.parse().unwrap()).is_ok();
        assert_eq!(
            ["https://a.example", "http://localhost:1", "http://[::1]"].map(is_private),
            [true; 3]
        );
        assert_eq!(
            ["http://a.example", "http://localhost.example", "file:///a"].map(is_private),
            [false; 3]
        );
    }
}
