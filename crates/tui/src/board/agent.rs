//! What the widget knows of one agent, and its row.

use std::time::{Duration, Instant};

use posse_core::workflow::PhaseProgress;
use posse_core::{MapProgress, Status, text};
use ratatui_core::text::Span;

use crate::blocks::{self};
use crate::cells::{self, ACCENT, BOLD, DIM, PLAIN, span};
use crate::phases::describe_phases;

use super::FRAME;

const SPINNER: [&str; 8] = ["⣾", "⣽", "⣻", "⢿", "⡿", "⣟", "⣯", "⣷"];
/// The columns before a row, and those before its phases.
const MARGINS: usize = 4;
pub(super) const WRITING: &str = "writing";
/// How long the row of an agent that has ended stays on the screen.
pub(super) const SHOWN_AFTER_END: Duration = Duration::from_secs(8);

#[derive(Default)]
pub(crate) struct Agent {
    pub name: String,
    pub(super) agent_type: String,
    pub(super) task: String,
    pub status: Option<Status>,
    /// When the agent's task began or, if it is over, when it ended.
    pub(super) since: Option<Instant>,
    pub(super) turns: u32,
    /// The limit on turns, or 0 if there is none.
    pub(super) max_turns: u32,
    pub(super) tool_uses: u32,
    pub(super) tokens: u64,
    /// How many tokens of the context window are in use.
    pub context_tokens: u64,
    pub(super) context_window: u64,
    pub doing: String,
    /// The counts of items, if this row is a map's.
    pub map: Option<MapProgress>,
    /// The counts of each phase, if this row is a workflow's.
    pub phases: Option<Vec<PhaseProgress>>,
    /// The last line that the workflow's script has logged.
    pub(super) logged: Option<String>,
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
        match self.context_window {
            // A terminal that has attached during a task is told the size only at the next one.
            0 if self.context_tokens > 0 => "?".to_owned(),
            window => format!("{}%", self.context_tokens.saturating_mul(100) / window.max(1)),
        }
    }

    pub(super) fn has_just_ended(&self, now: Instant) -> bool {
        let has_ended = self.status.is_some_and(|status| !status.is_open());
        has_ended && self.since.is_some_and(|since| now < since + SHOWN_AFTER_END)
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
            if self.phases.is_some() {
                spans.push(span("workflow ", DIM));
            }
            spans.extend([
                span(counts.to_string(), PLAIN),
                span(format!(" · {}", cells::time(self.seconds(now))), DIM),
            ]);
            if let Some(phases) = &self.phases {
                let used = MARGINS + spans.iter().map(Span::width).sum::<usize>();
                let line = describe_phases(phases, columns.saturating_sub(used));
                spans.push(span(format!("  {line}"), PLAIN));
            }
            return spans;
        }
        let limit = if self.max_turns > 0 { format!("/{}", self.max_turns) } else { String::new() };
        // Each figure has the columns that it needs, because what the agent is doing matters most.
        // The figures are padded, so that they stand in columns.
        let figures = [
            (22, format!("{:>3}", cells::time(self.seconds(now)))),
            (96, format!("turn {}{limit}", self.turns + 1)),
            (76, format!("{:7}", text::counted(self.tool_uses, "tool"))),
            (50, format!("{:>5} tok", cells::count(self.tokens))),
            (64, format!("{:>3} ctx", self.context_used())),
        ];
        let fitting = figures.into_iter().filter(|(needed, _)| columns >= *needed);
        let figures = fitting.map(|(_, figure)| figure).collect::<Vec<_>>().join(" · ");
        let room = columns.saturating_sub(name_width + 9 + figures.chars().count());
        let room = if room > 24 { (room * 2 / 5).max(14) } else { room };
        let doing = cells::clip(cells::row(&self.doing, PLAIN), room);
        let agent_type = if self.agent_type == posse_core::AgentSpec::DEFAULT_TYPE {
            String::new()
        } else {
            format!("{}: ", self.agent_type)
        };
        let gap = room.saturating_sub(cells::width(&doing));
        spans.extend(doing.spans);
        spans.push(span(format!("{}  {figures}  {agent_type}{}", " ".repeat(gap), self.task), DIM));
        spans
    }
}
