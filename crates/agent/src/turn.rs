//! The turn loop: read the inbox, ask the model, run its tool calls, and repeat.
//!
//! When a method here returns `Err(Ending)`, the task has failed and ends in that way.

use std::pin::pin;
use std::sync::Arc;

use posse_core::{Assignment, CancellationToken, Ending, EventKind, Notice, Reply, Status, Step};
use tracing::Instrument;

use crate::conversation::LastReply;
use crate::delivery::{self, ResultSpace};
use crate::task::Task;
use crate::{Kit, prompts, size};

/// Whether the task goes on after a turn.
pub(crate) enum TurnOutcome {
    /// The model must be asked again.
    AnotherTurn,
    /// The agent has answered, and the answer is accepted.
    End(Ending),
}

impl Task<'_> {
    /// Takes turns until the task ends. `last_reply` shows where an earlier attempt stopped.
    pub async fn run(&mut self, last_reply: LastReply) -> Ending {
        let Assignment { turns, max_turns, .. } = self.assignment;
        let context_window = self.kit.model.info().context_window;
        self.link.publish(EventKind::TaskStarted { context_window, turns, max_turns });
        let ending = self.take_turns(last_reply).await.unwrap_or_else(|failure| failure);
        match self.commit_unrecorded().await {
            Ok(()) => ending,
            Err(failure) => failure,
        }
    }

    async fn take_turns(&mut self, last_reply: LastReply) -> Result<Ending, Ending> {
        let cancel = self.context.cancel.clone();
        self.require_runnable_gate()?;
        if let TurnOutcome::End(ending) = self.finish_interrupted_turn(last_reply).await? {
            return Ok(ending);
        }
        if self.assignment.only_compacts {
            self.update_tools();
            return unless_stopped(&cancel, self.compact_on_request()).await;
        }
        if !self.kit.hooks.is_empty() {
            unless_stopped(&cancel, self.gather_contributions()).await?;
        }
        loop {
            let span = tracing::info_span!("turn", number = self.assignment.turns + 1);
            if let TurnOutcome::End(ending) = self.take_turn().instrument(span).await? {
                return Ok(ending);
            }
        }
    }

    /// Gets one reply, and runs its tool calls. A reply with no calls is judged as an answer.
    async fn take_turn(&mut self) -> Result<TurnOutcome, Ending> {
        let cancel = self.context.cancel.clone();
        self.stuck_detector.check(&self.assignment, &mut self.notices)?;
        self.update_tools();

        // If it were passed by value, this large future would be stored twice.
        let reply = unless_stopped(&cancel, pin!(self.ask_the_model())).await?;
        let reply = self.conversation.add_reply(reply);
        self.assignment.turns += 1;
        self.result_space = ResultSpace::new(self.kit.model.info().context_window);

        if reply.calls.is_empty() {
            return unless_stopped(&cancel, self.consider_answer(&reply)).await;
        }
        self.run_calls(&LastReply::new(reply.clone())).await?;
        self.stuck_detector.note_calls(&reply, &self.conversation.messages);
        Ok(TurnOutcome::AnotherTurn)
    }

    /// Adds new messages and notices to the conversation, and gets the model's next reply.
    async fn ask_the_model(&mut self) -> Result<Reply, Ending> {
        // A new conversation must begin with the task. Later, the notice of a changed mode goes
        // before the inbox, so that a new message comes last.
        if !self.conversation.messages.is_empty() {
            self.tell_of_mode();
        }
        self.read_inbox().await?;
        self.tell_of_worktree();
        self.tell_of_mode();
        if !self.kit.hooks.is_empty() {
            self.apply_prompt_hooks().await;
        }
        self.request_with_compaction().await
    }

    /// Adds the inbox's items and the pending notices to the conversation, as one message.
    async fn read_inbox(&mut self) -> Result<(), Ending> {
        let mut items = self.link.inbox().await?;
        let delivered = self.conversation.consumed_unrecorded();
        items.retain(|item| !delivered.contains(&item.id));
        let max_body = self.result_space.share(items.iter());
        let text = delivery::compose(&items, max_body, self.notices.take());
        if !text.is_empty() {
            let text: Arc<str> = text.into();
            self.compaction.first_message.get_or_insert_with(|| text.clone());
            self.conversation.add_user_message(text, items.iter().map(|item| item.id).collect());
            for item in items {
                if let Notice::Images(images) = item.notice {
                    self.conversation.push(Step::Shown(images));
                }
            }
        }
        Ok(())
    }

    /// Refreshes the agent's tools, because an MCP server can change its tools at any time, and the
    /// model can load deferred ones.
    fn update_tools(&mut self) {
        let earlier_tools = self.kit.tools.clone();
        let earlier_system = self.prompt.system.clone();
        if self.shared.parts.kits.edition() != self.kit.edition {
            self.update_kit();
        }
        if let Some(tools) = self.kit.tools.with_loaded(&self.conversation.messages) {
            self.kit.tools = Arc::new(tools);
        }
        let tools = &self.kit.tools;
        let has_same_tools =
            Arc::ptr_eq(&earlier_tools, tools) || earlier_tools.specs() == tools.specs();
        if !has_same_tools || !Arc::ptr_eq(&earlier_system, &self.prompt.system) {
            self.conversation.change_preamble(size::of_preamble(&self.prompt.system, tools));
        }
    }

    /// Takes the tools of a new kit, and its system prompt, which has the servers' instructions.
    fn update_kit(&mut self) {
        let Assignment { agent, spec, .. } = &self.assignment;
        match self.shared.parts.kits.kit(*agent, spec, self.worktree) {
            Ok(Kit { tools, system, edition, .. }) => {
                if system != self.kit.system {
                    let prompt =
                        prompts::with_new_context(&self.prompt.system, &self.kit.system, &system);
                    self.prompt.system = prompt.into();
                    self.kit.system = system;
                }
                self.kit.tools = tools;
                self.kit.edition = edition;
            }
            Err(cause) => tracing::debug!(%cause, "the agent's tools could not be refreshed"),
        }
    }

    /// Finishes the turn in which an earlier attempt was interrupted, if there is such a turn.
    async fn finish_interrupted_turn(&mut self, last: LastReply) -> Result<TurnOutcome, Ending> {
        let has_answered = self.conversation.ends_with_own_reply();
        let answer_stands = has_answered && !self.worktree.is_some_and(|place| place.needs_work);
        // A final check can send an item back with no message. The item then only has to pass its
        // checks and land again, so its last answer is judged although its new task has had no
        // turn.
        let is_new_task = self.assignment.turns == 0 && !(answer_stands && self.queued.is_some());
        let mut next = TurnOutcome::AnotherTurn;
        if is_new_task {
            self.conversation.close_calls(&last);
        } else if last.returned < last.reply.calls.len() {
            self.run_calls(&last).await?;
        } else if answer_stands {
            let cancel = self.context.cancel.clone();
            next = unless_stopped(&cancel, self.consider_answer(&last.reply)).await?;
        }
        // `served` holds positions in the interrupted reply, which mean nothing for a later reply.
        self.assignment.served.clear();
        Ok(next)
    }
}

/// The ending of a task that was cancelled.
pub(crate) fn stopped() -> Ending {
    Ending::failed(Status::Stopped, "it was stopped")
}

/// Runs `work`, but drops it and ends the task as soon as `cancel` fires.
async fn unless_stopped<T>(
    cancel: &CancellationToken,
    work: impl Future<Output = Result<T, Ending>>,
) -> Result<T, Ending> {
    tokio::select! {
        biased;
        () = cancel.cancelled() => Err(stopped()),
        done = work => done,
    }
}
