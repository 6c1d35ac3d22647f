//! The emulated screen, and what is new on it.

use std::sync::Mutex;
use std::sync::mpsc::{Receiver, Sender, channel};

use alacritty_terminal::event::{Event, EventListener};
use alacritty_terminal::grid::Dimensions;
use alacritty_terminal::index::{Column, Line};
use alacritty_terminal::term::cell::{Cell, Flags};
use alacritty_terminal::term::{Config, Term, TermMode};
use alacritty_terminal::vte::ansi::Processor;

use crate::request::Size;

/// The lines that are kept above the screen until they are reported.
const MAX_HISTORY: usize = 1000;
const MAX_REPORT_BYTES: usize = 16_000;
/// The emulator sets no bound on an escape sequence, nor on the accents of a cell.
const MAX_SEQUENCE_BYTES: usize = 1 << 20;
const MAX_ACCENTS: usize = 8;

pub(super) struct Screen {
    term: Term<Replies>,
    parser: Processor,
    replies: Mutex<Receiver<String>>,
    bytes_since_escape: usize,
    /// The rows down to the cursor as they were last reported, the last only up to the cursor.
    reported: Vec<String>,
    has_news: bool,
}

/// Takes the answers to a program's queries, such as where the cursor is.
struct Replies(Sender<String>);

impl EventListener for Replies {
    fn send_event(&self, event: Event) {
        if let Event::PtyWrite(reply) = event {
            let _ = self.0.send(reply);
        }
    }
}

impl Dimensions for Size {
    fn total_lines(&self) -> usize {
        self.screen_lines()
    }

    fn screen_lines(&self) -> usize {
        self.height.into()
    }

    fn columns(&self) -> usize {
        self.width.into()
    }
}

impl Screen {
    pub fn new(size: Size) -> Self {
        let (sender, replies) = channel();
        let config = Config { scrolling_history: MAX_HISTORY, ..Config::default() };
        Self {
            term: Term::new(config, &size, Replies(sender)),
            parser: Processor::new(),
            replies: Mutex::new(replies),
            bytes_since_escape: 0,
            reported: Vec::new(),
            has_news: false,
        }
    }

    /// Shows `bytes`, and gives what the terminal says back.
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.has_news = true;
        self.bytes_since_escape =
            if bytes.contains(&0x1b) { 0 } else { self.bytes_since_escape + bytes.len() };
        if self.bytes_since_escape > MAX_SEQUENCE_BYTES {
            (self.parser, self.bytes_since_escape) = (Processor::new(), 0);
        }
        self.parser.advance(&mut self.term, bytes);
        // Nobody sees a half-drawn frame, so nothing need wait for a whole one.
        self.parser.stop_sync(&mut self.term);
        self.drop_heaps_of_accents();
        self.replies
            .get_mut()
            .into_iter()
            .flat_map(|replies| replies.try_iter())
            .flat_map(String::into_bytes)
            .collect()
    }

    fn drop_heaps_of_accents(&mut self) {
        for line in 0..self.term.screen_lines() {
            for cell in &mut self.term.grid_mut()[Line(line as i32)][..] {
                if cell.zerowidth().is_some_and(|accents| accents.len() > MAX_ACCENTS) {
                    cell.extra = None;
                }
            }
        }
    }

    pub fn resize(&mut self, size: Size) {
        self.term.resize(size);
    }

    pub fn has_application_cursor(&self) -> bool {
        self.term.mode().contains(TermMode::APP_CURSOR)
    }

    /// Whether `wanted` has appeared since the last report, other than as the echo of `typed`.
    pub fn has_shown(&self, wanted: &str, typed: &str) -> bool {
        let wanted = wanted.trim_end();
        let Some((text, start)) = self.appended() else {
            return self.lines_from(self.term.grid().topmost_line().0).contains(wanted);
        };
        let seen = self.reported.last().filter(|_| start > 0).map_or("", |seen| seen.trim_end());
        let mut fresh = text.strip_prefix(seen).unwrap_or(&text).to_owned();
        for line in typed.lines().map(str::trim).filter(|line| !line.is_empty()) {
            fresh = fresh.replacen(line, "", 1);
        }
        fresh.contains(wanted)
    }

    /// The output since the last report, or the screen if the program has redrawn it.
    pub fn report(&mut self, wants_screen: bool) -> String {
        let text = match self.appended().filter(|_| !wants_screen) {
            Some(_) if !self.has_news => "[No new output.]".to_owned(),
            Some((text, start)) => end_of(&text, start == 0),
            None => {
                let (cursor, top) =
                    (self.term.grid().cursor.point, self.term.grid().topmost_line().0);
                let above = if top < 0 {
                    format!(", after {} rows that have scrolled off it", -top)
                } else {
                    String::new()
                };
                format!(
                    "[The screen{above}. The cursor is in row {}, column {}.]\n{}",
                    cursor.line.0 + 1,
                    cursor.column.0 + 1,
                    end_of(&self.lines_from(top), false)
                )
            }
        };
        self.has_news = false;
        if !self.term.mode().contains(TermMode::ALT_SCREEN) {
            self.term.grid_mut().clear_history();
            let (grid, cursor) = (self.term.grid(), self.term.grid().cursor.point);
            self.reported = (0..cursor.line.0).map(|line| text_of(&grid[Line(line)][..])).collect();
            self.reported.push(text_of(&grid[cursor.line][..cursor.column]));
        }
        text
    }

    /// The text from the row that the cursor was in at the last report, unless rows above that have
    /// changed. With it comes that row's number from 1, or 0 if the row is long gone.
    fn appended(&self) -> Option<(String, usize)> {
        let grid = self.term.grid();
        let top = grid.topmost_line().0;
        if self.term.mode().contains(TermMode::ALT_SCREEN) {
            return None;
        }
        if grid.history_size() == MAX_HISTORY {
            return Some((self.lines_from(top), 0));
        }
        let above = self.reported.split_last().map_or(&[][..], |(_, above)| above);
        let is_as_it_was = above.len() < grid.total_lines()
            && (top..).zip(above).all(|(line, was)| text_of(&grid[Line(line)][..]) == *was);
        is_as_it_was.then(|| (self.lines_from(top + above.len() as i32), above.len() + 1))
    }

    /// Rows that only wrapped are joined again.
    fn lines_from(&self, first: i32) -> String {
        let (grid, mut text) = (self.term.grid(), String::new());
        for line in first..self.term.screen_lines() as i32 {
            let row = &grid[Line(line)];
            let words = text_of(&row[..]);
            if row[Column(grid.columns() - 1)].flags.contains(Flags::WRAPLINE)
                && !self.term.mode().contains(TermMode::ALT_SCREEN)
            {
                text.push_str(&words);
            } else {
                text.extend([words.trim_end(), "\n"]);
            }
        }
        text.trim_end().to_owned()
    }
}

