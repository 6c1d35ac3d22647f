//! The two ends of one output stream, in bounded memory.

use std::sync::Arc;

use posse_core::TerminalText;
use posse_core::text::starts_character;

use super::saved::{OutputStore, SavedOutput};

/// How many bytes the model gets from either end.
const END_BYTES: usize = 5_000;

/// A stream as the model sees it, with a copy on disk once it is too long to be shown whole.
pub(super) struct Capture {
    terminal: TerminalText,
    ends: Ends,
    store: Arc<OutputStore>,
    saved: Option<SavedOutput>,
}

impl Capture {
    pub fn new(store: Arc<OutputStore>) -> Self {
        Self { terminal: TerminalText::default(), ends: Ends::default(), store, saved: None }
    }

    pub async fn push(&mut self, output: &[u8]) {
        let settled = self.terminal.push(output);
        self.keep(settled).await;
    }

    async fn keep(&mut self, bytes: Vec<u8>) {
        if self.saved.is_none() && self.ends.total + bytes.len() as u64 > 2 * END_BYTES as u64 {
            let saved = self.saved.insert(SavedOutput::new(self.store.clone()));
            saved.append([self.ends.head.as_slice(), &self.ends.tail].concat()).await;
        }
        self.ends.push(&bytes);
        if let Some(saved) = &mut self.saved {
            saved.append(bytes).await;
        }
    }

    pub fn has_hidden_text(&self) -> bool {
        self.terminal.has_hidden_text()
    }

    pub async fn into_text(mut self) -> String {
        let rest = std::mem::take(&mut self.terminal).finish();
        self.keep(rest).await;
        let Some(saved) = self.saved else {
            return String::from_utf8_lossy(&[self.ends.head, self.ends.tail].concat()).into();
        };
        let (head, missing, tail) = self.ends.cut();
        let head = String::from_utf8_lossy(head);
        let tail = String::from_utf8_lossy(tail);
        let line_end = if head.ends_with('\n') { "" } else { "\n" };
        let location = saved.keep(self.ends.total);
        format!("{head}{line_end}[{missing} bytes cut. {location}]\n{tail}")
    }
}

#[derive(Default)]
struct Ends {
    head: Vec<u8>,
    /// The newest bytes, of those that came after the head.
    tail: Vec<u8>,
    total: u64,
}

impl Ends {
    fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let (head, rest) = bytes.split_at(bytes.len().min(END_BYTES - self.head.len()));
        self.head.extend_from_slice(head);
        let rest = &rest[rest.len().saturating_sub(END_BYTES)..];
        self.tail.drain(..(self.tail.len() + rest.len()).saturating_sub(END_BYTES));
        self.tail.extend_from_slice(rest);
    }

    /// Returns the head, the number of bytes that are left out, and the tail. A character that the
    /// cut has split is left out too.
    fn cut(&self) -> (&[u8], u64, &[u8]) {
        let split = self.head.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let head = &self.head[..self.head.len() - split];
        let continues = |byte: &&u8| !starts_character(**byte);
        let tail = &self.tail[self.tail.iter().take(3).take_while(continues).count()..];
        (head, self.total - (head.len() + tail.len()) as u64, tail)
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
        fn the_ends_are_whole_characters_however_the_text_arrives(
            pattern in "[añ語🦀]{1,7}",
            length in 2 * END_BYTES + 1..6 * END_BYTES,
            chunk in 1..3 * END_BYTES,
        ) {
            let text = pattern.repeat(length.div_ceil(pattern.len()));
            let mut ends = Ends::default();
            text.as_bytes().chunks(chunk).for_each(|bytes| ends.push(bytes));

            let (from, to) =
                (text.floor_char_boundary(END_BYTES), text.ceil_char_boundary(text.len() - END_BYTES));
            let bytes = text.as_bytes();
            prop_assert_eq!(ends.cut(), (&bytes[..from], (to - from) as u64, &bytes[to..]));
        }
    }
}
