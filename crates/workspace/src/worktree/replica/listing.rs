//! The stamps of a worktree's files, from which their changes are found without git.
//!
//! The walk of checkpoints does not serve here. It leaves out ignored and large files by rules of its
//! own, while this must notice each of them, and lets git say which are shared.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;
use walkdir::WalkDir;

use crate::content::digest_of;
use crate::dependencies::{is_bytecode, is_generated_by_tools};
use crate::folders;
use crate::git::Scan;
use crate::open::read_at_most;
use crate::stamp::{FileTime, Stamp};

/// The most content that travels as files. Beyond this, git's deltas and compression pay.
pub(super) const MAX_SMALL_BYTES: u64 = 128 << 10;
/// With more ignored files than this git is faster, as it does not look at them.
const MAX_IGNORED_FILES: usize = 5000;

/// All paths are relative to the top of the worktree.
#[derive(Default)]
pub(super) struct Listing {
    /// All that is no folder, and each `.git` below the top.
    pub files: HashMap<PathBuf, Entry>,
    /// The caches and the folders of packages. They are not entered.
    pub skipped: BTreeSet<PathBuf>,
}

pub(super) struct Entry {
    pub stamp: Stamp,
    /// A small file has this if its stamp, or its last one, is too recent to prove anything.
    digest: Option<[u64; 2]>,
    /// Whether git keeps the file, so that the peer has it too.
    pub is_shared: bool,
}

impl Entry {
    /// Looks at `file`. `now` must have been read before this call.
    pub fn of(file: &Path, now: FileTime, earlier: Option<&Self>) -> io::Result<Self> {
        let stamp = Stamp::of(&rustix::fs::lstat(file)?, now);
        let is_recent = stamp.is_recent || earlier.is_some_and(|earlier| earlier.stamp.is_recent);
        let is_shared = earlier.is_none_or(|earlier| earlier.is_shared);
        let mut entry = Self { stamp, digest: None, is_shared };
        if is_recent && entry.is_small_file() {
            entry.digest = Some(digest_of(&read_small(file)?));
        }
        Ok(entry)
    }

    pub fn is_small_file(&self) -> bool {
        self.stamp.file_type() == FileType::RegularFile && self.stamp.size <= MAX_SMALL_BYTES
    }

    pub fn is_executable(&self) -> bool {
        self.stamp.mode & 0o100 != 0
    }

    /// Whether the file is certain to be the same when it is `later`.
    pub fn still_holds(&self, later: &Self) -> bool {
        let has_same_digest = self.digest.is_some() && self.digest == later.digest;
        self.stamp.looks_like(&later.stamp) && (!self.stamp.is_recent || has_same_digest)
    }
}

/// Reads one byte more than a small file has, at most.
pub(super) fn read_small(file: &Path) -> io::Result<Vec<u8>> {
    read_at_most(file, MAX_SMALL_BYTES + 1)
}

impl Listing {
    /// Walks the worktree at `top`, whose path has no link. `earlier` says which files are shared.
    pub fn of(top: &Path, earlier: &Self) -> io::Result<Self> {
        let now = FileTime::now();
        let mut listing = Self::default();
        let mut walk = WalkDir::new(top).min_depth(1).into_iter();
        while let Some(found) = walk.next() {
            let found = found?;
            let path = found.path().strip_prefix(top).map_err(io::Error::other)?;
            let is_folder = found.file_type().is_dir();
            let is_git = found.file_name() == ".git";
            if is_folder && is_generated_by_tools(top, path) {
                walk.skip_current_dir();
                listing.skipped.insert(path.to_owned());
                continue;
            }
            if is_folder && is_git {
                walk.skip_current_dir();
            }
            // A `.git` below the top marks a submodule, whether it is a file or a folder.
            let is_listed = if is_git { found.depth() > 1 } else { !is_folder };
            if is_listed {
                let entry = Entry::of(found.path(), now, earlier.files.get(path))?;
                listing.files.insert(path.to_owned(), entry);
            }
        }
        Ok(listing)
    }

    /// Whether each entry can show that its file is unchanged. That of a large, recent file cannot.
    pub fn is_conclusive(&self) -> bool {
        self.files.values().all(|entry| entry.still_holds(entry))
    }

    /// Removes the folders of bytecode, as git's scan does, so that none stays to go stale.
    pub fn remove_bytecode(&mut self, top: &Path) -> io::Result<()> {
        for folder in self.skipped.extract_if(.., |folder| is_bytecode(folder)) {
            folders::remove(&top.join(folder))?;
        }
        Ok(())
    }

    /// Learns from `scan` which files are shared. Returns whether this listing can stand in for git,
    /// which it cannot if git tracks files in a skipped folder.
    pub fn learn_from(&mut self, scan: &Scan) -> bool {
        let others: HashSet<&Path> = scan.others.iter().map(PathBuf::as_path).collect();
        let is_other = |path: &Path| path.ancestors().any(|around| others.contains(around));
        let gits = self.files.keys().filter(|path| path.ends_with(".git"));
        let repositories: Vec<_> =
            gits.filter_map(|git| git.parent().map(Path::to_owned)).collect();
        for (path, entry) in &mut self.files {
            let is_in_submodule = repositories.iter().any(|folder| path.starts_with(folder));
            entry.is_shared = !is_other(path) && !is_in_submodule;
        }
        let ignored = self.files.values().filter(|entry| !entry.is_shared).count();
        ignored <= MAX_IGNORED_FILES && self.skipped.iter().all(|folder| is_other(folder))
    }

    /// The paths that may differ in `later`. It is `None` if only git can say what the differences mean.
    pub fn differences(&self, later: &Self) -> Option<Vec<PathBuf>> {
        if !later.skipped.difference(&self.skipped).all(|folder| is_bytecode(folder)) {
            return None;
        }
        let mut paths = Vec::new();
        for (path, entry) in &self.files {
            if !later.files.get(path).is_some_and(|later| entry.still_holds(later)) {
                if !entry.is_shared {
                    return None;
                }
                paths.push(path.clone());
            }
        }
        paths.extend(later.files.keys().filter(|path| !self.files.contains_key(*path)).cloned());
        paths.sort();
        Some(paths)
    }
}
