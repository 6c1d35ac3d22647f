//! Changing one of the user's files while others may be saving it.
//!
//! Each round reads the file, swaps in the new content, and reads the file that came out. If that
//! file differs from the first read, someone saved it in between, and the next round restores the
//! save.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::io::Errno;

use super::combine::{combine, keep_both};
use super::records::{Edit, OnClash, Progress, Records, Stored, Swap, Verdict};
use super::swap::{Permissions, Slot};
use crate::content::{Content, MAX_WAIT_FOR_WRITER, is_not_there, read_saved, read_unless_open};
use crate::folders::{is_folder, remove_empty_parents};
use crate::open::PinnedPath;

/// How long to wait after a swap, so that a program which looked up the old file just before the
/// swap has finished opening it.
const OPENING_TIME: Duration = Duration::from_millis(2);

/// The file that an edit changes.
pub(super) struct Target {
    /// Folders that become empty are removed, up to this one.
    pub top: PathBuf,
    pub path: PathBuf,
    /// A name beside the file. It holds the new content before the swap, and the old content after
    /// it.
    pub temporary: String,
    pub permissions: Permissions,
}

/// Carries out the edit in `progress`. Each step is recorded before it is taken.
pub(super) fn run(
    records: &Records,
    target: &Target,
    progress: &mut Progress,
) -> io::Result<Verdict> {
    let Some(edit) = progress.edit.clone() else { return Ok(Verdict::Done) };
    let pinned = match edit.to {
        Stored::Missing if edit.swap.is_none() => PinnedPath::find(&target.path),
        _ => PinnedPath::make(&target.path),
    };
    let pinned = match pinned {
        Err(error) if is_not_there(&error) && edit.to == Stored::Missing => return Ok(edit.verdict),
        Err(error) if is_not_there(&error) => return Ok(Verdict::Blocked),
        pinned => pinned?,
    };
    let slot = Slot { pinned, temporary: &target.temporary };
    let mut editor = Editor { records, target, slot, progress, edit, is_first_round: true };
    let verdict = editor.run();
    if editor.edit.swap.is_none() {
        editor.slot.remove_temporary()?;
    }
    remove_empty_parents(&target.path, &target.top);
    verdict
}

struct Editor<'a> {
    records: &'a Records,
    target: &'a Target,
    slot: Slot<'a>,
    progress: &'a mut Progress,
    edit: Edit,
    is_first_round: bool,
}

