//! Internal to posse: the protocol between a session and its clients.
//!
//! The terminal, `exec`, `map` and `posse mcp` each hold a [`Connection`], which has three parts:
//!
//! - a [`Snapshot`] of the session as it was when the client connected;
//! - the [`Updates`] from that very moment on, in order;
//! - a [`Client`], which sends each [`Request`] with an id and waits for its [`Response`].
//!
//! Updates travel apart from responses, so a client whose output is blocked can still stop the
//! session. The session's side of the requests is a [`SessionEnd`]. Within one process nothing is
//! serialised, and [`socket`] carries a connection to another.

mod channel;
mod commands;
mod error;
mod going_back;
mod inspection;
mod mentions;
mod messages;
mod panels;
mod requests;
pub mod socket;
mod updates;
mod workflows;

pub use channel::{Client, RequestId, SessionEnd, ToSession, channel};
pub use commands::{CommandInfo, CommandList, Expansion, Reader};
pub use error::Error;
pub use going_back::{ChangedFiles, EarlierPrompt, Extent, Rewinding, Rewound};
pub use inspection::{Context, ListedRule, RuleOrigin, ServerInfo};
pub use mentions::{mentions_in, readings_of};
pub use messages::{Attachment, ClientMessage};
pub use panels::{ExtensionInfo, Labels, Span, View};
pub use posse_gate::Mode;
pub use requests::{AgentTypeInfo, Excerpt, Request, Response};
pub use updates::{
    ItemCosts, Occasion, OpenQuestion, Placement, SessionInfo, Setup, Snapshot, TaskProgress,
    Update, Updates,
};
pub use workflows::{WorkflowRerun, WorkflowStart};

/// All that a client has of a session.
pub struct Connection {
    /// Sends requests.
    pub client: Client,
    /// How things stood when the client connected.
    pub snapshot: Snapshot,
    /// What has changed since.
    pub updates: Box<dyn Updates>,
}
