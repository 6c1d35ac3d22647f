//! A session's MCP servers, and the tools that they offer at each moment.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use posse_config::McpServer;
use posse_core::Tool;
use tokio::time::{Instant, timeout_at};

use crate::connect::Surroundings;
use crate::remote_server::RemoteServer;
use crate::remote_tool::{RemoteTool, WaitTool};

/// How long a session's first request waits for the servers to start. After that, only a tool call
/// waits, and only for its own server.
const GRACE_PERIOD: Duration = Duration::from_secs(2);

/// A session's servers. None is started before [`Servers::start`].
pub struct Servers {
    servers: Vec<Arc<RemoteServer>>,
    edition: Arc<AtomicU64>,
    grace_ends: OnceLock<Instant>,
}

impl Servers {
    /// The servers of `configured` that are not disabled.
    pub fn new(configured: BTreeMap<String, McpServer>, surroundings: Surroundings) -> Self {
        let surroundings = Arc::new(surroundings);
        let servers = configured
            .into_iter()
            .filter(|(_, config)| !config.disabled)
            .map(|(name, config)| Arc::new(RemoteServer::new(name, config, surroundings.clone())))
            .collect();
        Self { servers, edition: Arc::default(), grace_ends: OnceLock::new() }
    }

    /// Starts the servers, on the first call only, and waits a moment for their tools. A server
    /// that fails is reported through `warn`, also after this has returned.
    pub async fn start(&self, warn: impl Fn(String) + Clone + Send + 'static) {
        let grace_ends = *self.grace_ends.get_or_init(|| {
            for server in &self.servers {
                tokio::spawn(server.clone().keep_tools_current(self.edition.clone(), warn.clone()));
            }
            Instant::now() + GRACE_PERIOD
        });
        for server in &self.servers {
            // A slow server goes on starting in the background.
            let _ = timeout_at(grace_ends, server.has_started.cancelled()).await;
        }
    }

    /// A version number that rises whenever [`Servers::tools`] changes.
    pub fn edition(&self) -> u64 {
        self.edition.load(Ordering::Acquire)
    }

    /// Each server's name, and the names of its tools or why it has none.
    pub fn listings(&self) -> Vec<(String, Result<Vec<String>, String>)> {
        let listing = |server: &Arc<RemoteServer>| {
            let names = match &*server.tools.lock() {
                _ if !server.has_started.is_cancelled() => Err("it is still starting".to_owned()),
                Ok(tools) => Ok(tools.iter().map(|tool| tool.name.to_string()).collect()),
                Err(cause) => Err(cause.clone()),
            };
            (server.name.clone(), names)
        };
        self.servers.iter().map(listing).collect()
    }

    /// The tools of all servers. A server that is still starting offers a single tool, which waits
    /// until its real tools are known.
    pub fn tools(&self) -> Vec<Arc<dyn Tool>> {
        let mut tools: Vec<Arc<dyn Tool>> = Vec::new();
        let mut taken = HashSet::new();
        for server in &self.servers {
            if !server.has_started.is_cancelled() {
                tools.push(Arc::new(WaitTool(server.clone())));
            }
            if let Ok(listed) = &*server.tools.lock() {
                for tool in listed {
                    tools.push(Arc::new(RemoteTool::new(server.clone(), tool.clone(), &mut taken)));
                }
            }
        }
        tools
    }
}
