//! Reading the events of a reply. There may be tens of thousands, so they borrow from their bytes.

use std::borrow::Cow;
use std::ops::ControlFlow;

use posse_core::{Progress, Reply, StopReason};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::calls::{Calls, Fragment};
use super::native::Native;
use crate::endpoint::Decoder;
use crate::failure::Failure;
use crate::file::Compat;
use crate::pricing::Tokens;
use crate::sse::Flow;
use crate::wire::{Text, check_size, or_empty};

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<Box<Counts>>,
    error: Option<Box<Value>>,
    /// With no choices beside it, the whole chunk is an error.
    message: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: Option<Delta<'a>>,
    finish_reason: Option<Text<'a>>,
    error: Option<Box<Value>>,
}

#[derive(Deserialize)]
struct Delta<'a> {
    #[serde(borrow)]
    content: Option<Content<'a>>,
    refusal: Option<Text<'a>>,
    reasoning_content: Option<Text<'a>>,
    reasoning: Option<Text<'a>>,
    reasoning_details: Option<Vec<&'a RawValue>>,
    tool_calls: Option<Vec<CallDelta<'a>>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(#[serde(borrow)] Cow<'a, str>),
    /// Mistral's.
    Parts(Vec<Value>),
}

#[derive(Deserialize)]
struct CallDelta<'a> {
    index: Option<i64>,
    #[serde(borrow)]
    id: Option<Text<'a>>,
    function: Option<Function<'a>>,
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
struct Function<'a> {
    #[serde(borrow)]
    name: Option<Text<'a>>,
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
}

#[derive(Default, Deserialize)]
struct CacheCounts {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
}

impl Counts {
    /// `None` for the zeros of a server that does not count.
    fn tokens(self) -> Option<Tokens> {
        let input = self.prompt_tokens.unwrap_or(0);
        // Google and xAI count reasoning in the total, but not in `completion_tokens`.
        let rest = self.total_tokens.unwrap_or(0).saturating_sub(input);
        let output = self.completion_tokens.unwrap_or(0).max(rest);
        let cache = self.prompt_tokens_details.unwrap_or_default();
        (input > 0 || output > 0).then_some(Tokens {
            input,
            output,
            cache_read: cache.cached_tokens.or(self.prompt_cache_hit_tokens).unwrap_or(0),
            cache_write: cache.cache_write_tokens.unwrap_or(0),
        })
    }
}

pub(crate) struct ReplyDecoder<'a> {
    compat: &'a Compat,
    progress: &'a dyn Progress,
    text: String,
    native: Native,
    calls: Calls,
    refused: bool,
    stop: Option<StopReason>,
    pub tokens: Option<Tokens>,
    /// Counts that came before the finish reason. They are whole only if the stream is.
    running_count: Option<Tokens>,
    /// The bytes of text, reasoning and calls so far.
    pub written: usize,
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
        let chunk: Chunk<'_> = serde_json::from_str(data).map_err(Failure::Garbled)?;
        if let Some(error) = chunk.error {
            return Err(Failure::InStream(*error));
        }
        if chunk.message.is_some() && chunk.choices.is_none() {
            return Err(Failure::InStream(serde_json::from_str(data).map_err(Failure::Garbled)?));
        }
        let shown = self.text.len();
        if let Some(choice) = chunk.choices.into_iter().flatten().next() {
            self.choice(choice)?;
        }
        let count = if self.stop.is_some() { &mut self.tokens } else { &mut self.running_count };
        *count = chunk.usage.and_then(|counts| counts.tokens()).or(*count);
        match &self.text[shown..] {
            "" => self.progress.alive(),
            piece => self.progress.text(piece),
        }
        self.written += self.text.len() - shown;
        check_size(self.written, self.calls.len())?;
        Ok(ControlFlow::Continue(()))
    }

    fn is_finished(&self) -> bool {
        self.stop.is_some()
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
            refused: false,
            stop: None,
            tokens: None,
            running_count: None,
            written: 0,
        }
    }

    pub fn into_reply(mut self) -> Reply {
        let mut reply = Reply::text(self.text);
        reply.stop = if self.refused { StopReason::Refusal } else { self.stop.unwrap_or_default() };
        (reply.calls, self.native.extra_content) = self.calls.finish(reply.stop);
        reply.native = self.native.into_value();
        reply
    }

    fn choice(&mut self, choice: Choice<'_>) -> Result<(), Failure> {
        if let Some(error) = choice.error {
            return Err(Failure::InStream(*error));
        }
        if let Some(delta) = choice.delta {
            self.delta(delta).map_err(Failure::Garbled)?;
        }
        let Some(Text(reason)) = choice.finish_reason else { return Ok(()) };
        self.stop = match &*reason {
            "" => self.stop,
            "length" | "model_length" | "max_tokens" => Some(StopReason::Length),
            reason if reason.starts_with("content_filter") => Some(StopReason::Refusal),
            reason @ ("error" | "network_error" | "abort" | "insufficient_system_resource") => {
                return Err(Failure::InStream(json!(format!("its finish reason was `{reason}`"))));
            }
            _ => self.stop.or(Some(StopReason::Finished)),
        };
        Ok(())
    }

    fn delta(&mut self, delta: Delta<'_>) -> serde_json::Result<()> {
        match delta.content {
            Some(Content::Text(text)) => self.text.push_str(&text),
            Some(Content::Parts(parts)) => self.parts(parts),
            None => {}
        }
        let refusal = or_empty(&delta.refusal);
        self.refused |= !refusal.is_empty();
        self.text.push_str(refusal);

        let (older, newer) = (or_empty(&delta.reasoning_content), or_empty(&delta.reasoning));
        self.native.reasoning_content.push_str(older);
        self.native.reasoning.push_str(newer);
        self.written += older.len().max(newer.len());
        for detail in delta.reasoning_details.into_iter().flatten() {
            self.written += detail.get().len();
            self.native.merge_detail(serde_json::from_str::<Map<_, _>>(detail.get())?);
        }

        for call in delta.tool_calls.into_iter().flatten() {
            let function = call.function.unwrap_or_default();
            let arguments = match function.arguments.map_or("", RawValue::get) {
                string if string.starts_with('"') => serde_json::from_str::<Text<'_>>(string)?.0,
                object => Cow::Borrowed(object),
            };
            self.written += arguments.len();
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
                self.written += thought.len();
                self.native.thinking.push_str(thought);
            }
        }
    }
}
