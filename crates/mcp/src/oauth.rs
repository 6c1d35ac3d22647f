//! OAuth for servers over HTTP. rmcp speaks the protocol, and this module gives it posse's HTTP
//! client, a file for the tokens, and a way to hear from the browser.

mod http;
mod login;
mod redirect;
mod store;

use std::sync::Arc;

use posse_config::Home;
use posse_core::text::shell_word;
use reqwest::{StatusCode, Url};
use rmcp::transport::DynamicTransportError;
use rmcp::transport::auth::{AuthError, AuthorizationManager, OAuthClientConfig};
use rmcp::transport::streamable_http_client::{AuthRequiredError, InsufficientScopeError};

pub use self::login::{Login, log_out};
use self::store::LoginStore;
use crate::connect::ReadVariable;

/// What supplies and refreshes the tokens for the server at `address`, if the user has logged in.
pub(crate) async fn saved_login(
    home: &Home,
    address: &Url,
    variable: Arc<ReadVariable>,
) -> Result<Option<AuthorizationManager>, AuthError> {
    let store = LoginStore::new(home, address);
    let Some(login) = store.read().await? else { return Ok(None) };
    // There is no second discovery, so a refresh token goes only to the endpoint that issued it.
    let mut manager = http::manager(&login.resource, variable).await?;
    manager.set_metadata(login.metadata);
    let mut client = OAuthClientConfig::new(login.credentials.client_id, address.as_str());
    client.client_secret = login.client_secret;
    manager.configure_client(client)?;
    manager.set_credential_store(store);
    Ok(Some(manager))
}

/// Whether `error` means that the server wants a login, or one with more rights.
pub(crate) fn needs_login(error: &DynamicTransportError) -> bool {
    let first: &(dyn std::error::Error + 'static) = &*error.error;
    std::iter::successors(Some(first), |error| error.source()).any(|error| {
        let status = error.downcast_ref::<reqwest::Error>().and_then(reqwest::Error::status);
        error.is::<AuthRequiredError>()
            || error.is::<InsufficientScopeError>()
            || status == Some(StatusCode::UNAUTHORIZED)
            // rmcp has no type for a 401 that lacks its challenge.
            || error.to_string().contains("HTTP 401")
    })
}

/// What the user can do about a server that [`needs_login`].
pub(crate) fn login_advice(name: &str, server: &posse_config::McpServer) -> String {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let word = if is_plain { name.to_owned() } else { shell_word(name) };
    let command = format!("`posse mcp login {word}`");
    if server.has_authorization_header() {
        format!(
            "it refuses its `Authorization` header. Correct that, or remove it and run {command}"
        )
    } else {
        format!("it needs a login. Run {command}")
    }
}
