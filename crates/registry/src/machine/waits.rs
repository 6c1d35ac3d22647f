//! Callers that wait for agents, and the results that they have been handed.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use posse_core::{
    AgentId, AgentResult, ControlError, InboxId, InboxItem, Notice, Outcome, Wait, Waited,
};
use tokio::sync::oneshot;

use super::Machine;
use super::operations::Caller;
use crate::command::{Effect, Respond};

#[derive(Default)]
pub(super) struct Waits {
    count: u64,
    open: BTreeMap<u64, Waiter>,
    /// Which waits each unfinished agent holds up.
    watching: BTreeSet<(AgentId, u64)>,
    /// Items that a call has been handed but that no step has consumed yet. They stay in the
    /// inbox, so an interrupted call loses nothing, but no second call gets them.
    handed_out: HashMap<AgentId, BTreeSet<InboxId>>,
    /// The results that the host has not been handed, if it wants them kept.
    for_host: Option<BTreeMap<InboxId, Notice>>,
}

struct Waiter {
    caller: Caller,
    /// The agents that are waited for. If it is empty, all of the caller's are.
    named: BTreeSet<AgentId>,
    unfinished: BTreeSet<AgentId>,
    /// Whether the wait lasts until every agent has ended, and not only the first.
    all: bool,
    until_message: bool,
    respond: Respond<Waited>,
    /// Dropping it cancels the timeout.
    _timer: oneshot::Sender<()>,
}

impl Waits {
    fn take(&mut self, id: u64) -> Option<Waiter> {
        let waiter = self.open.remove(&id)?;
        for &agent in &waiter.unfinished {
            self.watching.remove(&(agent, id));
        }
        Some(waiter)
    }

    /// Whether `agent` is in a call that waits for other agents.
    pub fn has_caller(&self, agent: AgentId) -> bool {
        self.open.values().any(|waiter| waiter.caller == Some(agent))
    }

    pub fn keep_for_host(&mut self) {
        self.for_host.get_or_insert_default();
    }

    /// All of the agent's calls are over, so what they did not deliver can be handed out again.
    pub fn forget_handed_out(&mut self, agent: AgentId) {
        self.handed_out.remove(&agent);
    }
}

impl Machine {
    pub(super) fn wait_for_all(
        &mut self,
        caller: Caller,
        named: BTreeSet<AgentId>,
        respond: Respond<Waited>,
    ) {
        let mut wait = Wait::default();
        wait.all = true;
        self.begin_wait(caller, named, &wait, respond);
    }

    pub(super) fn begin_wait(
        &mut self,
        caller: Caller,
        named: BTreeSet<AgentId>,
        wait: &Wait,
        respond: Respond<Waited>,
    ) {
        let unfinished = self.unfinished(caller, &named);
        let has_message = caller.is_some_and(|id| {
            self.state.agent(id).inbox.values().any(|notice| matches!(notice, Notice::Message(_)))
        });
        if unfinished.is_empty()
            || (wait.until_message && has_message)
            || (!wait.all && !self.waiting_results(caller, &named).is_empty())
        {
            let waited = self.collect_results(caller, &named);
            return self.respond(respond, Ok(waited));
        }
        if let Some(cause) = self
            .suspension
            .cause
            .clone()
            .filter(|_| self.would_last_the_suspension(caller, &unfinished))
        {
            return self.respond(respond, Err(ControlError::Suspended(cause)));
        }
        self.waits.count += 1;
        let id = self.waits.count;
        let (_timer, settled) = oneshot::channel();
        if let Some(after) = wait.timeout {
            self.batch.effects.push(Effect::Expire { wait: id, after, settled });
        }
        self.waits.watching.extend(unfinished.iter().map(|&agent| (agent, id)));
        let Wait { all, until_message, .. } = *wait;
        let waiter = Waiter { caller, named, unfinished, all, until_message, respond, _timer };
        self.waits.open.insert(id, waiter);
    }

    /// Whether a host's wait could last as long as a suspension does.
    fn would_last_the_suspension(&self, caller: Caller, unfinished: &BTreeSet<AgentId>) -> bool {
        let goes_on =
            |&id: &AgentId| self.state.agent(id).task().is_some_and(|task| task.stopping.is_none());
        caller.is_none() && unfinished.iter().any(goes_on)
    }

