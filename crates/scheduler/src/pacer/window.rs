//! How many requests may be under way at once.

use std::time::Duration;

/// The first size of the window, and the most that it widens by in one step.
const LARGEST_STEP: usize = 32;
/// A request that has not been refused for this long counts as taken, though it may be silent.
const LEAST_GRACE: Duration = Duration::from_millis(250);
const MOST_GRACE: Duration = Duration::from_secs(5);
/// The credit that a failed trial of a wider window costs. Each request earns 1.
const TRIAL_COST: i32 = 16;
const MOST_CREDIT: i32 = 3 * TRIAL_COST;

#[derive(Debug)]
pub(super) struct Window {
    /// How many requests may be under way at once.
    size: usize,
    /// The size before the window last widened. Requests beyond that size are a trial.
    proven: usize,
    /// How much the window widens next time.
    step: usize,
    /// The most requests that were open at once since the last refusal.
    peak: usize,
    /// The number of the request that filled the window, and when that will count as taken.
    filled: Option<(u64, Duration)>,
    /// How long a request must go without a refusal to count as taken.
    grace: Duration,
    /// The window widens only while this is positive.
    credit: i32,
    /// The window does not widen before this time.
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
    /// When another request fits beside the `open` ones. `None` means that one of them must end
    /// first. This widens the window if that is due.
    pub fn has_room_at(&mut self, now: Duration, open: usize) -> Option<Duration> {
        if open < self.size {
            return Some(now);
        }
        let taken_at = self.filled.map_or(Duration::ZERO, |(_, taken_at)| taken_at);
        if self.credit <= 0 {
            return None;
        }
        let widens_at = taken_at.max(self.widens_from);
        if widens_at <= now {
            self.proven = self.size;
            self.size += self.step;
            self.step = (self.step * 2).min(LARGEST_STEP);
            self.filled = None;
        }
        Some(widens_at)
    }

    /// Counts the request `number`, which makes `open` requests under way. Returns whether that is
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

    /// Records that a request was refused after `latency`. `wait` is what the provider asks for.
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
