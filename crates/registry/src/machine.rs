//! The registry's logic: commands in, entries and effects out. It does no I/O and never waits.
//!
//! [`Machine::handle`] is the one entry point. Each module adds the methods for one subject. They
//! change the state only through [`Machine::record`], and reach the outside only through effects.

mod attempts;
mod budget;
mod final_checks;
mod job_requests;
mod jobs;
mod maps;
mod operations;
mod questions;
mod recovery;
mod repeats;
mod rewinds;
mod waits;
mod workflows;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use posse_core::stored::{Note, QuestionId};
use posse_core::{
    AgentId, AgentSpec, Budget, ControlError, Entry, Event, EventKind, Halt, Limits, Outcome,
    Record, Status, Waited,
};
use serde_json::Value;
use tokio::sync::oneshot;

use crate::announce;
use crate::command::{Command, Effect, HostCommand, Respond, defer};
use crate::{Inconsistent, State};

pub(crate) use job_requests::JobRules;

/// How a run of a session begins.
pub(crate) struct Opening {
    pub limits: Limits,
    pub budget: Budget,
    pub main: AgentSpec,
    pub setup: Value,
}

/// What was decided since the last write. The entries are one transaction.
#[derive(Default)]
pub(crate) struct Batch {
    pub entries: Vec<Entry>,
    pub effects: Vec<Effect>,
}

impl Batch {
    /// Whether it has only notes that can share the next write, which is never far off. The start of
    /// a wait or a check is written at once, so that a report of a running session shows it.
    pub fn can_wait(&self) -> bool {
        let can_wait = |entry: &Entry| match &entry.record {
            Record::Noted(note) => matches!(note, Note::Edited { .. } | Note::Worked { .. }),
            _ => false,
        };
        self.entries.iter().all(can_wait)
            && self.effects.iter().all(|effect| matches!(effect, Effect::Announce { .. }))
    }
}

/// Only `state` survives a crash. The other fields are about callers and actors in this process.
#[derive(Default)]
pub(crate) struct Machine {
    state: State,
    pub batch: Batch,
    now_ms: u64,
    /// This is recorded with the first command, so that a host can subscribe before any event.
    opening: Option<Opening>,
    is_closed: bool,
    waits: waits::Waits,
    job_rules: JobRules,
    jobs: jobs::Supervised,
    /// These callers wait until everything has stopped.
    stopping_all: Vec<Respond<Waited>>,
    /// These callers wait for a task of the main agent's, by that task's id.
    prompts: BTreeMap<u64, Vec<Respond<Arc<Outcome>>>>,
    /// These agents have answered, and wait to hear whether their children or monitors have more.
    lingering: HashMap<AgentId, Respond<bool, Halt>>,
    /// The `seq` at which each running agent last looked at its inbox.
    inbox_read_at: HashMap<AgentId, u64>,
    askers: BTreeMap<QuestionId, questions::Asker>,
    meter: budget::Meter,
    suspension: recovery::Suspension,
    final_checks: final_checks::FinalChecks,
    scripts: workflows::Scripts,
    /// How many more items this run may begin, if the host has set a limit.
    items_allowed: Option<u32>,
    /// The counts of the session's map that were last noted in this run.
    noted_counts: Option<Note>,
}

impl Machine {
    pub fn new(state: State, opening: Opening, job_rules: JobRules) -> Self {
        Self { state, opening: Some(opening), job_rules, ..Self::default() }
    }

    /// `now_ms` is the wall clock, and `uptime` one that never jumps.
    pub fn handle(&mut self, command: Command, now_ms: u64, uptime: Duration) {
        // Shutdown suspends: later commands, the drops of leases among them, record nothing.
        if self.is_closed {
            return;
        }
        self.now_ms = now_ms;
        self.meter.advance(uptime);
        if !matches!(command, Command::Host(HostCommand::ShutDown) | Command::Connect(_)) {
            self.open();
        }
        match command {
            Command::Connect(look) => {
                self.batch.effects.push(Effect::Respond(look(&self.state)));
                return;
            }
            Command::Host(command) => self.handle_host_command(command),
            Command::Control { caller, position, operation } => {
                self.operate(caller, position, operation)
            }
            Command::Tick => self.tick(),
            Command::Settle { agent, ticket, used } => self.settle(agent, ticket, used),
            Command::Agent(attempt, command) => self.handle_agent_command(attempt, command),
            Command::WaitExpired(wait) => self.end_wait(wait),
            Command::Job(report) => self.handle_job_report(report),
            Command::RestartSchedule(job) => self.start_schedule(job),
        }
        // Any command may have freed a slot or some budget, so whatever waits gets its chance.
        if !self.is_closed {
            self.grant_reservations();
            self.note_counts();
            self.advance_maps();
            self.spawn_due_agents();
            self.admit();
            self.end_spent_schedules();
            self.update_time_budget();
        }
    }

