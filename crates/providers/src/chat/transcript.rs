//! Writes a conversation as a request body, each message once.

use std::borrow::Cow;

use posse_core::{Image, Message, Reply, ToolCall, ToolResult, ToolSpec};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::native::Native;
use crate::body::{Body, Payload, append};
use crate::cache::{self, CacheMarks};
use crate::file::Compat;
use crate::protocol::{Options, Transcript};
use crate::remote::Remote;
use crate::wire::{self, CallId, CallIds, UserContent, valid_name};

/// The placeholder that Google accepts as the signature of a call that another model made.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";
/// OpenAI's limit on the length of a call's id.
const MAX_ID: usize = 40;
/// The bytes that follow the place of the cache mark in a message that has one part.
const AFTER_MARK: &str = "}]}";

#[derive(Clone)]
pub(crate) struct ChatTranscript {
    body: Body,
    /// How many messages have been written.
    messages_written: usize,
    /// Whether the last message written is a tool result.
    after_result: bool,
    ids: CallIds,
    /// The images that wait to be written. A tool result cannot hold images, so they follow the
    /// reply's last result in a user message.
    images: Vec<Value>,
    /// Whether texts are written as parts, which alone can carry a cache mark.
    is_marked: bool,
    marks: CacheMarks,
    /// The last offset in the body that can take a cache mark.
    markable: Option<usize>,
    cache_key: String,
}

/// The fields that come before the messages, and never change in a conversation.
#[derive(Serialize)]
struct Head<'a> {
    stream: bool,
    model: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<WireTool<'a>>,
    /// Without this, Z.ai is silent until a call is whole.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    tool_stream: bool,
}

#[derive(Default, Serialize)]
struct WireMessage<'a> {
    role: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<&'a str>,
    #[serde(skip_serializing_if = "str::is_empty")]
    reasoning: &'a str,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    reasoning_details: &'a [Map<String, Value>],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<WireCall<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    /// The content comes last, so that a cache mark has a known place.
    content: Option<Content<'a>>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    parameters: Option<&'a Value>,
}

#[derive(Serialize)]
struct WireCall<'a> {
    id: String,
    r#type: &'a str,
    function: CalledFunction<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Value>,
}

#[derive(Serialize)]
struct CalledFunction<'a> {
    name: Cow<'a, str>,
    /// A JSON object, as text.
    arguments: String,
}

/// Which model wrote a reply. A server accepts the call ids that its own model made.
#[derive(Clone, Copy, PartialEq)]
enum Author {
    ThisModel,
    OtherModel,
}

impl<'a> WireMessage<'a> {
    fn new(role: &'a str, text: &'a str) -> Self {
        Self { role, content: Some(Content::Text(text)), ..Self::default() }
    }
}

impl Transcript for ChatTranscript {
    fn new(remote: &Remote, system: &str, tools: &[ToolSpec]) -> Self {
        let wire_tools =
            tools.iter().map(|ToolSpec { name, description, parameters, .. }| WireTool {
                r#type: "function",
                function: WireFunction {
                    name,
                    description,
                    // Gemini refuses an object with no properties, but takes a tool with no schema.
                    parameters: parameters.get("properties").and(Some(parameters)),
                },
            });
        let head = Head {
            stream: true,
            model: &remote.entry.id,
            tools: wire_tools.collect(),
            tool_stream: !tools.is_empty() && remote.entry.compat.zai_tool_stream == Some(true),
        };
        let is_marked = remote.entry.needs_cache_marks();
        let mut body = Body::new(&head, "messages");
        if !system.is_empty() {
            let mut message = WireMessage::new("system", system);
            if is_marked {
                let mut part = text_part(system);
                part["cache_control"] = json!({"type": "ephemeral"});
                message.content = Some(Content::Parts(vec![part]));
            }
            body = body.with_shared_message(&message);
        }
        Self {
            body,
            messages_written: 0,
            after_result: false,
            ids: CallIds::default(),
            images: Vec::new(),
            is_marked,
            marks: CacheMarks::default(),
            markable: None,
            cache_key: cache::routing_key(system, tools),
        }
    }

    fn cache_key(&self) -> &str {
        &self.cache_key
    }

    fn size(&self) -> usize {
        self.body.size()
    }

    fn extend(&mut self, remote: &Remote, messages: &[Message]) {
        let compat = &remote.entry.compat;
        let mut out = self.body.take();
        self.marks.remove_from(&mut out);
        let last_reply = cache::last_reply(messages);
        for (position, message) in messages.iter().enumerate().skip(self.messages_written) {
            if Some(position) == last_reply {
                self.marks.advance(self.markable);
            }
            match message {
                Message::User(_) | Message::Images(_) => {
                    if let Some(content) =
                        wire::user_content(messages, self.messages_written, position, &remote.info)
                    {
                        self.user(&mut out, &content, compat);
                    }
                }
                Message::Assistant(reply) => self.reply(&mut out, reply, remote),
                Message::Tool(result) => self.result(&mut out, result, remote),
                _ => {}
            }
            let more_results = matches!(messages.get(position + 1), Some(Message::Tool(_)));
            if !self.images.is_empty() && !more_results {
                let caption = text_part("The images of these results:");
                let parts = std::iter::once(caption).chain(self.images.drain(..)).collect();
                let content = Some(Content::Parts(parts));
                self.before_user(&mut out, compat);
                append(&mut out, &WireMessage { role: "user", content, ..Default::default() });
                self.after_result = false;
            }
        }
        self.messages_written = messages.len();
        self.marks.advance(self.markable);
        self.marks.insert_into(&mut out);
        self.body.keep(out);
    }

