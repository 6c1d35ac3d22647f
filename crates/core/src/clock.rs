use std::time::SystemTime;

/// The wall clock, which may jump. Waits use tokio's monotonic clock, which a test can pause.
pub trait Clock: Send + Sync {
    /// The present moment.
    fn now(&self) -> SystemTime;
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
