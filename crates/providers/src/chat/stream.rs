//! Reads the events of a reply. There may be tens of thousands, so they borrow from their bytes.

use std::borrow::Cow;
use std::ops::ControlFlow;

use posse_core::{Progress, Reply, StopReason};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::calls::{Calls, Fragment};
use super::frame::Frame;
use super::native::Native;
use crate::decoder::{Decoded, Decoder, refusal_reason};
use crate::failure::Failure;
use crate::file::Compat;
use crate::pricing::Tokens;
use crate::sse::Flow;
use crate::wire::{BorrowedText, check_size, or_empty};

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<Box<Counts>>,
    error: Option<Box<Value>>,
    /// A chunk that has a `message` and no `choices` is an error.
    message: Option<IgnoredAny>,
}

impl<'a> Chunk<'a> {
    /// The chunk's text, if that has no escapes and the chunk has nothing else.
    fn lone_text(&self) -> Option<&'a str> {
        let Self { choices: Some(choices), usage: None, error: None, message: None } = self else {
            return None;
        };
        match choices.as_slice() {
            [
                Choice {
                    delta:
                        Some(Delta {
                            content: Some(Content::Text(Cow::Borrowed(text))),
                            refusal: None,
                            reasoning_content: None,
                            reasoning: None,
                            reasoning_details: None,
                            tool_calls: None,
                        }),
                    finish_reason: None,
                    native_finish_reason: None,
                    error: None,
                },
            ] => Some(text),
            _ => None,
        }
    }
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: Option<Delta<'a>>,
    finish_reason: Option<BorrowedText<'a>>,
    /// The finish reason that the provider behind OpenRouter gave.
    native_finish_reason: Option<BorrowedText<'a>>,
    error: Option<Box<Value>>,
}

#[derive(Deserialize)]
struct Delta<'a> {
    #[serde(borrow)]
    content: Option<Content<'a>>,
    refusal: Option<BorrowedText<'a>>,
    reasoning_content: Option<BorrowedText<'a>>,
    reasoning: Option<BorrowedText<'a>>,
    reasoning_details: Option<Vec<&'a RawValue>>,
    tool_calls: Option<Vec<CallDelta<'a>>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(#[serde(borrow)] Cow<'a, str>),
    /// Mistral sends the content as a list of parts.
    Parts(Vec<Value>),
}

#[derive(Deserialize)]
struct CallDelta<'a> {
    index: Option<i64>,
    #[serde(borrow)]
    id: Option<BorrowedText<'a>>,
    function: Option<Function<'a>>,
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
struct Function<'a> {
    #[serde(borrow)]
    name: Option<BorrowedText<'a>>,
    /// A piece of JSON text in a string, or from some servers the object itself.
    arguments: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Counts {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    total_tokens: Option<u64>,
    prompt_tokens_details: Option<CacheCounts>,
    /// DeepSeek's name for `cached_tokens`.
    prompt_cache_hit_tokens: Option<u64>,
    /// Moonshot puts `cached_tokens` here, at the top level.
    cached_tokens: Option<u64>,
    /// This field and the next two are OpenRouter's. Other servers use the same names for values of
    /// other types.
    #[serde(default)]
    cost: Value,
    #[serde(default)]
    cost_details: Value,
    #[serde(default)]
    is_byok: Value,
}

#[derive(Default, Deserialize)]
struct CacheCounts {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
}

impl Counts {
    /// `None` if both counts are zero, which means that the server does not count.
    fn tokens(self, compat: &Compat) -> Option<Tokens> {
        let billed_usd = self.billed_usd().filter(|_| compat.is_open_router());
        let input = self.prompt_tokens.unwrap_or(0);
        // Google and xAI count reasoning in the total, but not in `completion_tokens`.
        let rest = self.total_tokens.unwrap_or(0).saturating_sub(input);
        let output = self.completion_tokens.unwrap_or(0).max(rest);
        let cache = self.prompt_tokens_details.unwrap_or_default();
        (input > 0 || output > 0).then_some(Tokens {
            input,
            output,
            cache_read: cache
                .cached_tokens
                .or(self.prompt_cache_hit_tokens)
                .or(self.cached_tokens)
                .unwrap_or(0),
            cache_write: cache.cache_write_tokens.unwrap_or(0),
            billed_usd,
        })
    }

