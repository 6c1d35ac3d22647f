//! Reads the events of a reply.

use std::ops::ControlFlow;

use posse_core::{Progress, Reply, StopReason, ToolCall};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::decoder::{Decoded, Decoder, refusal_reason};
use crate::failure::Failure;
use crate::layout::{self, Labels, Layout, Part};
use crate::pricing::Tokens;
use crate::sse::Flow;
use crate::wire::{BorrowedText, check_size, or_empty, truncated_call};

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow)]
    r#type: Option<BorrowedText<'a>>,
    index: Option<u64>,
    delta: Option<Delta<'a>>,
    content_block: Option<Box<Value>>,
    message: Option<Box<Value>>,
    usage: Option<Box<Value>>,
    error: Option<Box<Value>>,
}

#[derive(Deserialize)]
struct Delta<'a> {
    #[serde(borrow)]
    text: Option<BorrowedText<'a>>,
    thinking: Option<BorrowedText<'a>>,
    signature: Option<BorrowedText<'a>>,
    partial_json: Option<BorrowedText<'a>>,
    stop_reason: Option<BorrowedText<'a>>,
    stop_details: Option<Box<Value>>,
}

/// One content block of the reply.
struct Block {
    index: Option<u64>,
    /// The block as its `content_block_start` event gave it.
    start: Value,
    /// The block's text, thinking or arguments.
    content: String,
    signature: String,
}

pub(crate) struct ReplyDecoder<'a> {
    progress: &'a dyn Progress,
    blocks: Vec<Block>,
    stop: Option<StopReason>,
    unknown_stop: Option<String>,
    refusal: Option<Box<str>>,
    /// Fresh input, cache reads, cache writes and output.
    counts: [u64; 4],
    output_bytes: usize,
}

impl Decoder for ReplyDecoder<'_> {
    fn event(&mut self, data: &str) -> Flow {
        let event: Event<'_> = serde_json::from_str(data).map_err(Failure::MalformedEvent)?;
        if let Some(error) = event.error {
            return Err(Failure::InStream(*error));
        }
        match (or_empty(&event.r#type), event.delta) {
            ("content_block_delta", Some(delta)) => self.delta(event.index, &delta),
            ("content_block_start", _) => {
                self.output_bytes += data.len();
                self.start(
                    event.index,
                    event.content_block.map(|block| *block).unwrap_or_default(),
                );
            }
            ("message_start", _) => self.count(&event.message.unwrap_or_default()["usage"]),
            ("message_delta", delta) => {
                self.count(&event.usage.unwrap_or_default());
                if let Some(delta) = delta {
                    self.finish(&delta);
                }
            }
            ("message_stop", _) => return Ok(ControlFlow::Break(())),
            _ => self.progress.alive(),
        }
        check_size(self.output_bytes, self.blocks.len())?;
        Ok(ControlFlow::Continue(()))
    }

    fn is_finished(&self) -> bool {
        self.stop.is_some()
    }

    fn has_output(&self) -> bool {
        self.output_bytes > 0
    }

    fn output_bytes(&self) -> usize {
        self.output_bytes
    }

    fn tokens(&self) -> Option<Tokens> {
        let [fresh, cache_read, cache_write, output] = self.counts;
        let input = fresh.saturating_add(cache_read).saturating_add(cache_write);
        // A server that does not count sends zeros.
        let is_counted = self.is_finished() && (input > 0 || output > 0);
        is_counted.then_some(Tokens { input, cache_read, cache_write, output, billed_usd: None })
    }

    fn into_decoded(self) -> Decoded {
        let mut reply = Reply::default();
        reply.stop = self.stop.unwrap_or_default();
        reply.refusal = self.refusal;
        let mut reasoning = String::new();
        let mut layout = Layout::default();
        let count = self.blocks.len();
        for (position, Block { start, content, signature, .. }) in
            self.blocks.into_iter().enumerate()
        {
            let field = |name: &str| start[name].as_str().unwrap_or_default().to_owned();
            let is_cut = reply.stop == StopReason::Length && position + 1 == count;
            layout.parts.push(match field("type").as_str() {
                "text" => {
                    reply.text.push_str(&content);
                    Part::Text(content.len(), Labels::new())
                }
                "tool_use" => {
                    let (id, name) = (field("id"), field("name"));
                    reply.calls.push(match content.trim() {
                        "" if is_cut => truncated_call(id, name),
                        // Some gateways send the arguments whole, at the start.
                        "" => ToolCall::new(id, name, &start["input"].to_string()),
                        arguments => ToolCall::new(id, name, arguments),
                    });
                    Part::Call(Labels::new())
                }
                "thinking" => {
                    reasoning.push_str(&content);
                    Part::Reasoning(
                        json!({"type": "thinking", "thinking": content, "signature": signature}),
                    )
                }
                "redacted_thinking" => Part::Reasoning(start),
                _ => continue,
            });
        }
        reply.native = layout.into_value();
        Decoded { reply, reasoning, unknown_stop: self.unknown_stop }
    }

    fn replace_text(reply: &mut Reply, answer: String) {
        layout::replace_text(reply, answer);
    }
}

