use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use posse_core::Clock;
use tokio::time::Instant;

/// A wall clock in UTC that follows tokio's, which a test may pause. Clones share their jumps.
#[derive(Clone, Default)]
pub struct FakeClock {
    jumped_ms: Arc<AtomicI64>,
    started: Arc<OnceLock<Instant>>,
}

impl FakeClock {
    /// The time at which the clock starts: Monday 2026-06-01 at 00:00:10.
    pub const START_MS: i64 = 1_780_272_010_000;

    /// Moves the wall clock, and not tokio's.
    pub fn jump(&self, seconds: i64) {
        self.jumped_ms.fetch_add(seconds * 1000, Ordering::Relaxed);
    }
}

impl Clock for FakeClock {
    fn now(&self) -> SystemTime {
        // Outside a runtime, tokio's clock is the real one.
        let is_in_runtime = tokio::runtime::Handle::try_current().is_ok();
        let passed = is_in_runtime.then(|| self.started.get_or_init(Instant::now).elapsed());
        let base = Self::START_MS + self.jumped_ms.load(Ordering::Relaxed);
        UNIX_EPOCH + Duration::from_millis(base as u64) + passed.unwrap_or_default()
    }

    fn time_zone(&self) -> Option<String> {
        Some("UTC0".into())
    }
}
