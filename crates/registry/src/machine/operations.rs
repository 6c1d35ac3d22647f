//! The operations of [`Control`](posse_core::Control).

use std::collections::BTreeSet;
use std::sync::Arc;

use posse_core::{
    AgentId, AgentInfo, AgentKind, AgentSpec, ControlError, Lane, Receipt, Record, Report, Sent,
    Status, Waited, text,
};
use posse_scheduler::Holder;

use super::Machine;
use super::budget::PendingClaim;
use super::repeats::CallKey;
use crate::command::{Attempt, Effect, Operation, Respond, defer};

const MAX_NAME_CHARS: usize = 64;

/// Who asks for an operation: an agent, or with `None` the host.
pub(super) type Caller = Option<AgentId>;

impl Machine {
    pub(super) fn operate(
        &mut self,
        attempt: Option<Attempt>,
        position: Option<usize>,
        operation: Operation,
    ) {
        if attempt.is_some_and(|attempt| !self.is_current(attempt)) {
            return;
        }
        let caller = attempt.map(|attempt| attempt.agent);
        let key = caller.zip(position);
        let Some(operation) = self.unless_repeated(key, operation) else { return };
        match operation {
            Operation::Spawn { spec, task, lane, respond } => {
                let spawned = self.spawn(caller, spec, task, lane);
                self.respond_with_receipt(key, respond, spawned);
            }
            Operation::Map(spec, map, respond) => {
                let started = self.start_map(caller, spec, map);
                self.respond_with_receipt(key, respond, started);
            }
            Operation::Workflow(workflow, respond) => {
                let started = self.start_workflow(caller, *workflow);
                self.respond_with_receipt(key, respond, started);
            }
            Operation::RerunWorkflow(name, rerun, respond) => {
                let started = self.rerun_workflow(caller, &name, rerun);
                self.respond_with_receipt(key, respond, started);
            }
            Operation::Items { map, offset, limit, respond } => {
                self.respond(respond, self.list_items(caller, &map, offset, limit))
            }
            Operation::Send { agent, message, lane, respond } => {
                let sent = self.send(caller, &agent, message, lane);
                match &sent {
                    Ok(Sent::Steered(agent)) => {
                        self.record_receipt(key, || Receipt::Steered(agent.id))
                    }
                    Ok(sent) => self.record_receipt(key, || Receipt::Queued(sent.agent().id)),
                    Err(_) => {}
                }
                self.respond(respond, sent);
            }
            Operation::Wait(wait, respond) => {
                let named = wait.agents.iter().map(|agent| self.find(caller, agent));
                match named.collect::<Result<BTreeSet<_>, _>>() {
                    Ok(named) => self.begin_wait(caller, named, &wait, respond),
                    Err(error) => self.respond(respond, Err(error)),
                }
            }
            Operation::Result(agent, respond) => {
                let report = self.find(caller, &agent).map(|id| self.report(caller, id));
                self.respond(respond, report);
            }
            Operation::Reserve(ticket, claim, respond) => {
                let agent = caller.unwrap_or(AgentId::MAIN);
                let holder = Holder::Ticket(ticket);
                self.meter.waiting.push_back(PendingClaim { agent, holder, claim, respond });
            }
            Operation::Find(agent, respond) => {
                let found = self.find(caller, &agent).map(|id| self.state.info(id));
                self.respond(respond, found);
            }
            Operation::List(respond) => {
                let theirs =
                    self.state.listed().filter(|agent| caller.is_none() || agent.parent == caller);
                self.respond(respond, Ok(theirs.map(|agent| self.state.info(agent.id)).collect()));
            }
            Operation::Close(agent, respond) => match self.find(caller, &agent) {
                Ok(id) => {
                    self.record_receipt(key, || Receipt::Closed(id));
                    self.close(caller, id, respond);
                }
                Err(error) => self.respond(respond, Err(error)),
            },
            Operation::CheckJob(spec, respond) => {
                self.respond(respond, self.plan_job(caller, spec).map(drop));
            }
            Operation::StartJob(spec, permit, respond) => {
                let started = self.start_job(caller, spec, permit);
                if let Ok(job) = &started {
                    self.record_receipt(key, || Receipt::JobStarted(Box::new(job.clone())));
                }
                self.respond(respond, started);
            }
            Operation::Jobs(respond) => self.respond(respond, Ok(self.list_jobs(caller))),
            Operation::StopJob(job, respond) => self.stop_job(caller, key, &job, respond),
        }
    }

    /// Responds to an operation that has given an agent a task, or has failed to.
    fn respond_with_receipt(
        &mut self,
        key: CallKey,
        respond: Respond<AgentInfo>,
        started: Result<AgentInfo, ControlError>,
    ) {
        if let Ok(agent) = &started {
            self.record_receipt(key, || Receipt::Queued(agent.id));
        }
        self.respond(respond, started);
    }

