use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// What one or more requests used.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// All input tokens, the cached ones included.
    pub input_tokens: u64,
    /// The input tokens that the provider read from its cache.
    pub cached_tokens: u64,
    /// Output tokens, reasoning included.
    pub output_tokens: u64,
    /// Dollars, or `None` if the cost of any request is unknown.
    pub cost_usd: Option<f64>,
    /// The part of `cost_usd` that is only assumed, as the provider did not report what was used.
    #[serde(default)]
    pub unconfirmed_usd: f64,
}

impl Usage {
    /// Uncached tokens at an unknown cost.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, cached_tokens: 0, output_tokens, cost_usd: None, unconfirmed_usd: 0.0 }
    }

    /// Marks the whole cost as assumed and not confirmed by the provider.
    #[doc(hidden)]
    #[must_use]
    pub fn unconfirmed(self) -> Self {
        Self { unconfirmed_usd: self.cost_usd.unwrap_or(0.0), ..self }
    }

    /// Input and output tokens together.
    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl Default for Usage {
    /// Nothing used, which is known to cost nothing.
    fn default() -> Self {
        Self { cost_usd: Some(0.0), ..Self::new(0, 0) }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(other.cached_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cost_usd = self.cost_usd.zip(other.cost_usd).map(|(ours, theirs)| ours + theirs);
        self.unconfirmed_usd += other.unconfirmed_usd;
    }
}

/// A model's prices, in dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Price {
    /// Input that is not cached.
    pub input: f64,
    /// Output.
    pub output: f64,
    /// Input read from the cache.
    pub cache_read: f64,
    /// Input written to the cache.
    pub cache_write: f64,
}

impl Price {
    /// Prices for a model whose cache makes no difference to them.
    pub fn new(input: f64, output: f64) -> Self {
        Self { input, output, cache_read: input, cache_write: input }
    }
}
