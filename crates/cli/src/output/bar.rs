//! The progress of a map or a workflow, on stderr.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use posse::text::cost_apart;
use posse::{Event, EventKind, MapProgress, Usage};
use posse_core::workflow::PhaseProgress;
use posse_tui::{ItemRows, Waits, describe_phases};

const TEMPLATE: &str = "{wide_bar} {pos}/{len} · {msg} · {eta} left\n{prefix}";
/// A script makes its calls as it goes, so the time that is left is unknown.
const WORKFLOW_TEMPLATE: &str = "{wide_bar} {pos}/{len} · {msg}\n{prefix}";
/// Without a terminal, a workflow gets its first line when this many agents have ended.
const FIRST_LINE_AGENTS: u32 = 10;
/// Its next line comes when that number has doubled, or with the first change after this time.
const LINE_INTERVAL: Duration = Duration::from_secs(60);
/// Without a terminal, a map's progress is printed as a line this many times, at even shares of the items.
const STEPS: u32 = 10;

pub struct Bar {
    bar: ProgressBar,
    pub counts: Option<MapProgress>,
    waits: Waits,
    items: ItemRows,
    workflow: Option<WorkflowProgress>,
    /// Whether the events are from the past. They then come all at once, so they show no pace.
    is_replaying: bool,
}

struct WorkflowProgress {
    phases: Vec<PhaseProgress>,
    last_line_at: Instant,
    /// How many agents must have ended for the next line.
    next_line_agents: u32,
}

impl Bar {
    /// Makes a bar that is drawn if stderr is a terminal.
    pub fn on_stderr() -> Self {
        Self::new(ProgressDrawTarget::stderr())
    }

    /// Makes a bar that only counts.
    pub fn hidden() -> Self {
        Self::new(ProgressDrawTarget::hidden())
    }

    fn new(target: ProgressDrawTarget) -> Self {
        let style = ProgressStyle::with_template(TEMPLATE).expect("the template is valid");
        let bar = ProgressBar::with_draw_target(None, target).with_style(style);
        Self {
            bar,
            counts: None,
            waits: Waits::default(),
            items: ItemRows::default(),
            workflow: None,
            is_replaying: false,
        }
    }

    /// Makes it a workflow's bar, which has phases and no estimate.
    pub fn for_workflow(mut self) -> Self {
        let style = ProgressStyle::with_template(WORKFLOW_TEMPLATE).expect("the template is valid");
        self.bar.set_style(style);
        self.workflow = Some(WorkflowProgress {
            phases: Vec::new(),
            last_line_at: Instant::now(),
            next_line_agents: FIRST_LINE_AGENTS,
        });
        self
    }

    /// Leaves the time that is left out of the lines, until [`Bar::end_replay`].
    pub fn begin_replay(&mut self) {
        self.is_replaying = true;
    }

    /// Estimates the time that is left from the events that come after this.
    pub fn end_replay(&mut self) {
        if self.is_replaying {
            self.is_replaying = false;
            // The bar skips positions that come fast, and would count those as new progress.
            self.bar.tick();
            self.bar.reset_eta();
        }
    }

    /// A workflow's phases on one line, if it has any.
    pub fn phases_line(&self, columns: usize) -> Option<String> {
        let phases = &self.workflow.as_ref()?.phases;
        (!phases.is_empty()).then(|| describe_phases(phases, columns))
    }

    /// Updates the bar for `event`. `usage` is the run's total after that event. If no bar is
    /// drawn, this sometimes returns a progress line to print.
    pub fn follow(&mut self, event: &EventKind, usage: Usage) -> Option<String> {
        let cost = || cost_apart(usage.cost_usd, usage.unconfirmed_usd);
        let has_wait_changed = self.waits.follow(event);
        let line = match event {
            EventKind::MapProgress(counts) => self.advance(*counts, &cost()),
            EventKind::Phases { phases } => self.advance_phases(phases, &cost()),
            EventKind::TurnCompleted { .. } | EventKind::Charged { .. } => None,
            _ if has_wait_changed => None,
            _ => return None,
        };
        let counts = self.counts?;
        let mut parts = Vec::from_iter(self.waits.brief());
        if counts.held > 0 {
            parts.push(format!("{} held for the final check", counts.held));
        }
        parts.extend([format!("{} failed", counts.failed), cost()]);
        self.bar.set_message(parts.join(" · "));
        // Nothing may follow for a long time, so this change must not be skipped as too frequent.
        if has_wait_changed {
            self.bar.force_draw();
        }
        line
    }

    pub fn is_drawn(&self) -> bool {
        !self.bar.is_hidden()
    }

    /// Updates the row of the item that `event` is about.
    pub fn follow_item(&mut self, event: &Event) {
        if self.is_drawn() {
            self.items.follow(event);
        }
    }

    /// Draws the phases and a row for each item at work under the bar.
    pub fn draw_items(&self) {
        if self.is_drawn() && self.counts.is_some() {
            let phases = self.workflow.as_ref().map_or(&[][..], |workflow| &workflow.phases);
            self.bar.set_prefix(self.items.lines(phases).join("\n"));
        }
    }

    fn advance(&mut self, counts: MapProgress, cost: &str) -> Option<String> {
        let done = |counts: MapProgress| counts.passed + counts.failed + counts.held;
        let before = self.counts.replace(counts);
        self.bar.set_length(counts.total.into());
        self.bar.set_position(done(counts).into());
        if self.workflow.is_some() {
            return None;
        }
        // Items that an earlier run finished took no time in this run, so they must not affect the
        // estimate.
        if before.is_none_or(|before| done(before) > done(counts)) {
            self.bar.reset_eta();
        }
        let step = |counts| done(counts) * STEPS / counts.total.max(1);
        let is_due =
            self.bar.is_hidden() && before.is_some_and(|before| step(before) < step(counts));
        if !is_due {
            return None;
        }
        if self.is_replaying {
            return Some(format!("{counts}, {cost}"));
        }
        Some(format!("{counts}, {cost}, {} s left", self.bar.eta().as_secs()))
    }

    /// The phases come after the counts of the same change, so a workflow's line is made here.
    fn advance_phases(&mut self, phases: &[PhaseProgress], cost: &str) -> Option<String> {
        let workflow = self.workflow.as_mut()?;
        workflow.phases = phases.to_vec();
        let counts = self.counts.filter(|_| self.bar.is_hidden())?;
        let ended = (counts.passed + counts.failed).saturating_sub(counts.reused);
        if ended >= workflow.next_line_agents {
            workflow.next_line_agents = ended * 2;
        } else if workflow.last_line_at.elapsed() < LINE_INTERVAL {
            return None;
        }
        workflow.last_line_at = Instant::now();
        let phases = self.phases_line(usize::MAX).map(|line| format!(": {line}"));
        Some(format!("{counts}, {cost}{}", phases.unwrap_or_default()))
    }

    /// Takes the bar off the screen while `print` runs.
    pub fn hide_while(&self, print: impl FnOnce()) {
        self.bar.suspend(print);
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
