//! Lets a session's requests go as fast as their providers take them.
//!
//! A request holds a [`Seat`] from its first attempt to its last, and each attempt a [`Pass`].
//! Requests wait in one line for each model. Only the first in a line, and the main agent's, ask
//! the [`Switchboard`] whether they may go, so a thousand that wait cost nothing.

mod endpoint;
mod seat;
mod switchboard;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use posse_core::{Clock, Model, Retry};
use tokio::sync::Notify;
use tokio::time::Instant;

pub(crate) use self::seat::{Next, Pass, Seat};
pub(crate) use self::switchboard::GiveUp;
use self::switchboard::Switchboard;

/// What all of a session's requests to models share.
pub struct Traffic {
    retry: Retry,
    fallbacks: Vec<Arc<dyn Model>>,
    clock: Arc<dyn Clock>,
    /// It is set by the first request, as only that runs on the session's runtime.
    start: std::sync::OnceLock<Instant>,
    switchboard: Mutex<Switchboard>,
    changed: Notify,
    jitter: Mutex<fastrand::Rng>,
}

/// How a session's requests are repeated, and where else they can go.
pub struct TrafficOptions {
    /// How failed requests are repeated.
    pub retry: Retry,
    /// The models that stand in for one that is down, in order.
    pub fallbacks: Vec<Arc<dyn Model>>,
    /// Whether an earlier run of the session got a reply.
    pub was_served: bool,
    /// Dates the waits that are announced.
    pub clock: Arc<dyn Clock>,
    /// Seeds the jitter of repeats.
    pub seed: u64,
}

impl Traffic {
    /// Traffic that has learnt nothing yet.
    pub fn new(
        TrafficOptions { retry, fallbacks, was_served, clock, seed }: TrafficOptions,
    ) -> Self {
        Self {
            retry,
            fallbacks,
            clock,
            start: Default::default(),
            switchboard: Mutex::new(Switchboard::new(retry, was_served)),
            changed: Notify::new(),
            jitter: Mutex::new(fastrand::Rng::with_seed(seed)),
        }
    }

    /// The models that stand in for one that is down, in order.
    pub fn fallbacks(&self) -> &[Arc<dyn Model>] {
        &self.fallbacks
    }

    pub(crate) fn stall(&self) -> Duration {
        self.retry.stall
    }

    fn start(&self) -> Instant {
        *self.start.get_or_init(Instant::now)
    }

    fn now(&self) -> Duration {
        self.start().elapsed()
    }

    /// Makes a change that may let a waiting request go.
    fn change<T>(&self, change: impl FnOnce(&mut Switchboard, Duration) -> T) -> T {
        let mut switchboard = self.switchboard.lock();
        let result = change(&mut switchboard, self.now());
        drop(switchboard);
        self.changed.notify_waiters();
        result
    }

    fn backoff(&self, attempts: u32) -> Duration {
        posse_scheduler::backoff(attempts).mul_f64(1.0 + self.jitter.lock().f64() / 4.0)
    }
}
