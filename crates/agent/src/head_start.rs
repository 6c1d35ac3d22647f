//! Lets the first request of a map go alone, so that the other requests find their shared prefix in
//! the provider's cache. Requests that are sent together would each pay to write the cache.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use posse_core::AgentId;
use tokio::sync::OwnedMutexGuard;
use tokio::time::timeout;

/// The longest wait for the leader. A longer wait costs more in time than the cache saves.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// Records for each map whether its prefix is cached. The request that holds a map's lock is the
/// leader.
#[derive(Default)]
pub(crate) struct HeadStarts(Mutex<BTreeMap<AgentId, Arc<tokio::sync::Mutex<bool>>>>);

/// Makes the map's other items wait. If the guard is dropped before the reply begins, the next item
/// becomes the leader. The default guard blocks nobody.
#[derive(Default)]
pub(crate) struct HeadStartGuard(Mutex<Option<OwnedMutexGuard<bool>>>);

impl HeadStarts {
    /// Waits for the leader of `map`, or becomes it.
    pub async fn wait(&self, map: AgentId) -> HeadStartGuard {
        let is_cached = self.0.lock().entry(map).or_default().clone();
        let guard = timeout(LONGEST_WAIT, is_cached.lock_owned()).await.ok();
        HeadStartGuard(Mutex::new(guard.filter(|is_cached| !**is_cached)))
    }

    pub fn forget(&self, map: AgentId) {
        self.0.lock().remove(&map);
    }
}

impl HeadStartGuard {
    /// Lets the other items go. Call this once the reply has begun, as the cache can then be read.
    pub fn release(&self) {
        if let Some(mut is_cached) = self.0.lock().take() {
            *is_cached = true;
        }
    }
}
