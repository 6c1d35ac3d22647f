//! Working out what an undo or a redo does to the user's files. Nothing here changes them.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::history::{Step, Steps};
use super::version::{LINK_MODE, Version};
use crate::apply::{Replacement, combine};
use crate::content::Content;
use crate::folders::{exists, is_folder};
use crate::{Result, WorkspaceError, failed};

/// A file that is to change.
pub(super) struct Restored {
    pub path: PathBuf,
    pub old: Version,
    pub new: Version,
}

impl Restored {
    pub fn into_replacement(self) -> Replacement {
        Replacement {
            path: self.path,
            old_mode: self.old.file_mode(),
            new_mode: self.new.file_mode().filter(|mode| *mode != self.old.mode),
            old: self.old.content,
            new: self.new.content,
        }
    }
}

/// Merges `steps` into the files as they are now.
///
/// # Errors
///
/// [`WorkspaceError::Conflict`] names each file that has other changes at the same place, or whose
/// path is blocked.
pub(super) fn plan(workspace: &Path, steps: &Steps) -> Result<Vec<Restored>> {
    let mut files = Vec::new();
    let mut conflicts = BTreeSet::new();
    for (&path, steps) in steps {
        let old = match Version::read(&workspace.join(path)) {
            Ok(old) => old,
            // The file has grown so large that checkpoints leave it out.
            Err(error) if error.kind() == ErrorKind::FileTooLarge => continue,
            Err(error) => return Err(failed(format!("cannot read {}: {error}", path.display()))),
        };
        match take_steps(&old, steps)? {
            Some(new) if new == old => {}
            Some(new) => files.push(Restored { path: path.to_owned(), old, new }),
            None => drop(conflicts.insert(path)),
        }
    }
    let removed = files.iter().filter(|file| file.new.is_missing());
    let removed: BTreeSet<_> = removed.map(|file| workspace.join(&file.path)).collect();
    let added = files.iter().filter(|file| file.old.is_missing()).map(|file| &*file.path);
    conflicts.extend(added.filter(|path| is_blocked(workspace, path, &removed)));
    if conflicts.is_empty() {
        return Ok(files);
    }
    Err(WorkspaceError::Conflict(conflicts.iter().map(|path| path.display().to_string()).collect()))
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
