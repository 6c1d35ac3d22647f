//! Internal to posse: JavaScript extensions.
//!
//! Each runs in an engine of its own, on a thread of its own, and is spoken to in JSON. To the turn
//! loop it is a [`Hooks`](posse_core::Hooks) and some tools.

mod api;
mod engine;
mod extension;
mod hooks;
mod host;
mod manifest;
mod storage;
mod tool;
mod view;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use posse_config::ExtensionFile;
use posse_core::{AgentId, Event, EventKind};
use tokio::sync::OnceCell;

pub use extension::Extension;
pub use host::{Host, Operation, Origin};
pub use manifest::{Manifest, inspect};

/// The TypeScript declarations of the API.
pub const DECLARATIONS: &str = include_str!("posse.d.ts");

/// What all the extensions of a session work with.
pub struct Surroundings {
    /// The session.
    pub host: Arc<dyn Host>,
    /// The tokio runtime that it runs on.
    pub runtime: tokio::runtime::Handle,
    /// Where its main agent works.
    pub workspace: PathBuf,
    /// Where its artifacts are kept.
    pub artifacts: PathBuf,
}

/// A session's extensions. No engine is started before [`Extensions::start`].
pub struct Extensions {
    files: Vec<ExtensionFile>,
    around: OnceLock<Arc<Surroundings>>,
    loaded: OnceCell<Vec<Arc<Extension>>>,
    opened: OnceCell<()>,
}

impl Extensions {
    /// Those of `files` that any persona has enabled. One that is refused adds a warning.
    pub fn new(mut files: Vec<ExtensionFile>, warnings: &mut Vec<String>) -> Self {
        files.retain(|file| !file.personas.is_empty());
        warnings.extend(
            files
                .extract_if(.., |file| file.source.is_err())
                .filter_map(|file| file.source.err())
                .map(refusal),
        );
        Self { files, around: OnceLock::new(), loaded: OnceCell::new(), opened: OnceCell::new() }
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// Joins them to their session.
    pub fn attach(&self, around: Surroundings) {
        let _ = self.around.set(Arc::new(around));
    }

    /// Loads them all, the first time. It is safe to call from within `useExtension`.
    pub async fn load(&self) -> &[Arc<Extension>] {
        let Some(around) = self.around.get() else { return &[] };
        let load = async || {
            let loading: Vec<_> =
                self.files.iter().map(|file| Extension::load(file, around.clone())).collect();
            let mut loaded = Vec::new();
            for one in loading {
                match one.await {
                    Ok(extension) => loaded.push(extension),
                    Err(cause) => around.host.publish(Event::new(
                        AgentId::MAIN,
                        EventKind::Warning { message: refusal(cause) },
                    )),
                }
            }
            loaded
        };
        self.loaded.get_or_init(load).await
    }

    /// Loads them and tells them that the session is open, the first time.
    pub async fn start(&self) -> &[Arc<Extension>] {
        let loaded = self.load().await;
        let open = async || {
            for extension in loaded {
                extension.open().await;
            }
        };
        self.opened.get_or_init(open).await;
        loaded
    }

    /// Those that have loaded, in the order of their keys.
    pub fn loaded(&self) -> &[Arc<Extension>] {
        self.loaded.get().map_or(&[], Vec::as_slice)
    }

    /// Ends their threads.
    pub async fn shut_down(&self) {
        for extension in self.loaded() {
            extension.engine.stop().await;
        }
    }
}

fn refusal(cause: String) -> String {
    format!("an extension is not loaded: {cause}")
}
