use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{AgentId, AgentSpec, ControlError, JobId, Roster, SpawnRequest};

/// A command to watch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Monitor {
    /// The text for the shell.
    pub command: String,
    /// A short name for the monitor.
    pub name: String,
    /// A regular expression. Lines that do not match it are only counted.
    pub pattern: Option<String>,
    /// How long the command may run. The default is five minutes.
    pub timeout_ms: Option<u64>,
}

impl Monitor {
    /// Watches every line of `command`.
    pub fn new(name: impl Into<String>, command: impl Into<String>) -> Self {
        Self { name: name.into(), command: command.into(), ..Self::default() }
    }

    /// Watches only the lines that match the regular expression `pattern`.
    #[must_use]
    pub fn matching(self, pattern: impl Into<String>) -> Self {
        Self { pattern: Some(pattern.into()), ..self }
    }
}

/// A prompt for later.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Schedule {
    /// The task.
    pub prompt: String,
    /// A short name for the schedule.
    pub name: String,
    /// When the schedule is due.
    pub when: When,
    /// The type of the sub-agent that does the task. Without a type, the main agent does the task.
    pub agent_type: Option<String>,
}

impl Schedule {
    /// Gives the main agent `prompt` at the times of `when`.
    pub fn new(name: impl Into<String>, when: When, prompt: impl Into<String>) -> Self {
        Self { prompt: prompt.into(), name: name.into(), when, agent_type: None }
    }

    /// Gives the prompt to a new sub-agent of the type `name` each time.
    #[must_use]
    pub fn of_type(self, name: impl Into<String>) -> Self {
        Self { agent_type: Some(name.into()), ..self }
    }
}

/// When a schedule is due, as it was written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum When {
    /// Once, after a duration such as `1h30m`.
    In(String),
    /// Once, at the next time of a cron line.
    Next(String),
    /// At every time of a cron line, for seven days.
    Every(String),
}

impl fmt::Display for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::In(duration) => write!(f, "in {duration}"),
            Self::Next(line) => write!(f, "once at `{line}`"),
            Self::Every(line) => write!(f, "at every `{line}`"),
        }
    }
}

/// All that is needed to run a job, as plain data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum JobSpec {
    /// A monitor, and the folder in which its command runs.
    Monitor(Monitor, PathBuf),
    /// A schedule, and the sub-agent that its type stood for when it was made.
    Schedule(Schedule, Option<Arc<AgentSpec>>),
}

impl JobSpec {
    /// The job for `schedule`, and notes on where it differs from what `caller` asked for.
    #[doc(hidden)]
    pub async fn of_schedule(
        schedule: Schedule,
        roster: &dyn Roster,
        caller: Option<AgentId>,
    ) -> Result<(Self, Vec<String>), ControlError> {
        let Some(kind) = &schedule.agent_type else {
            return Ok((Self::Schedule(schedule, None), Vec::new()));
        };
        let mut request = SpawnRequest::new(&schedule.name, &schedule.prompt).of_type(kind);
        request.inherit_context = Some(false);
        let mut described = roster.describe(caller, &request).await?;
        // Each fire starts from the files as they are at that time.
        if let Some(worktree) = &mut described.spec.worktree {
            worktree.snapshot = None;
        }
        Ok((Self::Schedule(schedule, Some(Arc::new(described.spec))), described.notes))
    }

    /// The job's name.
    pub fn name(&self) -> &str {
        match self {
            Self::Monitor(Monitor { name, .. }, _) | Self::Schedule(Schedule { name, .. }, _) => {
                name
            }
        }
    }

    /// The monitor's command or the schedule's prompt.
    pub fn text(&self) -> &str {
        match self {
            Self::Monitor(monitor, _) => &monitor.command,
            Self::Schedule(schedule, _) => &schedule.prompt,
        }
    }

    /// Whether the job is a monitor or a schedule.
    pub fn kind(&self) -> JobKind {
        match self {
            Self::Monitor(..) => JobKind::Monitor,
            Self::Schedule(..) => JobKind::Schedule,
        }
    }
}

/// The kinds of job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum JobKind {
    /// The job watches a command.
    Monitor,
    /// The job gives a prompt later.
    Schedule,
}

impl fmt::Display for JobKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Monitor => "monitor",
            Self::Schedule => "schedule",
        })
    }
}

/// Identifies a job in events and notices.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobLabel {
    /// The job's id.
    pub id: JobId,
    /// The job's name, which is unique among the running jobs.
    pub name: String,
    /// The job's kind.
    pub kind: JobKind,
}

impl JobLabel {
    /// The label of the job `id`.
    pub fn new(id: JobId, spec: &JobSpec) -> Self {
        Self { id, name: spec.name().to_owned(), kind: spec.kind() }
    }
}

/// A job that runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobInfo {
    /// The job's id, name and kind.
    #[serde(flatten)]
    pub label: JobLabel,
    /// The monitor's command or the schedule's prompt.
    pub text: String,
    /// A monitor's deadline, or a schedule's next fire, in milliseconds since 1970.
    pub due_ms: Option<u64>,
    /// The due time as text for a reader. For a schedule, it has the next few times in the local
    /// zone.
    pub timing: String,
}

impl JobInfo {
    /// A job of which no time is known.
    pub fn new(id: JobId, spec: &JobSpec) -> Self {
        let label = JobLabel::new(id, spec);
        let text = spec.text().to_owned();
        Self { label, text, due_ms: None, timing: String::new() }
    }
}

impl fmt::Display for JobInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let JobLabel { id, name, kind } = &self.label;
        let text = crate::text::one_line(&self.text, 60);
        write!(f, "{kind} {id} ({name}), {}: {text}", self.timing)
    }
}

/// How a job ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobEnding {
    /// The kind of ending.
    pub event: JobEnd,
    /// The command's exit code. If a signal ended the command, this is 128 plus the signal's
    /// number.
    pub code: Option<i32>,
    /// What went wrong, if anything did.
    pub error: Option<String>,
    /// How many lines since a monitor's last batch did not match its pattern.
    pub unmatched: u64,
}

impl JobEnding {
    /// An ending with nothing more to say.
    pub fn new(event: JobEnd) -> Self {
        Self { event, code: None, error: None, unmatched: 0 }
    }

    /// An ending because of `error`.
    pub fn failed(event: JobEnd, error: impl ToString) -> Self {
        Self { error: Some(error.to_string()), ..Self::new(event) }
    }
}

/// The ways in which a job ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum JobEnd {
    /// A monitor's command exited, or could not start.
    Exit,
    /// A monitor reached its deadline.
    Deadline,
    /// The job was stopped.
    Stopped,
    /// A schedule for one time has fired.
    Fired,
    /// A recurring schedule has had its seven days.
    Expired,
}

impl fmt::Display for JobEnd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Exit => "exit",
            Self::Deadline => "deadline",
            Self::Stopped => "stopped",
            Self::Fired => "fired",
            Self::Expired => "expired",
        })
    }
}
