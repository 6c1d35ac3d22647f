//! The way to the registry from any thread: its actor's address, its journal and its events.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use actix::Recipient;
use posse_core::changes::Changes;
use posse_core::stored::Patch;
use posse_core::{
    AgentId, ControlError, Entry, Journal, JournalError, Outcome, Pending, Record, Step,
};
use tokio::sync::oneshot;

use crate::command::{Command, HostCommand, Respond};
use crate::events::Events;
use crate::follower::Follower;
use crate::rewound::{Rewinds, without_rewound};

#[derive(Clone)]
pub(crate) struct Mailbox(Arc<Shared>);

struct Shared {
    address: Recipient<Command>,
    journal: Arc<dyn Journal>,
    events: Arc<Events>,
    tickets: AtomicU64,
    failure: OnceLock<JournalError>,
}

impl Mailbox {
    pub fn new(address: Recipient<Command>, journal: Arc<dyn Journal>) -> Self {
        Self(Arc::new(Shared {
            address,
            journal,
            events: Arc::default(),
            tickets: AtomicU64::new(0),
            failure: OnceLock::new(),
        }))
    }

    pub fn journal(&self) -> &dyn Journal {
        &*self.0.journal
    }

    pub fn events(&self) -> &Arc<Events> {
        &self.0.events
    }

    pub fn add_follower(&self) -> Follower {
        Follower::new(self.0.events.add_follower(), self.0.journal.clone())
    }

    pub fn begin_shutdown(&self) {
        self.0.journal.stop_waiting();
        self.send(Command::Host(HostCommand::ShutDown));
    }

    /// A number that no other caller in this run gets.
    pub fn new_ticket(&self) -> u64 {
        self.0.tickets.fetch_add(1, Ordering::Relaxed)
    }

    /// Notes why the registry is about to stop, for the callers that it leaves unanswered.
    pub fn fail(&self, error: JournalError) {
        let _ = self.0.failure.set(error);
    }

    /// Unlike actix's `send`, `do_send` keeps order and is not undone by a dropped future.
    pub fn send(&self, command: Command) {
        self.0.address.do_send(command);
    }

    pub fn ask<T: Send + 'static>(
        &self,
        command: impl FnOnce(Respond<T>) -> Command,
    ) -> Pending<Result<T, ControlError>> {
        let (respond, response) = oneshot::channel();
        self.send(command(respond));
        let shared = self.0.clone();
        Box::pin(async move {
            response.await.unwrap_or_else(|_| match shared.failure.get() {
                Some(error) => Err(ControlError::Journal(error.to_string())),
                None => Err(ControlError::Closed),
            })
        })
    }

    /// The steps that `agent` took before the entry `until`.
    pub async fn steps(&self, agent: AgentId, until: u64) -> Result<Vec<Step>, JournalError> {
        let mut entries = self.journal().read(Some(agent)).await?;
        entries.retain(|entry| entry.seq < until);
        Ok(steps_in(without_rewound(entries)))
    }

    /// How the task of `agent` ended at the entry `seq`.
    pub async fn outcome(
        &self,
        agent: AgentId,
        seq: u64,
    ) -> Result<Option<Arc<Outcome>>, JournalError> {
        let tail = self.journal().read_tail(agent, Box::new(move |entry| entry.seq <= seq));
        Ok(tail.await?.into_iter().find_map(|entry| match entry.record {
            Record::Ended(outcome) if entry.seq == seq => Some(outcome),
            _ => None,
        }))
    }

    /// Like [`Journal::read_tail`], but leaves out what a rewind has taken from the conversation.
    pub async fn conversation_tail(
        &self,
        agent: AgentId,
        mut is_first: impl FnMut(&Entry) -> bool + Send + 'static,
    ) -> Result<Vec<Entry>, JournalError> {
        let mut rewinds = Rewinds::default();
        let is_first = move |entry: &Entry| rewinds.spare(entry) && is_first(entry);
        Ok(without_rewound(self.journal().read_tail(agent, Box::new(is_first)).await?))
    }

    /// The patches of `agents` that have not been reverted, oldest first.
    pub async fn patches(&self, agents: &[AgentId]) -> Result<Vec<Arc<Patch>>, JournalError> {
        let mut patches = Vec::new();
        for &agent in agents {
            let mut changes = Changes::default();
            for entry in self.journal().read(Some(agent)).await? {
                if let Record::Noted(note) = &entry.record {
                    changes.add(note);
                }
            }
            patches.extend_from_slice(changes.current());
        }
        Ok(patches)
    }

    /// See [`posse_core::Link::recent_history`].
    pub async fn steps_since_compaction(&self, agent: AgentId) -> Result<Vec<Step>, JournalError> {
        // Once the compaction is found, this counts the messages before it that it kept.
        let mut still_to_find = None;
        let is_first = move |entry: &Entry| {
            let Record::Stepped(step) = &entry.record else { return false };
            still_to_find = match (still_to_find, step) {
                (None, Step::Compacted { kept, .. }) => Some(*kept),
                (Some(count), _) if step.message().is_some() => Some(count - 1),
                (unchanged, _) => unchanged,
            };
            still_to_find == Some(0)
        };
        Ok(steps_in(self.conversation_tail(agent, is_first).await?))
    }
}

fn steps_in(entries: Vec<Entry>) -> Vec<Step> {
    let steps = entries.into_iter().filter_map(|entry| match entry.record {
        Record::Stepped(step) => Some(step),
        _ => None,
    });
    steps.collect()
}
