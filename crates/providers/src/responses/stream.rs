//! Reads the events of a reply. Text comes from the deltas, and all else from finished items.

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
    delta: Option<BorrowedText<'a>>,
    item: Option<Box<Value>>,
    response: Option<Box<Summary>>,
    error: Option<Box<Value>>,
}

/// The `response` of a stream's last event.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Summary {
    usage: Value,
    error: Value,
    incomplete_details: Value,
}

pub(crate) struct ReplyDecoder<'a> {
    progress: &'a dyn Progress,
    /// The output limit of the request.
    limit: Option<u64>,
    reply: Reply,
    layout: Layout,
    /// How many bytes of the text belong to finished messages.
    placed: usize,
    /// The ids and names of the calls that have begun and not ended.
    open_calls: Vec<(String, String)>,
    /// Whether the last item is a call with no arguments.
    last_call_has_no_arguments: bool,
    /// Whether any item has begun. A reasoning item may send nothing more until it ends.
    has_item: bool,
    reasoning: String,
    /// The words with which the model declines.
    refusal: String,
    stop: Option<StopReason>,
    unknown_stop: Option<String>,
    tokens: Option<Tokens>,
    output_bytes: usize,
}

impl Decoder for ReplyDecoder<'_> {
    fn event(&mut self, data: &str) -> Flow {
        if data == "[DONE]" {
            return Ok(ControlFlow::Break(()));
        }
        let event: Event<'_> = serde_json::from_str(data).map_err(Failure::MalformedEvent)?;
        if let Some(error) = event.error {
            return Err(Failure::InStream(*error));
        }
        let reported_bytes = self.reply.text.len();
        let reported_reasoning = self.reasoning.len();
        let delta = or_empty(&event.delta);
        self.output_bytes += delta.len();
        self.has_item |= event.item.is_some();
        match (or_empty(&event.r#type), event.item) {
            ("response.output_text.delta", _) => self.reply.text.push_str(delta),
            ("response.refusal.delta", _) => self.refusal.push_str(delta),
            ("response.reasoning_text.delta" | "response.reasoning_summary_text.delta", _) => {
                self.reasoning.push_str(delta);
            }
            // Each part of a summary is a paragraph, and has no line break at its end.
            ("response.reasoning_summary_part.added", _)
                if !self.reasoning.is_empty() && !self.reasoning.ends_with('\n') =>
            {
                self.reasoning.push_str("\n\n");
            }
            ("response.output_item.added", Some(item)) if item["type"] == "function_call" => {
                self.open_calls.push((field(&item, "call_id"), field(&item, "name")));
            }
            ("response.output_item.done", Some(item)) => self.item(*item, data.len()),
            (kind @ ("response.completed" | "response.incomplete" | "response.failed"), _) => {
                self.finish(kind, *event.response.unwrap_or_default())?;
                return Ok(ControlFlow::Break(()));
            }
            ("error", _) => {
                let error = serde_json::from_str(data).map_err(Failure::MalformedEvent)?;
                return Err(Failure::InStream(error));
            }
            _ => {}
        }
        if self.reasoning.len() > reported_reasoning {
            self.progress.reasoning(&self.reasoning[reported_reasoning..]);
        }
        match &self.reply.text[reported_bytes..] {
            "" => self.progress.alive(),
            piece => self.progress.text(piece),
        }
        check_size(self.output_bytes, self.layout.parts.len() + self.open_calls.len())?;
        Ok(ControlFlow::Continue(()))
    }

    fn is_finished(&self) -> bool {
        self.stop.is_some()
    }

    fn has_output(&self) -> bool {
        self.has_item
            || self.output_bytes > 0
            || self.tokens.is_some_and(|tokens| tokens.output > 0)
    }

    fn output_bytes(&self) -> usize {
        self.output_bytes
    }

    fn tokens(&self) -> Option<Tokens> {
        self.tokens
    }

    fn into_decoded(mut self) -> Decoded {
        let mut reply = self.reply;
        reply.refusal = refusal_reason(&self.refusal);
        reply.stop = match reply.refusal {
            Some(_) => StopReason::Refusal,
            None => self.stop.unwrap_or_default(),
        };
        if reply.text.len() > self.placed {
            self.layout.parts.push(Part::Text(reply.text.len() - self.placed, Labels::new()));
        }
        if self.last_call_has_no_arguments
            && reply.stop == StopReason::Length
            && let Some(last) = reply.calls.pop()
        {
            reply.calls.push(truncated_call(last.id, last.name));
        }
        for (id, name) in self.open_calls {
            reply.calls.push(truncated_call(id, name));
            self.layout.parts.push(Part::Call(Labels::new()));
        }
        reply.native = self.layout.into_value();
        Decoded { reply, reasoning: self.reasoning, unknown_stop: self.unknown_stop }
    }

    fn replace_text(reply: &mut Reply, answer: String) {
        layout::replace_text(reply, answer);
    }
}