    /// Finds an agent by its id or name. An agent reaches only those that it started.
    pub(super) fn find(&self, caller: Caller, agent: &str) -> Result<AgentId, ControlError> {
        let name = clean_name(agent);
        let id = name.parse().ok().or_else(|| self.state.names.get(agent).copied());
        id.or_else(|| self.state.names.get(&name).copied())
            .and_then(|id| self.state.agents.get(id.number() as usize))
            .filter(|agent| {
                let owner = agent.kind.map().map_or(*agent, |map| self.state.agent(map));
                caller.is_none() || owner.parent == caller
            })
            .map(|agent| agent.id)
            .ok_or(ControlError::UnknownAgent(name))
    }

    pub(super) fn check_not_stopping(&self, caller: Caller) -> Result<(), ControlError> {
        // A stop of everything must not miss work that was on its way.
        let callers_task = caller.and_then(|id| self.state.agent(id).task());
        if callers_task.is_some_and(|task| task.stopping.is_some()) {
            return Err(ControlError::Invalid("the calling agent is being stopped".into()));
        }
        Ok(())
    }

    pub(super) fn check_room(&self, caller: Caller) -> Result<(), ControlError> {
        self.check_not_stopping(caller)?;
        let open = self.state.slots.open().len() as u32;
        if open >= self.state.limits.max_open {
            return Err(ControlError::TooManyOpen(open));
        }
        Ok(())
    }

    fn spawn(
        &mut self,
        parent: Caller,
        spec: AgentSpec,
        task: String,
        lane: Lane,
    ) -> Result<AgentInfo, ControlError> {
        check_text(&task)?;
        self.check_room(parent)?;
        let id = self.create(parent, spec);
        self.record(id, Record::Queued { task: Some(task.into()), lane });
        self.admit();
        Ok(self.state.agent(id).info())
    }

    pub(super) fn create(&mut self, parent: Caller, mut spec: AgentSpec) -> AgentId {
        let id = AgentId::new(self.state.agents.len() as u32);
        spec.name = self.unique_name(&spec.name, id);
        self.record(id, Record::Created { parent, spec: Arc::new(spec) });
        id
    }

    fn unique_name(&self, wanted: &str, id: AgentId) -> String {
        let mut wanted = clean_name(wanted);
        if wanted.is_empty() {
            wanted = "agent".into();
        }
        // Ids are looked up first, so a name that reads as another agent's id would reach that one.
        let is_free = |name: &String| {
            !self.state.names.contains_key(name) && name.parse().unwrap_or(id) == id
        };
        // After a few tries the agent's own number is the likeliest to be free.
        let suffixed = (2..100).chain(id.number()..).map(|suffix| format!("{wanted}-{suffix}"));
        std::iter::once(wanted.clone()).chain(suffixed).find(is_free).unwrap_or_default()
    }

    fn send(
        &mut self,
        caller: Caller,
        agent: &str,
        message: String,
        lane: Lane,
    ) -> Result<Sent, ControlError> {
        check_text(&message)?;
        let id = self.find(caller, agent)?;
        let task = self.state.agent(id).task();
        let is_at_work = task.is_some_and(|task| task.stopping.is_none());
        let kind = self.state.kind(id);
        let takes_message = match kind {
            AgentKind::Main | AgentKind::SubAgent => true,
            AgentKind::Item { .. } => is_at_work,
            AgentKind::Map | AgentKind::Workflow => false,
        };
        if !takes_message {
            return Err(ControlError::Invalid(format!(
                "{id} is a map, a workflow or a finished agent of one, and takes no message"
            )));
        }
        if is_at_work {
            self.steer(id, message);
            return Ok(Sent::Steered(self.state.agent(id).info()));
        }
        if kind.takes_slot() {
            self.check_room(caller)?;
        }
        self.record(id, Record::Queued { task: Some(message.into()), lane });
        self.admit();
        Ok(Sent::NewTask(self.state.agent(id).info()))
    }

    pub(super) fn steer(&mut self, id: AgentId, message: String) {
        self.record(id, Record::Steered(message.into()));
        self.end_lingering_if_due(id);
        self.end_waits_at_message(id);
    }

    fn report(&mut self, caller: Caller, id: AgentId) -> (Report, Option<u64>) {
        let mut report = Report::new(self.state.info(id));
        report.results = self.hand_out_results(caller, &BTreeSet::from([id]));
        (report, self.state.agent(id).ended.map(|(seq, _)| seq))
    }

    fn close(&mut self, caller: Caller, id: AgentId, respond: Respond<Waited>) {
        let cause = if caller.is_some() { "its parent stopped it" } else { "the user stopped it" };
        self.stop(id, Status::Stopped, cause);
        let named = BTreeSet::from([id]);
        if self.state.agent(id).is_running() || self.state.kind(id).keeps_processes() {
            return self.wait_for_all(caller, named, respond);
        }
        // No attempt is left to end what the agent's commands left running.
        let waited = self.collect_results(caller, &named);
        self.batch.effects.push(Effect::Release(id, defer(respond, Ok(waited))));
    }
}

pub(super) fn clean_name(name: &str) -> String {
    text::one_line(name, MAX_NAME_CHARS)
}

pub(super) fn check_text(text: &str) -> Result<(), ControlError> {
    if text.trim().is_empty() {
        return Err(ControlError::Invalid("the text for the agent is empty".into()));
    }
    Ok(())
}
