//! Refreshing tokens so that none is lost.
//!
//! A server may accept each refresh token only once. rmcp refreshes within the request that needs
//! the token, so cancelling that request or exiting would drop the only valid token.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use posse_core::time_limit::timeout_awake;
use rmcp::transport::auth::{AuthError, OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRequest};
use serde_json::Value;
use tokio::sync::Semaphore;

use super::http;
use super::store::LoginStore;

const SHUTDOWN_LIMIT: Duration = Duration::from_secs(5);

/// Lets a session wait for its refreshes. A refresh holds the only permit while it runs.
#[derive(Clone)]
pub(crate) struct Refreshes(Arc<Semaphore>);

impl Refreshes {
    pub fn new() -> Self {
        Self(Arc::new(Semaphore::new(1)))
    }

    /// Waits a moment for the refresh that is under way, and refuses all later ones.
    pub async fn finish(&self) {
        let _permit = timeout_awake(SHUTDOWN_LIMIT, self.0.acquire()).await;
        self.0.close();
    }
}

/// Sends each refresh in a task of its own, which saves the answer even if nobody waits for it.
#[derive(Clone)]
pub(super) struct RefreshClient {
    pub http: http::Client,
    pub store: LoginStore,
    pub client_id: String,
    pub refreshes: Refreshes,
}

impl RefreshClient {
    /// Saves the tokens in `body` if a new refresh token is among them. rmcp saves all others.
    async fn save(&self, body: &[u8]) -> Result<(), AuthError> {
        let answer: Value = serde_json::from_slice(body).unwrap_or_default();
        if !answer["refresh_token"].is_string() {
            return Ok(());
        }
        let Ok(tokens) = serde_json::from_value(answer) else { return Ok(()) };
        let client_id = self.client_id.clone();
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let saving = self.store.change(move |login| {
            let mut login = login?;
            // The user may have logged in again meanwhile.
            if login.credentials.client_id == client_id {
                login.credentials.token_response = Some(tokens);
                login.credentials.token_received_at = Some(now);
            }
            Some(login)
        });
        saving.await
    }
}

impl OAuthHttpClient for RefreshClient {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        let client = self.clone();
        // rmcp lets go of the lock when it is cancelled, but others must wait for the new token.
        let lock = self.store.held_refresh_lock();
        let refresh: OAuthHttpClientFuture<'static> = Box::pin(async move {
            let _lock = lock;
            let _permit = client.refreshes.0.acquire().await?;
            let response = client.http.execute(request).await?;
            if response.status().is_success() {
                client.save(response.body()).await?;
            }
            Ok(response)
        });
        Box::pin(async move { tokio::spawn(refresh).await? })
    }
}