fn field(item: &Value, name: &str) -> String {
    item[name].as_str().unwrap_or_default().to_owned()
}

/// The texts under `name` in a list of parts.
fn texts<'a>(parts: &'a Value, name: &'a str) -> impl Iterator<Item = &'a str> {
    parts.as_array().into_iter().flatten().filter_map(move |part| part[name].as_str())
}

impl<'a> ReplyDecoder<'a> {
    pub fn new(limit: Option<u64>, progress: &'a dyn Progress) -> Self {
        Self {
            progress,
            limit,
            reply: Reply::default(),
            layout: Layout::default(),
            placed: 0,
            open_calls: Vec::new(),
            last_call_has_no_arguments: false,
            has_item: false,
            reasoning: String::new(),
            refusal: String::new(),
            stop: None,
            unknown_stop: None,
            tokens: None,
            output_bytes: 0,
        }
    }

    /// Adds a finished item to the reply. `size` is the length of its event in bytes.
    fn item(&mut self, item: Value, size: usize) {
        let labels = |names: &[&str]| -> Labels {
            let given = names.iter().filter(|name| item[**name].is_string());
            given.map(|name| ((*name).to_owned(), item[*name].clone())).collect()
        };
        self.last_call_has_no_arguments = false;
        let part = match field(&item, "type").as_str() {
            "message" => {
                if self.reply.text.len() == self.placed {
                    self.reply.text.extend(texts(&item["content"], "text"));
                    self.output_bytes += self.reply.text.len() - self.placed;
                }
                if self.refusal.is_empty() {
                    self.refusal.extend(texts(&item["content"], "refusal"));
                }
                let start = std::mem::replace(&mut self.placed, self.reply.text.len());
                Part::Text(self.placed - start, labels(&["id", "phase"]))
            }
            "function_call" => {
                let (id, arguments) = (field(&item, "call_id"), field(&item, "arguments"));
                if !self.open_calls.is_empty() {
                    let begun = self.open_calls.iter().position(|(open, _)| *open == id);
                    self.open_calls.remove(begun.unwrap_or(0));
                }
                self.last_call_has_no_arguments = arguments.trim().is_empty();
                self.output_bytes += arguments.len();
                self.reply.calls.push(ToolCall::new(id, field(&item, "name"), &arguments));
                Part::Call(labels(&["id"]))
            }
            "reasoning" => {
                self.output_bytes += size;
                if self.reasoning.is_empty() {
                    self.reasoning.extend(texts(&item["summary"], "text"));
                    self.reasoning.extend(texts(&item["content"], "text"));
                }
                Part::Reasoning(item)
            }
            _ => return,
        };
        self.layout.parts.push(part);
    }

    fn finish(&mut self, kind: &str, response: Summary) -> Result<(), Failure> {
        let count = |place| response.usage.pointer(place).and_then(Value::as_u64).unwrap_or(0);
        let (input, output) = (count("/input_tokens"), count("/output_tokens"));
        self.tokens = (input > 0 || output > 0).then(|| Tokens {
            input,
            output,
            cache_read: count("/input_tokens_details/cached_tokens"),
            cache_write: count("/input_tokens_details/cache_write_tokens"),
            billed_usd: None,
        });
        if kind == "response.failed" || !response.error.is_null() {
            let error = Some(response.error).filter(|error| !error.is_null());
            return Err(Failure::InStream(error.unwrap_or(json!("it gave no reason"))));
        }
        // llama.cpp reports a reply that was cut off as complete.
        let at_limit = self.limit.is_some_and(|limit| output >= limit);
        self.stop = Some(match response.incomplete_details["reason"].as_str() {
            Some("content_filter") => StopReason::Refusal,
            Some(reason)
                if !matches!(reason, "" | "max_output_tokens" | "max_tokens" | "length") =>
            {
                self.unknown_stop = Some(reason.to_owned());
                StopReason::Finished
            }
            _ if kind == "response.incomplete" || at_limit => StopReason::Length,
            _ => StopReason::Finished,
        });
        Ok(())
    }
}
