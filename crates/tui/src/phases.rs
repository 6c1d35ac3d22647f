//! A workflow's phases on one line.

use posse_core::workflow::PhaseProgress;
use ratatui_core::text::Span;

/// Lists `phases` with their counts. If they need more than `columns`, the first ones that have
/// ended make way for those at work. The line may still be too long.
pub fn describe_phases(phases: &[PhaseProgress], columns: usize) -> String {
    let has_ended =
        |phase: &PhaseProgress| phase.counts.passed + phase.counts.failed == phase.counts.total;
    let latest = phases.iter().rposition(|phase| phase.counts.total > 0).unwrap_or(0);
    let mut first = 0;
    loop {
        let skipped = (first > 0).then(|| "…".to_owned());
        let shown = phases[first..].iter().map(ToString::to_string);
        let line = Vec::from_iter(skipped.into_iter().chain(shown)).join(" · ");
        if first == latest || !has_ended(&phases[first]) || Span::raw(&line).width() <= columns {
            return line;
        }
        first += 1;
    }
}
