//! How many requests may be under way at once.

use std::time::Duration;

/// The first window, and the most that it widens by in one step.
const LARGEST_STEP: usize = 32;
/// A request that has not been refused for this long counts as taken, though it may be silent.
const LEAST_GRACE: Duration = Duration::from_millis(250);
const MOST_GRACE: Duration = Duration::from_secs(5);
/// So many requests earn one more trial of a wider window that may fail.
const TRIAL_COST: i32 = 16;
const MOST_CREDIT: i32 = 3 * TRIAL_COST;

#[derive(Debug)]
pub(super) struct Window {
    size: usize,
    /// The size before it last widened. Requests beyond that are on trial.
    proven: usize,
    step: usize,
    /// The most requests that were open at once since the last refusal.
    peak: usize,
    /// The number of the request that filled the window, and when that will count as taken.
    filled: Option<(u64, Duration)>,
    grace: Duration,
    credit: i32,
    widens_from: Duration,
}

impl Default for Window {
    fn default() -> Self {
        Self {
            size: LARGEST_STEP,
            proven: 0,
            step: LARGEST_STEP,
            peak: 0,
            filled: None,
            grace: LEAST_GRACE,
            credit: MOST_CREDIT,
            widens_from: Duration::ZERO,
        }
    }
}

impl Window {
    /// When a request fits beside so many that are `open`. `None` is once one of those has ended.
    pub fn has_room_at(&mut self, now: Duration, open: usize) -> Option<Duration> {
        if open < self.size {
            return Some(now);
        }
        let taken_at = self.filled.map_or(Duration::ZERO, |(_, taken_at)| taken_at);
        let widens_at = (self.credit > 0).then_some(taken_at.max(self.widens_from))?;
        if widens_at <= now {
            self.proven = self.size;
            self.size += self.step;
            self.step = (self.step * 2).min(LARGEST_STEP);
            self.filled = None;
        }
        Some(widens_at)
    }

    /// Counts the request `number`, with which so many are `open`. Gives whether that is
    /// more than the provider is known to take.
    pub fn send(&mut self, now: Duration, open: usize, number: u64) -> bool {
        self.credit = (self.credit + 1).min(MOST_CREDIT);
        if open >= self.size && self.filled.is_none() {
            self.filled = Some((number, now + self.grace));
        }
        let passes_peak = self.peak > 0 && open > self.peak;
        self.peak = self.peak.max(open);
        passes_peak || open > self.proven
    }

    pub fn accepted(&mut self, number: u64) {
        if let Some((filler, taken_at)) = &mut self.filled
            && *filler == number
        {
            *taken_at = Duration::ZERO;
        }
    }

    /// A request was refused after this `latency`, and the provider asks for this `wait`.
    pub fn refused(&mut self, now: Duration, latency: Duration, wait: Option<Duration>) {
        self.grace = (latency * 3).clamp(LEAST_GRACE, MOST_GRACE);
        self.widens_from = now + wait.unwrap_or_default().max(self.grace);
        self.step = 1;
        self.peak = 0;
        self.filled = None;
    }

    pub fn pay_for_trial(&mut self) {
        self.credit = (self.credit - TRIAL_COST).max(-TRIAL_COST);
    }

    pub fn shrink_to(&mut self, open: usize) {
        self.size = open.max(1);
        self.proven = self.size;
    }
}
