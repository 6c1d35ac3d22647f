//! A task's life: admission, the reports of its attempts, and its one ending.

use std::sync::Arc;

use posse_core::{
    AgentId, AgentKind, Assignment, Ending, FinalCheckTask, Halt, InboxId, InboxItem, JobEnd, Lane,
    Notice, Record, Status, Step,
};
use posse_scheduler::Holder;

use super::Machine;
use super::budget::PendingClaim;
use crate::command::{AgentCommand, Attempt, Effect, HistoryBounds};

/// Whether an item that has joined an idle main agent's inbox is worth a task of its own.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Urgency {
    StartsTask,
    WaitsForPrompt,
}

impl Urgency {
    pub fn starts_task_if(condition: bool) -> Self {
        if condition { Self::StartsTask } else { Self::WaitsForPrompt }
    }
}

impl Machine {
    /// Whether `attempt` is the one that works on its agent's task now.
    pub(super) fn is_current(&self, attempt: Attempt) -> bool {
        let task = self.state.agent(attempt.agent).task();
        task.is_some_and(|task| task.attempt == Some(attempt.seq))
            && !self.suspension.parked.contains(&attempt.agent)
    }

    pub(super) fn handle_agent_command(&mut self, attempt: Attempt, command: AgentCommand) {
        if !self.is_current(attempt) {
            return;
        }
        let id = attempt.agent;
        match command {
            // A look at the inbox need not wait for the journal: what the agent does with an item
            // is written after the entry that made it.
            AgentCommand::Inbox(respond) => {
                self.inbox_read_at.insert(id, self.state.seq);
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
                    self.waits.forget_handed_out(id);
                    self.charge_in_full(id);
                    let holder = Holder::Agent(id);
                    self.meter.waiting.push_back(PendingClaim {
                        agent: id,
                        holder,
                        claim,
                        respond,
                    });
                }
                Err(halt) => self.respond(respond, Err(halt)),
            },
            AgentCommand::Linger(steps, respond) => match self.record_steps(id, steps) {
                Ok(()) => {
                    self.lingering.insert(id, respond);
                    self.end_lingering_if_due(id);
                }
                Err(halt) => self.respond(respond, Err(halt)),
            },
            AgentCommand::NextResult(calls, respond) => self.take_calls(id, calls, respond),
            AgentCommand::Note(note) => self.record(id, Record::Noted(note)),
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
    pub(super) fn end_lingering_if_due(&mut self, id: AgentId) {
        let agent = self.state.agent(id);
        let waits_for_others = !agent.open_children.is_empty()
            || (self.waits_for_monitors(id) && self.state.monitors_of(Some(id)).next().is_some());
        let has_news =
            agent.inbox.values().any(|notice| waits_for_others || self.keeps_task_open(id, notice));
        if (has_news || !waits_for_others)
            && let Some(respond) = self.lingering.remove(&id)
        {
            let _ = respond.send(Ok(has_news));
        }
    }

    /// Whether the agent's task lasts as long as its monitors do.
    ///
    /// In an open session the main agent's task ends with its answer, and its jobs start another.
    /// So a flood never keeps the user's next prompt waiting.
    fn waits_for_monitors(&self, id: AgentId) -> bool {
        match self.state.kind(id) {
            AgentKind::Main => self.job_rules.single_task,
            AgentKind::SubAgent | AgentKind::Map | AgentKind::Workflow | AgentKind::Item { .. } => {
                true
            }
        }
    }

    fn keeps_task_open(&self, id: AgentId, notice: &Notice) -> bool {
        !notice.is_from_job() || self.waits_for_monitors(id)
    }

    /// Has the agent read what has joined its inbox. Only the main agent of an open session can be
    /// idle with more to come, so only that agent is ever given a task for it.
    pub(super) fn inbox_changed(&mut self, id: AgentId, urgency: Urgency) {
        self.end_lingering_if_due(id);
        let is_idle_main = !self.waits_for_monitors(id) && self.state.agent(id).task().is_none();
        if is_idle_main && urgency == Urgency::StartsTask {
            self.record(id, Record::Queued { task: None, lane: Lane::Foreground });
        }
    }

    /// Launches all that can run: the main agent, queued agents while slots are free, then items.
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
        let agent = self.state.agent(id);
        let limits = self.state.limits;
        let mut assignment = Assignment::new(id, agent.spec.clone());
        assignment.turns = agent.task().map_or(0, |task| task.turns);
        assignment.task = agent.task().map_or(0, |task| task.id);
        assignment.grace_turns = limits.grace_turns;
        assignment.only_compacts = agent.task().is_some_and(|task| task.only_compacts);
        assignment.served = agent.receipts.keys().copied().collect();
        match agent.kind {
            AgentKind::Main => assignment.max_turns = agent.spec.max_turns.unwrap_or(0),
            AgentKind::SubAgent | AgentKind::Item { .. } => {
                assignment.max_turns = agent.spec.max_turns.unwrap_or(limits.default_max_turns);
            }
            AgentKind::Workflow => assignment.script = self.state.script_task(id).map(Arc::new),
            // A map's only attempts are its final checks.
            AgentKind::Map => {
                assignment.final_check_of = Some(FinalCheckTask {
                    map: self.state.maps[&id].spec.clone(),
                    held: self.state.held_items(id),
                    width: limits.max_concurrent as usize,
                });
            }
        }
        let attempt = Attempt { agent: id, seq: self.state.seq };
        let parent = agent.parent.unwrap_or(AgentId::MAIN);
        let bounds =
            HistoryBounds { has_history: agent.has_history, parent, created: agent.created };
        self.batch.effects.push(Effect::Launch { attempt, assignment, bounds });
    }

