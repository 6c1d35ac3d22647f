use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::stored::{QuestionId, RecordedAnswer, RecordedQuestion};
use crate::{
    AgentId, AgentSpec, Batch, Budget, Check, InboxId, JobEnding, JobId, JobInfo, JobLabel,
    JobSpec, Lane, Limits, MapSpec, Outcome, Pending, Status, Step, Usage,
};

/// Keeps one session's entries. The registry is its only writer, and operations take effect in
/// the order of the calls.
pub trait Journal: Send + Sync {
    /// Adds all of `entries`, or none of them.
    fn append(&self, entries: Vec<Entry>) -> Pending<Result<(), JournalError>>;

    /// The entries about `agent`, or with `None` all of them, oldest first.
    fn read(&self, agent: Option<AgentId>) -> Pending<Result<Vec<Entry>, JournalError>>;

    /// The last entries about `agent`, oldest first. `is_first` is shown them from the newest back,
    /// until it says that one is the first that is needed.
    #[doc(hidden)]
    fn read_tail(
        &self,
        agent: AgentId,
        is_first: Box<dyn FnMut(&Entry) -> bool + Send>,
    ) -> Pending<Result<Vec<Entry>, JournalError>> {
        let all = self.read(Some(agent));
        Box::pin(async move {
            let mut entries = all.await?;
            let first = entries.iter().rposition(is_first).unwrap_or(0);
            Ok(entries.split_off(first))
        })
    }

    /// The entries that follow `last`, which is an entry's agent and `seq`, or with `None` the
    /// first ones. A journal that can read in parts gives at most `_limit`.
    #[doc(hidden)]
    fn read_after(
        &self,
        last: Option<(AgentId, u64)>,
        _limit: usize,
    ) -> Pending<Result<Vec<Entry>, JournalError>> {
        let all = self.read(None);
        Box::pin(async move {
            let mut entries = all.await?;
            entries.retain(|entry| last.is_none_or(|(_, seq)| entry.seq > seq));
            Ok(entries)
        })
    }

    /// The session is ending, so a write that waits for another process should fail.
    #[doc(hidden)]
    fn stop_waiting(&self) {}
}

/// One fact in a journal. Its serde form is the stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// Its place in the session, from 1.
    pub seq: u64,
    /// Milliseconds since 1970 on the wall clock.
    pub at_ms: u64,
    /// The agent that it is about; the main agent for the session as a whole.
    pub agent: AgentId,
    /// What happened.
    pub record: Record,
}

