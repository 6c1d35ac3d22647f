//! Noticing that anything in a folder has changed, without reading its files.

use std::collections::HashSet;
use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{node, python};

/// The sum of the stamps of all files at a path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Fingerprint(u64);

impl Fingerprint {
    pub fn of(path: &Path) -> Self {
        let mut sum = 0_u64;
        visit_stamps(path, &mut |stamp| sum = sum.wrapping_add(stamp));
        Self(sum)
    }
}

/// The stamp of each file at a path.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct FileStamps(HashSet<u64>);

impl FileStamps {
    pub fn of(path: &Path) -> Self {
        let mut stamps = HashSet::new();
        visit_stamps(path, &mut |stamp| {
            stamps.insert(stamp);
        });
        Self(stamps)
    }

    /// Whether `file` was there under this name, and has not changed since.
    pub fn has(&self, file: &Path) -> bool {
        file.symlink_metadata().is_ok_and(|found| self.0.contains(&stamp(file, &found)))
    }
}

/// Calls `visit` with the stamp of each file at `path`. The caches that tools keep among the
/// dependencies are left out.
fn visit_stamps(path: &Path, visit: &mut dyn FnMut(u64)) {
    let Ok(found) = path.symlink_metadata() else { return };
    if !found.is_dir() {
        visit(stamp(path, &found));
        return;
    }
    for entry in path.read_dir().into_iter().flatten().flatten() {
        let inner = entry.path();
        if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            if let Ok(found) = entry.metadata() {
                visit(stamp(&inner, &found));
            }
        } else if !python::is_bytecode(&inner) && !node::is_cache(&inner) {
            visit_stamps(&inner, visit);
        }
    }
}

/// A hash of a file's name, inode, size and time of change.
fn stamp(file: &Path, found: &Metadata) -> u64 {
    let numbers = [found.ino(), found.len(), changed_at(found) as u64].map(u64::to_le_bytes);
    fnv(file.as_os_str().as_bytes(), numbers.as_flattened())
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
