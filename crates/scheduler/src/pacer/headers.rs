//! What is left of the limits that a provider states in its headers.

use std::time::Duration;

use posse_core::{Allowance, RateLimits};

use super::{Ticket, Totals};

/// No request waits longer on a report. If a limit is still spent then, the provider will say so.
const LONGEST_HOLD: Duration = Duration::from_secs(60);
/// Requests overtake one another, so each waits this much longer than the report calls for.
const MARGIN: Duration = Duration::from_millis(100);
/// The margin is at most this share of a limit's period, or a short one would be left unused.
const MOST_MARGIN_SHARE: f64 = 0.04;
/// The time in which a limit refills, if the provider does not say.
const USUAL_PERIOD: Duration = Duration::from_secs(60);

/// The report on the latest request that has one.
#[derive(Debug, Default)]
pub(super) struct Reported(Option<(Ticket, RateLimits)>);

impl Reported {
    pub fn update(&mut self, ticket: Ticket, limits: RateLimits) {
        if self.0.is_none_or(|(known, _)| known.totals.requests < ticket.totals.requests) {
            self.0 = Some((ticket, limits));
        }
    }

    /// When a request of so many `tokens` fits, after all that has been `sent`.
    pub fn allows_at(&self, sent: Totals, tokens: u64) -> Duration {
        let Some((ticket, limits)) = self.0 else { return Duration::ZERO };
        let requests = sent.requests - ticket.totals.requests + 1;
        let tokens = sent.tokens - ticket.totals.tokens + tokens;
        let hold = refill_time(limits.requests, requests).max(refill_time(limits.tokens, tokens));
        hold.map_or(Duration::ZERO, |hold| ticket.sent_at + hold)
    }
}

/// How long it takes until `allowance` has had room for all that is `needed`, if it has none yet.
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
