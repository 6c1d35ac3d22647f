//! An extension's footer and overlay, as styled lines.

use posse_core::text;
use posse_protocol::{Span, View};
use serde_json::{Value, json};

use crate::Extension;
use crate::api::parse;
use crate::engine::{Scope, Services};

const MAX_LINES: usize = 500;
const MAX_SPANS: usize = 100;
const MAX_SPAN_BYTES: usize = 2000;

impl Extension {
    /// Waits until what it shows may have changed. There can be one such waiter.
    pub async fn changed(&self) {
        self.engine.has_run().await;
    }

    /// Its footer. One that fails is empty.
    pub async fn footer(&self, width: usize) -> View {
        self.view("FooterComponent", json!({"width": width})).await.unwrap_or_default()
    }

    /// Its overlay, after `key` if one was pressed. One that fails is closed.
    pub async fn overlay(&self, (width, height): (usize, usize), key: Option<&str>) -> View {
        let view = self
            .view("OverlayComponent", json!({"width": width, "height": height, "key": key}))
            .await;
        view.unwrap_or(View { closes: true, ..View::default() })
    }

    async fn view(&self, export: &'static str, fields: Value) -> Option<View> {
        let returned: Value =
            self.try_run(export, Scope::default(), fields).await.ok()?.unwrap_or_default();
        if returned["close"] == true {
            return Some(View { closes: true, ..View::default() });
        }
        let lines = match returned {
            Value::String(text) => text.lines().take(MAX_LINES).map(Value::from).collect(),
            other => listed(other),
        };
        let lines = lines
            .into_iter()
            .take(MAX_LINES)
            .map(|line| listed(line).into_iter().take(MAX_SPANS).map(span).collect());
        let lines = lines.collect::<Result<_, _>>().inspect_err(|cause| {
            self.api.complain(&format!("{export} returned no lines: {cause}"))
        });
        Some(View { lines: lines.ok()?, closes: false })
    }
}

fn listed(value: Value) -> Vec<Value> {
    match value {
        Value::Array(items) => items,
        Value::Null => Vec::new(),
        one => vec![one],
    }
}

fn span(value: Value) -> Result<Span, String> {
    let span: Span = parse(if value.is_string() { json!({"text": value}) } else { value })?;
    Ok(Span { text: text::head(&span.text, MAX_SPAN_BYTES).to_owned(), ..span })
}
