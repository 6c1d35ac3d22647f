//! Splits a merge's diff by file, so that a guard can read what each file gains.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use posse_workspace::name_in_header;

/// The lines that one file loses and gains.
#[derive(Clone, Default)]
pub(super) struct Lines {
    pub removed: String,
    pub added: String,
}

/// The changes of a diff, by each file's absolute path.
pub(super) struct MergedFiles(HashMap<PathBuf, Lines>);

impl MergedFiles {
    /// `paths` are the absolute paths of all the files that the merge changes.
    pub fn of(diff: &str, paths: &[PathBuf]) -> Self {
        let files = lines_by_name(diff);
        let paths: Vec<_> = paths.iter().map(|path| as_text(path)).collect();
        let top = top_of(&files, &paths);
        Self(files.into_iter().map(|(name, lines)| (top.join(name), lines)).collect())
    }

    /// The lines of the file at the absolute `path`. A binary file has none.
    pub fn lines_of(&self, path: &Path) -> Lines {
        self.0.get(&as_text(path)).cloned().unwrap_or_default()
    }
}

/// A diff is text, so its names have lost the bytes that are not UTF-8.
fn as_text(path: &Path) -> PathBuf {
    path.to_string_lossy().into_owned().into()
}

/// The lines of each file, by its path in the repository.
fn lines_by_name(diff: &str) -> HashMap<PathBuf, Lines> {
    let mut files = HashMap::<PathBuf, Lines>::new();
    let mut name = PathBuf::new();
    let mut is_in_hunk = false;
    for line in diff.lines() {
        if line.starts_with("diff --git ") {
            is_in_hunk = false;
        } else if !is_in_hunk {
            is_in_hunk = line.starts_with("@@");
            // The new name comes second, and wins unless it is `/dev/null`.
            if let Some(printed) = line.strip_prefix("--- ").or(line.strip_prefix("+++ "))
                && let Some(("a" | "b", inside)) = name_in_header(printed).split_once('/')
            {
                name = inside.into();
            }
        } else if let Some(added) = line.strip_prefix('+') {
            files.entry(name.clone()).or_default().added.extend([added, "\n"]);
        } else if let Some(removed) = line.strip_prefix('-') {
            files.entry(name.clone()).or_default().removed.extend([removed, "\n"]);
        }
    }
    files
}

/// Finds the top of the checkout, which is the folder that turns the most names into `paths`.
/// One name cannot tell: in the checkout `/app`, both `x` and `app/x` are endings of `/app/x`.
fn top_of<'a>(files: &HashMap<PathBuf, Lines>, paths: &'a [PathBuf]) -> &'a Path {
    let matches = |top: &&Path| {
        let names = paths.iter().filter_map(|path| path.strip_prefix(top).ok());
        names.filter(|name| files.contains_key(*name)).count()
    };
    let mut candidates: Vec<_> = paths.iter().take(1).flat_map(|path| path.ancestors()).collect();
    // Of equals, the last one wins, and that must be the innermost.
    candidates.reverse();
    candidates.into_iter().max_by_key(matches).unwrap_or(Path::new("/"))
}
