//! The handle that hosts hold.

use std::sync::Arc;
use std::thread::JoinHandle;

use posse_core::{AgentInfo, Check, Control, ControlError, Event, Limits, Outcome, Pending, Usage};
use serde_json::Value;
use tokio::sync::watch;

use crate::command::{Command, HostCommand, Respond, defer};
use crate::control::ScopedControl;
use crate::mailbox::Mailbox;
use crate::{State, Subscription};

pub(crate) const THREAD_NAME: &str = "posse-actors";

/// A handle on a running registry, for any thread and any runtime.
///
/// Dropping the last clone shuts it down, and blocks until its thread and processes have ended.
#[derive(Clone)]
pub struct Registry(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    pub mailbox: Mailbox,
    pub finished: watch::Receiver<()>,
    pub thread: Option<JoinHandle<()>>,
    pub is_detached: bool,
    pub runtime: tokio::runtime::Handle,
}

impl Registry {
    /// Gives the main agent a task, after any that it has, and waits for its end.
    pub fn prompt(&self, text: String) -> Pending<Result<Arc<Outcome>, ControlError>> {
        self.prompt_with(text.into())
    }

    /// Ends a suspension, and waits for the main agent's unfinished task, which `text` steers. With
    /// no such task, `text` is the next one; with neither, this gives the last outcome again.
    pub fn go_on(&self, text: Option<String>) -> Pending<Result<Arc<Outcome>, ControlError>> {
        self.go_on_with(text.map(Into::into))
    }

    /// Ends a suspension, and has a map do the items that are left. With `retries`, it does the
    /// failed ones again too.
    pub fn resume_map(&self, map: &str, retries: bool) -> Pending<Result<AgentInfo, ControlError>> {
        self.ask(|respond| HostCommand::ResumeMap { map: map.to_owned(), retries, respond })
    }

    /// Gives a map that does not run other checks. One that is `None` stays as it was.
    #[doc(hidden)]
    pub fn change_checks(
        &self,
        map: &str,
        check: Option<Check>,
        final_check: Option<Check>,
    ) -> Pending<Result<(), ControlError>> {
        let map = map.to_owned();
        self.ask(|respond| HostCommand::ChangeChecks { map, check, final_check, respond })
    }

    /// Has the main agent compact its conversation, after any task that it has.
    pub fn compact(&self) -> Pending<Result<Arc<Outcome>, ControlError>> {
        self.ask(HostCommand::Compact)
    }

    /// Replaces what was given to [`RegistryBuilder::setup`](crate::RegistryBuilder::setup).
    #[doc(hidden)]
    pub fn set_setup(&self, setup: Value) -> Pending<Result<(), ControlError>> {
        self.ask(|respond| HostCommand::SetSetup(setup, respond))
    }

    /// The tokio runtime that the agents run on. Work that shares their processes belongs there.
    #[doc(hidden)]
    pub fn runtime(&self) -> &tokio::runtime::Handle {
        &self.0.runtime
    }

    /// The host's operations on agents and jobs. The id `main` reaches the main agent.
    pub fn control(&self) -> Arc<dyn Control> {
        Arc::new(ScopedControl { caller: None, position: None, mailbox: self.0.mailbox.clone() })
    }

    /// Stops every agent and monitor, giving `cause` as the reason, and waits until all have ended.
    pub async fn stop_all(&self, cause: &str) -> Result<(), ControlError> {
        self.ask(|respond| HostCommand::StopAll(cause.to_owned(), respond)).await.map(drop)
    }

    /// Changes the limits at once. `persisted` only tells subscribers whether they were saved.
    pub fn set_limits(&self, limits: Limits, persisted: bool) -> Pending<Result<(), ControlError>> {
        self.ask(|respond| HostCommand::SetLimits { limits, persisted, respond })
    }

    /// From now on, the results of the host's agents wait until one of its operations hands them out.
    #[doc(hidden)]
    pub fn keep_results(&self) {
        self.0.mailbox.send(Command::Host(HostCommand::KeepResults));
    }

    /// What all agents have used.
    pub fn usage(&self) -> Pending<Result<Usage, ControlError>> {
        self.look(State::usage)
    }

    /// A copy of the live state, given once the journal has caught up with it.
    pub fn snapshot(&self) -> Pending<Result<State, ControlError>> {
        self.look(State::clone)
    }

    /// Calls `look` with the live state, and gives its result once the journal has caught up.
    #[doc(hidden)]
    pub fn look<T: Send + 'static>(
        &self,
        look: impl FnOnce(&State) -> T + Send + 'static,
    ) -> Pending<Result<T, ControlError>> {
        self.ask(|respond| HostCommand::Look(Box::new(|state| defer(respond, Ok(look(state))))))
    }

    /// Subscribes to events, with room for `capacity` unread ones. None is published before the
    /// first operation.
    pub fn subscribe(&self, capacity: usize) -> Subscription {
        self.0.mailbox.events().subscribe(capacity)
    }

    /// Tells subscribers of something that is not recorded.
    pub fn publish(&self, event: Event) {
        self.0.mailbox.events().publish(event);
    }

    /// A handle that does not keep the registry running, for its own parts to hold.
    #[doc(hidden)]
    pub fn detached(&self) -> Self {
        let Inner { mailbox, finished, runtime, .. } = &*self.0;
        Self(Arc::new(Inner {
            mailbox: mailbox.clone(),
            finished: finished.clone(),
            thread: None,
            is_detached: true,
            runtime: runtime.clone(),
        }))
    }

    /// Suspends unfinished tasks, recording no ending for them, and waits until no process is left.
    pub async fn shut_down(&self) {
        self.0.mailbox.begin_shutdown();
        // Nothing is ever sent. The wait ends when the actors drop the sender.
        let _ = self.0.finished.clone().changed().await;
    }

    pub(crate) fn ask<T: Send + 'static>(
        &self,
        command: impl FnOnce(Respond<T>) -> HostCommand,
    ) -> Pending<Result<T, ControlError>> {
        self.0.mailbox.ask(|respond| Command::Host(command(respond)))
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        if self.is_detached {
            return;
        }
        self.mailbox.begin_shutdown();
        // A host's tool may hold the last handle, and a thread cannot wait for itself.
        let is_ours = std::thread::current().name() == Some(THREAD_NAME);
        if let Some(thread) = self.thread.take().filter(|_| !is_ours) {
            let _ = thread.join();
        }
    }
}
