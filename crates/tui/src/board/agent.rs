//! What the widget knows of one agent, and its row.

use std::time::{Duration, Instant};

use posse_core::{MapProgress, Status, text};
use ratatui::text::Span;

use crate::blocks::{self};
use crate::cells::{self, ACCENT, BOLD, DIM, PLAIN, span};

use super::FRAME;

const SPINNER: [&str; 8] = ["⣾", "⣽", "⣻", "⢿", "⡿", "⣟", "⣯", "⣷"];
pub(super) const WRITING: &str = "writing";
/// How long an agent that has ended stays.
pub(super) const AFTERGLOW: Duration = Duration::from_secs(8);

#[derive(Default)]
pub(crate) struct Agent {
    pub name: String,
    pub(super) kind: String,
    pub(super) task: String,
    pub status: Option<Status>,
    /// When it began, or ended.
    pub(super) since: Option<Instant>,
    pub(super) turns: (u32, u32),
    pub(super) tool_uses: u32,
    pub(super) tokens: u64,
    /// Tokens used, and tokens in all.
    pub context: (u64, u64),
    pub doing: String,
    /// Its counts, if it is a map.
    pub(super) map: Option<MapProgress>,
}

impl Agent {
    pub fn is_running(&self) -> bool {
        self.status == Some(Status::Running)
    }

    pub fn is_writing(&self) -> bool {
        self.is_running() && self.doing == WRITING
    }

    pub fn seconds(&self, now: Instant) -> u64 {
        self.since.map_or(0, |since| now.duration_since(since).as_secs())
    }

    pub fn spinner(&self, now: Instant) -> Span<'static> {
        let frames =
            self.since.map_or(0, |since| now.duration_since(since).as_millis() / FRAME.as_millis());
        span(SPINNER[frames as usize % SPINNER.len()], ACCENT)
    }

    pub fn context_used(&self) -> String {
        format!("{}%", self.context.0.saturating_mul(100) / self.context.1.max(1))
    }

    pub(super) fn is_fading(&self, now: Instant) -> bool {
        let has_ended = self.status.is_some_and(|status| !status.is_open());
        has_ended && self.since.is_some_and(|since| now < since + AFTERGLOW)
    }

    pub(super) fn row(
        &self,
        name_width: usize,
        columns: usize,
        now: Instant,
    ) -> Vec<Span<'static>> {
        let mut name = cells::clip(cells::row(&self.name, BOLD), name_width);
        name.push_span(" ".repeat(name_width + 1 - cells::width(&name)));
        let status = self.status.unwrap_or(Status::Queued);
        let icon = if self.is_running() { self.spinner(now) } else { blocks::icon(status) };
        let mut spans = [vec![icon, Span::raw(" ")], name.spans].concat();
        if !self.is_running() {
            spans.push(span(status.to_string().replace('_', " "), DIM));
            return spans;
        }
        if let Some(counts) = self.map {
            spans.extend([
                span(counts.to_string(), PLAIN),
                span(format!(" · {}", cells::time(self.seconds(now))), DIM),
            ]);
            return spans;
        }
        let limit = if self.turns.1 > 0 { format!("/{}", self.turns.1) } else { String::new() };
        // Padded, so that they stand in columns.
        let figures = [
            format!("{:>3}", cells::time(self.seconds(now))),
            format!("turn {}{limit}", self.turns.0 + 1),
            format!("{:7}", text::counted(self.tool_uses, "tool")),
            format!("{:>5} tok", cells::count(self.tokens)),
            format!("{:>3} ctx", self.context_used()),
        ];
        // On a narrow screen, what it is doing counts most.
        let figures = figures[..(columns / 22).min(figures.len())].join(" · ");
        let room = columns.saturating_sub(name_width + 9 + figures.chars().count());
        let room = if room > 24 { (room * 2 / 5).max(14) } else { room };
        let doing = cells::clip(cells::row(&self.doing, PLAIN), room);
        let kind = if self.kind == posse_core::AgentSpec::DEFAULT_TYPE {
            String::new()
        } else {
            format!("{}: ", self.kind)
        };
        let gap = room.saturating_sub(cells::width(&doing));
        spans.extend(doing.spans);
        spans.push(span(format!("{}  {figures}  {kind}{}", " ".repeat(gap), self.task), DIM));
        spans
    }
}
