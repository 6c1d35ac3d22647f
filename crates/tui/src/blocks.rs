//! How the things that happen look in the scrollback.

use posse_core::{AgentLabel, JobEnding, JobKind, JobLabel, Outcome, Status, text};
use ratatui_core::style::Style;
use ratatui_core::text::Span;
use serde_json::Value;

use crate::cells::{self, ACCENT, BAD, BOLD, DIM, GOOD, PLAIN, Paragraph, Row, WARN, marked, span};

/// The arguments that say most about a call.
const KEY_ARGUMENTS: [&str; 13] = [
    "action",
    "name",
    "agent",
    "job",
    "pattern",
    "path",
    "command",
    "description",
    "url",
    "fetch",
    "input",
    "goal",
    "script",
];
const EXCERPT_CHARS: usize = 200;
/// The line limit of a block that is never cut.
pub(crate) const WHOLE: usize = usize::MAX;

/// Describes a tool call in a few words, on one line.
pub fn call_summary(tool: &str, arguments: &Value) -> String {
    let arguments = KEY_ARGUMENTS.iter().filter_map(|key| arguments[key].as_str());
    let words: Vec<_> =
        [tool].into_iter().chain(arguments.map(|word| text::head(word, 500))).collect();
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

pub(crate) fn note(text: &str) -> Vec<Paragraph> {
    marked(span("  ", PLAIN), text, DIM)
}

pub(crate) fn error(text: &str) -> Vec<Paragraph> {
    marked(span("✗ ", BAD), text, PLAIN)
}

pub(crate) fn warning(text: &str) -> Vec<Paragraph> {
    marked(span("! ", WARN), text, PLAIN)
}

pub(crate) fn prompt(text: &str, max_lines: usize) -> Vec<Paragraph> {
    gap(cut(marked(span("› ", ACCENT.bold()), text, BOLD), max_lines))
}

pub(crate) fn gap(mut paragraphs: Vec<Paragraph>) -> Vec<Paragraph> {
    paragraphs.insert(0, Paragraph::default());
    paragraphs
}

/// Keeps at most `max_lines` of `paragraphs`, and adds a count of the rest.
pub(crate) fn cut(mut paragraphs: Vec<Paragraph>, max_lines: usize) -> Vec<Paragraph> {
    if let more @ 2.. = paragraphs.len().saturating_sub(max_lines) {
        paragraphs.truncate(max_lines);
        paragraphs.extend(note(&format!("… {more} more lines (Ctrl-O)")));
    }
    if max_lines != WHOLE {
        let limit = EXCERPT_CHARS * max_lines;
        for paragraph in &mut paragraphs {
            paragraph.row = cells::clip(std::mem::take(&mut paragraph.row), limit);
        }
    }
    paragraphs
}

/// A program's output, without its colours.
pub(crate) fn output(text: &str, max_lines: usize) -> Vec<Paragraph> {
    cut(note(anstream::adapter::strip_str(text).to_string().trim_end()), max_lines)
}

pub(crate) fn call(summary: &str, failed: bool) -> Paragraph {
    let (tool, rest) = summary.split_at(summary.find(' ').unwrap_or(summary.len()));
    let mark = if failed { span("✗ ", BAD) } else { span("● ", GOOD) };
    Paragraph {
        row: vec![mark, span(tool, BOLD), span(rest, PLAIN)].into(),
        indent: Span::raw("  "),
    }
}

/// One file's diff, without the two lines that name the file.
pub(crate) fn diff(diff: &str, max_lines: usize) -> Vec<Paragraph> {
    cut(diff.lines().skip(2).flat_map(diff_line).collect(), max_lines)
}

/// The diffs of any number of files, with their names.
pub(crate) fn patch(patch: &str) -> Vec<Paragraph> {
    patch.lines().flat_map(diff_line).collect()
}

fn diff_line(line: &str) -> Vec<Paragraph> {
    let style = match line.as_bytes().first() {
        Some(b'+') => GOOD,
        Some(b'-') => BAD,
        _ => DIM,
    };
    marked(Span::raw("  "), line, style)
}

/// A box with no right edge, so that it survives a change of width.
pub(crate) fn boxed(
    colour: Style,
    title: Vec<Span<'static>>,
    body: Vec<Paragraph>,
) -> Vec<Paragraph> {
    let bar = span("│ ", colour);
    let top = Row::from([vec![span("╭ ", colour)], title].concat());
    let mut paragraphs = vec![Paragraph::default(), Paragraph { row: top, indent: bar.clone() }];
    for Paragraph { mut row, indent } in body {
        row.spans.insert(0, bar.clone());
        paragraphs.push(Paragraph {
            row,
            indent: span(format!("│ {}", " ".repeat(indent.width())), colour),
        });
    }
    paragraphs.push(cells::row("╰", colour).into());
    paragraphs
}

pub(crate) fn lines(text: &str, max_lines: usize) -> Vec<Paragraph> {
    cut(marked(Span::default(), text.trim_end(), PLAIN), max_lines)
}

pub(crate) fn job_ended(label: &JobLabel, ending: &JobEnding) -> Vec<Paragraph> {
    let how = match (&ending.error, ending.code, label.kind) {
        (Some(error), ..) => error.clone(),
        (_, Some(code), JobKind::Monitor) => format!("exit code {code}"),
        _ => ending.event.to_string(),
    };
    note(&format!("The {} {} ended: {how}.", label.kind, label.name))
}

pub(crate) fn result(label: &AgentLabel, outcome: &Outcome, max_lines: usize) -> Vec<Paragraph> {
    let icon = icon(outcome.status);
    let figures = format!(
        " {} · {} · {} tokens · {}",
        outcome.status.to_string().replace('_', " "),
        text::counted(outcome.turns, "turn"),
        cells::count(outcome.usage.tokens()),
        cells::time(outcome.duration_ms / 1000),
    );
    let mut body =
        outcome.error.as_deref().map(|error| lines(error, max_lines)).unwrap_or_default();
    let answer = crate::stream::whole(text::head(&outcome.result, max_lines.saturating_mul(1000)));
    body.extend(cut(answer.into_iter().skip(1).collect(), max_lines));
    body.extend(outcome.changes.iter().flat_map(|changes| lines(changes, max_lines)));
    boxed(icon.style, vec![icon, span(format!(" {}", label.name), BOLD), span(figures, DIM)], body)
}
