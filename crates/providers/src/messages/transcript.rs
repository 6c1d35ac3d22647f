//! Writing a conversation as a request body, each block once.

use bytes::Bytes;
use posse_core::{CallStatus, Message, Reply, StopReason, ToolResult, ToolSpec};
use serde_json::{Map, Value, json};

use crate::body::{Body, append};
use crate::layout::{self, Piece};
use crate::remote::Remote;
use crate::wire::{self, CallIds, valid_name};

const CACHE_MARK: &[u8] = br#","cache_control":{"type":"ephemeral"}"#;

/// The last message stays open, as whatever follows in the same role belongs to it.
pub(super) struct Transcript {
    body: Body,
    messages: usize,
    role: Option<&'static str>,
    ids: CallIds,
    /// Where the last request ended, and where this one does: each has a cache mark. A mark looks
    /// back only 20 blocks, so the newer alone would miss the cache after a reply of ten calls.
    marks: Vec<usize>,
    /// Whether the replies with calls since the last answer began with thinking, if there are any.
    loop_thought: Option<bool>,
}

impl Transcript {
    pub fn new(remote: &Remote, system: &str, tools: &[ToolSpec]) -> Self {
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
            marks: Vec::new(),
            loop_thought: None,
        }
    }

    pub fn size(&self) -> usize {
        self.body.size()
    }

    /// A thinking budget cannot be turned on between a call and the answer that it leads to.
    pub fn may_think(&self) -> bool {
        self.loop_thought != Some(false)
    }

    /// Writes those of `messages` that are new.
    pub fn extend(&mut self, remote: &Remote, messages: &[Message]) {
        let mut out = self.body.take();
        for &at in &self.marks {
            out.drain(at..at + CACHE_MARK.len());
        }
        for message in messages.iter().skip(self.messages) {
            match message {
                Message::User(text) => self.block(&mut out, "user", &text_block(text)),
                Message::Assistant(reply) => self.reply(&mut out, reply, remote),
                Message::Tool(result) => self.result(&mut out, result, remote),
                _ => {}
            }
        }
        self.messages = messages.len();

        let inside_last_block = out.len() - 1;
        if self.role.is_some() && self.marks.last() != Some(&inside_last_block) {
            self.marks.drain(..self.marks.len().saturating_sub(1));
            self.marks.push(inside_last_block);
        }
        for &at in self.marks.iter().rev() {
            out.splice(at..at, CACHE_MARK.iter().copied());
        }
        self.body.keep(out);
    }

    /// The whole request, with `options` as its last fields.
    pub fn body(&mut self, options: &Map<String, Value>) -> Bytes {
        self.body.finish(if self.role.is_some() { "]}]" } else { "]" }, options)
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
                Piece::Reasoning(block) => block,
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

/// A blank one is refused.
fn text_block(text: &str) -> Value {
    json!({"type": "text", "text": if text.trim().is_empty() { "(empty)" } else { text }})
}
