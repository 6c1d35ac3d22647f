//! Writing a conversation as a request body, each message once.

use std::borrow::Cow;

use bytes::Bytes;
use posse_core::{Arguments, Message, Reply, ToolCall, ToolResult, ToolSpec};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::native::Native;
use crate::file::Compat;
use crate::remote::Remote;

/// Google's stand-in for the signature of a call that another model made.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";
/// OpenAI's limits.
const MAX_ID: usize = 40;
const MAX_NAME: usize = 64;

/// The body of a conversation's last request. The messages are near its end, so the next request
/// only cuts off the options and appends. The buffer is lent to the HTTP client, and is copied
/// only if the client still has it by then.
pub(super) struct Transcript {
    buffer: Bytes,
    /// Where the last message ends.
    end: usize,
    messages: usize,
    after_result: bool,
    calls: usize,
    /// The ids of the last reply's calls that the server would refuse, with their stand-ins.
    renamed: Vec<(String, String)>,
}

#[derive(Default, Serialize)]
struct WireMessage<'a> {
    role: &'a str,
    content: Option<Content<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<&'a str>,
    #[serde(skip_serializing_if = "str::is_empty")]
    reasoning: &'a str,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    reasoning_details: &'a [Map<String, Value>],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(&'a str),
    Parts(Vec<Value>),
}

#[derive(Serialize)]
struct WireTool<'a> {
    r#type: &'a str,
    function: WireFunction<'a>,
}

#[derive(Serialize)]
struct WireFunction<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a Value,
}

impl<'a> WireMessage<'a> {
    fn new(role: &'a str, text: &'a str) -> Self {
        Self { role, content: Some(Content::Text(text)), ..Self::default() }
    }

    fn append_to(&self, out: &mut Vec<u8>) {
        if out.last() != Some(&b'[') {
            out.push(b',');
        }
        write(out, self);
    }
}

fn write(out: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(out, value).expect("all keys are strings, and memory takes any write");
}

