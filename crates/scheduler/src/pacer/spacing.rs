//! How far apart requests are sent, under a limit over time that the provider does not state.
//!
//! An even pace a little above the limit uses all of it, however the provider counts. Each request
//! narrows the gap and each refusal widens it, so refusals settle at the ratio of the two steps.

use std::time::Duration;

/// Each request multiplies the gap by this.
const NARROWING: f64 = 0.997;
/// Each refusal multiplies the gap by this.
const WIDENING: f64 = 1.2;
/// Each further refusal in a burst multiplies the gap by this.
const BURST_WIDENING: f64 = 1.05;
/// After a refusal the pace is at most this many times what the provider has lately taken.
const MOST_OVERSPEED: f64 = 1.5;
/// After a refusal the pace is at least this many times what the provider has lately taken, because
/// the measurement includes the time lost in pauses.
const LEAST_OVERSPEED: f64 = 1.05;
/// The weight that earlier measurements keep at each new measurement.
const MEMORY: f64 = 0.7;
/// The first pause after a refusal is one gap. Each further pause is this many times the last.
const PAUSE_GROWTH: f64 = 1.6;
/// The first pause while no gap is known.
const DEFAULT_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// `Retry-After` counts whole seconds, so this wait stands for any shorter one too.
const ROUNDED_UP: Duration = Duration::from_secs(1);
/// After this many failed pauses, a wait of [`ROUNDED_UP`] is no longer shortened.
const MOST_GUESSES: i32 = 6;
/// Limits are counted by the minute, so one that has not been met for this long may have risen.
/// The gap is then halved. Removing it would send a burst into a limit that may still be there.
const HALF_LIFE: Duration = Duration::from_secs(150);

#[derive(Debug, Default)]
pub(super) struct Spacing {
    /// The time between two requests.
    gap: Duration,
    /// How many times the gap has narrowed since it was set.
    narrowings: u32,
    next_send: Duration,
    /// How long the request after a pause goes alone, to see whether it is refused.
    head_start: Duration,
    /// When the gap was last widened or halved.
    set_at: Duration,
    /// How many requests the provider has taken since the last slowdown.
    taken: u64,
    /// How many pauses in a row were followed by no request that the provider took.
    failed_pauses: i32,
    /// How long requests were held back lately. Idle time says nothing of the limit.
    time_held: Duration,
    /// How many requests were taken in that time.
    taken_while_held: f64,
}

impl Spacing {
    pub fn next_send(&self) -> Duration {
        self.next_send
    }

    pub fn send(&mut self, now: Duration) {
        let half_lives = now.saturating_sub(self.set_at).div_duration_f64(HALF_LIFE);
        if half_lives >= 1.0 {
            let share = 0.5_f64.powf(half_lives);
            self.gap = self.gap.mul_f64(share);
            self.time_held = self.time_held.mul_f64(share);
            self.set_at = now;
        }
        self.narrowings = self.narrowings.saturating_add(1);
        // A gap that is older than the measurement behind it is probably too wide, so it narrows
        // faster.
        let exponent = 1.0 + f64::from(self.narrowings) / (1.0 + self.taken_while_held);
        self.gap = self.gap.mul_f64(NARROWING.powf(exponent));
        let head_start = std::mem::take(&mut self.head_start);
        self.hold(now, self.gap.max(head_start));
    }

    pub fn count_taken(&mut self, requests: u64) {
        self.taken += requests;
    }

    /// Widens the gap and pauses, because a request was refused after `latency`. `wait` is what the
    /// provider asks for.
    pub fn slow_down(&mut self, now: Duration, latency: Duration, wait: Option<Duration>) {
        self.set_at = now;
        self.head_start = latency.mul_f64(1.5).min(LONGEST_PAUSE);
        match std::mem::take(&mut self.taken) {
            0 => self.failed_pauses = (self.failed_pauses + 1).min(30),
            taken => self.measure(taken),
        }
        let first = if self.gap.is_zero() { DEFAULT_PAUSE } else { self.gap };
        let guess = first.mul_f64(PAUSE_GROWTH.powi(self.failed_pauses)).min(LONGEST_PAUSE);
        let may_guess = !self.gap.is_zero() && self.failed_pauses < MOST_GUESSES;
        let pause = match wait {
            Some(ROUNDED_UP) if may_guess => guess.min(ROUNDED_UP),
            Some(wait) if !wait.is_zero() => wait,
            _ => guess,
        };
        self.hold(now, pause);
    }

    /// Handles the refusal of a request that was sent before the last refusal was known. A gap as
    /// wide as the request's `latency` would have avoided it.
    pub fn widen_after_burst(&mut self, latency: Duration) {
        if self.gap < latency {
            self.gap = self.gap.mul_f64(BURST_WIDENING).min(latency);
        }
    }

    /// Sets the gap from how long the provider needed for the `taken` requests and some earlier
    /// ones.
    fn measure(&mut self, taken: u64) {
        self.taken_while_held += taken as f64;
        let measured = self.time_held.div_f64(self.taken_while_held);
        let least = measured.div_f64(MOST_OVERSPEED);
        let most = measured.div_f64(LEAST_OVERSPEED).max(self.gap);
        let widening = WIDENING.powi(1 + std::mem::take(&mut self.failed_pauses));
        self.gap = self.gap.mul_f64(widening).clamp(least, most);
        self.time_held = self.time_held.mul_f64(MEMORY);
        self.taken_while_held *= MEMORY;
        self.narrowings = 0;
    }

    /// Holds all requests back at the first refusal, when only the provider's `wait` is known.
    ///
    /// The `open` requests will be followed by as many new ones. The gap is set so that those are
    /// not all sent at the end of the pause.
    pub fn pause(&mut self, now: Duration, wait: Option<Duration>, open: usize) {
        let pause = wait.unwrap_or(DEFAULT_PAUSE);
        self.hold(now, pause);
        if open > 0 {
            self.gap = pause.min(ROUNDED_UP).div_f64(open as f64);
            self.narrowings = 0;
        }
    }

    /// Sends nothing for `length` from `now`.
    fn hold(&mut self, now: Duration, length: Duration) {
        self.time_held += (now + length).saturating_sub(self.next_send.max(now));
        self.next_send = self.next_send.max(now + length);
    }
}
