//! Telling without git that it would add a new file, in the plain cases.
//!
//! The rules of checkpoints do not serve here. They always give an answer, and skip what they cannot
//! read. This must leave every doubt to git, or an ignored file would travel.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use ignore::gitignore::GitignoreBuilder;

use super::listing::{Listing, MAX_SMALL_BYTES, read_small};

/// Whether git would surely add `path` as it is. `false` only means that git must be asked.
///
/// This knows only the worktree's own rules and the file `excludes`, which are all that a worker has.
pub(super) fn is_surely_added(top: &Path, earlier: &Listing, excludes: &Path, path: &Path) -> bool {
    // A folder with no shared file may be a submodule.
    let mut shared = earlier.files.iter().filter(|(_, entry)| entry.is_shared);
    if !shared.any(|(other, _)| other.parent() == path.parent()) {
        return false;
    }
    let file = top.join(path);
    let mut folders = path.ancestors().skip(1).map(|folder| top.join(folder));
    let has_no_rule = |folder: PathBuf| {
        read_rules(&folder.join(".gitattributes")).is_some_and(|rules| !rules.contains("filter"))
            && may_ignore(&folder.join(".gitignore"), &folder, &file) == Some(false)
    };
    may_ignore(excludes, top, &file) == Some(false) && folders.all(has_no_rule)
}

/// Whether a pattern in `rules` matches `file`. Exceptions and letter case are left to git.
fn may_ignore(rules: &Path, folder: &Path, file: &Path) -> Option<bool> {
    let mut patterns = GitignoreBuilder::new(folder);
    patterns.case_insensitive(true).ok()?;
    let rules = read_rules(rules)?;
    for line in rules.trim_start_matches('\u{feff}').lines().filter(|line| !line.starts_with('!')) {
        // git has classes such as `[[:digit:]]`, which this matcher reads in another way.
        if line.contains("[:") {
            return None;
        }
        patterns.add_line(None, line).ok()?;
    }
    let inside = file.strip_prefix(folder).ok()?;
    Some(patterns.build().ok()?.matched_path_or_any_parents(inside, false).is_ignore())
}

/// A file that is not there has no rules.
fn read_rules(file: &Path) -> Option<String> {
    match read_small(file) {
        Ok(rules) if rules.len() as u64 <= MAX_SMALL_BYTES => String::from_utf8(rules).ok(),
        Err(error) if error.kind() == ErrorKind::NotFound => Some(String::new()),
        _ => None,
    }
}
