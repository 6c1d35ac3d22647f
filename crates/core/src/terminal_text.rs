//! A command's output as a terminal would leave it.

use memchr::{memchr, memchr3, memrchr};
use vte::{Params, Parser, Perform};

use crate::text::starts_character;

/// How many of the last bytes a later code can still change.
const EDITABLE_BYTES: usize = 16 << 10;
/// An escape sequence that is longer than this, or holds a line break, is taken to be noise.
const MAX_SEQUENCE_BYTES: usize = 4096;
/// The cursor moves no further past the end of a line.
const MAX_PADDING: usize = 200;
const ESCAPE: u8 = 0x1b;
const BACKSPACE: u8 = 0x08;

/// A filter for a command's output. It drops colours, and lets a redrawn line replace what it was
/// drawn over. Its memory is bounded.
///
/// Unlike a screen it has no size, so no line is wrapped and none scrolls away. Output with no
/// codes passes through unchanged.
#[derive(Default)]
pub struct TerminalText {
    lines: Lines,
    /// The escape sequence that is being read, and its length so far.
    sequence: Option<(Box<Parser>, usize)>,
}

impl TerminalText {
    /// Filters a complete `output` in one step.
    pub fn of(output: &[u8]) -> Vec<u8> {
        let mut terminal = Self::default();
        [terminal.push(output), terminal.finish()].concat()
    }

    /// Takes more output, and returns the text that can no longer change.
    pub fn push(&mut self, mut bytes: &[u8]) -> Vec<u8> {
        let mut settled = Vec::new();
        while let Some(&first) = bytes.first() {
            let taken = match first {
                _ if self.sequence.is_some() || first == ESCAPE => self.read_sequence(bytes),
                b'\r' => {
                    self.lines.return_carriage();
                    1
                }
                BACKSPACE => {
                    self.lines.step_back();
                    1
                }
                _ => {
                    let end = memchr3(ESCAPE, b'\r', BACKSPACE, bytes).unwrap_or(bytes.len());
                    self.lines.write(&bytes[..end]);
                    end
                }
            };
            bytes = &bytes[taken..];
            self.lines.settle(&mut settled);
        }
        settled
    }

    /// Whether a line was overwritten by text that is unlike it, and so was no progress bar. A
    /// program does that by mistake when it prints fields of a file with CRLF.
    pub fn has_hidden_text(&self) -> bool {
        self.lines.has_hidden_text
    }

    /// Ends the output, and returns the text that has not been returned yet.
    pub fn finish(self) -> Vec<u8> {
        self.lines.text
    }

    /// Feeds `bytes` to the parser until the escape sequence ends. Returns how many bytes were
    /// read.
    fn read_sequence(&mut self, bytes: &[u8]) -> usize {
        let (parser, length) = self.sequence.get_or_insert_default();
        let mut effect = Effect { lines: &mut self.lines, is_complete: false };
        let mut taken = 0;
        for byte in bytes {
            if *byte == b'\n' || *length == MAX_SEQUENCE_BYTES {
                effect.is_complete = true;
            }
            if effect.is_complete {
                break;
            }
            parser.advance(&mut effect, &[*byte]);
            *length += 1;
            taken += 1;
        }
        if effect.is_complete {
            self.sequence = None;
        }
        taken
    }
}

/// What one escape sequence does to the lines.
struct Effect<'a> {
    lines: &'a mut Lines,
    is_complete: bool,
}

impl Perform for Effect<'_> {
    fn csi_dispatch(&mut self, parameters: &Params, _: &[u8], _: bool, action: char) {
        self.is_complete = true;
        let number = parameters.iter().next().map_or(0, |values| usize::from(values[0]));
        let count = number.max(1);
        let lines = &mut *self.lines;
        match action {
            'A' => lines.move_to(lines.line_above(count), lines.column()),
            'B' => lines.move_to(lines.line_below(count), lines.column()),
            'C' => lines.move_to(lines.line_start(), lines.column() + count),
            'D' => lines.move_to(lines.line_start(), lines.column().saturating_sub(count)),
            'E' => lines.move_to(lines.line_below(count), 0),
            'F' => lines.move_to(lines.line_above(count), 0),
            'G' => lines.move_to(lines.line_start(), count - 1),
            'K' if number == 0 => lines.erase_to_line_end(),
            'K' if number == 2 => lines.erase_line(),
            // Clearing the whole screen is ignored, as what was on it may be the error.
            'J' if number == 0 => lines.text.truncate(lines.cursor),
            _ => {}
        }
    }

    fn esc_dispatch(&mut self, _: &[u8], _: bool, _: u8) {
        self.is_complete = true;
    }

    fn osc_dispatch(&mut self, _: &[&[u8]], ends_with_bell: bool) {
        self.is_complete = ends_with_bell;
    }

    fn print(&mut self, _: char) {
        self.is_complete = true;
    }
}

