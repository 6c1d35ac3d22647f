//! Finding the new files that may hold the only copy of a file that is not kept.
//!
//! After `cp .env .env.bak && echo X >.env`, or after `gzip app.log`, an undo that deleted the new
//! file would delete the user's bytes. So such a file does not count as a change.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::notices::Notices;
use super::tree::{Difference, Entry, Folder};
use super::version::Version;
use crate::content::digest_of;
use crate::stamp::{FileTime, Stamp};

/// The two ends of a span.
pub(super) struct OnlyCopies<'a> {
    pub workspace: &'a Path,
    pub before: &'a Folder,
    pub after: &'a Folder,
    pub began: FileTime,
}

impl OnlyCopies<'_> {
    /// Takes those files out of `differences`, and tells the user.
    pub fn leave_out(&self, differences: &mut Vec<Difference>, notices: &Notices) {
        if differences.iter().all(|found| found.before.is_some()) {
            return;
        }
        let earlier = self.before.left_out_files();
        let later = self.after.left_out_files();
        let lost = lost_file(&earlier, &later, differences);
        let originals = self.originals(&earlier, &later, differences);
        let kept_inodes: HashSet<_> =
            differences.iter().filter_map(|found| Some(found.before?.stamp()?.inode)).collect();
        differences.retain(|found| {
            let Some(stamp) = stamp_if_new(found) else { return true };
            let reason = if !kept_inodes.contains(&stamp.inode) && self.is_older(&found.path) {
                "moved here from a place that is not kept".to_owned()
            } else if let Some(original) = self.original_of(&found.path, stamp, &originals).or(lost)
            {
                format!("it may hold the only copy of {}", original.display())
            } else {
                return true;
            };
            notices.add_left_out(&found.path, &reason);
            false
        });
    }

    fn is_older(&self, path: &Path) -> bool {
        let made = self.workspace.join(path).symlink_metadata().and_then(|file| file.created());
        made.is_ok_and(|made| FileTime::of(made).is_surely_before(self.began))
    }

    /// The left-out files that had the size of some new file. One that has not changed counts too,
    /// because the next call may overwrite it.
    fn originals<'a>(
        &self,
        earlier: &'a LeftOutFiles,
        later: &LeftOutFiles,
        differences: &[Difference],
    ) -> Originals<'a> {
        let new_sizes: HashSet<_> =
            differences.iter().filter_map(stamp_if_new).map(|stamp| stamp.size).collect();
        let mut originals = Originals::new();
        for (path, stamp) in earlier.iter().filter(|(_, stamp)| new_sizes.contains(&stamp.size)) {
            let is_unchanged = later.get(path).map(identity) == Some(identity(stamp));
            let original = Original { path, is_unchanged, digest: self.digest(path) };
            originals.entry(stamp.size).or_default().push(original);
        }
        originals
    }

    fn original_of<'a>(
        &self,
        path: &Path,
        stamp: Stamp,
        originals: &Originals<'a>,
    ) -> Option<&'a Path> {
        let of_size = originals.get(&stamp.size)?;
        let digest = self.digest(path);
        let may_be_copied = |original: &&Original| {
            let has_same_bytes = original.digest == digest;
            // The old bytes of a changed file are not known, only that they are not its new ones.
            if original.is_unchanged { has_same_bytes } else { !has_same_bytes }
        };
        of_size.iter().find(may_be_copied).map(|original| original.path)
    }

    fn digest(&self, path: &Path) -> Option<[u64; 2]> {
        Some(digest_of(Version::read(&self.workspace.join(path)).ok()?.bytes()))
    }
}

type LeftOutFiles = BTreeMap<PathBuf, Stamp>;
/// The key is the size that the files had when the span began.
type Originals<'a> = HashMap<u64, Vec<Original<'a>>>;

/// A left-out file that a new file may be a copy of.
struct Original<'a> {
    path: &'a Path,
    is_unchanged: bool,
    /// The digest of what it holds now.
    digest: Option<[u64; 2]>,
}

/// A left-out file that was deleted, replaced or cut short, so that any new file may have its bytes.
/// One that has only been written to does not count, as a server's log or database always has.
fn lost_file<'a>(
    earlier: &'a LeftOutFiles,
    later: &LeftOutFiles,
    differences: &[Difference],
) -> Option<&'a Path> {
    let new_files = differences.iter().filter_map(stamp_if_new);
    let intact: HashSet<_> =
        new_files.chain(later.values().copied()).map(|stamp| identity(&stamp)).collect();
    let is_lost = |(path, stamp): &(&PathBuf, &Stamp)| {
        let is_in_place =
            later.get(*path).is_some_and(|now| now.inode == stamp.inode && now.size >= stamp.size);
        !is_in_place && !intact.contains(&identity(stamp))
    };
    earlier.iter().find(is_lost).map(|(path, _)| &**path)
}

fn stamp_if_new(difference: &Difference) -> Option<Stamp> {
    difference.after.and_then(Entry::stamp).filter(|_| difference.before.is_none())
}

/// What stays the same when a file is only moved.
fn identity(stamp: &Stamp) -> [u64; 3] {
    [stamp.inode, stamp.size, stamp.modified]
}
