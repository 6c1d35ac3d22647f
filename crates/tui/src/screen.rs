//! Writes rows into the scrollback, and keeps the live area under them up to date.

use std::fmt::Write as _;
use std::io::{self, Write};

use ratatui_core::style::{Color, Modifier, Style};

use crate::cells::{self, Paragraph, Row};
use crate::terminal::{EXTENDED_KEYS_OFF, EXTENDED_KEYS_ON};

/// Erases from the cursor's row down. It does so in two steps, because tmux copies the screen into
/// its history if everything is erased from the first cell.
const ERASE_DOWN: &str = "\r\x1b[2K\x1b[C\x1b[J\r";

/// What the live area shows.
#[derive(Default)]
pub(crate) struct Live {
    pub rows: Vec<Row>,
    /// The row and the column of the cursor. With none, it is hidden.
    pub caret: Option<(usize, usize)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ScreenMode {
    /// The live area is under the scrollback.
    Inline,
    /// The live area has the whole of the alternate screen.
    Full,
}

pub(crate) struct Screen<W> {
    out: W,
    has_colour: bool,
    /// Whether the terminal wraps its lines anew when it is narrowed. Nearly all do.
    reflows: bool,
    size: (usize, usize),
    drawn: Vec<Row>,
    cursor: (usize, usize),
    shows_cursor: bool,
    mode: ScreenMode,
}

impl<W: Write> Screen<W> {
    pub fn new(out: W) -> Self {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        Self {
            out,
            has_colour: variable("NO_COLOR").is_none(),
            reflows: variable("TMUX").is_some() || variable("XTERM_VERSION").is_none(),
            size: (0, 0),
            drawn: Vec::new(),
            cursor: (0, 0),
            shows_cursor: true,
            mode: ScreenMode::Inline,
        }
    }

    /// The columns and the rows that the live area may have.
    pub fn room(&self) -> (usize, usize) {
        let (columns, height) = size();
        (columns, if self.mode == ScreenMode::Full { height } else { height.max(2) - 1 })
    }

    /// Prints `finished`, and under it `live`.
    pub fn draw(
        &mut self,
        finished: &[Paragraph],
        Live { mut rows, caret }: Live,
    ) -> io::Result<()> {
        let (columns, height) = size();
        let printed = cells::wrap_all(finished, columns);
        rows.resize(rows.len().max(1), Row::default());
        let rows: Vec<_> = rows.into_iter().map(|row| cells::clip(row, columns)).collect();
        let cursor =
            caret.map_or((rows.len() - 1, 0), |(row, column)| (row, column.min(columns - 1)));
        let is_stale = self.size != (columns, height) || !printed.is_empty();
        if !is_stale
            && rows == self.drawn
            && (cursor, caret.is_some()) == (self.cursor, self.shows_cursor)
        {
            return Ok(());
        }

        // The frame is one synchronized update, with the cursor hidden. Wrapping is off for rows
        // whose width terminals disagree on.
        let mut out = format!("\x1b[?2026h\x1b[?25l{}", self.move_to_top(columns));
        if is_stale {
            out.push_str(ERASE_DOWN);
        }
        for row in &printed {
            out.push_str(&self.encode(row));
            out.push_str("\r\n");
        }
        for (index, row) in rows.iter().enumerate() {
            if index > 0 {
                out.push_str("\r\n");
            }
            if is_stale || self.drawn.get(index) != Some(row) {
                // The terminal may be narrowed before this arrives. Had these rows not wrapped
                // then, the next frame would climb too far and erase what was printed.
                let letters: usize =
                    row.spans.iter().map(|span| span.content.chars().count()).sum();
                let wraps = is_stale && letters == cells::width(row);
                out.extend([
                    if wraps { "\x1b[?7h" } else { "\x1b[?7l" },
                    "\x1b[2K",
                    &*self.encode(row),
                ]);
            }
        }
        let mut at = rows.len() - 1;
        if !is_stale && self.drawn.len() > rows.len() {
            out.extend(["\n", ERASE_DOWN]);
            at += 1;
        }
        let shown = if caret.is_some() { "\x1b[?25h" } else { "" };
        let _ =
            write!(out, "\x1b[?7h{}\x1b[{}G{shown}\x1b[?2026l", up(at - cursor.0), cursor.1 + 1);
        if size() != (columns, height) {
            return self.draw(finished, Live { rows, caret });
        }
        self.size = (columns, height);
        self.drawn = rows;
        self.cursor = cursor;
        self.shows_cursor = caret.is_some();
        self.write(&out)
    }

    /// Erases the live area, and leaves the cursor where it began.
    pub fn clear(&mut self) -> io::Result<()> {
        let out = format!("{}{ERASE_DOWN}\x1b[?25h", self.move_to_top(size().0));
        self.drawn = Vec::new();
        self.cursor = (0, 0);
        self.shows_cursor = true;
        self.write(&out)
    }

    pub fn set_mode(&mut self, mode: ScreenMode) -> io::Result<()> {
        if self.mode == mode {
            return Ok(());
        }
        self.clear()?;
        self.mode = mode;
        let change = match mode {
            ScreenMode::Full => "\x1b[?1049h\x1b[H",
            ScreenMode::Inline => "\x1b[?1049l",
        };
        // Each of the two screens has its own setting for keys.
        self.write(&format!("{EXTENDED_KEYS_OFF}{change}{EXTENDED_KEYS_ON}"))
    }

    pub fn write(&mut self, codes: &str) -> io::Result<()> {
        self.out.write_all(codes.as_bytes())?;
        self.out.flush()
    }

    /// Returns the codes that move the cursor to the first cell of the live area.
    fn move_to_top(&self, columns: usize) -> String {
        if self.mode == ScreenMode::Full {
            return "\x1b[H".to_owned();
        }
        let (row, column) = self.cursor;
        let above = self.drawn[..row].iter().map(|row| cells::width(row).div_ceil(columns).max(1));
        let is_reflowed = self.reflows && columns < self.size.0;
        up(if is_reflowed { above.sum::<usize>() + column / columns } else { row }) + "\r"
    }

    fn encode(&self, row: &Row) -> String {
        let mut out = String::new();
        for span in &row.spans {
            let _ = match self.codes(span.style) {
                codes if codes.is_empty() => write!(out, "{}", span.content),
                codes => write!(out, "\x1b[{codes}m{}\x1b[0m", span.content),
            };
        }
        out
    }

    fn codes(&self, style: Style) -> String {
        let effects = [
            (Modifier::BOLD, "1"),
            (Modifier::DIM, "2"),
            (Modifier::ITALIC, "3"),
            (Modifier::UNDERLINED, "4"),
            (Modifier::REVERSED, "7"),
            (Modifier::CROSSED_OUT, "9"),
        ];
        let effects =
            effects.into_iter().filter(|(effect, _)| style.add_modifier.contains(*effect));
        let colour = style.fg.filter(|_| self.has_colour).map(|colour| match colour {
            Color::Red => "31",
            Color::Green => "32",
            Color::Yellow => "33",
            Color::Blue => "34",
            Color::Magenta => "35",
            _ => "36",
        });
        effects.map(|(_, code)| code).chain(colour).collect::<Vec<_>>().join(";")
    }
}

fn size() -> (usize, usize) {
    let size =
        crossterm::terminal::window_size().ok().filter(|size| size.columns > 0 && size.rows > 0);
    size.map_or((80, 24), |size| (size.columns.into(), size.rows.into()))
}

fn up(rows: usize) -> String {
    if rows == 0 { String::new() } else { format!("\x1b[{rows}A") }
}
