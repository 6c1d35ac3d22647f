//! One MCP server that posse uses: its connection, and its current list of tools.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use posse_config::McpServer;
use posse_core::CancellationToken;
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::connect::{Connection, Surroundings, ToolListListener, connect, root_cause};

const START_LIMIT: Duration = Duration::from_secs(60);
const MAX_TOOLS: usize = 200;

pub(crate) struct RemoteServer {
    pub name: String,
    pub config: McpServer,
    /// Fires once the server has listed its tools, or has failed to.
    pub has_started: CancellationToken,
    /// The tools that the server last listed, or why it offers none.
    pub tools: Mutex<Result<Vec<rmcp::model::Tool>, String>>,
    surroundings: Arc<Surroundings>,
    connection: tokio::sync::Mutex<Option<Arc<Connection>>>,
    tools_changed: Arc<Notify>,
}

impl RemoteServer {
    pub fn new(name: String, config: McpServer, surroundings: Arc<Surroundings>) -> Self {
        Self {
            name,
            config,
            has_started: CancellationToken::new(),
            tools: Mutex::new(Ok(Vec::new())),
            surroundings,
            connection: Default::default(),
            tools_changed: Arc::default(),
        }
    }

    /// Lists the tools now, and again whenever the server says that they have changed. Raises
    /// `edition` each time. This never returns.
    pub async fn keep_tools_current(
        self: Arc<Self>,
        edition: Arc<AtomicU64>,
        warn: impl Fn(String),
    ) {
        loop {
            let mut listed =
                timeout(START_LIMIT, self.list_tools()).await.unwrap_or_else(|_| Err(no_answer()));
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
            *self.tools.lock() = listed;
            self.has_started.cancel();
            edition.fetch_add(1, Ordering::Release);
            self.tools_changed.notified().await;
        }
    }

    async fn list_tools(&self) -> Result<Vec<rmcp::model::Tool>, String> {
        let connection = self.connection().await?;
        let listed = connection.service.list_all_tools().await;
        listed.map_err(|error| connection.last_words.after(&root_cause(&error)))
    }

    /// The open connection, or else a new one. So a server that has died is started again.
    pub async fn connection(&self) -> Result<Arc<Connection>, String> {
        let mut current = self.connection.lock().await;
        if let Some(connection) = &*current
            && !connection.service.is_transport_closed()
        {
            return Ok(connection.clone());
        }
        let listener = ToolListListener(self.tools_changed.clone());
        let connecting = connect(&self.config, &self.surroundings, listener);
        let connection = timeout(START_LIMIT, connecting).await.map_err(|_| no_answer())??;
        Ok(current.insert(Arc::new(connection)).clone())
    }

    /// Forgets `connection`, so that the next call makes a new one. Does nothing if another call
    /// has replaced it already.
    pub async fn discard(&self, connection: &Arc<Connection>) {
        self.connection.lock().await.take_if(|current| Arc::ptr_eq(current, connection));
    }
}

fn no_answer() -> String {
    format!("it did not answer within {} s", START_LIMIT.as_secs())
}
