//! Finding and starting the browser.

pub(crate) mod address;
mod connection;
mod contexts;
mod goal;
mod input;
mod pages;
mod tab;

use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use posse_core::text::shell_word;
use posse_process::Peer;
use serde_json::json;
use tempfile::TempDir;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use self::connection::Connection;
use self::contexts::Contexts;
use self::pages::Pages;
use self::tab::BrowserTab;
pub(crate) use self::tab::action;
use crate::options::Options;

/// The limit for all agents of a session together.
pub(crate) const MAX_BROWSER_TABS: usize = 8;
const PROGRAM_NAMES: [&str; 6] = [
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "microsoft-edge",
    "microsoft-edge-stable",
];
const MACOS_APPS: [&str; 3] = ["Google Chrome", "Chromium", "Microsoft Edge"];
const START_LIMIT: Duration = Duration::from_secs(45);
/// A browser that takes longer than this to answer a simple call has hung.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

/// The browser makes a socket below its profile, and the path of a socket is at most 104 bytes.
const MAX_TEMPORARY_PATH_BYTES: usize = 30;

/// The browser is driven over a pipe. Unlike a port, a pipe lets no other process in, and closing
/// it ends the browser.
const CONTROL_FLAGS: &str = "--remote-debugging-pipe --no-startup-window --no-first-run --no-default-browser-check \
    --password-store=basic --use-mock-keychain --disable-dev-shm-usage --disable-popup-blocking \
    --disable-hang-monitor --enable-unsafe-swiftshader --disable-search-engine-choice-screen";
/// Updates and the list of Google accounts have no switch, so they get addresses that lead nowhere.
const NO_BACKGROUND_NETWORKING_FLAGS: &str = "--disable-background-networking --disable-component-update --disable-sync \
    --disable-default-apps --disable-extensions --disable-component-extensions-with-background-pages \
    --component-updater=url-source=about:blank --gaia-url=http://127.0.0.1:0 --allow-browser-signin=false \
    --disable-domain-reliability --disable-breakpad --no-pings --disable-field-trial-config \
    --disable-features=AutofillServerCommunication,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,Translate";
const NO_PAUSING_FLAGS: &str = "--disable-background-timer-throttling --disable-backgrounding-occluded-windows --disable-renderer-backgrounding";

/// The program of the `configured` browser, or else of one that is installed.
///
/// # Errors
///
/// Fails if the configured program does not exist, or if none is configured or installed. The
/// message says how to get one.
pub fn find_browser(configured: Option<&str>) -> Result<PathBuf, String> {
    // A relative entry of PATH would let a cloned project supply the browser.
    let find = |name: &str| which::which_global(name).ok().filter(|path| path.is_absolute());
    if let Some(name) = configured {
        return which::which(name)
            .map_err(|_| format!("the setting `browser` is `{name}`, which is no program"));
    }
    let apps = MACOS_APPS.iter().filter(|_| cfg!(target_os = "macos"));
    let mut apps =
        apps.map(|name| PathBuf::from(format!("/Applications/{name}.app/Contents/MacOS/{name}")));
    let found =
        PROGRAM_NAMES.into_iter().find_map(find).or_else(|| apps.find(|path| path.exists()));
    found.ok_or_else(|| "none is on PATH; install Chromium, Chrome or Edge, or name one as `browser` in settings".to_owned())
}

/// A running browser. Dropping this value ends it.
pub(crate) struct Browser {
    connection: Connection,
    pages: Pages,
    contexts: Contexts,
    slots: Arc<Semaphore>,
    is_visible: bool,
    _profile: TempDir,
}

