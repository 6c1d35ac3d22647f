//! The emulated screen, and what is new on it.

use std::sync::Mutex;
use std::sync::mpsc::{Receiver, Sender, channel};

use alacritty_terminal::event::{Event, EventListener};
use alacritty_terminal::grid::Dimensions;
use alacritty_terminal::index::{Column, Line};
use alacritty_terminal::term::cell::{Cell, Flags};
use alacritty_terminal::term::{Config, Term, TermMode};
use alacritty_terminal::vte::ansi::Processor;

use crate::keys::CursorMode;
use crate::request::Size;

/// This many lines are kept above the screen until they are reported.
const MAX_HISTORY: usize = 1000;
const MAX_REPORT_BYTES: usize = 16_000;
/// The emulator sets no bound on an escape sequence, nor on the accents of a cell.
const MAX_SEQUENCE_BYTES: usize = 1 << 20;
const MAX_ACCENTS: usize = 8;
const CUT_NOTE: &str = "[Earlier output is dropped: there was too much.]\n";

pub(super) struct Screen {
    term: Term<Replies>,
    parser: Processor,
    replies: Mutex<Receiver<String>>,
    bytes_since_escape: usize,
    /// The rows down to the cursor, as they were at the last report. The last row ends at the
    /// cursor.
    reported: Vec<String>,
    has_new_output: bool,
}

/// What a report should show.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ReportKind {
    /// The output since the last report, or the screen if the program has redrawn it.
    NewOutput,
    Screen,
}

/// The text from the row that the cursor was in at the last report.
struct Appended {
    text: String,
    /// Whether that row has left the history, so that the start of the text is missing.
    is_cut: bool,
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
            has_new_output: false,
        }
    }

    /// Draws a program's output, and returns the terminal's answers to any queries in it.
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.has_new_output = true;
        self.bytes_since_escape =
            if bytes.contains(&0x1b) { 0 } else { self.bytes_since_escape + bytes.len() };
        if self.bytes_since_escape > MAX_SEQUENCE_BYTES {
            self.parser = Processor::new();
            self.bytes_since_escape = 0;
        }
        self.parser.advance(&mut self.term, bytes);
        // A synchronized update holds output back until its frame is whole. Nobody watches this
        // screen while it is drawn, so the output is applied at once.
        self.parser.stop_sync(&mut self.term);
        self.drop_excess_accents();
        self.replies
            .get_mut()
            .into_iter()
            .flat_map(|replies| replies.try_iter())
            .flat_map(String::into_bytes)
            .collect()
    }

    fn drop_excess_accents(&mut self) {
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

    pub fn cursor_mode(&self) -> CursorMode {
        if self.term.mode().contains(TermMode::APP_CURSOR) {
            CursorMode::Application
        } else {
            CursorMode::Normal
        }
    }

    /// Whether `wanted` has appeared since the last report, other than as the echo of `typed`.
    pub fn has_shown(&self, wanted: &str, typed: &str) -> bool {
        let wanted = wanted.trim_end();
        let Some(Appended { text, is_cut }) = self.appended() else {
            return self.lines_from(self.term.grid().topmost_line().0).contains(wanted);
        };
        let seen = match self.reported.last() {
            Some(last_row) if !is_cut => last_row.trim_end(),
            _ => "",
        };
        let mut fresh = text.strip_prefix(seen).unwrap_or(&text).to_owned();
        for line in typed.lines().map(str::trim).filter(|line| !line.is_empty()) {
            fresh = fresh.replacen(line, "", 1);
        }
        fresh.contains(wanted)
    }

    /// Describes the terminal for the model. The next report of new output starts from here.
    pub fn report(&mut self, kind: ReportKind) -> String {
        let appended = if kind == ReportKind::NewOutput { self.appended() } else { None };
        let text = match appended {
            Some(_) if !self.has_new_output => "[No new output.]".to_owned(),
            Some(Appended { text, is_cut: true }) => format!("{CUT_NOTE}{}", tail(&text)),
            Some(Appended { text, is_cut: false }) => shortened(&text),
            None => self.whole_screen(),
        };
        self.has_new_output = false;
        if !self.term.mode().contains(TermMode::ALT_SCREEN) {
            self.term.grid_mut().clear_history();
            let grid = self.term.grid();
            let cursor = grid.cursor.point;
            self.reported = (0..cursor.line.0).map(|line| text_of(&grid[Line(line)][..])).collect();
            self.reported.push(text_of(&grid[cursor.line][..cursor.column]));
        }
        text
    }

    fn whole_screen(&self) -> String {
        let cursor = self.term.grid().cursor.point;
        let top = self.term.grid().topmost_line().0;
        let above = if top < 0 {
            format!(", after {} rows that have scrolled off it", -top)
        } else {
            String::new()
        };
        format!(
            "[The screen{above}. The cursor is in row {}, column {}.]\n{}",
            cursor.line.0 + 1,
            cursor.column.0 + 1,
            shortened(&self.lines_from(top))
        )
    }

    /// What the program has appended since the last report. Returns `None` if it has redrawn
    /// earlier rows, or uses the alternate screen.
    fn appended(&self) -> Option<Appended> {
        let grid = self.term.grid();
        let top = grid.topmost_line().0;
        if self.term.mode().contains(TermMode::ALT_SCREEN) {
            return None;
        }
        if grid.history_size() == MAX_HISTORY {
            return Some(Appended { text: self.lines_from(top), is_cut: true });
        }
        let above = self.reported.split_last().map_or(&[][..], |(_, above)| above);
        let is_unchanged = above.len() < grid.total_lines()
            && (top..).zip(above).all(|(line, was)| text_of(&grid[Line(line)][..]) == *was);
        if !is_unchanged {
            return None;
        }
        Some(Appended { text: self.lines_from(top + above.len() as i32), is_cut: false })
    }

    /// The text from the row `first` to the end. Rows that only wrapped are joined again.
    fn lines_from(&self, first: i32) -> String {
        let grid = self.term.grid();
        let mut text = String::new();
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

/// As much of the end of `text` as fits in a report.
fn tail(text: &str) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(MAX_REPORT_BYTES))..]
}

/// `text`, or if it is too long for a report, a note and its end.
fn shortened(text: &str) -> String {
    let shown = tail(text);
    if shown.len() < text.len() { format!("{CUT_NOTE}{shown}") } else { text.to_owned() }
}

fn text_of(cells: &[Cell]) -> String {
    let spacers = Flags::WIDE_CHAR_SPACER | Flags::LEADING_WIDE_CHAR_SPACER;
    let shown = cells.iter().filter(|cell| !cell.flags.intersects(spacers));
    let character = |cell: &Cell| if cell.c == '\t' { ' ' } else { cell.c };
    shown
        .flat_map(|cell| {
            [character(cell)]
                .into_iter()
                .chain(cell.zerowidth().unwrap_or_default().iter().copied())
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
        screen.report(ReportKind::NewOutput)
    }

    #[test]
    fn new_output_is_given_once_and_a_redraw_as_the_screen() {
        let mut screen = screen();
        assert_eq!(after(&mut screen, "1\r\n2\r\n3\r\n4\r\n5\r\n> "), "1\n2\n3\n4\n5\n>");
        assert_eq!(screen.report(ReportKind::NewOutput), "[No new output.]");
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
        assert!(screen.report(ReportKind::NewOutput).ends_with("]\n99%\nFAIL\n1\n2\n3\n4\n5"));
    }
}
