//! Making a tree of the workspace from the last tree. No file is read here but the ignore files.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{AtFlags, FileType, fstat, statat};
use rustix::io::Errno;

use super::notices::Notices;
use super::rules::{Judge, Rules};
use super::tree::{Entry, Folder, Reason};
use super::version::{MAX_FILE_BYTES, TOO_LARGE};
use crate::content::is_not_there;
use crate::dependencies::{is_cache, is_generated_by_tools};
use crate::stamp::{FileTime, Stamp};

/// A new folder that holds more than this is left out, unless git tracks files in it.
const MAX_FOLDER: Size = Size { files: 20_000, bytes: 200_000_000 };
/// A walk gives up when it has met this many new files that git does not track, or when the files
/// that it keeps have this many bytes.
const MAX_WORKSPACE: Size = Size { files: 100_000, bytes: 1_000_000_000 };
const NEWLY_IGNORED: &str = "ignored from now on";

#[derive(Clone, Copy, Default)]
struct Size {
    files: u64,
    bytes: u64,
}

/// What becomes of a kept file that the rules have begun to ignore.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum NewlyIgnored {
    LeaveOut,
    /// This is for the end of a span, so that a command cannot hide its changes with a new rule.
    Keep,
}

/// The walk was given up, in one folder or as a whole.
pub(super) struct TooLarge;

pub(super) struct Walk<'a> {
    workspace: &'a Path,
    judge: &'a mut Judge,
    notices: &'a Notices,
    newly_ignored: NewlyIgnored,
    began: FileTime,
    /// All files that are kept so far.
    kept: Size,
    new_untracked_files: u64,
    /// The value of `kept` at which the innermost new folder is too large.
    limit: Option<Size>,
}

/// A folder that the walk is in.
struct Place<'a> {
    path: &'a Path,
    opened: File,
    rules: Rules,
    /// Whether the last tree's entries were judged by the same rules.
    has_same_rules: bool,
}

/// What has become of one entry.
enum Outcome {
    Same,
    Gone,
    Now(Entry),
}

impl<'a> Walk<'a> {
    pub fn new(
        workspace: &'a Path,
        judge: &'a mut Judge,
        notices: &'a Notices,
        newly_ignored: NewlyIgnored,
    ) -> Self {
        Self {
            workspace,
            judge,
            notices,
            newly_ignored,
            began: FileTime::now(),
            kept: Size::default(),
            new_untracked_files: 0,
            limit: None,
        }
    }

    pub fn run(mut self, last: &Arc<Folder>) -> io::Result<Result<Arc<Folder>, TooLarge>> {
        let rules = self.judge.outer_rules();
        self.folder(Path::new(""), last, &rules)
    }

    fn folder(
        &mut self,
        path: &Path,
        last: &Arc<Folder>,
        outer: &Rules,
    ) -> io::Result<Result<Arc<Folder>, TooLarge>> {
        let whole = self.workspace.join(path);
        let opened = crate::open(&whole)?;
        let stamp = Stamp::of(&fstat(&opened)?, self.began);
        let has_same_names = last.stamp.is_some_and(|last| last.still_holds(&stamp));
        let new_names = if has_same_names { Vec::new() } else { names_not_in(last, &whole)? };
        let has = |name: &OsStr| {
            last.entries.contains_key(name) || new_names.iter().any(|new| new == name)
        };
        let rules = self.judge.rules_in(path, outer, has);
        let place = Place { path, opened, has_same_rules: last.rules == Some(rules.id), rules };

        let mut folder = last.clone();
        let known = last.entries.iter().map(|(name, entry)| (name, Some(entry)));
        for (name, entry) in known.chain(new_names.iter().map(|name| (name, None))) {
            let is_ignored = matches!(entry, Some(Entry::LeftOut(Reason::IgnoredFolder)));
            if is_ignored && has_same_names && place.has_same_rules {
                continue;
            }
            match self.entry(&place, name, entry) {
                Outcome::Same => {}
                Outcome::Gone => drop(Arc::make_mut(&mut folder).entries.remove(name)),
                Outcome::Now(entry) => {
                    let folder = Arc::make_mut(&mut folder);
                    folder.has_unread |= entry.has_unread();
                    folder.entries.insert(name.clone(), entry);
                }
            }
            if self.is_over_a_limit() {
                return Ok(Err(TooLarge));
            }
        }
        if !has_same_names || !place.has_same_rules {
            let is_all_judged =
                place.has_same_rules || self.newly_ignored == NewlyIgnored::LeaveOut;
            let folder = Arc::make_mut(&mut folder);
            folder.stamp = Some(stamp);
            folder.rules = is_all_judged.then_some(place.rules.id);
        }
        Ok(Ok(folder))
    }

