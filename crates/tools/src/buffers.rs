//! Files that the user has changed in their editor, and not saved.

use std::fs::Metadata;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;

use crate::files::{Files, Found, Target, blocking};

/// Nobody edits a larger file by hand.
const MAX_BYTES: u64 = 4 << 20;
/// An editor notices a change on disk a moment later. Until then its old text looks unsaved.
const RECENT: Duration = Duration::from_secs(3);
const RELOAD_TIME: Duration = Duration::from_millis(500);

/// The user's editor.
#[doc(hidden)]
#[async_trait]
pub trait Buffers: Send + Sync + std::fmt::Debug {
    /// The text of the file at the resolved `path` as the editor has it, if it says.
    async fn text_of(&self, path: &Path) -> Option<String>;
}

impl Files {
    /// The editor's text of `target`, if that differs from the file.
    pub(crate) async fn unsaved(&self, target: &Target) -> Option<String> {
        let buffers = self.buffers()?;
        let (saved, metadata) = self.saved_text(target).await?;
        let differs = |text: &String| comparable(text) != comparable(&saved);
        let text = buffers.text_of(&target.path).await.filter(differs)?;
        let age = metadata.modified().ok().and_then(|time| time.elapsed().ok());
        if age.is_none_or(|age| age > RECENT) {
            return Some(text);
        }
        tokio::time::sleep(RELOAD_TIME).await;
        buffers.text_of(&target.path).await.filter(differs)
    }

    /// A file that is hidden or is no UTF-8 text gives `None`, and the editor is not asked for it.
    async fn saved_text(&self, target: &Target) -> Option<(String, Metadata)> {
        let files = self.clone();
        let target = target.clone();
        let read = blocking(move || {
            let Found::File(mut file, metadata) = files.open(&target)? else { return Ok(None) };
            let mut text = String::new();
            let is_text = metadata.len() <= MAX_BYTES && file.read_to_string(&mut text).is_ok();
            Ok((is_text && !text.contains('\0')).then_some((text, metadata)))
        });
        read.await.ok()?
    }
}

/// Editors keep the byte order mark, the kind of line break and the last one apart from the text.
fn comparable(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").trim_end_matches('\n').to_owned()
}
