//! A task's life: admission, the reports of its attempts, and its one ending.

use std::sync::Arc;

use posse_core::{
    AgentId, Assignment, Ending, FinalCheckTask, Halt, InboxId, InboxItem, JobEnd, Lane, Notice,
    Record, Status, Step,
};
use posse_scheduler::Holder;

use super::Machine;
use crate::command::{AgentCommand, Attempt, Effect, Past};

impl Machine {
    pub(super) fn is_current(&self, attempt: Attempt) -> bool {
        let task = self.state.agent(attempt.agent).task();
        task.is_some_and(|task| task.attempt == Some(attempt.seq))
            && !self.suspension.parked.contains(&attempt.agent)
    }

    pub(super) fn for_agent(&mut self, attempt: Attempt, command: AgentCommand) {
        if !self.is_current(attempt) {
            return;
        }
        let id = attempt.agent;
        match command {
            // A look at the inbox need not wait for the journal: what the agent does with an item
            // is written after the entry that made it.
            AgentCommand::Inbox(respond) => {
                self.looked.insert(id, self.state.seq);
                let inbox = self.state.agent(id).inbox.iter();
                let items = inbox.map(|(&id, notice)| InboxItem { id, notice: notice.clone() });
                let _ = respond.send(Ok(items.collect()));
            }
            AgentCommand::Commit(steps, respond) => {
                let recorded = self.record_steps(id, steps);
                self.respond(respond, recorded);
            }
            AgentCommand::Reserve(steps, claim, respond) => match self.record_steps(id, steps) {
                Ok(()) => {
                    self.waits.drop_claims(id);
                    self.charge_in_full(id);
                    self.meter.waiting.push_back((id, id.into(), claim, respond));
                }
                Err(halt) => self.respond(respond, Err(halt)),
            },
            AgentCommand::Linger(steps, respond) => match self.record_steps(id, steps) {
                Ok(()) => {
                    self.lingering.insert(id, respond);
                    self.wake(id);
                }
                Err(halt) => self.respond(respond, Err(halt)),
            },
            AgentCommand::Asking(true) => self.meter.begin_question(id),
            AgentCommand::Asking(false) => self.meter.end_question(id),
            AgentCommand::Ended(ending) => self.attempt_ended(attempt, ending),
        }
    }

    fn record_steps(&mut self, id: AgentId, steps: Vec<Step>) -> Result<(), Halt> {
        for step in steps {
            if matches!(step, Step::Replied(_) | Step::Spent(_)) {
                self.meter.reservations.release(id);
            }
            self.try_record(id, Record::Stepped(step))
                .map_err(|error| Halt::Journal(error.to_string()))?;
        }
        Ok(())
    }

    /// Lets a lingering agent go on if it has something to read, or nothing to wait for.
    pub(super) fn wake(&mut self, id: AgentId) {
        let agent = self.state.agent(id);
        let is_held = !agent.open_children.is_empty()
            || (self.waits_for_monitors(id) && self.state.monitors_of(Some(id)).next().is_some());
        let has_news = agent.inbox.values().any(|notice| is_held || self.prolongs(id, notice));
        if (has_news || !is_held)
            && let Some(respond) = self.lingering.remove(&id)
        {
            let _ = respond.send(Ok(has_news));
        }
    }

    /// In an open session the main agent's task ends with its answer, and its jobs start another.
    /// So a flood never keeps the user's next prompt waiting.
    fn waits_for_monitors(&self, id: AgentId) -> bool {
        id != AgentId::MAIN || self.job_rules.single_task
    }

    fn prolongs(&self, id: AgentId, notice: &Notice) -> bool {
        !notice.is_from_job() || self.waits_for_monitors(id)
    }

    /// For when something has joined the inbox of `id`. If that is an idle main agent, it starts a
    /// task, unless the news is only that something was stopped.
    pub(super) fn notify(&mut self, id: AgentId, calls_for_work: bool) {
        self.wake(id);
        if calls_for_work && !self.waits_for_monitors(id) && self.state.agent(id).task().is_none() {
            self.record(id, Record::Queued { task: None, lane: Lane::Foreground });
        }
    }

    pub(super) fn admit(&mut self) {
        if self.suspension.cause.is_some() {
            return;
        }
        let main = self.state.agent(AgentId::MAIN);
        if main.task().is_some() && !main.is_running() {
            self.launch(AgentId::MAIN);
        }
        while let Some(id) = self.state.slots.next(self.state.limits.max_concurrent) {
            self.launch(id);
        }
        self.begin_items();
    }

    pub(super) fn launch(&mut self, id: AgentId) {
        self.record(id, Record::Started);
        let (agent, limits) = (self.state.agent(id), self.state.limits);
        let default_max_turns = if id == AgentId::MAIN { 0 } else { limits.default_max_turns };
        let mut assignment = Assignment::new(id, agent.spec.clone());
        assignment.turns = agent.task().map_or(0, |task| task.turns);
        assignment.max_turns = agent.spec.max_turns.unwrap_or(default_max_turns);
        assignment.grace_turns = limits.grace_turns;
        assignment.only_compacts = agent.task().is_some_and(|task| task.only_compacts);
        assignment.served = agent.receipts.keys().copied().collect();
        if let Some(map) = self.state.maps.get(&id) {
            assignment.final_check_of = Some(FinalCheckTask {
                map: map.spec.clone(),
                held: self.state.held_items(id),
                width: limits.max_concurrent as usize,
            });
        }
        let attempt = Attempt { agent: id, seq: self.state.seq };
        let parent = agent.parent.unwrap_or(AgentId::MAIN);
        let past = Past { has_history: agent.has_history, parent, created: agent.created };
        self.batch.effects.push(Effect::Launch { attempt, assignment, past });
    }

