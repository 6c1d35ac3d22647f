//! Sends rmcp's OAuth requests with posse's client, which knows the user's proxy and certificates.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::Response;
use reqwest::Url;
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
struct Client(Arc<ReadVariable>);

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
