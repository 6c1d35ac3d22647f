//! Lays out the live area.

use std::io;
use std::time::Instant;

use posse_core::AgentId;
use posse_protocol::{Mode, Setup};

use super::App;
use crate::cells::{self, BAD, BOLD, DIM, JOB, PLAIN, Row, WARN, span};
use crate::screen::{Live, ScreenMode};
use crate::viewer::Subject;

/// A screen with fewer rows has none to spare for gaps, or for rows that wrap in a resize.
const SHORT_SCREEN: usize = 15;
const NARROW_ROWS: usize = 48;

impl App {
    /// Draws one frame, and says when the next is due if nothing happens.
    pub(super) fn draw(&mut self, now: Instant) -> io::Result<Option<Instant>> {
        // Later output would push what the question is about off the screen.
        let mut holds_output = false;
        let is_full = self.viewer.is_some() || self.panels.has_overlay();
        if let Some(dialog) = self.dialogs.update(now, !is_full) {
            if !dialog.has_printed_details {
                dialog.has_printed_details = true;
                self.feed.print(dialog.details.clone());
            }
            if dialog.is_unprompted && !dialog.has_rung {
                dialog.has_rung = true;
                self.ring(posse_protocol::Occasion::Question);
            }
        } else if let Some(dialog) = self.dialogs.open() {
            holds_output = dialog.is_unprompted;
        }
        self.screen.set_mode(if is_full { ScreenMode::Full } else { ScreenMode::Inline })?;
        let (columns, height) = self.screen.room();
        self.panels.resize((columns, height));
        let overlay = self.panels.overlay(columns, height, self.dialogs.due(now).is_some());
        let (finished, live) = match self.viewer.take() {
            None if is_full => (Vec::new(), overlay.unwrap_or_default()),
            Some(mut viewer) => {
                let live = viewer.view(self.title(viewer.subject.as_ref(), now), columns, height);
                self.viewer = Some(viewer);
                (Vec::new(), live)
            }
            None if holds_output => (Vec::new(), self.live(columns, height, now)),
            None => (std::mem::take(&mut self.feed.finished), self.live(columns, height, now)),
        };
        self.screen.draw(&finished, live)?;
        let dialog = self.dialogs.due(now).filter(|_| !is_full);
        let hint = self.dialogs.takes_keys_from(now);
        let changes = [self.board.next_change(now), dialog, hint, self.panels.next_change(now)];
        Ok(changes.into_iter().flatten().min())
    }

    fn title(&self, subject: Option<&Subject>, now: Instant) -> Row {
        let mut title = match subject.and_then(|subject| self.board.agents.get(&subject.agent)) {
            Some(agent) if agent.is_running() => {
                vec![
                    agent.spinner(now),
                    span(format!(" {} ", agent.name), BOLD),
                    span(&agent.doing, DIM),
                ]
            }
            Some(agent) => {
                let status = agent.status.map(|status| status.to_string()).unwrap_or_default();
                vec![span(format!("{} ", agent.name), BOLD), span(status, DIM)]
            }
            // The widget does not follow the items of a map.
            None => vec![span(
                subject.map_or("The latest output, whole", |subject| &subject.name),
                BOLD,
            )],
        };
        if self.dialogs.due(now).is_some() {
            title.push(span("  A question waits: Esc", WARN));
        }
        title.into()
    }

    /// Lays out the live area. The editor and the status line get their rows first, and the rest
    /// share what is left.
    fn live(&mut self, columns: usize, height: usize, now: Instant) -> Live {
        let (input, hint) = self.input_area(columns, height, now);
        let free_rows = height.saturating_sub(input.rows.len());
        let mut below = self.completion.rows(free_rows.min(8));
        if let Some(hint) = &hint {
            below = vec![cells::row(hint, DIM)];
        } else if below.is_empty() {
            below = vec![self.status(now)];
        }
        if hint.is_none() && self.completion.chosen().is_none() {
            below.splice(..0, self.panels.rows(columns, now).take(height / 4));
        }
        below.truncate(free_rows);

        // Only half of the free rows are used. When the terminal is narrowed it wraps these rows,
        // and any that it pushes into the scrollback cannot be erased.
        let left = height.saturating_sub(input.rows.len() + below.len());
        let mut rows = Vec::from_iter(self.working(now).filter(|_| hint.is_none() && left > 0));
        let is_short = height < SHORT_SCREEN;
        let width = if is_short { columns.min(NARROW_ROWS) } else { columns };
        rows.extend(self.board.rows(width, left.saturating_sub(rows.len()) / 2, now));
        if !is_short && left > rows.len() + 3 {
            if !rows.is_empty() {
                rows.push(Row::default());
            }
            rows.insert(0, Row::default());
        }
        let reply = if hint.is_none() {
            let mut reply = cells::wrap_all(&self.feed.reply.open_part(), columns);
            if !self.feed.reasoning.is_empty() {
                reply.push(Row::default());
                reply.extend(self.feed.reasoning.live_rows(columns));
            }
            reply
        } else {
            Vec::new()
        };
        let shown = reply.len().saturating_sub(left.saturating_sub(rows.len()) / 2);
        rows.splice(..0, reply.into_iter().skip(shown));

        let caret = input.caret.filter(|_| self.board.selected.is_none() || hint.is_some());
        let caret = caret.map(|(row, column)| (rows.len() + row, column));
        Live { rows: [rows, input.rows, below].concat(), caret }
    }