impl Editor<'_> {
    fn run(&mut self) -> io::Result<Verdict> {
        let deadline = Instant::now() + MAX_WAIT_FOR_WRITER;
        loop {
            let verdict = match self.edit.swap.clone() {
                Some(swap) => self.inspect(&swap)?,
                None if Instant::now() > deadline => {
                    return Err(io::Error::other("another program keeps changing it"));
                }
                None => self.swap()?,
            };
            if let Some(verdict) = verdict {
                return Ok(verdict);
            }
        }
    }

    /// Writes the state of the edit to disk.
    fn record(&mut self) -> io::Result<()> {
        self.progress.edit = Some(self.edit.clone());
        self.records.write_progress(self.progress)
    }

    /// Tries to swap the changed content in. Returns a verdict if the edit ends without a swap, and
    /// `None` if the edit goes on.
    fn swap(&mut self) -> io::Result<Option<Verdict>> {
        self.slot.remove_temporary()?;
        let path = &self.target.path;
        let old = read_saved(path)?;
        let from = self.records.load(&self.edit.from)?;
        let to = self.records.load(&self.edit.to)?;
        let new = match combine(&from, &old, &to) {
            Some(new) => new,
            None if self.edit.on_clash == OnClash::Refuse => return Ok(Some(Verdict::Refused)),
            None => self.keep_both(&from, &old, &to)?,
        };
        let mode = path.symlink_metadata().map_or(0, |found| found.permissions().mode());
        let keeps_mode =
            !matches!(new, Content::File(_)) || self.target.permissions.applied_to(mode) == mode;
        if new == old && keeps_mode {
            return Ok(Some(self.edit.verdict));
        }
        if is_folder(path) && fs::remove_dir(path).is_err() {
            return Ok(Some(Verdict::Blocked));
        }

        let draft = self.slot.write_draft(&new, self.target.permissions)?;
        // Syncing keeps a power cut from emptying the file. Only the first round syncs: a later
        // round races a program that is saving the file, and a sync is too slow for that.
        if let Some(draft) = draft
            && self.is_first_round
        {
            self.is_first_round = false;
            draft.sync_data()?;
        }
        self.edit.swap = Some(Swap {
            old: self.records.store(&old)?,
            new: self.records.store(&new)?,
            draft: self.slot.temporary_inode(),
        });
        let swapped = self.record().and_then(|()| self.swap_unless_changed(&old, &new));
        if !matches!(swapped, Ok(true)) {
            self.edit.swap = None;
            self.record()?;
        }
        swapped?;
        Ok(None)
    }

    /// Swaps the draft in if the file still has the `old` content. Returns whether it did.
    fn swap_unless_changed(&self, old: &Content, new: &Content) -> io::Result<bool> {
        if read_unless_open(&self.target.path)?.as_ref() != Some(old) {
            return Ok(false);
        }
        let swapped = match (old, new) {
            (Content::Missing, _) => self.slot.publish_as(self.slot.pinned.name),
            (_, Content::Missing) => self.slot.withdraw(),
            _ => self.slot.exchange(),
        };
        match swapped {
            Ok(()) => Ok(true),
            Err(Errno::EXIST | Errno::NOENT) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    /// Compares the file that `swap` took out with the expected content. Returns a verdict if the
    /// edit has ended, and `None` if it needs another round.
    fn inspect(&mut self, swap: &Swap) -> io::Result<Option<Verdict>> {
        self.slot.finish_exchange();
        let inode = self.slot.temporary_inode();
        if inode == swap.draft {
            // A kill came before the swap.
            self.edit.swap = None;
            self.record()?;
            return Ok(None);
        }
        if inode.is_none() {
            // The swap took nothing out, or what it took out has been dealt with before a kill.
            return Ok(Some(self.edit.verdict));
        }
        std::thread::sleep(OPENING_TIME);
        let taken_out = match read_saved(&self.target.path.with_file_name(self.slot.temporary)) {
            // A program still writes to the old file. The file gets a lasting name, so that those
            // writes are not lost.
            Err(error) if error.kind() == ErrorKind::ResourceBusy => {
                self.slot.keep_temporary()?;
                return Ok(Some(self.edit.verdict));
            }
            content => content?,
        };
        let old = self.records.load(&swap.old)?;
        if taken_out == old {
            self.slot.remove_temporary()?;
            return Ok(Some(self.edit.verdict));
        }

        // The swap took out a save. The edit now becomes one that brings the save back: together
        // with the merge's change if the two combine, and otherwise as `on_clash` says.
        let new = self.records.load(&swap.new)?;
        let mut verdict = self.edit.verdict;
        let mut with_save = combine(&old, &taken_out, &new);
        if with_save.is_none() {
            match self.edit.on_clash {
                OnClash::Refuse => verdict = Verdict::Refused,
                OnClash::KeepBoth => with_save = keep_both(&old, &taken_out, &new),
            }
        }
        let to = self.records.store(&with_save.unwrap_or(taken_out))?;
        self.edit = Edit { verdict, ..Edit::new(swap.new.clone(), to, OnClash::KeepBoth) };
        self.record()?;
        Ok(None)
    }

    /// Returns content that has both changes. If they cannot be combined, `current` stays, and `to`
    /// is saved as another file beside it.
    fn keep_both(&self, from: &Content, current: &Content, to: &Content) -> io::Result<Content> {
        if let Some(both) = keep_both(from, current, to) {
            return Ok(both);
        }
        if *current == Content::Missing {
            return Ok(to.clone());
        }
        if *to != Content::Missing {
            self.slot.write_draft(to, Permissions::Unchanged)?;
            self.slot.keep_temporary()?;
        }
        Ok(current.clone())
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;

    /// The files that are there once an edit from `a b c` to `A b c` has gone on from a swap that
    /// took out `taken_out`. Since that swap, the file has become `current`.
    fn go_on(taken_out: &str, current: &str) -> (Verdict, Vec<String>) {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let records = Records::new(root.join("records"));
        records.begin().unwrap();
        let top = root.join("project");
        fs::create_dir(&top).unwrap();
        fs::write(top.join("file"), current).unwrap();
        fs::write(top.join("temporary"), taken_out).unwrap();

        let store = |text: &str| records.store(&Content::File(text.as_bytes().into())).unwrap();
        let [old, new] = ["a\nb\nc\n", "A\nb\nc\n"].map(store);
        let mut edit = Edit::new(old.clone(), new.clone(), OnClash::Refuse);
        edit.swap =
            Some(Swap { old, new, draft: Some(top.join("file").metadata().unwrap().ino()) });
        let target = Target {
            path: top.join("file"),
            top: top.clone(),
            temporary: "temporary".to_owned(),
            permissions: Permissions::Unchanged,
        };
        let mut progress = Progress { edit: Some(edit), ..Progress::default() };
        let verdict = run(&records, &target, &mut progress).unwrap();
        let files = crate::folders::entries(&top).into_iter();
        (verdict, files.map(|file| fs::read_to_string(file).unwrap()).collect())
    }

    #[test]
    fn a_save_that_the_swap_took_out_comes_back() {
        for (taken_out, current, expected) in [
            ("a\nb\nc\n", "A\nb\nc\n", "A\nb\nc\n"),
            ("a\nb\nC\n", "A\nb\nc\n", "A\nb\nC\n"),
            ("a\nb\nc\nfirst\n", "A\nb\nc\nsecond\n", "A\nb\nc\nfirst\nsecond\n"),
        ] {
            assert_eq!(go_on(taken_out, current), (Verdict::Done, vec![expected.to_owned()]));
        }
    }

    #[test]
    fn a_save_at_the_same_place_wins_and_the_edit_is_refused() {
        let (verdict, files) = go_on("mine\nb\nc\n", "A\nb\nc\nlater\n");
        assert_eq!((verdict, files), (Verdict::Refused, vec!["mine\nb\nc\nlater\n".to_owned()]));
    }

    #[test]
    fn two_saves_that_cannot_be_combined_are_both_kept() {
        let (verdict, files) = go_on("\0first", "\0second");
        assert_eq!(verdict, Verdict::Refused);
        assert_eq!(files, ["\0second", "\0first"]);
    }
}
