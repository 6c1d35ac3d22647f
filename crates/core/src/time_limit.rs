//! Time limits that allow for a stall: a time in which posse does not run, because it is stopped or
//! the machine is overloaded. What posse waits for has often stood still too.

use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

/// A timer that is this late was not running: the process was stopped, or the machine asleep.
const LATE: Duration = Duration::from_millis(50);
const TIME_TO_CATCH_UP: Duration = Duration::from_secs(1);
/// The most that one stall counts towards a limit.
pub const STEP: Duration = Duration::from_millis(100);

/// The error of [`timeout_awake`].
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("it took too long")]
pub struct TimedOut;

/// Sleeps for `time`, not counting stalls. It wakes at every [`STEP`], so it suits short times.
pub async fn sleep_awake(time: Duration) {
    let mut left = time;
    while !left.is_zero() {
        let step = left.min(STEP);
        sleep(step).await;
        left -= step;
    }
}

/// Waits for `work`.
///
/// # Errors
///
/// Fails once `limit` has passed, not counting stalls.
pub async fn timeout_awake<F: Future>(limit: Duration, work: F) -> Result<F::Output, TimedOut> {
    tokio::select! {
        biased;
        output = work => Ok(output),
        () = sleep_awake(limit) => Err(TimedOut),
    }
}

/// Waits until a command has missed its `deadline`.
///
/// A command goes on while posse is stopped, for example by SIGSTOP, and may have ended in time. So
/// if the deadline passed during such a stop, this waits a moment longer for the command's exit to
/// arrive.
pub async fn missed(deadline: Instant) {
    sleep_until(deadline).await;
    if deadline.elapsed() > LATE {
        sleep_awake(TIME_TO_CATCH_UP).await;
    }
}
