//! Splits a merge's diff by file, so that a guard can read what each file gains.

use std::collections::HashMap;
use std::path::Path;

/// The lines that one file loses and gains.
#[derive(Clone, Default)]
pub(super) struct Lines {
    pub removed: String,
    pub added: String,
}

/// The changes of a diff, by each file's path in the repository.
pub(super) struct MergedFiles<'a>(HashMap<&'a str, Lines>);

impl<'a> MergedFiles<'a> {
    pub fn of(diff: &'a str) -> Self {
        let mut files = HashMap::<&str, Lines>::new();
        let mut name = "";
        let mut is_in_hunk = false;
        for line in diff.lines() {
            if line.starts_with("diff --git ") {
                name = line.rsplit_once(" b/").map_or("", |(_, name)| name);
                is_in_hunk = false;
            } else if !is_in_hunk {
                is_in_hunk = line.starts_with("@@");
            } else if let Some(added) = line.strip_prefix('+') {
                files.entry(name).or_default().added.extend([added, "\n"]);
            } else if let Some(removed) = line.strip_prefix('-') {
                files.entry(name).or_default().removed.extend([removed, "\n"]);
            }
        }
        Self(files)
    }

    /// The lines of the file at the absolute `path`. A binary file has none.
    pub fn lines_of(&self, path: &Path) -> Lines {
        let path = path.to_string_lossy();
        let mut endings = path.match_indices('/').map(|(slash, _)| &path[slash + 1..]);
        endings.find_map(|ending| self.0.get(ending)).cloned().unwrap_or_default()
    }
}
