//! What an agent has changed, added up from the notes in its journal.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::stored::{Direction, FileChange, Note, Patch};

/// One agent's patches, oldest first.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    patches: Vec<Arc<Patch>>,
    /// How many of the first patches the user has taken back out of the workspace.
    reverted: usize,
}

impl Changes {
    /// Takes in the agent's next note.
    pub fn add(&mut self, note: &Note) {
        match note {
            Note::Edited { diff, .. } => self.patches.push(Arc::new(Patch::of_diff(diff))),
            Note::Worked { patch, replaces_last } => {
                // The patch of a worktree has all of the edits that were made in it.
                self.patches.retain(|earlier| earlier.commits.is_some());
                if *replaces_last && self.patches.len() > self.reverted {
                    self.patches.pop();
                }
                if !patch.files.is_empty() {
                    self.patches.push(patch.clone());
                }
            }
            Note::Reverted => self.reverted = self.patches.len(),
            _ => {}
        }
    }

    /// The patches that have not been reverted.
    pub fn current(&self) -> &[Arc<Patch>] {
        self.patches.get(self.reverted..).unwrap_or_default()
    }

    /// The patches that have been reverted.
    pub fn reverted(&self) -> &[Arc<Patch>] {
        &self.patches[..self.reverted.min(self.patches.len())]
    }
}

/// Each file that `patches` change, once, with the sums of its lines.
pub fn files_of<'a>(patches: impl IntoIterator<Item = &'a Arc<Patch>>) -> Vec<FileChange> {
    let mut by_path = BTreeMap::<&str, FileChange>::new();
    let sum = |one: Option<u64>, other: Option<u64>| Some(one? + other?);
    for file in patches.into_iter().flat_map(|patch| &patch.files) {
        by_path
            .entry(&file.path)
            .and_modify(|total| {
                total.added = sum(total.added, file.added);
                total.removed = sum(total.removed, file.removed);
            })
            .or_insert_with(|| file.clone());
    }
    by_path.into_values().collect()
}

/// The texts of `patches`, one after another.
pub fn text_of<'a>(patches: impl IntoIterator<Item = &'a Arc<Patch>>) -> String {
    let mut text = String::new();
    for patch in patches {
        text += &patch.text;
        if !text.ends_with('\n') {
            text.push('\n');
        }
    }
    text
}

/// Such as `2 files +10 -3`, or `no change`.
pub fn describe(files: &[FileChange]) -> String {
    if files.is_empty() {
        return "no change".to_owned();
    }
    let added: u64 = files.iter().filter_map(|file| file.added).sum();
    let removed: u64 = files.iter().filter_map(|file| file.removed).sum();
    format!("{} +{added} -{removed}", crate::text::counted(files.len(), "file"))
}

/// What an undo or a redo has done.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct RestoreReport {
    /// The files that it has changed.
    pub files: Vec<FileChange>,
    /// The files that it has left as they are, because they collide or have grown too large.
    pub left: Vec<String>,
    /// Whether git's `HEAD` is no longer where it was before the undone changes.
    pub has_head_moved: bool,
    /// The [first words](first_words) of the task's prompt, if it was about one task that has one.
    pub prompt: Option<String>,
}

impl RestoreReport {
    /// The text for the user: a line of counts, a line for each of the first files, and warnings.
    pub fn tell(&self, direction: Direction) -> String {
        const MOST_LISTED: usize = 20;
        let verb = match direction {
            Direction::Undo => "Undone",
            Direction::Redo => "Redone",
        };
        let task = self.prompt.as_ref().map(|words| format!(", of the task \"{words}\""));
        let mut told = format!("{verb}: {}{}.", describe(&self.files), task.unwrap_or_default());
        for file in self.files.iter().take(MOST_LISTED) {
            told += &format!("\n  {}", crate::text::one_line(&file.path, 200));
        }
        if self.files.len() > MOST_LISTED {
            told += &format!("\n  and {} more", self.files.len() - MOST_LISTED);
        }
        if !self.left.is_empty() {
            told += &format!("\nLeft unchanged: {}.", listed(&self.left));
        }
        if self.has_head_moved {
            told += "\ngit's HEAD has moved since the task began, and stays where it is. \
                Look at `git status` before you commit.";
        }
        told
    }
}

/// Enough of a prompt for the user to know its task.
pub fn first_words(prompt: &str) -> String {
    let written = crate::tags::without_attachments(prompt).trim_start();
    crate::text::one_line(written.lines().next().unwrap_or_default(), 50)
}

/// `paths` in one line of a bounded length.
pub fn listed(paths: &[String]) -> String {
    crate::text::one_line(&paths.join(", "), 2000)
}

