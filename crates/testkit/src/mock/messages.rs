//! The server's side of Anthropic's Messages.

use posse_core::StopReason;
use serde_json::{Value, json};

use super::SIGNATURE;
use super::checks::{
    Checked, filled_array, image, only_fields, require, string, tool_name, tool_names,
};
use super::http::Pieces;
use crate::response::words;
use crate::{Dialect, Response, Seen, SeenCall, SeenMessage};

/// Reads a request, or says why Anthropic would refuse it.
pub(super) fn read(body: &Value, _: Dialect) -> Checked<Seen> {
    let fields = "model messages system tools tool_choice stream max_tokens thinking \
                  output_config temperature top_p top_k metadata cache_control";
    only_fields(body, &[fields])?;
    require(body["stream"] == true, "the mock only streams")?;
    let limit = body["max_tokens"].as_u64().filter(|n| *n > 0).ok_or("max_tokens is required")?;
    let system = body["system"].as_array().into_iter().flatten();
    let mut seen = Seen {
        model: string(body, "model")?.to_owned(),
        system: system.map(text).collect::<Checked<_>>()?,
        tools: tool_names(body, |tool| {
            only_fields(tool, &["name description input_schema cache_control"])?;
            Ok((tool_name(tool)?, &tool["input_schema"]))
        })?,
        thinking: body["output_config"]["effort"].as_str().and_then(|effort| effort.parse().ok()),
        max_output: Some(limit),
        ..Seen::default()
    };

    let messages = filled_array(&body["messages"], "messages")?;
    for (position, message) in messages.iter().enumerate() {
        only_fields(message, &["role content"])?;
        let blocks = filled_array(&message["content"], "content")?;
        match (string(message, "role")?, position % 2) {
            ("user", 0) => read_user(blocks, &mut seen),
            ("assistant", 1) => read_reply(blocks).map(|reply| seen.messages.push(reply)),
            (role, _) => Err(format!("`{role}` is out of turn")),
        }
        .map_err(|reason| format!("messages.{position}: {reason}"))?;
    }
    seen.check_pairing()?;
    if let Some(SeenMessage::Assistant { text, .. }) = seen.messages.last() {
        require(text.trim_end() == text, "final assistant content cannot end with white space")?;
    }
    require(marks(body) <= 4, "at most 4 blocks may have cache_control")?;
    check_thinking(body, messages, limit)?;
    Ok(seen)
}

fn text(block: &Value) -> Checked<String> {
    only_fields(block, &["type text cache_control"])?;
    let text = string(block, "text")?;
    require(!text.trim().is_empty(), "text content blocks must contain non-whitespace text")?;
    Ok(text.to_owned())
}

fn read_user(blocks: &[Value], seen: &mut Seen) -> Checked {
    for block in blocks {
        if block["type"] != "tool_result" {
            seen.messages.push(SeenMessage::User(text(block)?));
            continue;
        }
        only_fields(block, &["type tool_use_id content is_error cache_control"])?;
        let mut output = String::new();
        for part in filled_array(&block["content"], "content")? {
            let source = &part["source"];
            if part["type"] == "image" && source["type"] == "base64" {
                let (kind, data) = (string(source, "media_type")?, string(source, "data")?);
                seen.images.push(image(&format!("data:{kind};base64,{data}"))?);
            } else {
                output += &text(part)?;
            }
        }
        let call_id = string(block, "tool_use_id")?.to_owned();
        seen.messages.push(SeenMessage::Tool { call_id, output });
    }
    Ok(())
}

fn read_reply(blocks: &[Value]) -> Checked<SeenMessage> {
    let (mut said, mut calls) = (String::new(), Vec::new());
    for block in blocks {
        match string(block, "type")? {
            "text" => said += &text(block)?,
            "thinking" => {
                only_fields(block, &["type thinking signature"])?;
                let signed = block["signature"] == signature(string(block, "thinking")?);
                require(signed, "Invalid `signature` in `thinking` block")?;
            }
            "redacted_thinking" => only_fields(block, &["type data"])?,
            "tool_use" => {
                only_fields(block, &["type id name input cache_control"])?;
                require(block["input"].is_object(), "a call's input must be an object")?;
                let id = tool_name(&json!({"name": block["id"]})).map_err(|_| "invalid call id")?;
                calls.push(SeenCall {
                    id,
                    name: tool_name(block)?,
                    arguments: block["input"].clone(),
                });
            }
            kind => return Err(format!("`{kind}` is no block of a reply")),
        }
    }
    require(!blocks.last().is_some_and(is_thinking), "a reply cannot end with its thinking")?;
    Ok(SeenMessage::Assistant { text: said, calls })
}