    fn attempt_ended(&mut self, attempt: Attempt, mut ending: Ending) {
        let id = attempt.agent;
        self.batch.effects.push(Effect::Forget(id));
        self.charge_in_full(id);
        // A request that is no turn may be the host's, which is charged to the main agent.
        self.meter.waiting.retain(|(_, holder, ..)| *holder != Holder::Agent(id));
        self.meter.asking.remove(&id);
        self.lingering.remove(&id);
        self.looked.remove(&id);
        self.waits.drop_claims(id);
        if ending.status.is_open() {
            ending = Ending::failed(Status::Error, "the agent's runner gave no ending");
        }
        if self.final_checks.running.remove(&id) {
            return self.final_check_ended(id, ending);
        }

        let agent = self.state.agent(id);
        if let Some(mut stopping) = agent.task().and_then(|task| task.stopping.clone()) {
            stopping.changes.clone_from(&ending.changes);
            return self.end_task(id, if ending.status.answered() { ending } else { stopping });
        }
        if self.parks_at_machine_fault(id, &ending) || self.parks(id, &ending) {
            return;
        }
        let agent = self.state.agent(id);
        // Only what came during this attempt counts, or a runner that never reads would never end.
        let mut unread = agent.inbox.range(InboxId(attempt.seq)..);
        let has_news = unread.clone().any(|(_, notice)| self.prolongs(id, notice));
        if agent.task().is_some_and(|task| task.only_compacts) {
            let has_any = unread.next().is_some();
            self.end_task(id, ending);
            return self.notify(id, has_any);
        }
        if ending.status == Status::Completed && has_news {
            return self.launch(id);
        }
        let has_job_news = unread.clone().any(|(_, notice)| match notice {
            Notice::JobEnded(_, ending) => {
                ending.event != JobEnd::Stopped || ending.error.is_some()
            }
            notice => notice.is_from_job(),
        });
        let has_message = unread.any(|(_, notice)| matches!(notice, Notice::Message(_)));
        if has_message && id != AgentId::MAIN && agent.spec.item.is_none() && agent.tasks.len() == 1
        {
            self.record(id, Record::Queued { task: None, lane: Lane::Background });
        }
        self.end_task(id, ending);
        self.notify(id, has_job_news);
    }

    /// Ends the agent's first task, and any after it that were stopped before they began.
    pub(super) fn end_task(&mut self, id: AgentId, ending: Ending) {
        let was_stopped = ending.status == Status::Stopped;
        let mut next = Some(ending);
        while let (Some(ending), Some(task)) = (next, self.state.agent(id).task()) {
            let (task, outcome) = (task.id, Arc::new(task.outcome(ending, self.now_ms)));
            self.record(id, Record::Ended(outcome.clone()));
            self.keep_if_for_host(id, &outcome);
            for respond in self.prompts.remove(&task).unwrap_or_default() {
                self.respond(respond, Ok(outcome.clone()));
            }
            next = self.state.agent(id).task().and_then(|task| task.stopping.clone());
        }
        if self.waits_for_monitors(id) {
            self.stop_monitors(Some(id));
        }
        if let Some(map) = self.state.agent(id).spec.item.as_ref().map(|item| item.map) {
            self.publish_progress(map);
        }
        self.wake_waits_for(id);
        if let Some(parent) = self.state.agent(id).parent {
            // After an interrupt, results wait for the next prompt.
            let was_interrupted =
                matches!(self.state.agent(parent).ended, Some((_, Status::Stopped)));
            self.notify(parent, !was_stopped && !was_interrupted);
        }
    }

    pub(super) fn stop(&mut self, id: AgentId, status: Status, cause: &str) {
        let agent = self.state.agent(id);
        if agent.task().is_none() {
            return;
        }
        let running = agent.is_running() && !self.suspension.parked.remove(&id);
        self.record(id, Record::Stopping { status, cause: cause.to_owned() });
        if let Some(map) = self.state.maps.get(&id) {
            map.running.clone().into_iter().for_each(|item| self.stop(item, status, cause));
            self.final_checks.winding_down.remove(&id);
            if self.final_checks.running.contains(&id) {
                self.batch.effects.push(Effect::Cancel(id));
            }
        } else if running {
            if self.waits_for_monitors(id) {
                self.stop_monitors(Some(id));
            }
            self.batch.effects.push(Effect::Cancel(id));
        } else {
            self.end_task(id, Ending::failed(status, cause));
        }
    }

    pub(super) fn stop_sub_agents(&mut self, status: Status, cause: &str) {
        let agents = self.state.slots.open().filter(|&id| self.state.agent(id).spec.item.is_none());
        for id in self.state.open_maps().chain(agents).collect::<Vec<_>>() {
            self.stop(id, status, cause);
        }
    }
}
