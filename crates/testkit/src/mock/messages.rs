//! The server's side of Anthropic's Messages.

use posse_core::StopReason;
use serde_json::{Value, json};

use super::SIGNATURE;
use super::checks::{
    Checked, cache_marks, filled_array, image, only_fields, require, string, tool_name, tool_names,
};
use super::http::Pieces;
use super::prefix::{Prefix, prefixes};
use crate::response::words;
use crate::{Dialect, Response, Seen, SeenCall, SeenMessage};

const BINDING_BETA: &str = "thinking-binding-controls-2026-08-01";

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
            check_parameter_names(&tool["input_schema"], body)?;
            Ok((tool_name(tool)?, Some(&tool["input_schema"])))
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
    require(cache_marks(body) <= 4, "at most 4 blocks may have cache_control")?;
    check_thinking(body, messages, limit)?;
    check_binding(body)?;
    Ok(seen)
}

/// Refuses a field that is in beta, unless the request names that beta.
pub(super) fn check_betas(seen: &Seen) -> Checked {
    let mut betas = seen.headers.get("anthropic-beta").into_iter().flat_map(|list| list.split(','));
    let is_allowed = betas.any(|beta| beta.trim() == BINDING_BETA);
    let is_used = seen.body["thinking"].get("block_binding").is_some();
    require(is_allowed || !is_used, "thinking.block_binding: Extra inputs are not permitted")
}

fn check_parameter_names(schema: &Value, body: &Value) -> Checked {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte);
    let mut names = schema["properties"].as_object().into_iter().flat_map(|map| map.keys());
    let are_plain =
        names.all(|name| (1..=64).contains(&name.len()) && name.bytes().all(is_allowed));
    require(
        are_plain || !string(body, "model")?.contains("claude"),
        "a property key does not match its pattern",
    )
}

fn text(block: &Value) -> Checked<String> {
    only_fields(block, &["type text cache_control"])?;
    let text = string(block, "text")?;
    require(!text.trim().is_empty(), "text content blocks must contain non-whitespace text")?;
    Ok(text.to_owned())
}

fn read_user(blocks: &[Value], seen: &mut Seen) -> Checked {
    for block in blocks {
        if block["type"] == "image" {
            seen.images.push(read_image(block)?);
            continue;
        }
        if block["type"] != "tool_result" {
            seen.messages.push(SeenMessage::User(text(block)?));
            continue;
        }
        only_fields(block, &["type tool_use_id content is_error cache_control"])?;
        let mut output = String::new();
        for part in filled_array(&block["content"], "content")? {
            if part["type"] == "image" {
                seen.images.push(read_image(part)?);
            } else {
                output += &text(part)?;
            }
        }
        let call_id = string(block, "tool_use_id")?.to_owned();
        seen.messages.push(SeenMessage::Tool { call_id, output });
    }
    Ok(())
}

fn read_image(block: &Value) -> Checked<String> {
    only_fields(block, &["type source cache_control"])?;
    let source = &block["source"];
    require(source["type"] == "base64", "an image's source must be base64")?;
    image(&format!("data:{};base64,{}", string(source, "media_type")?, string(source, "data")?))
}

fn read_reply(blocks: &[Value]) -> Checked<SeenMessage> {
    let mut said = String::new();
    let mut calls = Vec::new();
    for block in blocks {
        match string(block, "type")? {
            "text" => said += &text(block)?,
            "thinking" => {
                only_fields(block, &["type thinking signature"])?;
                let of_text = string(block, "signature")?.split(':').next();
                let signed = of_text == Some(&signature(string(block, "thinking")?));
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

/// Whether the model is a Claude that takes no budget and binds its thinking to the conversation.
fn is_newer(model: &str) -> bool {
    model.starts_with("claude-") && ["-5-2", "-5-5", "-5-6"].iter().any(|end| model.ends_with(end))
}

/// What ends the signature of thinking that follows `before`.
fn binding(before: Option<&Prefix<'_>>) -> String {
    format!(":{:x}", before.map_or(0, |prefix| prefix.hash))
}

fn check_binding(body: &Value) -> Checked {
    let setting = &body["thinking"]["block_binding"];
    let is_newer = is_newer(string(body, "model")?);
    let may_be_set = is_newer && body["thinking"]["type"] != "disabled";
    require(may_be_set || setting.is_null(), "block_binding: Extra inputs are not permitted")?;
    if !is_newer || setting["prefix_mismatch_behavior"] == "drop_block" {
        return Ok(());
    }
    for pair in prefixes(body).windows(2) {
        let signature = pair[1].block["signature"].as_str();
        require(
            signature.is_none_or(|signature| signature.ends_with(&binding(pair.first()))),
            "Invalid `signature` in `thinking` block. The block is bound to a different conversation",
        )?;
    }
    Ok(())
}

fn check_thinking(body: &Value, messages: &[Value], limit: u64) -> Checked {
    let model = string(body, "model")?;
    let is_newer = is_newer(model);
    require(!is_newer || body.get("temperature").is_none(), "temperature is not supported")?;
    match body["thinking"]["type"].as_str() {
        None => Ok(()),
        Some("disabled") => require(!is_newer || model.contains("haiku"), "it always thinks"),
        Some("adaptive") => {
            require(model != "claude-haiku-4-5", "adaptive is not supported on this model")?;
            let efforts = ["low", "medium", "high", "xhigh", "max"];
            let effort = body["output_config"].get("effort");
            require(
                effort.is_none_or(|asked| efforts.iter().any(|known| asked == known)),
                "unknown effort",
            )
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
        let mut signature = signature(&response.reasoning);
        if is_newer(&seen.model) {
            signature += &binding(prefixes(&seen.body).last());
        }
        let signed = json!({"type": "signature_delta", "signature": signature});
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
    let mut usage = json!({"input_tokens": input, "output_tokens": output.min(1)});
    if let Some(billed) = response.cache_use {
        usage["input_tokens"] = json!(billed.fresh);
        usage["cache_read_input_tokens"] = json!(billed.read);
        usage["cache_creation_input_tokens"] = json!(billed.written);
    }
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
    let mut delta = json!({"stop_reason": response.stop_word.as_deref().unwrap_or(reason)});
    if let Some(reason) = &response.refusal {
        delta["stop_details"] = json!({"type": "refusal", "category": null, "explanation": reason});
    }
    let usage = json!({"output_tokens": output});
    let last = json!({"type": "message_delta", "delta": delta, "usage": usage});
    Pieces::named(events, vec![last, json!({"type": "message_stop"})])
}
