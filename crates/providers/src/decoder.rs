//! The trait that reads a protocol's events, and the checks that every reply must then pass.

use posse_core::{Reply, StopReason, ToolSpec, text};

use crate::pricing::Tokens;
use crate::sse::Flow;
use crate::{inline_reasoning, text_calls};

const MAX_REFUSAL_CHARS: usize = 600;

/// Turns a protocol's events into a reply.
pub(crate) trait Decoder: Send + Sized {
    /// Reads the data of one event. Returns `Break` after the stream's last event.
    fn event(&mut self, data: &str) -> Flow;

    /// Whether the finish marker has come.
    fn is_finished(&self) -> bool;

    /// Whether the model has begun any text, reasoning or call.
    fn has_output(&self) -> bool;

    /// How many bytes of text, reasoning and calls have come so far.
    fn output_bytes(&self) -> usize;

    /// The server's final counts, if it has given them.
    fn tokens(&self) -> Option<Tokens>;

    /// Assembles the reply from the events that were read.
    fn into_decoded(self) -> Decoded;

    /// Replaces the text of `reply` with `answer`, and updates `Reply::native` so that the reply
    /// can still be sent back.
    fn replace_text(reply: &mut Reply, answer: String);
}

/// A reply as its protocol gave it.
pub(crate) struct Decoded {
    pub reply: Reply,
    /// As much of the reasoning as can be read.
    pub reasoning: String,
    /// The server's reason for stopping, if posse does not know that reason.
    pub unknown_stop: Option<String>,
}

/// Why a reply is neither an answer nor a call.
pub(crate) enum Unusable {
    UnknownStop(String),
    CallAsText,
    OnlyReasoning,
}

/// The reply of a finished `decoder`, without any reasoning that was written into its text.
pub(crate) fn usable_reply<D: Decoder>(decoder: D, tools: &[ToolSpec]) -> Result<Reply, Unusable> {
    let Decoded { mut reply, reasoning, unknown_stop } = decoder.into_decoded();
    if let Some(reason) = unknown_stop
        && reply.stop != StopReason::Refusal
    {
        return Err(Unusable::UnknownStop(reason));
    }
    let inline = inline_reasoning::separate(&reply.text);
    if inline.answer != reply.text {
        D::replace_text(&mut reply, inline.answer);
    }
    if reply.stop != StopReason::Finished || !reply.calls.is_empty() {
        return Ok(reply);
    }
    if text_calls::is_call(&reply.text, tools) {
        return Err(Unusable::CallAsText);
    }
    // If there is an answer, a call in the reasoning is only one that the model considered.
    if reply.text.trim().is_empty() {
        if text_calls::is_call(&reasoning, tools) || text_calls::is_call(&inline.reasoning, tools) {
            return Err(Unusable::CallAsText);
        }
        if !inline.reasoning.trim().is_empty() {
            return Err(Unusable::OnlyReasoning);
        }
    }
    Ok(reply)
}

/// A provider's reason for a refusal, on one short line. `None` if it gave none.
pub(crate) fn refusal_reason(words: &str) -> Option<Box<str>> {
    let words = words.trim();
    (!words.is_empty()).then(|| text::one_line(words, MAX_REFUSAL_CHARS).into())
}