fn end_of(text: &str, is_cut: bool) -> String {
    let shown = &text[text.ceil_char_boundary(text.len().saturating_sub(MAX_REPORT_BYTES))..];
    let note = if is_cut || shown.len() < text.len() {
        "[Earlier output is dropped: there was too much.]\n"
    } else {
        ""
    };
    format!("{note}{shown}")
}

fn text_of(cells: &[Cell]) -> String {
    let spacers = Flags::WIDE_CHAR_SPACER | Flags::LEADING_WIDE_CHAR_SPACER;
    let shown = cells.iter().filter(|cell| !cell.flags.intersects(spacers));
    let face = |cell: &Cell| if cell.c == '\t' { ' ' } else { cell.c };
    shown
        .flat_map(|cell| {
            [face(cell)].into_iter().chain(cell.zerowidth().unwrap_or_default().iter().copied())
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn screen() -> Screen {
        Screen::new(Size { width: 20, height: 4 })
    }

    fn after(screen: &mut Screen, output: &str) -> String {
        screen.feed(output.as_bytes());
        screen.report(false)
    }

    #[test]
    fn new_output_is_given_once_and_a_redraw_as_the_screen() {
        let mut screen = screen();
        assert_eq!(after(&mut screen, "1\r\n2\r\n3\r\n4\r\n5\r\n> "), "1\n2\n3\n4\n5\n>");
        assert_eq!(screen.report(false), "[No new output.]");
        let long = "日本語 ".repeat(6) + "end";
        assert_eq!(
            after(&mut screen, &format!("{long}\r\n10%\r\x1b[31m99%\r\n")),
            format!("> {long}\n99%")
        );
        assert!(
            after(&mut screen, "\x1b[HX")
                .starts_with("[The screen. The cursor is in row 1, column 2.]\nX")
        );
    }

    #[test]
    fn neither_the_old_prompt_nor_the_echo_is_what_was_waited_for() {
        let mut screen = screen();
        after(&mut screen, ">>> ");
        screen.feed(b"say('done')\r\n");
        assert!(
            !screen.has_shown(">>> ", "say('done')\n")
                && !screen.has_shown("done", "say('done')\n")
        );
        screen.feed(b"done\r\n>>> ");
        assert!(
            screen.has_shown(">>> ", "say('done')\n") && screen.has_shown("done", "say('done')\n")
        );
    }

    #[test]
    fn it_says_where_the_cursor_is() {
        assert_eq!(screen().feed(b"ab\x1b[6n"), b"\x1b[1;3R");
    }

    #[test]
    fn endless_sequences_and_accents_are_dropped() {
        let mut screen = screen();
        screen.feed(b"\x1b]0;");
        (0..=MAX_SEQUENCE_BYTES / 4096).for_each(|_| drop(screen.feed(&[b'x'; 4096])));
        let text = after(&mut screen, &format!("\r\ne{}!", "\u{301}".repeat(1000)));
        assert!(text.ends_with("\ne!"), "{text}");
    }

    #[test]
    fn what_scrolls_off_after_a_redraw_is_not_lost() {
        let mut screen = screen();
        after(&mut screen, "10%\r\n");
        screen.feed(b"\x1b[A99%\r\nFAIL\r\n1\r\n2\r\n3\r\n4\r\n5");
        assert!(screen.has_shown("FAIL", ""));
        assert!(screen.report(false).ends_with("]\n99%\nFAIL\n1\n2\n3\n4\n5"));
    }
}
