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
    open: usize,
    sent: Totals,
    window: Window,
    spacing: Spacing,
    reported: Reported,
    /// How many requests had been sent at the last refusal that changed the pace.
    sent_before_refusal: u64,
    /// How many requests were refused, or have been counted as taken.
    accounted_for: u64,
    /// Whether the last refusal was put down to the window.
    was_crowded: bool,
}

#[derive(Clone, Copy, Debug, Default)]
struct Totals {
    requests: u64,
    tokens: u64,
}

/// One request that a [`Pacer`] has let go.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    /// When it was let go.
    pub sent_at: Duration,
    /// All that had been sent, with this request.
    totals: Totals,
    /// Whether it made more requests at once than the provider is known to take.
    sets_record: bool,
}

impl Ticket {
    /// Its place among the requests to its model, from 1.
    pub fn number(&self) -> u64 {
        self.totals.requests
    }
}

impl Pacer {
    /// How many requests it has let go.
    pub fn sent(&self) -> u64 {
        self.sent.requests
    }

    /// The earliest time for a request of so many `tokens`. `None` is once another has ended.
    pub fn ready_at(&mut self, now: Duration, tokens: u64) -> Option<Duration> {
        let has_room_at = self.window.has_room_at(now, self.open)?;
        let is_allowed_at = self.reported.allows_at(self.sent, tokens);
        Some(has_room_at.max(is_allowed_at).max(self.spacing.next_send()))
    }

    /// Counts a request of so many `tokens` as sent. It ends in `ended` or in `refused`.
    pub fn send(&mut self, now: Duration, tokens: u64) -> Ticket {
        self.open += 1;
        self.sent.requests += 1;
        self.sent.tokens += tokens;
        self.spacing.send(now);
        let sets_record = self.window.send(now, self.open, self.sent.requests);
        Ticket { sent_at: now, totals: self.sent, sets_record }
    }

    /// The provider has begun to answer the request.
    pub fn accepted(&mut self, ticket: Ticket) {
        self.window.accepted(ticket.totals.requests);
    }

    /// The provider has told its `limits` in the headers of the request's response.
    pub fn reported(&mut self, ticket: Ticket, limits: RateLimits) {
        self.reported.update(ticket, limits);
    }

    /// The model is back from an outage, whose pauses say nothing of its limit.
    pub fn forget_spacing(&mut self) {
        self.spacing = Spacing::default();
        self.accounted_for = self.sent.requests;
    }

    /// A request has ended in any way but a refusal.
    pub fn ended(&mut self) {
        self.open -= 1;
    }

    /// The provider has refused the request as one too many. Gives whether others are under way.
    pub fn refused(&mut self, now: Duration, ticket: Ticket, wait: Option<Duration>) -> bool {
        self.open -= 1;
        self.accounted_for += 1;
        let has_company = self.open > 0;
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
            self.was_crowded = has_company && ticket.sets_record;
            if self.was_crowded {
                self.window.pay_for_trial();
            } else {
                self.spacing.slow_down(now, latency, wait);
            }
            if is_first {
                self.spacing.pause(now, wait, self.open);
            }
        }
        if self.was_crowded {
            self.window.shrink_to(self.open);
        } else if is_stale {
            self.spacing.widen_after_burst(latency);
        }
        has_company
    }
}
