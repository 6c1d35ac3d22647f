//! Reads files as the editor has them.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use posse_core::async_trait;
use posse_core::time_limit::timeout_awake;
use posse_tools::Buffers;

use crate::acp;
use crate::wire::Editor;

/// After this long, the file on disk is used.
const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(crate) struct EditorBuffers {
    editor: Editor,
    /// The workspace as the editor names it, and with its links resolved.
    folder: PathBuf,
    resolved: PathBuf,
    /// A session's tools are made before it has an id.
    session: OnceLock<String>,
}

impl EditorBuffers {
    pub fn new(editor: Editor, folder: &Path) -> Self {
        let resolved = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
        Self { editor, folder: folder.to_owned(), resolved, session: OnceLock::new() }
    }

    pub fn serve(&self, session: &str) {
        self.session.get_or_init(|| session.to_owned());
    }
}

#[async_trait]
impl Buffers for EditorBuffers {
    async fn text_of(&self, path: &Path) -> Option<String> {
        // An editor has no buffer of an isolated agent's worktree, and may ask the user about one.
        let path = self.folder.join(path.strip_prefix(&self.resolved).ok()?);
        let request = acp::ReadTextFileRequest::new(self.session.get()?.clone(), path.to_str()?);
        let reading =
            self.editor.request::<acp::ReadTextFileResponse>("fs/read_text_file", request);
        Some(timeout_awake(TIMEOUT, reading).await.ok()??.content)
    }
}
