//! A model's prices, and the cost of a request.

use posse_core::{Price, Usage};
use serde::Deserialize;

use crate::overlay::overlay;

/// A model's `cost`, or one of its tiers.
#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object with `input` and `output`")]
pub(crate) struct Cost {
    input: Option<Rate>,
    output: Option<Rate>,
    cache_read: Option<Rate>,
    cache_write: Option<Rate>,
    /// Prices that apply to the whole of a request whose input is longer than their threshold.
    tiers: Option<Vec<Cost>>,
    input_tokens_above: Option<u64>,
}

/// A price in dollars per million tokens.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
struct Rate(f64);

impl TryFrom<f64> for Rate {
    type Error = &'static str;

    fn try_from(dollars: f64) -> Result<Self, Self::Error> {
        if dollars >= 0.0 { Ok(Self(dollars)) } else { Err("a price cannot be negative") }
    }
}

/// The tokens of one request. `input` includes those read from the cache and written to it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tokens {
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub output: u64,
    /// What the provider says that it charged, in dollars. This takes priority over listed prices.
    pub billed_usd: Option<f64>,
}

impl Cost {
    pub fn overlay(&mut self, upper: Self) {
        overlay!(self, upper: input, output, cache_read, cache_write, tiers);
    }

    /// The prices below the first tier.
    pub fn price(&self) -> Option<Price> {
        let mut price = Price::new(self.input?.0, self.output?.0);
        price.cache_read = self.cache_read.map_or(price.input, |rate| rate.0);
        // Price lists give 0 where a write costs nothing beyond the input itself.
        price.cache_write = self.cache_write.map_or(price.input, |rate| rate.0.max(price.input));
        Some(price)
    }

    /// Each tier's threshold in input tokens, with its prices.
    pub fn tiers(&self) -> Vec<(u64, Price)> {
        let tiers = self.tiers.iter().flatten();
        tiers.filter_map(|tier| tier.input_tokens_above.zip(tier.price())).collect()
    }

    /// The usage of a request with these token counts, including its cost if that is known.
    pub fn usage(&self, tokens: Tokens) -> Usage {
        let read = tokens.cache_read.min(tokens.input);
        let written = tokens.cache_write.min(tokens.input - read);
        let fresh = tokens.input - read - written;
        let reached = |tier: &&Self| tier.input_tokens_above.is_some_and(|at| tokens.input > at);
        let tier = self.tiers.iter().flatten().filter(reached).max_by_key(|t| t.input_tokens_above);

        let mut usage = Usage::new(tokens.input, tokens.output);
        usage.cached_tokens = read;
        let listed = tier.unwrap_or(self).price().map(|price| {
            let cache = read as f64 * price.cache_read + written as f64 * price.cache_write;
            (fresh as f64 * price.input + cache + tokens.output as f64 * price.output) / 1e6
        });
        usage.cost_usd = tokens.billed_usd.or(listed);
        usage
    }
}
