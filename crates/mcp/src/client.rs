//! A session's MCP servers, and the tools that they offer at each moment.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use posse_config::McpServer;
use posse_core::{CancellationToken, Processes, Tool};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout, timeout_at};

use crate::connect::{Connection, Listener, connect, innermost};
use crate::remote_tool::{RemoteTool, WaitTool};

/// How long the first request waits for servers. After that, only a call waits, for its own.
const GRACE: Duration = Duration::from_secs(2);
const START_LIMIT: Duration = Duration::from_secs(60);
const MAX_TOOLS: usize = 200;

/// Where servers run.
pub struct Surroundings {
    /// Runs those that serve over stdio.
    pub processes: Arc<dyn Processes>,
    /// Their folder, unless they name one.
    pub workspace: Arc<Path>,
    /// Reads an environment variable.
    pub variable: Arc<Variable>,
}

type Variable = dyn Fn(&str) -> Option<String> + Send + Sync;

/// A session's servers. None is started before [`Servers::start`].
pub struct Servers {
    servers: Vec<Arc<Server>>,
    edition: Arc<AtomicU64>,
    grace_ends: OnceLock<Instant>,
}

pub(crate) struct Server {
    pub name: String,
    pub config: McpServer,
    /// Fires once it has listed its tools, or has failed to.
    pub has_started: CancellationToken,
    pub listed: Mutex<Result<Vec<rmcp::model::Tool>, String>>,
    around: Arc<Surroundings>,
    connection: tokio::sync::Mutex<Option<Arc<Connection>>>,
    changed: Arc<Notify>,
}

impl Servers {
    /// Those of `configured` that are not disabled.
    pub fn new(configured: BTreeMap<String, McpServer>, around: Surroundings) -> Self {
        let around = Arc::new(around);
        let servers =
            configured.into_iter().filter(|(_, config)| !config.disabled).map(|(name, config)| {
                Arc::new(Server {
                    name,
                    config,
                    has_started: CancellationToken::new(),
                    listed: Mutex::new(Ok(Vec::new())),
                    around: around.clone(),
                    connection: Default::default(),
                    changed: Arc::default(),
                })
            });
        Self { servers: servers.collect(), edition: Arc::default(), grace_ends: OnceLock::new() }
    }

    /// Starts them all the first time, and waits a moment for their tools.
    pub async fn start(&self, warn: impl Fn(String) + Clone + Send + 'static) {
        let grace_ends = *self.grace_ends.get_or_init(|| {
            for server in &self.servers {
                tokio::spawn(server.clone().keep_listed(self.edition.clone(), warn.clone()));
            }
            Instant::now() + GRACE
        });
        for server in &self.servers {
            let _ = timeout_at(grace_ends, server.has_started.cancelled()).await;
        }
    }

    /// Rises whenever [`Servers::tools`] changes.
    pub fn edition(&self) -> u64 {
        self.edition.load(Ordering::Acquire)
    }

    /// Their tools. A server that is still starting has one, which waits for the others.
    pub fn tools(&self) -> Vec<Arc<dyn Tool>> {
        let mut tools: Vec<Arc<dyn Tool>> = Vec::new();
        let mut taken = HashSet::new();
        for server in &self.servers {
            if !server.has_started.is_cancelled() {
                tools.push(Arc::new(WaitTool(server.clone())));
            }
            let listed = server.listed.lock();
            tools.extend(listed.iter().flatten().map(|tool| {
                Arc::new(RemoteTool::new(server.clone(), tool.clone(), &mut taken)) as _
            }));
        }
        tools
    }
}

impl Server {
    async fn keep_listed(self: Arc<Self>, edition: Arc<AtomicU64>, warn: impl Fn(String)) {
        loop {
            let mut listed =
                timeout(START_LIMIT, self.list()).await.unwrap_or_else(|_| Err(no_answer()));
            match &mut listed {
                Err(cause) => {
                    warn(format!("the MCP server `{}` offers no tools: {cause}", self.name));
                    self.connection.lock().await.take();
                }
                Ok(tools) if tools.len() > MAX_TOOLS => {
                    warn(format!(
                        "the MCP server `{}` has {} tools, of which the first {MAX_TOOLS} are offered",
                        self.name,
                        tools.len()
                    ));
                    tools.truncate(MAX_TOOLS);
                }
                Ok(_) => {}
            }
            *self.listed.lock() = listed;
            self.has_started.cancel();
            edition.fetch_add(1, Ordering::Release);
            self.changed.notified().await;
        }
    }

    async fn list(&self) -> Result<Vec<rmcp::model::Tool>, String> {
        let connection = self.connected().await?;
        connection
            .service
            .list_all_tools()
            .await
            .map_err(|error| connection.last_words.after(&innermost(&error)))
    }

    /// One that has died is started again.
    pub async fn connected(&self) -> Result<Arc<Connection>, String> {
        let mut held = self.connection.lock().await;
        if let Some(connection) =
            held.as_ref().filter(|connection| !connection.service.is_transport_closed())
        {
            return Ok(connection.clone());
        }
        let connecting = connect(&self.config, &self.around, Listener(self.changed.clone()));
        let connection = timeout(START_LIMIT, connecting).await.map_err(|_| no_answer())??;
        Ok(held.insert(Arc::new(connection)).clone())
    }

    /// Has the next call make a new connection, if this is still the one that is held.
    pub async fn give_up_on(&self, connection: &Arc<Connection>) {
        self.connection.lock().await.take_if(|held| Arc::ptr_eq(held, connection));
    }
}

fn no_answer() -> String {
    format!("it did not answer within {} s", START_LIMIT.as_secs())
}
