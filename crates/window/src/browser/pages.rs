//! What the browser's events say of each page.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use posse_core::text::unquoted;
use posse_core::{CancellationToken, text};
use serde_json::{Value, json};
use tokio::sync::{Notify, OwnedSemaphorePermit};
use tokio::time::Instant;

use super::connection::Message;
use super::{Browser, MAX_BROWSER_TABS};

pub(super) const CLOSED_ITSELF: &str = "its page closed itself, or the user closed it";
const MAX_NOTES: usize = 15;
const MAX_WATCHED_REQUESTS: usize = 1000;

#[derive(Default)]
pub(super) struct Pages {
    by_session: Mutex<HashMap<String, Arc<Page>>>,
    added: Notify,
}

pub(super) struct Page {
    pub session: String,
    /// The id of the page's target, which is also the id of its main frame.
    pub target: String,
    /// Fires once [`PageState::closed_reason`] is set.
    pub ended: CancellationToken,
    state: Mutex<PageState>,
}

#[derive(Default)]
pub(super) struct PageState {
    pub url: String,
    pub title: String,
    /// Whether a new document is loading and has not been parsed yet.
    pub is_navigating: bool,
    pub requests: HashSet<String>,
    pub last_activity: Option<Instant>,
    pub closed_reason: Option<&'static str>,
    pub popups: Vec<(Arc<Page>, OwnedSemaphorePermit)>,
    notes: Vec<String>,
    unshown_notes: usize,
}

impl Pages {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, Arc<Page>>> {
        self.by_session.lock()
    }

    pub fn is_empty(&self) -> bool {
        self.lock().is_empty()
    }

    fn find(&self, target: &str) -> Option<Arc<Page>> {
        self.lock().values().find(|page| page.target == target).cloned()
    }

    pub async fn wait_for(&self, target: &str) -> Arc<Page> {
        loop {
            let added = self.added.notified();
            match self.find(target) {
                Some(page) => return page,
                None => added.await,
            }
        }
    }
}

impl Page {
    pub fn state(&self) -> MutexGuard<'_, PageState> {
        self.state.lock()
    }

    pub fn end(&self, cause: &'static str) {
        self.state().closed_reason.get_or_insert(cause);
        self.ended.cancel();
    }
}

impl PageState {
    fn note(&mut self, note: &str) {
        let note = text::one_line(note, 300);
        if self.notes.len() == MAX_NOTES {
            self.unshown_notes += 1;
        } else if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// The errors and dialogs since the last call of this method, a line each.
    pub fn take_notes(&mut self) -> Vec<String> {
        let more = std::mem::take(&mut self.unshown_notes);
        if more > 0 {
            self.notes.push(format!("[{more} more are not shown.]"));
        }
        std::mem::take(&mut self.notes)
    }
}

impl Browser {
    pub(super) fn handle_event(&self, Message { method, params, session_id, .. }: &Message) {
        let string = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        match &**method {
            "Target.attachedToTarget" => {
                self.watch(string(&params["sessionId"]), &params["targetInfo"]);
                return;
            }
            "Target.detachedFromTarget" => {
                let page = self.pages.lock().remove(&string(&params["sessionId"]));
                if let Some(page) = page {
                    page.end(CLOSED_ITSELF);
                }
                return;
            }
            _ => {}
        }
        let Some(page) = self.pages.lock().get(session_id).cloned() else { return };
        if method == "Inspector.targetCrashed" {
            page.end("its page crashed");
            return;
        }
        let is_main = params["frameId"] == page.target || params["frame"]["id"] == page.target;
        let mut state = page.state();
        match &**method {
            "Page.frameStartedLoading" if is_main => state.is_navigating = true,
            "Page.frameStoppedLoading" if is_main => state.is_navigating = false,
            "Page.domContentEventFired" => state.is_navigating = false,
            "Page.frameNavigated" if is_main => {
                state.url = string(&params["frame"]["url"]);
                state.title = String::new();
                state.requests.clear();
            }
            "Network.requestWillBeSent"
                if params["type"] != "EventSource"
                    && state.requests.len() < MAX_WATCHED_REQUESTS =>
            {
                state.requests.insert(string(&params["requestId"]));
            }
            "Network.responseReceived"
                if is_main
                    && params["type"] == "Document"
                    && is_from_outside(&params["response"]) =>
            {
                state.note("This is the user's own localhost: you run no server on that port.");
            }
            "Network.loadingFinished" | "Network.loadingFailed" => {
                state.requests.remove(&string(&params["requestId"]));
            }
            // This event only counts as activity.
            "Page.frameRequestedNavigation" => {}
            "Page.javascriptDialogOpening" => {
                let answer =
                    json!({"accept": true, "promptText": string(&params["defaultPrompt"])});
                self.connection.notify(Some(session_id), "Page.handleJavaScriptDialog", answer);
                state.note(&format!(
                    "A dialog ({}) was accepted: {}",
                    string(&params["type"]),
                    string(&params["message"])
                ));
            }
            "Page.downloadWillBegin" => {
                state.note(&format!("A download was refused: {}", string(&params["url"])))
            }
            _ => {
                if let Some(error) = error_in(method, params) {
                    state.note(&error);
                }
                // Other events do not count as activity.
                return;
            }
        }
        state.last_activity = Some(Instant::now());
    }

