//! What the runtime itself tells an agent during a task.

use posse_core::{Message, tags};
use posse_gate::Mode;

use crate::prompts;
use crate::task::Task;

#[derive(Default)]
pub(crate) struct Notices {
    /// These go with the next request.
    pending: Vec<String>,
    pub has_told_of_budget: bool,
    has_told_of_worktree: bool,
    /// The mode that the agent knows of. With `None`, the conversation must be searched for that.
    pub known_mode: Option<Mode>,
}

impl Notices {
    pub fn add(&mut self, text: impl Into<String>) {
        self.pending.push(text.into());
    }

    /// The pending notices, each in its tag.
    pub fn take(&mut self) -> String {
        let tagged: Vec<_> = self.pending.drain(..).map(|text| tags::notice(&text)).collect();
        tagged.join("\n")
    }
}

impl Task<'_> {
    /// Says where the agent's worktree is. In the system prompt, that would keep a map's items from
    /// sharing the provider's cache.
    pub fn worktree_notice(&self) -> Option<String> {
        self.worktree.map(|place| tags::notice(&prompts::worktree(place)))
    }

    /// An item can change worktrees between attempts, so each attempt looks at what was said last.
    pub fn tell_of_worktree(&mut self) {
        if std::mem::replace(&mut self.notices.has_told_of_worktree, true) {
            return;
        }
        let Some(notice) = self.worktree_notice() else { return };
        let latest = self.last_heard(|text| text.contains(prompts::WORKTREE_IS));
        if !latest.is_some_and(|text| text.contains(&notice)) {
            self.conversation.hear(notice, Vec::new());
        }
    }

    /// A change goes in a notice. In the system prompt it would void the provider's cache.
    pub fn tell_of_mode(&mut self) {
        let mode = self.shared.parts.gate.mode();
        if self.notices.known_mode.replace(mode) == Some(mode) {
            return;
        }
        let notice = tags::notice(&prompts::mode_changed(mode));
        let knows_it = match self.last_heard(prompts::is_mode_notice) {
            Some(text) => text == notice,
            None => mode == self.kit.stated_mode,
        };
        if !knows_it {
            self.conversation.hear(notice, Vec::new());
        }
    }

    fn last_heard(&self, is_wanted: impl Fn(&str) -> bool) -> Option<&str> {
        self.conversation.messages.iter().rev().find_map(|message| match message {
            Message::User(text) if is_wanted(text) => Some(&**text),
            _ => None,
        })
    }
}
