//! A call's arguments, checked.

use std::time::Duration;

use posse_core::{ToolError, parse_declared_arguments};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use url::Url;

use crate::browser::address;
use crate::keys::Key;

const DEFAULT_WAIT_MS: u64 = 15_000;
const MAX_WAIT_MS: u64 = 600_000;
const MAX_INPUT_BYTES: usize = 256 << 10;
const MAX_KEYS: usize = 200;

/// The arguments of a call. A 0, an empty list and an empty map count as absent, because models
/// that fill in every field send them for parameters that they do not mean.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Request {
    #[schemars(with = "String", description = "\"new\", or a number to switch to")]
    pub tab: TabChoice,
    pub close_tab: u32,
    #[schemars(description = "All tabs")]
    pub close: bool,
    pub command: Option<String>,
    #[schemars(description = "As in bash")]
    pub escalate: bool,
    #[schemars(description = "Text to type")]
    pub input: Option<String>,
    #[schemars(with = "Vec<String>", description = "Such as Enter, Ctrl-C, Up")]
    pub keys: Vec<Key>,
    #[schemars(description = "Return when this text appears")]
    pub wait_for: Option<String>,
    #[schemars(description = "Default 15000")]
    timeout_ms: u64,
    #[schemars(description = "All of its text")]
    pub read: bool,
    #[schemars(with = "Option<String>", description = "WIDTHxHEIGHT")]
    pub size: Option<Size>,
    #[serde(deserialize_with = "deserialize_url")]
    #[schemars(with = "Option<String>")]
    pub url: Option<Url>,
    #[schemars(description = "A control's number")]
    pub click: u32,
    #[schemars(description = "Controls' numbers to values")]
    pub fill: Map<String, Value>,
    #[schemars(description = "JavaScript; gives its last value")]
    pub script: Option<String>,
    pub go: Option<HistoryAction>,
    #[schemars(description = "A small errand for a cheap model to do on the page")]
    pub goal: Option<String>,
    #[schemars(description = "All that it may type")]
    pub values: Vec<String>,
    pub screenshot: bool,
    #[schemars(description = "CSS: capture only this")]
    pub selector: Option<String>,
    #[serde(deserialize_with = "deserialize_url")]
    #[schemars(with = "Option<String>")]
    pub fetch: Option<Url>,
    pub page: usize,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) enum TabChoice {
    #[default]
    Current,
    New,
    Number(u32),
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum HistoryAction {
    Back,
    Forward,
    History,
}

/// A tab's size: in pixels for a page, and in cells for a terminal.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Size {
    pub width: u16,
    pub height: u16,
}

impl Request {
    pub fn parse(arguments: Value) -> Result<Self, ToolError> {
        let request: Self = parse_declared_arguments(arguments)?;
        let has_typing = request.input.is_some() || !request.keys.is_empty();
        let problem = if request.command.is_some() && (has_typing || request.needs_browser()) {
            "`command` only starts a program. Type into it, or open a page, in the next call."
        } else if request.fetch.is_some() && (request.has_effect() || request.closes()) {
            "`fetch` uses no tab. Give it alone, or with `page`."
        } else if request.fetch.is_none() && request.page > 1 {
            "`page` needs `fetch`, with the same address as before."
        } else if request.closes() && request.has_effect() {
            "Close tabs in a call that does nothing else."
        } else if request.tab == TabChoice::New
            && request.command.is_none()
            && request.url.is_none()
            && request.fetch.is_none()
        {
            "A new tab needs `command` or `url`."
        } else if request.input.as_ref().is_some_and(|input| input.len() > MAX_INPUT_BYTES)
            || request.keys.len() > MAX_KEYS
        {
            "One call types at most 256 KiB and 200 keys."
        } else {
            return Ok(request);
        };
        Err(ToolError::new(problem))
    }

    pub fn closes(&self) -> bool {
        self.close || self.close_tab > 0
    }

    /// Whether the call asks for something that only a browser tab can do.
    pub fn needs_browser(&self) -> bool {
        self.url.is_some()
            || self.go.is_some()
            || self.click > 0
            || !self.fill.is_empty()
            || self.script.is_some()
            || self.goal.is_some()
    }

    /// Whether the call sends anything to a program or a page, and does not only look.
    pub fn has_effect(&self) -> bool {
        self.command.is_some()
            || self.input.is_some()
            || !self.keys.is_empty()
            || self.needs_browser()
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_millis(if self.timeout_ms == 0 {
            DEFAULT_WAIT_MS
        } else {
            self.timeout_ms.min(MAX_WAIT_MS)
        })
    }
}

fn deserialize_url<'de, D: serde::Deserializer<'de>>(value: D) -> Result<Option<Url>, D::Error> {
    address::parse(&String::deserialize(value)?).map(Some).map_err(serde::de::Error::custom)
}

impl TryFrom<Value> for TabChoice {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match posse_core::text::unquoted(&value).trim() {
            "new" => Ok(Self::New),
            "0" | "current" => Ok(Self::Current),
            number => number.parse().map(Self::Number).or(Err("give \"new\" or a tab's number")),
        }
    }
}

impl TryFrom<String> for Size {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let side = |text: &str| text.trim().parse().ok().filter(|side| (2..=4000).contains(side));
        let sides = text
            .split_once(['x', 'X', '×'])
            .and_then(|(width, height)| side(width).zip(side(height)));
        sides
            .map(|(width, height)| Self { width, height })
            .ok_or("write it as 800x600, with sides of at most 4000")
    }
}
