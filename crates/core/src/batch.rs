use std::collections::VecDeque;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text;

const MAX_BYTES: usize = 7800;
/// Two lines of this length fit, so a batch always keeps both its first and its last line.
const MAX_LINE_BYTES: usize = MAX_BYTES / 2 - 50;

/// A batch of output lines from a monitor.
///
/// It keeps the first and the last lines, up to 200 lines and 8 KB in all, and counts the rest. It
/// displays as the text that an agent is given.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batch {
    head: Vec<String>,
    tail: VecDeque<String>,
    kept_bytes: usize,
    dropped_lines: u64,
    dropped_bytes: u64,
    unmatched: u64,
}

impl Batch {
    /// The most lines that a batch keeps.
    pub const MAX_LINES: usize = 200;

    /// Adds a line. `missing` is the number of bytes that were already cut from its end.
    pub fn push(&mut self, line: &str, missing: u64) {
        let shown = text::head(line, MAX_LINE_BYTES);
        match missing + (line.len() - shown.len()) as u64 {
            0 => self.keep(shown.to_owned()),
            missing => self.keep(format!("{shown} [{missing} more bytes dropped]")),
        }
    }

    /// Counts lines that are dropped unseen. They come after all that have been added.
    pub fn skip(&mut self, lines: u64, bytes: u64) {
        if lines > 0 {
            while self.drop_oldest() {}
            self.dropped_lines += lines;
            self.dropped_bytes += bytes;
        }
    }

    /// Counts lines that did not match the monitor's pattern.
    pub fn count_unmatched(&mut self, lines: u64) {
        self.unmatched += lines;
    }

    /// How many lines did not match the monitor's pattern.
    pub fn unmatched(&self) -> u64 {
        self.unmatched
    }

    /// Whether the batch has no line to show.
    pub fn is_empty(&self) -> bool {
        self.head.is_empty() && self.tail.is_empty()
    }

    /// Adds a later batch, under the same caps.
    pub fn merge(&mut self, later: &Self) {
        for line in &later.head {
            self.keep(line.clone());
        }
        self.skip(later.dropped_lines, later.dropped_bytes);
        for line in &later.tail {
            self.keep(line.clone());
        }
        self.unmatched += later.unmatched;
    }

    fn keep(&mut self, line: String) {
        self.kept_bytes += line.len() + 1;
        let is_early = self.tail.is_empty() && self.dropped_lines == 0;
        if is_early && self.head.len() < Self::MAX_LINES / 2 && self.kept_bytes <= MAX_BYTES / 2 {
            self.head.push(line);
            return;
        }
        self.tail.push_back(line);
        while self.head.len() + self.tail.len() > Self::MAX_LINES || self.kept_bytes > MAX_BYTES {
            if !self.drop_oldest() {
                break;
            }
        }
    }

    /// Drops the oldest line of the tail. Returns `false` if the tail is empty.
    fn drop_oldest(&mut self) -> bool {
        let Some(line) = self.tail.pop_front() else { return false };
        self.kept_bytes -= line.len() + 1;
        self.dropped_lines += 1;
        self.dropped_bytes += line.len() as u64 + 1;
        true
    }
}

impl fmt::Display for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for line in &self.head {
            writeln!(f, "{line}")?;
        }
        if self.dropped_lines > 0 {
            writeln!(f, "[Dropped: {} lines, {} bytes.]", self.dropped_lines, self.dropped_bytes)?;
        }
        for line in &self.tail {
            writeln!(f, "{line}")?;
        }
        if self.unmatched > 0 {
            writeln!(f, "[Lines that did not match: {}.]", self.unmatched)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn merged_batches_keep_both_ends_and_count_the_rest(
            parts in prop::collection::vec((1..300_usize, prop_oneof![0..40_usize, 0..5000_usize]), 1..5),
        ) {
            let (mut merged, mut count) = (Batch::default(), 0);
            for (lines, width) in parts {
                let mut batch = Batch::default();
                for number in count..count + lines {
                    batch.push(&format!("{number} {}", "é".repeat(width)), 0);
                }
                count += lines;
                merged.merge(&batch);
            }
            let number = |line: &String| line.split(' ').next().unwrap().parse::<usize>().unwrap();
            let kept: Vec<_> = merged.head.iter().chain(&merged.tail).map(number).collect();
            let first_of_tail = merged.head.len() + merged.dropped_lines as usize;
            let expected: Vec<_> = (0..merged.head.len()).chain(first_of_tail..count).collect();
            prop_assert_eq!(&kept, &expected);
            prop_assert_eq!((kept[0], kept[kept.len() - 1]), (0, count - 1));
            prop_assert!(kept.len() <= 200 && merged.to_string().len() <= 8000);
        }
    }
}
