//! What callers ask about jobs: to start, list and stop them.

use std::sync::Arc;
use std::time::Duration;

use posse_core::{
    AgentId, AgentKind, Command, ControlError, EventKind, JobEnd, JobEnding, JobId, JobInfo,
    JobKind, JobLabel, JobSpec, Monitor, Permit, Receipt, Record, Schedule,
};
use posse_jobs::Watch;
use posse_scheduler::{Full, Timetable, room_for};

use super::Machine;
use super::operations::{Caller, clean_name};
use super::repeats::CallKey;
use crate::command::{Effect, Respond};
use crate::state::Job;

const MINUTE: Duration = Duration::from_secs(60);
const TIMES_SHOWN: usize = 3;
/// A prompt is kept in memory, and repeated for a week.
const MAX_PROMPT_BYTES: usize = 100_000;

/// What a session lets its jobs do.
#[derive(Default)]
pub(crate) struct JobRules {
    pub single_task: bool,
    pub runs_commands: bool,
    pub longest_monitor: Option<Duration>,
    pub time_zone: Option<String>,
}

/// A job that may start.
pub(super) struct Plan {
    spec: JobSpec,
    due_ms: u64,
    /// What to watch, if the job is a monitor.
    watch: Option<Watch>,
}

fn invalid(cause: impl ToString) -> ControlError {
    ControlError::Invalid(cause.to_string())
}

impl Machine {
    pub(super) fn plan_job(&self, caller: Caller, mut spec: JobSpec) -> Result<Plan, ControlError> {
        self.check_not_stopping(caller)?;
        let kind = spec.kind();
        let (name, due_ms, watch) = match &mut spec {
            JobSpec::Monitor(monitor, workdir) => {
                let timeout = self.timeout_of(monitor)?;
                monitor.timeout_ms = Some(timeout.as_millis() as u64);
                let mut command =
                    Command::new(caller.unwrap_or(AgentId::MAIN), &monitor.command, &*workdir);
                command.site = posse_core::Site::WorkerStreaming;
                let watch =
                    Watch::new(command, monitor.pattern.as_deref(), timeout).map_err(invalid)?;
                (&mut monitor.name, self.now_ms + timeout.as_millis() as u64, Some(watch))
            }
            JobSpec::Schedule(schedule, _) => {
                self.check_schedule(caller, schedule)?;
                let first = self.timetable(schedule, self.now_ms)?.first();
                (&mut schedule.name, first, None)
            }
            _ => return Err(invalid("this kind of job is not known")),
        };
        *name = self.unique_job_name(name, kind);
        self.check_job_room(kind)?;
        Ok(Plan { spec, due_ms, watch })
    }

    fn timeout_of(&self, monitor: &Monitor) -> Result<Duration, ControlError> {
        let rules = &self.job_rules;
        if !rules.runs_commands {
            return Err(invalid("this session runs no commands"));
        }
        if monitor.command.trim().is_empty() {
            return Err(invalid("the command is empty; give one such as `tail -f build.log`"));
        }
        let usual = MINUTE * if rules.single_task { 10 } else { 30 };
        // The bound keeps every sum of times in range.
        let longest = rules.longest_monitor.unwrap_or(usual).min(MINUTE * 60 * 24 * 365);
        let asked = monitor.timeout_ms.filter(|&ms| ms > 0).map(Duration::from_millis);
        Ok(asked.unwrap_or(5 * MINUTE).min(longest))
    }

    fn check_schedule(&self, caller: Caller, schedule: &Schedule) -> Result<(), ControlError> {
        if self.job_rules.single_task {
            return Err(invalid("this session ends with its task, so no schedule would fire"));
        }
        if caller.is_some_and(|id| self.state.kind(id) != AgentKind::Main) {
            return Err(invalid("only the main agent makes schedules"));
        }
        match schedule.prompt.trim().len() {
            0 => Err(invalid("the prompt is empty; say what is to be done when it is due")),
            1..=MAX_PROMPT_BYTES => Ok(()),
            _ => Err(invalid(format!(
                "the prompt is longer than {MAX_PROMPT_BYTES} bytes; put it in a file, and name that"
            ))),
        }
    }

    pub(super) fn timetable(
        &self,
        schedule: &Schedule,
        made_ms: u64,
    ) -> Result<Timetable, ControlError> {
        Timetable::new(&schedule.when, self.job_rules.time_zone.as_deref(), made_ms)
            .map_err(invalid)
    }

