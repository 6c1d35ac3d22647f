//! Lets the first request of a map go alone, so that the others find its start in the provider's
//! cache. Requests that are sent together would each pay to write it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use posse_core::AgentId;
use tokio::sync::OwnedMutexGuard;
use tokio::time::timeout;

/// A provider that takes longer to begin a reply costs more in time than its cache saves.
const LONGEST: Duration = Duration::from_secs(10);

/// For each map, whether the cache has its start. The request that holds the lock is the leader.
#[derive(Default)]
pub(crate) struct HeadStarts(Mutex<BTreeMap<AgentId, Arc<tokio::sync::Mutex<bool>>>>);

/// Holds the other items back. If it is dropped before the reply begins, the next one leads.
#[derive(Default)]
pub(crate) struct Lead(Mutex<Option<OwnedMutexGuard<bool>>>);

impl HeadStarts {
    /// Waits for the leader of `map`, or becomes it.
    pub async fn wait(&self, map: AgentId) -> Lead {
        let is_cached = self.0.lock().entry(map).or_default().clone();
        let guard = timeout(LONGEST, is_cached.lock_owned()).await.ok();
        Lead(Mutex::new(guard.filter(|is_cached| !**is_cached)))
    }

    pub fn forget(&self, map: AgentId) {
        self.0.lock().remove(&map);
    }
}

impl Lead {
    /// The reply has begun, so the cache can be read.
    pub fn release(&self) {
        if let Some(mut is_cached) = self.0.lock().take() {
            *is_cached = true;
        }
    }
}
