//! Keeps the project's history of prompts, and searches it.

use posse_core::text;

use super::App;
use crate::blocks;
use crate::dialog::{Dialog, Typing};
use crate::history::History;
use crate::ui::UiMessage;

/// A search looks at this much of each prompt.
const SEARCHED_CHARS: usize = 2000;

impl App {
    /// Gives the editor the history of the workspace, which a resume can change.
    pub(super) fn use_history_of_workspace(&mut self) {
        let file = self.command_context.home.history_file(&self.command_context.workspace);
        if !self.editor.history.is_in(&file) {
            self.editor.history = History::in_file(file);
        }
    }

    /// Only a draft that is sent is saved. One that the user has cleared may hold a mistaken paste.
    pub(super) fn save_draft(&mut self) {
        let draft = self.editor.draft();
        // Otherwise the first prompt that Up gives would be the one that ended the last run.
        if matches!(draft.trim(), "" | "/quit" | "/exit") {
            return;
        }
        if let Err(error) = self.editor.history.save(&self.editor.parts())
            && !std::mem::replace(&mut self.has_warned_of_history, true)
        {
            self.feed.print(blocks::warning(&format!("cannot save your prompts in {error}")));
        }
    }

    pub(super) fn search_history(&mut self) {
        let ui = self.command_context.ui.clone();
        let mut prompts: Vec<_> = self.editor.history.prompts().iter().rev().cloned().collect();
        if prompts.is_empty() {
            return ui.note("This project has no earlier prompt.");
        }
        let options = prompts.iter().map(|parts| text::one_line(&parts.concat(), SEARCHED_CHARS));
        let dialog = Dialog { typing: Typing::Filter, ..Dialog::new("Earlier prompts:", options) };
        // The dialog is added here and not by the task, so that it gets the very next key.
        let (respond, response) = tokio::sync::oneshot::channel();
        self.dialogs.add(dialog, respond);
        self.tasks.spawn(async move {
            if let Some(at) = response.await.ok().and_then(|mut choice| choice.options.pop()) {
                ui.send(UiMessage::Recalled(prompts.swap_remove(at)));
            }
        });
    }
}
