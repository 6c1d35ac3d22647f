//! Three-way merges of one file, for undo, and for a save that comes in the last moments before
//! the file is replaced.

use similar::{MergeResolution, TextMerge};

use crate::content::Content;

/// Applies the change from `base` to `changed` to `current`. Returns `None` if `current` has a
/// different change at the same place.
pub(crate) fn combine(base: &Content, current: &Content, changed: &Content) -> Option<Content> {
    merge(base, current, changed, |_, _| None)
}

/// Like [`combine`], but a conflict keeps the lines of both sides. Returns `None` if there is a
/// conflict and one of the three versions is not text.
pub(super) fn keep_both(base: &Content, current: &Content, changed: &Content) -> Option<Content> {
    merge(base, current, changed, |current, changed| {
        let shared = current.iter().zip(changed).take_while(|(one, other)| one == other).count();
        let mut both = changed.concat();
        if shared < current.len() && both.last().is_some_and(|last| *last != b'\n') {
            both.push(b'\n');
        }
        both.extend(current[shared..].concat());
        Some(both)
    })
}

/// `resolve` gets the lines of `current` and of `changed` for each conflict, and returns the bytes
/// to use there, or `None` to give up.
fn merge(
    base: &Content,
    current: &Content,
    changed: &Content,
    resolve: impl Fn(&[&[u8]], &[&[u8]]) -> Option<Vec<u8>>,
) -> Option<Content> {
    if current == base || current == changed {
        return Some(changed.clone());
    }
    if changed == base {
        return Some(current.clone());
    }
    let (base, current, changed) = (text(base)?, text(current)?, text(changed)?);
    // Text that a program has appended stays at the end, even if the change also adds lines there.
    if let Some(appended) = current.strip_prefix(base)
        && base.ends_with(b"\n")
        && changed.ends_with(b"\n")
    {
        return Some(Content::File([changed, appended].concat().into()));
    }

    let merge = TextMerge::from_lines(base, current, changed);
    let mut merged = Vec::new();
    for region in merge.regions() {
        let ours: Vec<_> = region.ours_range().filter_map(|line| merge.ours_line(line)).collect();
        let theirs: Vec<_> =
            region.theirs_range().filter_map(|line| merge.theirs_line(line)).collect();
        merged.extend(match region.resolution() {
            MergeResolution::Conflict => resolve(&ours, &theirs)?,
            MergeResolution::Theirs => theirs.concat(),
            _ => ours.concat(),
        });
    }
    Some(Content::File(merged.into()))
}

fn text(content: &Content) -> Option<&[u8]> {
    match content {
        Content::File(bytes) if !bytes.contains(&0) => Some(bytes),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(text: &str) -> Content {
        Content::File(text.as_bytes().into())
    }

    #[test]
    fn changes_at_different_places_and_appended_lines_are_combined() {
        for (current, changed, expected) in [
            ("A\nb\nc\n", "a\nb\nC\n", "A\nb\nC\n"),
            ("a\nb\nc\nuser\n", "a\nb\nc\nitem\n", "a\nb\nc\nitem\nuser\n"),
            ("a\r\nb\nc\n", "a\nb\nC", "a\r\nb\nC"),
        ] {
            let combined = combine(&file("a\nb\nc\n"), &file(current), &file(changed));
            assert_eq!(combined, Some(file(expected)));
        }
    }

    #[test]
    fn changes_at_one_place_are_refused_or_both_kept_once() {
        let [base, current, changed] = ["a\nb\n", "a\none\ntwo\n", "a\none\nother"].map(file);
        assert_eq!(combine(&base, &current, &changed), None);
        assert_eq!(keep_both(&base, &current, &changed), Some(file("a\none\nother\ntwo\n")));
        assert_eq!(keep_both(&base, &file("\0"), &changed), None);
        assert_eq!(keep_both(&base, &Content::Missing, &changed), None);
    }
}
