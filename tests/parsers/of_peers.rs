//! What must hold for anything that a server or another program sends.

use std::sync::Mutex;

use posse_config::hooks::HookEvent;
use posse_core::Progress;
use serde_json::{Value, json};

use super::Unheard;

/// The output limit that the failed request has asked for.
const OUTPUT_LIMIT: u64 = 8192;

/// A limit that the server would accept is lower than ours, and the rate limits are consistent.
pub fn server_error(bytes: &[u8]) {
    let error = posse_providers::read_recorded_error(&String::from_utf8_lossy(bytes), OUTPUT_LIMIT);
    assert!(error.accepted_output.is_none_or(|accepted| (1..OUTPUT_LIMIT).contains(&accepted)));
    let limits = error.limits.unwrap_or_default();
    for allowance in [limits.requests, limits.tokens].into_iter().flatten() {
        assert!(allowance.limit > 0 && allowance.remaining <= allowance.limit, "{error:?}");
        assert!(allowance.reset.is_none_or(|reset| reset.as_secs() <= 86_400), "{error:?}");
    }
}

#[derive(Default)]
struct Shown(Mutex<String>);

impl Progress for Shown {
    fn text(&self, piece: &str) {
        self.0.lock().unwrap().push_str(piece);
    }
    fn alive(&self) {}
    fn warn(&self, _: &str) {}
}

/// How a reply's text is split changes nothing that is shown, and prose passes unchanged.
pub fn reply_text(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes).into_owned();
    let read = |pieces: &[String]| {
        let shown = Shown::default();
        let (answer, is_call) = posse_providers::read_recorded_text(pieces, &shown);
        (shown.0.into_inner().unwrap(), answer, is_call)
    };
    let whole = read(std::slice::from_ref(&text));
    let characters = Vec::from_iter(text.chars());
    let pieces = characters.chunks(1 + bytes.len() % 13).map(String::from_iter);
    assert_eq!(read(&Vec::from_iter(pieces)), whole);
    if !text.contains(['<', '[', '{']) {
        assert_eq!(whole, (text.clone(), text, false));
    }
}

/// Whatever schema an MCP server gives a tool, providers get an object that lists all it requires.
pub fn schema(bytes: &[u8]) {
    let Ok(original) = serde_json::from_slice(bytes) else { return };
    for schema in posse_providers::adapt_recorded_schema(&posse_mcp::plain_schema(original)) {
        let schema = schema.unwrap();
        assert_eq!(schema["type"], "object");
        for name in schema["required"].as_array().into_iter().flatten() {
            assert!(schema["properties"].get(name.as_str().unwrap()).is_some(), "{schema}");
        }
    }
}

/// The first line is a tool's schema, and the rest may be any call. If Gemini follows the schema that
/// it was offered, the tool gets an object wherever one was declared as a string, and only there.
pub fn gemini_call(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let (schema, any_call) = text.split_once('\n').unwrap_or((&text, ""));
    let Ok(original) = serde_json::from_str(schema) else { return };
    assert!(posse_providers::read_recorded_gemini_call(&original, any_call).is_object());

    let [Some(common), Some(offered)] = posse_providers::adapt_recorded_schema(&original) else {
        return;
    };
    let object = json!({"key": "{}"});
    let sent = call_that_follows(&offered, &common, &object.to_string().into());
    let received = posse_providers::read_recorded_gemini_call(&original, &sent.to_string());
    if offered.get("properties").is_some() {
        assert_eq!(received, call_that_follows(&offered, &common, &object), "{offered}");
    }
}

/// A value for the schema `offered`. It has `stand_in` for each string that is an object for other
/// providers. Every other string looks like JSON too.
fn call_that_follows(offered: &Value, common: &Value, stand_in: &Value) -> Value {
    if offered["type"] == "string" && common["type"] == "object" {
        return stand_in.clone();
    }
    if let Some(properties) = offered["properties"].as_object() {
        let field = |(name, inner): (&String, &Value)| {
            (name.clone(), call_that_follows(inner, &common["properties"][name], stand_in))
        };
        return Value::Object(properties.iter().map(field).collect());
    }
    match offered.get("items") {
        Some(items) => json!([call_that_follows(items, &common["items"], stand_in)]),
        None => "{}".into(),
    }
}

/// Headers come first, then an empty line and the body. Each page has a heading, and a bounded size.
pub fn page(bytes: &[u8]) {
    let end = bytes.windows(2).position(|pair| pair == b"\n\n").map_or(0, |at| at + 2);
    let (headers, body) = bytes.split_at(end);
    let pages = posse_window::read_recorded_page(&String::from_utf8_lossy(headers), body);
    for page in pages.unwrap_or_default() {
        assert!(page.starts_with("Page: ") && page.len() < 32_000, "{} bytes", page.len());
    }
}

/// A request is answered with its own id, and what is not JSON gets an error.
pub fn editor_message(bytes: &[u8]) {
    let answered = posse_acp::id_to_answer(bytes);
    match serde_json::from_slice::<Value>(bytes) {
        Ok(message) if message["method"].is_string() && !message["id"].is_null() => {
            // A message that has a key twice is refused, and its id is then not known.
            let is_refused = answered == Some(Value::Null);
            assert!(is_refused || answered.as_ref() == Some(&message["id"]), "{answered:?}");
        }
        Err(error) if error.is_eof() => assert!(answered.is_some()),
        _ => {}
    }
}

/// Whatever a guard prints, the exit code 2 blocks the call with a reason. So does a denial.
pub fn hook_reply(bytes: &[u8]) {
    let stdout = String::from_utf8_lossy(bytes);
    let block = |event, code| posse::recorded_hook_block(event, code, &stdout);
    assert!(block(HookEvent::PreToolUse, 2).is_some_and(|reason| !reason.is_empty()));
    assert_eq!(block(HookEvent::SessionStart, 2), None);
    let reply: Value = serde_json::from_str(&stdout).unwrap_or_default();
    if reply["hookSpecificOutput"]["permissionDecision"] == "deny" {
        assert!(block(HookEvent::PreToolUse, 0).is_some());
    }
}

/// The diff that follows git's counts is the rest of its output, and each file took a field.
pub fn patch(bytes: &[u8]) {
    let (files, diff) = posse_workspace::split_counts(bytes);
    let counts = bytes.strip_suffix(diff).unwrap();
    assert!(files.len() <= counts.iter().filter(|byte| **byte == 0).count());
}

/// Each line is the content of one event. Events that repeat their JSON around it are not parsed in
/// full, and must give the same reply as those that all differ.
pub fn chat_text(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes).replace('\r', "");
    let read = |id_of: fn(usize) -> usize| {
        let mut stream = String::new();
        for (position, content) in text.lines().enumerate() {
            let id = id_of(position);
            stream += &format!(
                "data: {{\"id\":\"{id}\",\"choices\":[{{\"delta\":{{\"content\":{content}}}}}]}}\n\n"
            );
        }
        stream += "data: {\"choices\":[{\"delta\":{},\"finish_reason\":\"stop\"}]}\n\n";
        let [reply, ..] = posse_providers::read_recorded(&[stream.as_bytes()], &Unheard);
        reply
    };
    assert_eq!(read(|_| 0), read(|position| position));
}