impl Transcript {
    pub fn new(remote: &Remote, system: &str, tools: &[ToolSpec]) -> Self {
        let mut out = br#"{"stream":true,"model":"#.to_vec();
        write(&mut out, &remote.entry.id);
        if !tools.is_empty() {
            let tools =
                tools.iter().map(|ToolSpec { name, description, parameters, .. }| WireTool {
                    r#type: "function",
                    function: WireFunction { name, description, parameters },
                });
            out.extend_from_slice(br#","tools":"#);
            write(&mut out, &tools.collect::<Vec<_>>());
        }
        out.extend_from_slice(br#","messages":["#);
        if !system.is_empty() {
            WireMessage::new("system", system).append_to(&mut out);
        }
        let (end, buffer) = (out.len(), out.into());
        Self { buffer, end, messages: 0, after_result: false, calls: 0, renamed: Vec::new() }
    }

    pub fn size(&self) -> usize {
        self.end
    }

    /// Writes those of `messages` that are new.
    pub fn extend(&mut self, remote: &Remote, messages: &[Message]) {
        let compat = &remote.entry.compat;
        let mut out = self.take();
        for message in messages.iter().skip(self.messages) {
            match message {
                Message::User(text) => self.user(&mut out, text, compat),
                Message::Assistant(reply) => self.reply(&mut out, reply, remote),
                Message::Tool(result) => self.result(&mut out, result, compat),
                _ => {}
            }
        }
        self.messages = messages.len();
        self.end = out.len();
        self.buffer = out.into();
    }

    /// The whole request, with `options` as its last fields.
    pub fn body(&mut self, options: &Map<String, Value>) -> Bytes {
        let mut out = self.take();
        out.push(b']');
        for (name, value) in options {
            out.push(b',');
            write(&mut out, name);
            out.push(b':');
            write(&mut out, value);
        }
        out.push(b'}');
        self.buffer = out.into();
        self.buffer.clone()
    }

    fn take(&mut self) -> Vec<u8> {
        let mut out = Vec::from(std::mem::take(&mut self.buffer));
        out.truncate(self.end);
        out
    }

    fn user(&mut self, out: &mut Vec<u8>, text: &str, compat: &Compat) {
        if self.after_result && compat.requires_assistant_after_tool_result == Some(true) {
            WireMessage::new("assistant", "I have the results.").append_to(out);
        }
        WireMessage::new("user", text).append_to(out);
        self.after_result = false;
    }

    fn result(&mut self, out: &mut Vec<u8>, result: &ToolResult, compat: &Compat) {
        let renamed = self.renamed.iter().find(|(id, _)| *id == result.call_id);
        let name = valid_name(&result.name);
        let message = WireMessage {
            tool_call_id: Some(renamed.map_or(&result.call_id, |(_, stand_in)| stand_in)),
            name: (compat.requires_tool_result_name == Some(true)).then_some(&name),
            ..WireMessage::new("tool", &result.output)
        };
        message.append_to(out);
        self.after_result = true;
    }

    fn reply(&mut self, out: &mut Vec<u8>, reply: &Reply, remote: &Remote) {
        let text = Some(reply.text.as_str()).filter(|text| !text.trim().is_empty());
        // Servers refuse a reply that says nothing, though they send them.
        if text.is_none() && reply.calls.is_empty() {
            return;
        }
        let compat = &remote.entry.compat;
        let own = reply.model == remote.info.id;
        let replayed = own && compat.supports_reasoning_replay != Some(false);
        let native = reply.native.as_ref().filter(|_| replayed);
        let mut native = native.and_then(|kept| Native::deserialize(kept).ok()).unwrap_or_default();
        native.extra_content.resize(reply.calls.len(), None);
        if let Some(first @ None) = native.extra_content.first_mut()
            && compat.requires_thought_signature == Some(true)
        {
            *first = Some(json!({"google": {"thought_signature": NO_SIGNATURE}}));
        }

        self.renamed.clear();
        let calls = reply.calls.iter().zip(native.extra_content);
        let needed = compat.requires_reasoning_content_on_assistant_messages == Some(true);
        let message = WireMessage {
            role: "assistant",
            content: content(text, &native.thinking),
            reasoning_content: Some(native.reasoning_content.as_str())
                .filter(|reasoning| needed || !reasoning.is_empty()),
            reasoning: &native.reasoning,
            reasoning_details: &native.reasoning_details,
            tool_calls: calls.map(|(call, extra)| self.call(call, extra, own, compat)).collect(),
            ..WireMessage::default()
        };
        message.append_to(out);
        self.after_result = false;
    }

    fn call(&mut self, call: &ToolCall, extra: Option<Value>, own: bool, compat: &Compat) -> Value {
        self.calls += 1;
        let mut id = call.id.clone();
        let accepted = match compat.requires_mistral_tool_ids {
            Some(true) => id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()),
            _ => own || id.len() <= MAX_ID,
        };
        if !accepted {
            id = format!("p{:08}", self.calls);
            self.renamed.push((call.id.clone(), id.clone()));
        }
        let arguments = match &call.arguments {
            Arguments::Parsed(fields) => serde_json::to_string(fields).ok(),
            Arguments::Malformed(_) => None,
        };
        let mut wire = json!({"id": id, "type": "function", "function": {
            "name": valid_name(&call.name),
            "arguments": arguments.as_deref().unwrap_or("{}"),
        }});
        if let Some(extra) = extra {
            wire["extra_content"] = extra;
        }
        wire
    }
}

fn content<'a>(text: Option<&'a str>, thinking: &str) -> Option<Content<'a>> {
    if thinking.is_empty() {
        return text.map(Content::Text);
    }
    let part = |text| json!({"type": "text", "text": text});
    let thought = json!({"type": "thinking", "thinking": [part(thinking)]});
    Some(Content::Parts(std::iter::once(thought).chain(text.map(part)).collect()))
}

/// A model may call a tool by a name that its own server refuses to be sent back.
fn valid_name(name: &str) -> Cow<'_, str> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    match name {
        "" => "unnamed".into(),
        _ if name.len() <= MAX_NAME && name.chars().all(allowed) => name.into(),
        _ => name.chars().take(MAX_NAME).map(|c| if allowed(c) { c } else { '_' }).collect(),
    }
}
