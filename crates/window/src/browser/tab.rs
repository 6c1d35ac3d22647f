//! One call on a web page: its steps in order, and the report on them.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use posse_core::text::unquoted;
use posse_core::{Action, Image, ToolOutput, async_trait, text};
use serde_json::{Value, json};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep, timeout};

use super::contexts::Context;
use super::pages::{CLOSED_ITSELF, Page, exception};
use super::{ANSWER_TIMEOUT, Browser};
use crate::request::{HistoryAction, Request, Size};
use crate::tabs::{Tab, TabContext};

const HELPERS: &str = include_str!("page.js");
pub(super) const OUTLINE_BYTES: usize = 8000;
const READ_BYTES: usize = 50_000;
const MAX_SIDE: f64 = 1280.0;
const POLL_INTERVAL: Duration = Duration::from_millis(25);
/// A page has settled when it has made no request for this long.
const QUIET_TIME: Duration = Duration::from_millis(150);
/// The longest wait for a page to settle, once its document has loaded.
const MAX_SETTLE_TIME: Duration = Duration::from_secs(2);

pub(crate) struct BrowserTab {
    browser: Arc<Browser>,
    page: Arc<Page>,
    context: Option<Arc<Context>>,
    /// Whether a call was cut short, which may have left a script running.
    may_be_stuck: bool,
    _slot: OwnedSemaphorePermit,
}

/// Describes for the gate what `request` would do on the page at `address`.
pub(crate) fn action(request: &Request, address: Option<&str>) -> Action {
    let mut lines = Vec::new();
    if let Some(url) = &request.url {
        lines.push(format!("open {url}"));
    } else if let Some(address) = address {
        lines.push(format!("On {}", text::one_line(address, 200)));
    }
    if let Some(go) = request.go {
        let line = match go {
            HistoryAction::Back => "go back",
            HistoryAction::Forward => "go forward",
            HistoryAction::History => "list the history",
        };
        lines.push(line.to_owned());
    }
    for (number, value) in &request.fill {
        lines.push(format!("fill [{number}] with {value}"));
    }
    if request.click > 0 {
        lines.push(format!("click [{}]", request.click));
    }
    if let Some(input) = &request.input {
        lines.push(format!("type {input}"));
    }
    for key in &request.keys {
        lines.push(format!("press {key}"));
    }
    if let Some(script) = &request.script {
        lines.push(format!("run this script:\n{script}"));
    }
    if let Some(goal) = &request.goal {
        lines.push(format!("have a model do this, typing only {:?}: {goal}", request.values));
    }
    Action::Other { summary: lines.join("\n") }
}

impl BrowserTab {
    pub(super) fn new(
        browser: Arc<Browser>,
        page: Arc<Page>,
        context: Option<Arc<Context>>,
        slot: OwnedSemaphorePermit,
    ) -> Self {
        Self { browser, page, context, may_be_stuck: false, _slot: slot }
    }

    pub(super) async fn call(&self, method: &str, params: Value) -> Result<Value, String> {
        let answer = self.browser.connection.call(Some(&self.page.session), method, params);
        self.page
            .ended
            .run_until_cancelled(answer)
            .await
            .unwrap_or_else(|| Err("the page is gone".to_owned()))
    }

    /// Calls a function of `page.js`, in a world that the page's own scripts cannot reach.
    pub(super) async fn helper(&self, name: &str, argument: Value) -> Result<Value, String> {
        let world = self
            .call(
                "Page.createIsolatedWorld",
                json!({"frameId": self.page.target, "worldName": "posse"}),
            )
            .await?;
        let call = json!({
            "functionDeclaration": HELPERS,
            "executionContextId": world["executionContextId"],
            "arguments": [{"value": name}, {"value": argument}],
            "returnByValue": true,
            "userGesture": true,
        });
        let mut called = self.call("Runtime.callFunctionOn", call).await?;
        if let Some(details) = called.get("exceptionDetails") {
            return Err(exception(details));
        }
        Ok(called["result"]["value"].take())
    }

