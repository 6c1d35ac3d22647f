//! The agents widget by itself, for a run that takes no input.

use std::io::{self, Stderr};
use std::time::{Duration, Instant};

use posse_core::Event;
use posse_protocol::Snapshot;

use crate::board::{self, Board};
use crate::cells::{self, PLAIN, Paragraph};
use crate::screen::{Live, Screen};

/// Draws live rows on stderr, which must be a terminal. Lines given to [`AgentRows::print`] appear
/// above them.
pub struct AgentRows {
    screen: Screen<Stderr>,
    board: Board,
    finished: Vec<Paragraph>,
}

impl AgentRows {
    /// How often to draw while nothing happens.
    pub const FRAME: Duration = board::FRAME;

    /// Makes rows for the agents in `snapshot`.
    pub fn new(snapshot: &Snapshot) -> Self {
        Self { screen: Screen::new(io::stderr()), board: Board::of(snapshot), finished: Vec::new() }
    }

    /// Updates the rows for `event`.
    pub fn follow(&mut self, event: &Event) {
        self.board.follow(event, Instant::now());
    }

    /// Prints `text` above the rows at the next draw.
    pub fn print(&mut self, text: &str) {
        self.finished.extend(text.lines().map(|line| cells::row(line, PLAIN).into()));
    }

    /// Draws one frame. Errors are ignored, because a terminal that has gone must not stop the run.
    pub fn draw(&mut self) {
        let (columns, height) = self.screen.room();
        let mut rows = self.board.rows(columns, height / 2, Instant::now());
        rows.push(Default::default());
        let live = Live { caret: Some((rows.len() - 1, 0)), rows };
        let _ = self.screen.draw(&std::mem::take(&mut self.finished), live);
    }
}

impl Drop for AgentRows {
    fn drop(&mut self) {
        self.draw();
        let _ = self.screen.clear();
    }
}