/// The text that can still change, and the place in it that is written next.
#[derive(Default)]
struct Lines {
    text: Vec<u8>,
    cursor: usize,
    has_hidden_text: bool,
}

impl Lines {
    fn is_redrawing(&self) -> bool {
        self.cursor < self.text.len()
    }

    fn write(&mut self, mut bytes: &[u8]) {
        while self.is_redrawing() && !bytes.is_empty() {
            let line = &bytes[..memchr(b'\n', bytes).unwrap_or(bytes.len())];
            if !line.is_empty() && self.cursor == self.line_start() {
                let old = &self.text[self.cursor..self.line_end(self.cursor)];
                self.has_hidden_text |= !old.is_empty() && are_unlike(old, line);
            }
            let (overwritten, _) = self.advance(self.cursor, characters(line));
            self.text.splice(self.cursor..overwritten, line.iter().copied());
            self.cursor += line.len();
            bytes = &bytes[line.len()..];
            if let Some(rest) = bytes.strip_prefix(b"\n") {
                let end = self.line_end(self.cursor);
                if end == self.text.len() {
                    self.text.push(b'\n');
                }
                self.cursor = end + 1;
                bytes = rest;
            }
        }
        self.text.extend_from_slice(bytes);
        self.cursor += bytes.len();
    }

    /// Moves the text that can no longer change into `settled`.
    fn settle(&mut self, settled: &mut Vec<u8>) {
        if self.text.len() > 2 * EDITABLE_BYTES {
            let excess = self.text.len() - EDITABLE_BYTES;
            settled.extend(self.text.drain(..excess));
            self.cursor = self.cursor.saturating_sub(excess);
        }
    }

    fn return_carriage(&mut self) {
        self.cursor = self.line_start();
    }

    fn step_back(&mut self) {
        let before = self.text[..self.cursor].iter().rposition(|byte| starts_character(*byte));
        self.cursor = before.filter(|at| self.text[*at] != b'\n').unwrap_or(self.cursor);
    }

    fn erase_to_line_end(&mut self) {
        self.text.drain(self.cursor..self.line_end(self.cursor));
    }

    fn erase_line(&mut self) {
        self.return_carriage();
        self.erase_to_line_end();
    }

    fn move_to(&mut self, line_start: usize, column: usize) {
        let (place, lacking) = self.advance(line_start, column);
        let padding = lacking.min(MAX_PADDING);
        self.text.splice(place..place, std::iter::repeat_n(b' ', padding));
        self.cursor = place + padding;
    }

    /// Returns the position `count` characters after `from`. If the line ends first, the second
    /// number says how many characters are missing.
    fn advance(&self, from: usize, mut count: usize) -> (usize, usize) {
        for (place, byte) in self.text.iter().enumerate().skip(from) {
            if *byte == b'\n' || (count == 0 && starts_character(*byte)) {
                return (place, count);
            }
            count -= usize::from(starts_character(*byte));
        }
        (self.text.len(), count)
    }

    fn column(&self) -> usize {
        characters(&self.text[self.line_start()..self.cursor])
    }

    fn line_start(&self) -> usize {
        self.line_above(0)
    }

    fn line_above(&self, count: usize) -> usize {
        let start_of = |place| memrchr(b'\n', &self.text[..place]).map_or(0, |end| end + 1);
        let mut start = start_of(self.cursor);
        for _ in 0..count {
            let Some(end_of_previous) = start.checked_sub(1) else { break };
            start = start_of(end_of_previous);
        }
        start
    }

