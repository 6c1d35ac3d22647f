//! Writes a conversation as a request body, each item once.

use posse_core::{Image, Message, Reply, ToolResult, ToolSpec};
use serde_json::{Value, json};

use crate::body::{Body, Payload, append};
use crate::cache;
use crate::layout::{self, Labels, Piece};
use crate::protocol::{Options, Transcript};
use crate::remote::Remote;
use crate::wire::{self, CallIds, valid_name};

#[derive(Clone)]
pub(crate) struct ResponsesTranscript {
    body: Body,
    /// How many messages have been written.
    messages_written: usize,
    ids: CallIds,
    cache_key: String,
}

impl Transcript for ResponsesTranscript {
    fn new(remote: &Remote, system: &str, tools: &[ToolSpec]) -> Self {
        let mut head = json!({"stream": true, "store": false, "model": remote.entry.id});
        if !tools.is_empty() {
            // Strict mode, which is the default, would make every parameter required.
            let tool = |ToolSpec { name, description, parameters, .. }: &ToolSpec| {
                json!({"type": "function", "strict": false, "name": name,
                       "description": description, "parameters": parameters})
            };
            head["tools"] = tools.iter().map(tool).collect();
        }
        if !system.is_empty() {
            head["instructions"] = json!(system);
        }
        let cache_key = cache::routing_key(system, tools);
        head["prompt_cache_key"] = json!(cache_key);
        Self {
            body: Body::new(&head, "input"),
            messages_written: 0,
            ids: CallIds::default(),
            cache_key,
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
        for (position, message) in messages.iter().enumerate().skip(self.messages_written) {
            match message {
                Message::User(_) | Message::Images(_) => {
                    if let Some(content) =
                        wire::user_content(messages, self.messages_written, position, &remote.info)
                    {
                        append(&mut out, &user_message(&content.text, content.images));
                    }
                }
                Message::Assistant(reply) => self.reply(&mut out, reply, remote),
                Message::Tool(result) => append(&mut out, &self.result(result, remote)),
                _ => {}
            }
        }
        self.messages_written = messages.len();
        self.body.keep(out);
    }

    fn body(&mut self, _: &Remote, temporary_text: Option<&str>, options: &Options) -> Payload {
        let mut closing = Vec::new();
        if let Some(temporary_text) = temporary_text {
            append(&mut closing, &user_message(temporary_text, &[]));
        }
        closing.push(b']');
        self.body.finish(&closing, options)
    }
}

impl ResponsesTranscript {
    fn reply(&mut self, out: &mut Vec<u8>, reply: &Reply, remote: &Remote) {
        let mut pieces = layout::pieces(reply, remote);
        let count = pieces.len();
        pieces.retain(|piece| !matches!(piece, Piece::Reasoning(item) if has_no_content(item)));
        // An item that keeps its id is refused without the reasoning that led to it.
        let keeps_ids = pieces.len() == count;
        for piece in pieces {
            let (mut item, labels) = match piece {
                Piece::Reasoning(item) => (item, Labels::new()),
                Piece::Text(text, labels) => {
                    let part = json!({"type": "output_text", "text": text, "annotations": []});
                    let item = json!({"type": "message", "role": "assistant",
                                      "status": "completed", "content": [part]});
                    (item, labels)
                }
                Piece::Call(call, labels) => {
                    let item = json!({
                        "type": "function_call",
                        "call_id": self.ids.of_plain_call(&call.id),
                        "name": valid_name(&call.name),
                        "arguments": wire::arguments_text(call),
                    });
                    (item, labels)
                }
            };
            for (name, value) in labels {
                if keeps_ids || name != "id" {
                    item[name] = value;
                }
            }
            append(out, &item);
        }
    }

    fn result(&mut self, result: &ToolResult, remote: &Remote) -> Value {
        let text = wire::never_blank(&result.output);
        let output = match remote.images(result) {
            [] => json!(text),
            images => input_parts(text, images),
        };
        let id = self.ids.of_result(&result.call_id);
        json!({"type": "function_call_output", "call_id": id, "output": output})
    }
}

fn user_message(text: &str, images: &[Image]) -> Value {
    json!({"role": "user", "content": input_parts(text, images)})
}

fn input_parts(text: &str, images: &[Image]) -> Value {
    let text = json!({"type": "input_text", "text": text});
    let part = |image| json!({"type": "input_image", "image_url": wire::data_url(image)});
    std::iter::once(text).chain(images.iter().map(part)).collect()
}

/// Whether a reasoning item is only an id. Such an item refers to data that the server did not
/// store.
fn has_no_content(item: &Value) -> bool {
    item["encrypted_content"].as_str().is_none_or(str::is_empty)
        && item["content"].as_array().is_none_or(Vec::is_empty)
}
