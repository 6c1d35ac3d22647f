//! The paths that tools may not reach.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::{FileId, resolve};

/// Many agents' calls run together after one commit, and can share a lookup for this long.
const LOOKUP_LIFETIME: Duration = Duration::from_millis(20);

/// The files and folders that no tool may reach, under any name.
///
/// The paths may be made or replaced while posse runs. So a file is judged only by a lookup of
/// them that began after the file was seen.
#[derive(Debug)]
pub struct Hidden {
    paths: Vec<PathBuf>,
    last_lookup: Mutex<Option<Lookup>>,
}

/// When a file was seen at its path, and in which state.
#[derive(Clone, Copy, Debug)]
pub struct Sighting {
    time: Instant,
    file: FileId,
    changed: (i64, i64),
}

impl Sighting {
    /// Notes that the file which `found` describes has just been seen.
    pub fn of(found: &Metadata) -> Self {
        Self { time: Instant::now(), file: FileId::of(found), changed: change_time(found) }
    }

    fn still_holds(&self, found: &Metadata) -> bool {
        self.file == FileId::of(found) && self.changed == change_time(found)
    }
}

fn change_time(found: &Metadata) -> (i64, i64) {
    (found.ctime(), found.ctime_nsec())
}

/// What was at the hidden paths at one moment. It compares [`FileId`]s, which a second mount or a
/// name in another letter case does not change.
#[derive(Debug)]
struct Lookup {
    began: Instant,
    hidden: Vec<FileId>,
    /// Neither this folder nor any above it is hidden.
    clear_folder: PathBuf,
}

impl Lookup {
    fn of(paths: &[PathBuf]) -> Self {
        let began = Instant::now();
        let hidden = paths.iter().filter_map(|path| id_of(path)).collect();
        Self { began, hidden, clear_folder: PathBuf::new() }
    }

    fn can_judge(&self, sighting: &Sighting) -> bool {
        self.began > sighting.time && self.began.elapsed() < LOOKUP_LIFETIME
    }

    /// Whether `path`, whose own id is `own_id`, or a folder above it is hidden.
    fn covers(&mut self, path: &Path, own_id: Option<FileId>) -> bool {
        if self.hidden.is_empty() {
            return false;
        }
        let folders = path.ancestors().skip(1);
        let unjudged = folders.take_while(|folder| !self.clear_folder.starts_with(folder));
        let mut ids = own_id.into_iter().chain(unjudged.filter_map(id_of));
        if ids.any(|id| self.hidden.contains(&id)) {
            return true;
        }
        self.clear_folder = path.parent().unwrap_or(path).to_owned();
        false
    }
}

fn id_of(path: &Path) -> Option<FileId> {
    fs::metadata(path).ok().map(|metadata| FileId::of(&metadata))
}

impl Hidden {
    /// Hides `paths` and all that is in them. A relative path starts at the current folder.
    pub fn new(paths: Vec<PathBuf>) -> Self {
        let absolute = |path| std::path::absolute(&path).unwrap_or(path);
        Self { paths: paths.into_iter().map(absolute).collect(), last_lookup: Mutex::default() }
    }

    /// Whether the resolved `path` is hidden, even if nothing is there yet.
    pub fn covers(&self, path: &Path) -> bool {
        let mut resolved = self.paths.iter().flat_map(|hidden| resolve("/".as_ref(), hidden));
        resolved.any(|hidden| path.starts_with(hidden))
            || Lookup::of(&self.paths).covers(path, id_of(path))
    }

    /// Whether what was `found` at the resolved `path` is hidden. An `earlier` sighting of it may
    /// save a lookup.
    pub fn covers_found(&self, path: &Path, found: &Metadata, earlier: Option<Sighting>) -> bool {
        let earlier = earlier.filter(|sighting| sighting.still_holds(found));
        // It is taken out, so that no thread waits for another's file system.
        let last = self.last_lookup.lock().take();
        let shared = last.filter(|last| earlier.is_some_and(|sighting| last.can_judge(&sighting)));
        let mut lookup = shared.unwrap_or_else(|| Lookup::of(&self.paths));
        // A link has an id of its own, so its target is looked up.
        let own_id = if found.is_symlink() { id_of(path) } else { Some(FileId::of(found)) };
        let is_covered = lookup.covers(path, own_id);
        *self.last_lookup.lock() = Some(lookup);
        is_covered || is_process_memory(path) || self.has_link_to(found)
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
