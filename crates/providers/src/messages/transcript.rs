//! Writing a conversation as a request body, each block once.

use bytes::Bytes;
use posse_core::{CallStatus, Message, Reply, StopReason, ToolResult, ToolSpec};
use serde_json::{Value, json};

use crate::body::{Body, append};
use crate::cache::{self, Marks};
use crate::layout::{self, Piece};
use crate::protocol::{Options, Transcript};
use crate::remote::Remote;
use crate::wire::{self, CallIds, valid_name};

/// The last message stays open, as whatever follows in the same role belongs to it.
pub(crate) struct MessagesTranscript {
    body: Body,
    messages: usize,
    role: Option<&'static str>,
    ids: CallIds,
    marks: Marks,
    /// Whether the replies with calls since the last answer began with thinking, if there are any.
    loop_thought: Option<bool>,
    /// Whether any thinking is sent back.
    pub has_thinking: bool,
    cache_key: String,
}

impl Transcript for MessagesTranscript {
    fn new(remote: &Remote, system: &str, tools: &[ToolSpec]) -> Self {
        let mut head = json!({"stream": true, "model": remote.entry.id});
        if !tools.is_empty() {
            let tool = |ToolSpec { name, description, parameters, .. }: &ToolSpec| json!({"name": name, "description": description, "input_schema": parameters});
            head["tools"] = tools.iter().map(tool).collect();
        }
        if !system.trim().is_empty() {
            // Agents of one type share this much.
            let mark = json!({"type": "ephemeral"});
            head["system"] = json!([{"type": "text", "text": system, "cache_control": mark}]);
        }
        Self {
            body: Body::new(&head, "messages"),
            messages: 0,
            role: None,
            ids: CallIds::default(),
            marks: Marks::default(),
            loop_thought: None,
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
        for (position, message) in messages.iter().enumerate().skip(self.messages) {
            if Some(position) == last_reply {
                self.mark_last_block(&out);
            }
            match message {
                Message::User(text) => self.block(&mut out, "user", &text_block(text)),
                Message::Assistant(reply) => self.reply(&mut out, reply, remote),
                Message::Tool(result) => self.result(&mut out, result, remote),
                _ => {}
            }
        }
        self.messages = messages.len();
        self.mark_last_block(&out);
        self.marks.insert_into(&mut out);
        self.body.keep(out);
    }

    fn body(&mut self, _: &Remote, notice: Option<&str>, options: &Options) -> Bytes {
        let lasting_role = self.role;
        let mut closing = Vec::new();
        if let Some(notice) = notice {
            self.block(&mut closing, "user", &text_block(notice));
        }
        closing.extend_from_slice(if self.role.is_some() { b"]}]" } else { b"]" });
        self.role = lasting_role;
        self.body.finish(&closing, options)
    }
}

impl MessagesTranscript {
    /// A thinking budget cannot be turned on between a call and the answer that it leads to.
    pub fn may_think(&self) -> bool {
        self.loop_thought != Some(false)
    }

    fn mark_last_block(&mut self, out: &[u8]) {
        self.marks.advance(self.role.map(|_| out.len() - 1));
    }

    fn block(&mut self, out: &mut Vec<u8>, role: &'static str, block: &Value) {
        if self.role != Some(role) {
            let closing = if self.role.is_some() { "]}," } else { "" };
            out.extend_from_slice(format!(r#"{closing}{{"role":"{role}","content":["#).as_bytes());
            self.role = Some(role);
        }
        append(out, block);
    }

    fn reply(&mut self, out: &mut Vec<u8>, reply: &Reply, remote: &Remote) {
        let pieces = layout::pieces(reply, remote);
        if !reply.calls.is_empty() {
            self.loop_thought.get_or_insert(matches!(pieces.first(), Some(Piece::Reasoning(_))));
        } else if !pieces.is_empty() {
            self.loop_thought = None;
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
        let images = wire::images(result, remote).iter().map(|image| {
            let (kind, data) = (&image.media_type, &image.base64);
            json!({"type": "image", "source": {"type": "base64", "media_type": kind, "data": data}})
        });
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