    fn billed_usd(&self) -> Option<f64> {
        let dollars = |value: &Value| value.as_f64().filter(|dollars| *dollars >= 0.0);
        let cost = dollars(&self.cost)?;
        // With the user's own key for the provider behind it, OpenRouter's cost is only its fee.
        if self.is_byok == true {
            return Some(cost + dollars(&self.cost_details["upstream_inference_cost"])?);
        }
        Some(cost)
    }
}

pub(crate) struct ReplyDecoder<'a> {
    compat: &'a Compat,
    progress: &'a dyn Progress,
    text: String,
    native: Native,
    calls: Calls,
    /// The words with which the model declines.
    refusal: String,
    stop: Option<StopReason>,
    unknown_stop: Option<String>,
    tokens: Option<Tokens>,
    /// The counts that came before the finish reason. They are final only if the stream ends
    /// properly.
    running_count: Option<Tokens>,
    output_bytes: usize,
    frame: Frame,
}

impl Decoder for ReplyDecoder<'_> {
    fn event(&mut self, data: &str) -> Flow {
        if data == "[DONE]" {
            if self.compat.supports_finish_reason == Some(false) {
                self.stop.get_or_insert_default();
            }
            self.tokens = self.tokens.or(self.running_count);
            return Ok(ControlFlow::Break(()));
        }
        let reported_bytes = self.text.len();
        match self.frame.text_of(data) {
            Some(text) => self.text.push_str(&text),
            None => self.chunk(data)?,
        }
        match &self.text[reported_bytes..] {
            "" => self.progress.alive(),
            piece => self.progress.text(piece),
        }
        self.output_bytes += self.text.len() - reported_bytes;
        check_size(self.output_bytes, self.calls.len())?;
        Ok(ControlFlow::Continue(()))
    }

    fn is_finished(&self) -> bool {
        self.stop.is_some()
    }

    fn has_output(&self) -> bool {
        self.output_bytes > 0 || !self.text.is_empty() || self.calls.len() > 0
    }

    fn output_bytes(&self) -> usize {
        self.output_bytes
    }

    fn tokens(&self) -> Option<Tokens> {
        self.tokens
    }

    fn into_decoded(mut self) -> Decoded {
        let mut reply = Reply::text(self.text);
        reply.refusal = refusal_reason(&self.refusal);
        reply.stop = match reply.refusal {
            Some(_) => StopReason::Refusal,
            None => self.stop.unwrap_or_default(),
        };
        let (calls, extra_content) = self.calls.finish(reply.stop);
        reply.calls = calls;
        self.native.extra_content = extra_content;
        let reasoning = self.native.readable();
        reply.native = self.native.into_value();
        Decoded { reply, reasoning, unknown_stop: self.unknown_stop }
    }

    /// Models that reason in their text, such as MiniMax's, do worse without their earlier
    /// thoughts.
    fn replace_text(reply: &mut Reply, answer: String) {
        let kept = reply.native.take().and_then(|kept| Native::deserialize(kept).ok());
        let mut native = kept.unwrap_or_default();
        native.text_with_reasoning = std::mem::replace(&mut reply.text, answer);
        reply.native = native.into_value();
    }
}

impl<'a> ReplyDecoder<'a> {
    pub fn new(compat: &'a Compat, progress: &'a dyn Progress) -> Self {
        Self {
            compat,
            progress,
            text: String::new(),
            native: Native::default(),
            calls: Calls::default(),
            refusal: String::new(),
            stop: None,
            unknown_stop: None,
            tokens: None,
            running_count: None,
            output_bytes: 0,
            frame: Frame::default(),
        }
    }

    fn chunk(&mut self, data: &str) -> Result<(), Failure> {
        let chunk: Chunk<'_> = serde_json::from_str(data).map_err(Failure::MalformedEvent)?;
        if let Some(error) = chunk.error {
            return Err(Failure::InStream(*error));
        }
        if chunk.message.is_some() && chunk.choices.is_none() {
            return Err(Failure::InStream(
                serde_json::from_str(data).map_err(Failure::MalformedEvent)?,
            ));
        }
        if let Some(text) = chunk.lone_text() {
            self.frame.learn(data, text);
        }
        if let Some(choice) = chunk.choices.into_iter().flatten().next() {
            self.choice(choice)?;
        }
        if let Some(tokens) = chunk.usage.and_then(|counts| counts.tokens(self.compat)) {
            if self.stop.is_some() {
                self.tokens = Some(tokens);
            } else {
                self.running_count = Some(tokens);
            }
        }
        Ok(())
    }

