//! A map's progress on stderr.

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use posse::text::cost;
use posse::{MapProgress, Usage};

const TEMPLATE: &str = "{wide_bar} {pos}/{len} · {msg} · {eta} left";
/// Where there is no terminal, a line is printed after each such share of the items.
const STEPS: u32 = 10;

pub struct Bar {
    bar: ProgressBar,
    pub counts: Option<MapProgress>,
}

impl Bar {
    pub fn new(is_drawn: bool) -> Self {
        let target =
            if is_drawn { ProgressDrawTarget::stderr() } else { ProgressDrawTarget::hidden() };
        let style = ProgressStyle::with_template(TEMPLATE).expect("the template is valid");
        Self { bar: ProgressBar::with_draw_target(None, target).with_style(style), counts: None }
    }

    /// Gives a line to print, now and then, if no bar is drawn.
    pub fn update(&mut self, counts: MapProgress, usage: Usage) -> Option<String> {
        let done = |counts: MapProgress| counts.passed + counts.failed + counts.held;
        let (before, cost) = (self.counts.replace(counts), cost(usage.cost_usd));
        self.bar.set_length(counts.total.into());
        let held = match counts.held {
            0 => String::new(),
            held => format!("{held} held for the final check · "),
        };
        self.bar.set_message(format!("{held}{} failed · {cost}", counts.failed));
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
