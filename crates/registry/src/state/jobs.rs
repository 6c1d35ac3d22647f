//! The jobs' part of the state.

use std::sync::Arc;

use posse_core::{
    AgentId, Batch, Entry, InboxId, JobEnd, JobEnding, JobId, JobKind, JobLabel, JobSpec, Lane,
    Notice, Record, tags,
};

use super::{Applied, State, Task};

const NO_JOB: &str = "is about a job that does not run";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Job {
    pub label: Arc<JobLabel>,
    pub spec: Arc<JobSpec>,
    pub owner: AgentId,
    pub by_host: bool,
    pub made_ms: u64,
    /// A monitor's deadline, or a schedule's next time.
    pub due_ms: Option<u64>,
    /// How often the schedule has come due since that last became a task.
    pub owed: u64,
    /// The sub-agent of its latest fire.
    pub spawned: Option<AgentId>,
}

impl State {
    pub(crate) fn next_job(&self) -> JobId {
        JobId::new(self.jobs_made + 1)
    }

    /// The monitors of `owner`, or with `None` all of them.
    pub(crate) fn monitors_of(&self, owner: Option<AgentId>) -> impl Iterator<Item = JobId> {
        let monitors = self.jobs.values().filter(|job| job.label.kind == JobKind::Monitor);
        monitors.filter(move |job| owner.is_none_or(|id| job.owner == id)).map(|job| job.label.id)
    }

    pub(super) fn change_job(&mut self, entry: &Entry) -> Applied {
        let &Entry { seq, at_ms, agent, ref record } = entry;
        self.agent_mut(agent)?;
        match *record {
            Record::JobStarted { job, .. } if job != self.next_job() => {
                Err("makes a job out of order")
            }
            Record::JobStarted { job, ref spec, by_host, due_ms } => {
                let started = Job {
                    label: Arc::new(JobLabel::new(job, spec)),
                    spec: spec.clone(),
                    owner: agent,
                    by_host,
                    made_ms: at_ms,
                    due_ms: Some(due_ms),
                    owed: 0,
                    spawned: None,
                };
                self.jobs.insert(job, started);
                self.jobs_made += 1;
                Ok(())
            }
            Record::JobOutput { job, ref batch, joins } => self.add_output(seq, job, batch, joins),
            Record::JobDue { job: id, count, next_ms } => {
                let job = self.jobs.get_mut(&id).ok_or(NO_JOB)?;
                let is_new_task = job.owed == 0 && matches!(*job.spec, JobSpec::Schedule(_, None));
                job.owed += count;
                job.due_ms = next_ms;
                if is_new_task {
                    self.queue(agent, Task::fire(seq, id, Lane::Foreground))
                } else {
                    Ok(())
                }
            }
            Record::JobSpawned(id) => {
                self.jobs.get_mut(&id).ok_or(NO_JOB)?.spawned = Some(agent);
                self.queue(agent, Task::fire(seq, id, Lane::Background))
            }
            Record::JobEnded { job, ref ending } => self.end_job(seq, job, ending),
            _ => Err("is of an unknown kind"),
        }
    }

    /// The text of a schedule's task, which stands for all of its times so far.
    pub(super) fn take_fire(&mut self, id: JobId) -> Option<Arc<str>> {
        let job = self.jobs.get_mut(&id)?;
        let missed = std::mem::take(&mut job.owed).saturating_sub(1);
        Some(tags::due(&job.label, job.spec.text(), missed).into())
    }

    fn add_output(
        &mut self,
        seq: u64,
        id: JobId,
        batch: &Arc<Batch>,
        joins: Option<InboxId>,
    ) -> Applied {
        let Job { label, owner, .. } = self.jobs.get(&id).ok_or(NO_JOB)?.clone();
        let inbox = &mut self.agent_mut(owner)?.inbox;
        match joins.map(|item| inbox.get_mut(&item)) {
            None => {
                inbox.insert(InboxId(seq), Notice::Output(label, batch.clone()));
            }
            Some(Some(Notice::Output(job, waiting))) if job.id == id => {
                Arc::make_mut(waiting).merge(batch)
            }
            Some(_) => return Err("merges into a batch that does not wait"),
        }
        Ok(())
    }

    fn end_job(&mut self, seq: u64, id: JobId, ending: &Arc<JobEnding>) -> Applied {
        let Job { label, owner, by_host, .. } = self.jobs.remove(&id).ok_or(NO_JOB)?;
        let agent = self.agent_mut(owner)?;
        agent.tasks.retain(|task| task.fire != Some(id));
        let is_unforeseen = ending.event == JobEnd::Expired || ending.error.is_some();
        if label.kind == JobKind::Monitor || (is_unforeseen && !by_host) {
            agent.inbox.insert(InboxId(seq), Notice::JobEnded(label, ending.clone()));
        }
        Ok(())
    }
}
