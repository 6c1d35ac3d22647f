//! The options of a Chat Completions request, in each server's dialect.

use posse_core::Thinking;
use serde_json::{Map, Value, json};

use crate::file::{Compat, ModelEntry};
use crate::thinking::Level;

/// The fields of a request that may change from one turn to the next.
pub(super) fn options(
    entry: &ModelEntry,
    level: Option<Level<'_>>,
    limit: Option<u64>,
    cache_key: &str,
) -> Map<String, Value> {
    let compat = &entry.compat;
    let mut fields = Map::new();
    if compat.supports_usage_in_streaming != Some(false) {
        fields.insert("stream_options".into(), json!({"include_usage": true}));
    }
    if let Some(limit) = limit {
        fields.insert(
            compat.max_tokens_field.as_deref().unwrap_or("max_tokens").into(),
            json!(limit),
        );
    }
    if let Some(name) = &compat.cache_key_field {
        fields.insert(name.clone(), json!(cache_key));
    }
    if let Some(routing) = &compat.open_router_routing {
        fields.insert("provider".into(), routing.clone());
    }
    if let Some(level) = level {
        ask_for_thinking(&mut fields, compat, level);
    }
    fields.extend(entry.sampling(level));
    fields
}

fn ask_for_thinking(fields: &mut Map<String, Value>, compat: &Compat, level: Level<'_>) {
    let on = level.thinking != Thinking::Off;
    let switch = json!({"type": if on { "enabled" } else { "disabled" }});
    let mut set = |name: &str, value| {
        fields.insert(name.to_owned(), value);
    };
    let effort = match compat.thinking_format.as_deref() {
        Some("openrouter") => {
            return set("reasoning", json!({"effort": level.effort.unwrap_or("none")}));
        }
        Some("qwen") => return set("enable_thinking", json!(on)),
        Some("qwen-chat-template") => {
            return set("chat_template_kwargs", json!({"enable_thinking": on}));
        }
        Some("together") => return set("reasoning", json!({"enabled": on})),
        Some("zai") => {
            set("thinking", switch);
            // Only the newer GLM models take an effort.
            level.effort.filter(|_| on && compat.supports_reasoning_effort == Some(true))
        }
        Some("deepseek") => {
            set("thinking", switch);
            level.effort.filter(|_| on)
        }
        _ => level.effort,
    };
    if let Some(effort) = effort.filter(|_| compat.supports_reasoning_effort != Some(false)) {
        set("reasoning_effort", json!(effort));
    }
}
