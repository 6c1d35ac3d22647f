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
    /// Fills each limit that is missing from this budget with the one from `other`.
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

/// A request for a share of the budget: the most that one attempt at a request can use.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Claim {
    /// An upper bound on the attempt's input.
    pub input_tokens: u64,
    /// The output limit that the attempt asks for.
    pub output_tokens: u64,
    /// The model's prices, if they are known.
    pub price: Option<Price>,
    /// The lowest value to which the output limit may be cut, to leave other agents their share of
    /// a budget.
    #[doc(hidden)]
    pub least_output: Option<u64>,
}

impl Claim {
    /// A claim on so many tokens.
    pub fn new(input_tokens: u64, output_tokens: u64, price: Option<Price>) -> Self {
        Self { input_tokens, output_tokens, price, least_output: None }
    }

    /// The usage if the whole claim is spent, at the highest input price.
    pub fn usage(&self) -> Usage {
        let mut usage = Usage::new(self.input_tokens, self.output_tokens);
        usage.cost_usd = self.price.map(|price| {
            let input = price.input.max(price.cache_write).max(price.cache_read);
            (self.input_tokens as f64 * input + self.output_tokens as f64 * price.output) / 1e6
        });
        usage
    }
}

/// The budget's permission to make one attempt at a request.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Grant {
    /// The reserved amount, if tokens or dollars are limited. Its output is the request's limit.
    /// The amount is charged in full unless a step says what the attempt used.
    pub reserved: Option<Usage>,
    /// Whether so little of the budget is left that the agent should wrap up.
    pub is_near_end: bool,
    /// Whether the grant holds one of a limited number of turns, until a step says what the attempt
    /// used.
    #[doc(hidden)]
    pub holds_turn: bool,
}

/// The budget's permission to make one attempt at a request outside any turn. Dropping it charges
/// the whole reserved amount.
pub struct Reservation {
    /// What is set aside.
    pub grant: Grant,
    close: Option<Box<dyn FnOnce(Option<Usage>) + Send + Sync>>,
}

impl Reservation {
    /// Creates a reservation that calls `close` once, with what was used if that is known.
    pub fn new(close: impl FnOnce(Option<Usage>) + Send + Sync + 'static) -> Self {
        Self { grant: Grant::default(), close: Some(Box::new(close)) }
    }

    /// Charges what was `used`, and frees the rest.
    pub fn settle(mut self, used: Usage) {
        if let Some(close) = self.close.take() {
            close(Some(used));
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some(close) = self.close.take() {
            close(None);
        }
    }
}