    /// An attempt's end is mostly its task's end too. But the task may be parked for a later
    /// attempt, or get one at once to read what has come meanwhile.
    fn attempt_ended(&mut self, attempt: Attempt, mut ending: Ending) {
        let id = attempt.agent;
        self.batch.effects.push(Effect::Forget(id));
        self.charge_in_full(id);
        // The claims of side requests stay, as the host's are in the main agent's name.
        self.meter.waiting.retain(|pending| pending.holder != Holder::Agent(id));
        self.meter.asking.remove(&id);
        self.lingering.remove(&id);
        self.inbox_read_at.remove(&id);
        self.waits.forget_handed_out(id);
        if ending.status.is_open() {
            ending = Ending::failed(Status::Error, "the agent's runner gave no ending");
        }
        if self.final_checks.running.remove(&id) {
            return self.final_check_ended(id, ending);
        }
        if self.scripts.is_running(id) {
            return self.script_ended(id, ending);
        }
        if ending.is_for_budget {
            self.wind_down_map_of(id, Status::Aborted, ending.error.as_deref().unwrap_or_default());
        }

        let agent = self.state.agent(id);
        if let Some(mut stopping) = agent.task().and_then(|task| task.stopping.clone()) {
            stopping.changes.clone_from(&ending.changes);
            return self.end_task(id, if ending.status.answered() { ending } else { stopping });
        }
        if self.park_after_machine_fault(id, &ending) || self.park_after_outage(id, &ending) {
            return;
        }
        let agent = self.state.agent(id);
        // Only what came during this attempt counts, or a runner that never reads would never end.
        let mut unread = agent.inbox.range(InboxId(attempt.seq)..);
        let has_news = unread.clone().any(|(_, notice)| self.keeps_task_open(id, notice));
        if agent.task().is_some_and(|task| task.only_compacts) {
            let has_any = unread.next().is_some();
            self.end_task(id, ending);
            return self.inbox_changed(id, Urgency::starts_task_if(has_any));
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
        // A message that came too late for a task that failed becomes the next task.
        if has_message && agent.kind == AgentKind::SubAgent && agent.tasks.len() == 1 {
            self.record(id, Record::Queued { task: None, lane: Lane::Background });
        }
        self.end_task(id, ending);
        self.inbox_changed(id, Urgency::starts_task_if(has_job_news));
    }

    /// Ends the agent's first task, and any after it that were stopped before they began.
    pub(super) fn end_task(&mut self, id: AgentId, ending: Ending) {
        let was_stopped = ending.status == Status::Stopped;
        let mut next = Some(ending);
        while let Some(ending) = next {
            let Some(task) = self.state.agent(id).task() else { break };
            let task_id = task.id;
            let outcome = Arc::new(task.outcome(ending, self.now_ms));
            self.record(id, Record::Ended(outcome.clone()));
            self.keep_if_for_host(id, &outcome);
            self.offer_result_of(id);
            for respond in self.prompts.remove(&task_id).unwrap_or_default() {
                self.respond(respond, Ok(outcome.clone()));
            }
            next = self.state.agent(id).task().and_then(|task| task.stopping.clone());
        }
        if self.waits_for_monitors(id) {
            self.stop_monitors(Some(id));
        }
        self.end_waits_for_agent(id);
        if let Some(parent) = self.state.agent(id).parent {
            // After an interrupt, results wait for the next prompt.
            let was_interrupted =
                matches!(self.state.agent(parent).ended, Some((_, Status::Stopped)));
            self.inbox_changed(parent, Urgency::starts_task_if(!was_stopped && !was_interrupted));
        }
    }

    /// Has all of the agent's tasks end as `status`. One that runs ends when its lease is dropped.
    pub(super) fn stop(&mut self, id: AgentId, status: Status, cause: &str) {
        let agent = self.state.agent(id);
        if agent.task().is_none() {
            return;
        }
        let was_parked = self.suspension.parked.remove(&id);
        let has_attempt = agent.is_running() && !was_parked;
        self.record(id, Record::Stopping { status, cause: cause.to_owned() });
        match self.state.kind(id) {
            AgentKind::Map | AgentKind::Workflow => self.stop_work_of_map(id, status, cause),
            _ if !has_attempt => self.end_task(id, Ending::failed(status, cause)),
            AgentKind::Main | AgentKind::SubAgent | AgentKind::Item { .. } => {
                if self.waits_for_monitors(id) {
                    self.stop_monitors(Some(id));
                }
                self.batch.effects.push(Effect::Cancel(id));
            }
        }
    }

    pub(super) fn stop_sub_agents(&mut self, status: Status, cause: &str) {
        let agents = self.state.slots.open().filter(|&id| self.state.kind(id).is_listed());
        for id in self.state.open_maps().chain(agents).collect::<Vec<_>>() {
            self.stop(id, status, cause);
        }
    }
}
