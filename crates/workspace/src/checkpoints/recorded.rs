//! Reads one file of the checkpoints by itself, so that a fuzzer needs no session.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::cache::Cache;
use super::span_file::Summary;
use super::version::Version;

/// Returns the path of each file that the span in `file` has changed, and that file's old bytes.
///
/// # Errors
///
/// Fails if the span is damaged.
pub fn read_recorded_span(file: &Path) -> io::Result<Vec<(PathBuf, Vec<u8>)>> {
    let contents = File::open(file)?;
    let mut files = Vec::new();
    for change in Summary::read(file)?.changes {
        let before = Version::load(&contents, change.before)?;
        files.push((change.path, before.bytes().to_vec()));
    }
    Ok(files)
}

/// Opens the cache in `folder`, and returns how many names the top folder of its index has.
///
/// # Errors
///
/// Fails if the cache is damaged and no new one can be made.
pub fn read_recorded_index(folder: &Path) -> io::Result<usize> {
    let (_, tree) = Cache::open(folder)?;
    Ok(tree.entries.len())
}
