//! A map's progress on stderr.

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use posse::text::cost_apart;
use posse::{Event, EventKind, MapProgress, Usage};
use posse_tui::{ItemRows, Waits};

const TEMPLATE: &str = "{wide_bar} {pos}/{len} · {msg} · {eta} left\n{prefix}";
/// Without a terminal, progress is printed as a line this many times, at even shares of the items.
const STEPS: u32 = 10;

pub struct Bar {
    bar: ProgressBar,
    pub counts: Option<MapProgress>,
    waits: Waits,
    items: ItemRows,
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
        Self { bar, counts: None, waits: Waits::default(), items: ItemRows::default() }
    }

    /// Updates the bar for `event`. `usage` is the run's total after that event. If no bar is
    /// drawn, this sometimes returns a progress line to print.
    pub fn follow(&mut self, event: &EventKind, usage: Usage) -> Option<String> {
        let cost = || cost_apart(usage.cost_usd, usage.unconfirmed_usd);
        let has_wait_changed = self.waits.follow(event);
        let line = match event {
            EventKind::MapProgress(counts) => self.advance(*counts, &cost()),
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

    /// Draws a row for each item at work under the bar.
    pub fn draw_items(&self) {
        if self.is_drawn() && self.counts.is_some() {
            self.bar.set_prefix(self.items.lines().join("\n"));
        }
    }

    fn advance(&mut self, counts: MapProgress, cost: &str) -> Option<String> {
        let done = |counts: MapProgress| counts.passed + counts.failed + counts.held;
        let before = self.counts.replace(counts);
        self.bar.set_length(counts.total.into());
        self.bar.set_position(done(counts).into());
        // Items that an earlier run finished took no time in this run, so they must not affect the
        // estimate.
        if before.is_none_or(|before| done(before) > done(counts)) {
            self.bar.reset_eta();
        }
        let step = |counts| done(counts) * STEPS / counts.total.max(1);
        let is_due =
            self.bar.is_hidden() && before.is_some_and(|before| step(before) < step(counts));
        is_due.then(|| format!("{counts}, {cost}, {} s left", self.bar.eta().as_secs()))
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
