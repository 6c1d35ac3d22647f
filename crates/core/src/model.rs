use std::any::Any;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{Message, ModelError, Price, Reply, ToolSpec};

/// A language model. Each call makes one attempt. The turn loop owns retries and detects stalls,
/// and it cancels an attempt by dropping the future.
#[async_trait]
pub trait Model: Send + Sync {
    /// What is known about the model.
    fn info(&self) -> &ModelInfo;

    /// Answers `request`, telling `progress` of each piece as it comes.
    ///
    /// # Errors
    ///
    /// The error's [`kind`](ModelError::kind) decides whether the turn loop tries again.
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
    /// The model's prices, if known.
    pub price: Option<Price>,
    /// Prices for large requests. A tier applies to the whole of a request that has more input
    /// tokens than the tier's number.
    pub tiers: Vec<(u64, Price)>,
    /// Whether the model can be shown images.
    pub takes_images: bool,
    /// The environment variables that hold the provider's secrets. Commands do not inherit them.
    pub key_variables: Vec<String>,
    /// Whether the provider caches the start of a request. Once the first reply has begun, other
    /// requests can read that cache at a lower price.
    #[doc(hidden)]
    pub has_prompt_cache: bool,
}

impl ModelInfo {
    /// The highest prices that can apply to a request of at most `input_tokens`.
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
            has_prompt_cache: false,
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
    /// Whether the last message is sent with this request only, so that caching it is of no use.
    #[doc(hidden)]
    pub last_is_temporary: bool,
}

impl<'a> Request<'a> {
    /// A request with no thinking level and no limit of its own.
    pub fn new(
        system: &'a str,
        tools: &'a [ToolSpec],
        messages: &'a [Message],
        memo: &'a mut Memo,
    ) -> Self {
        Self {
            system,
            tools,
            messages,
            thinking: None,
            max_output: None,
            memo,
            last_is_temporary: false,
        }
    }
}

/// A cache that lets a model encode each message of a conversation only once.
///
/// The caller passes the same memo for as long as the model, the system prompt and the tools stay
/// the same and messages are only appended. After any other change it passes a new one.
#[derive(Default)]
pub struct Memo(Option<Box<dyn Any + Send + Sync>>);

impl Memo {
    /// Returns the cached value. If there is none of this type, `make` creates it.
    pub fn get_or_insert_with<T: Any + Send + Sync>(&mut self, make: impl FnOnce() -> T) -> &mut T {
        self.0.take_if(|kept| !kept.is::<T>());
        let kept = self.0.get_or_insert_with(|| Box::new(make()));
        kept.downcast_mut().expect("a value of another type was just removed")
    }
}

/// A listener for a reply that is streaming. Each call also shows that the stream has not stalled.
pub trait Progress: Send + Sync {
    /// Receives a piece of the visible text.
    fn text(&self, piece: &str);

    /// Receives a piece of the model's reasoning, or of a summary of it.
    #[doc(hidden)]
    fn reasoning(&self, _piece: &str) {
        self.alive();
    }

    /// Reports that something else has arrived, such as a piece of reasoning or of a call.
    fn alive(&self);

    /// Reports something that the user should know, though the request goes on.
    fn warn(&self, message: &str);

    /// Reports the limits in the provider's headers, whether it serves the request or refuses it.
    /// This call alone does not show that the stream is alive.
    #[doc(hidden)]
    fn rate_limits(&self, _limits: RateLimits) {}
}

/// A provider's limits, as they stood when it had counted one request.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RateLimits {
    /// The limit on requests.
    pub requests: Option<Allowance>,
    /// The limit on tokens. Where input and output have a limit each, this is the one on input.
    pub tokens: Option<Allowance>,
}

/// How much is left of one limit.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Allowance {
    /// The most that can be left.
    pub limit: u64,
    /// What is left.
    pub remaining: u64,
    /// How long it takes until all of `limit` is left again, if the provider says so.
    pub reset: Option<Duration>,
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

    /// The tokens that thinking may take at this level, where a provider wants a number.
    #[doc(hidden)]
    pub fn tokens(self) -> u64 {
        match self {
            Self::Off => 0,
            Self::Minimal => 1024,
            Self::Low => 2048,
            Self::Medium => 8192,
            Self::High => 16_384,
            Self::Xhigh => 32_768,
        }
    }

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

/// How failed requests are repeated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Retry {
    /// The most attempts at one request, including the first. Once the provider has served the
    /// session, `wait` takes precedence over the default of 8. Any other number always applies.
    pub attempts: u32,
    /// A stream that is silent for this long has failed.
    pub stall: Duration,
    /// How long an outage or a spent quota is waited out. With zero, only `attempts` count.
    pub wait: Duration,
    /// Whether `attempts` was set explicitly, even if to the default number.
    #[doc(hidden)]
    pub has_chosen_attempts: bool,
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            attempts: 8,
            stall: Duration::from_secs(300),
            wait: Duration::from_secs(15 * 60),
            has_chosen_attempts: false,
        }
    }
}

impl Retry {
    /// Whether `attempts` also ends the wait for a provider that is down.
    #[doc(hidden)]
    pub fn attempts_bind(&self) -> bool {
        self.has_chosen_attempts || self.attempts != Self::default().attempts || self.wait.is_zero()
    }
}
