//! Changes as a diff for a person to read, in git's format.

use std::io;
use std::path::Path;
use std::time::Duration;

use posse_core::stored::{FileChange, Patch};
use posse_core::text::head;
use similar::{ChangeTag, TextDiff};

use super::history::{Step, Steps};
use super::restore::merge;
use super::version::Version;

const MAX_PATCH_BYTES: usize = 256 << 10;
/// After this time, the diff of one file is still right but may be longer than it need be.
const MAX_DIFF_TIME: Duration = Duration::from_secs(1);

/// The changes that `steps`, which are those of an undo, would take back.
pub(super) fn of_steps(steps: &Steps) -> io::Result<Patch> {
    let mut patch = Patch { is_whole: true, ..Patch::default() };
    for (path, steps) in steps {
        let mut total: Option<FileChange> = None;
        for [before, after] in net_changes(steps)? {
            let mut file = describe(path, &before, &after, &mut patch);
            if let Some(earlier) = total {
                file.added = file.added.zip(earlier.added).map(|(one, other)| one + other);
                file.removed = file.removed.zip(earlier.removed).map(|(one, other)| one + other);
            }
            total = Some(file);
        }
        patch.files.extend(total);
    }
    if patch.text.len() > MAX_PATCH_BYTES {
        patch.text = head(&patch.text, MAX_PATCH_BYTES).to_owned();
        patch.is_whole = false;
    }
    Ok(patch)
}

/// Counts the lines that differ.
pub(super) fn count(path: &Path, before: &Version, after: &Version) -> FileChange {
    describe(path, before, after, &mut Patch::default())
}

/// The versions before and after, oldest first, with the user's edits on both sides. There is more
/// than one pair only if the user changed lines that the task had written.
fn net_changes(steps: &[Step]) -> io::Result<Vec<[Version; 2]>> {
    let mut pairs: Vec<[Version; 2]> = Vec::new();
    for step in steps {
        let after = step.from.load()?;
        let before = step.to.load()?;
        if let Some([later_before, _]) = pairs.last_mut()
            && let Some(joined) = merge(&after, later_before, &before)
        {
            *later_before = joined;
        } else {
            pairs.push([before, after]);
        }
    }
    pairs.retain(|[before, after]| before != after);
    pairs.reverse();
    Ok(pairs)
}

/// Adds the diff of one file to the text of `patch`, and returns its counts.
fn describe(path: &Path, before: &Version, after: &Version, patch: &mut Patch) -> FileChange {
    let mut file = FileChange { path: path.display().to_string(), added: None, removed: None };
    let [old_name, new_name] = ["a", "b"].map(|side| quoted(format!("{side}/{}", file.path)));
    let mut text = format!("diff --git {old_name} {new_name}\n{}", mode_lines(before, after));
    let old_name = if before.is_missing() { "/dev/null" } else { &old_name };
    let new_name = if after.is_missing() { "/dev/null" } else { &new_name };
    if before.bytes().contains(&0) || after.bytes().contains(&0) {
        text += &format!("Binary files {old_name} and {new_name} differ\n");
        patch.is_whole = false;
    } else {
        let diff =
            TextDiff::configure().timeout(MAX_DIFF_TIME).diff_lines(before.bytes(), after.bytes());
        let lines =
            |tag| diff.iter_all_changes().filter(|change| change.tag() == tag).count() as u64;
        file.added = Some(lines(ChangeTag::Insert));
        file.removed = Some(lines(ChangeTag::Delete));
        text += &diff.unified_diff().header(old_name, new_name).to_string();
        patch.is_whole &= [before, after].iter().all(|side| str::from_utf8(side.bytes()).is_ok());
    }
    if patch.text.len() <= MAX_PATCH_BYTES {
        patch.text += &text;
    }
    file
}

fn mode_lines(before: &Version, after: &Version) -> String {
    if before.is_missing() {
        format!("new file mode {:o}\n", after.mode)
    } else if after.is_missing() {
        format!("deleted file mode {:o}\n", before.mode)
    } else if before.mode != after.mode {
        format!("old mode {:o}\nnew mode {:o}\n", before.mode, after.mode)
    } else {
        String::new()
    }
}

/// Quotes a name that would break the lines of the diff.
fn quoted(name: String) -> String {
    if name.contains(char::is_control) { format!("{name:?}") } else { name }
}
