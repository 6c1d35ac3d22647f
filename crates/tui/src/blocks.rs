//! How the things that happen look in the scrollback.

use posse_core::{AgentLabel, Outcome, Status, text};
use ratatui::style::Style;
use ratatui::text::Span;
use serde_json::Value;

use crate::cells::{self, ACCENT, BAD, BOLD, DIM, GOOD, PLAIN, Para, Row, WARN, marked, span};

/// The arguments that say most about a call.
const TELLING: [&str; 12] = [
    "action",
    "name",
    "agent",
    "job",
    "pattern",
    "path",
    "command",
    "description",
    "url",
    "input",
    "goal",
    "script",
];
const EXCERPT_CHARS: usize = 200;
/// For a block that is never cut.
pub(crate) const WHOLE: usize = usize::MAX;

/// A call in a few words, on one line.
pub fn call_summary(tool: &str, arguments: &Value) -> String {
    let telling = TELLING.iter().filter_map(|key| arguments[key].as_str());
    let words: Vec<_> =
        [tool].into_iter().chain(telling.map(|word| text::head(word, 500))).collect();
    text::one_line(&words.join(" "), 120)
}

pub(crate) fn icon(status: Status) -> Span<'static> {
    match status {
        Status::Completed => span("✓", GOOD),
        Status::WrappedUp => span("✓", WARN),
        Status::Stopped => span("■", DIM),
        Status::Aborted => span("!", WARN),
        Status::Error => span("✗", BAD),
        _ => span("·", ACCENT),
    }
}

pub(crate) fn note(text: &str) -> Vec<Para> {
    marked(span("  ", PLAIN), text, DIM)
}

pub(crate) fn error(text: &str) -> Vec<Para> {
    marked(span("✗ ", BAD), text, PLAIN)
}

pub(crate) fn warning(text: &str) -> Vec<Para> {
    marked(span("! ", WARN), text, PLAIN)
}

pub(crate) fn prompt(text: &str, most: usize) -> Vec<Para> {
    gap(cut(marked(span("› ", ACCENT.bold()), text, BOLD), most))
}

pub(crate) fn gap(mut paras: Vec<Para>) -> Vec<Para> {
    paras.insert(0, Para::default());
    paras
}

/// At most `most` of `paras`, and a count of the rest.
pub(crate) fn cut(mut paras: Vec<Para>, most: usize) -> Vec<Para> {
    if let more @ 2.. = paras.len().saturating_sub(most) {
        paras.truncate(most);
        paras.extend(note(&format!("… {more} more lines (Ctrl-O)")));
    }
    if most != WHOLE {
        let limit = EXCERPT_CHARS * most;
        paras
            .iter_mut()
            .for_each(|para| para.row = cells::clip(std::mem::take(&mut para.row), limit));
    }
    paras
}

/// A program's output, without its colours.
pub(crate) fn output(text: &str, most: usize) -> Vec<Para> {
    cut(note(anstream::adapter::strip_str(text).to_string().trim_end()), most)
}

pub(crate) fn call(summary: &str, failed: bool) -> Para {
    let (tool, rest) = summary.split_at(summary.find(' ').unwrap_or(summary.len()));
    let mark = if failed { span("✗ ", BAD) } else { span("● ", GOOD) };
    Para { row: vec![mark, span(tool, BOLD), span(rest, PLAIN)].into(), hang: Span::raw("  ") }
}

pub(crate) fn diff(diff: &str, most: usize) -> Vec<Para> {
    let styled = diff.lines().skip(2).flat_map(|line| {
        let style = match line.as_bytes().first() {
            Some(b'+') => GOOD,
            Some(b'-') => BAD,
            _ => DIM,
        };
        marked(Span::raw("  "), line, style)
    });
    cut(styled.collect(), most)
}

/// A box with no right edge, so that it survives a change of width.
pub(crate) fn boxed(colour: Style, title: Vec<Span<'static>>, body: Vec<Para>) -> Vec<Para> {
    let bar = span("│ ", colour);
    let top = Row::from([vec![span("╭ ", colour)], title].concat());
    let mut paras = vec![Para::default(), Para { row: top, hang: bar.clone() }];
    for Para { mut row, hang } in body {
        row.spans.insert(0, bar.clone());
        paras.push(Para { row, hang: span(format!("│ {}", " ".repeat(hang.width())), colour) });
    }
    paras.push(cells::row("╰", colour).into());
    paras
}

pub(crate) fn lines(text: &str, most: usize) -> Vec<Para> {
    cut(marked(Span::default(), text.trim_end(), PLAIN), most)
}

pub(crate) fn result(label: &AgentLabel, outcome: &Outcome, most: usize) -> Vec<Para> {
    let icon = icon(outcome.status);
    let figures = format!(
        " {} · {} · {} tokens · {}",
        outcome.status.to_string().replace('_', " "),
        text::counted(outcome.turns, "turn"),
        cells::count(outcome.usage.tokens()),
        cells::time(outcome.duration_ms / 1000),
    );
    let mut body = outcome.error.as_deref().map(|error| lines(error, most)).unwrap_or_default();
    let answer = crate::stream::whole(text::head(&outcome.result, most.saturating_mul(1000)));
    body.extend(cut(answer.into_iter().skip(1).collect(), most));
    body.extend(outcome.changes.iter().flat_map(|changes| lines(changes, most)));
    boxed(icon.style, vec![icon, span(format!(" {}", label.name), BOLD), span(figures, DIM)], body)
}