impl Browser {
    pub async fn launch(options: &Options, slots: Arc<Semaphore>) -> Result<Arc<Self>, String> {
        let failed = |cause: &dyn std::fmt::Display| format!("The browser did not start: {cause}.");
        let program = options.browser.as_deref().ok_or_else(|| failed(&"there is none"))?;
        let profile = new_profile().map_err(|error| failed(&error))?;
        let line = command_line(program, profile.path(), options);
        let peer = Peer::start(&*options.processes, &line, Path::new("/"), b'\0')
            .await
            .map_err(|error| failed(&error))?;
        let browser = Arc::new_cyclic(|this: &Weak<Self>| {
            let this = this.clone();
            let connection = Connection::new(peer, move |event| {
                if let Some(browser) = this.upgrade() {
                    browser.handle_event(&event);
                }
            });
            Self {
                connection,
                pages: Pages::default(),
                contexts: Contexts::default(),
                slots,
                is_visible: options.has_display,
                _profile: profile,
            }
        });
        // Each new page waits until it is watched, so that none of its dialogs or errors is missed.
        let attach = json!({"autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true, "filter": [{"type": "page"}]});
        let attached =
            timeout(START_LIMIT, browser.connection.call(None, "Target.setAutoAttach", attach))
                .await;
        attached.map_err(|_| failed(&"it did not answer"))?.map_err(|cause| failed(&cause))?;
        browser.connection.notify(None, "Browser.setDownloadBehavior", json!({"behavior": "deny"}));
        Ok(browser)
    }

    /// Whether the browser still answers. A browser that has hung is ended.
    pub async fn is_responsive(&self) -> bool {
        let answer =
            timeout(ANSWER_TIMEOUT, self.connection.call(None, "Browser.getVersion", json!({})))
                .await;
        if answer.is_err() {
            self.connection.close("the browser hung, and was ended");
        }
        matches!(answer, Ok(Ok(_)))
    }

    /// Opens a blank tab. Its requests to `localhost` go to `localhost_proxy`, if there is one.
    pub async fn open_tab(
        self: Arc<Self>,
        localhost_proxy: Option<SocketAddr>,
        slot: OwnedSemaphorePermit,
    ) -> Result<BrowserTab, String> {
        let opening = async {
            // In a headless browser each tab gets its own window, so that none is behind another.
            let needs_window =
                !self.is_visible || self.pages.is_empty() || localhost_proxy.is_some();
            let mut blank = json!({"url": "about:blank", "newWindow": needs_window});
            let mut context = None;
            if let Some(proxy) = localhost_proxy {
                let shared = context.insert(self.contexts.for_proxy(proxy, &self).await?);
                blank["browserContextId"] = shared.id.clone();
            }
            let created = self.connection.call(None, "Target.createTarget", blank).await?;
            let page = self.pages.wait_for(created["targetId"].as_str().unwrap_or_default()).await;
            // A renderer that is sent elsewhere before it has started often crashes.
            self.connection
                .call(Some(&page.session), "Runtime.evaluate", json!({"expression": "0"}))
                .await?;
            Ok((page, context))
        };
        let opened = timeout(START_LIMIT, opening)
            .await
            .unwrap_or_else(|_| Err("the browser did not answer".to_owned()));
        let (page, context) = opened.map_err(|cause| format!("No tab was opened: {cause}."))?;
        Ok(BrowserTab::new(self, page, context, slot))
    }
}

fn new_profile() -> std::io::Result<TempDir> {
    let default_folder = std::env::temp_dir();
    let is_short = default_folder.as_os_str().len() <= MAX_TEMPORARY_PATH_BYTES;
    let profile = tempfile::Builder::new()
        .prefix(&posse_core::text::temporary_prefix())
        .permissions(PermissionsExt::from_mode(0o700))
        .tempdir_in(if is_short { default_folder } else { "/tmp".into() })?;
    // These features are off, because each sends data on pages or passwords to the browser's maker.
    let off = json!({"enabled": false});
    let preferences = json!({
        "credentials_enable_service": false,
        "profile": {"password_manager_leak_detection": false},
        "alternate_error_pages": off,
        "safebrowsing": off,
    });
    std::fs::create_dir(profile.path().join("Default"))?;
    std::fs::write(profile.path().join("Default/Preferences"), preferences.to_string())?;
    Ok(profile)
}

/// The shell command that runs the browser. The shell outlives the browser, so that it removes the
/// profile even if posse has been killed.
fn command_line(program: &Path, profile: &Path, options: &Options) -> String {
    let program = shell_word(&program.to_string_lossy());
    let profile = shell_word(&profile.to_string_lossy());
    let headless =
        if options.has_display { "" } else { "--headless --hide-scrollbars --mute-audio" };
    // The browser refuses to start as root with its own sandbox on.
    let as_root = if nix::unistd::geteuid().is_root() { "--no-sandbox" } else { "" };
    format!(
        "trap : TERM; TMPDIR={profile} {program} {CONTROL_FLAGS} {NO_BACKGROUND_NETWORKING_FLAGS} {NO_PAUSING_FLAGS} {headless} {as_root} \
         --user-data-dir={profile} 3<&0 4>&1 </dev/null >&2; rm -rf {profile}"
    )
}
