//! Lets many agents share each commit, and each waking of the actors' thread.
//!
//! Either costs as much as several steps of an agent. The waits grow with the number of agents, and
//! stay a fraction of the time that those agents' turns take to compute.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

/// Fewer agents never wait. Their gap would be under 2 ms, and tokio's timers count whole ones.
const FEWEST_AGENTS: usize = 25;
/// The waits grow no further.
const MOST_AGENTS: usize = 250;
const WRITE_GAP_PER_AGENT: Duration = Duration::from_micros(80);
const REST_PER_REQUEST: Duration = Duration::from_micros(12);

/// How far apart the journal's writes must be.
pub(crate) fn write_gap(running_agents: usize) -> Option<Duration> {
    scaled(WRITE_GAP_PER_AGENT, running_agents)
}

fn scaled(each: Duration, agents: usize) -> Option<Duration> {
    (agents >= FEWEST_AGENTS).then(|| each * agents.min(MOST_AGENTS) as u32)
}

/// Counts the agents that wait for a model. Clones share the count.
#[derive(Clone, Default)]
pub(crate) struct RequestCounter(Arc<AtomicUsize>);

/// The [`RequestCounter`] counts this until it is dropped.
pub(crate) struct OpenRequest(RequestCounter);

impl RequestCounter {
    pub fn open(&self) -> OpenRequest {
        self.0.fetch_add(1, Ordering::Relaxed);
        OpenRequest(self.clone())
    }

    /// How long the thread rests when it runs out of work, so that it then finds several replies.
    /// Other agents do not count: a rest would only delay each step of a command or a merge.
    pub fn rest(&self) -> Duration {
        scaled(REST_PER_REQUEST, self.0.load(Ordering::Relaxed)).unwrap_or_default()
    }
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        let RequestCounter(count) = &self.0;
        count.fetch_sub(1, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_few_agents_never_wait_for_a_write_and_many_wait_at_most_20_ms() {
        for (agents, gap_ms) in [(10_000, Some(20)), (100, Some(8)), (25, Some(2)), (24, None)] {
            assert_eq!(write_gap(agents), gap_ms.map(Duration::from_millis), "{agents}");
        }
    }

    #[test]
    fn the_thread_rests_only_while_many_requests_are_open() {
        let requests = RequestCounter::default();
        let mut open: Vec<_> = (0..1000).map(|_| requests.open()).collect();
        assert_eq!(requests.rest(), Duration::from_millis(3));
        open.truncate(24);
        assert_eq!(requests.rest(), Duration::ZERO);
    }
}
