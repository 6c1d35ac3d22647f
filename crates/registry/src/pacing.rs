//! Lets many agents share each commit, and each waking of the actors' thread.
//!
//! Either costs as much as several steps of an agent. The waits grow with the number of running
//! agents, and stay a fraction of the time that those agents' turns take to compute.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

/// Fewer agents never wait. Their gap would be under 2 ms, and tokio's timers count whole ones.
const FEWEST_AGENTS: usize = 25;
/// The waits grow no further.
const MOST_AGENTS: usize = 250;
const WRITE_GAP_PER_AGENT: Duration = Duration::from_micros(80);
const REST_PER_AGENT: Duration = Duration::from_micros(12);

#[derive(Default)]
pub(crate) struct Pacing {
    running_agents: AtomicUsize,
}

impl Pacing {
    pub fn set_running_agents(&self, count: usize) {
        self.running_agents.store(count, Ordering::Relaxed);
    }

    /// How far apart the journal's writes must be.
    pub fn write_gap(&self) -> Option<Duration> {
        self.scaled(WRITE_GAP_PER_AGENT)
    }

    /// Blocks a thread that has run out of work, so that it finds several events when it goes on.
    pub fn rest(&self) {
        if let Some(rest) = self.scaled(REST_PER_AGENT) {
            std::thread::sleep(rest);
        }
    }

    fn scaled(&self, per_agent: Duration) -> Option<Duration> {
        let agents = self.running_agents.load(Ordering::Relaxed);
        (agents >= FEWEST_AGENTS).then(|| per_agent * agents.min(MOST_AGENTS) as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_few_agents_never_wait_and_many_wait_at_most_20_ms() {
        let pacing = Pacing::default();
        for (agents, gap_ms) in [(10_000, Some(20)), (100, Some(8)), (25, Some(2)), (24, None)] {
            pacing.set_running_agents(agents);
            assert_eq!(pacing.write_gap(), gap_ms.map(Duration::from_millis), "{agents}");
        }
    }
}
