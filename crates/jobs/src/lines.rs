//! Turns one stream's bytes into the lines of a batch, in bounded memory.

use std::collections::VecDeque;

use posse_core::Batch;
use regex::bytes::Regex;

/// How much of one line is held, and so can match.
const MAX_LINE_BYTES: usize = 64 * 1024;

pub(crate) struct Lines {
    pattern: Option<Regex>,
    unfinished: Vec<u8>,
    /// The bytes of the unfinished line that there was no room for.
    missing: u64,
    /// Whether a carriage return has just ended a line, so that a line feed ends no other.
    returned: bool,
}

impl Lines {
    pub fn new(pattern: Option<Regex>) -> Self {
        Self { pattern, unfinished: Vec::new(), missing: 0, returned: false }
    }

    /// Adds the lines that `bytes` finish to `batch`, and says whether any was wanted.
    pub fn read(&mut self, bytes: &[u8], batch: &mut Batch) -> bool {
        let (mut start, mut wanted) = (0, 0);
        // Of a flood, only the lines that the batch might keep are turned into text.
        let (mut last, mut skipped) = (VecDeque::new(), (0, 0));
        for end in memchr::memchr2_iter(b'\n', b'\r', bytes) {
            let (line, is_return) = (&bytes[start..end], bytes[end] == b'\r');
            start = end + 1;
            let is_blank = line.is_empty() && self.unfinished.is_empty();
            let follows_return = std::mem::replace(&mut self.returned, is_return && !is_blank);
            if is_blank && (is_return || follows_return) {
                self.returned = is_return && follows_return;
            } else if !self.unfinished.is_empty() {
                self.hold(line);
                wanted += usize::from(self.finish(batch));
            } else if !self.wants(line) {
                batch.count_unmatched(1);
            } else if wanted < Batch::MAX_LINES {
                wanted += 1;
                batch.push(&plain(line), 0);
            } else {
                last.push_back(line);
                if last.len() > Batch::MAX_LINES {
                    let length = last.pop_front().map_or(0, <[u8]>::len);
                    skipped = (skipped.0 + 1, skipped.1 + length as u64 + 1);
                }
            }
        }
        batch.skip(skipped.0, skipped.1);
        last.into_iter().for_each(|line| batch.push(&plain(line), 0));
        self.hold(&bytes[start..]);
        wanted > 0
    }

    /// Takes the unfinished line as it is, and says whether it was wanted.
    pub fn finish(&mut self, batch: &mut Batch) -> bool {
        let (line, missing) =
            (std::mem::take(&mut self.unfinished), std::mem::take(&mut self.missing));
        if line.is_empty() {
            return false;
        }
        let is_wanted = self.wants(&line);
        if is_wanted {
            batch.push(&plain(&line), missing);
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
            Some(pattern) if line.contains(&0x1b) => pattern.is_match(plain(line).as_bytes()),
            Some(pattern) => pattern.is_match(line),
        }
    }
}

fn plain(line: &[u8]) -> String {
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