    /// Starts to follow a new page, which is paused until then, and lets it run.
    fn watch(&self, session: String, info: &Value) {
        let target = unquoted(&info["targetId"]);
        let page = Arc::new(Page {
            session,
            target,
            ended: CancellationToken::new(),
            state: Mutex::default(),
        });
        page.state().url = unquoted(&info["url"]);
        let notify = |method, params| self.connection.notify(Some(&page.session), method, params);
        for method in ["Page.enable", "Runtime.enable", "Log.enable"] {
            notify(method, json!({}));
        }
        notify("Network.enable", json!({}));
        notify("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        if !self.is_visible {
            notify(
                "Emulation.setDeviceMetricsOverride",
                json!({"width": 1280, "height": 800, "deviceScaleFactor": 1, "mobile": false}),
            );
        }
        notify("Runtime.runIfWaitingForDebugger", json!({}));
        if let Some(opener_id) = info["openerId"].as_str() {
            self.add_popup(&page, opener_id);
        }
        self.pages.lock().insert(page.session.clone(), page);
        self.pages.added.notify_waiters();
    }

    /// Hands `popup` to the page that opened it. If that page has ended, or no slot is free, the
    /// pop-up is closed.
    fn add_popup(&self, popup: &Arc<Page>, opener_id: &str) {
        let opener = self.pages.find(opener_id).filter(|opener| !opener.ended.is_cancelled());
        if let Some(opener) = opener {
            if let Ok(slot) = self.slots.clone().try_acquire_owned() {
                opener.state().popups.push((popup.clone(), slot));
                return;
            }
            let note = format!("A pop-up was closed, as {MAX_BROWSER_TABS} browser tabs are open.");
            opener.state().note(&note);
        }
        self.close(popup);
    }

    /// Closes `page`, and those of its pop-ups that have not become tabs.
    pub(super) fn close(&self, page: &Page) {
        page.end("it was closed");
        self.connection.notify(None, "Target.closeTarget", json!({"targetId": page.target}));
        let popups = std::mem::take(&mut page.state().popups);
        for (popup, _slot) in &popups {
            self.close(popup);
        }
    }
}

fn is_from_outside(response: &Value) -> bool {
    response["headers"].get(posse_process::FROM_OUTSIDE_HEADER).is_some()
}

fn error_in(method: &str, params: &Value) -> Option<String> {
    let entry = &params["entry"];
    match method {
        "Runtime.exceptionThrown" => {
            Some(format!("Uncaught: {}", exception(&params["exceptionDetails"])))
        }
        "Runtime.consoleAPICalled" if params["type"] == "error" || params["type"] == "assert" => {
            let arguments: Vec<_> = params["args"].as_array()?.iter().map(describe).collect();
            Some(format!("Console error: {}", arguments.join(" ")))
        }
        "Log.entryAdded" if entry["level"] == "error" => {
            let (text, url) = (entry["text"].as_str()?, entry["url"].as_str().unwrap_or_default());
            // The browser requests the icon by itself, so a missing one is not the page's error.
            (!url.ends_with("/favicon.ico")).then(|| format!("{text} {url}"))
        }
        _ => None,
    }
}

pub(super) fn exception(details: &Value) -> String {
    details.get("exception").map_or_else(|| unquoted(&details["text"]), describe)
}

/// Describes a JavaScript value that lives in the page.
pub(super) fn describe(remote: &Value) -> String {
    let known = ["value", "unserializableValue", "description", "type"]
        .into_iter()
        .find_map(|key| remote.get(key));
    known.map(unquoted).unwrap_or_default()
}
