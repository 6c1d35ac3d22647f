use std::time::Duration;

use posse_core::StopReason;
use serde_json::Value;

use crate::{CacheUse, Latch};

/// What a script answers: a reply or a failure, and how it is timed.
///
/// A reply reports 10 input and 5 output tokens unless told otherwise. Its text streams a word at
/// a time, and its calls get the ids `call_TURN_POSITION`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Response {
    pub(crate) status: u16,
    pub(crate) headers: Vec<(String, String)>,
    /// The body in pieces, when it is given as bytes and not as a reply.
    pub(crate) raw: Option<Vec<Vec<u8>>>,
    pub(crate) text: String,
    pub(crate) reasoning: String,
    pub(crate) calls: Vec<Call>,
    pub(crate) stop: StopReason,
    pub(crate) stop_word: Option<String>,
    pub(crate) refusal: Option<String>,
    pub(crate) usage: Option<(u64, u64)>,
    /// How the mock's prompt cache billed the input, which replaces the input in `usage`.
    pub(crate) cache_use: Option<CacheUse>,
    pub(crate) cost: Option<f64>,
    pub(crate) keep_alives: usize,
    pub(crate) ending: Ending,
    delay: Duration,
    pace: Duration,
    start_latch: Option<Latch>,
    end_latch: Option<Latch>,
}

#[derive(Clone, Debug)]
pub(crate) struct Call {
    id: Option<String>,
    pub name: String,
    pub arguments: String,
}

impl Call {
    /// The pieces in which its arguments stream.
    pub fn halves(&self) -> [&str; 2] {
        let middle = self.arguments.floor_char_boundary(self.arguments.len() / 2);
        self.arguments.split_at(middle).into()
    }

    pub fn id(&self, turn: usize, position: usize) -> String {
        self.id.clone().unwrap_or_else(|| format!("call_{turn}_{position}"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Whole,
    Cut,
    Silent,
}

impl Response {
    /// A reply that says `text`.
    pub fn text(text: impl Into<String>) -> Self {
        Self {
            status: 200,
            headers: Vec::new(),
            raw: None,
            text: text.into(),
            reasoning: String::new(),
            calls: Vec::new(),
            stop: StopReason::Finished,
            stop_word: None,
            refusal: None,
            usage: Some((10, 5)),
            cache_use: None,
            cost: None,
            keep_alives: 0,
            ending: Ending::Whole,
            delay: Duration::ZERO,
            pace: Duration::ZERO,
            start_latch: None,
            end_latch: None,
        }
    }

    /// A reply that only calls a tool.
    pub fn call(name: impl Into<String>, arguments: Value) -> Self {
        Self::text("").and_call(name, arguments)
    }

    /// A reply that calls a tool with arguments that need not be JSON.
    pub fn raw_call(name: impl Into<String>, arguments: impl Into<String>) -> Self {
        Self::text("").and_raw_call(name, arguments)
    }

    /// An HTTP status with this body.
    pub fn status(code: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status: code, ..Self::raw(body) }
    }

    /// An event stream of exactly these bytes. Only for the mock server.
    pub fn raw(body: impl Into<Vec<u8>>) -> Self {
        Self::raw_pieces([body])
    }

    /// Like [`Response::raw`], with each piece in an HTTP chunk of its own.
    pub fn raw_pieces(pieces: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Self {
        Self { raw: Some(pieces.into_iter().map(Into::into).collect()), ..Self::text("") }
    }

    /// Adds a call.
    pub fn and_call(self, name: impl Into<String>, arguments: Value) -> Self {
        self.and_raw_call(name, arguments.to_string())
    }

    /// Adds a call with arguments that need not be JSON.
    pub fn and_raw_call(mut self, name: impl Into<String>, arguments: impl Into<String>) -> Self {
        self.calls.push(Call { id: None, name: name.into(), arguments: arguments.into() });
        self
    }

    /// Sets the id of the call that was added last. An empty id is not sent.
    pub fn call_id(mut self, id: impl Into<String>) -> Self {
        self.calls.last_mut().expect("an id needs a call").id = Some(id.into());
        self
    }

    /// Thinks `text` before the reply.
    pub fn reasoning(self, text: impl Into<String>) -> Self {
        Self { reasoning: text.into(), ..self }
    }

    /// Ends the reply for another reason than that it is finished.
    pub fn finish(self, stop: StopReason) -> Self {
        Self { stop, ..self }
    }

    /// Ends the reply with exactly this word as its reason. Only for the mock server.
    pub fn finish_with(self, word: impl Into<String>) -> Self {
        Self { stop_word: Some(word.into()), ..self }
    }

    /// Ends the reply in a refusal. The mock server gives `reason` as the protocol does.
    pub fn refusing(self, reason: impl Into<String>) -> Self {
        Self { stop: StopReason::Refusal, refusal: Some(reason.into()), ..self }
    }

    /// Reports what was charged, as OpenRouter does. Only for the mock's Chat Completions.
    pub fn cost(self, dollars: f64) -> Self {
        Self { cost: Some(dollars), ..self }
    }

    /// Begins with `count` pieces that are only comments. Only for the mock server.
    pub fn keep_alives(self, count: usize) -> Self {
        Self { keep_alives: count, ..self }
    }

    /// Reports these token counts.
    pub fn usage(self, input: u64, output: u64) -> Self {
        Self { usage: Some((input, output)), ..self }
    }

    /// Reports no token counts.
    pub fn without_usage(self) -> Self {
        Self { usage: None, ..self }
    }

    /// Adds an HTTP header. A scripted model obeys `retry-after` and `retry-after-ms`.
    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.to_ascii_lowercase(), value.to_string()));
        self
    }

    /// Breaks the connection after the text and the calls, before the finish marker.
    pub fn cut(self) -> Self {
        Self { ending: Ending::Cut, ..self }
    }

    /// Goes silent for ever after the text and the calls, before the finish marker.
    pub fn silent(self) -> Self {
        Self { ending: Ending::Silent, ..self }
    }

    /// Waits for `pace` before each piece.
    pub fn slow(self, pace: Duration) -> Self {
        Self { pace, ..self }
    }

    /// Sends nothing for `delay`.
    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Sends nothing until `latch` opens.
    pub fn held_until(self, latch: &Latch) -> Self {
        Self { start_latch: Some(latch.clone()), ..self }
    }

    /// Sends the text and the calls, but the finish marker only when `latch` opens.
    pub fn last_chunk_held_until(self, latch: &Latch) -> Self {
        Self { end_latch: Some(latch.clone()), ..self }
    }

    pub(crate) fn header_value(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub(crate) async fn before_start(&self) {
        if let Some(latch) = &self.start_latch {
            latch.opened().await;
        }
        pause(self.delay).await;
    }

    pub(crate) async fn before_piece(&self) {
        pause(self.pace).await;
    }

    pub(crate) async fn before_end(&self) {
        if let Some(latch) = &self.end_latch {
            latch.opened().await;
        }
        if self.ending == Ending::Silent {
            std::future::pending::<()>().await;
        }
    }
}

/// Even a sleep of no length waits for the timer's next tick.
async fn pause(duration: Duration) {
    if !duration.is_zero() {
        tokio::time::sleep(duration).await;
    }
}

/// The pieces in which `text` streams.
pub(crate) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive(' ')
}