    fn choice(&mut self, choice: Choice<'_>) -> Result<(), Failure> {
        if let Some(error) = choice.error {
            return Err(Failure::InStream(*error));
        }
        if let Some(delta) = choice.delta {
            self.delta(delta).map_err(Failure::MalformedEvent)?;
        }
        // OpenRouter reports a malformed call as an ordinary stop or as an error, so only the
        // native reason shows it.
        match or_empty(&choice.native_finish_reason) {
            reason @ "MALFORMED_FUNCTION_CALL" => self.finish(reason),
            _ => self.finish(or_empty(&choice.finish_reason)),
        }
    }

    fn finish(&mut self, reason: &str) -> Result<(), Failure> {
        let (name, detail) = reason.split_once(':').unwrap_or((reason, ""));
        match name.to_ascii_lowercase().as_str() {
            "" | "null" => {}
            "stop" | "tool_calls" | "tool_call" | "function_call" | "tool_use" | "end"
            | "end_turn" | "stop_sequence" | "eos" | "eos_token" => {
                self.stop.get_or_insert(StopReason::Finished);
            }
            "length" | "model_length" | "max_tokens" | "model_context_window_exceeded" => {
                self.stop = Some(StopReason::Length);
            }
            "content_filter" | "refusal" | "sensitive" | "safety" => {
                self.stop = Some(StopReason::Refusal);
                if self.refusal.is_empty() {
                    self.refusal.push_str(detail);
                }
            }
            "error" | "network_error" | "abort" | "insufficient_system_resource" => {
                return Err(Failure::InStream(json!(format!("its finish reason was `{reason}`"))));
            }
            // An unknown reason does not end the stream, because the token counts come after it.
            _ => {
                self.stop.get_or_insert(StopReason::Finished);
                self.unknown_stop = Some(reason.to_owned());
            }
        }
        Ok(())
    }

    fn delta(&mut self, delta: Delta<'_>) -> serde_json::Result<()> {
        match delta.content {
            Some(Content::Text(text)) => self.text.push_str(&text),
            Some(Content::Parts(parts)) => self.parts(parts),
            None => {}
        }
        let refusal = or_empty(&delta.refusal);
        self.refusal.push_str(refusal);
        self.output_bytes += refusal.len();

        let older = or_empty(&delta.reasoning_content);
        let newer = or_empty(&delta.reasoning);
        self.native.reasoning_content.push_str(older);
        self.native.reasoning.push_str(newer);
        self.output_bytes += older.len().max(newer.len());
        // A server may send the same reasoning under several names, and it is shown once.
        self.show_reasoning(if older.is_empty() { newer } else { older });
        let is_shown =
            !self.native.reasoning_content.is_empty() || !self.native.reasoning.is_empty();
        for detail in delta.reasoning_details.into_iter().flatten() {
            self.output_bytes += detail.get().len();
            let detail: Map<_, _> = serde_json::from_str(detail.get())?;
            if !is_shown {
                let piece = ["text", "summary"].iter().find_map(|name| detail.get(*name)?.as_str());
                self.show_reasoning(piece.unwrap_or_default());
            }
            self.native.merge_detail(detail);
        }

        for call in delta.tool_calls.into_iter().flatten() {
            let function = call.function.unwrap_or_default();
            let arguments = match function.arguments.map_or("", RawValue::get) {
                string if string.starts_with('"') => {
                    serde_json::from_str::<BorrowedText<'_>>(string)?.0
                }
                object => Cow::Borrowed(object),
            };
            self.output_bytes += arguments.len();
            self.calls.add(Fragment {
                index: call.index,
                id: or_empty(&call.id),
                name: or_empty(&function.name),
                arguments: &arguments,
                extra_content: call.extra_content,
            });
        }
        Ok(())
    }

    fn parts(&mut self, parts: Vec<Value>) {
        for part in parts {
            self.text.push_str(part["text"].as_str().unwrap_or_default());
            let thoughts = part["thinking"].as_array().into_iter().flatten();
            for thought in thoughts.filter_map(|thought| thought["text"].as_str()) {
                self.output_bytes += thought.len();
                self.native.thinking.push_str(thought);
                self.show_reasoning(thought);
            }
        }
    }

    fn show_reasoning(&self, piece: &str) {
        if !piece.is_empty() {
            self.progress.reasoning(piece);
        }
    }
}
