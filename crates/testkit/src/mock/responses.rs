//! The server's side of OpenAI's Responses.

use posse_core::StopReason;
use serde_json::{Value, json};

use super::SIGNATURE;
use super::checks::{
    Checked, filled_array, image, only_fields, require, string, tool_name, tool_names,
};
use super::http::Pieces;
use crate::response::words;
use crate::{Dialect, Response, Seen, SeenCall, SeenMessage};

/// Reads a request, or says why OpenAI would refuse it or misread it.
pub(super) fn read(body: &Value, _: Dialect) -> Checked<Seen> {
    let fields = "model input instructions tools tool_choice stream store max_output_tokens \
                  reasoning include prompt_cache_key temperature top_p text";
    only_fields(body, &[fields])?;
    require(body["stream"] == true, "the mock only streams")?;
    require(body["store"] == false, "the mock stores nothing")?;
    let effort = body["reasoning"]["effort"].as_str();
    let mut seen = Seen {
        model: string(body, "model")?.to_owned(),
        system: body["instructions"].as_str().unwrap_or_default().to_owned(),
        tools: tool_names(body, |tool| {
            only_fields(tool, &["type name description parameters strict"])?;
            require(tool["strict"] == false, "a strict tool must require every parameter")?;
            Ok((tool_name(tool)?, Some(&tool["parameters"])))
        })?,
        thinking: effort.and_then(|effort| effort.replace("none", "off").parse().ok()),
        max_output: body["max_output_tokens"].as_u64(),
        ..Seen::default()
    };
    require(seen.max_output.is_none_or(|n| n >= 16), "max_output_tokens must be at least 16")?;

    let items = filled_array(&body["input"], "input")?;
    for (position, item) in items.iter().enumerate() {
        check_reasoning(item, &items[..position], items.get(position + 1))
            .and_then(|()| read_item(item, &mut seen))
            .map_err(|reason| format!("input[{position}]: {reason}"))?;
    }
    seen.check_pairing()?;
    Ok(seen)
}

/// The mock's item ids end in the id of the reasoning that led to them.
fn check_reasoning(item: &Value, earlier: &[Value], next: Option<&Value>) -> Checked {
    if item["type"] == "reasoning" {
        only_fields(item, &["type id summary content encrypted_content"])?;
        require(item["encrypted_content"] == SIGNATURE, "items are not persisted")?;
        let leads_on =
            next.is_some_and(|n| n["type"] == "function_call" || n["role"] == "assistant");
        return require(leads_on, "an item of type 'reasoning' lacks its required following item");
    }
    let needed = item["id"].as_str().and_then(|id| id.split_once('+'));
    let present = needed.is_none_or(|(_, id)| earlier.iter().any(|item| item["id"] == id));
    require(present, "an item was provided without its required 'reasoning' item")
}

fn read_item(item: &Value, seen: &mut Seen) -> Checked {
    match (item["type"].as_str().unwrap_or("message"), item["role"].as_str()) {
        ("reasoning", _) => {}
        ("message", Some("user")) => {
            only_fields(item, &["type role content"])?;
            let text = content(&item["content"], "input_text", seen)?;
            seen.messages.push(SeenMessage::User(text));
        }
        ("message", Some("assistant")) => {
            only_fields(item, &["type role content id status phase"])?;
            require(item["id"].is_null() || item["phase"].is_string(), "send `phase` back")?;
            let text = content(&item["content"], "output_text", seen)?;
            open_reply(seen).0.push_str(&text);
        }
        ("function_call", _) => {
            only_fields(item, &["type id call_id name arguments"])?;
            let id = string(item, "call_id")?.to_owned();
            require(id.len() <= 64, "a call_id has at most 64 characters")?;
            let arguments = serde_json::from_str(string(item, "arguments")?)
                .map_err(|error| format!("the arguments of `{id}` are no JSON object: {error}"))?;
            let call = SeenCall { id, name: tool_name(item)?, arguments: Value::Object(arguments) };
            open_reply(seen).1.push(call);
        }
        ("function_call_output", _) => {
            only_fields(item, &["type call_id output"])?;
            let output = content(&item["output"], "input_text", seen)?;
            let call_id = string(item, "call_id")?.to_owned();
            seen.messages.push(SeenMessage::Tool { call_id, output });
        }
        (kind, _) => return Err(format!("`{kind}` is no item")),
    }
    Ok(())
}

