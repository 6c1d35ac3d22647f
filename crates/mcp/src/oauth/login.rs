//! Logging in to a server, and out again.

use std::sync::Arc;

use posse_config::{Home, McpServer};
use posse_core::text;
use reqwest::Url;
use rmcp::transport::auth::{
    AuthError, AuthorizationMetadata, AuthorizationRequest, AuthorizationSession, CredentialStore,
    InMemoryCredentialStore, WWWAuthenticateParams,
};
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use super::http;
use super::redirect::{Redirect, parameter};
use super::store::{LoginStore, SavedLogin};
use crate::connect::{ReadVariable, address_of, expand, root_cause};

/// A login that waits for the user's consent in a browser.
pub struct Login {
    session: AuthorizationSession,
    page: Url,
    redirect: Redirect,
    metadata: AuthorizationMetadata,
    client_secret: Option<String>,
    /// Gets the new tokens, so that an earlier login stays until this one has succeeded.
    issued: InMemoryCredentialStore,
    store: LoginStore,
}

impl Login {
    /// Finds out who authorizes for `server`, and registers posse there unless a client id is
    /// configured. `variable` reads the environment.
    ///
    /// # Errors
    ///
    /// Returns a message for the user if the server has no safe `url`, or if a step fails.
    pub async fn begin(
        server: &McpServer,
        home: &Home,
        variable: Arc<ReadVariable>,
    ) -> Result<Self, String> {
        let address = address_of(server, &*variable)?;
        http::check_is_private(&address)?;
        let settings = &server.oauth;
        let expanded =
            |text: &Option<String>| text.as_ref().map(|text| expand(text, &*variable)).transpose();
        let configured_id = expanded(&settings.client_id)?;
        let configured_secret = expanded(&settings.client_secret)?;
        let redirect = Redirect::listen(settings.callback_port)
            .await
            .map_err(|error| format!("cannot listen for the browser: {error}"))?;

        let challenge = http::challenge(&address, variable.clone()).await;
        let mut manager = http::manager(address.as_str(), variable).await.map_err(explain)?;
        let resolved = manager.resolve_metadata_from_challenge(challenge.as_deref()).await;
        let metadata = resolved.map_err(explain)?.metadata;
        manager.set_metadata(metadata.clone());
        let issued = InMemoryCredentialStore::new();
        manager.set_credential_store(issued.clone());
        let mut scopes = settings.scopes.clone();
        if scopes.is_empty() {
            scopes = manager.select_scopes(None, &[]);
            let named =
                challenge.and_then(|header| WWWAuthenticateParams::parse(&header, &address).scope);
            // rmcp adds all that the server supports to the scopes that it names. Of those, only
            // `offline_access` stays, because it brings the refresh token.
            if let Some(named) = named.filter(|named| !named.trim().is_empty()) {
                scopes.retain(|scope| scope == "offline_access" && !named.contains(scope));
                scopes.extend(named.split_whitespace().map(str::to_owned));
            }
        }
        // rmcp could register within its session, but would not hand out the client's secret.
        let (client_id, client_secret) = match configured_id {
            Some(id) => (id, configured_secret),
            None => {
                let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
                let registered = manager.register_client("posse", &redirect.address, &scopes).await;
                let client = registered.map_err(|error| {
                    let cause = explain(error);
                    format!("{cause}. If it offers OAuth, register a client there and set `oauth.clientId`")
                })?;
                (client.client_id, client.client_secret)
            }
        };
        let mut request = AuthorizationRequest::new(&redirect.address)
            .with_scopes(scopes)
            .with_preregistered_client(client_id);
        request.client_secret = client_secret.clone();
        let session = AuthorizationSession::new(manager, request).await;
        let session = session.map_err(|(_, error)| explain(error))?;
        let page =
            Url::parse(session.get_authorization_url()).map_err(|error| error.to_string())?;
        // The system opens this address, so it must be a web page.
        http::check_is_private(&page)?;
        let store = LoginStore::new(home, &address);
        Ok(Self { session, page, redirect, metadata, client_secret, issued, store })
    }

    /// The page on which the user consents.
    pub fn page(&self) -> &str {
        self.page.as_str()
    }

    /// Waits until the browser returns, or the user has `pasted` the address at which it ended.
    /// Then gets the tokens and saves them.
    ///
    /// # Errors
    ///
    /// Returns a message for the user if the login is refused or cannot be saved.
    pub async fn finish(self, pasted: impl Future<Output = String>) -> Result<(), String> {
        let state = parameter(&self.page, "state").unwrap_or_default();
        let returned = tokio::select! {
            visited = self.redirect.wait(&state) => visited.map_err(|error| error.to_string())?,
            pasted = pasted => Url::parse(pasted.trim())
                .ok()
                .filter(|url| *url != self.page && parameter(url, "state").as_ref() == Some(&state))
                .ok_or("that is not the whole address at which this login ended")?,
        };
        if let Some(error) = parameter(&returned, "error") {
            let reason = parameter(&returned, "error_description").unwrap_or(error);
            return Err(format!("the login was refused: {}", text::one_line(&reason, 500)));
        }
        // rmcp would log the code and the answer to it.
        let exchange = self.session.handle_callback_url(returned.as_str());
        exchange.with_subscriber(NoSubscriber::new()).await.map_err(explain)?;
        let login = SavedLogin {
            resource: parameter(&self.page, "resource").ok_or("the login names no resource")?,
            metadata: self.metadata,
            client_secret: self.client_secret,
            credentials: self.issued.load().await.map_err(explain)?.ok_or("no token was issued")?,
        };
        self.store.change(|_| Some(login)).await.map_err(explain)
    }
}

/// Forgets the login to `server`, and returns whether there was one.
///
/// # Errors
///
/// Returns a message for the user if the server has no `url`, or the logins cannot be changed.
pub async fn log_out(
    server: &McpServer,
    home: &Home,
    variable: Arc<ReadVariable>,
) -> Result<bool, String> {
    let store = LoginStore::new(home, &address_of(server, &*variable)?);
    let was_logged_in = store.read().await.map_err(explain)?.is_some();
    if was_logged_in {
        store.clear().await.map_err(explain)?;
    }
    Ok(was_logged_in)
}

fn explain(error: AuthError) -> String {
    root_cause(&error)
}
