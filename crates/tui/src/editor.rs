//! The draft: several lines, with a history, in which a long paste stands as one mark.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui_core::text::Span;
use ratatui_textarea::{CursorMove, TextArea};
use unicode_segmentation::UnicodeSegmentation;

use crate::cells::{ACCENT, DIM, PLAIN, Row, span};
use crate::history::{History, Parts};
use crate::keys;
use crate::screen::Live;

/// A paste with more lines or more bytes than these limits is shown as a mark.
const MAX_SHOWN_PASTE_LINES: usize = 12;
const MAX_SHOWN_PASTE_BYTES: usize = 2000;
const MARGIN: usize = 2;

#[derive(Default)]
pub(crate) struct Editor {
    area: TextArea<'static>,
    /// Each mark, and the text that it stands for.
    pastes: Vec<(String, String)>,
    pub history: History,
    /// While the user browses the history: the position in it, and the draft to come back to.
    recalled: Option<(usize, String)>,
}

/// A direction in the history.
enum Recall {
    Older,
    Newer,
}

impl Editor {
    pub fn is_empty(&self) -> bool {
        self.area.is_empty()
    }

    /// The draft as it is shown.
    pub fn draft(&self) -> String {
        self.area.lines().join("\n")
    }

    /// The draft with its pastes in their places.
    pub fn text(&self) -> String {
        self.pastes.iter().rev().fold(self.draft(), |text, (mark, whole)| text.replace(mark, whole))
    }

    /// The draft as the history keeps it.
    pub fn parts(&self) -> Parts {
        let draft = self.draft();
        let mut rest = &*draft;
        let mut parts = Vec::new();
        loop {
            let marks = self
                .pastes
                .iter()
                .filter_map(|(mark, whole)| Some((rest.find(mark)?, mark, whole)));
            let Some((at, mark, whole)) = marks.min_by_key(|(at, ..)| *at) else { break };
            parts.extend([rest[..at].to_owned(), whole.clone()]);
            rest = &rest[at + mark.len()..];
        }
        parts.push(rest.to_owned());
        parts
    }

    /// Puts an earlier prompt in the place of the draft.
    pub fn restore(&mut self, parts: &[String]) {
        self.set("");
        for (place, part) in parts.iter().enumerate() {
            if place % 2 == 0 {
                self.area.insert_str(part);
            } else {
                self.paste(part);
            }
        }
    }

    /// Empties the editor into this run's history, and gives the text.
    pub fn take(&mut self) -> String {
        let text = self.text();
        if !text.trim().is_empty() {
            self.history.add(self.parts());
        }
        self.recalled = None;
        self.set("");
        text
    }

    pub fn set(&mut self, draft: &str) {
        self.area = TextArea::default();
        self.area.insert_str(draft);
    }

    pub fn paste(&mut self, text: &str) {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let lines = text.lines().count();
        if lines <= MAX_SHOWN_PASTE_LINES && text.len() <= MAX_SHOWN_PASTE_BYTES {
            self.area.insert_str(text);
            return;
        }
        if let Some((mark, _)) = self.pastes.iter().find(|(_, whole)| *whole == text) {
            self.area.insert_str(mark);
            return;
        }
        let mark =
            format!("[paste {}: {lines} lines, {} bytes]", self.pastes.len() + 1, text.len());
        self.area.insert_str(&mark);
        self.pastes.push((mark, text));
    }

    /// The text between the last white space and the caret.
    pub fn word(&self) -> String {
        let cursor = self.area.cursor();
        let before: String = self.area.lines()[cursor.0].chars().take(cursor.1).collect();
        before.rsplit(char::is_whitespace).next().unwrap_or_default().to_owned()
    }

    pub fn replace_word(&mut self, word: &str) {
        for _ in self.word().chars() {
            self.area.delete_char();
        }
        self.area.insert_str(word);
    }

    pub fn is_recalling(&self) -> bool {
        self.recalled.is_some()
    }

