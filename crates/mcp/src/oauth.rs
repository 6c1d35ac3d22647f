//! OAuth for servers over HTTP. rmcp speaks the protocol, and this module gives it posse's HTTP
//! client, a file for the tokens, and a way to hear from the browser.

mod http;
mod login;
mod redirect;
mod refresh;
mod store;

use std::sync::Arc;

use posse_config::{Home, McpServer};
use posse_core::text::{one_line, shell_word};
use reqwest::{StatusCode, Url};
use rmcp::transport::DynamicTransportError;
use rmcp::transport::auth::{AuthError, AuthorizationManager, OAuthClientConfig};
use rmcp::transport::streamable_http_client::{AuthRequiredError, InsufficientScopeError};

pub use self::login::{Login, log_out};
use self::refresh::RefreshClient;
pub(crate) use self::refresh::Refreshes;
use self::store::LoginStore;
use crate::connect::{ReadVariable, root_cause};

/// What supplies and refreshes the tokens for the server at `address`, if the user has logged in.
pub(crate) async fn saved_login(
    home: &Home,
    address: &Url,
    variable: Arc<ReadVariable>,
    refreshes: Refreshes,
) -> Result<Option<AuthorizationManager>, AuthError> {
    let store = LoginStore::new(home, address);
    let Some(login) = store.read().await? else { return Ok(None) };
    // There is no second discovery, so a refresh token goes only to the endpoint that issued it.
    let sender = Arc::new(RefreshClient {
        http: http::Client(variable),
        store: store.clone(),
        client_id: login.credentials.client_id.clone(),
        refreshes,
    });
    let mut manager =
        AuthorizationManager::new_with_oauth_http_client(login.resource.as_str(), sender).await?;
    manager.set_metadata(login.metadata);
    let mut client = OAuthClientConfig::new(login.credentials.client_id, address.as_str());
    client.client_secret = login.client_secret;
    manager.configure_client(client)?;
    manager.set_credential_store(store);
    Ok(Some(manager))
}

/// Says what is wrong and what the user can do, if `error` is about the login to `server`.
pub(crate) fn advice(
    error: &DynamicTransportError,
    name: &str,
    server: &McpServer,
) -> Option<String> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let word = if is_plain { name.to_owned() } else { shell_word(name) };
    let command = format!("`posse mcp login {word}`");
    let first: &(dyn std::error::Error + 'static) = &*error.error;
    std::iter::successors(Some(first), |error| error.source()).find_map(|error| {
        if let Some(AuthError::TokenRefreshFailed(_)) = error.downcast_ref() {
            return Some(format!("{}. If that goes on, run {command}", root_cause(error)));
        }
        if !is_refusal(error) {
            return None;
        }
        let missing_scope = error
            .downcast_ref::<InsufficientScopeError>()
            .and_then(|error| error.required_scope.as_deref());
        Some(if server.has_authorization_header() {
            format!("it refuses its `Authorization` header. Correct that, or remove it and run {command}")
        } else if let Some(scope) = missing_scope {
            let scope = one_line(scope, 500);
            format!(
                "it needs the scope `{scope}`. Add that to its `oauth.scopes`, which must name every scope that you need, and run {command}"
            )
        } else {
            format!("it needs a login. Run {command}")
        })
    })
}

/// Whether `error` means that the server wants a login, or one with more rights.
fn is_refusal(error: &(dyn std::error::Error + 'static)) -> bool {
    let status = error.downcast_ref::<reqwest::Error>().and_then(reqwest::Error::status);
    error.is::<AuthRequiredError>()
        || error.is::<InsufficientScopeError>()
        || status == Some(StatusCode::UNAUTHORIZED)
        // rmcp has no type for a 401 that lacks its challenge.
        || error.to_string().contains("HTTP 401")
}
