//! Time limits for commands.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

/// A timer that is this late was not running: the process was stopped, or the machine asleep.
const LATE: Duration = Duration::from_millis(50);
const TIME_TO_CATCH_UP: Duration = Duration::from_secs(1);

/// Waits until a command has missed its `deadline`.
///
/// A command goes on while posse is stopped, for example by SIGSTOP, and may have ended in time. So
/// if the deadline passed during such a stop, this waits a moment longer for the command's exit to
/// arrive.
pub async fn missed(deadline: Instant) {
    sleep_until(deadline).await;
    if deadline.elapsed() > LATE {
        tokio::time::sleep(TIME_TO_CATCH_UP).await;
    }
}
