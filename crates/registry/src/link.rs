//! A running agent's way back to the registry.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use posse_core::stored::Note;
use posse_core::workflow::{CallResult, ScriptCalls};
use posse_core::{AgentId, Claim, Control, Event, EventKind, Grant, Halt, InboxItem, Link, Step};
use tokio::sync::oneshot;

use crate::command::{AgentCommand, Attempt, Command, EndedCall, HistoryBounds, Respond};
use crate::control::ScopedControl;
use crate::mailbox::Mailbox;
use crate::pacing::{OpenRequest, RequestCounter};

pub(crate) struct AgentLink {
    attempt: Attempt,
    mailbox: Mailbox,
    bounds: HistoryBounds,
    requests: RequestCounter,
    /// An agent waits for its model from a reservation until it next turns to the registry.
    request: Mutex<Option<OpenRequest>>,
}

impl AgentLink {
    pub fn new(
        attempt: Attempt,
        mailbox: Mailbox,
        bounds: HistoryBounds,
        requests: RequestCounter,
    ) -> Self {
        Self { attempt, mailbox, bounds, requests, request: Mutex::default() }
    }

    fn scoped(&self, position: Option<usize>) -> Arc<dyn Control> {
        Arc::new(ScopedControl {
            caller: Some(self.attempt),
            position,
            mailbox: self.mailbox.clone(),
        })
    }

    async fn ask<T>(
        &self,
        command: impl FnOnce(Respond<T, Halt>) -> AgentCommand,
    ) -> Result<T, Halt> {
        *self.request.lock() = None;
        let (respond, response) = oneshot::channel();
        self.mailbox.send(Command::Agent(self.attempt, command(respond)));
        response.await.unwrap_or(Err(Halt::Closed))
    }
}

impl posse_core::Sealed for AgentLink {}

#[async_trait]
impl Link for AgentLink {
    async fn history(&self) -> Result<Vec<Step>, Halt> {
        if !self.bounds.has_history {
            return Ok(Vec::new());
        }
        self.steps_of(self.attempt.agent).await
    }

    async fn recent_history(&self) -> Result<Vec<Step>, Halt> {
        if !self.bounds.has_history {
            return Ok(Vec::new());
        }
        let steps = self.mailbox.steps_since_compaction(self.attempt.agent).await;
        steps.map_err(|error| Halt::Journal(error.to_string()))
    }

    async fn inherited(&self) -> Result<Vec<Step>, Halt> {
        let steps = self.mailbox.steps(self.bounds.parent, self.bounds.created).await;
        steps.map_err(|error| Halt::Journal(error.to_string()))
    }

    async fn steps_of(&self, agent: AgentId) -> Result<Vec<Step>, Halt> {
        let steps = self.mailbox.steps(agent, u64::MAX).await;
        steps.map_err(|error| Halt::Journal(error.to_string()))
    }

    async fn next_result(&self, calls: ScriptCalls) -> Result<CallResult, Halt> {
        let EndedCall { index, agent, tokens } =
            self.ask(|respond| AgentCommand::NextResult(calls, respond)).await?;
        let outcome = self.mailbox.outcome(agent, tokens.seq).await;
        let outcome = outcome.map_err(|error| Halt::Journal(error.to_string()))?;
        let missing = || Halt::Journal(format!("the journal lacks the result of {agent}"));
        Ok(CallResult { index, agent, outcome: outcome.ok_or_else(missing)?, tokens })
    }

    async fn inbox(&self) -> Result<Vec<InboxItem>, Halt> {
        self.ask(AgentCommand::Inbox).await
    }

    async fn commit(&self, steps: Vec<Step>) -> Result<(), Halt> {
        self.ask(|respond| AgentCommand::Commit(steps, respond)).await
    }

    async fn reserve(&self, steps: Vec<Step>, claim: Claim) -> Result<Grant, Halt> {
        let grant = self.ask(|respond| AgentCommand::Reserve(steps, claim, respond)).await?;
        *self.request.lock() = Some(self.requests.open());
        Ok(grant)
    }

    async fn linger(&self, steps: Vec<Step>) -> Result<bool, Halt> {
        self.ask(|respond| AgentCommand::Linger(steps, respond)).await
    }

    fn publish(&self, event: EventKind) {
        self.mailbox.events().publish(Event::new(self.attempt.agent, event));
    }

    fn note(&self, note: Note) {
        self.mailbox.send(Command::Agent(self.attempt, AgentCommand::Note(note)));
    }

    fn set_asking(&self, is_asking: bool) {
        self.mailbox.send(Command::Agent(self.attempt, AgentCommand::Asking(is_asking)));
    }

    fn control(&self) -> Arc<dyn Control> {
        self.scoped(None)
    }

    fn control_once(&self, position: usize) -> Arc<dyn Control> {
        self.scoped(Some(position))
    }
}
