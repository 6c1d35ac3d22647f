//! What a session provides for its window.

use std::path::PathBuf;
use std::sync::Arc;

use posse_core::{Control, Processes, async_trait};

/// The model that chooses the steps towards a `goal` on a web page.
#[async_trait]
pub trait Decider: Send + Sync {
    /// The model's reply to `prompt`. The agent that `control` belongs to pays for the request.
    ///
    /// # Errors
    ///
    /// Returns why there is no reply. That ends the goal, and the calling agent is told the cause.
    async fn decide(
        &self,
        control: &dyn Control,
        system: &str,
        prompt: &str,
    ) -> Result<String, String>;
}

/// What a [`Window`](crate::Window) works with.
pub struct Options {
    /// Runs the terminals' programs and the browser.
    pub processes: Arc<dyn Processes>,
    /// The browser's program. Without one, there are only terminal tabs.
    pub browser: Option<PathBuf>,
    /// Whether there is a display to show the browser on.
    pub has_display: bool,
    /// Chooses the steps towards a `goal`.
    pub decider: Box<dyn Decider>,
    /// Reads an environment variable. A fetch finds its proxy there.
    pub variable: Arc<ReadVariable>,
}

type ReadVariable = dyn Fn(&str) -> Option<String> + Send + Sync;