impl Patch {
    /// Counts the lines of a diff that the gate was shown. Such a diff says where it was cut.
    pub fn of_diff(diff: &str) -> Self {
        let mut files = Vec::<FileChange>::new();
        // Bytes that are not UTF-8 are lost in such a diff.
        let mut is_whole = !diff.contains(" more bytes in this line]")
            && !diff.contains(char::REPLACEMENT_CHARACTER);
        let mut old_path = "";
        // Inside a hunk, a line that looks like a header is a changed line.
        let mut lines_left = (0_u64, 0_u64);
        for line in diff.lines() {
            let (added, removed) = match line.bytes().next() {
                Some(b'[') => {
                    is_whole = false;
                    let mut numbers = line.split(' ').filter_map(|word| word.parse().ok());
                    let removed = numbers.next().unwrap_or(0);
                    (numbers.next().unwrap_or(0), removed)
                }
                Some(b'\\') => continue,
                _ if lines_left == (0, 0) => {
                    if let Some(path) = line.strip_prefix("--- ") {
                        old_path = path;
                    } else if let Some(path) = line.strip_prefix("+++ ") {
                        let path = if path == "/dev/null" { old_path } else { path };
                        let path = path.split_once('/').map_or(path, |(_, rest)| rest);
                        let path = path.trim_end_matches(['\t', '"']).to_owned();
                        files.push(FileChange { path, added: Some(0), removed: Some(0) });
                    } else if line.starts_with("@@ ") {
                        lines_left = hunk_lengths(line).unwrap_or_default();
                    } else if line.starts_with("Binary files ") {
                        is_whole = false;
                    }
                    continue;
                }
                first => {
                    lines_left.0 = lines_left.0.saturating_sub(u64::from(first != Some(b'+')));
                    lines_left.1 = lines_left.1.saturating_sub(u64::from(first != Some(b'-')));
                    (u64::from(first == Some(b'+')), u64::from(first == Some(b'-')))
                }
            };
            if let Some(file) = files.last_mut() {
                file.added = file.added.map(|count| count.saturating_add(added));
                file.removed = file.removed.map(|count| count.saturating_add(removed));
            }
        }
        Self { files, text: diff.to_owned(), is_whole, commits: None }
    }
}

/// The numbers of old and new lines in a header such as `@@ -3,7 +3 @@`.
fn hunk_lengths(header: &str) -> Option<(u64, u64)> {
    let length = |range: &str| range.split_once(',').map_or(Some(1), |(_, n)| n.parse().ok());
    let mut ranges = header.split(' ').skip(1);
    Some((length(ranges.next()?)?, length(ranges.next()?)?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stored::Commits;

    fn counts(patch: &Patch) -> Vec<String> {
        let files = patch.files.iter().map(std::slice::from_ref);
        files.map(|file| format!("{} {}", file[0].path, describe(file))).collect()
    }

    #[test]
    fn changed_lines_that_look_like_headers_are_counted_as_lines() {
        let diff = "--- a/q.sql\n+++ b/q.sql\n@@ -1,2 +1,2 @@\n--- a comment\n+++ more\n same\n\
            diff --git a/old b/old\n--- a/old\n+++ /dev/null\n@@ -1 +0,0 @@\n-gone\n\\ No newline\n";
        let patch = Patch::of_diff(diff);
        assert_eq!(counts(&patch), ["q.sql 1 file +1 -1", "old 1 file +0 -1"]);
        assert!(patch.is_whole);
    }

    #[test]
    fn lines_that_a_diff_leaves_out_are_counted_too() {
        let diff = "--- /dev/null\n+++ b/big\n@@ -0,0 +1,9 @@\n+one\n\
            [Not shown: 0 removed and 8 added lines.]\n";
        let patch = Patch::of_diff(diff);
        assert_eq!((counts(&patch), patch.is_whole), (vec!["big 1 file +9 -0".into()], false));
    }

    #[test]
    fn a_worktrees_patch_takes_the_place_of_its_edits_and_of_unmerged_work() {
        let diff = |name: &str| format!("--- a/{name}\n+++ b/{name}\n@@ -1 +1 @@\n-a\n+b\n");
        let worked = |name, replaces_last| {
            let commits = Some(Commits { base: String::new(), tip: String::new() });
            let patch = Arc::new(Patch { commits, ..Patch::of_diff(&diff(name)) });
            Note::Worked { patch, replaces_last }
        };
        let mut changes = Changes::default();
        let mut paths_after = |note| {
            changes.add(&note);
            files_of(changes.current()).into_iter().map(|file| file.path).collect::<Vec<_>>()
        };
        assert_eq!(paths_after(Note::Edited { call: "1".into(), diff: diff("e") }), ["e"]);
        assert_eq!(paths_after(worked("a", false)), ["a"]);
        assert_eq!(paths_after(worked("b", false)), ["a", "b"]);
        assert_eq!(paths_after(worked("c", true)), ["a", "c"]);
        assert_eq!(paths_after(Note::Reverted), [""; 0]);
        assert_eq!(paths_after(worked("d", true)), ["d"]);
    }
}
