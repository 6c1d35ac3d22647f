//! Internal to posse: version 1 of the Agent Client Protocol, with which editors drive sessions.
//!
//! This is one more client of the session protocol. [`serve`] reads an editor's messages, and a
//! [`Host`] builds the sessions that it asks for.
//!
//! - `wire.rs` is JSON-RPC on lines, and `server.rs` has a handler for each method.
//! - `session.rs` is one open session, and `view.rs` is what its parts share.
//!   `prompt.rs` makes its messages, and `choices.rs` lists its modes and models.
//! - `feed.rs` turns the session's updates into the editor's. It leaves sub-agents to `delegates.rs`,
//!   tool calls to `calls.rs`, questions to `questions.rs`, and a loaded session's past to `history.rs`.
//! - `buffers.rs` reads unsaved files through the editor, and `mcp_servers.rs` reads its servers' settings.

mod buffers;
mod calls;
mod choices;
mod delegates;
mod feed;
mod history;
mod mcp_servers;
mod prompt;
mod questions;
mod server;
mod session;
mod view;
mod wire;

use std::any::Any;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;

use agent_client_protocol_schema::v1 as acp;
pub use calls::{Hunk, hunks_of};
use posse_config::McpServer;
use posse_protocol::Connection;
pub use server::serve;
pub use wire::id_to_answer;

/// Builds sessions, and knows the user's stored ones and models.
pub trait Host {
    /// Starts a session, or goes on with a stored one.
    fn open(
        &self,
        opening: Opening,
    ) -> Pin<Box<dyn Future<Output = Result<Opened, posse_protocol::Error>>>>;

    /// The stored sessions that have a main agent, the latest first.
    ///
    /// # Errors
    ///
    /// Says why the store cannot be read.
    fn sessions(&self) -> Result<Vec<Stored>, String>;

    /// The models that can be used now.
    fn models(&self) -> Vec<Model>;

    /// Describes a tool call in a few words.
    fn describe_call(&self, tool: &str, arguments: &serde_json::Value) -> String;
}

/// A session that an editor asks for.
pub struct Opening {
    /// Where it works.
    pub workspace: PathBuf,
    /// The id of the stored session to go on with.
    pub resume: Option<String>,
    /// The MCP servers that the editor names.
    pub mcp_servers: BTreeMap<String, McpServer>,
    /// The editor's unsaved files, if it offers them.
    pub buffers: Option<Arc<dyn posse_tools::Buffers>>,
}

/// A session that has been built.
pub struct Opened {
    /// The connection to it.
    pub connection: Connection,
    /// What the user should know of its settings.
    pub warnings: Vec<String>,
    /// Is kept for as long as the session is open.
    pub guard: Box<dyn Any>,
}

/// A session in the user's store.
pub struct Stored {
    /// Its id.
    pub id: String,
    /// Where it began.
    pub workspace: PathBuf,
    /// The first words of its first task.
    pub task: String,
    /// When it was last used, in the form of RFC 3339.
    pub used: String,
}

/// A model that can be used.
pub struct Model {
    /// Its id.
    pub id: String,
    /// Whether it can be shown images.
    pub takes_images: bool,
}
