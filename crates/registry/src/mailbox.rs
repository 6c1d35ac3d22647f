//! The way to the registry actor from any thread.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use actix::Addr;
use posse_core::{AgentId, ControlError, Journal, JournalError, Pending, Record, Step};
use tokio::sync::oneshot;

use crate::actor::RegistryActor;
use crate::command::{Command, Respond};
use crate::events::Events;

#[derive(Clone)]
pub(crate) struct Mailbox(Arc<Shared>);

struct Shared {
    address: Addr<RegistryActor>,
    journal: Arc<dyn Journal>,
    events: Events,
    tickets: AtomicU64,
    failure: OnceLock<JournalError>,
}

impl Mailbox {
    pub fn new(address: Addr<RegistryActor>, journal: Arc<dyn Journal>) -> Self {
        Self(Arc::new(Shared {
            address,
            journal,
            events: Events::default(),
            tickets: AtomicU64::new(0),
            failure: OnceLock::new(),
        }))
    }

    pub fn journal(&self) -> &dyn Journal {
        &*self.0.journal
    }

    pub fn events(&self) -> &Events {
        &self.0.events
    }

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
        let entries = self.journal().read(Some(agent)).await?.into_iter();
        let steps = entries.filter_map(|entry| match entry.record {
            Record::Stepped(step) if entry.seq < until => Some(step),
            _ => None,
        });
        Ok(steps.collect())
    }
}
