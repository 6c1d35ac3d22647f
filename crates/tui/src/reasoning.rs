//! A model's reasoning while it streams, and the one line that it leaves behind.

use posse_core::text;

use crate::blocks::{self, WHOLE};
use crate::cells::{self, Paragraph, Row};

const LIVE_ROWS: usize = 3;
/// Only this much of the end is laid out for each frame.
const LIVE_BYTES: usize = 2000;
/// Longer reasoning loses its older half.
const MAX_BYTES: usize = 256 << 10;
const FOLDED_CHARS: usize = 56;

#[derive(Default)]
pub(crate) struct Reasoning {
    text: String,
}

impl Reasoning {
    pub fn push(&mut self, piece: &str) {
        self.text.push_str(piece);
        if self.text.len() > MAX_BYTES {
            let kept_from = self.text.ceil_char_boundary(self.text.len() - MAX_BYTES / 2);
            self.text.replace_range(..kept_from, "…");
        }
    }

    pub fn is_empty(&self) -> bool {
        self.text.trim().is_empty()
    }

    /// The last few rows that have text.
    pub fn live_rows(&self, columns: usize) -> Vec<Row> {
        // The start moves in steps, or a long line would wrap anew with each piece.
        let start = self.text.len().saturating_sub(LIVE_BYTES) / LIVE_BYTES * LIVE_BYTES;
        let lines = self.text[self.text.ceil_char_boundary(start)..].lines();
        let paragraphs: Vec<_> =
            lines.filter(|line| !line.trim().is_empty()).flat_map(blocks::note).collect();
        let mut rows = cells::wrap_all(&paragraphs, columns);
        rows.split_off(rows.len().saturating_sub(LIVE_ROWS))
    }

    /// All of the text if `max_lines` is [`WHOLE`], and otherwise one line.
    pub fn block(&self, max_lines: usize) -> Vec<Paragraph> {
        let text = self.text.trim();
        blocks::gap(blocks::note(&if max_lines == WHOLE {
            format!("Thought:\n{text}")
        } else {
            format!("Thought: {} (Ctrl-O)", text::one_line(text, FOLDED_CHARS))
        }))
    }
}

#[cfg(test)]
mod tests {
    use posse_core::{AgentId, Event, EventKind, Usage};

    use super::*;
    use crate::board::Board;
    use crate::cells::{DIM, shown, wrap_all};
    use crate::feed::Feed;

    fn follow(feed: &mut Feed, kind: EventKind) {
        feed.follow(Event::new(AgentId::MAIN, kind), &Board::default());
    }

    fn reasoning_feed() -> Feed {
        let mut feed = Feed::default();
        for piece in ["First the parser.\n\ntw", "o\nthree\n\nfo", "ur\n"] {
            follow(&mut feed, EventKind::Reasoning { text: piece.into() });
        }
        feed
    }

    #[test]
    fn its_end_shows_while_it_streams_and_text_or_a_call_folds_it() {
        let only_calls = EventKind::TurnCompleted {
            text: String::new(),
            model: String::new(),
            usage: Usage::default(),
        };
        for next in [EventKind::Text { text: "An".into() }, only_calls] {
            let mut feed = reasoning_feed();
            let live = feed.reasoning.live_rows(80);
            assert_eq!(shown(&live), "  two\n  three\n  four");
            assert!(live.iter().all(|row| row.spans.last().unwrap().style == DIM));
            assert!(feed.finished.is_empty());

            follow(&mut feed, next);
            assert!(feed.reasoning.live_rows(80).is_empty());
            let printed = shown(&wrap_all(&feed.finished, 80));
            assert_eq!(printed, "\n  Thought: First the parser. two three four (Ctrl-O)");
            let whole = shown(&wrap_all(&feed.whole(), 80));
            assert_eq!(whole, "\n  Thought:\n  First the parser.\n\n  two\n  three\n\n  four");
        }
    }

    #[test]
    fn a_retry_drops_it() {
        let mut feed = reasoning_feed();
        follow(&mut feed, EventKind::Retrying { attempt: 1, wait_ms: 0, error: "cut".into() });
        assert!(feed.reasoning.is_empty() && feed.whole().is_empty());
        assert!(!shown(&wrap_all(&feed.finished, 80)).contains("Thought"));
    }

    #[test]
    fn endless_reasoning_keeps_only_its_end() {
        let mut reasoning = Reasoning::default();
        (0..1000).for_each(|_| reasoning.push(&"語".repeat(1000)));
        reasoning.push("\nthe end");
        assert!(reasoning.text.len() <= MAX_BYTES);
        assert!(shown(&reasoning.live_rows(80)).ends_with("語\n  the end"));
    }
}
