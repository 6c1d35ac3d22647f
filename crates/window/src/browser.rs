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
use crate::Options;

const NAMES: [&str; 6] = [
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "microsoft-edge",
    "microsoft-edge-stable",
];
const MACOS_APPS: [&str; 3] = ["Google Chrome", "Chromium", "Microsoft Edge"];
const START_LIMIT: Duration = Duration::from_secs(45);
/// A browser that takes longer than this over a trifle has hung.
const PATIENCE: Duration = Duration::from_secs(10);

/// The browser makes a socket below its profile, and the path of a socket is at most 104 bytes.
const LONGEST_TEMPORARY_FOLDER: usize = 30;

/// A pipe, unlike a port, lets no other process drive the browser, and ends it by closing.
const CONTROL: &str = "--remote-debugging-pipe --no-startup-window --no-first-run --no-default-browser-check \
    --password-store=basic --use-mock-keychain --disable-dev-shm-usage --disable-popup-blocking \
    --disable-hang-monitor --enable-unsafe-swiftshader --disable-search-engine-choice-screen";
/// Updates and the list of Google accounts have no switch, so they get addresses that lead nowhere.
const NO_BACKGROUND_NETWORKING: &str = "--disable-background-networking --disable-component-update --disable-sync \
    --disable-default-apps --disable-extensions --disable-component-extensions-with-background-pages \
    --component-updater=url-source=about:blank --gaia-url=http://127.0.0.1:0 --allow-browser-signin=false \
    --disable-domain-reliability --disable-breakpad --no-pings --disable-field-trial-config \
    --disable-features=AutofillServerCommunication,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,Translate";
const NO_PAUSING: &str = "--disable-background-timer-throttling --disable-backgrounding-occluded-windows --disable-renderer-backgrounding";

/// The `configured` browser, or else one that is installed. An error says how to get one.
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
    let found = NAMES.into_iter().find_map(find).or_else(|| apps.find(|path| path.exists()));
    found.ok_or_else(|| "none is on PATH; install Chromium, Chrome or Edge, or name one as `browser` in settings".to_owned())
}

/// Dropping it ends the browser.
pub(crate) struct Browser {
    connection: Connection,
    pages: Pages,
    contexts: Contexts,
    places: Arc<Semaphore>,
    is_visible: bool,
    _profile: TempDir,
}

impl Browser {
    pub async fn launch(options: &Options, places: Arc<Semaphore>) -> Result<Arc<Self>, String> {
        let failed = |cause: &dyn std::fmt::Display| format!("The browser did not start: {cause}.");
        let program = options.browser.as_deref().ok_or_else(|| failed(&"there is none"))?;
        let profile = new_profile().map_err(|error| failed(&error))?;
        let line = command_line(program, profile.path(), options.has_display);
        let peer = Peer::start(&*options.processes, &line, Path::new("/"), b'\0')
            .await
            .map_err(|error| failed(&error))?;
        let browser = Arc::new_cyclic(|this: &Weak<Self>| {
            let this = this.clone();
            let connection = Connection::new(peer, move |event| {
                this.upgrade().into_iter().for_each(|browser| browser.hear(&event))
            });
            Self {
                connection,
                pages: Pages::default(),
                contexts: Contexts::default(),
                places,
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
        browser.connection.tell(None, "Browser.setDownloadBehavior", json!({"behavior": "deny"}));
        Ok(browser)
    }

    /// One that has hung is ended.
    pub async fn answers(&self) -> bool {
        let answer =
            timeout(PATIENCE, self.connection.call(None, "Browser.getVersion", json!({}))).await;
        if answer.is_err() {
            self.connection.close("the browser hung, and was ended");
        }
        matches!(answer, Ok(Ok(_)))
    }

    /// With a `localhost_proxy`, the tab's requests to `localhost` go there.
    pub async fn open_tab(
        self: Arc<Self>,
        localhost_proxy: Option<SocketAddr>,
        place: OwnedSemaphorePermit,
    ) -> Result<BrowserTab, String> {
        let opening = async {
            // Headless, each has a window of its own, so that none is ever behind another.
            let needs_window =
                !self.is_visible || self.pages.is_empty() || localhost_proxy.is_some();
            let mut blank = json!({"url": "about:blank", "newWindow": needs_window});
            let mut context = None;
            if let Some(proxy) = localhost_proxy {
                let shared = context.insert(self.contexts.behind(proxy, &self).await?);
                blank["browserContextId"] = shared.id.clone();
            }
            let made = self.connection.call(None, "Target.createTarget", blank).await?;
            let page = self.pages.wait_for(made["targetId"].as_str().unwrap_or_default()).await;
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
        Ok(BrowserTab::new(self, page, context, place))
    }
}

fn new_profile() -> std::io::Result<TempDir> {
    let usual = std::env::temp_dir();
    let is_short = usual.as_os_str().len() <= LONGEST_TEMPORARY_FOLDER;
    let profile = tempfile::Builder::new()
        .prefix(&posse_core::text::temporary_prefix())
        .permissions(PermissionsExt::from_mode(0o700))
        .tempdir_in(if is_short { usual } else { "/tmp".into() })?;
    // Each of these would tell the browser's maker something of a page or a password.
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

/// The shell outlasts the browser, to remove the profile even if posse has been killed.
fn command_line(program: &Path, profile: &Path, is_visible: bool) -> String {
    let [program, profile] = [program, profile].map(|path| shell_word(&path.to_string_lossy()));
    let headless = if is_visible { "" } else { "--headless --hide-scrollbars --mute-audio" };
    // As root it does not start otherwise.
    let as_root = if nix::unistd::geteuid().is_root() { "--no-sandbox" } else { "" };
    format!(
        "trap : TERM; TMPDIR={profile} {program} {CONTROL} {NO_BACKGROUND_NETWORKING} {NO_PAUSING} {headless} {as_root} \
         --user-data-dir={profile} 3<&0 4>&1 </dev/null >&2; rm -rf {profile}"
    )
}
