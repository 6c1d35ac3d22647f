//! Turns one stream's bytes into the lines of a batch, in bounded memory.

use std::collections::VecDeque;

use posse_core::Batch;
use regex::bytes::Regex;

/// How many bytes of one line are kept. A pattern can match only those.
const MAX_LINE_BYTES: usize = 64 * 1024;

/// Splits one output stream into lines, and keeps the lines that match the pattern.
pub(crate) struct Lines {
    pattern: Option<Regex>,
    /// The start of a line whose end has not come yet.
    unfinished: Vec<u8>,
    /// How many bytes of the unfinished line were dropped for lack of room.
    missing: u64,
    /// Whether a carriage return has just ended a line, so that a line feed ends no other.
    after_return: bool,
}

impl Lines {
    pub fn new(pattern: Option<Regex>) -> Self {
        Self { pattern, unfinished: Vec::new(), missing: 0, after_return: false }
    }

    /// Adds the lines that `bytes` complete to `batch`, and returns whether any of them was wanted.
    pub fn read(&mut self, bytes: &[u8], batch: &mut Batch) -> bool {
        let mut start = 0;
        let mut wanted = 0;
        // In a flood, only the first and last lines are turned into text, because the batch would
        // drop the others.
        let mut last = VecDeque::new();
        let mut skipped_lines = 0;
        let mut skipped_bytes = 0;
        for end in memchr::memchr2_iter(b'\n', b'\r', bytes) {
            let line = &bytes[start..end];
            let is_return = bytes[end] == b'\r';
            start = end + 1;
            let is_blank = line.is_empty() && self.unfinished.is_empty();
            let follows_return = std::mem::replace(&mut self.after_return, is_return && !is_blank);
            if is_blank && (is_return || follows_return) {
                self.after_return = is_return && follows_return;
            } else if !self.unfinished.is_empty() {
                self.hold(line);
                if self.finish(batch) {
                    wanted += 1;
                }
            } else if !self.wants(line) {
                batch.count_unmatched(1);
            } else if wanted < Batch::MAX_LINES {
                wanted += 1;
                batch.push(&plain_text(line), 0);
            } else {
                last.push_back(line);
                if last.len() > Batch::MAX_LINES {
                    let length = last.pop_front().map_or(0, <[u8]>::len);
                    skipped_lines += 1;
                    skipped_bytes += length as u64 + 1;
                }
            }
        }
        batch.skip(skipped_lines, skipped_bytes);
        for line in last {
            batch.push(&plain_text(line), 0);
        }
        self.hold(&bytes[start..]);
        wanted > 0
    }

    /// Ends the unfinished line where it is, and returns whether the line was wanted.
    pub fn finish(&mut self, batch: &mut Batch) -> bool {
        let line = std::mem::take(&mut self.unfinished);
        let missing = std::mem::take(&mut self.missing);
        if line.is_empty() {
            return false;
        }
        let is_wanted = self.wants(&line);
        if is_wanted {
            batch.push(&plain_text(&line), missing);
        } else {
            batch.count_unmatched(1);
        }
        is_wanted
    }

    fn hold(&mut self, bytes: &[u8]) {
        let fitting = bytes.len().min(MAX_LINE_BYTES - self.unfinished.len());
        self.unfinished.extend_from_slice(&bytes[..fitting]);
        self.missing += (bytes.len() - fitting) as u64;
    }

    fn wants(&self, line: &[u8]) -> bool {
        match &self.pattern {
            None => true,
            // Colours must not hide a word, nor the start of the line.
            Some(pattern) if line.contains(&0x1b) => pattern.is_match(plain_text(line).as_bytes()),
            Some(pattern) => pattern.is_match(line),
        }
    }
}

/// The line as text, without escape sequences and control characters.
fn plain_text(line: &[u8]) -> String {
    let mut text = anstream::adapter::strip_str(&String::from_utf8_lossy(line)).to_string();
    text.retain(|character| character == '\t' || !character.is_control());
    text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read(pattern: Option<&str>, bytes: &[u8], chunk: usize) -> String {
        let mut lines = Lines::new(pattern.map(|pattern| Regex::new(pattern).unwrap()));
        let mut batch = Batch::default();
        for bytes in bytes.chunks(chunk) {
            lines.read(bytes, &mut batch);
        }
        lines.finish(&mut batch);
        batch.to_string()
    }

    #[test]
    fn every_kind_of_line_end_ends_one_line_and_control_codes_go() {
        let output = b"a\r\n\r\n\r10%\r20%\r\r\n\x1b[31mred\x1b[0m\x07\t\xff\n\x1b]0;title\x07last";
        assert_eq!(read(None, output, 1), "a\n\n10%\n20%\nred\t\u{fffd}\nlast\n");
    }

    #[test]
    fn a_pattern_sees_through_colours() {
        let output = b"ok\n\x1b[1merror\x1b[0m: x\nno error\n";
        assert_eq!(read(Some("^error:"), output, 99), "error: x\n[Lines that did not match: 2.]\n");
    }

    #[test]
    fn an_endless_line_says_how_much_is_missing() {
        let text = read(None, &vec![b'x'; 1_000_000], 50_000);
        let kept = text.matches('x').count();
        assert_eq!(text[kept..], format!(" [{} more bytes dropped]\n", 1_000_000 - kept));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn it_does_not_matter_how_the_bytes_arrive(
            output in "(a|é|語|\n|\n|\r){0,4000}",
            pattern in prop::option::of(Just("a|^$")),
            chunk in 1..9000_usize,
        ) {
            let bytes = output.as_bytes();
            prop_assert_eq!(read(pattern, bytes, chunk), read(pattern, bytes, 1));
        }
    }
}
