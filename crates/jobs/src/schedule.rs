//! Runs one schedule, by waiting on the wall clock.

use std::time::Duration;

use posse_core::{Clock, JobEnd};
use posse_scheduler::Timetable;

use crate::{Lease, News};

/// The longest time between two readings of the wall clock. Timers stand still while the machine
/// sleeps, so one long timer could fire late.
const LONGEST_SLEEP_MS: u64 = 15_000;

pub(crate) async fn run(
    times: &Timetable,
    mut next_ms: Option<u64>,
    clock: &dyn Clock,
    lease: &Lease,
) -> JobEnd {
    // `next_ms` only moves forward, so a clock that steps back repeats nothing.
    while let Some(next) = next_ms {
        let (count, later) = times.due(next, wait_until(next, clock).await);
        next_ms = later;
        lease.report(News::Due { count, next_ms });
    }
    let Some(expiry) = times.expiry() else { return JobEnd::Fired };
    wait_until(expiry, clock).await;
    JobEnd::Expired
}

/// Waits until the clock shows `time_ms` or later, and returns the time that it shows.
async fn wait_until(time_ms: u64, clock: &dyn Clock) -> u64 {
    loop {
        let now = clock.now_ms();
        if now >= time_ms {
            return now;
        }
        tokio::time::sleep(Duration::from_millis((time_ms - now).min(LONGEST_SLEEP_MS))).await;
    }
}
