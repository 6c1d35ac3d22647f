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
use super::{Browser, PATIENCE};
use crate::request::{Go, Request, Size};
use crate::tabs::{Tab, TabContext};

const HELPERS: &str = include_str!("page.js");
pub(super) const OUTLINE_BYTES: usize = 8000;
const READ_BYTES: usize = 50_000;
const MAX_SIDE: f64 = 1280.0;
const POLL: Duration = Duration::from_millis(25);
/// A page has settled after this long with no request.
const QUIET: Duration = Duration::from_millis(150);
/// The longest wait for that, once the document is there.
const LONGEST_SETTLING: Duration = Duration::from_secs(2);

pub(crate) struct BrowserTab {
    browser: Arc<Browser>,
    page: Arc<Page>,
    context: Option<Arc<Context>>,
    /// Whether a call was cut short, which may have left a script running.
    may_be_stuck: bool,
    _place: OwnedSemaphorePermit,
}

/// What `request` would do, on the page at `address`.
pub(crate) fn action(request: &Request, address: Option<&str>) -> Action {
    let mut lines = Vec::from_iter(
        address
            .filter(|_| request.url.is_none())
            .map(|url| format!("On {}", text::one_line(url, 200))),
    );
    lines.extend(request.url.as_ref().map(|url| format!("open {url}")));
    lines.extend(request.go.map(|go| {
        match go {
            Go::Back => "go back",
            Go::Forward => "go forward",
            Go::History => "list the history",
        }
        .to_owned()
    }));
    lines
        .extend(request.fill.iter().map(|(number, value)| format!("fill [{number}] with {value}")));
    lines.extend((request.click > 0).then(|| format!("click [{}]", request.click)));
    lines.extend(request.input.as_ref().map(|input| format!("type {input}")));
    lines.extend(request.keys.iter().map(|key| format!("press {key}")));
    lines.extend(request.script.as_ref().map(|script| format!("run this script:\n{script}")));
    lines.extend(
        request
            .goal
            .as_ref()
            .map(|goal| format!("have a model do this, typing only {:?}: {goal}", request.values)),
    );
    Action::Other { summary: lines.join("\n") }
}

impl BrowserTab {
    pub(super) fn new(
        browser: Arc<Browser>,
        page: Arc<Page>,
        context: Option<Arc<Context>>,
        place: OwnedSemaphorePermit,
    ) -> Self {
        Self { browser, page, context, may_be_stuck: false, _place: place }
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
        called
            .get("exceptionDetails")
            .map(exception)
            .map_or(Ok(called["result"]["value"].take()), Err)
    }

    /// Waits for what an action has set off.
    pub(super) async fn settle(&self) {
        let mut since = Instant::now();
        while since.elapsed() < LONGEST_SETTLING && self.gone().is_none() {
            sleep(POLL).await;
            let state = self.page.state();
            if state.is_navigating {
                since = Instant::now();
            } else if state.requests.is_empty()
                && state.last_activity.map_or(since, |last| last.max(since)).elapsed() >= QUIET
            {
                return;
            }
        }
    }

    /// Runs `step`. If it takes longer than `limit`, whatever holds the page up is stopped.
    pub(super) async fn within<T>(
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
        self.unstick().await;
        Err(format!("{what} within {} s, and was stopped", limit.as_secs_f64()))
    }

    async fn unstick(&self) {
        let tell =
            |method| self.browser.connection.tell(Some(&self.page.session), method, json!({}));
        let answers = async |limit| {
            timeout(limit, self.call("Runtime.evaluate", json!({"expression": "0"}))).await.is_ok()
        };
        if self.page.state().is_navigating {
            tell("Page.stopLoading");
        }
        if !answers(PATIENCE / 5).await {
            tell("Runtime.terminateExecution");
            if !answers(PATIENCE / 2).await && self.browser.answers().await {
                self.page.end("its page no longer answers");
            }
        }
    }

