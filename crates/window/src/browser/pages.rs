//! What the browser's events say of each page.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use posse_core::text::unquoted;
use posse_core::{CancellationToken, text};
use serde_json::{Value, json};
use tokio::sync::{Notify, OwnedSemaphorePermit};
use tokio::time::Instant;

use super::Browser;
use super::connection::Message;
use crate::MAX_BROWSER_TABS;

pub(super) const CLOSED_ITSELF: &str = "its page closed itself, or the user closed it";
const MAX_REMARKS: usize = 15;
const MAX_WATCHED_REQUESTS: usize = 1000;

#[derive(Default)]
pub(super) struct Pages {
    by_session: Mutex<HashMap<String, Arc<Page>>>,
    added: Notify,
}

pub(super) struct Page {
    pub session: String,
    /// It is the id of its main frame too.
    pub target: String,
    /// Fires once [`PageState::gone`] is set.
    pub ended: CancellationToken,
    state: Mutex<PageState>,
}

#[derive(Default)]
pub(super) struct PageState {
    pub url: String,
    pub title: String,
    /// A new document is on its way, and has not been parsed.
    pub is_navigating: bool,
    pub requests: HashSet<String>,
    pub last_activity: Option<Instant>,
    pub gone: Option<&'static str>,
    pub popups: Vec<(Arc<Page>, OwnedSemaphorePermit)>,
    remarks: Vec<String>,
    unshown_remarks: usize,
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
        self.state().gone.get_or_insert(cause);
        self.ended.cancel();
    }
}

impl PageState {
    fn remark(&mut self, remark: &str) {
        let remark = text::one_line(remark, 300);
        if self.remarks.len() == MAX_REMARKS {
            self.unshown_remarks += 1;
        } else if !self.remarks.contains(&remark) {
            self.remarks.push(remark);
        }
    }

    /// The errors and dialogs since this was last asked, a line each.
    pub fn take_remarks(&mut self) -> Vec<String> {
        if let more @ 1.. = std::mem::take(&mut self.unshown_remarks) {
            self.remarks.push(format!("[{more} more are not shown.]"));
        }
        std::mem::take(&mut self.remarks)
    }
}

impl Browser {
    pub(super) fn hear(&self, Message { method, params, session_id, .. }: &Message) {
        let word = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        match &**method {
            "Target.attachedToTarget" => {
                return self.watch(word(&params["sessionId"]), &params["targetInfo"]);
            }
            "Target.detachedFromTarget" => {
                let page = self.pages.lock().remove(&word(&params["sessionId"]));
                return page.into_iter().for_each(|page| page.end(CLOSED_ITSELF));
            }
            _ => {}
        }
        let Some(page) = self.pages.lock().get(session_id).cloned() else { return };
        if method == "Inspector.targetCrashed" {
            return page.end("its page crashed");
        }
        let is_main = params["frameId"] == page.target || params["frame"]["id"] == page.target;
        let mut state = page.state();
        match &**method {
            "Page.frameStartedLoading" if is_main => state.is_navigating = true,
            "Page.frameStoppedLoading" if is_main => state.is_navigating = false,
            "Page.domContentEventFired" => state.is_navigating = false,
            "Page.frameNavigated" if is_main => {
                (state.url, state.title) = (word(&params["frame"]["url"]), String::new());
                state.requests.clear();
            }
            "Network.requestWillBeSent"
                if params["type"] != "EventSource"
                    && state.requests.len() < MAX_WATCHED_REQUESTS =>
            {
                state.requests.insert(word(&params["requestId"]));
            }
            "Network.responseReceived"
                if is_main
                    && params["type"] == "Document"
                    && is_from_outside(&params["response"]) =>
            {
                state.remark("This is the user's own localhost: you run no server on that port.");
            }
            "Network.loadingFinished" | "Network.loadingFailed" => {
                state.requests.remove(&word(&params["requestId"]));
            }
            "Page.frameRequestedNavigation" => {}
            "Page.javascriptDialogOpening" => {
                let answer = json!({"accept": true, "promptText": word(&params["defaultPrompt"])});
                self.connection.tell(Some(session_id), "Page.handleJavaScriptDialog", answer);
                state.remark(&format!(
                    "A dialog ({}) was accepted: {}",
                    word(&params["type"]),
                    word(&params["message"])
                ));
            }
            "Page.downloadWillBegin" => {
                state.remark(&format!("A download was refused: {}", word(&params["url"])))
            }
            _ => {
                return error_in(method, params).into_iter().for_each(|error| state.remark(&error));
            }
        }
        state.last_activity = Some(Instant::now());
    }

    fn watch(&self, session: String, info: &Value) {
        let target = unquoted(&info["targetId"]);
        let page = Arc::new(Page {
            session,
            target,
            ended: CancellationToken::new(),
            state: Mutex::default(),
        });
        page.state().url = unquoted(&info["url"]);
        let tell = |method, params| self.connection.tell(Some(&page.session), method, params);
        for method in ["Page.enable", "Runtime.enable", "Log.enable"] {
            tell(method, json!({}));
        }
        tell("Network.enable", json!({}));
        tell("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        if !self.is_visible {
            tell(
                "Emulation.setDeviceMetricsOverride",
                json!({"width": 1280, "height": 800, "deviceScaleFactor": 1, "mobile": false}),
            );
        }
        tell("Runtime.runIfWaitingForDebugger", json!({}));
        if let Some(opener) = info["openerId"].as_str() {
            match (
                self.pages.find(opener).filter(|opener| !opener.ended.is_cancelled()),
                self.places.clone().try_acquire_owned(),
            ) {
                (Some(opener), Ok(place)) => opener.state().popups.push((page.clone(), place)),
                (opener, _) => {
                    let remark = format!(
                        "A pop-up was closed, as {MAX_BROWSER_TABS} browser tabs are open."
                    );
                    opener.into_iter().for_each(|opener| opener.state().remark(&remark));
                    self.close(&page);
                }
            }
        }
        self.pages.lock().insert(page.session.clone(), page);
        self.pages.added.notify_waiters();
    }

    /// Closes `page`, and the pop-ups of it that have not become tabs.
    pub(super) fn close(&self, page: &Page) {
        page.end("it was closed");
        self.connection.tell(None, "Target.closeTarget", json!({"targetId": page.target}));
        let popups = std::mem::take(&mut page.state().popups);
        popups.iter().for_each(|(popup, _)| self.close(popup));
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
            // The browser asks for that by itself.
            (!url.ends_with("/favicon.ico")).then(|| format!("{text} {url}"))
        }
        _ => None,
    }
}

pub(super) fn exception(details: &Value) -> String {
    details.get("exception").map_or_else(|| unquoted(&details["text"]), describe)
}

/// Words for a value that lives in the page.
pub(super) fn describe(remote: &Value) -> String {
    let known = ["value", "unserializableValue", "description", "type"]
        .into_iter()
        .find_map(|key| remote.get(key));
    known.map(unquoted).unwrap_or_default()
}