/// The text and the calls of the reply that the next of the model's items belongs to.
fn open_reply(seen: &mut Seen) -> (&mut String, &mut Vec<SeenCall>) {
    if !matches!(seen.messages.last(), Some(SeenMessage::Assistant { .. })) {
        seen.messages.push(SeenMessage::Assistant { text: String::new(), calls: Vec::new() });
    }
    match seen.messages.last_mut() {
        Some(SeenMessage::Assistant { text, calls }) => (text, calls),
        _ => unreachable!("a reply was just added"),
    }
}

fn content(content: &Value, text_type: &str, seen: &mut Seen) -> Checked<String> {
    if let Some(text) = content.as_str() {
        return Ok(text.to_owned());
    }
    let mut text = String::new();
    for part in filled_array(content, "content")? {
        match string(part, "type")? {
            "input_image" => seen.images.push(image(string(part, "image_url")?)?),
            kind if kind == text_type => text += string(part, "text")?,
            kind => return Err(format!("`{kind}` does not belong here")),
        }
    }
    Ok(text)
}

/// Writes `response` as the events that OpenAI would send.
pub(super) fn stream(response: &Response, seen: &Seen, _: Dialect) -> Pieces {
    let turn = seen.turn();
    let mut events = vec![json!({"type": "response.created", "response": {"error": null}})];
    let mut add = |item: Value, kind: &str, deltas: Vec<&str>| {
        let start = json!({"type": item["type"], "call_id": item["call_id"], "name": item["name"]});
        events.push(json!({"type": "response.output_item.added", "item": start}));
        events.extend(deltas.into_iter().map(|delta| json!({"type": kind, "delta": delta})));
        events.push(json!({"type": "response.output_item.done", "item": item}));
    };

    let mut origin = String::new();
    if !response.reasoning.is_empty() {
        let mut item = json!({"type": "reasoning", "id": format!("rs_{turn}"), "summary": []});
        if seen.body["include"][0] == "reasoning.encrypted_content" {
            item["encrypted_content"] = json!(SIGNATURE);
        }
        // Reasoning streams nothing unless a summary of it is asked for.
        let is_summarised = seen.body["reasoning"]["summary"].is_string();
        let summary = words(&response.reasoning).filter(|_| is_summarised).collect();
        add(item, "response.reasoning_summary_text.delta", summary);
        origin = format!("+rs_{turn}");
    }
    if !response.text.is_empty() {
        let phase = if response.calls.is_empty() { "final_answer" } else { "commentary" };
        let item = json!({
            "type": "message", "id": format!("msg_{turn}{origin}"), "role": "assistant",
            "phase": phase, "content": [{"type": "output_text", "text": response.text}],
        });
        add(item, "response.output_text.delta", words(&response.text).collect());
    }
    if let Some(refusal) = &response.refusal {
        let item = json!({"type": "message", "content": [{"type": "refusal", "refusal": refusal}]});
        add(item, "response.refusal.delta", words(refusal).collect());
    }
    for (position, call) in response.calls.iter().enumerate() {
        let item = json!({
            "type": "function_call", "id": format!("fc_{turn}_{position}{origin}"),
            "call_id": call.id(turn, position), "name": call.name, "arguments": call.arguments,
        });
        add(item, "response.function_call_arguments.delta", call.halves().into());
    }

    let (kind, reason) = match response.stop {
        _ if response.stop_word.is_some() => {
            ("response.incomplete", json!({"reason": response.stop_word}))
        }
        StopReason::Length => ("response.incomplete", json!({"reason": "max_output_tokens"})),
        StopReason::Refusal if response.refusal.is_none() => {
            ("response.incomplete", json!({"reason": "content_filter"}))
        }
        _ => ("response.completed", Value::Null),
    };
    let usage = response.usage.map(|(i, o)| json!({"input_tokens": i, "output_tokens": o}));
    let summary = json!({"error": null, "incomplete_details": reason, "usage": usage});
    Pieces::named(events, vec![json!({"type": kind, "response": summary})])
}