    fn check_job_room(&self, kind: JobKind) -> Result<(), ControlError> {
        let jobs = || self.state.jobs.values();
        let Err(full) = room_for(kind, &jobs().map(|job| job.label.kind).collect::<Vec<_>>())
        else {
            return Ok(());
        };
        let counted = jobs().filter(|job| full != Full::Monitors || job.label.kind == kind);
        let counted: Vec<_> = counted.map(|job| &job.label).collect();
        let names: Vec<_> =
            counted.iter().map(|job| format!("{} ({})", job.id, job.name)).collect();
        Err(ControlError::TooManyJobs(format!(
            "{full}: {}. Stop one first, such as `{}`",
            names.join(", "),
            counted[0].id
        )))
    }

    fn unique_job_name(&self, wanted: &str, kind: JobKind) -> String {
        let wanted = Some(clean_name(wanted)).filter(|name| !name.is_empty());
        let wanted = wanted.unwrap_or_else(|| kind.to_string());
        // Ids are looked up first, so a name must not read as one.
        let is_free = |name: &String| {
            name.parse::<JobId>().is_err()
                && self.state.jobs.values().all(|job| job.label.name != *name)
        };
        let suffixed = (2..).map(|suffix| format!("{wanted}.{suffix}"));
        std::iter::once(wanted.clone()).chain(suffixed).find(is_free).unwrap_or_default()
    }

    pub(super) fn start_job(
        &mut self,
        caller: Caller,
        spec: JobSpec,
        permit: Permit,
    ) -> Result<JobInfo, ControlError> {
        let Plan { spec, due_ms, watch } = self.plan_job(caller, spec)?;
        let job = self.state.next_job();
        let owner = caller.unwrap_or(AgentId::MAIN);
        let by_host = caller.is_none();
        self.record(owner, Record::JobStarted { job, spec: Arc::new(spec), by_host, due_ms });
        let info = self.job_info(&self.state.jobs[&job]);
        self.publish(owner, EventKind::JobStarted(info.clone()));
        match watch {
            Some(watch) => self.batch.effects.push(Effect::StartMonitor(job, watch, permit)),
            None => self.start_schedule(job),
        }
        Ok(info)
    }

    fn jobs_of(&self, caller: Caller) -> impl Iterator<Item = &Job> {
        let only = caller.filter(|&id| self.state.kind(id) != AgentKind::Main);
        self.state.jobs.values().filter(move |job| only.is_none_or(|id| job.owner == id))
    }

    pub(super) fn list_jobs(&self, caller: Caller) -> Vec<JobInfo> {
        self.jobs_of(caller).map(|job| self.job_info(job)).collect()
    }

    fn job_info(&self, job: &Job) -> JobInfo {
        let mut info = JobInfo::new(job.label.id, &job.spec);
        info.due_ms = job.due_ms;
        info.timing = match (&*job.spec, job.due_ms) {
            (JobSpec::Schedule(schedule, _), Some(next)) => {
                let shown = self.timetable(schedule, job.made_ms).map(|times| {
                    let next = times.times_from(next).take(TIMES_SHOWN);
                    next.map(|time| times.show(time)).collect::<Vec<_>>().join(", ")
                });
                format!("due {}", shown.unwrap_or_else(|error| error.to_string()))
            }
            (_, Some(deadline)) => {
                format!("for {} s at most", deadline.saturating_sub(self.now_ms).div_ceil(1000))
            }
            (_, None) if job.owed > 0 => "due, and queued".to_owned(),
            (_, None) => "not due again".to_owned(),
        };
        info
    }

    pub(super) fn stop_job(
        &mut self,
        caller: Caller,
        key: CallKey,
        job: &str,
        respond: Respond<JobLabel>,
    ) {
        let name = clean_name(job);
        let is_wanted = |label: &&Arc<JobLabel>| {
            label.name == job || label.name == name || name.parse() == Ok(label.id)
        };
        let Some(label) = self.jobs_of(caller).map(|job| &job.label).find(is_wanted).cloned()
        else {
            return self.respond(respond, Err(ControlError::UnknownJob(name)));
        };
        self.record_receipt(key, || Receipt::JobStopped(JobLabel::clone(&label)));
        self.jobs.of(label.id).stoppers.push(respond);
        match label.kind {
            JobKind::Monitor => self.stop_monitor(label.id),
            _ => self.end_job(label.id, JobEnding::new(JobEnd::Stopped)),
        }
    }
}