impl<'a> ReplyDecoder<'a> {
    pub fn new(progress: &'a dyn Progress) -> Self {
        Self {
            progress,
            blocks: Vec::new(),
            stop: None,
            unknown_stop: None,
            refusal: None,
            counts: [0; 4],
            output_bytes: 0,
        }
    }

    fn finish(&mut self, delta: &Delta<'_>) {
        let stop = match or_empty(&delta.stop_reason) {
            "" => return,
            // Gateways pass on `stop` and `tool_calls` from Chat Completions.
            "end_turn" | "tool_use" | "stop_sequence" | "stop" | "tool_calls" => {
                StopReason::Finished
            }
            "max_tokens" | "model_context_window_exceeded" => StopReason::Length,
            "refusal" => StopReason::Refusal,
            "pause_turn" => StopReason::Paused,
            unknown => {
                self.unknown_stop = Some(unknown.to_owned());
                StopReason::Finished
            }
        };
        self.stop = Some(stop);
        if stop == StopReason::Refusal
            && let Some(details) = &delta.stop_details
        {
            let given = ["category", "explanation"].map(|name| details[name].as_str());
            let words: Vec<_> = given.into_iter().flatten().collect();
            self.refusal = refusal_reason(&words.join(": "));
        }
    }

    fn start(&mut self, index: Option<u64>, start: Value) {
        let field = |name: &str| start[name].as_str().unwrap_or_default().to_owned();
        let text = field("text");
        let thinking = field("thinking");
        let signature = field("signature");
        self.show(&thinking, &text);
        self.blocks.push(Block { index, content: text + &thinking, signature, start });
    }

    fn delta(&mut self, index: Option<u64>, delta: &Delta<'_>) {
        let text = or_empty(&delta.text);
        let signature = or_empty(&delta.signature);
        self.show(or_empty(&delta.thinking), text);
        if !text.is_empty() && self.blocks.iter().rev().all(|block| block.index != index) {
            self.start(index, json!({"type": "text"}));
        }
        let Some(block) = self.blocks.iter_mut().rfind(|block| block.index == index) else {
            return;
        };
        for piece in [text, or_empty(&delta.thinking), or_empty(&delta.partial_json)] {
            block.content.push_str(piece);
            self.output_bytes += piece.len();
        }
        block.signature.push_str(signature);
        self.output_bytes += signature.len();
    }

    fn show(&self, thinking: &str, text: &str) {
        if !thinking.is_empty() {
            self.progress.reasoning(thinking);
        }
        match text {
            "" => self.progress.alive(),
            piece => self.progress.text(piece),
        }
    }

    /// Updates the token counts. Each count in `usage` is a total so far, and a count that is
    /// absent keeps its value.
    fn count(&mut self, usage: &Value) {
        let names = [
            "input_tokens",
            "cache_read_input_tokens",
            "cache_creation_input_tokens",
            "output_tokens",
        ];
        for (count, name) in self.counts.iter_mut().zip(names) {
            *count = usage[name].as_u64().filter(|tokens| *tokens > 0).unwrap_or(*count);
        }
        self.progress.alive();
    }
}
