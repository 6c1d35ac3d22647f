//! What hooks add to a task's requests.

use std::sync::Arc;

use posse_core::{AgentKind, Contribution, Ending, Message, Notice, Placement, tags};

use crate::task::Task;
use crate::{prompts, size};

/// The parts of a request that hooks can shape.
pub(crate) struct Prompt {
    /// The kit's system prompt, with what hooks have added for the next request.
    pub system: Arc<str>,
    /// Hooks add these for the whole task.
    contributions: Vec<Contribution>,
    /// Hooks add this to the end of the next request only.
    pub last_words: Option<Message>,
}

impl Prompt {
    pub fn new(system: Arc<str>) -> Self {
        Self { system, contributions: Vec::new(), last_words: None }
    }
}

impl Task<'_> {
    /// Gathers what lasts for the whole task.
    pub(crate) async fn gather_contributions(&mut self) -> Result<(), Ending> {
        let is_main = self.assignment.kind() == AgentKind::Main;
        let kept = || self.shared.main_contributions.lock();
        if is_main {
            let inbox = self.link.inbox().await?;
            let is_asked_for = self.assignment.turns == 0
                && inbox.iter().any(
                    |item| matches!(&item.notice, Notice::Message(text) if !tags::is_signed(text)),
                );
            // After a resume, the prompt as it was has to be made again.
            let earlier = kept().clone().or(self.conversation.messages.is_empty().then(Vec::new));
            if let Some(earlier) = earlier.filter(|_| !is_asked_for) {
                self.prompt.contributions = earlier;
                return Ok(());
            }
        }
        self.update_task_view();
        for hooks in self.kit.hooks.iter() {
            self.prompt.contributions.extend(hooks.prompt_contributions(&self.context).await);
        }
        if is_main {
            *kept() = Some(self.prompt.contributions.clone());
        }
        Ok(())
    }

    /// Sets the system prompt and the last words of the next request.
    pub(crate) async fn let_hooks_shape_prompt(&mut self) {
        self.update_task_view();
        let mut all = self.prompt.contributions.clone();
        for hooks in self.kit.hooks.iter() {
            all.extend(hooks.before_request(&self.context, self.assignment.turns + 1).await);
        }
        all.retain(|contribution| !contribution.text.trim().is_empty());
        all.sort_by(|one, other| {
            one.placement.cmp(&other.placement).then(one.priority.total_cmp(&other.priority))
        });
        let last = all.split_off(all.partition_point(|one| one.placement < Placement::RequestEnd));
        let last: Vec<_> = last.iter().map(|one| tags::notice(&one.text)).collect();
        self.prompt.last_words = (!last.is_empty()).then(|| Message::User(last.join("\n").into()));

        let system = if all.is_empty() {
            self.kit.system.clone()
        } else {
            Arc::from(prompts::with_contributions(&self.kit.system, &all))
        };
        if system != self.prompt.system {
            self.conversation.change_preamble(size::of_preamble(&system, self.kit.tools.specs()));
            self.prompt.system = system;
        }
    }

    pub(crate) async fn announce_answer(&self, text: &str) {
        self.update_task_view();
        for hooks in self.kit.hooks.iter() {
            hooks.after_message(&self.context, text).await;
        }
    }

    pub(crate) fn update_task_view(&self) {
        let Some(view) = self.shared.task_view(self.assignment.agent) else { return };
        let (mut shown, messages) = (view.messages(), &self.conversation.messages);
        // Only a summary changes the start.
        if shown.len() > messages.len() || shown.first() != messages.first() {
            shown.clear();
        }
        let known = shown.len();
        shown.extend_from_slice(&messages[known..]);
    }
}