    fn line_below(&self, count: usize) -> usize {
        let ends = memchr::memchr_iter(b'\n', &self.text[self.cursor..]).take(count);
        ends.last().map_or_else(|| self.line_start(), |end| self.cursor + end + 1)
    }

    fn line_end(&self, from: usize) -> usize {
        memchr(b'\n', &self.text[from..]).map_or(self.text.len(), |end| from + end)
    }
}

/// The states of a progress bar differ in their numbers and signs, but seldom in their first letter.
fn are_unlike(old: &[u8], new: &[u8]) -> bool {
    let first_letter = |text: &[u8]| text.iter().copied().find(u8::is_ascii_alphabetic);
    let is_only_space = |text: &[u8]| text.iter().all(u8::is_ascii_whitespace);
    !is_only_space(old) && !is_only_space(new) && first_letter(old) != first_letter(new)
}

fn characters(bytes: &[u8]) -> usize {
    bytes.iter().filter(|byte| starts_character(**byte)).count()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn shown(output: &[u8], chunk: usize) -> Vec<u8> {
        let mut terminal = TerminalText::default();
        let mut text: Vec<u8> = output.chunks(chunk).flat_map(|part| terminal.push(part)).collect();
        text.extend(terminal.finish());
        text
    }

    #[test]
    fn codes_go_and_a_redrawn_line_keeps_its_last_state() {
        for (output, left) in [
            ("\x1b[1;31merror\x1b[0m: x\x1b(B\r\n", "error: x\n"),
            ("10%\r20%\r100%\ndone", "100%\ndone"),
            ("downloading\rok\n", "okwnloading\n"),
            ("downloading\r\x1b[Kok\n", "ok\n"),
            ("██▌ 5/9\r███\n", "███ 5/9\n"),
            ("wait |\x08/\x08-\x08ok\n\x08", "wait ok\n"),
            ("a: 1\nb: 1\n\x1b[2Aa: 2\nb: 2\nerror\n", "a: 2\nb: 2\nerror\n"),
            ("kept\none\ntwo\n\x1b[2K\x1b[1A\x1b[2K\x1b[1A\x1b[2K\x1b[Gnew\n", "kept\nnew\n\n"),
            ("kept\none\ntwo\n\x1b[2F\x1b[Jnew\n", "kept\nnew\n"),
            ("\x1b]8;;http://a.test\x1b\\link\x1b]8;;\x07!", "link!"),
            ("error\n\x1b[H\x1b[2J\x1b[?25lnext", "error\nnext"),
            ("\x1b]never ended\nerror\n", "\nerror\n"),
        ] {
            for chunk in [1, 99] {
                let shown = String::from_utf8(shown(output.as_bytes(), chunk)).unwrap();
                assert_eq!(shown, left, "{output:?}");
            }
        }
    }

    #[test]
    fn text_that_a_stray_carriage_return_hides_is_told_from_a_progress_bar() {
        for (output, is_hidden) in [
            ("30\r alice\n", true),
            ("first\rsecond\r", true),
            ("a\r\nb\r\n", false),
            (" 9% 1 it/s\r10% 2 it/s\r          \rdone\n", false),
            ("fetching\r\x1b[Kdone\n", false),
        ] {
            let mut terminal = TerminalText::default();
            terminal.push(output.as_bytes());
            assert_eq!(terminal.has_hidden_text(), is_hidden, "{output:?}");
        }
    }

    #[test]
    fn plain_output_passes_through_in_bounded_memory() {
        let output = b"a line, and a byte that is no UTF-8: \xff\n".repeat(5000);
        assert_eq!(shown(&output, 7001), output);
        let mut terminal = TerminalText::default();
        terminal.push(&output);
        assert!(terminal.finish().len() <= 2 * EDITABLE_BYTES);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_codes_leave_valid_text_however_the_bytes_arrive(
            output in "(a|é|語|\n|\r|\x08|\x1b\\[[0-3]?[A-KmG]){0,200}",
            chunk in 1..50_usize,
        ) {
            let whole = String::from_utf8(shown(output.as_bytes(), usize::MAX)).unwrap();
            prop_assert!(!whole.contains(['\x1b', '\r', '\x08']));
            prop_assert_eq!(shown(output.as_bytes(), chunk), whole.into_bytes());
        }
    }
}
