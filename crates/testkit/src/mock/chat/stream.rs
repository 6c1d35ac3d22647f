use posse_core::StopReason;
use serde_json::{Value, json};

use crate::mock::SIGNATURE;
use crate::mock::http::Pieces;
use crate::response::words;
use crate::{Dialect, Response, Seen};

/// Writes `response` as the events that a server of `dialect` would send.
pub(in crate::mock) fn stream(response: &Response, seen: &Seen, dialect: Dialect) -> Pieces {
    let event = |mut chunk: Value| {
        chunk["object"] = json!("chat.completion.chunk");
        chunk["model"] = json!(seen.model);
        format!("data: {chunk}\n\n")
    };
    let choice = |delta: Value, reason: Option<&str>| {
        let only = json!({"index": 0, "delta": delta, "finish_reason": reason});
        json!({"choices": [only]})
    };

    let mut deltas = vec![json!({"role": "assistant", "content": null})];
    deltas.extend(reasoning(&response.reasoning, dialect));
    deltas.extend(words(&response.text).map(|word| json!({"content": word})));
    let refusal = response.refusal.as_deref().unwrap_or_default();
    deltas.extend(words(refusal).map(|word| json!({"refusal": word})));
    deltas.extend(calls(response, seen.turn(), dialect).map(|call| json!({"tool_calls": [call]})));
    let content = deltas.into_iter().map(|delta| event(choice(delta, None)).into_bytes()).collect();

    let reason = match response.stop {
        StopReason::Length => "length",
        StopReason::Refusal if refusal.is_empty() => "content_filter",
        _ if response.calls.is_empty() || dialect == Dialect::Gemini => "stop",
        _ => "tool_calls",
    };
    let reason = response.stop_word.as_deref().unwrap_or(reason);
    let mut last = vec![choice(json!({}), Some(reason))];
    if let Some((input, output)) = response.usage {
        let total = input.saturating_add(output);
        let mut usage =
            json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": total});
        if let Some(cost) = response.cost {
            usage["cost"] = json!(cost);
        }
        if dialect == Dialect::Mistral {
            last[0]["usage"] = usage;
        } else if seen.body["stream_options"]["include_usage"] == true {
            last.push(json!({"choices": [], "usage": usage}));
        }
    }
    let finish = last.into_iter().map(event).collect::<String>() + "data: [DONE]\n\n";
    Pieces { content, finish: finish.into_bytes() }
}

fn reasoning(text: &str, dialect: Dialect) -> Vec<Value> {
    let delta = |word| match dialect {
        Dialect::Generic | Dialect::DeepSeek | Dialect::Xai | Dialect::Moonshot | Dialect::Zai => {
            json!({"reasoning_content": word})
        }
        Dialect::Groq | Dialect::Ollama | Dialect::Together | Dialect::Cerebras => {
            json!({"reasoning": word})
        }
        Dialect::OpenRouter => json!({
            "reasoning": word,
            "reasoning_details": [{"type": "reasoning.text", "index": 0, "text": word}],
        }),
        Dialect::Mistral => {
            json!({"content": [{"type": "thinking", "thinking": [{"type": "text", "text": word}]}]})
        }
        Dialect::OpenAi | Dialect::Gemini => json!({}),
    };
    let mut deltas: Vec<Value> = words(text).map(delta).collect();
    if dialect == Dialect::OpenRouter && !text.is_empty() {
        let detail = json!({"type": "reasoning.text", "index": 0, "signature": SIGNATURE});
        deltas.push(json!({"reasoning_details": [detail]}));
    }
    deltas
}

fn calls(response: &Response, turn: usize, dialect: Dialect) -> impl Iterator<Item = Value> {
    response.calls.iter().enumerate().flat_map(move |(position, call)| {
        let whole = matches!(dialect, Dialect::Gemini | Dialect::Mistral | Dialect::Ollama);
        let [start, rest] = if whole { [call.arguments.as_str(), ""] } else { call.halves() };

        let function = json!({"name": call.name, "arguments": start});
        let mut first = json!({"type": "function", "function": function});
        let id = call.id(turn, position);
        if !id.is_empty() {
            first["id"] = json!(id);
        }
        match dialect {
            Dialect::Gemini if position == 0 => {
                first["extra_content"] = json!({"google": {"thought_signature": SIGNATURE}});
            }
            Dialect::Gemini => {}
            Dialect::Ollama => first["index"] = json!(0),
            _ => first["index"] = json!(position),
        }
        let second = (!whole).then(|| json!({"index": position, "function": {"arguments": rest}}));
        std::iter::once(first).chain(second)
    })
}
