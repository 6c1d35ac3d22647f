//! Finding `old_string` and putting `new_string` in its place, whatever the file's line ends.

use std::borrow::Cow;
use std::ops::Range;

use memchr::memmem::{self, Finder};
use memchr::{memchr, memchr_iter, memrchr};

use super::{MAX_FILE_BYTES, nearest};

const BOM: &[u8] = "\u{feff}".as_bytes();
/// An error names at most this many of the places that match.
const MAX_PLACES_NAMED: usize = 8;

/// What the model asked for.
pub(super) struct Replacement<'a> {
    pub(super) old: &'a str,
    pub(super) new: &'a str,
    pub(super) all: bool,
}

pub(super) struct Replaced {
    pub(super) text: Vec<u8>,
    pub(super) places: usize,
    /// The number of the line on which the first replaced place starts.
    pub(super) line: usize,
}

/// Why a file cannot be changed as the model asked.
#[derive(Debug, thiserror::Error)]
pub(crate) enum EditError {
    #[error("old_string and new_string are the same. Put the text that you want in new_string.")]
    Identical,
    #[error(
        "old_string and new_string differ only in line ends, which edit keeps as they are. \
         Convert them with a command."
    )]
    OnlyLineEnds,
    #[error(
        "It has content, and an empty old_string only makes new files. Put the text to replace in \
         old_string, or set `overwrite` to replace the whole file."
    )]
    HasContent,
    #[error(
        "It is not UTF-8, and the new text has characters beyond ASCII, which would be written as \
         UTF-8. Use only ASCII, or change the file with a command that knows its encoding, such as \
         `iconv`."
    )]
    OtherEncoding,
    #[error("old_string is not in it. {0}")]
    NoMatch(String),
    #[error(
        "old_string matches {count} places (lines {lines}). Add nearby text to single one out, or \
         set replace_all."
    )]
    Several { count: usize, lines: String },
    #[error(
        "old_string matches 2 or more places that overlap, from line {0}. Add nearby text to \
         single one out."
    )]
    Overlapping(usize),
    #[error(
        "A file can have up to {} MiB, before and after the change. Use a command instead.",
        MAX_FILE_BYTES >> 20
    )]
    TooLarge,
}

impl Replacement<'_> {
    pub(super) fn apply(&self, content: &[u8]) -> Result<Replaced, EditError> {
        if self.old.len().max(self.new.len()) > MAX_FILE_BYTES {
            return Err(EditError::TooLarge);
        }
        if self.old.is_empty() {
            if !content.is_empty() && content != BOM {
                return Err(EditError::HasContent);
            }
            let text = [content, self.new.as_bytes()].concat();
            return Ok(Replaced { text, places: 1, line: 1 });
        }
        let old = self.old.replace("\r\n", "\n");
        let new = self.new.replace("\r\n", "\n");
        if old == new {
            return Err(EditError::OnlyLineEnds);
        }
        let file = LfText::new(content);
        let finder = Finder::new(&old);
        let Some(first) = finder.find(&file.text) else {
            return Err(EditError::NoMatch(nearest::describe(&file.text, &old)));
        };
        if !self.all {
            file.check_unique(&finder, first)?;
        }

        let lines = NewLines::new(&old, &new);
        let mut text = Vec::with_capacity(content.len() + new.len());
        let mut copied = 0;
        let mut places = 0;
        let mut line_end = None;
        for start in finder.find_iter(&file.text) {
            let place = start..start + old.len();
            // One search serves all the matches on a line, however long it is.
            if line_end.is_none_or(|end| end < start) {
                let after = memchr(b'\n', &file.text[start..]);
                line_end = Some(after.map_or(file.text.len(), |length| start + length));
            }
            text.extend_from_slice(&content[copied..file.file_position(place.start)]);
            copied = file.file_position(place.end);
            lines.write(&file.line_ends(place, line_end.unwrap_or(start)), &mut text);
            places += 1;
            if text.len() > MAX_FILE_BYTES {
                return Err(EditError::TooLarge);
            }
        }
        text.extend_from_slice(&content[copied..]);
        Ok(Replaced { text, places, line: file.line_of(first) })
    }
}

/// A file with each CRLF turned into LF, which is how the model saw it.
struct LfText<'a> {
    text: Cow<'a, [u8]>,
    /// The positions in `text` of the LFs that lost a CR, in order.
    crlf_positions: Vec<usize>,
    last_line_end: Option<usize>,
}

impl<'a> LfText<'a> {
    fn new(content: &'a [u8]) -> Self {
        let mut text = Vec::new();
        let mut crlf_positions = Vec::new();
        let mut copied = 0;
        for at in memmem::find_iter(content, b"\r\n") {
            text.extend_from_slice(&content[copied..at]);
            crlf_positions.push(text.len());
            copied = at + 1;
        }
        let text = if crlf_positions.is_empty() {
            Cow::Borrowed(content)
        } else {
            text.extend_from_slice(&content[copied..]);
            Cow::Owned(text)
        };
        Self { last_line_end: memrchr(b'\n', &text), text, crlf_positions }
    }

    /// Converts a position in `text` to one in the file. The result never lies between a CR and its
    /// LF.
    fn file_position(&self, at: usize) -> usize {
        at + self.crlf_positions.partition_point(|position| *position < at)
    }

    fn line_of(&self, at: usize) -> usize {
        memchr_iter(b'\n', &self.text[..at]).count() + 1
    }