    pub(super) fn fail_waits_of_host(&mut self, error: &ControlError) {
        let endless = self
            .waits
            .open
            .iter()
            .filter(|(_, wait)| self.would_last_the_suspension(wait.caller, &wait.unfinished));
        for id in endless.map(|(&id, _)| id).collect::<Vec<_>>() {
            if let Some(waiter) = self.waits.take(id) {
                self.respond(waiter.respond, Err(error.clone()));
            }
        }
    }

    pub(super) fn end_wait(&mut self, id: u64) {
        let Some(waiter) = self.waits.take(id) else { return };
        if !waiter.respond.is_closed() {
            let waited = self.collect_results(waiter.caller, &waiter.named);
            self.respond(waiter.respond, Ok(waited));
        }
    }

    pub(super) fn keep_if_for_host(&mut self, id: AgentId, outcome: &Outcome) {
        let agent = self.state.agent(id);
        let is_hosts = agent.parent.is_none() && agent.kind.is_listed();
        if is_hosts && let Some(kept) = &mut self.waits.for_host {
            kept.insert(
                InboxId(self.state.seq),
                Notice::Result(AgentResult::new(agent.label(), outcome).into()),
            );
        }
    }

    /// Ends the waits that are over now that `agent` has ended a task.
    pub(super) fn end_waits_for_agent(&mut self, agent: AgentId) {
        let watching = self.waits.watching.extract_if((agent, 0)..=(agent, u64::MAX), |_| true);
        for (_, id) in watching.collect::<Vec<_>>() {
            let Some(waiter) = self.waits.open.get_mut(&id) else { continue };
            waiter.unfinished.remove(&agent);
            if !waiter.all || waiter.unfinished.is_empty() {
                self.end_wait(id);
            }
        }
    }

    /// Ends those of the caller's waits that a message for it interrupts.
    pub(super) fn end_waits_at_message(&mut self, caller: AgentId) {
        let open = self.waits.open.iter();
        let woken = open.filter(|(_, wait)| wait.caller == Some(caller) && wait.until_message);
        for id in woken.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.end_wait(id);
        }
    }

    pub(super) fn collect_results(&mut self, caller: Caller, named: &BTreeSet<AgentId>) -> Waited {
        let unfinished = self.unfinished(caller, named);
        let info = |&id: &AgentId| self.state.info(id);
        let mut waited = Waited::default();
        waited.working = unfinished.iter().map(info).collect();
        waited.ended = named.difference(&unfinished).map(info).collect();
        waited.results = self.hand_out_results(caller, named);
        waited
    }

    /// Hands the caller the results of the `named` agents that no call of its has been handed.
    pub(super) fn hand_out_results(
        &mut self,
        caller: Caller,
        named: &BTreeSet<AgentId>,
    ) -> Vec<InboxItem> {
        let items = self.waiting_results(caller, named);
        if let Some(caller) = caller {
            self.waits
                .handed_out
                .entry(caller)
                .or_default()
                .extend(items.iter().map(|item| item.id));
        } else if let Some(kept) = &mut self.waits.for_host {
            for item in &items {
                kept.remove(&item.id);
            }
        }
        items
    }

    fn waiting_results(&self, caller: Caller, named: &BTreeSet<AgentId>) -> Vec<InboxItem> {
        let inbox = caller.map(|id| &self.state.agent(id).inbox).or(self.waits.for_host.as_ref());
        let handed_out = caller.and_then(|id| self.waits.handed_out.get(&id));
        let wanted = |notice: &Notice| match notice {
            Notice::Result(result) => named.is_empty() || named.contains(&result.agent.id),
            _ => false,
        };
        inbox
            .into_iter()
            .flatten()
            .filter(|(id, notice)| {
                wanted(notice) && !handed_out.is_some_and(|ids| ids.contains(id))
            })
            .map(|(&id, notice)| InboxItem { id, notice: notice.clone() })
            .collect()
    }

    fn unfinished(&self, caller: Caller, named: &BTreeSet<AgentId>) -> BTreeSet<AgentId> {
        match caller {
            _ if !named.is_empty() => {
                named.iter().copied().filter(|&id| self.state.agent(id).task().is_some()).collect()
            }
            Some(parent) => self.state.agent(parent).open_children.clone(),
            None => self.state.unfinished().filter(|&id| self.state.kind(id).is_listed()).collect(),
        }
    }
}
