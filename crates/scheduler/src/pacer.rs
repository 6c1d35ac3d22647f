//! Finds how fast a provider takes requests for one model, and keeps to that.
//!
//! A refusal does not say which limit was met. So there is a window for a limit on requests at
//! once, and a spacing for a limit on requests or tokens over time. Both loosen while requests are
//! taken, which is how a limit that rises is found. Times are durations since any fixed moment.

mod headers;
mod spacing;
mod window;

use std::time::Duration;

use posse_core::RateLimits;

use self::headers::Reported;
use self::spacing::Spacing;
use self::window::Window;

/// The pace of the requests to one model.
#[derive(Debug, Default)]
pub struct Pacer {
    /// How many requests are under way.
    open: usize,
    sent: Totals,
    window: Window,
    spacing: Spacing,
    reported: Reported,
    /// How many requests had been sent at the last refusal that changed the pace.
    sent_before_refusal: u64,
    /// How many requests were refused, or have been counted as taken.
    accounted_for: u64,
    /// Whether the last refusal was attributed to too many requests at once.
    window_was_too_wide: bool,
}

#[derive(Clone, Copy, Debug, Default)]
struct Totals {
    requests: u64,
    tokens: u64,
}

/// One request that a [`Pacer`] has let through.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    /// When the request was sent.
    pub sent_at: Duration,
    /// The totals of all requests up to and including this one.
    totals: Totals,
    /// Whether this request made more requests at once than the provider is known to take.
    exceeds_known_concurrency: bool,
}

impl Ticket {
    /// The request's number among the requests to its model, counted from 1.
    pub fn number(&self) -> u64 {
        self.totals.requests
    }
}

impl Pacer {
    /// How many requests have been sent.
    pub fn sent(&self) -> u64 {
        self.sent.requests
    }

    /// The earliest time for a request of this many `tokens`. `None` means that another request
    /// must end first.
    pub fn ready_at(&mut self, now: Duration, tokens: u64) -> Option<Duration> {
        let has_room_at = self.window.has_room_at(now, self.open)?;
        let is_allowed_at = self.reported.allows_at(self.sent, tokens);
        Some(has_room_at.max(is_allowed_at).max(self.spacing.next_send()))
    }

    /// Counts a request of this many `tokens` as sent. The caller must later call either
    /// [`Pacer::ended`] or [`Pacer::refused`].
    pub fn send(&mut self, now: Duration, tokens: u64) -> Ticket {
        self.open += 1;
        self.sent.requests += 1;
        self.sent.tokens += tokens;
        self.spacing.send(now);
        let exceeds_known_concurrency = self.window.send(now, self.open, self.sent.requests);
        Ticket { sent_at: now, totals: self.sent, exceeds_known_concurrency }
    }

    /// Records that the provider has begun to answer the request.
    pub fn accepted(&mut self, ticket: Ticket) {
        self.window.accepted(ticket.totals.requests);
    }

    /// Records the `limits` that the provider stated in the headers of the request's response.
    pub fn reported(&mut self, ticket: Ticket, limits: RateLimits) {
        self.reported.update(ticket, limits);
    }

    /// Resets the spacing after an outage, because the pauses of an outage say nothing about the
    /// model's limit.
    pub fn forget_spacing(&mut self) {
        self.spacing = Spacing::default();
        self.accounted_for = self.sent.requests;
    }

    /// Records that a request has ended in any way but a refusal.
    pub fn ended(&mut self) {
        self.open -= 1;
    }

    /// Records that the provider refused the request because of a rate limit. Returns whether other
    /// requests are under way.
    pub fn refused(&mut self, now: Duration, ticket: Ticket, wait: Option<Duration>) -> bool {
        self.open -= 1;
        self.accounted_for += 1;
        let has_other_requests = self.open > 0;
        let latency = now.saturating_sub(ticket.sent_at);
        self.window.refused(now, latency, wait);
        // A request that was sent before the pace last changed says nothing of the new pace.
        let is_stale = ticket.totals.requests <= self.sent_before_refusal;
        if !is_stale {
            let is_first = self.sent_before_refusal == 0;
            let taken = ticket.totals.requests.saturating_sub(self.accounted_for);
            self.accounted_for += taken;
            self.spacing.count_taken(taken);
            self.sent_before_refusal = self.sent.requests;
            self.window_was_too_wide = has_other_requests && ticket.exceeds_known_concurrency;
            if self.window_was_too_wide {
                self.window.pay_for_trial();
            } else {
                self.spacing.slow_down(now, latency, wait);
            }
            if is_first {
                self.spacing.pause(now, wait, self.open);
            }
        }
        if self.window_was_too_wide {
            self.window.shrink_to(self.open);
        } else if is_stale {
            self.spacing.widen_after_burst(latency);
        }
        has_other_requests
    }
}
