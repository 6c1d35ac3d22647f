//! The clock by which an extension's computing is limited.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use posse_core::time_limit::STEP;
use rustix::time::{ClockId, clock_gettime};

/// Counts the CPU time of an engine's thread, and the time for which the extension's requests block
/// that thread. Unlike the time of day, it stands still in a stall. Only that thread may use it.
#[derive(Default)]
pub(super) struct WorkClock {
    blocked: Mutex<Duration>,
}

impl WorkClock {
    pub fn now(&self) -> Duration {
        cpu_time() + *self.blocked.lock()
    }

    /// Calls `request`, which may wait for the disk. A loop of those would use almost no CPU.
    pub fn count_blocking<T>(&self, request: impl FnOnce() -> T) -> T {
        let began = Instant::now();
        let cpu_before = cpu_time();
        let answer = request();
        let computed = cpu_time().saturating_sub(cpu_before);
        *self.blocked.lock() += began.elapsed().saturating_sub(computed).min(STEP);
        answer
    }
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blocked_request_counts_but_a_stall_in_it_counts_as_one_step() {
        let clock = WorkClock::default();
        let before = clock.now();
        clock.count_blocking(|| std::thread::sleep(STEP * 3));
        assert!(clock.now() - before >= STEP);
        assert_eq!(*clock.blocked.lock(), STEP);
    }
}
