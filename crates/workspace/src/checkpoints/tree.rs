//! The workspace at one moment. Two trees share the folders in which nothing has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::version::Saved;
use crate::stamp::Stamp;

#[derive(Clone, Default)]
pub(super) struct Folder {
    /// The folder's stamp when its names were listed.
    pub stamp: Option<Stamp>,
    /// The id of the rules by which all entries were judged.
    pub rules: Option<u64>,
    /// Whether an [`Entry::Unread`] is in this folder, or below it.
    pub has_unread: bool,
    pub entries: BTreeMap<OsString, Entry>,
}

#[derive(Clone)]
pub(super) enum Entry {
    /// A file or a link, and its copy in the cache.
    Kept {
        stamp: Stamp,
        copy: Saved,
    },
    /// A file or a link that may differ from its `earlier` copy.
    Unread {
        stamp: Stamp,
        earlier: Option<Saved>,
    },
    Folder(Arc<Folder>),
    /// Something is there, but its content is not known. So undo must never touch it.
    LeftOut(Reason),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reason {
    /// It is a folder that the rules leave out.
    IgnoredFolder,
    /// It is a file or a link that the rules leave out.
    IgnoredFile(Stamp),
    /// It is a file that is too large.
    LargeFile(Stamp),
    /// It is a very large folder. It is not measured again in this run.
    LargeFolder,
    /// It is unreadable or no regular file. Each walk looks at it again.
    Other,
}

impl Entry {
    /// The stamp of a file or a link.
    pub fn stamp(&self) -> Option<Stamp> {
        match self {
            Self::Kept { stamp, .. } | Self::Unread { stamp, .. } => Some(*stamp),
            Self::Folder(_) | Self::LeftOut(_) => None,
        }
    }

    /// The copy of a file or a link, if that is up to date.
    pub fn copy(&self) -> Option<Saved> {
        match self {
            Self::Kept { copy, .. } => Some(*copy),
            _ => None,
        }
    }

    pub fn folder(&self) -> Option<&Arc<Folder>> {
        match self {
            Self::Folder(folder) => Some(folder),
            _ => None,
        }
    }

    pub fn has_unread(&self) -> bool {
        matches!(self, Self::Unread { .. }) || self.folder().is_some_and(|folder| folder.has_unread)
    }
}

/// A file that may differ between two trees. A side on which it is missing is `None`.
pub(super) struct Difference<'a> {
    pub path: PathBuf,
    pub before: Option<&'a Entry>,
    pub after: Option<&'a Entry>,
}

impl Folder {
    /// Whether this tree says what is at `path`, even if that is nothing.
    pub fn knows(&self, path: &Path) -> bool {
        let mut folder = self;
        for name in path {
            match folder.entries.get(name) {
                Some(Entry::Folder(inner)) => folder = inner,
                Some(Entry::LeftOut(_)) => return false,
                _ => break,
            }
        }
        true
    }

    /// The files that are left out and not empty, without those in folders that are left out.
    pub fn left_out_files(&self) -> BTreeMap<PathBuf, Stamp> {
        let mut files = BTreeMap::new();
        let mut folders = vec![(PathBuf::new(), self)];
        while let Some((path, folder)) = folders.pop() {
            for (name, entry) in &folder.entries {
                match entry {
                    Entry::Folder(inner) => folders.push((path.join(name), inner)),
                    Entry::LeftOut(Reason::IgnoredFile(stamp) | Reason::LargeFile(stamp))
                        if stamp.size > 0 =>
                    {
                        files.insert(path.join(name), *stamp);
                    }
                    _ => {}
                }
            }
        }
        files
    }
}

/// The folders that `after` has and `before` has not.
pub(super) fn new_folders(before: &Arc<Folder>, after: &Arc<Folder>) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut pairs = vec![(PathBuf::new(), Some(before), after)];
    while let Some((path, before, after)) = pairs.pop() {
        if before.is_some_and(|before| Arc::ptr_eq(before, after)) {
            continue;
        }
        for (name, entry) in &after.entries {
            let Some(inner) = entry.folder() else { continue };
            let earlier = before.and_then(|before| before.entries.get(name));
            if !matches!(earlier, Some(Entry::LeftOut(_))) {
                pairs.push((path.join(name), earlier.and_then(Entry::folder), inner));
            }
        }
        if before.is_none() {
            found.push(path);
        }
    }
    found
}

/// The files that may differ. What either tree leaves out is not among them.
pub(super) fn compare<'a>(before: &'a Arc<Folder>, after: &'a Arc<Folder>) -> Vec<Difference<'a>> {
    let mut found = Vec::new();
    compare_folders(Path::new(""), [Some(before), Some(after)], &mut found);
    found
}

fn compare_folders<'a>(
    path: &Path,
    folders: [Option<&'a Arc<Folder>>; 2],
    found: &mut Vec<Difference<'a>>,
) {
    if folders[0].map(Arc::as_ptr) == folders[1].map(Arc::as_ptr) {
        return;
    }
    let names: BTreeSet<_> =
        folders.iter().flatten().flat_map(|side| side.entries.keys()).collect();
    for name in names {
        let entries = folders.map(|side| side?.entries.get(name));
        if entries.iter().any(|entry| matches!(entry, Some(Entry::LeftOut(_)))) {
            continue;
        }
        let inner = entries.map(|entry| entry?.folder());
        if inner.iter().any(Option::is_some) {
            compare_folders(&path.join(name), inner, found);
        }
        let [before, after] = entries.map(|entry| entry.filter(|entry| entry.stamp().is_some()));
        let is_same = before.map(Entry::copy) == after.map(Entry::copy);
        if !is_same {
            found.push(Difference { path: path.join(name), before, after });
        }
    }
}
