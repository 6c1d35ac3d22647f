//! A long text on the whole screen: an agent's transcript, or what the scrollback cut short.

use std::collections::HashMap;

use crossterm::event::{KeyCode, KeyEvent};
use posse_core::{AgentId, CallStatus, Message, tags, text};
use posse_protocol::Excerpt;

use crate::blocks::{self, call_summary};
use crate::cells::{self, BOLD, DIM, Paragraph, Row, span};
use crate::editor::Editor;
use crate::questions::{boxed_plan, plan_in};
use crate::reasoning::Reasoning;
use crate::screen::Live;
use crate::stream::{self, Stream};

const RESULT_LINES: usize = 12;
const NOTICE_START: &str = "<posse_notice>";

/// The agent that a viewer shows.
pub(crate) struct Subject {
    pub agent: AgentId,
    pub name: String,
    /// The map to go back to, if the agent is an item's.
    pub map: Option<AgentId>,
}

#[derive(Default)]
pub(crate) struct Viewer {
    /// Whose live transcript this is. Typing then steers that agent.
    pub subject: Option<Subject>,
    /// While this is set, the agent's diff is shown in the place of its transcript.
    pub diff: Option<Box<Viewer>>,
    pub editor: Editor,
    /// The agent's reply that is still streaming.
    pub reply: Stream,
    /// The part of that reply that can no longer change.
    pub reply_paragraphs: Vec<Paragraph>,
    pub reasoning: Reasoning,
    pub reading: Reading,
    open_calls: OpenCalls,
    paragraphs: Vec<Paragraph>,
    /// The paragraphs, wrapped to `wrapped_width`. That width is 0 until the first frame.
    wrapped: Vec<Row>,
    wrapped_width: usize,
    /// The first row that is shown. With none, the view follows the end.
    top: Option<usize>,
    /// The value of `top` at which the end of the text is shown.
    max_top: usize,
    page_rows: usize,
}

/// How far the viewer has read its agent's journal. Each entry is read once.
#[derive(Default)]
pub(crate) struct Reading {
    last_seq: u64,
    is_under_way: bool,
    /// Whether more has happened since the read that is under way began.
    is_outdated: bool,
}

impl Reading {
    /// Gives the entry to read on from, unless a read is under way.
    pub fn begin(&mut self) -> Option<u64> {
        self.is_outdated = self.is_under_way;
        self.is_under_way = true;
        (!self.is_outdated).then_some(self.last_seq)
    }

    pub fn is_outdated(&self) -> bool {
        self.is_outdated
    }
}

/// The summaries of the calls whose results have not been shown, by the calls' ids.
type OpenCalls = HashMap<String, String>;

/// The main conversation, with at most `most` lines of each result. posse's notices to the model
/// are left out, as they were when the user first saw it.
pub(crate) fn transcript(messages: &[Message], most: usize) -> Vec<Paragraph> {
    let shown = messages.iter().filter(|message| !is_only_notices(message));
    render_messages(shown, most, &mut OpenCalls::new())
}

