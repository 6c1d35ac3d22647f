//! The part of a file or folder that one call returns.

use std::fmt::Write;

use posse_core::ToolError;

use crate::files::Target;

const MAX_ROWS: usize = 2000;
const MAX_BYTES: usize = 20_000;

/// Collects rows, from an offset on, until a limit is reached.
#[derive(Clone)]
pub(super) struct Page {
    text: String,
    /// The number of the first row, from 1.
    first: usize,
    limit: usize,
    rows: usize,
}

/// What the rows are called in messages.
pub(super) struct Unit {
    pub singular: &'static str,
    pub plural: &'static str,
}

impl Unit {
    fn name(&self, count: usize) -> &str {
        if count == 1 { self.singular } else { self.plural }
    }
}

/// How many rows the whole file or folder has.
#[derive(Clone, Copy)]
pub(super) enum Total {
    Exactly(usize),
    AtLeast(usize),
}

impl Page {
    /// An `offset` or `limit` of 0 counts as absent, because models that fill in every field send 0
    /// for "no preference".
    pub(super) fn new(offset: Option<usize>, limit: Option<usize>) -> Self {
        let limit = limit.filter(|limit| *limit > 0).map_or(MAX_ROWS, |limit| limit.min(MAX_ROWS));
        Self { text: String::new(), first: offset.unwrap_or(1).max(1), limit, rows: 0 }
    }

    pub(super) fn rows_before(&self) -> usize {
        self.first - 1
    }

    /// The number of the last row that could be on the page.
    pub(super) fn last_row(&self) -> usize {
        self.rows_before().saturating_add(self.limit)
    }

    pub(super) fn is_full(&self) -> bool {
        self.rows == self.limit
    }

    /// Makes room on a new page for about `bytes` of rows, so that it need not grow step by step.
    pub(super) fn reserve(&mut self, bytes: usize) {
        if self.rows == 0 {
            self.text.reserve(bytes + bytes / 8);
        }
    }

    /// Adds the row that `write` appends, and says whether it fitted. If not, the page is full.
    pub(super) fn push(&mut self, write: impl FnOnce(&mut String)) -> bool {
        let before = self.text.len();
        write(&mut self.text);
        self.text.push('\n');
        let fits = self.text.len() <= MAX_BYTES || self.rows == 0;
        if fits {
            self.rows += 1;
        } else {
            self.text.truncate(before);
            self.limit = self.rows;
        }
        fits
    }

    /// The rows, and a note on what follows them.
    pub(super) fn finish(
        mut self,
        target: &Target,
        unit: &Unit,
        total: Total,
    ) -> Result<String, ToolError> {
        let (count, at_least) = match total {
            Total::Exactly(count) => (count, ""),
            Total::AtLeast(count) => (count, "At least "),
        };
        if count == 0 {
            return Ok(format!("[{target} is empty.]"));
        }
        if self.rows == 0 {
            return Err(ToolError::new(format!(
                "Offset {} is past the end: {target} has {count} {}. Use a smaller one.",
                self.first,
                unit.name(count)
            )));
        }
        let next = self.first + self.rows;
        let more = count + 1 - next;
        if more == 0 {
            // The last row needs no line end.
            self.text.pop();
        } else {
            let unit = unit.name(more);
            let _ = write!(self.text, "[{at_least}{more} more {unit}: go on with offset {next}.]");
        }
        Ok(self.text)
    }
}
