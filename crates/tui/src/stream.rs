//! Cuts a reply into blocks as it streams, so that each is printed once and never redrawn.

use ratatui_core::text::Span;

use crate::cells::{self, Paragraph};
use crate::code::Highlighter;
use crate::markdown;

/// A block is rendered for each frame while it is open, so a longer one is closed early.
const LONGEST_BLOCK: usize = 8000;

#[derive(Default)]
pub(crate) struct Stream {
    /// Whole lines of a block that may go on.
    block: String,
    line: String,
    /// The fence and the colours of an open code block.
    code: Option<(String, Highlighter)>,
    has_begun: bool,
    needs_gap: bool,
}

pub(crate) fn whole(text: &str) -> Vec<Paragraph> {
    let mut stream = Stream::default();
    let mut done = Vec::new();
    stream.push(text, &mut done);
    stream.finish(&mut done);
    done
}

impl Stream {
    /// Takes in more text, and adds to `done` what can no longer change.
    pub fn push(&mut self, text: &str, done: &mut Vec<Paragraph>) {
        for piece in text.split_inclusive('\n') {
            self.line.push_str(piece);
            if piece.ends_with('\n') || self.line.len() > LONGEST_BLOCK {
                self.end_line(done);
            }
        }
    }

    pub fn finish(&mut self, done: &mut Vec<Paragraph>) {
        if !self.line.is_empty() {
            self.end_line(done);
        }
        self.end_block(done);
        *self = Self::default();
    }

    /// The part that may still change.
    pub fn open_part(&self) -> Vec<Paragraph> {
        let mut open = match self.code {
            Some(_) => cells::marked(Span::raw("  "), &self.line, cells::PLAIN),
            None => markdown::render(&format!("{}{}", self.block, self.line)),
        };
        if !open.is_empty() && (self.needs_gap || !self.has_begun) {
            open.insert(0, Paragraph::default());
        }
        open
    }

    fn end_line(&mut self, done: &mut Vec<Paragraph>) {
        let line = std::mem::take(&mut self.line);
        let bare = line.trim();
        let line = line.trim_end();
        let mark = bare.chars().next().filter(|mark| matches!(mark, '`' | '~'));
        let info = bare.trim_start_matches(|character| Some(character) == mark);
        let fence = &bare[..bare.len() - info.len()];
        match &mut self.code {
            Some((open, _)) if info.is_empty() && fence.starts_with(&**open) => {
                self.code = None;
                self.needs_gap = true;
            }
            Some((_, colours)) => {
                let mut row = colours.line(line);
                row.spans.insert(0, Span::raw("  "));
                self.print(vec![Paragraph { row, indent: Span::raw("  ") }], done);
            }
            None if fence.len() >= 3 && !info.contains('`') => {
                self.end_block(done);
                let language = info.split([' ', ',']).next().unwrap_or_default();
                self.code = Some((fence.to_owned(), Highlighter::new(language)));
                self.needs_gap = true;
            }
            None if bare.is_empty() => {
                self.end_block(done);
                self.needs_gap = true;
            }
            None => {
                if line.starts_with("- ")
                    || line.starts_with("* ")
                    || self.block.len() > LONGEST_BLOCK
                {
                    self.end_block(done);
                }
                self.block.extend([line, "\n"]);
            }
        }
    }

    fn end_block(&mut self, done: &mut Vec<Paragraph>) {
        let block = markdown::render(&std::mem::take(&mut self.block));
        self.print(block, done);
    }

    fn print(&mut self, paragraphs: Vec<Paragraph>, done: &mut Vec<Paragraph>) {
        if !paragraphs.is_empty() {
            if self.needs_gap || !self.has_begun {
                done.push(Paragraph::default());
            }
            done.extend(paragraphs);
            self.has_begun = true;
            self.needs_gap = false;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cells::{JOB, shown, wrap_all};

    const REPLY: &str = "# Plan\n\nUse **bold**, `code`, Vec<T> and [a link](http://a.test) in a line that wraps.\n\n\
        1. One\n   - nested item that is long enough to wrap round\n2. Two\n\n> quoted\n\n\
        ```rust\nfn main() {\n\n\tlet s = \"```\";\n}\n```\n| a | 語語 |\n|---|---|\n| longer | \x1b[2Jx |\n";

    #[test]
    fn a_reply_looks_the_same_however_it_arrives() {
        let (mut stream, mut done) = (Stream::default(), Vec::new());
        REPLY.chars().for_each(|piece| stream.push(&piece.to_string(), &mut done));
        stream.finish(&mut done);
        assert_eq!(done, whole(REPLY));
        assert!(
            done.iter()
                .flat_map(|paragraph| &paragraph.row.spans)
                .any(|span| span.content == "fn" && span.style == JOB)
        );
        insta::assert_snapshot!(shown(&wrap_all(&done, 40)));
    }
}
