use serde::{Deserialize, Serialize};

use crate::{Price, Usage};

/// What all of a session's agents may spend together, over all of its runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Budget {
    /// Model replies.
    pub turns: Option<u64>,
    /// Input and output tokens.
    pub tokens: Option<u64>,
    /// Dollars. A model of unknown price is then refused.
    pub usd: Option<f64>,
    /// Milliseconds in which an agent is at work, and no question waits for the user.
    pub time_ms: Option<u64>,
}

impl Budget {
    /// This, with the limits of `other` where it has none.
    #[must_use]
    #[doc(hidden)]
    pub fn or(self, other: Self) -> Self {
        Self {
            turns: self.turns.or(other.turns),
            tokens: self.tokens.or(other.tokens),
            usd: self.usd.or(other.usd),
            time_ms: self.time_ms.or(other.time_ms),
        }
    }
}

/// The most that one attempt at a request can use.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Claim {
    /// A bound on its input.
    pub input_tokens: u64,
    /// The output limit that it would like.
    pub output_tokens: u64,
    /// Its model's prices, if they are known.
    pub price: Option<Price>,
    /// How far its output limit may be lowered, to leave other agents their share of a budget.
    #[doc(hidden)]
    pub least_output: Option<u64>,
}

impl Claim {
    /// A claim on so many tokens.
    pub fn new(input_tokens: u64, output_tokens: u64, price: Option<Price>) -> Self {
        Self { input_tokens, output_tokens, price, least_output: None }
    }

    /// All of it, at the dearest input price.
    pub fn usage(&self) -> Usage {
        let mut usage = Usage::new(self.input_tokens, self.output_tokens);
        usage.cost_usd = self.price.map(|price| {
            let input = price.input.max(price.cache_write).max(price.cache_read);
            (self.input_tokens as f64 * input + self.output_tokens as f64 * price.output) / 1e6
        });
        usage
    }
}

/// Leave to make one attempt at a request.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Grant {
    /// What is set aside, if tokens or dollars are limited. Its output is the request's limit. It
    /// is charged in full unless a step says what the attempt used.
    pub reserved: Option<Usage>,
    /// Whether so little of the budget is left that the agent should wrap up.
    pub is_near_end: bool,
    /// Whether it holds one of a limited number of turns, until a step says what the attempt used.
    #[doc(hidden)]
    pub holds_turn: bool,
}

/// Leave to make one attempt at a request that is no turn. Dropping it charges all that was set aside.
pub struct Reservation {
    /// What is set aside.
    pub grant: Grant,
    close: Option<Box<dyn FnOnce(Option<Usage>) + Send + Sync>>,
}

impl Reservation {
    /// One that calls `close` once, with what was used if that is known.
    pub fn new(close: impl FnOnce(Option<Usage>) + Send + Sync + 'static) -> Self {
        Self { grant: Grant::default(), close: Some(Box::new(close)) }
    }

    /// Charges what was `used`, and frees the rest.
    pub fn settle(mut self, used: Usage) {
        self.close.take().into_iter().for_each(|close| close(Some(used)));
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.close.take().into_iter().for_each(|close| close(None));
    }
}
