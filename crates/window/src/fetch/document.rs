//! The text of a download, divided into pages.

use std::ops::Range;

use posse_core::text;

const PAGE_BYTES: usize = 30_000;
const EXCERPT_BYTES: usize = 1000;

pub(super) struct Document {
    /// The lines above each page, which say where the text is from.
    heading: String,
    text: String,
    /// Where each page is in the text. There is always one.
    pages: Vec<Range<usize>>,
}

impl Document {
    /// A page ends with a whole line, unless that would leave it under half full.
    pub fn new(heading: String, text: String) -> Self {
        let mut pages = Vec::new();
        let mut start = 0;
        while text.len() - start > PAGE_BYTES {
            let most = text::head(&text[start..], PAGE_BYTES);
            let line_end = most.rfind('\n').filter(|at| *at >= PAGE_BYTES / 2);
            let end = start + line_end.map_or(most.len(), |at| at + 1);
            pages.push(start..end);
            start = end;
        }
        pages.push(start..text.len());
        Self { heading, text, pages }
    }

    pub fn size(&self) -> usize {
        self.text.len()
    }

    pub fn page_count(&self) -> usize {
        self.pages.len()
    }

    /// The page with this `number`, counted from 1, and how to get the next.
    pub fn page(&self, number: usize) -> Result<String, String> {
        let count = self.page_count();
        let Some(range) = self.pages.get(number - 1) else {
            return Err(format!("There is no page {number}. The last is page {count}."));
        };
        let footer = match count {
            1 => String::new(),
            _ if number == count => format!("\n[Page {number} of {count}.]"),
            _ => format!("\n[Page {number} of {count}. Fetch again with `page` for another.]"),
        };
        let text = self.text[range.clone()].trim_end_matches('\n');
        Ok(format!("{}\n\n{text}{footer}", self.heading))
    }

    /// The start of the text, for an error page.
    pub fn excerpt(&self) -> String {
        text::head(&self.text, EXCERPT_BYTES).to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_are_bounded_and_add_up_to_the_text() {
        let one_line = format!("a\nb{}", "🦀".repeat(PAGE_BYTES));
        for text in [one_line, "a line\n".repeat(PAGE_BYTES), "a".repeat(2 * PAGE_BYTES)] {
            let document = Document::new(String::new(), text.clone());
            let pages: Vec<_> = document.pages.iter().map(|page| &text[page.clone()]).collect();
            assert!(pages.iter().all(|page| (1..=PAGE_BYTES).contains(&page.len())));
            assert!(pages.concat() == text);
        }
    }
}
