//! A map's progress on stderr.

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use posse::text::cost_apart;
use posse::{EventKind, MapProgress, Usage};
use posse_tui::Waits;

const TEMPLATE: &str = "{wide_bar} {pos}/{len} · {msg} · {eta} left";
/// Where there is no terminal, a line is printed after each such share of the items.
const STEPS: u32 = 10;

pub struct Bar {
    bar: ProgressBar,
    pub counts: Option<MapProgress>,
    waits: Waits,
}

impl Bar {
    pub fn new(is_drawn: bool) -> Self {
        let target =
            if is_drawn { ProgressDrawTarget::stderr() } else { ProgressDrawTarget::hidden() };
        let style = ProgressStyle::with_template(TEMPLATE).expect("the template is valid");
        let bar = ProgressBar::with_draw_target(None, target).with_style(style);
        Self { bar, counts: None, waits: Waits::default() }
    }

    /// Takes in an event, after which the run has had this `usage`. Gives a line to print, now and
    /// then, if no bar is drawn.
    pub fn follow(&mut self, event: &EventKind, usage: Usage) -> Option<String> {
        let cost = || cost_apart(usage.cost_usd, usage.unconfirmed_usd);
        let is_wait = self.waits.follow(event);
        let line = match event {
            EventKind::MapProgress(counts) => self.advance(*counts, &cost()),
            EventKind::TurnCompleted { .. } | EventKind::Charged { .. } => None,
            _ if is_wait => None,
            _ => return None,
        };
        let counts = self.counts?;
        let mut parts = Vec::from_iter(self.waits.brief());
        parts
            .extend((counts.held > 0).then(|| format!("{} held for the final check", counts.held)));
        parts.extend([format!("{} failed", counts.failed), cost()]);
        self.bar.set_message(parts.join(" · "));
        // Nothing may follow for a long time, so this change must not be skipped as too frequent.
        if is_wait {
            self.bar.force_draw();
        }
        line
    }

    fn advance(&mut self, counts: MapProgress, cost: &str) -> Option<String> {
        let done = |counts: MapProgress| counts.passed + counts.failed + counts.held;
        let before = self.counts.replace(counts);
        self.bar.set_length(counts.total.into());
        self.bar.set_position(done(counts).into());
        // What an earlier run did took no time in this one.
        if before.is_none_or(|before| done(before) > done(counts)) {
            self.bar.reset_eta();
        }
        let step = |counts| done(counts) * STEPS / counts.total;
        let is_due =
            self.bar.is_hidden() && before.is_some_and(|before| step(before) < step(counts));
        is_due.then(|| format!("{counts}, {cost}, {} s left", self.bar.eta().as_secs()))
    }

    /// Takes the bar off the screen while `print` runs.
    pub fn around(&self, print: impl FnOnce()) {
        self.bar.suspend(print);
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
