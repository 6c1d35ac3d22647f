//! Writes a conversation as a request body, each block once.

use posse_core::{CallStatus, Image, Message, Reply, StopReason, ToolResult, ToolSpec};
use serde_json::{Value, json};

use super::options::ThinkingBudget;
use crate::body::{Body, Payload, append};
use crate::cache::{self, CacheMarks};
use crate::layout::{self, Piece};
use crate::protocol::{Options, Transcript};
use crate::remote::Remote;
use crate::wire::{self, CallIds, UserContent, valid_name};

/// The last message is left open, because later blocks with the same role belong to it.
#[derive(Clone)]
pub(crate) struct MessagesTranscript {
    body: Body,
    /// How many messages have been written.
    messages_written: usize,
    /// The role of the message that is open.
    role: Option<&'static str>,
    ids: CallIds,
    marks: CacheMarks,
    /// Whether the current tool loop began with thinking. A tool loop is the replies with calls
    /// since the last answer. `None` outside a tool loop.
    loop_began_with_thinking: Option<bool>,
    /// Whether any thinking is sent back.
    pub has_thinking: bool,
    cache_key: String,
}

impl Transcript for MessagesTranscript {
    fn new(remote: &Remote, system: &str, tools: &[ToolSpec]) -> Self {
        let mut head = json!({"stream": true, "model": remote.entry.id});
        if !tools.is_empty() {
            let tool = |tool: &ToolSpec| {
                json!({"name": tool.name, "description": tool.description,
                       "input_schema": tool.parameters})
            };
            head["tools"] = tools.iter().map(tool).collect();
        }
        if !system.trim().is_empty() {
            // Agents of one type share the tools and the system prompt, so those get a cache mark.
            let mark = json!({"type": "ephemeral"});
            head["system"] = json!([{"type": "text", "text": system, "cache_control": mark}]);
        }
        Self {
            body: Body::new(&head, "messages"),
            messages_written: 0,
            role: None,
            ids: CallIds::default(),
            marks: CacheMarks::default(),
            loop_began_with_thinking: None,
            has_thinking: false,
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
        let mut out = self.body.take();
        self.marks.remove_from(&mut out);
        let last_reply = cache::last_reply(messages);
        for (position, message) in messages.iter().enumerate().skip(self.messages_written) {
            if Some(position) == last_reply {
                self.mark_last_block(&out);
            }
            match message {
                Message::User(_) | Message::Images(_) => {
                    if let Some(content) =
                        wire::user_content(messages, self.messages_written, position, &remote.info)
                    {
                        self.user(&mut out, &content);
                    }
                }
                Message::Assistant(reply) => self.reply(&mut out, reply, remote),
                Message::Tool(result) => self.result(&mut out, result, remote),
                _ => {}
            }
        }
        self.messages_written = messages.len();
        self.mark_last_block(&out);
        self.marks.insert_into(&mut out);
        self.body.keep(out);
    }

    fn body(&mut self, _: &Remote, temporary_text: Option<&str>, options: &Options) -> Payload {
        let lasting_role = self.role;
        let mut closing = Vec::new();
        if let Some(temporary_text) = temporary_text {
            self.block(&mut closing, "user", &text_block(temporary_text));
        }
        closing.extend_from_slice(if self.role.is_some() { b"]}]" } else { b"]" });
        self.role = lasting_role;
        self.body.finish(&closing, options)
    }
}

impl MessagesTranscript {
    /// A thinking budget cannot be turned on between a call and the answer that it leads to.
    pub(super) fn thinking_budget(&self) -> ThinkingBudget {
        match self.loop_began_with_thinking {
            Some(false) => ThinkingBudget::Forbidden,
            Some(true) | None => ThinkingBudget::Allowed,
        }
    }

    fn mark_last_block(&mut self, out: &[u8]) {
        self.marks.advance(self.role.map(|_| out.len() - 1));
    }

    /// Appends `block`, and first opens a new message if the role changes.
    fn block(&mut self, out: &mut Vec<u8>, role: &'static str, block: &Value) {
        if self.role != Some(role) {
            let closing = if self.role.is_some() { "]}," } else { "" };
            out.extend_from_slice(format!(r#"{closing}{{"role":"{role}","content":["#).as_bytes());
            self.role = Some(role);
        }
        append(out, block);
    }

    fn user(&mut self, out: &mut Vec<u8>, content: &UserContent<'_>) {
        self.block(out, "user", &text_block(&content.text));
        for image in content.images {
            self.block(out, "user", &image_block(image));
        }
    }

    fn reply(&mut self, out: &mut Vec<u8>, reply: &Reply, remote: &Remote) {
        let pieces = layout::pieces(reply, remote);
        if !reply.calls.is_empty() {
            self.loop_began_with_thinking
                .get_or_insert(matches!(pieces.first(), Some(Piece::Reasoning(_))));
        } else if !pieces.is_empty() {
            self.loop_began_with_thinking = None;
        }
        for piece in pieces {
            let block = match piece {
                Piece::Reasoning(block) => {
                    self.has_thinking = true;
                    block
                }
                // A paused reply ends the request, which must not end in white space.
                Piece::Text(text, _) if reply.stop == StopReason::Paused => {
                    text_block(text.trim_end())
                }
                Piece::Text(text, _) => text_block(text),
                Piece::Call(call, _) => json!({
                    "type": "tool_use",
                    "id": self.ids.of_plain_call(&call.id),
                    "name": valid_name(&call.name),
                    "input": call.arguments.to_value(),
                }),
            };
            self.block(out, "assistant", &block);
        }
    }

    fn result(&mut self, out: &mut Vec<u8>, result: &ToolResult, remote: &Remote) {
        let images = remote.images(result).iter().map(image_block);
        let id = self.ids.of_result(&result.call_id);
        let mut block = json!({"type": "tool_result", "tool_use_id": id});
        block["content"] = std::iter::once(text_block(&result.output)).chain(images).collect();
        if result.status != CallStatus::Ok {
            block["is_error"] = json!(true);
        }
        self.block(out, "user", &block);
    }
}

fn text_block(text: &str) -> Value {
    json!({"type": "text", "text": wire::never_blank(text)})
}

fn image_block(image: &Image) -> Value {
    let source = json!({"type": "base64", "media_type": image.media_type, "data": image.base64});
    json!({"type": "image", "source": source})
}