/// A change to the registry's state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Record {
    /// Whatever the host wants back at a resume, as a run begins or a setting changes.
    Opened(Arc<Value>),
    /// A resume gave the agent another description.
    Redefined(Arc<AgentSpec>),
    /// So many milliseconds count against the budget.
    Elapsed(u64),
    /// This much is set aside for the agent's next attempt at a request.
    Reserved(#[serde(serialize_with = "crate::stored::usage")] Usage),
    /// This much is set aside for a request that is no turn.
    SetAside {
        /// Tells it from the others that are open.
        ticket: u64,
        /// The amount.
        #[serde(serialize_with = "crate::stored::usage")]
        usage: Usage,
    },
    /// Such a request has used this.
    Settled {
        /// That of its reservation, if it had one.
        ticket: u64,
        /// The amount.
        #[serde(serialize_with = "crate::stored::usage")]
        usage: Usage,
    },
    /// A call of its last reply has had its effect on the runtime.
    Served {
        /// The call's place in that reply.
        position: usize,
        /// What a repeat of the call is told.
        receipt: Receipt,
    },
    /// These limits hold from here on.
    LimitsSet(Limits),
    /// This budget holds from here on.
    BudgetSet(Budget),
    /// The agent exists.
    Created {
        /// The agent that gets its results; `None` if the host does.
        parent: Option<AgentId>,
        /// Its description.
        spec: Arc<AgentSpec>,
    },
    /// It has a new task, which follows any that it has already.
    Queued {
        /// The task; `None` if its inbox holds that already.
        task: Option<Arc<str>>,
        /// Where the task waits.
        lane: Lane,
    },
    /// It has a new task, which is only to compact its conversation.
    CompactionQueued,
    /// A new attempt at its task begins. The first one takes a slot.
    Started,
    /// A message joins its inbox.
    Steered(Arc<str>),
    /// Its conversation moved on.
    Stepped(Step),
    /// All the tasks that it has are to stop.
    Stopping {
        /// How they end, unless an answer comes first.
        status: Status,
        /// Why.
        cause: String,
    },
    /// Its task ended. That frees the slot and puts the result into its parent's inbox.
    Ended(#[serde(serialize_with = "crate::stored::outcome")] Arc<Outcome>),
    /// It is a map, which takes no slot and runs no model. Its task is that of all of its items.
    Mapped(Arc<MapSpec>),
    /// The map goes on with the items that are left, as a new task if it had ended.
    MapResumed {
        /// Whether those that failed are among them.
        retries: bool,
    },
    /// The agent exists, and has the task of the map's next item.
    ItemBegun(AgentId),
    /// The map has other checks from here on. One that is `None` stays as it was.
    #[doc(hidden)]
    ChecksChanged {
        /// The check of each item.
        check: Option<Check>,
        /// The check of all items together.
        final_check: Option<Check>,
    },
    /// The agent's held item was taken out of the merge queue, and it has a new task for that. The
    /// text says how the final check failed, if this item broke it.
    #[doc(hidden)]
    ItemSentBack(Option<Arc<str>>),
    /// The map's final check has passed, and so have all of its held items.
    #[doc(hidden)]
    ItemsReleased,
    /// It has a new job.
    JobStarted {
        /// The job's id.
        job: JobId,
        /// Its description.
        spec: Arc<JobSpec>,
        /// Whether the host made it, and so gets the results of the sub-agents that it spawns.
        by_host: bool,
        /// A monitor's deadline, or a schedule's first fire.
        due_ms: u64,
    },
    /// A batch from its monitor joins its inbox.
    JobOutput {
        /// The monitor.
        job: JobId,
        /// The lines.
        batch: Arc<Batch>,
        /// The unread batch that they merge into.
        joins: Option<InboxId>,
    },
    /// Its schedule came due. One with no type is queued for it, unless a fire is queued already.
    JobDue {
        /// The schedule.
        job: JobId,
        /// How many of the schedule's times have passed since the last such entry.
        count: u64,
        /// The next one.
        next_ms: Option<u64>,
    },
    /// Its first task is the prompt of this schedule.
    JobSpawned(JobId),
    /// Its job ended. That frees the job's place, and withdraws a fire that is still queued.
    JobEnded {
        /// The job.
        job: JobId,
        /// How it ended.
        ending: Arc<JobEnding>,
    },
    /// The agent waits for the user's answer to this question.
    #[doc(hidden)]
    Asked(Arc<RecordedQuestion>),
    /// The agent's question is closed.
    #[doc(hidden)]
    Answered {
        /// The question.
        question: QuestionId,
        /// The answer, or `None` if the question was withdrawn.
        answer: Option<RecordedAnswer>,
    },
}

/// The effect that a call had on the runtime.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Receipt {
    /// It gave this agent, which may be new, a task.
    Queued(AgentId),
    /// It steered this agent.
    Steered(AgentId),
    /// It stopped this agent.
    Closed(AgentId),
    /// It started this job.
    JobStarted(Box<JobInfo>),
    /// It stopped this job.
    JobStopped(JobLabel),
}

/// Why a journal could not be written or read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct JournalError(String);

impl JournalError {
    /// A failure with this message.
    pub fn new(message: impl ToString) -> Self {
        Self(message.to_string())
    }
}

/// A journal that lasts as long as the process. Its clones share their entries.
#[derive(Clone, Debug, Default)]
pub struct MemoryJournal(Arc<Mutex<Vec<Entry>>>);

impl MemoryJournal {
    /// Everything written so far.
    pub fn entries(&self) -> Vec<Entry> {
        self.lock().clone()
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Entry>> {
        self.0.lock()
    }
}

impl Journal for MemoryJournal {
    fn append(&self, entries: Vec<Entry>) -> Pending<Result<(), JournalError>> {
        self.lock().extend(entries);
        Box::pin(std::future::ready(Ok(())))
    }

    fn read(&self, agent: Option<AgentId>) -> Pending<Result<Vec<Entry>, JournalError>> {
        let wanted = |entry: &&Entry| agent.is_none_or(|agent| entry.agent == agent);
        let entries = self.lock().iter().filter(wanted).cloned().collect();
        Box::pin(std::future::ready(Ok(entries)))
    }

    #[doc(hidden)]
    fn read_after(
        &self,
        last: Option<(AgentId, u64)>,
        limit: usize,
    ) -> Pending<Result<Vec<Entry>, JournalError>> {
        let all = self.lock();
        let start = last.map_or(0, |(_, seq)| all.partition_point(|entry| entry.seq <= seq));
        Box::pin(std::future::ready(Ok(all[start..].iter().take(limit).cloned().collect())))
    }
}
