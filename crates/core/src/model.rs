use std::any::Any;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{Message, Price, Reply, ToolSpec};

/// A language model. It makes one attempt a call: the turn loop owns retries and detects stalls,
/// and it cancels an attempt by dropping the future.
#[async_trait]
pub trait Model: Send + Sync {
    /// What is known about the model.
    fn info(&self) -> &ModelInfo;

    /// Answers `request`, telling `progress` of each piece as it comes.
    async fn respond(
        &self,
        request: Request<'_>,
        progress: &dyn Progress,
    ) -> Result<Reply, ModelError>;
}

/// What is known about a model.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ModelInfo {
    /// `provider/model`.
    pub id: String,
    /// How many tokens a request and its reply may hold together.
    pub context_window: u64,
    /// The longest reply in tokens, if known.
    pub max_output: Option<u64>,
    /// Its prices, if known.
    pub price: Option<Price>,
    /// Other prices, each for the whole of a request with more input tokens than its number.
    pub tiers: Vec<(u64, Price)>,
    /// Whether it can be shown images.
    pub takes_images: bool,
    /// Environment variables that hold its provider's secrets. Commands do not inherit them.
    pub key_variables: Vec<String>,
}

impl ModelInfo {
    /// The dearest prices that a request of at most `input_tokens` can meet.
    #[doc(hidden)]
    pub fn dearest_price(&self, input_tokens: u64) -> Option<Price> {
        let reached = self.tiers.iter().filter(|(above, _)| input_tokens > *above);
        Some(reached.fold(self.price?, |most, (_, tier)| Price {
            input: most.input.max(tier.input),
            output: most.output.max(tier.output),
            cache_read: most.cache_read.max(tier.cache_read),
            cache_write: most.cache_write.max(tier.cache_write),
        }))
    }

    /// A model with a context of 128,000 tokens, about which nothing else is known.
    pub fn new(id: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            context_window: 128_000,
            max_output: None,
            price: None,
            tiers: Vec::new(),
            takes_images: false,
            key_variables: Vec::new(),
        }
    }

    /// The part of the id before the first slash.
    pub fn provider(&self) -> &str {
        self.id.split_once('/').map_or(&self.id, |(provider, _)| provider)
    }
}

/// Everything that a model is sent for one reply.
#[non_exhaustive]
pub struct Request<'a> {
    /// The system prompt.
    pub system: &'a str,
    /// The tools on offer.
    pub tools: &'a [ToolSpec],
    /// The conversation so far.
    pub messages: &'a [Message],
    /// How hard to think; `None` leaves it to the provider.
    pub thinking: Option<Thinking>,
    /// A limit on the reply in tokens, below the model's own.
    pub max_output: Option<u64>,
    /// What the model kept from this conversation's last request.
    pub memo: &'a mut Memo,
}

impl<'a> Request<'a> {
    /// A request with no thinking level and no limit of its own.
    pub fn new(
        system: &'a str,
        tools: &'a [ToolSpec],
        messages: &'a [Message],
        memo: &'a mut Memo,
    ) -> Self {
        Self { system, tools, messages, thinking: None, max_output: None, memo }
    }
}

/// Lets a model encode each message of a conversation only once.
///
/// The caller passes the same memo for as long as the model, the system prompt and the tools stay
/// the same and messages are only appended. After any other change it passes a new one.
#[derive(Default)]
pub struct Memo(Option<Box<dyn Any + Send + Sync>>);

impl Memo {
    /// The kept value, made by `make` if there is none of this type.
    pub fn get_or_insert_with<T: Any + Send + Sync>(&mut self, make: impl FnOnce() -> T) -> &mut T {
        self.0.take_if(|kept| !kept.is::<T>());
        let kept = self.0.get_or_insert_with(|| Box::new(make()));
        kept.downcast_mut().expect("a value of another type was just removed")
    }
}

/// Hears of a reply while it streams. Each method also shows that the stream has not stalled.
pub trait Progress: Send + Sync {
    /// A piece of the visible text.
    fn text(&self, piece: &str);

    /// A piece of anything else, such as reasoning or a call.
    fn alive(&self);

    /// Something that the user should know, though the request goes on.
    fn warn(&self, message: &str);
}

/// How hard a model thinks before it answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Thinking {
    Off,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
}

impl Thinking {
    /// Every level, lowest first.
    pub const ALL: &[Self] =
        &[Self::Off, Self::Minimal, Self::Low, Self::Medium, Self::High, Self::Xhigh];

    /// The level as users write it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Minimal => "minimal",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
            Self::Xhigh => "xhigh",
        }
    }
}

impl fmt::Display for Thinking {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for Thinking {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = Self::ALL.iter().find(|level| level.as_str().eq_ignore_ascii_case(text.trim()));
        found.copied().ok_or_else(|| {
            format!("`{text}` is no thinking level; use off, minimal, low, medium, high or xhigh")
        })
    }
}

impl TryFrom<String> for Thinking {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// A failed attempt at a request.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct ModelError {
    /// Decides whether the attempt is repeated.
    pub kind: ModelErrorKind,
    /// What failed and what to do next. It never holds a key.
    pub message: String,
    /// How long the provider asked to be left alone.
    pub retry_after: Option<Duration>,
    /// Whether it is certain that the attempt cost nothing, as when the server refused it.
    pub free: bool,
}

impl ModelError {
    /// A failure that names no time to wait, and may have been billed.
    pub fn new(kind: ModelErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retry_after: None, free: false }
    }

    /// The same failure, known to have cost nothing.
    #[must_use]
    pub fn free(self) -> Self {
        Self { free: true, ..self }
    }
}

/// The kinds of failure that the turn loop tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ModelErrorKind {
    /// A broken connection, a cut stream or a server error. Retried.
    Transient,
    /// Too many requests. Retried, and every agent on the provider pauses.
    RateLimited,
    /// The conversation does not fit the model's context.
    Overflow,
    /// The key is missing or refused, or its quota is spent.
    Access,
    /// The provider refuses an image or reasoning in the conversation. Retried without them.
    Attachment,
    /// Any other failure that a repeat would meet again.
    Rejected,
}

/// How failed requests are repeated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Retry {
    /// Attempts at one request, the first included.
    pub attempts: u32,
    /// A stream that is silent for this long has failed.
    pub stall: Duration,
}

impl Default for Retry {
    fn default() -> Self {
        Self { attempts: 8, stall: Duration::from_secs(300) }
    }
}