    /// Waits until the navigation and the requests that an action started have finished.
    pub(super) async fn settle(&self) {
        let mut since = Instant::now();
        while since.elapsed() < MAX_SETTLE_TIME && self.closed_reason().is_none() {
            sleep(POLL_INTERVAL).await;
            let state = self.page.state();
            if state.is_navigating {
                since = Instant::now();
            } else if state.requests.is_empty()
                && state.last_activity.map_or(since, |last| last.max(since)).elapsed() >= QUIET_TIME
            {
                return;
            }
        }
    }

    /// Runs `step`. If it takes longer than `limit`, whatever holds the page up is stopped.
    pub(super) async fn with_timeout<T>(
        &self,
        limit: Duration,
        step: impl Future<Output = Result<T, String>>,
    ) -> Result<T, String> {
        if let Ok(done) = timeout(limit, step).await {
            return done;
        }
        let what = if self.page.state().is_navigating {
            "the page did not load"
        } else {
            "the page or a script did not finish"
        };
        self.recover().await;
        Err(format!("{what} within {} s, and was stopped", limit.as_secs_f64()))
    }

    /// Stops a load or a script that blocks the page. A page that still does not answer is closed.
    async fn recover(&self) {
        let notify =
            |method| self.browser.connection.notify(Some(&self.page.session), method, json!({}));
        let answers = async |limit| {
            timeout(limit, self.call("Runtime.evaluate", json!({"expression": "0"}))).await.is_ok()
        };
        if self.page.state().is_navigating {
            notify("Page.stopLoading");
        }
        if !answers(ANSWER_TIMEOUT / 5).await {
            notify("Runtime.terminateExecution");
            if !answers(ANSWER_TIMEOUT / 2).await && self.browser.is_responsive().await {
                self.page.end("its page no longer answers");
            }
        }
    }

    async fn perform_actions(
        &self,
        request: &Request,
        effects: &mut Vec<String>,
    ) -> Result<(), String> {
        if let Some(Size { width, height }) = request.size {
            let metrics =
                json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
            self.call("Emulation.setDeviceMetricsOverride", metrics).await?;
        }
        if let Some(url) = &request.url {
            let reply = self.call("Page.navigate", json!({"url": url.as_str()})).await?;
            self.settle().await;
            if let Some(error) =
                reply["errorText"].as_str().filter(|error| !error.contains("HTTP_RESPONSE_CODE"))
            {
                return Err(format!("{url} could not be opened: {error}"));
            }
        }
        if let Some(go) = request.go {
            effects.push(self.go(go).await?);
        }
        for (number, value) in request.fill.iter().filter(|(_, value)| !value.is_null()) {
            effects.push(self.fill(number.trim_matches(['[', ']']), &unquoted(value)).await?);
        }
        if request.click > 0 {
            effects.push(self.click(request.click).await?);
        }
        if let Some(input) = &request.input {
            self.call("Input.insertText", json!({"text": input})).await?;
        }
        for key in &request.keys {
            self.press(key).await?;
        }
        if let Some(script) = &request.script {
            self.settle().await;
            effects.push(format!("The script gave: {}", self.evaluate(script).await?));
        }
        self.settle().await;
        Ok(())
    }

    async fn wait_for_text(&self, wanted: &str) {
        while self.closed_reason().is_none()
            && self.helper("shows", wanted.into()).await != Ok(true.into())
        {
            sleep(QUIET_TIME).await;
        }
    }

    pub(super) async fn outline(&self, max_bytes: usize) -> Result<String, String> {
        let take = async || {
            // The helper fails while the document is being replaced, so it gets a second try.
            if let Ok(outline) = self.helper("outline", max_bytes.into()).await {
                return Ok(outline);
            }
            self.settle().await;
            self.helper("outline", max_bytes.into()).await
        };
        let outline = match self.with_timeout(ANSWER_TIMEOUT, take()).await {
            Err(_) if self.closed_reason().is_none() => {
                self.with_timeout(ANSWER_TIMEOUT, take()).await?
            }
            other => other?,
        };
        let mut state = self.page.state();
        state.title = unquoted(&outline["title"]);
        state.url = unquoted(&outline["url"]);
        Ok(format!("Page: {}\n{}", label(&state.title, &state.url), unquoted(&outline["text"])))
    }

