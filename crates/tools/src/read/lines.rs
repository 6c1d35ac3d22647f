//! Numbering a file's lines, in memory that does not grow with the file or with a line.

use std::borrow::Cow;
use std::fmt::Write;
use std::io::Read;

use encoding_rs_io::DecodeReaderBytesBuilder;
use memchr::memchr;
use posse_core::text::starts_character;
use posse_core::{CancellationToken, ToolError};

use super::page::{Page, Total, Unit};
use crate::files::{Target, interrupted};

const MAX_LINE_BYTES: usize = 2000;
/// The limit for a line that is read from a later column. It is higher, because the caller asked
/// for that very line.
const MAX_CONTINUED_BYTES: usize = 16_000;
/// A file is binary if a NUL is among this many bytes at its start.
const SNIFF_BYTES: usize = 8192;
/// Lines are counted for this many bytes after the page. Beyond that the total is a lower bound.
const COUNT_BYTES: usize = 4 << 20;

/// A page of numbered lines. The first line is shown from its byte `column` on, which counts from
/// 1.
pub(super) fn read(
    target: &Target,
    file: impl Read,
    page: Page,
    column: Option<usize>,
    cancel: &CancellationToken,
) -> Result<String, ToolError> {
    let failed = |error| target.failed("read", error);
    let mut text = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build_with_buffer(file, [0; 1024])
        .map_err(failed)?;
    let mut lines = Lines::new(page, column);
    let mut buffer = [0; SNIFF_BYTES];
    let mut to_sniff = SNIFF_BYTES;
    let mut past_page = 0;
    loop {
        if cancel.is_cancelled() {
            return Err(interrupted());
        }
        let length = text.read(&mut buffer).map_err(failed)?;
        let chunk = &buffer[..length];
        if chunk.is_empty() {
            return lines.finish(target, Total::Exactly);
        }
        if memchr(0, &chunk[..length.min(to_sniff)]).is_some() {
            return Err(ToolError::new(format!(
                "{target} is a binary file, not text. Inspect it with a command such as `file`."
            )));
        }
        to_sniff = to_sniff.saturating_sub(length);
        if lines.page.is_full() {
            past_page += length;
        }
        lines.page.reserve(length);
        lines.feed(chunk);
        if past_page > COUNT_BYTES {
            return lines.finish(target, Total::AtLeast);
        }
    }
}

/// Splits a stream into lines, and puts those that are wanted on a page.
struct Lines {
    page: Page,
    finished_lines: usize,
    /// The start of the current line. It holds one byte more than is shown, to tell where a
    /// character ends.
    start: Vec<u8>,
    /// The length of the current line so far, in bytes.
    length: usize,
    /// How many bytes of the page's first line are left out. It is 0 once that line has ended.
    skipped: usize,
    /// The number of the first line that was cut, and the column at which it goes on.
    first_cut: Option<(usize, usize)>,
    last_byte: u8,
    saw_invalid_utf8: bool,
}

impl Lines {
    fn new(page: Page, column: Option<usize>) -> Self {
        Self {
            page,
            finished_lines: 0,
            start: Vec::new(),
            length: 0,
            skipped: column.unwrap_or(1).saturating_sub(1),
            first_cut: None,
            last_byte: 0,
            saw_invalid_utf8: false,
        }
    }

    fn max_shown_bytes(&self) -> usize {
        if self.skipped > 0 { MAX_CONTINUED_BYTES } else { MAX_LINE_BYTES }
    }

    fn wants_line(&self) -> bool {
        self.finished_lines >= self.page.rows_before() && !self.page.is_full()
    }

    fn feed(&mut self, mut chunk: &[u8]) {
        while let Some(end) = memchr(b'\n', chunk) {
            self.extend_line(&chunk[..end]);
            self.end_line();
            chunk = &chunk[end + 1..];
        }
        self.extend_line(chunk);
    }

    fn extend_line(&mut self, part: &[u8]) {
        let Some(&last_byte) = part.last() else { return };
        self.last_byte = last_byte;
        if self.wants_line() {
            let part = part.get(self.skipped.saturating_sub(self.length)..).unwrap_or_default();
            let room = self.max_shown_bytes() + 1 - self.start.len();
            self.start.extend_from_slice(&part[..part.len().min(room)]);
        }
        self.length += part.len();
    }

    fn end_line(&mut self) {
        if self.wants_line() {
            self.show_line();
            self.skipped = 0;
        }
        self.start.clear();
        self.finished_lines += 1;
        self.length = 0;
        self.last_byte = 0;
    }

    fn show_line(&mut self) {
        let whole = self.length - usize::from(self.last_byte == b'\r');
        let length = whole.saturating_sub(self.skipped);
        let max_bytes = self.max_shown_bytes();
        let kept = if length > max_bytes { cut(&self.start, max_bytes) } else { length };
        // A column that the model has chosen itself may lie inside a character.
        let split = self.start[..kept].iter().take(self.skipped.min(3));
        let split = split.take_while(|byte| !starts_character(**byte)).count();
        let bytes = &self.start[split..kept];
        // The strict check is several times as fast as the lossy one.
        let line = str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::from);
        self.saw_invalid_utf8 |= matches!(line, Cow::Owned(_));
        let number = self.finished_lines + 1;
        let has_fitted = self.page.push(|text| {
            text.push_str(itoa::Buffer::new().format(number));
            text.push('\t');
            if self.skipped > 0 {
                let _ = write!(text, "[{} earlier bytes in this line] …", self.skipped.min(whole));
            }
            text.push_str(&line);
            if kept < length {
                let _ = write!(text, "… [{} more bytes in this line]", length - kept);
            }
        });
        if has_fitted && kept < length {
            self.first_cut.get_or_insert((number, self.skipped + kept + 1));
        }
    }

    fn finish(mut self, target: &Target, total: fn(usize) -> Total) -> Result<String, ToolError> {
        if self.length > 0 {
            self.end_line();
        }
        let mut text = self.page.finish(
            target,
            &Unit { singular: "line", plural: "lines" },
            total(self.finished_lines),
        )?;
        if let Some((line, column)) = self.first_cut {
            let _ = write!(text, "\n[Line {line} goes on with offset {line} and column {column}.]");
        }
        if self.saw_invalid_utf8 {
            text.push_str("\n[\u{fffd} stands for bytes that are not UTF-8.]");
        }
        Ok(text)
    }
}

/// Where to cut an overlong line, so that no character is split.
fn cut(line: &[u8], max_bytes: usize) -> usize {
    (max_bytes - 3..=max_bytes).rfind(|at| starts_character(line[*at])).unwrap_or(max_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_does_not_grow_with_a_line() {
        let mut lines = Lines::new(Page::new(None, None), None);
        for _ in 0..1000 {
            lines.feed(&[b'x'; 1000]);
        }
        assert_eq!(lines.length, 1_000_000);
        assert!(lines.start.capacity() <= 2 * MAX_LINE_BYTES);
    }
}
