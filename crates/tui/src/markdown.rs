//! One block of Markdown as styled text.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use ratatui_core::style::Style;
use ratatui_core::text::Span;

use crate::cells::{self, ACCENT, BOLD, DIM, PLAIN, Paragraph, Row, span};

#[derive(Default)]
struct Renderer {
    done: Vec<Paragraph>,
    row: Row,
    styles: Vec<Style>,
    /// What each open item or quote puts before a row.
    margins: Vec<String>,
    /// The bullet that the next row has in place of the last margin.
    bullet: Option<String>,
    /// The next number of each open list.
    lists: Vec<Option<u64>>,
    /// The address of the open link, and the index of its first span in `row`.
    link: Option<(String, usize)>,
    table: Vec<Vec<Row>>,
}

pub(crate) fn render(block: &str) -> Vec<Paragraph> {
    let mut renderer = Renderer::default();
    for event in Parser::new_ext(block, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH) {
        renderer.take(event);
    }
    renderer.end_row();
    renderer.done
}

impl Renderer {
    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or(PLAIN)
    }

    fn take(&mut self, event: Event<'_>) {
        match event {
            Event::Start(tag) => self.open(tag),
            Event::End(tag) => self.close(tag),
            // What looks like HTML is mostly a type, such as `Vec<T>`.
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                for line in text.split_inclusive('\n') {
                    self.row.push_span(span(line.trim_end_matches('\n'), self.style()));
                    if line.ends_with('\n') {
                        self.end_row();
                    }
                }
            }
            Event::Code(code) => self.row.push_span(span(&*code, self.style().patch(ACCENT))),
            Event::SoftBreak | Event::HardBreak => self.end_row(),
            Event::Rule => self.done.push(cells::row("────────", DIM).into()),
            _ => {}
        }
    }

    fn open(&mut self, tag: Tag<'_>) {
        let style = match tag {
            Tag::Heading { .. } | Tag::Strong | Tag::TableHead => BOLD,
            Tag::Emphasis => PLAIN.italic(),
            Tag::Strikethrough => PLAIN.crossed_out(),
            Tag::Link { .. } | Tag::Image { .. } => PLAIN.underlined(),
            _ => PLAIN,
        };
        self.styles.push(self.style().patch(style));
        match tag {
            Tag::List(first) => {
                self.end_row();
                self.lists.push(first);
            }
            Tag::Item => {
                let number = self.lists.last_mut().and_then(Option::as_mut);
                let bullet = number.map_or("• ".into(), |next| {
                    format!("{}. ", std::mem::replace(next, *next + 1))
                });
                self.margins.push(" ".repeat(bullet.chars().count()));
                self.bullet = Some(bullet);
            }
            Tag::BlockQuote(_) => self.margins.push("│ ".into()),
            Tag::CodeBlock(_) => self.margins.push("    ".into()),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.link = Some((dest_url.into_string(), self.row.spans.len()));
            }
            Tag::TableHead | Tag::TableRow => self.table.push(Vec::new()),
            _ => {}
        }
    }

    fn close(&mut self, tag: TagEnd) {
        self.styles.pop();
        match tag {
            TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::HtmlBlock => self.end_row(),
            TagEnd::Item | TagEnd::BlockQuote(_) | TagEnd::CodeBlock => {
                self.end_row();
                self.margins.pop();
            }
            TagEnd::List(_) => {
                self.lists.pop();
            }
            // The address is always shown, so a link cannot pass for another.
            TagEnd::Link | TagEnd::Image => {
                let Some((address, start)) = self.link.take() else { return };
                if self.row.spans.get(start).is_none_or(|text| text.content != address) {
                    self.row.push_span(span(format!(" ({address})"), DIM));
                }
            }
            TagEnd::TableCell => {
                let cell = std::mem::take(&mut self.row);
                if let Some(row) = self.table.last_mut() {
                    row.push(cell);
                }
            }
            TagEnd::Table => self.done.extend(columns(std::mem::take(&mut self.table))),
            _ => {}
        }
    }

    fn end_row(&mut self) {
        if self.row.spans.is_empty() {
            return;
        }
        let indent = self.margins.concat();
        let start = match (self.bullet.take(), self.margins.split_last()) {
            (Some(bullet), Some((_, outer))) => outer.concat() + &bullet,
            _ => indent.clone(),
        };
        let mut row = std::mem::take(&mut self.row);
        row.spans.insert(0, Span::styled(start, DIM));
        self.done.push(Paragraph { row, indent: Span::styled(indent, DIM) });
    }
}

/// Lines up the cells of `table` in columns.
pub(crate) fn columns(table: Vec<Vec<Row>>) -> Vec<Paragraph> {
    let count = table.iter().map(Vec::len).max().unwrap_or(0);
    let widest = |column| table.iter().filter_map(|row| row.get(column)).map(cells::width).max();
    let widths: Vec<_> = (0..count).map(|column| widest(column).unwrap_or(0)).collect();
    let line_up = |cells: Vec<Row>| {
        let mut row = Row::default();
        let mut gap = 0;
        for (cell, width) in cells.into_iter().zip(&widths) {
            row.push_span(" ".repeat(gap));
            gap = width + 2 - cells::width(&cell);
            row.spans.extend(cell.spans);
        }
        Paragraph { row, indent: Span::raw("  ") }
    };
    table.into_iter().map(line_up).collect()
}