    /// Lays out the open dialog with its line of hints, or else the editor, which has no such line.
    fn input_area(
        &mut self,
        columns: usize,
        height: usize,
        now: Instant,
    ) -> (Live, Option<String>) {
        let takes_keys = self.dialogs.takes_keys_from(now).is_none();
        let needs_arrow = self.dialogs.lacks_focus() && !self.editor.is_empty();
        let others = match self.dialogs.others_waiting() {
            0 => String::new(),
            count => format!(" · → next of {} questions", count + 1),
        };
        if let Some(dialog) = self.dialogs.open() {
            let hint = if needs_arrow {
                "Press an arrow key to answer, or type on"
            } else {
                dialog.hint()
            };
            let view = dialog.view(columns, height.saturating_sub(1).min(12));
            // The hints name keys, so they appear only once those keys work.
            let hints = if takes_keys { format!("  {hint}{others}") } else { String::new() };
            return (view, Some(hints));
        }
        let placeholder = match self.board.main() {
            _ if self.board.selected.is_some() => "",
            Some(_) => "Enter steers · Tab queues · Esc interrupts",
            None => "Ask for anything, or /help",
        };
        (self.editor.view(columns, (height / 3).min(10), placeholder), None)
    }

    fn working(&self, now: Instant) -> Option<Row> {
        if self.runs_user_command() {
            return Some(cells::row("  Your command runs. Esc ends it.", DIM));
        }
        let main = self.board.main()?;
        let time = format!(" · {}", cells::time(main.seconds(now)));
        Some(
            vec![main.spinner(now), span(format!(" {}", main.doing), PLAIN), span(time, DIM)]
                .into(),
        )
    }

    fn status(&self, now: Instant) -> Row {
        let session = match &self.command_context.session {
            _ if self.dialogs.due(now).is_some() => {
                return cells::row("  A question waits until you pause.", WARN);
            }
            _ if self.board.selected.is_some() => {
                return cells::row("  Enter opens · x stops · Esc goes back", DIM);
            }
            None => return cells::row("  no model · /login", DIM),
            Some(session) => session,
        };
        let Setup { model, mode } = &session.setup;
        let mode = self.wanted_mode.unwrap_or(*mode);
        let budget = session.info.budget;
        let context = self.board.agents.get(&AgentId::MAIN).filter(|main| main.context_tokens > 0);
        let context =
            context.map(|main| format!(" · context {}", main.context_used())).unwrap_or_default();
        let mut spent = match (self.usage.cost_usd, budget.tokens) {
            (None, None) => format!("{} tokens", cells::count(self.usage.tokens())),
            (_, Some(limit)) if budget.usd.is_none() => {
                format!("{} of {} tokens", cells::count(self.usage.tokens()), cells::count(limit))
            }
            _ => cells::cost_apart(self.usage),
        };
        if let Some(limit) = budget.usd {
            spent += &format!(" of {}", cells::cost(Some(limit)));
        }
        let style = match mode {
            Mode::Bypass => BAD,
            Mode::Plan => JOB,
            Mode::Auto => WARN,
            _ => DIM,
        };
        let agents = if self.board.items(now).is_empty() { "" } else { " · ↓ agents" };
        let rest = span(format!("{context} · {spent}{agents}"), DIM);
        vec![span(format!("  {model} · "), DIM), span(mode.as_str(), style), rest].into()
    }
}