fn render_messages<'a>(
    messages: impl IntoIterator<Item = &'a Message>,
    most: usize,
    calls: &mut OpenCalls,
) -> Vec<Paragraph> {
    let paragraphs = messages.into_iter().flat_map(|message| match message {
        Message::User(text) => render_told(text, most),
        Message::Images(images) => {
            blocks::note(&format!("[{}]", text::counted(images.len(), "image")))
        }
        Message::Assistant(reply) => {
            calls.extend(reply.calls.iter().map(|call| {
                (call.id.clone(), call_summary(&call.name, &call.arguments.to_value()))
            }));
            let plans = reply.calls.iter().filter_map(plan_in).flat_map(boxed_plan);
            stream::whole(&reply.text).into_iter().chain(plans).collect()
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
    paragraphs.collect()
}

fn render_told(text: &str, most: usize) -> Vec<Paragraph> {
    let text = last_part(text);
    if text.starts_with('<') {
        return blocks::gap(blocks::output(text, most));
    }
    let typed = posse_config::commands::as_typed(tags::without_attachments(text));
    blocks::prompt(typed, most.saturating_mul(4))
}

/// Skips posse's notices, such as that of an undo, where they come before more text in one message.
fn last_part(mut text: &str) -> &str {
    while text.starts_with(NOTICE_START)
        && let Some((_, rest)) = text.split_once("</posse_notice>\n\n")
    {
        text = rest;
    }
    text
}

fn is_only_notices(message: &Message) -> bool {
    let Message::User(text) = message else { return false };
    last_part(text).starts_with(NOTICE_START) && tags::is_signed(text)
}

impl Viewer {
    pub fn of_agent(subject: Subject) -> Self {
        Self { subject: Some(subject), ..Self::default() }
    }

    pub fn agent(&self) -> Option<AgentId> {
        self.subject.as_ref().map(|subject| subject.agent)
    }

    /// Shows `diff` from its start, or keeps the place if an earlier one is being shown.
    pub fn show_diff(&mut self, diff: &str) {
        let paragraphs = if diff.is_empty() {
            blocks::note("No change is recorded.")
        } else {
            blocks::patch(diff)
        };
        let top = self.diff.as_ref().map_or(Some(0), |shown| shown.top);
        self.diff = Some(Box::new(Self { top, ..Self::of_text(paragraphs) }));
    }

    pub fn of_text(paragraphs: Vec<Paragraph>) -> Self {
        Self { paragraphs, ..Self::default() }
    }

    /// Adds the messages that follow the entry `after`, and returns whether they continue what the
    /// viewer has. They may not, if a viewer that has since been closed began the read.
    pub fn append(&mut self, after: u64, excerpt: &Excerpt) -> bool {
        if after != self.reading.last_seq {
            return false;
        }
        self.reading.last_seq = excerpt.last_seq;
        self.reading.is_under_way = false;
        let paragraphs = render_messages(&excerpt.messages, RESULT_LINES, &mut self.open_calls);
        if self.wrapped_width > 0 {
            self.wrapped.extend(cells::wrap_all(&paragraphs, self.wrapped_width));
        }
        self.paragraphs.extend(paragraphs);
        true
    }

    /// Says whether `key` scrolls.
    pub fn scroll(&mut self, key: KeyEvent) -> bool {
        if let Some(diff) = &mut self.diff {
            return diff.scroll(key);
        }
        let top = self.top.unwrap_or(self.max_top);
        let top = match key.code {
            KeyCode::Up => top.saturating_sub(1),
            KeyCode::Down => top + 1,
            KeyCode::PageUp => top.saturating_sub(self.page_rows),
            KeyCode::PageDown => top + self.page_rows,
            KeyCode::Home if self.editor.is_empty() => 0,
            KeyCode::End if self.editor.is_empty() => self.max_top,
            _ => return false,
        };
        self.top = Some(top).filter(|&top| top < self.max_top);
        true
    }

    pub fn view(&mut self, title: Row, columns: usize, height: usize) -> Live {
        match &mut self.diff {
            Some(diff) => diff.lay_out(title, " · Tab shows the transcript", columns, height),
            None if self.subject.is_some() => {
                self.lay_out(title, " · Tab shows the diff", columns, height)
            }
            None => self.lay_out(title, "", columns, height),
        }
    }

    fn lay_out(&mut self, title: Row, more_keys: &str, columns: usize, height: usize) -> Live {
        if self.wrapped_width != columns {
            self.wrapped = cells::wrap_all(&self.paragraphs, columns);
            self.wrapped_width = columns;
        }
        let editor = self
            .agent()
            .map(|_| self.editor.view(columns, 3, "Type to steer it"))
            .unwrap_or_default();
        let mut coming = cells::wrap_all(
            &[self.reply_paragraphs.clone(), self.reply.open_part()].concat(),
            columns,
        );
        coming.extend(self.reasoning.live_rows(columns));
        let page = height.saturating_sub(editor.rows.len() + 3);
        self.max_top = (self.wrapped.len() + coming.len()).saturating_sub(page);
        self.page_rows = page;
        let top = self.top.unwrap_or(self.max_top).min(self.max_top);

        let mut rows = vec![title];
        rows.extend(self.wrapped.iter().chain(&coming).skip(top).take(page).cloned());
        rows.resize(page + 2, Row::default());
        let caret = editor.caret.map(|(row, column)| (rows.len() + row, column));
        rows.extend(editor.rows);
        rows.push(
            vec![
                span("  Esc", BOLD),
                span(format!(" goes back · arrows and PgUp scroll{more_keys}"), DIM),
            ]
            .into(),
        );
        rows.truncate(height);
        Live { rows, caret: caret.filter(|caret| caret.0 < height) }
    }
}

#[cfg(test)]
mod tests {
    use posse_core::Image;

    use super::*;

    #[test]
    fn the_images_of_a_prompt_are_one_line_under_it() {
        let image = || Image::new("image/png", "AAAA");
        let messages = [Message::User("look".into()), Message::Images([image(), image()].into())];
        let rows = cells::wrap_all(&transcript(&messages, 2), 80);
        assert_eq!(cells::shown(&rows), "\n› look\n  [2 images]");
    }

    #[test]
    fn notices_are_left_out_and_a_prompt_after_them_is_kept() {
        let notice = tags::notice("Something has changed.");
        let texts = [notice.clone(), format!("{notice}\n\n{notice}"), format!("{notice}\n\ngo")];
        let messages = texts.map(|text| Message::User(text.into()));
        assert_eq!(cells::shown(&cells::wrap_all(&transcript(&messages, 2), 80)), "\n› go");
    }
}
