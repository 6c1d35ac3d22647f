//! The basic actions on a page: moving through the history, clicking, typing and running a script.

use posse_core::text;
use posse_core::text::unquoted;
use serde_json::{Value, json};

use super::pages::{describe, exception};
use super::tab::BrowserTab;
use crate::keys::Key;
use crate::request::HistoryAction;

const MAX_VALUE_BYTES: usize = 20_000;
const MAX_HISTORY: usize = 30;

/// Runs in the page with a script's value as `this`, which may be a promise.
const INTO_TEXT: &str = "async function (most) { 'use strict'; const value = await this; let text; \
    try { text = value instanceof Node ? value.outerHTML ?? value.textContent : typeof value == 'string' ? value \
    : value instanceof Error ? String(value) \
    : JSON.stringify(value, (_, v) => v instanceof Set || v instanceof Map || v instanceof NodeList ? [...v] : v instanceof Element ? v.outerHTML : v); } catch {} \
    return (text ?? String(value)).slice(0, most); }";

impl BrowserTab {
    pub(super) async fn go(&self, go: HistoryAction) -> Result<String, String> {
        let history = self.call("Page.getNavigationHistory", json!({})).await?;
        let entries = history["entries"].as_array().map_or(&[][..], Vec::as_slice);
        let mut visited =
            entries.iter().zip(0..).filter(|(entry, _)| entry["url"] != "about:blank");
        let current = history["currentIndex"].as_i64().unwrap_or(0);
        let (step, direction) = match go {
            HistoryAction::Back => (-1, "back"),
            HistoryAction::Forward => (1, "forward"),
            HistoryAction::History => {
                let lines = visited.map(|(entry, index)| {
                    let line = text::one_line(
                        &format!("{} {}", unquoted(&entry["title"]), unquoted(&entry["url"])),
                        200,
                    );
                    format!("\n- {line}{}", if index == current { " (current)" } else { "" })
                });
                let lines: String =
                    lines.collect::<Vec<_>>().into_iter().rev().take(MAX_HISTORY).collect();
                return Ok(format!("History, latest first:{lines}"));
            }
        };
        let (entry, _) = visited
            .find(|(_, index)| *index == current + step)
            .ok_or(format!("there is no page to go {direction} to"))?;
        self.call("Page.navigateToHistoryEntry", json!({"entryId": entry["id"]})).await?;
        self.settle().await;
        Ok(format!("Went {direction}."))
    }

    pub(super) async fn click(&self, number: u32) -> Result<String, String> {
        let aim = self.helper("aim", number.into()).await?;
        for (kind, button) in
            [("mouseMoved", "none"), ("mousePressed", "left"), ("mouseReleased", "left")]
        {
            let event = json!({"type": kind, "x": aim["x"], "y": aim["y"], "button": button, "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event).await?;
        }
        Ok(format!("Clicked {}.", unquoted(&aim["name"])))
    }

    pub(super) async fn fill(&self, number: &str, value: &str) -> Result<String, String> {
        let field = self.helper("fill", json!({"number": number, "value": value})).await?;
        // Text is typed and not assigned, because frameworks notice only real input.
        if field["isToBeTyped"] == true {
            if value.is_empty() {
                self.press(&Key::try_from("Delete".to_owned())?).await?;
            } else {
                self.call("Input.insertText", json!({"text": value})).await?;
            }
        }
        // A failure is expected here, because a page may navigate as soon as a field has changed.
        let note = self
            .helper("endFilling", json!({"number": number, "value": value}))
            .await
            .unwrap_or("".into());
        Ok(format!("Filled {}{}.", unquoted(&field["name"]), unquoted(&note)))
    }

    pub(super) async fn press(&self, key: &Key) -> Result<(), String> {
        for kind in ["keyDown", "keyUp"] {
            let mut event = key.for_browser();
            event["type"] = kind.into();
            self.call("Input.dispatchKeyEvent", event).await?;
        }
        Ok(())
    }

    /// Runs `script` as the page's console would, and returns its value as text.
    pub(super) async fn evaluate(&self, script: &str) -> Result<String, String> {
        let evaluate = async |expression: &str| {
            let params = json!({"expression": expression, "replMode": true, "awaitPromise": true, "userGesture": true});
            value_of(self.call("Runtime.evaluate", params).await?)
        };
        let mut value = match evaluate(script).await {
            Err(error) if error.contains("SyntaxError: Illegal return") => {
                evaluate(&format!("await (async () => {{{script}\n}})()")).await?
            }
            other => other?,
        };
        if let Some(object) = value.get("objectId") {
            let params = json!({
                "objectId": object,
                "functionDeclaration": INTO_TEXT,
                "arguments": [{"value": MAX_VALUE_BYTES + 1}],
                "awaitPromise": true,
            });
            value = value_of(self.call("Runtime.callFunctionOn", params).await?)?;
        }
        Ok(match describe(&value) {
            long if long.len() > MAX_VALUE_BYTES => format!(
                "{}\n[Cut at {MAX_VALUE_BYTES} bytes. Ask for less.]",
                text::head(&long, MAX_VALUE_BYTES)
            ),
            whole => whole,
        })
    }
}

fn value_of(mut reply: Value) -> Result<Value, String> {
    match reply.get("exceptionDetails").map(exception) {
        Some(error) => Err(format!("the script threw {}", text::head(&error, 2000))),
        None => Ok(reply["result"].take()),
    }
}
