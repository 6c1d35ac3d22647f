//! Opening a session, suspending it, and going on from where it was.

use std::collections::BTreeSet;
use std::sync::Arc;

use posse_core::{
    AgentId, AgentKind, ControlError, Ending, EventKind, Hitch, Lane, Outcome, Record, Status,
};

use super::operations::check_text;
use super::{Machine, Opening};
use crate::command::{Respond, UserMessage};

/// So many sub-agents in a row that meet an outage suspend the session.
const OUTAGES_IN_A_ROW: u32 = 3;

#[derive(Default)]
pub(super) struct Suspension {
    /// Why no work starts, if none does.
    pub cause: Option<String>,
    /// A parked agent keeps its task and its slot, but has no attempt until the suspension ends.
    pub parked: BTreeSet<AgentId>,
    /// How many sub-agents in a row have ended in an outage.
    outages: u32,
}

impl Machine {
    /// Records how this run begins, the first time that it is called.
    pub(super) fn open(&mut self) {
        let Some(Opening { limits, budget, main, setup }) = self.opening.take() else { return };
        let is_resumed = !self.state.agents.is_empty();
        if !is_resumed {
            self.record(AgentId::MAIN, Record::Created { parent: None, spec: Arc::new(main) });
        } else if *self.state.agent(AgentId::MAIN).spec != main {
            self.record(AgentId::MAIN, Record::Redefined(Arc::new(main)));
        }
        self.record(AgentId::MAIN, Record::Opened(Arc::new(setup)));
        self.record(AgentId::MAIN, Record::BudgetSet(budget));
        self.record(AgentId::MAIN, Record::LimitsSet(limits));
        self.publish(AgentId::MAIN, EventKind::SettingsLoaded { settings: limits });
        if is_resumed {
            self.recover();
        }
    }

    /// Settles what the last run left under way. It starts no request and no command.
    fn recover(&mut self) {
        self.suspension.cause = Some("the resumed session has not been told to go on".to_owned());
        self.recover_jobs();
        self.withdraw_abandoned_questions();
        for (ticket, (agent, _)) in self.state.set_aside.clone() {
            self.settle(agent, ticket, None);
        }
        let agents = self.state.unfinished().filter(|&id| !self.state.kind(id).has_items());
        for id in agents.collect::<Vec<_>>() {
            self.charge_in_full(id);
            let agent = self.state.agent(id);
            if let Some(ending) = agent.task().and_then(|task| task.stopping.clone()) {
                self.end_task(id, ending);
            } else if agent.is_running() {
                self.suspension.parked.insert(id);
            }
        }
        self.advance_maps();
    }

    pub(super) fn prompt(&mut self, message: UserMessage, respond: Respond<Arc<Outcome>>) {
        if let Err(error) = check_text(&message.text) {
            return self.respond(respond, Err(error));
        }
        let text = self.record_images(message);
        let task = Record::Queued { task: Some(text.into()), lane: Lane::Foreground };
        self.queue_for_main(task, respond);
    }

    /// Returns the message's text, which must be the next entry.
    fn record_images(&mut self, UserMessage { text, images }: UserMessage) -> String {
        if !images.is_empty() {
            self.record(AgentId::MAIN, Record::Attached(images.into()));
        }
        text
    }

    pub(super) fn queue_for_main(&mut self, task: Record, respond: Respond<Arc<Outcome>>) {
        self.record(AgentId::MAIN, task);
        self.prompts.insert(self.state.seq, vec![respond]);
        self.end_suspension();
    }

    pub(super) fn go_on(&mut self, message: Option<UserMessage>, respond: Respond<Arc<Outcome>>) {
        // A fire that is still queued may yet be withdrawn, and so never end.
        let last = self.state.agent(AgentId::MAIN).tasks.iter().rfind(|task| task.fire.is_none());
        let unfinished = last.filter(|task| task.stopping.is_none()).map(|task| task.id);
        match (unfinished, message) {
            (None, Some(message)) => return self.prompt(message, respond),
            (_, Some(message)) if check_text(&message.text).is_err() => {
                return self.prompt(message, respond);
            }
            (Some(task), message) => {
                if let Some(message) = message {
                    let text = self.record_images(message);
                    self.steer(AgentId::MAIN, text);
                }
                self.prompts.entry(task).or_default().push(respond);
            }
            (None, None) => {
                let none = || ControlError::Invalid("the main agent has had no task".to_owned());
                self.respond(respond, self.state.answer.clone().ok_or_else(none));
                // Nobody would read what the others find.
                if self.job_rules.single_task && self.state.answer.is_some() {
                    return;
                }
            }
        }
        self.end_suspension();
    }

    pub(super) fn end_suspension(&mut self) {
        if self.suspension.cause.is_some() {
            self.retry_cut_off_items();
            for map in self.state.open_maps().collect::<Vec<_>>() {
                self.publish_progress(map);
            }
        }
        for id in std::mem::take(&mut self.suspension).parked {
            if self.waits_for_replay(id) {
                self.suspension.parked.insert(id);
            } else {
                self.relaunch(id);
            }
        }
    }

    /// Gives an agent that was parked its next attempt.
    pub(super) fn relaunch(&mut self, id: AgentId) {
        if self.state.kind(id) != AgentKind::Main {
            self.publish(id, EventKind::Resumed(self.state.agent(id).label()));
        }
        self.launch(id);
    }

    /// Keeps the task of `id` for later, if its `ending` shows that the provider is down for all.
    /// Returns whether it did.
    pub(super) fn park_after_outage(&mut self, id: AgentId, ending: &Ending) -> bool {
        let is_main = self.state.kind(id) == AgentKind::Main;
        let suspension = &mut self.suspension;
        if !is_main {
            suspension.outages = if ending.is_outage() { suspension.outages + 1 } else { 0 };
        }
        let is_general = is_main || ending.suspends || suspension.outages >= OUTAGES_IN_A_ROW;
        if !ending.is_outage() || !(is_general || suspension.cause.is_some()) {
            return false;
        }
        suspension.parked.insert(id);
        self.suspend(id, ending.error.clone().unwrap_or_default());
        true
    }

    /// Keeps the task of the item `id` for later, if its `ending` shows a fault of this machine,
    /// for which every other item would be paid and fail too. Returns whether it did.
    pub(super) fn park_after_machine_fault(&mut self, id: AgentId, ending: &Ending) -> bool {
        let Some(map) = self.state.kind(id).map() else { return false };
        if ending.hitch != Some(Hitch::Machine) {
            return false;
        }
        let cause = ending.error.clone().unwrap_or_default();
        // An agent that started a map can act on the cause, so only that map ends.
        if self.state.agent(map).parent.is_some() {
            self.wind_down_map_of(id, Status::Error, &cause);
            return false;
        }
        self.suspension.parked.insert(id);
        self.suspend(id, cause);
        true
    }

    /// Starts no more work, because of the `error` that the agent `id` met.
    pub(super) fn suspend(&mut self, id: AgentId, error: String) {
        if self.suspension.cause.is_some() {
            return;
        }
        tracing::warn!(agent = %id, error, "the session is suspended");
        self.suspension.cause = Some(error.clone());
        self.publish(id, EventKind::Suspended { error: error.clone() });
        let suspended = ControlError::Suspended(error);
        for respond in std::mem::take(&mut self.prompts).into_values().flatten() {
            self.respond(respond, Err(suspended.clone()));
        }
        self.fail_waits_of_host(&suspended);
    }
}