    async fn screenshot(&self, selector: Option<&str>) -> Result<Image, String> {
        self.call("Page.bringToFront", json!({})).await?;
        let mut clip = self.helper("area", selector.into()).await?;
        let number = |key: &str| clip[key].as_f64().unwrap_or(1.0);
        let scale = (MAX_SIDE / number("width").max(number("height"))).min(1.0) / number("ratio");
        let is_in_view = clip["isInView"] == true;
        clip["scale"] = scale.into();
        let params = json!({"format": "jpeg", "quality": 80, "clip": clip, "captureBeyondViewport": !is_in_view});
        let captured = self.call("Page.captureScreenshot", params).await?;
        let mut image = Image::new("image/jpeg", unquoted(&captured["data"]));
        image.is_screenshot = true;
        Ok(image)
    }

    /// Does all that `request` asks for, and then outlines the page. Adds a line to `effects` for
    /// each step, so that the steps can be reported even if a later one fails.
    async fn run_request(
        &self,
        request: &Request,
        caller: &TabContext<'_>,
        effects: &mut Vec<String>,
    ) -> Result<ToolOutput, String> {
        self.page.state().requests.clear();
        let began = Instant::now();
        self.with_timeout(request.timeout(), self.perform_actions(request, effects)).await?;
        if let Some(goal) = &request.goal {
            self.pursue_goal(goal, request, caller, effects).await?;
        }
        if let Some(wanted) = &request.wait_for {
            let time_left =
                request.timeout().saturating_sub(began.elapsed()).max(MAX_SETTLE_TIME / 4);
            if timeout(time_left, self.wait_for_text(wanted)).await.is_err() {
                effects.push("The text of `wait_for` did not appear in time.".to_owned());
            }
        }
        let max_bytes = if request.read { READ_BYTES } else { OUTLINE_BYTES };
        let mut output = ToolOutput::from(self.outline(max_bytes).await?);
        if request.screenshot && caller.context.takes_images {
            let screenshot = self.screenshot(request.selector.as_deref());
            output.images.push(self.with_timeout(ANSWER_TIMEOUT * 2, screenshot).await?);
        } else if request.screenshot {
            effects
                .push("No screenshot was taken, as your model cannot be shown images.".to_owned());
        }
        Ok(output)
    }
}

fn label(title: &str, url: &str) -> String {
    format!("{} {}", text::one_line(title, 100), text::one_line(url, 300)).trim().to_owned()
}

#[async_trait]
impl Tab for BrowserTab {
    fn is_page(&self) -> bool {
        true
    }

    fn label(&self) -> String {
        let state = self.page.state();
        label(&state.title, &state.url)
    }

    fn action(&self, request: &Request) -> Action {
        action(request, Some(&self.page.state().url))
    }

    async fn act(
        &mut self,
        request: &Request,
        caller: &TabContext<'_>,
    ) -> Result<ToolOutput, String> {
        // The flag stays set if this future is dropped before the call ends.
        let was_cut_short = self.may_be_stuck;
        self.may_be_stuck = true;
        if was_cut_short {
            self.recover().await;
        }
        let mut lines = Vec::new();
        let outcome = self.run_request(request, caller, &mut lines).await;
        self.may_be_stuck = false;
        lines.extend(self.page.state().take_notes());
        match outcome {
            Ok(mut output) => {
                lines.push(output.text);
                output.text = lines.join("\n");
                Ok(output)
            }
            // This is no failure, because the click may have been meant to close the page.
            Err(_) if self.page.state().closed_reason == Some(CLOSED_ITSELF) => {
                Ok(lines.join("\n").into())
            }
            Err(cause) => {
                lines.push(format!("Failed: {}.", cause.trim_end_matches('.')));
                Err(lines.join("\n"))
            }
        }
    }

    fn closed_reason(&self) -> Option<String> {
        self.browser
            .connection
            .closed()
            .or_else(|| self.page.state().closed_reason.map(str::to_owned))
    }

    fn localhost_proxy(&self) -> Option<SocketAddr> {
        self.context.as_ref().map(|context| context.proxy)
    }

    fn take_popups(&mut self) -> Vec<Box<dyn Tab>> {
        let popups = std::mem::take(&mut self.page.state().popups).into_iter();
        popups
            .map(|(page, slot)| {
                Box::new(Self::new(self.browser.clone(), page, self.context.clone(), slot)) as _
            })
            .collect()
    }
}

impl Drop for BrowserTab {
    fn drop(&mut self) {
        self.browser.close(&self.page);
    }
}
