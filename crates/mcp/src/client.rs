//! A session's MCP servers, and what they offer at each moment.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use posse_config::McpServer;
use rmcp::model::Prompt;
use tokio::time::{Instant, timeout_at};

use crate::connect::Surroundings;
use crate::names::{self, unique_name};
use crate::oauth::Refreshes;
use crate::offer::Offer;
use crate::prompts::{self, PromptInfo};
use crate::remote_server::RemoteServer;

/// How long a session's first request waits for the servers to start. After that, only a tool call
/// waits, and only for its own server.
const GRACE_PERIOD: Duration = Duration::from_secs(2);

/// A session's servers. None is started before [`Servers::start`].
pub struct Servers {
    servers: Vec<Arc<RemoteServer>>,
    edition: Arc<AtomicU64>,
    grace_ends: OnceLock<Instant>,
    refreshes: Refreshes,
}

impl Servers {
    /// The servers of `configured` that are not disabled.
    pub fn new(configured: BTreeMap<String, McpServer>, surroundings: Surroundings) -> Self {
        let surroundings = Arc::new(surroundings);
        let refreshes = Refreshes::new();
        let servers = configured
            .into_iter()
            .filter(|(_, config)| !config.disabled)
            .map(|(name, config)| {
                Arc::new(RemoteServer::new(name, config, surroundings.clone(), refreshes.clone()))
            })
            .collect();
        Self { servers, edition: Arc::default(), grace_ends: OnceLock::new(), refreshes }
    }

    /// Starts the servers, on the first call only, and waits a moment for their lists. A server
    /// that fails is reported through `warn`, also after this has returned.
    pub async fn start(&self, warn: impl Fn(String) + Clone + Send + 'static) {
        let grace_ends = *self.grace_ends.get_or_init(|| {
            for server in &self.servers {
                tokio::spawn(
                    server.clone().keep_listing_current(self.edition.clone(), warn.clone()),
                );
            }
            Instant::now() + GRACE_PERIOD
        });
        for server in &self.servers {
            // A slow server goes on starting in the background.
            let _ = timeout_at(grace_ends, server.has_listed_prompts.cancelled()).await;
        }
    }

    /// Waits a few seconds at most for a refresh of a login that is under way. None starts after it.
    pub async fn shut_down(&self) {
        self.refreshes.finish().await;
    }

    /// A version number that rises whenever [`Servers::offer`] may have changed.
    pub fn edition(&self) -> u64 {
        self.edition.load(Ordering::Acquire)
    }

    /// Each server's name, and the names of its tools or why it has none.
    pub fn listings(&self) -> Vec<(String, Result<Vec<String>, String>)> {
        let listing = |server: &Arc<RemoteServer>| {
            let names = server
                .listing()
                .map(|listing| listing.tools.iter().map(|tool| tool.name.to_string()).collect());
            (server.name.clone(), names)
        };
        self.servers.iter().map(listing).collect()
    }

    /// The offer for an agent that `gets` the tools with certain names. A server that is still
    /// starting offers a single tool, which waits until its real tools are known. Nothing is
    /// deferred if the tool that loads others `is_denied` by a rule.
    pub fn offer(&self, gets: impl Fn(&str) -> bool, is_denied: impl Fn(&str) -> bool) -> Offer {
        Offer::new(&self.servers, gets, is_denied)
    }

    /// The prompts of the servers that have started.
    pub fn prompts(&self) -> Vec<PromptInfo> {
        let named = self.named_prompts().into_iter();
        named.map(|(name, _, prompt)| prompts::describe(name, &prompt)).collect()
    }

    /// The text of the prompt `name`, for the `arguments` that the user has typed after it. After
    /// [`Servers::start`], this waits for the prompt's server if that is still starting.
    ///
    /// # Errors
    ///
    /// Returns a message for the user if there is no such prompt, if a required argument is
    /// missing, if the server fails, or if the text is too long.
    pub async fn prompt(&self, name: &str, arguments: &str) -> Result<String, String> {
        for server in &self.servers {
            if self.grace_ends.get().is_some() && name.starts_with(&names::prefix(&server.name)) {
                server.has_listed_prompts.cancelled().await;
            }
        }
        let found = self.named_prompts().into_iter().find(|(known, ..)| known == name);
        let (_, server, prompt) =
            found.ok_or_else(|| format!("no MCP server has the prompt `{name}`"))?;
        prompts::get(server, &prompt, arguments).await
    }

    fn named_prompts(&self) -> Vec<(String, &RemoteServer, Prompt)> {
        let mut named = Vec::new();
        let mut taken = HashSet::new();
        for server in &self.servers {
            for prompt in server.prompts() {
                let name = unique_name(&server.name, &prompt.name, &mut taken);
                named.push((name, &**server, prompt));
            }
        }
        named
    }
}
