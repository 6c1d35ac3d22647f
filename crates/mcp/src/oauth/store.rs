//! The saved logins. Each belongs to a server's whole address and not to its name, so a project
//! that uses the same name for another address gets no token.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use posse_config::{Home, change_json, read_json};
use posse_core::async_trait;
use reqwest::Url;
use rmcp::transport::auth::{
    AuthError, AuthorizationMetadata, CredentialRefreshGuard, CredentialStore, StoredCredentials,
};
use serde::{Deserialize, Serialize};

const MAX_FILE_BYTES: usize = 4 << 20;

/// The tokens for one server, and all that is needed to refresh them.
#[derive(Deserialize, Serialize)]
pub(super) struct SavedLogin {
    /// What the tokens were issued for. A refresh must name it again.
    pub resource: String,
    pub metadata: AuthorizationMetadata,
    pub client_secret: Option<String>,
    pub credentials: StoredCredentials,
}

type Logins = BTreeMap<String, SavedLogin>;

/// One server's entry. It is read for each request, as another process may have refreshed it.
#[derive(Clone)]
pub(super) struct LoginStore {
    folder: PathBuf,
    address: String,
    refresh_lock: Arc<Mutex<Weak<File>>>,
}

impl LoginStore {
    pub fn new(home: &Home, address: &Url) -> Self {
        Self {
            folder: home.mcp_logins_dir(),
            address: address.to_string(),
            refresh_lock: Arc::default(),
        }
    }

    /// A share in the lock that a refresh through this store holds now.
    pub fn held_refresh_lock(&self) -> Option<Arc<File>> {
        self.refresh_lock.lock().upgrade()
    }

    fn file(&self) -> PathBuf {
        self.folder.join("tokens.json")
    }

    pub async fn read(&self) -> Result<Option<SavedLogin>, AuthError> {
        let file = self.file();
        let logins = off_thread(move || read_json::<Logins>(&file, &mut Vec::new())).await?;
        Ok(logins.and_then(|mut logins| logins.remove(&self.address)))
    }

    /// Replaces the entry with what `change` makes of it.
    pub async fn change(
        &self,
        change: impl FnOnce(Option<SavedLogin>) -> Option<SavedLogin> + Send + 'static,
    ) -> Result<(), AuthError> {
        let file = self.file();
        let address = self.address.clone();
        off_thread(move || {
            change_json(&file, MAX_FILE_BYTES, |logins: &mut Logins| {
                if let Some(login) = change(logins.remove(&address)) {
                    logins.insert(address, login);
                }
                Ok(())
            })
        })
        .await
    }
}

#[async_trait]
impl CredentialStore for LoginStore {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.read().await?.map(|login| login.credentials))
    }

    /// Saves refreshed tokens, unless the user has logged out or in again meanwhile.
    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        self.change(|login| {
            let mut login = login?;
            if login.credentials.client_id == credentials.client_id {
                login.credentials = credentials;
            }
            Some(login)
        })
        .await
    }

    async fn clear(&self) -> Result<(), AuthError> {
        self.change(|_| None).await
    }

    /// A refresh token may be good for one use only, so processes must take turns.
    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let path = self.folder.join("refresh.lock");
        let lock =
            off_thread(move || File::create(path).and_then(|file| file.lock().map(|()| file)));
        let lock = Arc::new(lock.await?);
        *self.refresh_lock.lock() = Arc::downgrade(&lock);
        Ok(Some(CredentialRefreshGuard::new(lock)))
    }
}

/// Runs `work` away from the thread that all agents share, because it may wait for a lock.
async fn off_thread<T: Send + 'static, E: Display + Send + 'static>(
    work: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, AuthError> {
    let failed = |cause: &dyn Display| AuthError::CredentialStoreError(cause.to_string());
    let done = tokio::task::spawn_blocking(work).await.map_err(|error| failed(&error))?;
    done.map_err(|error| failed(&error))
}
