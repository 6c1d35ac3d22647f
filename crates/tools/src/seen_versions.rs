//! Which version of each file each agent has seen.

use std::collections::HashMap;
use std::fs::Metadata;
use std::hash::{BuildHasher, RandomState};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use parking_lot::Mutex;
use posse_core::AgentId;

/// Maps an agent and a path to the version that the agent last saw. Keys and values are hashes, so
/// that an entry costs only 16 bytes in a long session.
#[derive(Debug, Default)]
pub(crate) struct SeenVersions {
    versions: Mutex<HashMap<u64, u64>>,
    hasher: RandomState,
}

impl SeenVersions {
    pub fn record(&self, agent: AgentId, path: &Path, file: &Metadata) {
        let mut versions = self.versions.lock();
        versions.insert(self.hasher.hash_one((agent, path)), self.version(file));
    }

    /// Whether `agent` has read the file, but not as it is now.
    pub fn is_outdated(&self, agent: AgentId, path: &Path, file: &Metadata) -> bool {
        let versions = self.versions.lock();
        versions
            .get(&self.hasher.hash_one((agent, path)))
            .is_some_and(|seen| *seen != self.version(file))
    }

    pub fn has_read(&self, agent: AgentId, path: &Path) -> bool {
        self.versions.lock().contains_key(&self.hasher.hash_one((agent, path)))
    }

    fn version(&self, file: &Metadata) -> u64 {
        self.hasher.hash_one((file.ino(), file.len(), file.mtime(), file.mtime_nsec()))
    }
}