    /// The line ends in `place`, as the file has them. If `place` holds none, this gives the line
    /// end at `line_end`, or the previous one if the file's last line has no end.
    fn line_ends(&self, place: Range<usize>, line_end: usize) -> Vec<&'static str> {
        let original =
            |at| if self.crlf_positions.binary_search(&at).is_ok() { "\r\n" } else { "\n" };
        let inside = memchr_iter(b'\n', &self.text[place.clone()]);
        let mut ends: Vec<_> = inside.map(|at| original(place.start + at)).collect();
        if ends.is_empty() {
            ends.push(self.last_line_end.map_or("\n", |last| original(last.min(line_end))));
        }
        ends
    }

    fn check_unique(&self, finder: &Finder, first: usize) -> Result<(), EditError> {
        if finder.find(&self.text[first + 1..]).is_none() {
            return Ok(());
        }
        let count = finder.find_iter(&self.text).count();
        if count == 1 {
            return Err(EditError::Overlapping(self.line_of(first)));
        }
        let named = finder.find_iter(&self.text).take(MAX_PLACES_NAMED);
        let mut lines: Vec<_> = named.map(|at| self.line_of(at).to_string()).collect();
        if count > MAX_PLACES_NAMED {
            lines.push("…".to_owned());
        }
        Err(EditError::Several { count, lines: lines.join(", ") })
    }
}

/// The lines of `new_string`. Each gets the line end of the old line that it replaces or joins.
struct NewLines<'a> {
    lines: Vec<&'a str>,
    /// How many of the last line ends belong to lines that `old_string` ends with too.
    shared_ends: usize,
}

impl<'a> NewLines<'a> {
    fn new(old: &str, new: &'a str) -> Self {
        let old: Vec<_> = old.split('\n').collect();
        let lines: Vec<_> = new.split('\n').collect();
        // The last piece of each has no line end.
        let pairs = old.iter().rev().zip(lines.iter().rev()).skip(1);
        let shared_ends = pairs.take_while(|(old, new)| old == new).count();
        Self { lines, shared_ends }
    }

    /// Appends the lines to `text`. `ends` holds the line ends of the replaced text, and is not
    /// empty.
    fn write(&self, ends: &[&str], text: &mut Vec<u8>) {
        let last_unshared = (ends.len() - self.shared_ends).saturating_sub(1);
        for (index, line) in self.lines.iter().enumerate() {
            text.extend_from_slice(line.as_bytes());
            let end = match self.lines.len() - 1 - index {
                0 => "",
                left if left <= self.shared_ends => ends[ends.len() - left],
                _ => ends[index.min(last_unshared)],
            };
            text.extend_from_slice(end.as_bytes());
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn new_lines_follow_their_neighbours() {
        for (before, old, new, after) in [
            ("a\r\nb\r\n", "a\nb", "x\ny\nz", "x\r\ny\r\nz\r\n"),
            ("a\r\nb\n", "a", "a\nx", "a\r\nx\r\nb\n"),
            ("a\r\nb\n", "b", "b\nx", "a\r\nb\nx\n"),
            ("a\r\nb\n", "a\n", "a\nx\n", "a\r\nx\r\nb\n"),
            ("a\r\nb", "b", "b\nx", "a\r\nb\r\nx"),
            ("a", "a", "a\nx", "a\nx"),
            ("a\r\nb\r\n", "\nb", "", "a\r\n"),
            ("a\nb\n", "a\r\nb", "x\r\ny", "x\ny\n"),
            ("a\r\nb\nc\r\n", "a\nb\nc\n", "a\nX\nc\n", "a\r\nX\nc\r\n"),
            ("a\r\nb\nc\r\n", "a\nb\nc\n", "a\nx\nb\nc\n", "a\r\nx\r\nb\nc\r\n"),
            ("a\r\nb\nc\r\n", "a\nb\nc\n", "b\nc\n", "b\nc\r\n"),
            ("k\r\nk\nk k\r\n", "k", "x\ny", "x\r\ny\r\nx\ny\nx\r\ny x\r\ny\r\n"),
        ] {
            let replaced = Replacement { old, new, all: true }.apply(before.as_bytes()).unwrap();
            assert_eq!(String::from_utf8(replaced.text).unwrap(), after, "{before:?} {old:?}");
        }
    }

    /// Any bytes but the `<` that marks the match, with many line ends among them.
    fn surroundings() -> impl Strategy<Value = Vec<u8>> {
        let byte = prop_oneof![Just(b'\r'), Just(b'\n'), any::<u8>()];
        prop::collection::vec(byte.prop_map(|byte| if byte == b'<' { 0xe9 } else { byte }), 0..40)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn bytes_outside_the_match_never_change(
            head in surroundings(),
            matched in "<(a|é| |\n|\r\n){0,8}>(\n|\r\n)?",
            tail in surroundings(),
            new in "(a|b|é| |\n|\r\n){0,8}",
            all: bool,
        ) {
            let content = [&head, matched.as_bytes(), &tail].concat();
            let old = matched.replace("\r\n", "\n");
            let after = Replacement { old: &old, new: &new, all }.apply(&content).unwrap().text;
            let middle = after.strip_prefix(&*head).and_then(|rest| rest.strip_suffix(&*tail));
            let middle = middle.map(|middle| String::from_utf8_lossy(middle).replace("\r\n", "\n"));
            prop_assert_eq!(middle, Some(new.replace("\r\n", "\n")));
        }
    }
}
