//! One MCP server that posse uses: its connection, and what it currently offers.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use posse_config::McpServer;
use posse_core::CancellationToken;
use posse_core::time_limit::timeout_awake;
use rmcp::ServiceError;
use rmcp::model::{Prompt, Tool};
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::connect::{Connection, Surroundings, connect, root_cause};
use crate::listener::ListListener;
use crate::oauth::{self, Refreshes};

const START_LIMIT: Duration = Duration::from_secs(60);
const PROMPTS_LIMIT: Duration = Duration::from_secs(10);
const MAX_TOOLS: usize = 2000;
const MAX_PROMPTS: usize = 500;

/// What a server offers to the model.
#[derive(Default)]
pub(crate) struct Listing {
    pub tools: Vec<Tool>,
    pub has_resources: bool,
    pub instructions: String,
}

pub(crate) struct RemoteServer {
    pub name: String,
    pub config: McpServer,
    /// Fires once the server has listed its tools, or has failed to.
    pub has_started: CancellationToken,
    /// Fires once the same is true of its prompts.
    pub has_listed_prompts: CancellationToken,
    pub surroundings: Arc<Surroundings>,
    pub refreshes: Refreshes,
    /// What the server last listed, or why it has never listed anything.
    listing: Mutex<Result<Arc<Listing>, String>>,
    prompts: Mutex<Vec<Prompt>>,
    connection: tokio::sync::Mutex<Option<Arc<Connection>>>,
    lists_changed: Arc<Notify>,
}

impl RemoteServer {
    pub fn new(
        name: String,
        config: McpServer,
        surroundings: Arc<Surroundings>,
        refreshes: Refreshes,
    ) -> Self {
        Self {
            name,
            config,
            has_started: CancellationToken::new(),
            has_listed_prompts: CancellationToken::new(),
            refreshes,
            prompts: Mutex::default(),
            listing: Mutex::new(Err("it is still starting".to_owned())),
            surroundings,
            connection: Default::default(),
            lists_changed: Arc::default(),
        }
    }

    /// What the server offers, or why it offers nothing.
    pub fn listing(&self) -> Result<Arc<Listing>, String> {
        self.listing.lock().clone()
    }

    /// The prompts that the server last listed.
    pub fn prompts(&self) -> Vec<Prompt> {
        self.prompts.lock().clone()
    }

    /// Lists what the server offers now, and again whenever it says that this has changed. Raises
    /// `edition` each time. This never returns.
    pub async fn keep_listing_current(
        self: Arc<Self>,
        edition: Arc<AtomicU64>,
        warn: impl Fn(String) + Clone,
    ) {
        let name = &self.name;
        loop {
            let listed = timeout(START_LIMIT, self.list()).await;
            match listed.unwrap_or_else(|_| Err(no_answer(START_LIMIT))) {
                Ok(mut listing) => {
                    let count = listing.tools.len();
                    if count > MAX_TOOLS {
                        warn(format!(
                            "the MCP server `{name}` has {count} tools, of which the first {MAX_TOOLS} are offered"
                        ));
                        listing.tools.truncate(MAX_TOOLS);
                    }
                    *self.listing.lock() = Ok(Arc::new(listing));
                }
                // The connection stays too, because the next notice of a change comes through it.
                Err(cause) if self.listing().is_ok() => warn(format!(
                    "the MCP server `{name}` keeps its earlier tools, as it did not list the new ones: {cause}"
                )),
                Err(cause) => {
                    warn(format!("the MCP server `{name}` offers no tools: {cause}"));
                    self.connection.lock().await.take();
                    *self.listing.lock() = Err(cause);
                }
            }
            self.has_started.cancel();
            edition.fetch_add(1, Ordering::Release);
            // The tools are published already, so slow or broken prompts do not hold them back.
            if let Some(prompts) = self.list_prompts(warn.clone()).await {
                *self.prompts.lock() = prompts;
            }
            self.has_listed_prompts.cancel();
            self.lists_changed.notified().await;
        }
    }

    async fn list(&self) -> Result<Listing, String> {
        let connection = self.connection().await?;
        let service = &connection.service;
        let info = service.peer_info().ok_or("it has not said what it offers")?;
        let mut listing = Listing {
            has_resources: info.capabilities.resources.is_some(),
            instructions: info.instructions.as_deref().unwrap_or_default().trim().to_owned(),
            ..Listing::default()
        };
        // Some servers have tools and do not declare them, so every server is asked.
        match service.list_all_tools().await {
            Ok(tools) => listing.tools = tools,
            Err(ServiceError::McpError(_)) if info.capabilities.tools.is_none() => {}
            Err(error) => return Err(connection.last_words.after(&self.cause_of(&error))),
        }
        Ok(listing)
    }

    /// Returns `None` if the server has not started, has no prompts, or does not list them.
    async fn list_prompts(&self, warn: impl Fn(String)) -> Option<Vec<Prompt>> {
        let connection = self.connection.lock().await.clone()?;
        connection.service.peer_info()?.capabilities.prompts.as_ref()?;
        let listed = match timeout_awake(PROMPTS_LIMIT, connection.service.list_all_prompts()).await
        {
            Ok(listed) => listed.map_err(|error| self.cause_of(&error)),
            Err(_) => Err(no_answer(PROMPTS_LIMIT)),
        };
        let name = &self.name;
        let mut prompts = match listed {
            Ok(prompts) => prompts,
            Err(cause) => {
                warn(format!("the MCP server `{name}` did not list its prompts: {cause}"));
                return None;
            }
        };
        let count = prompts.len();
        if count > MAX_PROMPTS {
            warn(format!(
                "the MCP server `{name}` has {count} prompts, of which the first {MAX_PROMPTS} are commands"
            ));
            prompts.truncate(MAX_PROMPTS);
        }
        Some(prompts)
    }

    /// Says why a request has failed.
    pub fn cause_of(&self, error: &ServiceError) -> String {
        let advice = match error {
            ServiceError::TransportSend(error) => oauth::advice(error, &self.name, &self.config),
            _ => None,
        };
        advice.unwrap_or_else(|| root_cause(error))
    }

    /// The open connection, or else a new one. So a server that has died is started again.
    pub async fn connection(&self) -> Result<Arc<Connection>, String> {
        let mut current = self.connection.lock().await;
        if let Some(connection) = &*current
            && !connection.service.is_transport_closed()
        {
            return Ok(connection.clone());
        }
        let listener = ListListener(self.lists_changed.clone());
        let connecting = connect(self, listener);
        let connection =
            timeout(START_LIMIT, connecting).await.map_err(|_| no_answer(START_LIMIT))??;
        Ok(current.insert(Arc::new(connection)).clone())
    }

    /// Forgets `connection`, so that the next call makes a new one. Does nothing if another call
    /// has replaced it already.
    pub async fn discard(&self, connection: &Arc<Connection>) {
        self.connection.lock().await.take_if(|current| Arc::ptr_eq(current, connection));
    }
}

fn no_answer(limit: Duration) -> String {
    format!("it did not answer within {} s", limit.as_secs())
}