    fn entry(&mut self, place: &Place, name: &OsStr, last: Option<&Entry>) -> Outcome {
        let stamp = match statat(&place.opened, name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(stat) => Stamp::of(&stat, self.began),
            Err(Errno::NOENT) => return Outcome::Gone,
            Err(_) => return Outcome::Now(Entry::LeftOut(Reason::Other)),
        };
        let is_judged = place.has_same_rules || self.newly_ignored == NewlyIgnored::Keep;
        match stamp.file_type() {
            FileType::Directory => self.inner_folder(place, &place.path.join(name), last),
            FileType::RegularFile | FileType::Symlink => {
                if let Some(Entry::LeftOut(Reason::IgnoredFile(earlier))) = last
                    && place.has_same_rules
                {
                    let now = Entry::LeftOut(Reason::IgnoredFile(stamp));
                    return if *earlier == stamp { Outcome::Same } else { Outcome::Now(now) };
                }
                let was_kept = last.is_some_and(|last| last.stamp().is_some());
                if !(was_kept && is_judged) {
                    let path = place.path.join(name);
                    let is_tracked = self.judge.git.tracks(&path);
                    if self.judge.is_private(&path)
                        || (!is_tracked && self.judge.matches(&place.rules, &path, false))
                    {
                        if was_kept {
                            self.notices.add_left_out(&path, NEWLY_IGNORED);
                        }
                        return Outcome::Now(Entry::LeftOut(Reason::IgnoredFile(stamp)));
                    }
                    self.new_untracked_files += u64::from(!is_tracked && !was_kept);
                }
                self.file(place, name, stamp, last)
            }
            _ => Outcome::Now(Entry::LeftOut(Reason::Other)),
        }
    }

    fn file(&mut self, place: &Place, name: &OsStr, stamp: Stamp, last: Option<&Entry>) -> Outcome {
        if stamp.size > MAX_FILE_BYTES {
            self.notices.add_left_out(&place.path.join(name), TOO_LARGE);
            return Outcome::Now(Entry::LeftOut(Reason::LargeFile(stamp)));
        }
        self.kept.files += 1;
        self.kept.bytes += stamp.size;
        if last.and_then(Entry::stamp).is_some_and(|last| last.still_holds(&stamp)) {
            return Outcome::Same;
        }
        Outcome::Now(Entry::Unread { stamp, earlier: last.and_then(Entry::copy) })
    }

    fn inner_folder(&mut self, place: &Place, path: &Path, last: Option<&Entry>) -> Outcome {
        if matches!(last, Some(Entry::LeftOut(Reason::LargeFolder))) {
            return Outcome::Same;
        }
        let last = last.and_then(Entry::folder);
        let is_tracked = self.judge.git.tracks(path);
        let is_ignored = self.judge.matches(&place.rules, path, true);
        let stays = last.is_some() && self.newly_ignored == NewlyIgnored::Keep;
        if self.judge.is_private(path) || (is_ignored && !is_tracked && !stays) {
            if last.is_some() {
                self.notices.add_left_out(path, NEWLY_IGNORED);
            }
            return Outcome::Now(Entry::LeftOut(Reason::IgnoredFolder));
        }
        let is_measured = last.is_none() && !is_tracked;
        if is_measured && self.is_generated(place.path, path) {
            return Outcome::Now(Entry::LeftOut(Reason::IgnoredFolder));
        }

        let kept_before = self.kept;
        let outer_limit = self.limit;
        if is_measured {
            let files = self.kept.files + MAX_FOLDER.files;
            self.limit = Some(Size { files, bytes: self.kept.bytes + MAX_FOLDER.bytes });
        }
        let rules = if is_ignored { &place.rules.ignoring_all() } else { &place.rules };
        let walked = self.folder(path, &last.cloned().unwrap_or_default(), rules);
        self.limit = outer_limit;
        match walked {
            Ok(Ok(folder)) if last.is_some_and(|last| Arc::ptr_eq(last, &folder)) => Outcome::Same,
            Ok(Ok(folder)) => Outcome::Now(Entry::Folder(folder)),
            // The caller meets the same limit, and gives up too.
            Ok(Err(TooLarge)) if !is_measured || self.is_workspace_too_large() => Outcome::Same,
            Ok(Err(TooLarge)) => {
                self.kept = kept_before;
                self.notices.add_left_out(path, "a very large folder");
                Outcome::Now(Entry::LeftOut(Reason::LargeFolder))
            }
            Err(error) if is_not_there(&error) => Outcome::Gone,
            Err(error) => {
                self.notices.add_left_out(path, &error.to_string());
                Outcome::Now(Entry::LeftOut(Reason::Other))
            }
        }
    }

    /// Whether the folder `path` in `parent` holds installed packages or a tool's cache.
    fn is_generated(&self, parent: &Path, path: &Path) -> bool {
        let name = Path::new(path.file_name().unwrap_or_default());
        let is_generated = is_generated_by_tools(&self.workspace.join(parent), name);
        // Tools make their caches all the time, and nobody misses one.
        if is_generated && name != "__pycache__" && !is_cache(&self.workspace.join(path)) {
            self.notices.add_left_out(path, "installed packages");
        }
        is_generated
    }

    fn is_over_a_limit(&self) -> bool {
        let is_over = |limit: Size| self.kept.files > limit.files || self.kept.bytes > limit.bytes;
        self.limit.is_some_and(is_over) || self.is_workspace_too_large()
    }

    fn is_workspace_too_large(&self) -> bool {
        self.new_untracked_files > MAX_WORKSPACE.files || self.kept.bytes > MAX_WORKSPACE.bytes
    }
}

/// The names in the folder at `path` that `last` does not have.
fn names_not_in(last: &Folder, path: &Path) -> io::Result<Vec<OsString>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(path)? {
        let name = entry?.file_name();
        if !last.entries.contains_key(&name) {
            names.push(name);
        }
    }
    Ok(names)
}