fn is_thinking(block: &Value) -> bool {
    block["type"] == "thinking" || block["type"] == "redacted_thinking"
}

fn signature(thinking: &str) -> String {
    format!("{SIGNATURE}{}", thinking.len())
}

fn marks(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(marks).sum(),
        Value::Object(fields) => {
            usize::from(fields.contains_key("cache_control"))
                + fields.values().map(marks).sum::<usize>()
        }
        _ => 0,
    }
}

fn check_thinking(body: &Value, messages: &[Value], limit: u64) -> Checked {
    let model = string(body, "model")?;
    let is_newer = model.starts_with("claude-") && model.ends_with("-5-5");
    require(!is_newer || body.get("temperature").is_none(), "temperature is not supported")?;
    match body["thinking"]["type"].as_str() {
        None => Ok(()),
        Some("disabled") => require(!is_newer || model.contains("haiku"), "it always thinks"),
        Some("adaptive") => {
            require(model != "claude-haiku-4-5", "adaptive is not supported on this model")?;
            let efforts = ["low", "medium", "high", "xhigh", "max"];
            require(efforts.contains(&string(&body["output_config"], "effort")?), "unknown effort")
        }
        Some("enabled") => {
            require(!is_newer, "budget_tokens is not supported on this model")?;
            let budget = body["thinking"]["budget_tokens"].as_u64().unwrap_or(0);
            require((1024..limit).contains(&budget), "the budget must be from 1024 to max_tokens")?;
            let calls = |reply: &&Value| {
                reply["content"].as_array().into_iter().flatten().any(|b| b["type"] == "tool_use")
            };
            let replies = messages.iter().rev().filter(|message| message["role"] == "assistant");
            let opening = replies.take_while(calls).last();
            let thought = opening.is_none_or(|reply| is_thinking(&reply["content"][0]));
            require(thought, "a turn that uses tools must start with its thinking")
        }
        Some(kind) => Err(format!("`{kind}` is no type of thinking")),
    }
}

/// Writes `response` as the events that Anthropic would send.
pub(super) fn stream(response: &Response, seen: &Seen, _: Dialect) -> Pieces {
    let mut blocks: Vec<(Value, Vec<Value>)> = Vec::new();
    if !response.reasoning.is_empty() {
        let thought =
            words(&response.reasoning).map(|w| json!({"type": "thinking_delta", "thinking": w}));
        let signed =
            json!({"type": "signature_delta", "signature": signature(&response.reasoning)});
        let start = json!({"type": "thinking", "thinking": "", "signature": ""});
        blocks.push((start, thought.chain([signed]).collect()));
    }
    if !response.text.is_empty() {
        let deltas = words(&response.text).map(|word| json!({"type": "text_delta", "text": word}));
        blocks.push((json!({"type": "text", "text": ""}), deltas.collect()));
    }
    for (position, call) in response.calls.iter().enumerate() {
        let id = call.id(seen.turn(), position);
        let start = json!({"type": "tool_use", "id": id, "name": call.name, "input": {}});
        let delta = |half| json!({"type": "input_json_delta", "partial_json": half});
        blocks.push((start, call.halves().map(delta).into()));
    }

    let (input, output) = response.usage.unwrap_or_default();
    let usage = json!({"input_tokens": input, "output_tokens": output.min(1)});
    let mut events = vec![
        json!({"type": "message_start", "message": {"role": "assistant", "content": [], "usage": usage}}),
        json!({"type": "ping"}),
    ];
    for (index, (start, deltas)) in blocks.into_iter().enumerate() {
        let delta = |delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
        events.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        events.extend(deltas.into_iter().map(delta));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let reason = match response.stop {
        StopReason::Length => "max_tokens",
        StopReason::Refusal => "refusal",
        StopReason::Paused => "pause_turn",
        _ if response.calls.is_empty() => "end_turn",
        _ => "tool_use",
    };
    let (delta, usage) = (json!({"stop_reason": reason}), json!({"output_tokens": output}));
    let last = json!({"type": "message_delta", "delta": delta, "usage": usage});
    Pieces::named(events, vec![last, json!({"type": "message_stop"})])
}
