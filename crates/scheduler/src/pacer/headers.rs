//! What is left of the limits that a provider states in its headers.

use std::time::Duration;

use posse_core::{Allowance, RateLimits};

use super::{Ticket, Totals};

/// The longest that a request waits because of a report. If the limit is still used up after that,
/// the provider will say so.
const LONGEST_HOLD: Duration = Duration::from_secs(60);
/// Requests overtake one another, so each waits this much longer than the report calls for.
const MARGIN: Duration = Duration::from_millis(100);
/// The margin is at most this share of a limit's period. Otherwise much of a short period would go
/// unused.
const MOST_MARGIN_SHARE: f64 = 0.04;
/// The time in which a limit refills, if the provider does not say.
const USUAL_PERIOD: Duration = Duration::from_secs(60);

/// The limits that the provider stated for the latest request whose response had any.
#[derive(Debug, Default)]
pub(super) struct Reported(Option<(Ticket, RateLimits)>);

impl Reported {
    pub fn update(&mut self, ticket: Ticket, limits: RateLimits) {
        if self.0.is_none_or(|(known, _)| known.totals.requests < ticket.totals.requests) {
            self.0 = Some((ticket, limits));
        }
    }

    /// When a request of this many `tokens` fits the limits, given all that has been `sent`.
    pub fn allows_at(&self, sent: Totals, tokens: u64) -> Duration {
        let Some((ticket, limits)) = self.0 else { return Duration::ZERO };
        let requests = sent.requests - ticket.totals.requests + 1;
        let tokens = sent.tokens - ticket.totals.tokens + tokens;
        let hold = refill_time(limits.requests, requests).max(refill_time(limits.tokens, tokens));
        hold.map_or(Duration::ZERO, |hold| ticket.sent_at + hold)
    }
}

/// How long until `allowance` has refilled enough for what is `needed`. `None` if it has enough.
fn refill_time(allowance: Option<Allowance>, needed: u64) -> Option<Duration> {
    let Allowance { limit, remaining, reset } = allowance?;
    let missing = needed.checked_sub(remaining).filter(|missing| *missing > 0)?;
    let (period, refill) = match reset {
        Some(reset) if remaining < limit => (reset, limit - remaining),
        _ => (USUAL_PERIOD, limit.max(1)),
    };
    let seconds = period.as_secs_f64() * missing as f64 / refill as f64;
    let margin = MARGIN.min(period.mul_f64(MOST_MARGIN_SHARE));
    Some(Duration::from_secs_f64(seconds.min(LONGEST_HOLD.as_secs_f64())) + margin)
}
