//! What hooks add to a task's requests.

use std::sync::Arc;

use posse_core::{AgentId, Ending, Message, Notice, Placement, tags};

use crate::turn::Task;
use crate::{prompts, size};

impl Task<'_> {
    /// Gathers what lasts for the whole task.
    pub(crate) async fn gather_contributions(&mut self) -> Result<(), Ending> {
        let is_main = self.assignment.agent == AgentId::MAIN;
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
                self.contributions = earlier;
                return Ok(());
            }
        }
        self.update_task_view();
        for hooks in self.kit.hooks.iter() {
            self.contributions.extend(hooks.prompt_contributions(&self.context).await);
        }
        if is_main {
            *kept() = Some(self.contributions.clone());
        }
        Ok(())
    }

    /// Sets the system prompt and the last words of the next request.
    pub(crate) async fn prepare_round(&mut self) {
        self.update_task_view();
        let mut all = self.contributions.clone();
        for hooks in self.kit.hooks.iter() {
            all.extend(hooks.before_request(&self.context, self.assignment.turns + 1).await);
        }
        all.retain(|contribution| !contribution.text.trim().is_empty());
        all.sort_by(|one, other| {
            one.placement.cmp(&other.placement).then(one.priority.total_cmp(&other.priority))
        });
        let last = all.split_off(all.partition_point(|one| one.placement < Placement::RequestEnd));
        let last: Vec<_> = last.iter().map(|one| tags::notice(&one.text)).collect();
        self.last_words = (!last.is_empty()).then(|| Message::User(last.join("\n").into()));

        let system = if all.is_empty() {
            self.kit.system.clone()
        } else {
            Arc::from(prompts::with_contributions(&self.kit.system, &all))
        };
        if system != self.system {
            self.conversation.change_preamble(size::of_preamble(&system, self.kit.tools.specs()));
            self.system = system;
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
