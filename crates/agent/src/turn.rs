//! The turn loop: read the inbox, ask the model, carry out its calls, and again.
//!
//! Wherever a method here returns an error, that is the ending of a task that has failed.

use std::sync::Arc;

use posse_core::{Assignment, CancellationToken, Ending, EventKind, Message, Reply, Status};
use tracing::Instrument;

use crate::conversation::LastReply;
use crate::delivery::{self, Room};
use crate::task::Task;
use crate::{Kit, size};

/// What follows a turn.
pub(crate) enum Next {
    AnotherTurn,
    /// The agent has answered, and the answer is accepted.
    End(Ending),
}

impl Task<'_> {
    /// Works until the task ends. `last_reply` is where an earlier attempt left off.
    pub async fn run(mut self, last_reply: LastReply) -> Ending {
        let Assignment { turns, max_turns, .. } = self.assignment;
        let context_window = self.kit.model.info().context_window;
        self.link.publish(EventKind::TaskStarted { context_window, turns, max_turns });
        let ending = self.take_turns(last_reply).await.unwrap_or_else(|failure| failure);
        self.commit_unrecorded().await.err().unwrap_or(ending)
    }

    async fn take_turns(&mut self, last_reply: LastReply) -> Result<Ending, Ending> {
        let cancel = self.context.cancel.clone();
        if let Next::End(ending) = self.finish_interrupted_turn(last_reply).await? {
            return Ok(ending);
        }
        if self.assignment.only_compacts {
            return unless_stopped(&cancel, self.compact_on_request()).await;
        }
        if !self.kit.hooks.is_empty() {
            unless_stopped(&cancel, self.gather_contributions()).await?;
        }
        loop {
            let span = tracing::info_span!("turn", number = self.assignment.turns + 1);
            if let Next::End(ending) = self.take_turn().instrument(span).await? {
                return Ok(ending);
            }
        }
    }

    async fn take_turn(&mut self) -> Result<Next, Ending> {
        let cancel = self.context.cancel.clone();
        self.progress.check(&self.assignment, &mut self.notices)?;
        self.update_tools();

        let reply = unless_stopped(&cancel, self.ask_the_model()).await?;
        let reply = self.conversation.add_reply(reply);
        self.assignment.turns += 1;
        self.room = Room::new(self.kit.model.info().context_window);

        if reply.calls.is_empty() {
            return unless_stopped(&cancel, self.consider_answer(&reply)).await;
        }
        self.run_calls(&LastReply::new(reply.clone())).await?;
        self.progress.note_calls(&reply, &self.conversation.messages);
        Ok(Next::AnotherTurn)
    }

    async fn ask_the_model(&mut self) -> Result<Reply, Ending> {
        // The task must open a conversation. After that, a new message should come last.
        if !self.conversation.messages.is_empty() {
            self.tell_of_mode();
        }
        self.read_inbox().await?;
        self.tell_of_worktree();
        self.tell_of_mode();
        if !self.kit.hooks.is_empty() {
            self.let_hooks_shape_prompt().await;
        }
        self.request_with_room().await
    }

    /// Adds what waits in the inbox, and the runtime's own notices, to the conversation.
    async fn read_inbox(&mut self) -> Result<(), Ending> {
        let mut items = self.link.inbox().await?;
        let delivered = self.conversation.consumed_unrecorded();
        items.retain(|item| !delivered.contains(&item.id));
        let max_body = self.room.share(items.iter());
        let text = delivery::compose(&items, max_body, self.notices.take());
        if !text.is_empty() {
            let text: Arc<str> = text.into();
            self.compaction.first_message.get_or_insert_with(|| text.clone());
            self.conversation.hear(text, items.iter().map(|item| item.id).collect());
        }
        Ok(())
    }

    /// An MCP server can offer other tools at any time.
    fn update_tools(&mut self) {
        let (kits, Assignment { agent, spec, .. }) = (&self.shared.parts.kits, &self.assignment);
        if kits.edition() != self.kit.edition
            && let Ok(Kit { tools, edition, .. }) = kits.kit(*agent, spec, self.worktree)
        {
            if tools.specs() != self.kit.tools.specs() {
                self.conversation
                    .change_preamble(size::of_preamble(&self.prompt.system, tools.specs()));
            }
            self.kit.tools = tools;
            self.kit.edition = edition;
        }
    }

    /// Finishes the turn that an earlier attempt was in when it was cut short, if there is one.
    async fn finish_interrupted_turn(&mut self, last: LastReply) -> Result<Next, Ending> {
        let has_answered = matches!(self.conversation.messages.last(), Some(Message::Assistant(_)));
        let answer_stands = has_answered && !self.worktree.is_some_and(|place| place.needs_work);
        // An item that a final check sends back with no message must only pass its checks and land
        // again, so its last answer is considered although its new task has had no turn.
        let is_new_task = self.assignment.turns == 0 && !(answer_stands && self.queued.is_some());
        let mut next = Next::AnotherTurn;
        if is_new_task {
            self.conversation.close_calls(&last);
        } else if last.returned < last.reply.calls.len() {
            self.run_calls(&last).await?;
        } else if answer_stands {
            let cancel = self.context.cancel.clone();
            next = unless_stopped(&cancel, self.consider_answer(&last.reply)).await?;
        }
        // These were positions in the interrupted reply, and mean nothing for a later one.
        self.assignment.served.clear();
        Ok(next)
    }
}

pub(crate) fn stopped() -> Ending {
    Ending::failed(Status::Stopped, "it was stopped")
}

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
