//! Reads what a server sends from its bytes alone, so that a fuzzer needs no server.

use std::time::Duration;

use posse_core::{Progress, RateLimits, Reply, ToolCall, ToolSpec};
use serde_json::Value;

use crate::decoder::{Decoder, usable_reply};
use crate::endpoint::event_text;
use crate::file::Compat;
use crate::inline_reasoning::{WithoutReasoning, separate};
use crate::schema::{self, Rules};
use crate::server_error::ServerError;
use crate::sse::EventParser;
use crate::{chat, messages, open_objects, rate_limits, responses, text_calls};

/// What each protocol makes of a stream that comes in these `chunks`: Chat Completions, Messages
/// and Responses. `None` is a failed attempt.
pub fn read_recorded(chunks: &[&[u8]], progress: &dyn Progress) -> [Option<Reply>; 3] {
    let compat = Compat::default();
    [
        feed(chat::stream::ReplyDecoder::new(&compat, progress), chunks),
        feed(messages::stream::ReplyDecoder::new(progress), chunks),
        feed(responses::stream::ReplyDecoder::new(None, progress), chunks),
    ]
}

fn feed(mut decoder: impl Decoder, chunks: &[&[u8]]) -> Option<Reply> {
    let mut events = EventParser::default();
    for chunk in chunks {
        if events.feed(chunk, &mut |data| decoder.event(event_text(data)?)).ok()?.is_break() {
            break;
        }
    }
    if !decoder.is_finished() {
        return None;
    }
    // A call in the text is looked for only where there is a tool to call.
    let tools = [ToolSpec::new("read", "", Value::Null)];
    usable_reply(decoder, &tools).ok()
}

/// What posse reads from a failed response.
#[derive(Debug)]
pub struct RecordedError {
    /// The server's own message.
    pub message: String,
    /// A lower output limit that the server would accept.
    pub accepted_output: Option<u64>,
    /// How long the server asks the client to wait.
    pub retry_after: Option<Duration>,
    /// The limits in the headers.
    pub limits: Option<RateLimits>,
}

/// Reads a response that is written as a status, lines of headers, an empty line and a body.
pub fn read_recorded_error(response: &str, output_limit: u64) -> RecordedError {
    let (head, body) = response.split_once("\n\n").unwrap_or((response, ""));
    let status = head.lines().next().and_then(|line| line.parse().ok()).unwrap_or(400);
    let header = |line: &str| {
        let (name, value) = line.split_once(':')?;
        Some((name.parse().ok()?, value.parse().ok()?))
    };
    let headers = head.lines().filter_map(header).collect();
    let limits = rate_limits::read(&headers);
    let error = ServerError::new(status, headers, body.to_owned());
    RecordedError {
        message: error.message(),
        accepted_output: error.classify(Some(output_limit)).accepted_output,
        retry_after: error.retry_after(),
        limits,
    }
}

/// Streams the `pieces` of a reply's text to `progress`. Returns the answer without its reasoning,
/// and whether that is a call of `read` which was written as text.
pub fn read_recorded_text(pieces: &[String], progress: &dyn Progress) -> (String, bool) {
    let filter = WithoutReasoning::new(progress);
    for piece in pieces {
        filter.text(piece);
    }
    filter.finish();
    let answer = separate(&pieces.concat()).answer;
    let is_call = text_calls::is_call(&answer, &[ToolSpec::new("read", "", Value::Null)]);
    (answer, is_call)
}

/// A tool's schema as most providers get it, and as Gemini does.
pub fn adapt_recorded_schema(original: &Value) -> [Option<Value>; 2] {
    let mut for_gemini = schema::adapted(original, Rules::Gemini);
    if let Some(schema) = &mut for_gemini {
        open_objects::declare_as_strings(schema);
    }
    [schema::adapted(original, Rules::Common), for_gemini]
}

/// What a tool with the schema `original` gets when Gemini calls it with `arguments`.
pub fn read_recorded_gemini_call(original: &Value, arguments: &str) -> Value {
    let mut call = ToolCall::new("", "tool", arguments);
    open_objects::parse_strings(&mut call, &[ToolSpec::new("tool", "", original.clone())]);
    call.arguments.to_value()
}
