//! Styled text, measured in terminal cells.

use posse_core::{Clock, SystemClock, Usage, text};
use ratatui_core::style::{Color, Style};
use ratatui_core::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

pub(crate) type Row = Line<'static>;

// Only the terminal's own palette is used, and never as a background, so any theme stays readable.
pub(crate) const PLAIN: Style = Style::new();
pub(crate) const DIM: Style = Style::new().dim();
pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const ACCENT: Style = Style::new().fg(Color::Cyan);
pub(crate) const GOOD: Style = Style::new().fg(Color::Green);
pub(crate) const WARN: Style = Style::new().fg(Color::Yellow);
pub(crate) const BAD: Style = Style::new().fg(Color::Red);
pub(crate) const JOB: Style = Style::new().fg(Color::Magenta);

/// A row of any length, and the indent of its later lines if it has to be wrapped.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Paragraph {
    pub row: Row,
    pub indent: Span<'static>,
}

impl From<Row> for Paragraph {
    fn from(row: Row) -> Self {
        Self { row, indent: Span::default() }
    }
}

/// Makes a span in which control characters are visible and have no effect. All text enters the
/// screen through this function.
pub(crate) fn span(text: impl AsRef<str>, style: Style) -> Span<'static> {
    Span::styled(text::printable(text.as_ref()).replace('\t', "    ").replace('\n', " "), style)
}

pub(crate) fn row(text: impl AsRef<str>, style: Style) -> Row {
    span(text, style).into()
}

/// Makes a paragraph of each line of `text`. The first follows `mark`, and the others are indented
/// to match.
pub(crate) fn marked(mark: Span<'static>, text: &str, style: Style) -> Vec<Paragraph> {
    let indent = Span::raw(" ".repeat(mark.width()));
    let starts = std::iter::once(mark).chain(std::iter::repeat(indent.clone()));
    let rows =
        starts.zip(text.lines()).map(|(start, line)| Row::from(vec![start, span(line, style)]));
    rows.map(|row| Paragraph { row, indent: indent.clone() }).collect()
}

/// One grapheme, which may be wider than one column.
struct Cell<'a> {
    text: &'a str,
    style: Style,
}

fn cells(row: &Row) -> impl Iterator<Item = Cell<'_>> {
    row.spans
        .iter()
        .flat_map(|span| span.content.graphemes(true).map(|text| Cell { text, style: span.style }))
}

fn join(cells: &[Cell<'_>]) -> Vec<Span<'static>> {
    let runs = cells.chunk_by(|one, next| one.style == next.style);
    runs.map(|run| Span::styled(run.iter().map(|cell| cell.text).collect::<String>(), run[0].style))
        .collect()
}

pub(crate) fn width(row: &Row) -> usize {
    cells(row).map(|cell| cell.text.width()).sum()
}

/// Cuts `row` to at most `columns` cells, and ends it with `…` if it was cut.
pub(crate) fn clip(row: Row, columns: usize) -> Row {
    let mut kept = Vec::new();
    let mut used = 0;
    for cell in cells(&row) {
        used += cell.text.width();
        kept.push(cell);
        if used > columns {
            break;
        }
    }
    if used <= columns {
        return row;
    }
    while used >= columns
        && let Some(cell) = kept.pop()
    {
        used -= cell.text.width();
    }
    if columns > 0 {
        kept.push(Cell { text: "…", style: DIM });
    }
    join(&kept).into()
}

/// Wraps `paragraph` into rows of at most `columns` cells, and breaks at spaces where it can.
pub(crate) fn wrap(paragraph: &Paragraph, columns: usize) -> Vec<Row> {
    let indent = Some(&paragraph.indent).filter(|indent| indent.width() + 2 <= columns);
    let all: Vec<_> = cells(&paragraph.row).collect();
    let mut rows = Vec::new();
    let mut rest = &all[..];
    loop {
        let start = indent.filter(|_| !rows.is_empty());
        let mut used = start.map_or(0, |indent| indent.width());
        let overflow = rest.iter().position(|cell| {
            used += cell.text.width();
            used > columns
        });
        let (end, next) = match overflow {
            None => (rest.len(), rest.len()),
            Some(end) => match rest[..=end].iter().rposition(|cell| cell.text == " ") {
                Some(space) if space > end / 3 => (space, space + 1),
                _ => (end.max(1), end.max(1)),
            },
        };
        let spans = start.cloned().into_iter().chain(join(&rest[..end]));
        rows.push(clip(spans.collect(), columns));
        rest = &rest[next..];
        if rest.is_empty() {
            return rows;
        }
    }
}

pub(crate) fn wrap_all(paragraphs: &[Paragraph], columns: usize) -> Vec<Row> {
    paragraphs.iter().flat_map(|paragraph| wrap(paragraph, columns)).collect()
}

/// Formats a count as `950`, `12.3k` or `1.2M`.
pub(crate) fn count(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        1000..999_950 => format!("{:.1}k", number as f64 / 1e3),
        _ => format!("{:.1}M", number as f64 / 1e6),
    }
}

/// Formats a duration as `8s`, `2m05s` or `1h30m`.
pub(crate) fn time(seconds: u64) -> String {
    match seconds {
        0..60 => format!("{seconds}s"),
        60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        3600..172_800 => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        _ => format!("{}d", seconds / 86_400),
    }
}

pub(crate) fn cost(dollars: Option<f64>) -> String {
    match dollars {
        Some(dollars) if dollars > 0.0 && dollars < 0.01 => format!("${dollars:.4}"),
        Some(dollars) => format!("${dollars:.2}"),
        None => "cost unknown".into(),
    }
}

/// The local time in this `format`, with its date if it is not within about a day.
pub(crate) fn clock_time(time_ms: u64, format: &str) -> String {
    let is_near = time_ms < SystemClock.now_ms() + 20 * 3_600_000;
    let format = if is_near { format } else { "%a %d %b %H:%M" };
    let local = |time: jiff::Timestamp| time.to_zoned_datetime(jiff::tz::TimeZone::system());
    jiff::Timestamp::from_millisecond(time_ms as i64)
        .map(|time| local(time).strftime(format).to_string())
        .unwrap_or_default()
}

/// The cost of `usage`, with what is only assumed set apart.
pub(crate) fn cost_apart(usage: Usage) -> String {
    if usage.unconfirmed_usd <= 0.0 {
        return cost(usage.cost_usd);
    }
    let reported = usage.cost_usd.map(|total| (total - usage.unconfirmed_usd).max(0.0));
    format!("{} + {} unconfirmed", cost(reported), cost(Some(usage.unconfirmed_usd)))
}

#[cfg(test)]
pub(crate) fn shown(rows: &[Row]) -> String {
    rows.iter().map(|row| row.to_string().trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_wider_than_asked_and_wrapping_loses_no_character() {
        let text =
            "語語 👩‍👩‍👧 e\u{301}\ttab \x1b[31mred and a_very_long_word_that_has_to_be_broken 🦀";
        let paragraph = &marked(span("› ", DIM), text, BOLD)[0];
        for columns in 1..=120 {
            let rows = wrap(paragraph, columns);
            assert!(
                rows.iter()
                    .chain([&clip(paragraph.row.clone(), columns)])
                    .all(|row| width(row) <= columns)
            );
            let solid = |text: String| text.replace([' ', '\n'], "");
            assert!(
                columns == 1 || solid(shown(&rows)) == solid(paragraph.row.to_string()),
                "{columns}"
            );
        }
        assert_eq!(shown(&[clip(paragraph.row.clone(), 6)]), "› 語…");
    }
}
