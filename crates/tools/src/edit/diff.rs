//! The unified diff that the gate is shown.

use std::fmt::Write;
use std::ops::Range;
use std::time::{Duration, Instant};

use memchr::memchr_iter;
use similar::{Algorithm, ChangeTag};

const CONTEXT_LINES: usize = 3;
const MAX_DIFF_BYTES: usize = 100_000;
const MAX_LINE_BYTES: usize = 10_000;
/// The search for the shortest diff stops after this long. The diff is then still correct.
const TIME_LIMIT: Duration = Duration::from_millis(250);

/// The change to the file called `name`. `before` is `None` for a new file.
pub(crate) fn unified(name: &str, before: Option<&[u8]>, after: &[u8]) -> String {
    let mut diff = match before {
        Some(_) => format!("--- a/{name}\n+++ b/{name}\n"),
        None => format!("--- /dev/null\n+++ b/{name}\n"),
    };
    let before = before.unwrap_or_default();
    let (head, tail) = unchanged_ends(before, after);
    let skipped = memchr_iter(b'\n', &before[..head]).count();
    let old: Vec<_> = lines(&before[head..before.len() - tail]).collect();
    let new: Vec<_> = lines(&after[head..after.len() - tail]).collect();
    let deadline = Some(Instant::now() + TIME_LIMIT);
    let steps = similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline);

    let mut unshown_old = 0;
    let mut unshown_new = 0;
    for hunk in similar::group_diff_ops(steps, CONTEXT_LINES) {
        let (Some(first), Some(last)) = (hunk.first(), hunk.last()) else { continue };
        if diff.len() < MAX_DIFF_BYTES {
            let old = hunk_range(first.old_range().start..last.old_range().end, skipped);
            let new = hunk_range(first.new_range().start..last.new_range().end, skipped);
            let _ = writeln!(diff, "@@ -{old} +{new} @@");
        }
        for change in hunk.iter().flat_map(|step| step.iter_changes(&old, &new)) {
            if diff.len() < MAX_DIFF_BYTES {
                write_line(&mut diff, change.tag(), change.value());
            } else {
                unshown_old += usize::from(change.tag() == ChangeTag::Delete);
                unshown_new += usize::from(change.tag() == ChangeTag::Insert);
            }
        }
    }
    if unshown_old + unshown_new > 0 {
        let _ = writeln!(diff, "[Not shown: {unshown_old} removed and {unshown_new} added lines.]");
    }
    diff
}

fn lines(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    text.split_inclusive(|byte| *byte == b'\n')
}

/// How many bytes at the start and at the end are too far from any change to be shown.
fn unchanged_ends(before: &[u8], after: &[u8]) -> (usize, usize) {
    let same = |(old, new): (&[u8], &[u8])| (old == new).then_some(old.len());
    let head: usize = lines(before).zip(lines(after)).map_while(same).sum();
    let from_end = lines(&before[head..]).rev().zip(lines(&after[head..]).rev());
    let tail: usize = from_end.map_while(same).sum();
    let above: usize = lines(&before[..head]).rev().take(CONTEXT_LINES).map(<[u8]>::len).sum();
    let below = lines(&before[before.len() - tail..]).take(CONTEXT_LINES).map(<[u8]>::len);
    (head - above, tail - below.sum::<usize>())
}

fn hunk_range(lines: Range<usize>, skipped: usize) -> String {
    // An empty range is named by the line before it.
    format!("{},{}", skipped + lines.start + usize::from(!lines.is_empty()), lines.len())
}

fn write_line(diff: &mut String, tag: ChangeTag, line: &[u8]) {
    let text = String::from_utf8_lossy(line.strip_suffix(b"\n").unwrap_or(line));
    let shown = posse_core::text::head(&text, MAX_LINE_BYTES);
    let _ = match text.len() - shown.len() {
        0 => writeln!(diff, "{tag}{shown}"),
        more => writeln!(diff, "{tag}{shown}… [{more} more bytes in this line]"),
    };
    if !line.ends_with(b"\n") {
        diff.push_str("\\ No newline at end of file\n");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hunks_have_context_and_the_files_line_numbers() {
        let before: String = (1..=30).map(|number| format!("{number}\n")).collect();
        let after = before.replace("\n10\n", "\nten\nTEN\n").replace("30\n", "30");
        assert_eq!(
            unified("f", Some(before.as_bytes()), after.as_bytes()),
            "--- a/f\n+++ b/f\n@@ -7,7 +7,8 @@\n 7\n 8\n 9\n-10\n+ten\n+TEN\n 11\n 12\n 13\n\
             @@ -27,4 +28,4 @@\n 27\n 28\n 29\n-30\n+30\n\\ No newline at end of file\n"
        );
    }

    #[test]
    fn a_new_file_comes_from_nothing() {
        assert_eq!(unified("f", None, b"a\n"), "--- /dev/null\n+++ b/f\n@@ -0,0 +1,1 @@\n+a\n");
    }

    #[test]
    fn a_large_change_is_cut_and_says_so() {
        let diff = unified("f", None, "123456789\n".repeat(20_000).as_bytes());
        let unshown = 20_000 - diff.matches("+123456789\n").count();
        assert!(diff.len() < MAX_DIFF_BYTES + 100);
        assert!(diff.ends_with(&format!("[Not shown: 0 removed and {unshown} added lines.]\n")));

        let diff = unified("f", None, "é".repeat(500_000).as_bytes());
        assert!(diff.contains("é… [990000 more bytes in this line]\n"));
    }
}
