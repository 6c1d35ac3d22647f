//! Working out what an undo or a redo does to the user's files. Nothing here changes them.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use walkdir::WalkDir;

use super::history::{Step, Steps};
use super::version::{LINK_MODE, Version};
use crate::apply::{Replacement, combine};
use crate::content::{Content, read_saved_within};
use crate::folders::{exists, is_folder};
use crate::{Result, failed};

/// An editor's save is over after this time. A file that is open for longer belongs to a server.
const SAVING_TIME: Duration = Duration::from_millis(250);

/// A file that is to change.
pub(super) struct Restored {
    pub path: PathBuf,
    pub old: Version,
    pub new: Version,
}

impl Restored {
    /// `may_go` says whether a folder is removed if the change leaves it empty.
    pub fn into_replacement(self, may_go: impl Fn(&Path) -> bool) -> Replacement {
        let lasting = self.path.ancestors().skip(1).find(|folder| !may_go(folder));
        Replacement {
            lasting_folders: lasting.map_or(0, |folder| folder.iter().count()),
            path: self.path,
            old_mode: self.old.file_mode(),
            new_mode: self.new.file_mode().filter(|mode| *mode != self.old.mode),
            old: self.old.content,
            new: self.new.content,
        }
    }
}

/// What becomes of each file that has steps. One that needs no change is in none of the lists.
#[derive(Default)]
pub(super) struct Sorted {
    pub files: Vec<Restored>,
    /// The files that have other changes at the same place, are held open for writing, or whose path
    /// is blocked.
    pub colliding: Vec<String>,
    /// The files that have grown so large that checkpoints leave them out.
    pub too_large: Vec<String>,
}

/// Merges `steps` into the files as they are now.
pub(super) fn plan(workspace: &Path, steps: &Steps) -> Result<Sorted> {
    let mut sorted = Sorted::default();
    for (&path, steps) in steps {
        let whole = workspace.join(path);
        let old = match Version::read(&whole) {
            Ok(old) => old,
            Err(error) if error.kind() == ErrorKind::FileTooLarge => {
                sorted.too_large.push(path.display().to_string());
                continue;
            }
            Err(error) => return Err(failed(format!("cannot read {}: {error}", path.display()))),
        };
        match take_steps(&old, steps)? {
            Some(new) if new == old => {}
            Some(new) if !is_held_open(&whole) => {
                sorted.files.push(Restored { path: path.to_owned(), old, new });
            }
            _ => sorted.colliding.push(path.display().to_string()),
        }
    }
    let removed = sorted.files.iter().filter(|file| file.new.is_missing());
    let removed: BTreeSet<_> = removed.map(|file| workspace.join(&file.path)).collect();
    let blocked = sorted.files.extract_if(.., |file| {
        file.old.is_missing() && is_blocked(workspace, &file.path, &removed)
    });
    sorted.colliding.extend(blocked.map(|file| file.path.display().to_string()));
    sorted.colliding.sort();
    Ok(sorted)
}

fn is_held_open(path: &Path) -> bool {
    read_saved_within(path, SAVING_TIME).is_err_and(|error| error.kind() == ErrorKind::ResourceBusy)
}

fn take_steps(old: &Version, steps: &[Step]) -> io::Result<Option<Version>> {
    let mut version = old.clone();
    for step in steps {
        match merge(&step.from.load()?, &version, &step.to.load()?) {
            Some(merged) => version = merged,
            None => return Ok(None),
        }
    }
    Ok(Some(version))
}

/// Makes the change from `from` to `to` in `current`. Returns `None` if the changes collide.
pub(super) fn merge(from: &Version, current: &Version, to: &Version) -> Option<Version> {
    let content = combine(&from.content, &current.content, &to.content)?;
    let mode = match (&content, current.file_mode()) {
        (Content::Missing, _) => 0,
        (Content::Link(_), _) => LINK_MODE,
        // A mode that the user has set stays.
        (Content::File(_), Some(mode)) if mode != from.mode => mode,
        (Content::File(_), _) => to.file_mode().unwrap_or(current.mode),
    };
    Some(Version { content, mode })
}

/// Whether a file cannot be made at `path` once the `removed` files are gone.
fn is_blocked(workspace: &Path, path: &Path, removed: &BTreeSet<PathBuf>) -> bool {
    let whole = workspace.join(path);
    let above: Vec<_> =
        whole.ancestors().skip(1).take_while(|folder| *folder != workspace).collect();
    if let Some(first) = above.into_iter().rev().find(|folder| !is_folder(folder)) {
        return exists(first) && !removed.contains(first);
    }
    // A folder at the path goes away only if the removals empty it.
    let goes = |inner: &Path| {
        removed.range(inner.to_owned()..).next().is_some_and(|next| next.starts_with(inner))
    };
    let mut inside = WalkDir::new(&whole).min_depth(1).into_iter();
    is_folder(&whole) && !inside.all(|entry| entry.is_ok_and(|entry| goes(entry.path())))
}
