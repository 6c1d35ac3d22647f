//! Internal to posse: the `window` tool, with its terminal and browser tabs.
//!
//! Nothing is started before the first call that needs it.

mod browser;
mod keys;
mod request;
mod spec;
mod tabs;
mod terminal;
mod tool;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use posse_core::{AgentId, Control, Processes, Tool, async_trait};
use tokio::sync::Semaphore;

pub use browser::find_browser;

use browser::Browser;
use tabs::Tabs;

const MAX_TERMINAL_TABS: usize = 4;
const MAX_BROWSER_TABS: usize = 8;

/// The model that pursues a `goal`.
#[async_trait]
pub trait Decider: Send + Sync {
    /// Its reply to `prompt`, which the caller of `control` pays for.
    async fn decide(
        &self,
        control: &dyn Control,
        system: &str,
        prompt: &str,
    ) -> Result<String, String>;
}

/// What a [`Window`] works with.
pub struct Options {
    /// Runs the terminals' programs and the browser.
    pub processes: Arc<dyn Processes>,
    /// With none, there are only terminal tabs.
    pub browser: Option<PathBuf>,
    /// Whether there is a display to show the browser on.
    pub has_display: bool,
    /// Pursues goals.
    pub decider: Box<dyn Decider>,
}

/// The tabs of one session.
pub struct Window {
    options: Options,
    terminal_places: Arc<Semaphore>,
    browser_places: Arc<Semaphore>,
    browser: tokio::sync::Mutex<Option<Arc<Browser>>>,
    tabs: Mutex<HashMap<AgentId, Arc<tokio::sync::Mutex<Tabs>>>>,
}

impl Window {
    /// A window with no tabs.
    pub fn new(options: Options) -> Arc<Self> {
        Arc::new(Self {
            options,
            terminal_places: Arc::new(Semaphore::new(MAX_TERMINAL_TABS)),
            browser_places: Arc::new(Semaphore::new(MAX_BROWSER_TABS)),
            browser: Default::default(),
            tabs: Mutex::default(),
        })
    }

    /// The tool, for agents that may or may not run commands. `None` if it could do nothing.
    pub fn tool(self: &Arc<Self>, has_terminals: bool) -> Option<Arc<dyn Tool>> {
        let tool = tool::WindowTool { window: self.clone(), has_terminals };
        (has_terminals || self.options.browser.is_some()).then(|| Arc::new(tool) as _)
    }

    /// Closes the tabs of `agent`.
    pub fn release(&self, agent: AgentId) {
        if self.all_tabs().remove(&agent).is_some() {
            self.quit_idle_browser();
        }
    }

    fn all_tabs(&self) -> MutexGuard<'_, HashMap<AgentId, Arc<tokio::sync::Mutex<Tabs>>>> {
        self.tabs.lock()
    }

    async fn running_browser(&self) -> Result<Arc<Browser>, String> {
        let mut running = self.browser.lock().await;
        match &*running {
            Some(browser) if browser.answers().await => Ok(browser.clone()),
            _ => Ok(running
                .insert(Browser::launch(&self.options, self.browser_places.clone()).await?)
                .clone()),
        }
    }

    /// Each of its tabs holds the browser too.
    fn quit_idle_browser(&self) {
        if let Ok(mut running) = self.browser.try_lock() {
            running.take_if(|browser| Arc::strong_count(browser) == 1);
        }
    }
}
