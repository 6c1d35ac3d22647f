use std::time::{SystemTime, UNIX_EPOCH};

/// The wall clock, which may jump. Waits use tokio's monotonic clock, which a test can pause.
pub trait Clock: Send + Sync {
    /// The present moment.
    fn now(&self) -> SystemTime;

    /// The present moment, in milliseconds since 1970.
    fn now_ms(&self) -> u64 {
        self.now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
    }

    /// The zone in which cron lines are read, as a name such as `Europe/Oslo` or as a POSIX `TZ`
    /// rule. The default is the machine's.
    fn time_zone(&self) -> Option<String> {
        None
    }
}

/// The machine's clock.
#[derive(Clone, Copy, Debug, Default)]
pub struct SystemClock;

impl Clock for SystemClock {
    #[expect(clippy::disallowed_methods, reason = "this is the real clock's home")]
    fn now(&self) -> SystemTime {
        SystemTime::now()
    }
}
