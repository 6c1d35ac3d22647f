use serde_json::Value;

use crate::mock::SIGNATURE;
use crate::mock::checks::{
    Checked, cache_marks, filled_array, gemini_schema, image, only_fields, require, string,
    tool_name, tool_names,
};
use crate::{Dialect, Seen, SeenCall, SeenMessage};

/// Reads a request, or says why a real server would refuse it.
pub(in crate::mock) fn read(body: &Value, dialect: Dialect) -> Checked<Seen> {
    let shared = "model messages tools tool_choice parallel_tool_calls stream temperature top_p \
                  stop response_format reasoning_effort";
    let own = match dialect {
        Dialect::Generic => {
            "stream_options max_tokens max_completion_tokens chat_template_kwargs enable_thinking"
        }
        Dialect::OpenAi => "stream_options max_completion_tokens store prompt_cache_key",
        Dialect::OpenRouter => "stream_options max_tokens reasoning provider cache_control",
        Dialect::Together => "stream_options max_tokens reasoning",
        Dialect::Gemini | Dialect::Groq | Dialect::Cerebras => {
            "stream_options max_tokens max_completion_tokens"
        }
        Dialect::DeepSeek => "stream_options max_tokens thinking",
        Dialect::Mistral => "max_tokens prompt_cache_key",
        Dialect::Ollama | Dialect::Xai | Dialect::Moonshot => "stream_options max_tokens",
        Dialect::Zai => "stream_options max_tokens thinking tool_stream",
    };
    only_fields(body, &[shared, own])?;
    require(body["stream"] == true, "the mock only streams")?;

    let effort = body["reasoning_effort"].as_str().or(body["reasoning"]["effort"].as_str());
    let limit = body.get("max_tokens").or(body.get("max_completion_tokens"));
    let mut seen = Seen {
        model: string(body, "model")?.to_owned(),
        tools: tool_names(body, tool)?,
        thinking: effort.and_then(|effort| effort.replace("none", "off").parse().ok()),
        max_output: limit.and_then(Value::as_u64).filter(|tokens| *tokens > 0),
        ..Seen::default()
    };
    require(limit.is_some() == seen.max_output.is_some(), "the token limit must be at least 1")?;
    if dialect == Dialect::OpenAi && seen.model.starts_with("gpt-6") && !seen.tools.is_empty() {
        require(effort == Some("none"), "with tools, reasoning_effort must be `none`")?;
    }

    let messages = filled_array(&body["messages"], "messages")?;
    for (position, message) in messages.iter().enumerate() {
        let at = |reason| format!("messages[{position}]: {reason}");
        let parts = message["content"].as_array().into_iter().flatten();
        for part in parts.filter(|part| part["type"] == "image_url") {
            require(message["role"] == "user", "only the user can send an image").map_err(at)?;
            seen.images.push(image(string(&part["image_url"], "url")?)?);
        }
        match read_message(message, dialect).map_err(at)? {
            Some(message) => seen.messages.push(message),
            None if position == 0 => seen.system = content(message).map_err(at)?,
            None => return Err(at("a system message must come first".to_owned())),
        }
    }
    seen.check_pairing()?;
    require(
        matches!(seen.messages.last(), Some(SeenMessage::User(_) | SeenMessage::Tool { .. })),
        "the last message must be the user's or a tool's",
    )?;
    check_history(body, messages, dialect)?;
    check_tools(body, dialect)?;
    let most_marks = if dialect == Dialect::OpenRouter { 4 } else { 0 };
    require(cache_marks(body) <= most_marks, "too many blocks have cache_control")?;
    Ok(seen)
}

/// Reads one message, or returns `None` if it is the system prompt.
fn read_message(message: &Value, dialect: Dialect) -> Checked<Option<SeenMessage>> {
    match string(message, "role")? {
        "system" => only_fields(message, &["role content"]).map(|()| None),
        "developer" if dialect == Dialect::OpenAi => Ok(None),
        "user" => {
            only_fields(message, &["role content name"])?;
            Ok(Some(SeenMessage::User(content(message)?)))
        }
        "tool" => {
            only_fields(message, &["role content tool_call_id name"])?;
            let call_id = string(message, "tool_call_id")?.to_owned();
            let output = content(message)?;
            let may_be_empty = !matches!(dialect, Dialect::Gemini | Dialect::OpenRouter);
            require(may_be_empty || !output.trim().is_empty(), "a result must not be empty")?;
            Ok(Some(SeenMessage::Tool { call_id, output }))
        }
        "assistant" => read_reply(message, dialect).map(Some),
        role => Err(format!("`{role}` is no role")),
    }
}

