//! The state of one attempt at one agent's task, and how it is rebuilt from the journal.

use std::sync::Arc;

use posse_core::{
    AgentKind, Assignment, CallContext, CancellationToken, Ending, Link, Model, Place, Status, Step,
};
use posse_workspace::QueuedItem;

use crate::answer::Answers;
use crate::compaction::Compaction;
use crate::conversation::{Conversation, LastReply};
use crate::delivery::ResultSpace;
use crate::hooks::Prompt;
use crate::notices::Notices;
use crate::output_limit::OutputLimit;
use crate::stuck_detector::StuckDetector;
use crate::{Authority, Kit, Schema, TurnLoop, prompts, size};

/// The state of one attempt at one agent's task. The loop is in `turn.rs`. Each field from `prompt`
/// on is managed by the module that defines its type.
pub(crate) struct Task<'a> {
    /// The services and state that all agents of the session share.
    pub shared: &'a TurnLoop,
    pub assignment: Assignment,
    /// The agent's kit. Its model is the one that the last request used, which may be a fallback.
    pub kit: Kit,
    /// The model that the agent returns to after a fallback.
    pub own_model: Arc<dyn Model>,
    pub worktree: Option<&'a Place>,
    /// The agent's entry in a merge queue, if the agent is an item of a map that has a queue.
    pub queued: Option<&'a mut QueuedItem>,
    /// The connection to the registry, which records each step.
    pub link: Arc<dyn Link>,
    /// What tools and hooks are told about the agent. It holds the task's cancellation token.
    pub context: CallContext,
    pub conversation: Conversation,
    pub prompt: Prompt,
    pub result_space: ResultSpace,
    pub notices: Notices,
    pub stuck_detector: StuckDetector,
    pub answers: Answers,
    pub compaction: Compaction,
    pub output_limit: OutputLimit,
}

impl<'a> Task<'a> {
    /// Rebuilds the task from the agent's history. Also returns how far the tool calls of the last
    /// reply had come.
    pub async fn load(
        shared: &'a TurnLoop,
        assignment: Assignment,
        kit: Kit,
        worktree: Option<&'a Place>,
        queued: Option<&'a mut QueuedItem>,
        link: Arc<dyn Link>,
        cancel: CancellationToken,
    ) -> Result<(Self, LastReply), Ending> {
        let spec = assignment.spec.clone();
        // A task that has begun needs all of its own steps, and some of them may lie before the
        // last compaction.
        let is_new = assignment.turns == 0;
        let history = if is_new { link.recent_history().await? } else { link.history().await? };

        let mut conversation = Conversation::default();
        let mut notices = Notices::default();
        if spec.inherit_context {
            conversation = Conversation::fork(&link.inherited().await?);
            if history.is_empty() {
                notices.add(prompts::FORKED);
            }
        }
        let call = spec.item.as_ref().and_then(|item| item.call.as_ref());
        for &earlier in call.iter().flat_map(|call| &call.continues) {
            conversation.continue_from(&link.steps_of(earlier).await?);
        }
        if is_new && let Some(schema) = spec.schema.as_deref() {
            notices.add(prompts::schema(schema));
        }
        if let Some(notice) = worktree.and_then(|place| place.notice.as_ref()) {
            notices.add(notice);
        }
        let schema = spec.schema.as_deref().map(Schema::new).transpose();
        let schema = schema.map_err(|cause| Ending::failed(Status::Error, cause))?;

        let mut context = shared.context(assignment.agent, &kit, Authority::Agent);
        context.cancel = cancel;
        context.control = Some(link.control());
        if assignment.kind() != AgentKind::Main {
            context.persona = spec.agent_type.as_str().into();
        }
        let preamble = size::of_preamble(&kit.system, &kit.tools);
        let last_reply = conversation.resume(&history, &kit.model.info().id, preamble);
        let own_steps = steps_of_task(&history, assignment.turns);
        let task = Self {
            prompt: Prompt::new(kit.system.clone()),
            result_space: ResultSpace::new(kit.model.info().context_window),
            stuck_detector: StuckDetector::default(),
            answers: Answers::after(own_steps, schema),
            compaction: Compaction::after(own_steps),
            output_limit: OutputLimit::default(),
            own_model: kit.model.clone(),
            shared,
            assignment,
            kit,
            worktree,
            queued,
            link,
            context,
            conversation,
            notices,
        };
        Ok((task, last_reply))
    }

    /// Writes the conversation's new steps to the journal, if there are any.
    pub(crate) async fn commit_unrecorded(&mut self) -> Result<(), Ending> {
        let steps = self.conversation.take_unrecorded();
        if !steps.is_empty() {
            self.link.commit(steps).await?;
        }
        Ok(())
    }
}

/// Returns the steps of the current task, which has had `turns` turns. They are the end of
/// `history`, from the message that began the task.
fn steps_of_task(history: &[Step], turns: u32) -> &[Step] {
    let replies = history.iter().enumerate().filter(|(_, step)| matches!(step, Step::Replied(_)));
    let before = replies.map(|(index, _)| index + 1).nth_back(turns as usize);
    &history[before.unwrap_or(0)..]
}
