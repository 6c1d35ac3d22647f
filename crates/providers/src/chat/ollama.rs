//! Ollama drops the start of a conversation that outgrows its context, and says nothing.

use std::sync::atomic::{AtomicBool, Ordering};

use posse_core::Progress;
use serde::Deserialize;

use crate::remote::Remote;

const USUAL_PORT: u16 = 11434;

/// Asks Ollama once how large a context it gave the model, and warns if that is too small.
pub(super) struct ContextCheck {
    due: AtomicBool,
}

/// Ollama's answer to `/api/ps`.
#[derive(Deserialize)]
struct LoadedModels {
    models: Vec<LoadedModel>,
}

#[derive(Deserialize)]
struct LoadedModel {
    name: String,
    context_length: Option<u64>,
}

impl ContextCheck {
    pub fn new(remote: &Remote) -> Self {
        let by_port = remote.endpoint.base.port() == Some(USUAL_PORT);
        Self { due: AtomicBool::new(by_port || remote.info.provider() == "ollama") }
    }

    /// Call this after a reply: only then is the model sure to be loaded.
    pub async fn run(&self, remote: &Remote, progress: &dyn Progress) {
        if !self.due.swap(false, Ordering::Relaxed) {
            return;
        }
        let assumed = remote.info.context_window;
        let context = match loaded(remote).await.map(|model| model.context_length) {
            Some(Some(actual)) if actual < assumed => format!("of {actual} tokens, not {assumed}"),
            // Older versions do not say, and their default is the smallest.
            Some(None) if remote.entry.context_window.is_none() => "that may be 4096 tokens".into(),
            _ => return,
        };
        progress.warn(&format!(
            "Ollama runs {} with a context {context}, and silently cuts what does not fit. Start \
             it with a larger OLLAMA_CONTEXT_LENGTH, and set the model's `contextWindow` in \
             models.json to match",
            remote.entry.id
        ));
    }
}

async fn loaded(remote: &Remote) -> Option<LoadedModel> {
    let url = remote.endpoint.url("/chat/completions").join("../../api/ps").ok()?;
    let running: LoadedModels = remote.endpoint.document(url).await?;
    let untagged = |name: &str| name.trim_end_matches(":latest").to_lowercase();
    let ours = |loaded: &LoadedModel| untagged(&loaded.name) == untagged(&remote.entry.id);
    running.models.into_iter().find(ours)
}
