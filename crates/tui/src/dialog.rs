//! A choice, or a line to type, in the place of the editor.

use std::collections::BTreeSet;

use crossterm::event::{KeyCode, KeyEvent};

use crate::cells::{self, ACCENT, BOLD, DIM, PLAIN, Paragraph, Row, span};
use crate::keys;
use crate::screen::Live;

#[derive(Default)]
pub(crate) struct Dialog {
    pub title: String,
    /// Text that is printed above the dialog when it opens. It goes into the scrollback, so nothing
    /// has to be cut.
    pub details: Vec<Paragraph>,
    pub has_printed_details: bool,
    pub options: Vec<String>,
    pub typing: Typing,
    pub is_multiple: bool,
    /// Whether a typed `y` or `yes` stands for the first option, and `n` or `no` for the last.
    pub takes_yes_or_no: bool,
    /// Whether a digit is typed as any other character is, because the text may well begin with
    /// one. An option's number alone then stands for that option.
    pub digits_are_text: bool,
    /// Whether the dialog appears without the user asking for it, and so must not take a stray key.
    pub is_unprompted: bool,
    /// Whether the dialog follows an unprompted one, as a later question of one call.
    pub is_follow_up: bool,
    pub has_rung: bool,
    pub selected: usize,
    pub typed: String,
    pub marked: BTreeSet<usize>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Typing {
    /// Digits choose.
    #[default]
    Off,
    /// Text narrows the options.
    Filter,
    /// Text goes into a last row, which has this placeholder.
    Row(&'static str),
    /// Text goes into a last row, and is never shown.
    Secret,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Selection {
    pub options: Vec<usize>,
    pub typed: String,
}

impl Dialog {
    pub fn new(
        title: impl Into<String>,
        options: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self {
            title: title.into(),
            options: options.into_iter().map(Into::into).collect(),
            ..Self::default()
        }
    }

    /// The options that are shown, with `None` for the row to type in.
    fn visible(&self) -> Vec<Option<usize>> {
        let filter =
            if self.typing == Typing::Filter { self.typed.to_lowercase() } else { String::new() };
        let fits = |option: &String| {
            filter.split_whitespace().all(|word| option.to_lowercase().contains(word))
        };
        let options = self.options.iter().enumerate().filter(|(_, option)| fits(option));
        let has_row = matches!(self.typing, Typing::Row(_) | Typing::Secret);
        options.map(|(index, _)| Some(index)).chain(has_row.then_some(None)).collect()
    }

    pub fn paste(&mut self, text: &str) {
        if self.typing != Typing::Off {
            self.typed.push_str(&text.replace(['\r', '\n'], " "));
            self.selected = if self.typing == Typing::Filter { 0 } else { self.options.len() };
        }
    }

    /// Handles `key`, and returns the selection if that key completes one.
    pub fn key(&mut self, key: KeyEvent) -> Option<Selection> {
        let visible = self.visible();
        let current = visible.get(self.selected).copied();
        let count = visible.len().max(1);
        let is_typing = self.typing == Typing::Filter || current == Some(None);
        match key.code {
            KeyCode::Up => self.selected = (self.selected + count - 1) % count,
            KeyCode::Down | KeyCode::Tab => self.selected = (self.selected + 1) % count,
            // The user wants a new line, which a row of one line shows as a space.
            KeyCode::Enter if current == Some(None) && !key.modifiers.is_empty() => {
                self.paste("\n")
            }
            KeyCode::Enter => return self.confirm(self.option_in_words().or(current?)),
            KeyCode::Backspace => {
                self.typed.pop();
            }
            _ if keys::control(key) == Some('u') => self.typed.clear(),
            _ if keys::control(key) == Some('r') => self.selected = (self.selected + 1) % count,
            _ if keys::control(key).is_some() => {}
            KeyCode::Char('y' | 'Y') if self.typing == Typing::Off => self.select_first("Yes"),
            KeyCode::Char('n' | 'N') if self.typing == Typing::Off => self.select_first("No"),
            KeyCode::Char(digit @ '1'..='9') if !is_typing && !self.digits_are_text => {
                let at = digit as usize - '1' as usize;
                let chosen = *visible.get(at)?;
                self.selected = at;
                if !self.is_multiple {
                    return self.confirm(Some(chosen?));
                }
                self.toggle(chosen?);
            }
            KeyCode::Char(' ') if !is_typing => self.toggle(current??),
            KeyCode::Char(character) => self.paste(character.encode_utf8(&mut [0; 4])),
            _ => {}
        }
        None
    }

    /// The option that the typed text stands for, while the row to type in is selected.
    fn option_in_words(&self) -> Option<usize> {
        if self.selected != self.options.len() {
            return None;
        }
        match &*self.typed.trim().to_lowercase() {
            "y" | "yes" if self.takes_yes_or_no => Some(0),
            "n" | "no" if self.takes_yes_or_no => self.options.len().checked_sub(1),
            typed if self.digits_are_text => {
                (0..self.options.len()).find(|option| (option + 1).to_string() == typed)
            }
            _ => None,
        }
    }

    fn select_first(&mut self, start: &str) {
        if let Some(at) = self.options.iter().position(|option| option.starts_with(start)) {
            self.selected = at;
        }
    }

    fn toggle(&mut self, option: usize) {
        if self.is_multiple && !self.marked.remove(&option) {
            self.marked.insert(option);
        }
    }

    fn confirm(&self, current: Option<usize>) -> Option<Selection> {
        let uses_typed_text = current.is_none() || self.is_multiple;
        let typed = if uses_typed_text { self.typed.trim().to_owned() } else { String::new() };
        let options = if self.marked.is_empty() {
            Vec::from_iter(current)
        } else {
            Vec::from_iter(self.marked.clone())
        };
        (!options.is_empty() || !typed.is_empty()).then_some(Selection { options, typed })
    }

    pub fn hint(&self) -> &'static str {
        match self.typing {
            _ if self.is_multiple => "Space marks · Enter confirms · Esc skips",
            Typing::Filter => "type to filter · Enter chooses · Esc cancels",
            _ if self.takes_yes_or_no => "y, n, arrows or a digit · Enter confirms · Esc cancels",
            _ if self.options.is_empty() => "Enter confirms · Esc cancels",
            _ => "arrows or a digit · Enter confirms · Esc cancels",
        }
    }

    /// Returns at most `most` rows, which include the selected row.
    pub fn view(&self, columns: usize, most: usize) -> Live {
        let mut title = Row::from(vec![span("? ", ACCENT.bold()), span(&self.title, BOLD)]);
        let mut caret = None;
        if self.typing == Typing::Filter {
            title.push_span(span(format!(" {}", self.typed), PLAIN));
            caret = Some((0, cells::width(&title)));
        }
        let mut rows = vec![title];
        let chosen = self.option_in_words().unwrap_or(self.selected);
        let room = most.saturating_sub(1).max(1);
        for (at, option) in self
            .visible()
            .into_iter()
            .enumerate()
            .skip((self.selected + 1).saturating_sub(room))
            .take(room)
        {
            let (mark, style) = if at == chosen { ("❯ ", ACCENT) } else { ("  ", PLAIN) };
            let has_digit = option.is_some() || !self.digits_are_text;
            let is_numbered =
                has_digit && self.typing != Typing::Filter && !self.options.is_empty();
            let number = if is_numbered { format!("{}. ", at + 1) } else { String::new() };
            let mut row = Row::from(vec![span(mark, ACCENT), span(number, DIM)]);
            if let Some(option) = option {
                let tick = if !self.is_multiple {
                    ""
                } else if self.marked.contains(&option) {
                    "[x] "
                } else {
                    "[ ] "
                };
                row.push_span(span(format!("{tick}{}", self.options[option]), style));
            } else {
                row.push_span(span(
                    self.typed_end(columns.saturating_sub(cells::width(&row) + 1)),
                    PLAIN,
                ));
                caret = (at == self.selected).then(|| (rows.len(), cells::width(&row)));
                if let (Typing::Row(placeholder), "") = (self.typing, &*self.typed) {
                    row.push_span(span(placeholder, DIM));
                }
            }
            rows.push(row);
        }
        Live { rows, caret }
    }

    fn typed_end(&self, room: usize) -> String {
        let shown = |character| if self.typing == Typing::Secret { '•' } else { character };
        let mut used = 0;
        let fitting = self.typed.chars().rev().map(shown).take_while(|character| {
            used += span(character.to_string(), PLAIN).width();
            used <= room
        });
        fitting.collect::<Vec<_>>().into_iter().rev().collect()
    }
}

#[cfg(test)]
mod tests {
    use crossterm::event::KeyModifiers;

    use super::*;

    #[test]
    fn a_key_for_a_new_line_does_not_send_the_typed_row() {
        for modifiers in [KeyModifiers::SHIFT, KeyModifiers::ALT] {
            let mut dialog = Dialog { typing: Typing::Row(""), ..Dialog::new("Go?", ["Yes"]) };
            dialog.paste("one");
            assert_eq!(dialog.key(KeyEvent::new(KeyCode::Enter, modifiers)), None);
            dialog.paste("two");
            assert_eq!(dialog.key(KeyCode::Enter.into()).unwrap().typed, "one two");
        }
    }
}