    pub fn key(&mut self, key: KeyEvent) {
        let line = self.area.cursor().0;
        let last = self.area.lines().len() - 1;
        match (key.code, keys::control(key)) {
            (KeyCode::Up, _) if line == 0 => self.recall(Recall::Older),
            (KeyCode::Down, _) if line == last => self.recall(Recall::Newer),
            (KeyCode::Enter, _) | (_, Some('j')) => self.area.insert_newline(),
            (_, Some('u')) => {
                self.area.delete_line_by_head();
            }
            (_, Some('_' | '-' | '/' | '7')) => {
                self.area.undo();
            }
            // The old encoding has no Ctrl-Backspace, so the text area does not know it.
            (KeyCode::Backspace, _) if key.modifiers == KeyModifiers::CONTROL => {
                self.area.delete_word();
            }
            (KeyCode::Left, _) if key.modifiers == KeyModifiers::ALT => {
                self.area.move_cursor(CursorMove::WordBack)
            }
            (KeyCode::Right, _) if key.modifiers == KeyModifiers::ALT => {
                self.area.move_cursor(CursorMove::WordForward)
            }
            // Shift is dropped, because a selection would not be shown and typing would replace it.
            _ => {
                self.area.input(KeyEvent::new(key.code, key.modifiers - KeyModifiers::SHIFT));
            }
        }
    }

    fn recall(&mut self, direction: Recall) {
        let (at, left) = match (self.recalled.take(), &direction) {
            (Some(recalled), _) => recalled,
            (None, Recall::Older) => (self.history.prompts().len(), self.draft()),
            (None, Recall::Newer) => return,
        };
        let at = match direction {
            Recall::Older => at.saturating_sub(1),
            Recall::Newer => at + 1,
        };
        match self.history.prompts().get(at).cloned() {
            Some(earlier) => {
                self.restore(&earlier);
                self.recalled = Some((at, left));
            }
            None => self.set(&left),
        }
    }

    /// Returns at most `most` rows, which include the caret's row.
    pub fn view(&self, columns: usize, most: usize, placeholder: &str) -> Live {
        let cursor = self.area.cursor();
        let room = columns.saturating_sub(MARGIN).max(2);
        let mut rows = Vec::<String>::new();
        let mut caret = (0, 0);
        for (number, line) in self.area.lines().iter().enumerate() {
            let mut used = 0;
            let mut characters = 0;
            rows.push(String::new());
            // The empty cell after the line is where the caret rests at its end.
            for cell in line.graphemes(true).chain([""]) {
                let shown = span(cell, PLAIN);
                if used + shown.width().max(1) > room && used > 0 {
                    rows.push(String::new());
                    used = 0;
                }
                if number == cursor.0 && characters <= cursor.1 {
                    caret = (rows.len() - 1, MARGIN + used);
                }
                if let Some(row) = rows.last_mut() {
                    row.push_str(&shown.content);
                }
                used += shown.width();
                characters += cell.chars().count();
            }
        }
        let first = (caret.0 + 1).saturating_sub(most.max(1));
        let row = |(index, text): (usize, String)| {
            let mark = span(if index == 0 { "› " } else { "  " }, ACCENT.bold());
            Row::from(vec![
                mark,
                if self.is_empty() { span(placeholder, DIM) } else { Span::raw(text) },
            ])
        };
        let rows = rows.into_iter().enumerate().skip(first).take(most.max(1)).map(row).collect();
        Live { rows, caret: Some((caret.0 - first, caret.1)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cells::shown;

    #[test]
    fn the_caret_counts_cells() {
        let mut editor = Editor::default();
        editor.paste("a語語e\u{301}語");
        let view = editor.view(8, 9, "");
        assert_eq!((shown(&view.rows), view.caret), ("› a語語e\u{301}\n  語".into(), Some((1, 4))));
        (0..3).for_each(|_| editor.key(KeyCode::Left.into()));
        assert_eq!(editor.view(8, 9, "").caret, Some((0, 7)));
    }

    #[test]
    fn the_history_keeps_pastes_and_gives_the_draft_back() {
        let (mut editor, long) = (Editor::default(), "line\n".repeat(99));
        editor.paste(&long);
        assert_eq!(editor.take(), long);
        editor.paste("draft");
        editor.key(KeyCode::Up.into());
        assert_eq!(editor.text(), long);
        editor.key(KeyCode::Down.into());
        assert_eq!(editor.text(), "draft");
    }
}