    fn body(
        &mut self,
        remote: &Remote,
        temporary_text: Option<&str>,
        options: &Options,
    ) -> Payload {
        let mut closing = Vec::new();
        if let Some(temporary_text) = temporary_text {
            self.before_user(&mut closing, &remote.entry.compat);
            append(&mut closing, &WireMessage::new("user", temporary_text));
        }
        closing.push(b']');
        self.body.finish(&closing, options)
    }
}

impl ChatTranscript {
    /// Inserts a reply between a tool result and a user message, for servers that require one.
    fn before_user(&self, out: &mut Vec<u8>, compat: &Compat) {
        if self.after_result && compat.requires_assistant_after_tool_result == Some(true) {
            append(out, &WireMessage::new("assistant", "I have the results."));
        }
    }

    fn user(&mut self, out: &mut Vec<u8>, content: &UserContent<'_>, compat: &Compat) {
        self.before_user(out, compat);
        self.after_result = false;
        if content.images.is_empty() {
            return self.markable_message(out, WireMessage::new("user", &content.text));
        }
        let text = text_part(wire::never_blank(&content.text));
        let parts = std::iter::once(text).chain(content.images.iter().map(image_part)).collect();
        let content = Some(Content::Parts(parts));
        append(out, &WireMessage { role: "user", content, ..WireMessage::default() });
    }

    /// Writes a message of plain text so that it can take a cache mark, if the model needs those.
    fn markable_message(&mut self, out: &mut Vec<u8>, mut message: WireMessage<'_>) {
        match message.content {
            Some(Content::Text(text)) if self.is_marked => {
                message.content = Some(Content::Parts(vec![text_part(wire::never_blank(text))]));
                append(out, &message);
                self.markable = Some(out.len() - AFTER_MARK.len());
            }
            _ => append(out, &message),
        }
    }

    fn result(&mut self, out: &mut Vec<u8>, result: &ToolResult, remote: &Remote) {
        let (id, name) = (self.ids.of_result(&result.call_id), valid_name(&result.name));
        let message = WireMessage {
            tool_call_id: Some(&id),
            name: (remote.entry.compat.requires_tool_result_name == Some(true)).then_some(&name),
            ..WireMessage::new("tool", wire::never_blank(&result.output))
        };
        self.markable_message(out, message);
        self.images.extend(remote.images(result).iter().map(image_part));
        self.after_result = true;
    }

    fn reply(&mut self, out: &mut Vec<u8>, reply: &Reply, remote: &Remote) {
        let text = Some(reply.text.as_str()).filter(|text| !text.trim().is_empty());
        // Servers refuse an empty reply in a request, though they send such replies themselves.
        if text.is_none() && reply.calls.is_empty() {
            return;
        }
        let compat = &remote.entry.compat;
        let author =
            if reply.model == remote.info.id { Author::ThisModel } else { Author::OtherModel };
        let mut native = remote.native_to_replay::<Native>(reply).unwrap_or_default();
        native.extra_content.resize(reply.calls.len(), None);
        if let Some(first @ None) = native.extra_content.first_mut()
            && compat.requires_thought_signature == Some(true)
        {
            *first = Some(json!({"google": {"thought_signature": NO_SIGNATURE}}));
        }

        let calls = reply.calls.iter().zip(native.extra_content);
        let needed = compat.requires_reasoning_content_on_assistant_messages == Some(true);
        let written = Some(native.text_with_reasoning.as_str()).filter(|text| !text.is_empty());
        let message = WireMessage {
            role: "assistant",
            content: content(written.or(text), &native.thinking),
            reasoning_content: match native.reasoning_content.as_str() {
                // Moonshot takes an empty text for a missing one.
                "" => needed.then_some(" "),
                reasoning => Some(reasoning),
            },
            reasoning: &native.reasoning,
            reasoning_details: &native.reasoning_details,
            tool_calls: calls.map(|(call, extra)| self.call(call, extra, author, compat)).collect(),
            ..WireMessage::default()
        };
        append(out, &message);
        self.after_result = false;
    }

    fn call<'a>(
        &mut self,
        call: &'a ToolCall,
        extra_content: Option<Value>,
        author: Author,
        compat: &Compat,
    ) -> WireCall<'a> {
        let id = &call.id;
        let is_accepted = match compat.requires_mistral_tool_ids {
            Some(true) => id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()),
            _ => author == Author::ThisModel || (id.len() <= MAX_ID && wire::is_plain(id)),
        };
        let id = self.ids.of_call(id, if is_accepted { CallId::Keep } else { CallId::Replace });
        let arguments = wire::arguments_text(call);
        let function = CalledFunction { name: valid_name(&call.name), arguments };
        WireCall { id, r#type: "function", function, extra_content }
    }
}

fn content<'a>(text: Option<&'a str>, thinking: &str) -> Option<Content<'a>> {
    if thinking.is_empty() {
        return text.map(Content::Text);
    }
    let thought = json!({"type": "thinking", "thinking": [text_part(thinking)]});
    Some(Content::Parts(std::iter::once(thought).chain(text.map(text_part)).collect()))
}

fn text_part(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn image_part(image: &Image) -> Value {
    json!({"type": "image_url", "image_url": {"url": wire::data_url(image)}})
}
