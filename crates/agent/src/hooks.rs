//! Calls a task's hooks, and keeps the text that they add to its requests.

use std::sync::Arc;

use posse_core::{
    Action, AgentKind, CallContext, Contribution, Ending, Message, Notice, Placement, Ruling,
    RulingKind, ToolCall, tags,
};
use posse_workspace::Scope;

use crate::task::Task;
use crate::watching::watched;
use crate::{Kit, prompts, size};

/// The parts of a request that hooks can shape.
pub(crate) struct Prompt {
    /// The kit's system prompt, with what hooks have added for the next request.
    pub system: Arc<str>,
    /// The text that hooks add for the whole task.
    contributions: Vec<Contribution>,
    /// A message that hooks add to the end of the next request only.
    pub temporary_message: Option<Message>,
}

impl Prompt {
    pub fn new(system: Arc<str>) -> Self {
        Self { system, contributions: Vec::new(), temporary_message: None }
    }
}

impl Kit {
    /// What the agent's hooks say about `action`, taken together.
    pub(crate) async fn ruling_on(
        &self,
        context: &CallContext,
        call: Option<&ToolCall>,
        action: &Action,
    ) -> Ruling {
        let mut ruling = Ruling::default();
        for hooks in self.hooks.iter() {
            ruling.add(hooks.rule_on(context, call, action).await);
        }
        ruling
    }

    /// Shows the hooks an action that posse takes by itself.
    ///
    /// # Errors
    ///
    /// Returns the reason if a hook refuses the action or wants a question, as nobody is asked.
    pub(crate) async fn pass_guards(
        &self,
        context: &CallContext,
        action: &Action,
    ) -> Result<(), String> {
        match self.ruling_on(context, None, action).await.kind {
            RulingKind::Neutral | RulingKind::Allow => Ok(()),
            RulingKind::Ask(reason) => Err(nobody_to_ask(&reason)),
            RulingKind::Deny(reason) => Err(reason),
        }
    }
}

/// Why a call does not run, when a hook wants a question for `reason`.
pub(crate) fn nobody_to_ask(reason: &str) -> String {
    format!("a hook wants the user's approval, and nobody can be asked: {reason}")
}

impl Task<'_> {
    /// Asks the hooks for the text that they add for the whole task. A task of the main agent that
    /// the user did not just ask for reuses the text of the task before it.
    pub(crate) async fn gather_contributions(&mut self) -> Result<(), Ending> {
        let is_main = self.assignment.kind() == AgentKind::Main;
        let kept = || self.shared.main_contributions.lock();
        if is_main {
            let inbox = self.link.inbox().await?;
            let is_asked_for = self.assignment.turns == 0
                && inbox.iter().any(
                    |item| matches!(&item.notice, Notice::Message(text) if !tags::is_signed(text)),
                );
            // After a resume nothing is kept, so the hooks must build the prompt again.
            let mut earlier = kept().clone();
            if earlier.is_none() && self.conversation.messages.is_empty() {
                earlier = Some(Vec::new());
            }
            if !is_asked_for && let Some(earlier) = earlier {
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

    /// Asks the hooks for their text, and sets the system prompt and the temporary message of the
    /// next request.
    pub(crate) async fn apply_prompt_hooks(&mut self) {
        self.update_task_view();
        let mut all = self.prompt.contributions.clone();
        for hooks in self.kit.hooks.iter() {
            for notice in hooks.take_notices(&self.context).await {
                self.conversation.add_user_message(tags::notice(&notice), Vec::new());
            }
            all.extend(hooks.before_request(&self.context, self.assignment.turns + 1).await);
        }
        all.retain(|contribution| !contribution.text.trim().is_empty());
        all.sort_by(|one, other| {
            one.placement.cmp(&other.placement).then(one.priority.total_cmp(&other.priority))
        });
        let last = all.split_off(all.partition_point(|one| one.placement < Placement::RequestEnd));
        let last: Vec<_> = last.iter().map(|one| tags::notice(&one.text)).collect();
        self.prompt.temporary_message =
            (!last.is_empty()).then(|| Message::User(last.join("\n").into()));

        let system = if all.is_empty() {
            self.kit.system.clone()
        } else {
            Arc::from(prompts::with_contributions(&self.kit.system, &all))
        };
        if system != self.prompt.system {
            self.conversation.change_preamble(size::of_preamble(&system, &self.kit.tools));
            self.prompt.system = system;
        }
    }

    /// Returns why the hooks do not accept `answer`, if they do not.
    pub(crate) async fn objection_to_answer(&self, answer: &str, earlier: u32) -> Option<String> {
        let mut reasons = Vec::new();
        for hooks in self.kit.hooks.iter() {
            let mut watch = None;
            if hooks.may_change_files(&self.context, None) {
                let link = Some(&*self.link);
                watch = self.shared.watch(&self.context.workspace, Scope::Anything, link).await;
            }
            let objecting = hooks.object_to_answer(&self.context, answer, earlier);
            reasons.extend(watched(watch, objecting).await);
        }
        (!reasons.is_empty()).then(|| reasons.join("\n"))
    }

    pub(crate) async fn run_answer_hooks(&self, text: &str) {
        self.update_task_view();
        for hooks in self.kit.hooks.iter() {
            hooks.after_message(&self.context, text).await;
        }
    }

    /// Copies the new messages into the view that extensions read.
    pub(crate) fn update_task_view(&self) {
        let Some(view) = self.shared.task_view(self.assignment.agent) else { return };
        let mut shown = view.messages();
        let messages = &self.conversation.messages;
        // Only a compaction changes the start of the conversation.
        if shown.len() > messages.len() || shown.first() != messages.first() {
            shown.clear();
        }
        let known = shown.len();
        shown.extend_from_slice(&messages[known..]);
    }
}