    fn handle_host_command(&mut self, command: HostCommand) {
        match command {
            HostCommand::Prompt(message, respond) => self.prompt(message, respond),
            HostCommand::GoOn(message, respond) => self.go_on(message, respond),
            HostCommand::GoBack { rewind, restore, respond } => {
                let stopped = self.go_back(rewind, restore);
                self.respond(respond, stopped);
            }
            HostCommand::EndRestore(notice, respond) => {
                let ended = self.try_record(AgentId::MAIN, Record::Restored(notice));
                self.respond(
                    respond,
                    ended.map_err(|error| ControlError::Invalid(error.to_string())),
                );
            }
            HostCommand::StopAll(cause, respond) => {
                self.stop(AgentId::MAIN, Status::Stopped, &cause);
                self.stop_sub_agents(Status::Stopped, &cause);
                self.stop_monitors(None);
                self.stopping_all.push(respond);
                self.finish_stopping();
            }
            HostCommand::SetLimits { limits, persisted, respond } => {
                let checked = limits.check().map_err(ControlError::Invalid);
                if checked.is_ok() {
                    self.record(AgentId::MAIN, Record::LimitsSet(limits));
                    let changed = EventKind::SettingsChanged { settings: limits, persisted };
                    self.publish(AgentId::MAIN, changed);
                }
                self.respond(respond, checked);
            }
            HostCommand::ResumeMap { map, retries, respond } => {
                let resumed = self.resume_map(&map, retries);
                self.respond(respond, resumed);
            }
            HostCommand::ChangeChecks { map, check, final_check, respond } => {
                let changed = self.change_checks(&map, check, final_check);
                self.respond(respond, changed);
            }
            HostCommand::RetryItem { map, index, advice, respond } => {
                let retried = self.retry_item(map, index, advice);
                self.respond(respond, retried);
            }
            HostCommand::IsSuspended(respond) => {
                self.respond(respond, Ok(self.suspension.cause.is_some()))
            }
            HostCommand::LimitItems(count) => self.items_allowed = Some(count),
            HostCommand::Compact(respond) => self.queue_for_main(Record::CompactionQueued, respond),
            HostCommand::SetSetup(setup, respond) => {
                // Despite its name, this record is written whenever the setup changes.
                self.record(AgentId::MAIN, Record::Opened(Arc::new(setup)));
                self.respond(respond, Ok(()));
            }
            HostCommand::AskUser { agent, question, ticket, respond } => {
                self.ask_user(agent, question, ticket, respond);
            }
            HostCommand::Answer { question, answer, respond } => {
                let answered = self.answer_question(question, answer);
                self.respond(respond, answered);
            }
            HostCommand::WithdrawQuestion(ticket) => self.withdraw_question(ticket),
            HostCommand::KeepResults => self.waits.keep_for_host(),
            HostCommand::Look(look) => self.batch.effects.push(Effect::Respond(look(&self.state))),
            HostCommand::ShutDown => {
                self.record_time();
                self.is_closed = true;
                self.batch.effects.push(Effect::Close);
            }
        }
    }

    /// A stop of everything waits for the monitors first, and then for the agents.
    fn finish_stopping(&mut self) {
        if self.state.monitors_of(None).any(|job| self.jobs.is_stopping(job)) {
            return;
        }
        for respond in std::mem::take(&mut self.stopping_all) {
            let stopping: BTreeSet<_> =
                self.state.unfinished().filter(|&id| self.is_stopping(id)).collect();
            if stopping.is_empty() {
                self.respond(respond, Ok(Waited::default()));
            } else {
                self.wait_for_all(None, stopping, respond);
            }
        }
    }

    /// Applies `record` to the state at once, and adds it to the next write.
    fn record(&mut self, agent: AgentId, record: Record) {
        self.try_record(agent, record).expect("the machine decides only what its state allows");
    }

    fn try_record(&mut self, agent: AgentId, record: Record) -> Result<(), Inconsistent> {
        let entry = Entry { seq: self.state.seq + 1, at_ms: self.now_ms, agent, record };
        let updates = announce::apply(&mut self.state, &entry)?;
        if !updates.is_empty() {
            self.batch.effects.push(Effect::Announce { seq: entry.seq, updates });
        }
        self.batch.entries.push(entry);
        Ok(())
    }

    /// Publishes an event that `announce.rs` cannot derive from an entry.
    fn publish(&mut self, agent: AgentId, kind: EventKind) {
        self.batch.effects.push(Effect::Publish(Event::new(agent, kind)));
    }

    /// The caller gets `value` once all that was decided before is in the journal.
    fn respond<T: Send + 'static>(&mut self, respond: oneshot::Sender<T>, value: T) {
        self.batch.effects.push(Effect::Respond(defer(respond, value)));
    }
}
