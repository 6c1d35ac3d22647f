//! The state of one attempt at one agent's task, and how it is rebuilt from the journal.

use std::sync::Arc;

use posse_core::{
    AgentKind, Assignment, CallContext, CancellationToken, Ending, Link, Model, Place, Status, Step,
};
use posse_workspace::QueuedItem;

use crate::answer::Answers;
use crate::attempt::OutputLimit;
use crate::compaction::Compaction;
use crate::conversation::{Conversation, LastReply};
use crate::delivery::Room;
use crate::hooked::Prompt;
use crate::notices::Notices;
use crate::progress::Progress;
use crate::{Authority, Kit, Schema, TurnLoop, prompts, size};

/// One attempt at one agent's task. `turn` has its loop. Each part from `prompt` on belongs to the
/// module that defines its type.
pub(crate) struct Task<'a> {
    pub shared: &'a TurnLoop,
    pub assignment: Assignment,
    /// The kit's model is that of the last request, which may be a fallback.
    pub kit: Kit,
    /// The model that the agent returns to after a fallback.
    pub own_model: Arc<dyn Model>,
    pub worktree: Option<&'a Place>,
    /// The agent's place in a merge queue, if it is an item that has one.
    pub queued: Option<&'a mut QueuedItem>,
    /// The way to the registry, which records each step.
    pub link: Arc<dyn Link>,
    pub context: CallContext,
    pub conversation: Conversation,
    pub prompt: Prompt,
    pub room: Room,
    pub notices: Notices,
    pub progress: Progress,
    pub answers: Answers,
    pub compaction: Compaction,
    pub output_limit: OutputLimit,
}

impl<'a> Task<'a> {
    /// Reads the agent's history. Also returns how far the calls of its last reply had come.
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
        // A task that is under way also needs its own steps, which a compaction may lie among.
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
        if let Some(schema) = spec.schema.as_deref().filter(|_| is_new) {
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
        let preamble = size::of_preamble(&kit.system, kit.tools.specs());
        let last_reply = conversation.resume(&history, &kit.model.info().id, preamble);
        let own_steps = steps_of_task(&history, assignment.turns);
        let task = Self {
            prompt: Prompt::new(kit.system.clone()),
            room: Room::new(kit.model.info().context_window),
            progress: Progress::default(),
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

/// The end of `history`, from the message that began a task of so many `turns`.
fn steps_of_task(history: &[Step], turns: u32) -> &[Step] {
    let replies = history.iter().enumerate().filter(|(_, step)| matches!(step, Step::Replied(_)));
    let before = replies.map(|(index, _)| index + 1).nth_back(turns as usize);
    &history[before.unwrap_or(0)..]
}
