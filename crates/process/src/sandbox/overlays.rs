//! Choosing the folders that get an overlay.

use std::path::{Path, PathBuf};

use super::rules::{Overlay, Rules};

/// The overlays that one sandbox asks for, in the order in which they are mounted.
pub(super) struct Overlays<'a> {
    rules: &'a Rules,
    pub chosen: Vec<Overlay>,
}

impl<'a> Overlays<'a> {
    pub fn new(rules: &'a Rules) -> Self {
        Self { rules, chosen: Vec::new() }
    }

    /// Adds an overlay on `folder`, unless the overlay would expose a hidden file, or catch a write
    /// that must reach the real disk.
    pub fn add(&mut self, folder: &Path, layer: Option<PathBuf>) {
        let overlaps = |other: &Path| other.starts_with(folder) || folder.starts_with(other);
        let Rules { writable, .. } = self.rules;
        // A writable path that exists is mounted over the overlay again, so its writes are real. A
        // missing path cannot be mounted.
        let is_missing = |path: &Path| !path.exists();
        // If the repository is larger than the workspace, git would record changes to files above
        // the workspace that exist only in the overlay.
        let is_git_of_larger_checkout = |path: &Path| {
            path.ends_with(".git") && !writable.iter().any(|top| Some(&**top) == path.parent())
        };
        let would_swallow = |path: &Path| {
            path.starts_with(folder) && (is_missing(path) || is_git_of_larger_checkout(path))
        };
        let is_unfit = !folder.is_dir()
            || self.rules.unreadable().any(|path| overlaps(path))
            || writable.iter().any(|path| folder.starts_with(path) || would_swallow(path))
            || self.chosen.iter().any(|other| overlaps(other.folder.as_ref()))
            || layer.as_ref().is_some_and(|layer| layer.starts_with(folder));
        if !is_unfit {
            self.chosen.push(Overlay { folder: folder.into(), layer: layer.map(Into::into) });
        }
    }

    /// Adds an overlay on `/tmp`, which many tests name directly, unless the home folder is there.
    pub fn add_tmp(&mut self) {
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        if !home.is_some_and(|home| home.starts_with("/tmp")) {
            self.add(Path::new("/tmp"), None);
        }
    }
}
