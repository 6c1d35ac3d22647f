//! What all parts know of one open session.

use std::cell::RefCell;
use std::collections::HashSet;
use std::path::PathBuf;
use std::rc::Rc;

use posse_core::text;
use posse_protocol::{Client, Setup};
use tokio::sync::RwLock;

use crate::Model;
use crate::acp::{self, SessionUpdate};
use crate::server::Server;

/// One session, and the editor that shows it.
pub(crate) struct View {
    pub server: Rc<Server>,
    pub client: Client,
    pub id: String,
    /// The workspace, as the editor names it.
    pub folder: PathBuf,
    pub setup: RefCell<Setup>,
    pub models: Vec<Model>,
    /// The replayed calls that had no result. Each is announced again when its task goes on.
    pub interrupted_calls: RefCell<HashSet<String>>,
    /// Prompts share this, and a cancel takes it alone. The lock is fair, so a prompt that follows a
    /// cancel begins only when the earlier work has been stopped.
    pub prompting: RwLock<()>,
}

impl View {
    pub async fn send(&self, update: SessionUpdate) {
        self.server.editor.update(&self.id, update).await;
    }

    /// An editor that has no place for notices gets the text among the agent's.
    pub async fn warn(&self, warning: &str) {
        let warning = text::one_line(warning, 2000);
        let has_notices = self
            .server
            .capabilities
            .borrow()
            .session
            .as_ref()
            .is_some_and(|all| all.notices.is_some());
        self.send(if has_notices {
            SessionUpdate::Notice(acp::Notice::new(acp::NoticeSeverity::Warning, warning))
        } else {
            SessionUpdate::AgentMessageChunk(chunk(&format!("\n\nposse:\n\n    {warning}\n\n")))
        })
        .await;
    }
}

pub(crate) fn chunk(text: &str) -> acp::ContentChunk {
    acp::ContentChunk::new(text.to_owned().into())
}
