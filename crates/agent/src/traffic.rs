//! Sends a session's requests as fast as their providers accept them.
//!
//! A [`PacedRequest`] lasts from a request's first attempt to its last, and each attempt needs a
//! [`SendPermit`]. Requests wait in one queue for each model. Only the first request in a queue,
//! and the main agent's, ask the [`Router`] whether they may go, so a thousand waiting requests
//! cost nothing.

mod endpoint;
mod paced_request;
mod router;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use posse_core::{Clock, Model, Retry};
use tokio::sync::Notify;
use tokio::time::Instant;

pub(crate) use self::paced_request::{PacedRequest, Priority, RetryDecision, SendPermit};
pub(crate) use self::router::GiveUp;
use self::router::Router;

/// The pacing, retries and fallbacks that all of a session's requests to models share.
pub struct Traffic {
    retry: Retry,
    fallbacks: Vec<Arc<dyn Model>>,
    clock: Arc<dyn Clock>,
    /// The origin of all times here. The first request sets it, because `Traffic` is created
    /// outside the session's tokio runtime.
    start: std::sync::OnceLock<Instant>,
    router: Mutex<Router>,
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
    /// The wall clock, which gives the times in announced waits.
    pub clock: Arc<dyn Clock>,
    /// Seeds the jitter of repeats.
    pub seed: u64,
}

impl Traffic {
    /// Creates the state of a session that knows nothing of its providers' limits yet.
    pub fn new(
        TrafficOptions { retry, fallbacks, was_served, clock, seed }: TrafficOptions,
    ) -> Self {
        Self {
            retry,
            fallbacks,
            clock,
            start: Default::default(),
            router: Mutex::new(Router::new(retry, was_served)),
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

    /// Changes the router's state, and wakes the waiting requests because they may now be able to
    /// go.
    fn change<T>(&self, change: impl FnOnce(&mut Router, Duration) -> T) -> T {
        let mut router = self.router.lock();
        let result = change(&mut router, self.now());
        drop(router);
        self.changed.notify_waiters();
        result
    }

    fn backoff(&self, attempts: u32) -> Duration {
        posse_scheduler::backoff(attempts).mul_f64(1.0 + self.jitter.lock().f64() / 4.0)
    }
}
