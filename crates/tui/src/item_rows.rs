//! A row for each item that is at work, for `posse map` and `posse run` to show under their bar.

use std::time::Instant;

use posse_core::workflow::PhaseProgress;
use posse_core::{Event, EventKind};

use crate::board::Board;
use crate::cells::{self, PLAIN};
use crate::phases::describe_phases;

/// Follows the agents of a map's items while they run.
#[derive(Default)]
pub struct ItemRows(Board);

impl ItemRows {
    /// Updates the rows for `event`, which must be about the agent of an item.
    pub fn follow(&mut self, event: &Event) {
        // The bar tells of waits.
        if matches!(event.kind, EventKind::ProviderWaiting(_)) {
            return;
        }
        self.0.follow(event, Instant::now());
        let agents = &mut self.0.agents;
        match &event.kind {
            EventKind::Completed { .. } | EventKind::Failed { .. } => {
                agents.remove(&event.agent);
            }
            EventKind::Resumed(label) => {
                agents.entry(event.agent).or_default().name.clone_from(&label.name);
            }
            // A reply's calls follow at once, so this stays only after an answer.
            EventKind::TurnCompleted { .. } => {
                agents.entry(event.agent).or_default().doing = "checking".to_owned();
            }
            _ => {}
        }
    }

    /// The rows as plain lines that fit the terminal. A workflow's `phases` come first.
    pub fn lines(&self, phases: &[PhaseProgress]) -> Vec<String> {
        let (columns, height) = crossterm::terminal::size().unwrap_or((80, 24));
        let columns = usize::from(columns).saturating_sub(1);
        let mut rows = self.0.rows(columns, usize::from(height) / 2, Instant::now());
        if !phases.is_empty() {
            rows.insert(
                0,
                cells::clip(cells::row(describe_phases(phases, columns), PLAIN), columns),
            );
        }
        rows.iter().map(|row| row.to_string().trim_end().to_owned()).collect()
    }
}
