//! A long text on the whole screen: an agent's transcript, or what the scrollback cut short.

use crossterm::event::{KeyCode, KeyEvent};
use posse::{AgentId, CallStatus, Message};

use crate::blocks::{self, call_summary};
use crate::cells::{self, BOLD, DIM, Para, Row, span};
use crate::editor::Editor;
use crate::screen::Live;
use crate::stream::{self, Stream};

const RESULT_LINES: usize = 12;

#[derive(Default)]
pub(crate) struct Viewer {
    /// Whose live transcript this is. Typing then steers it.
    pub agent: Option<AgentId>,
    pub editor: Editor,
    /// Its reply that is still coming.
    pub reply: (Stream, Vec<Para>),
    paras: Vec<Para>,
    wrapped: (usize, Vec<Row>),
    /// The first row that is shown. With none, the view follows the end.
    top: Option<usize>,
    /// The last first row, and the rows of a page.
    page: (usize, usize),
}

/// A conversation, with at most `most` lines of each result.
pub(crate) fn transcript(messages: &[Message], most: usize) -> Vec<Para> {
    let mut calls = std::collections::HashMap::new();
    let paras = messages.iter().flat_map(|message| match message {
        Message::User(text) if text.starts_with('<') => blocks::gap(blocks::output(text, most)),
        Message::User(text) => blocks::prompt(text, most.saturating_mul(4)),
        Message::Assistant(reply) => {
            calls.extend(
                reply
                    .calls
                    .iter()
                    .map(|call| (&call.id, call_summary(&call.name, &call.arguments.to_value()))),
            );
            stream::whole(&reply.text)
        }
        Message::Tool(result) => {
            let call = blocks::call(
                &calls.remove(&result.call_id).unwrap_or_default(),
                result.status != CallStatus::Ok,
            );
            [vec![call], blocks::output(&result.output, most)].concat()
        }
        _ => Vec::new(),
    });
    paras.collect()
}

impl Viewer {
    pub fn of_agent(agent: AgentId) -> Self {
        Self { agent: Some(agent), ..Self::default() }
    }

    pub fn of_text(paras: Vec<Para>) -> Self {
        Self { paras, ..Self::default() }
    }

    pub fn show(&mut self, messages: &[Message]) {
        (self.paras, self.wrapped) = (transcript(messages, RESULT_LINES), Default::default());
    }

    /// Says whether `key` scrolls.
    pub fn scroll(&mut self, key: KeyEvent) -> bool {
        let ((end, page), top) = (self.page, self.top.unwrap_or(self.page.0));
        let top = match key.code {
            KeyCode::Up => top.saturating_sub(1),
            KeyCode::Down => top + 1,
            KeyCode::PageUp => top.saturating_sub(page),
            KeyCode::PageDown => top + page,
            KeyCode::Home if self.editor.is_empty() => 0,
            KeyCode::End if self.editor.is_empty() => end,
            _ => return false,
        };
        self.top = Some(top).filter(|&top| top < end);
        true
    }

    pub fn view(&mut self, title: Row, columns: usize, height: usize) -> Live {
        if self.wrapped.0 != columns {
            self.wrapped = (columns, cells::wrap_all(&self.paras, columns));
        }
        let editor = self
            .agent
            .map(|_| self.editor.view(columns, 3, "Type to steer it"))
            .unwrap_or_default();
        let coming =
            cells::wrap_all(&[self.reply.1.clone(), self.reply.0.open_part()].concat(), columns);
        let page = height.saturating_sub(editor.rows.len() + 3);
        self.page = ((self.wrapped.1.len() + coming.len()).saturating_sub(page), page);
        let top = self.top.unwrap_or(self.page.0).min(self.page.0);

        let mut rows = vec![title];
        rows.extend(self.wrapped.1.iter().chain(&coming).skip(top).take(page).cloned());
        rows.resize(page + 2, Row::default());
        let caret = editor.caret.map(|(row, column)| (rows.len() + row, column));
        rows.extend(editor.rows);
        rows.push(
            vec![span("  Esc", BOLD), span(" goes back · arrows and PgUp scroll", DIM)].into(),
        );
        rows.truncate(height);
        Live { rows, caret: caret.filter(|caret| caret.0 < height) }
    }
}
