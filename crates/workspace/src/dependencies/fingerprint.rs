//! Noticing that anything in a folder has changed, without reading its files.

use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use walkdir::{DirEntry, WalkDir};

use super::{node, python};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Fingerprint {
    /// The sum of a hash of each file's name, inode, size and time of change.
    sum: u64,
    /// The latest such time, as [`changed_at`] gives it.
    pub newest: i64,
}

impl Fingerprint {
    /// The caches that tools keep among the dependencies do not count.
    pub fn of(path: &Path) -> Self {
        let is_cache = |entry: &DirEntry| {
            entry.depth() > 0 && (python::is_bytecode(entry.path()) || node::is_cache(entry.path()))
        };
        let mut fingerprint = Self::default();
        let walk = WalkDir::new(path).follow_root_links(false).into_iter();
        for entry in walk.filter_entry(|entry| !is_cache(entry)).flatten() {
            if entry.file_type().is_dir() {
                continue;
            }
            let Ok(found) = entry.metadata() else { continue };
            let numbers =
                [found.ino(), found.len(), changed_at(&found) as u64].map(u64::to_le_bytes);
            let name = entry.path().as_os_str().as_bytes();
            fingerprint.sum = fingerprint.sum.wrapping_add(fnv(name, numbers.as_flattened()));
            fingerprint.newest = fingerprint.newest.max(changed_at(&found));
        }
        fingerprint
    }
}

/// When a file last changed in any way, in nanoseconds since 1970. No program can set this time.
pub(crate) fn changed_at(file: &Metadata) -> i64 {
    file.ctime().saturating_mul(1_000_000_000).saturating_add(file.ctime_nsec())
}

/// Unlike the standard library's hash, FNV-1a is the same in every build that may resume a run.
fn fnv(name: &[u8], numbers: &[u8]) -> u64 {
    let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    name.iter().chain(numbers).fold(0xcbf2_9ce4_8422_2325, step)
}
