//! A job's life: its reports, the fires of a schedule, and its one ending.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use posse_core::{
    AgentId, Batch, InboxId, JobEnd, JobEnding, JobId, JobKind, JobLabel, JobSpec, Notice, Record,
    Status,
};
use posse_jobs::{News, Report as JobReport};

use super::Machine;
use super::attempts::Urgency;
use crate::command::{Effect, Respond};
use crate::state::Job;

const MAX_RESTARTS: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_secs(1);

/// What is known of the jobs' actors in this process.
#[derive(Default)]
pub(super) struct Supervised(BTreeMap<JobId, Supervision>);

#[derive(Default)]
pub(super) struct Supervision {
    pub stoppers: Vec<Respond<JobLabel>>,
    is_stopping: bool,
    restarts: u32,
    /// How a schedule ends once its last fire has left the queue.
    final_ending: Option<JobEnding>,
}

impl Supervised {
    pub fn of(&mut self, job: JobId) -> &mut Supervision {
        self.0.entry(job).or_default()
    }

    pub fn is_stopping(&self, job: JobId) -> bool {
        self.0.get(&job).is_some_and(|job| job.is_stopping)
    }
}

impl Machine {
    pub(super) fn handle_job_report(&mut self, JobReport { job: id, news, .. }: JobReport) {
        let Some(job) = self.state.jobs.get(&id) else { return };
        let owner = job.owner;
        match (news, job.label.kind) {
            (News::Output(batch), _) => self.deliver(owner, id, batch),
            (News::Due { count, next_ms }, _) => {
                self.record(owner, Record::JobDue { job: id, count, next_ms });
                self.jobs.of(id).restarts = 0;
            }
            (News::Ended(ending), JobKind::Schedule) => {
                self.jobs.of(id).final_ending = Some(ending)
            }
            (News::Ended(ending), _) => self.end_job(id, ending),
            (_, JobKind::Schedule) if self.jobs.of(id).restarts < MAX_RESTARTS => {
                let restarts = &mut self.jobs.of(id).restarts;
                let pause = FIRST_PAUSE * 4_u32.pow(*restarts);
                *restarts += 1;
                self.batch.effects.push(Effect::RestartLater(id, pause));
            }
            // A command is never run again unasked.
            (_, kind) => {
                self.end_job(id, JobEnding::failed(JobEnd::Stopped, format!("the {kind} crashed")));
            }
        }
    }

    fn deliver(&mut self, owner: AgentId, job: JobId, batch: Batch) {
        // A batch that the agent has looked at is on its way into a request, and must not change.
        let unseen = InboxId(self.inbox_read_at.get(&owner).map_or(0, |seq| seq + 1));
        let is_from_job =
            |notice: &Notice| matches!(notice, Notice::Output(label, _) if label.id == job);
        let mut waiting = self.state.agent(owner).inbox.range(unseen..);
        let joins = waiting.rfind(|(_, notice)| is_from_job(notice)).map(|(&item, _)| item);
        self.record(owner, Record::JobOutput { job, batch: Arc::new(batch), joins });
        self.inbox_changed(owner, Urgency::starts_task_if(!self.jobs.is_stopping(job)));
    }

    /// A command died with its run. A schedule goes on, if this session stays open for it.
    pub(super) fn recover_jobs(&mut self) {
        for id in self.state.monitors_of(None).collect::<Vec<_>>() {
            self.end_job_quietly(
                id,
                JobEnding::failed(JobEnd::Stopped, "posse itself was ended meanwhile"),
            );
        }
        if !self.job_rules.single_task {
            for id in self.state.jobs.keys().copied().collect::<Vec<_>>() {
                self.start_schedule(id);
            }
        }
    }

    pub(super) fn start_schedule(&mut self, id: JobId) {
        let Some(job) = self.state.jobs.get(&id) else { return };
        let JobSpec::Schedule(schedule, _) = &*job.spec else { return };
        match self.timetable(schedule, job.made_ms) {
            Ok(times) => {
                self.batch.effects.push(Effect::StartSchedule(id, Box::new(times), job.due_ms))
            }
            Err(error) => self.end_job(id, JobEnding::failed(JobEnd::Stopped, error)),
        }
    }

    /// A schedule has one sub-agent at a time. Fires that come meanwhile merge into the next.
    pub(super) fn spawn_due_agents(&mut self) {
        if self.job_rules.single_task {
            return;
        }
        let is_free =
            |job: &&Job| job.spawned.is_none_or(|id| self.state.agent(id).task().is_none());
        let due = self.state.jobs.values().filter(|job| job.owed > 0).filter(is_free);
        let due: Vec<_> = due
            .filter_map(|job| match &*job.spec {
                JobSpec::Schedule(_, Some(spec)) => {
                    Some((job.label.clone(), job.by_host, spec.clone()))
                }
                _ => None,
            })
            .collect();
        for (label, by_host, spec) in due {
            if self.check_room(None).is_ok() {
                let mut spec = Arc::unwrap_or_clone(spec);
                spec.name.clone_from(&label.name);
                let agent = self.create((!by_host).then_some(AgentId::MAIN), spec);
                self.record(agent, Record::JobSpawned(label.id));
            }
        }
    }

    pub(super) fn end_spent_schedules(&mut self) {
        let spent =
            self.jobs.0.iter().filter_map(|(id, job)| Some((*id, job.final_ending.clone()?)));
        for (id, ending) in spent.collect::<Vec<_>>() {
            let job = &self.state.jobs[&id];
            if job.owed == 0 && self.queued_agent(job).is_none() {
                self.end_job(id, ending);
                self.admit();
            }
        }
    }

    /// The sub-agent of a fire that still waits for a slot.
    fn queued_agent(&self, job: &Job) -> Option<AgentId> {
        let agent = self.state.agent(job.spawned?);
        (agent.task().is_some() && !agent.is_running() && agent.ended.is_none()).then_some(agent.id)
    }

    /// Stops the monitors of `owner`, or with `None` all of them.
    pub(super) fn stop_monitors(&mut self, owner: Option<AgentId>) {
        for id in self.state.monitors_of(owner).collect::<Vec<_>>() {
            self.stop_monitor(id);
        }
    }

    pub(super) fn stop_monitor(&mut self, id: JobId) {
        self.jobs.of(id).is_stopping = true;
        self.batch.effects.push(Effect::StopMonitor(id));
    }

    /// Ends a job at once, and gives its owner no task for that.
    pub(super) fn end_job_quietly(&mut self, id: JobId, ending: JobEnding) {
        self.jobs.of(id).is_stopping = true;
        self.end_job(id, ending);
    }

    pub(super) fn end_job(&mut self, id: JobId, ending: JobEnding) {
        let job = &self.state.jobs[&id];
        let owner = job.owner;
        let label = JobLabel::clone(&job.label);
        if let Some(agent) = self.queued_agent(job) {
            self.stop(agent, Status::Stopped, "its schedule was stopped");
        }
        self.record(owner, Record::JobEnded { job: id, ending: Arc::new(ending) });
        let is_told = self.state.agent(owner).inbox.contains_key(&InboxId(self.state.seq));
        self.batch.effects.push(Effect::ForgetJob(id));
        let Supervision { stoppers, is_stopping, .. } = self.jobs.0.remove(&id).unwrap_or_default();
        for respond in stoppers {
            self.respond(respond, Ok(label.clone()));
        }
        self.inbox_changed(owner, Urgency::starts_task_if(is_told && !is_stopping));
        self.finish_stopping();
    }
}