fn read_reply(message: &Value, dialect: Dialect) -> Checked<SeenMessage> {
    let reasoning = match dialect {
        Dialect::Generic | Dialect::DeepSeek | Dialect::Xai | Dialect::Moonshot | Dialect::Zai => {
            "reasoning_content"
        }
        Dialect::OpenRouter => "reasoning reasoning_details",
        Dialect::Groq | Dialect::Ollama | Dialect::Together | Dialect::Cerebras => "reasoning",
        Dialect::OpenAi | Dialect::Gemini | Dialect::Mistral => "",
    };
    only_fields(message, &["role content tool_calls", reasoning])?;
    let text = if message["content"].is_null() { String::new() } else { content(message)? };
    let calls = message.get("tool_calls").map_or(Ok(&[][..]), |c| filled_array(c, "tool_calls"))?;
    require(!text.is_empty() || !calls.is_empty(), "a reply needs content or tool_calls")?;
    for detail in message["reasoning_details"].as_array().into_iter().flatten() {
        let whole = detail["signature"] == SIGNATURE && detail["text"].is_string();
        require(whole, "a reasoning detail lacks its text or its signature")?;
    }
    let calls = calls.iter().map(|call| read_call(call, dialect)).collect::<Checked<_>>()?;
    Ok(SeenMessage::Assistant { text, calls })
}

fn read_call(call: &Value, dialect: Dialect) -> Checked<SeenCall> {
    let extra = if dialect == Dialect::Gemini { "extra_content" } else { "" };
    only_fields(call, &["id type function", extra])?;
    only_fields(&call["function"], &["name arguments"])?;
    require(call["type"] == "function", "a call's type must be `function`")?;
    let id = string(call, "id")?;
    match dialect {
        Dialect::OpenAi => require(id.len() <= 40, "a call id has at most 40 characters")?,
        Dialect::Mistral => require(
            id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()),
            "a call id must be nine letters or digits",
        )?,
        _ => {}
    }
    let arguments = serde_json::from_str(string(&call["function"], "arguments")?)
        .map_err(|error| format!("the arguments of `{id}` are no JSON object: {error}"))?;
    let name = tool_name(&call["function"])?;
    Ok(SeenCall { id: id.to_owned(), name, arguments: Value::Object(arguments) })
}

/// The rules that concern more than one message.
fn check_history(body: &Value, messages: &[Value], dialect: Dialect) -> Checked {
    let has_calls = |message: &&Value| message["tool_calls"].is_array();
    match dialect {
        Dialect::Mistral => require(
            !messages.windows(2).any(|pair| pair[0]["role"] == "tool" && pair[1]["role"] == "user"),
            "Unexpected role 'user' after role 'tool'",
        ),
        Dialect::DeepSeek if body["thinking"]["type"] != "disabled" => require(
            messages.iter().filter(has_calls).all(|reply| reply["reasoning_content"].is_string()),
            "in thinking mode, reasoning_content must be passed back",
        ),
        Dialect::Moonshot => require(
            messages.iter().filter(has_calls).all(|reply| {
                reply["reasoning_content"].as_str().is_some_and(|text| !text.is_empty())
            }),
            "reasoning_content is missing in assistant tool call message",
        ),
        Dialect::OpenRouter if string(body, "model")?.contains("claude") => {
            let mut ids = messages.iter().filter_map(|message| message["tool_call_id"].as_str());
            let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
            require(
                ids.all(|id| id.bytes().all(is_allowed)),
                "tool_use.id does not match its pattern",
            )
        }
        Dialect::Gemini => {
            let current = messages.iter().rev().take_while(|message| message["role"] != "user");
            let signed = current.filter(has_calls).all(|reply| {
                let found = &reply["tool_calls"][0]["extra_content"]["google"]["thought_signature"];
                found == SIGNATURE || found == "skip_thought_signature_validator"
            });
            require(signed, "a function call is missing its thought_signature")
        }
        _ => Ok(()),
    }
}

fn check_tools(body: &Value, dialect: Dialect) -> Checked {
    let tools = body["tools"].as_array().map_or(&[][..], Vec::as_slice);
    match dialect {
        Dialect::Groq | Dialect::OpenAi => require(tools.len() <= 128, "at most 128 tools"),
        Dialect::Xai => require(tools.len() <= 200, "Maximum tools limit reached"),
        Dialect::Gemini => {
            tools.iter().try_for_each(|tool| gemini_schema(&tool["function"]["parameters"]))
        }
        _ => Ok(()),
    }
}

fn tool(tool: &Value) -> Checked<(String, Option<&Value>)> {
    let function = &tool["function"];
    only_fields(tool, &["type function"])?;
    only_fields(function, &["name description parameters strict"])?;
    require(tool["type"] == "function", "a tool's type must be `function`")?;
    Ok((tool_name(function)?, function.get("parameters")))
}

/// The visible text of a message, whose content is a string or a list of parts.
fn content(message: &Value) -> Checked<String> {
    let Some(parts) = message["content"].as_array() else {
        return string(message, "content").map(str::to_owned);
    };
    parts.iter().filter(|part| part["type"] == "text").map(|part| string(part, "text")).collect()
}
