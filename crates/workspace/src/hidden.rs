//! The paths that tools may not reach.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::{FileId, resolve};

/// The files and folders that no tool may reach, under any name.
///
/// The paths are looked up again each time, because they may be made or replaced while posse runs.
#[derive(Debug)]
pub struct Hidden {
    paths: Vec<PathBuf>,
}

impl Hidden {
    /// Hides `paths` and all that is in them. A relative path starts at the current folder.
    pub fn new(paths: Vec<PathBuf>) -> Self {
        let absolute = |path| std::path::absolute(&path).unwrap_or(path);
        Self { paths: paths.into_iter().map(absolute).collect() }
    }

    /// Whether the resolved `path` is hidden. `found` describes what is there, if anything is.
    pub fn covers(&self, path: &Path, found: Option<&Metadata>) -> bool {
        let Some(found) = found else {
            let mut resolved = self.paths.iter().flat_map(|hidden| resolve("/".as_ref(), hidden));
            return resolved.any(|hidden| path.starts_with(hidden))
                || self.covers_existing(path, None);
        };
        // A link has an id of its own, so its target is looked up.
        let known_id = (!found.is_symlink()).then(|| FileId::of(found));
        is_process_memory(path) || self.covers_existing(path, known_id) || self.has_link_to(found)
    }

    /// Whether `path` or a folder above it is hidden. This compares [`FileId`]s, which a second
    /// mount or a name in another letter case does not change.
    fn covers_existing(&self, path: &Path, known_id: Option<FileId>) -> bool {
        let id = |path: &Path| fs::metadata(path).ok().map(|metadata| FileId::of(&metadata));
        let hidden: Vec<_> = self.paths.iter().filter_map(|hidden| id(hidden)).collect();
        let own_id = known_id.or_else(|| id(path));
        let mut ids = own_id.into_iter().chain(path.ancestors().skip(1).filter_map(id));
        !hidden.is_empty() && ids.any(|id| hidden.contains(&id))
    }

    /// Whether `file` is a hard link to a hidden file.
    fn has_link_to(&self, file: &Metadata) -> bool {
        if !file.is_file() || file.nlink() < 2 {
            return false;
        }
        let holds = |hidden: &PathBuf| {
            fs::metadata(hidden).is_ok_and(|metadata| holds(hidden, &metadata, FileId::of(file)))
        };
        self.paths.iter().any(holds)
    }
}

/// Whether `path`, which `metadata` describes, is `file` or is a folder that contains it.
fn holds(path: &Path, metadata: &Metadata, file: FileId) -> bool {
    if !metadata.is_dir() {
        return FileId::of(metadata) == file;
    }
    let mut entries = fs::read_dir(path).into_iter().flatten().flatten();
    entries.any(|entry| entry.metadata().is_ok_and(|inner| holds(&entry.path(), &inner, file)))
}

/// Whether `path` is a process's `environ` or `mem` in /proc. Keys are in posse's environment and
/// memory, and in those of the shell that started it. Neither file is text, so nothing is lost by
/// hiding them for every process and thread.
#[cfg(target_os = "linux")]
fn is_process_memory(path: &Path) -> bool {
    use nix::sys::statfs::{PROC_SUPER_MAGIC, statfs};
    (path.ends_with("environ") || path.ends_with("mem"))
        && statfs(path).is_ok_and(|found| found.filesystem_type() == PROC_SUPER_MAGIC)
}

#[cfg(not(target_os = "linux"))]
fn is_process_memory(_: &Path) -> bool {
    false
}
