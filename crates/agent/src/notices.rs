//! What the runtime itself tells an agent during a task.

use posse_core::{Message, tags};
use posse_gate::Mode;

use crate::prompts;
use crate::task::Task;

#[derive(Default)]
pub(crate) struct Notices {
    /// The notices that go with the next request.
    pending: Vec<String>,
    pub has_told_of_budget: bool,
    has_told_of_worktree: bool,
    /// The mode that the agent was last told of. If it is `None`, the conversation must be
    /// searched.
    pub known_mode: Option<Mode>,
}

impl Notices {
    pub fn add(&mut self, text: impl Into<String>) {
        self.pending.push(text.into());
    }

    /// Removes the pending notices, and returns them as one text with each in its tag.
    pub fn take(&mut self) -> String {
        let tagged: Vec<_> = self.pending.drain(..).map(|text| tags::notice(&text)).collect();
        tagged.join("\n")
    }
}

impl Task<'_> {
    /// Returns the notice that names the agent's worktree. The path is not in the system prompt,
    /// because a map's items could then not share the provider's cache.
    pub fn worktree_notice(&self) -> Option<String> {
        self.worktree.map(|place| tags::notice(&prompts::worktree(place)))
    }

    /// Tells the agent where its worktree is, unless the latest such notice is still right. Each
    /// attempt checks this once, because an item can change worktrees between attempts.
    pub fn tell_of_worktree(&mut self) {
        if self.notices.has_told_of_worktree {
            return;
        }
        self.notices.has_told_of_worktree = true;
        let Some(notice) = self.worktree_notice() else { return };
        let latest = self.last_user_message(|text| text.contains(prompts::WORKTREE_IS));
        if !latest.is_some_and(|text| text.contains(&notice)) {
            self.conversation.add_user_message(notice, Vec::new());
        }
    }

    /// Tells the agent if the mode has changed. This is a notice, because a change to the system
    /// prompt would invalidate the provider's cache.
    pub fn tell_of_mode(&mut self) {
        let mode = self.shared.parts.gate.mode();
        if self.notices.known_mode == Some(mode) {
            return;
        }
        self.notices.known_mode = Some(mode);
        let notice = tags::notice(&prompts::mode_changed(mode));
        let knows_it = match self.last_user_message(prompts::is_mode_notice) {
            Some(text) => text == notice,
            None => mode == self.kit.stated_mode,
        };
        if !knows_it {
            self.conversation.add_user_message(notice, Vec::new());
        }
    }

    fn last_user_message(&self, is_wanted: impl Fn(&str) -> bool) -> Option<&str> {
        self.conversation.messages.iter().rev().find_map(|message| match message {
            Message::User(text) if is_wanted(text) => Some(&**text),
            _ => None,
        })
    }
}