    async fn carry_out(&self, request: &Request, effects: &mut Vec<String>) -> Result<(), String> {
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

    async fn has_come(&self, wanted: &str) {
        while self.gone().is_none() && self.helper("shows", wanted.into()).await != Ok(true.into())
        {
            sleep(QUIET).await;
        }
    }

    pub(super) async fn outline(&self, most_bytes: usize) -> Result<String, String> {
        let take = async || {
            // A document that is being replaced cannot be asked.
            if let Ok(outline) = self.helper("outline", most_bytes.into()).await {
                return Ok(outline);
            }
            self.settle().await;
            self.helper("outline", most_bytes.into()).await
        };
        let outline = match self.within(PATIENCE, take()).await {
            Err(_) if self.gone().is_none() => self.within(PATIENCE, take()).await?,
            other => other?,
        };
        let mut state = self.page.state();
        (state.title, state.url) = (unquoted(&outline["title"]), unquoted(&outline["url"]));
        Ok(format!("Page: {}\n{}", label(&state.title, &state.url), unquoted(&outline["text"])))
    }

    async fn screenshot(&self, selector: Option<&str>) -> Result<Image, String> {
        self.call("Page.bringToFront", json!({})).await?;
        let mut clip = self.helper("area", selector.into()).await?;
        let number = |key: &str| clip[key].as_f64().unwrap_or(1.0);
        let (scale, is_in_view) = (
            (MAX_SIDE / number("width").max(number("height"))).min(1.0) / number("ratio"),
            clip["isInView"] == true,
        );
        clip["scale"] = scale.into();
        let asked = json!({"format": "jpeg", "quality": 80, "clip": clip, "captureBeyondViewport": !is_in_view});
        let mut image = Image::new(
            "image/jpeg",
            unquoted(&self.call("Page.captureScreenshot", asked).await?["data"]),
        );
        image.is_screenshot = true;
        Ok(image)
    }

    async fn work(
        &self,
        request: &Request,
        caller: &TabContext<'_>,
        effects: &mut Vec<String>,
    ) -> Result<ToolOutput, String> {
        self.page.state().requests.clear();
        let began = Instant::now();
        self.within(request.timeout(), self.carry_out(request, effects)).await?;
        if let Some(goal) = &request.goal {
            self.pursue(goal, request, caller, effects).await?;
        }
        if let Some(wanted) = &request.wait_for
            && timeout(
                request.timeout().saturating_sub(began.elapsed()).max(LONGEST_SETTLING / 4),
                self.has_come(wanted),
            )
            .await
            .is_err()
        {
            effects.push("The text of `wait_for` did not appear in time.".to_owned());
        }
        let mut output = ToolOutput::from(
            self.outline(if request.read { READ_BYTES } else { OUTLINE_BYTES }).await?,
        );
        if request.screenshot && caller.context.takes_images {
            output.images.push(
                self.within(PATIENCE * 2, self.screenshot(request.selector.as_deref())).await?,
            );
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
        if std::mem::replace(&mut self.may_be_stuck, true) {
            self.unstick().await;
        }
        let mut lines = Vec::new();
        let worked = self.work(request, caller, &mut lines).await;
        self.may_be_stuck = false;
        lines.extend(self.page.state().take_remarks());
        match worked {
            Ok(mut output) => {
                lines.push(output.text);
                output.text = lines.join("\n");
                Ok(output)
            }
            // A click may well be meant to close its page.
            Err(_) if self.page.state().gone == Some(CLOSED_ITSELF) => Ok(lines.join("\n").into()),
            Err(cause) => {
                lines.push(format!("Failed: {}.", cause.trim_end_matches('.')));
                Err(lines.join("\n"))
            }
        }
    }

    fn gone(&self) -> Option<String> {
        self.browser.connection.closed().or_else(|| self.page.state().gone.map(str::to_owned))
    }

    fn localhost_proxy(&self) -> Option<SocketAddr> {
        self.context.as_ref().map(|context| context.proxy)
    }

    fn take_opened(&mut self) -> Vec<Box<dyn Tab>> {
        let popups = std::mem::take(&mut self.page.state().popups).into_iter();
        popups
            .map(|(page, place)| {
                Box::new(Self::new(self.browser.clone(), page, self.context.clone(), place)) as _
            })
            .collect()
    }
}

impl Drop for BrowserTab {
    fn drop(&mut self) {
        self.browser.close(&self.page);
    }
}
