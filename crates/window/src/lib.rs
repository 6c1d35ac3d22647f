//! Internal to posse: the `window` tool, with its terminal and browser tabs and its `fetch`.
//!
//! A session has one [`Window`], made from [`Options`]. The window keeps a list of tabs for each
//! agent, and one browser for all of them. [`Window::tool`] gives the tool that an agent calls.
//! [`find_browser`] finds the browser's program, and a [`Decider`] is the second model that works
//! towards a `goal` on a page.
//!
//! Inside, `tool` turns a call into a `Request` and picks its tab. `terminal` and `browser` each
//! implement the trait `Tab`, and `fetch` needs no tab. Nothing is started before the first call
//! that needs it.

mod browser;
mod fetch;
mod keys;
mod options;
mod request;
mod spec;
mod tabs;
mod terminal;
mod tool;

use std::collections::HashMap;

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use posse_core::AgentId;
use tokio::sync::Semaphore;

pub use browser::find_browser;
pub use fetch::recorded::read_recorded_page;
pub use options::{Decider, Options};

use browser::{Browser, MAX_BROWSER_TABS};
use fetch::Fetcher;
use tabs::Tabs;
use terminal::MAX_TERMINAL_TABS;

/// The tabs of one session.
pub struct Window {
    options: Options,
    terminal_slots: Arc<Semaphore>,
    browser_slots: Arc<Semaphore>,
    browser: tokio::sync::Mutex<Option<Arc<Browser>>>,
    tabs: Mutex<HashMap<AgentId, Arc<tokio::sync::Mutex<Tabs>>>>,
    fetcher: Fetcher,
}

impl Window {
    /// A window with no tabs.
    pub fn new(options: Options) -> Arc<Self> {
        Arc::new(Self {
            options,
            terminal_slots: Arc::new(Semaphore::new(MAX_TERMINAL_TABS)),
            browser_slots: Arc::new(Semaphore::new(MAX_BROWSER_TABS)),
            browser: Default::default(),
            tabs: Mutex::default(),
            fetcher: Fetcher::default(),
        })
    }

    /// Closes the tabs of `agent`, and forgets the pages that it has fetched.
    pub fn release(&self, agent: AgentId) {
        self.fetcher.release(agent);
        if self.all_tabs().remove(&agent).is_some() {
            self.quit_idle_browser();
        }
    }

    fn all_tabs(&self) -> MutexGuard<'_, HashMap<AgentId, Arc<tokio::sync::Mutex<Tabs>>>> {
        self.tabs.lock()
    }

    /// The session's browser. A new one is started if there is none, or if it no longer answers.
    async fn running_browser(&self) -> Result<Arc<Browser>, String> {
        let mut running = self.browser.lock().await;
        if let Some(browser) = &*running
            && browser.is_responsive().await
        {
            return Ok(browser.clone());
        }
        let browser = Browser::launch(&self.options, self.browser_slots.clone()).await?;
        *running = Some(browser.clone());
        Ok(browser)
    }

    /// Ends the browser if it has no tabs. Each tab holds a reference to the browser, so a count of
    /// 1 means that none is left.
    fn quit_idle_browser(&self) {
        if let Ok(mut running) = self.browser.try_lock() {
            running.take_if(|browser| Arc::strong_count(browser) == 1);
        }
    }
}

/// Whether a window can be shown to the user, going by the environment that `variable` reads.
pub fn has_display(variable: impl Fn(&str) -> Option<std::ffi::OsString>) -> bool {
    let is_set = |name| variable(name).is_some_and(|value| !value.is_empty());
    let is_local_mac = cfg!(target_os = "macos") && !is_set("SSH_CONNECTION");
    is_set("DISPLAY") || is_set("WAYLAND_DISPLAY") || is_local_mac
}
