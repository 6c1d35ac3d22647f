//! What the session protocol needs of the registry. None of it is part of the public API.

use std::sync::Arc;

use posse_core::changes::text_of;
use posse_core::stored::{QuestionId, RecordedAnswer, RecordedQuestion};
use posse_core::{
    AgentId, CancellationToken, ControlError, Event, Message, Outcome, Pending, Record, Step,
};

use crate::command::{Command, HostCommand, UserMessage, defer};
use crate::follower::Follower;
use crate::handle::Registry;
use crate::mailbox::Mailbox;
use crate::state::State;

/// A part of an agent's conversation.
pub struct Excerpt {
    /// The messages, oldest first.
    pub messages: Vec<Message>,
    /// Giving this as `after` gets what follows these messages.
    pub last_seq: u64,
}

#[doc(hidden)]
impl Registry {
    /// Calls `look` with the state, and follows the session from that very point. Unlike other
    /// operations, this does not begin the session, so a first client misses nothing.
    pub fn follow<T: Send + 'static>(
        &self,
        look: impl FnOnce(&State) -> T + Send + 'static,
    ) -> Pending<Result<(T, Follower), ControlError>> {
        let mailbox = self.0.mailbox.clone();
        self.0.mailbox.ask(|respond| {
            Command::Connect(Box::new(move |state| {
                let seen = look(state);
                // This runs after the updates that `state` holds, and before any later one.
                Box::new(move || defer(respond, Ok((seen, mailbox.add_follower())))())
            }))
        })
    }

    /// The last messages of `agent`: at most `limit`, and only those after the entry `after` and up
    /// to the entry `until`.
    pub async fn excerpt(
        &self,
        agent: AgentId,
        after: u64,
        until: u64,
        limit: usize,
    ) -> Result<Excerpt, ControlError> {
        let message_of = |record: &Record| match record {
            Record::Stepped(step) => Step::message(step),
            _ => None,
        };
        let mut found = 0;
        let tail = self.0.mailbox.conversation_tail(agent, move |entry| {
            found += usize::from(entry.seq <= until && message_of(&entry.record).is_some());
            entry.seq <= after || found >= limit
        });
        let entries = tail.await.map_err(|error| ControlError::Journal(error.to_string()))?;
        let new = entries.iter().filter(|entry| after < entry.seq && entry.seq <= until);
        Ok(Excerpt {
            messages: new.filter_map(|entry| message_of(&entry.record)).collect(),
            last_seq: entries.last().map_or(after, |entry| entry.seq),
        })
    }

    /// Does what [`Registry::prompt`] does, for a message that may have pictures.
    pub fn prompt_with(&self, message: UserMessage) -> Pending<Result<Arc<Outcome>, ControlError>> {
        self.ask(|respond| HostCommand::Prompt(message, respond))
    }

    /// Does what [`Registry::go_on`] does, for a message that may have pictures.
    pub fn go_on_with(
        &self,
        message: Option<UserMessage>,
    ) -> Pending<Result<Arc<Outcome>, ControlError>> {
        self.ask(|respond| HostCommand::GoOn(message, respond))
    }

    /// The steps from which the main agent's next request would be made.
    pub async fn recent_history(&self) -> Result<Vec<Step>, ControlError> {
        let steps = self.0.mailbox.steps_since_compaction(AgentId::MAIN).await;
        steps.map_err(|error| ControlError::Journal(error.to_string()))
    }

    /// What `agent` has changed so far, as unified diffs.
    pub async fn diff(&self, agent: AgentId) -> Result<String, ControlError> {
        // This fails for an agent that does not exist.
        self.control().info(&agent.to_string()).await?;
        let sources = self.look(move |state| state.change_sources(agent)).await?;
        let patches = self.0.mailbox.patches(&sources.agents).await;
        Ok(text_of(&patches.map_err(|error| ControlError::Journal(error.to_string()))?))
    }

    /// Puts an item at the front of its map's queue, to be done again when the map is resumed.
    pub fn retry_item(
        &self,
        map: AgentId,
        index: u32,
        advice: Option<String>,
    ) -> Pending<Result<(), ControlError>> {
        let advice = advice.map(Into::into);
        self.ask(|respond| HostCommand::RetryItem { map, index, advice, respond })
    }

    /// Has this run begin no more than `count` items from here on. Their maps then end.
    pub fn limit_items(&self, count: u32) {
        self.0.mailbox.send(Command::Host(HostCommand::LimitItems(count)));
    }

    /// Whether no work starts until the session is told to go on.
    pub fn is_suspended(&self) -> Pending<Result<bool, ControlError>> {
        self.ask(HostCommand::IsSuspended)
    }

    /// Records a question, and waits for the first answer. Dropping the future withdraws the
    /// question. So does `withdraw`, and then this gives `None` unless an answer came first.
    pub async fn ask_user(
        &self,
        agent: AgentId,
        question: RecordedQuestion,
        withdraw: &CancellationToken,
    ) -> Result<Option<RecordedAnswer>, ControlError> {
        let mailbox = &self.0.mailbox;
        let ticket = mailbox.new_ticket();
        let withdrawal = Withdrawal { mailbox, ticket };
        let mut answer =
            self.ask(|respond| HostCommand::AskUser { agent, question, ticket, respond });
        if let Some(answer) = withdraw.run_until_cancelled(&mut answer).await {
            return answer;
        }
        drop(withdrawal);
        answer.await
    }

    /// Answers a question. This fails if the question is no longer open.
    pub fn answer(
        &self,
        question: QuestionId,
        answer: RecordedAnswer,
    ) -> Pending<Result<(), ControlError>> {
        self.ask(|respond| HostCommand::Answer { question, answer, respond })
    }

    /// Does what [`Registry::publish`] does, without keeping the journal open.
    pub fn publisher(&self) -> impl Fn(Event) + Send + Sync + use<> {
        let events = self.0.mailbox.events().clone();
        move |event| events.publish(event)
    }
}

struct Withdrawal<'a> {
    mailbox: &'a Mailbox,
    ticket: u64,
}

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        self.mailbox.send(Command::Host(HostCommand::WithdrawQuestion(self.ticket)));
    }
}
