use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::stored::{
    Note, QuestionId, RecordedAnswer, RecordedQuestion, Restore, Rewind, WorkflowChange,
};
use crate::{
    AgentId, AgentSpec, Batch, Budget, Check, Image, InboxId, JobEnding, JobId, JobInfo, JobLabel,
    JobSpec, Lane, Limits, MapSpec, Outcome, Pending, Status, Step, Usage,
};

/// Keeps one session's entries. The registry is its only writer, and operations take effect in
/// the order of the calls.
pub trait Journal: Send + Sync {
    /// Adds all of `entries`, or none of them.
    fn append(&self, entries: Vec<Entry>) -> Pending<Result<(), JournalError>>;

    /// The entries about `agent`, or with `None` all of them, oldest first.
    fn read(&self, agent: Option<AgentId>) -> Pending<Result<Vec<Entry>, JournalError>>;

    /// The last entries about `agent`, oldest first. `is_first` is called on the entries from the
    /// newest backwards, and returns `true` for the earliest one that is needed.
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

    /// The entries after `last`, which is an entry's agent and `seq`. With `None`, reading starts
    /// at the first entry. A journal that can read in parts returns at most `_limit` entries.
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

    /// Tells the journal that the session is ending, so a write that waits for another process
    /// should fail.
    #[doc(hidden)]
    fn stop_waiting(&self) {}
}

/// One fact in a journal. Its serde form is the stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The entry's position in the session, from 1.
    pub seq: u64,
    /// Milliseconds since 1970 on the wall clock.
    pub at_ms: u64,
    /// The agent that the entry is about. An entry about the whole session names the main agent.
    pub agent: AgentId,
    /// What happened.
    pub record: Record,
}

/// A change to the registry's state. Below, "the agent" is the one that [`Entry::agent`] names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Record {
    /// Data that the host wants back at a resume. It is written when a run begins or a setting
    /// changes.
    Opened(Arc<Value>),
    /// A resume gave the agent another description.
    Redefined(Arc<AgentSpec>),
    /// This many milliseconds count against the budget.
    Elapsed(u64),
    /// This amount is reserved for the agent's next attempt at a request.
    Reserved(#[serde(serialize_with = "crate::stored::usage")] Usage),
    /// This amount is reserved for a request outside any turn, such as one that a tool makes.
    SetAside {
        /// Identifies the reservation among those that are open.
        ticket: u64,
        /// The amount.
        #[serde(serialize_with = "crate::stored::usage")]
        usage: Usage,
    },
    /// A request outside any turn has used this amount.
    Settled {
        /// The ticket of the request's reservation, if it had one.
        ticket: u64,
        /// The amount.
        #[serde(serialize_with = "crate::stored::usage")]
        usage: Usage,
    },
    /// A call of the agent's last reply has had its effect on the runtime.
    Served {
        /// The call's position in that reply.
        position: usize,
        /// What a repeat of the call is told.
        receipt: Receipt,
    },
    /// These limits hold from here on.
    LimitsSet(Limits),
    /// This budget holds from here on.
    BudgetSet(Budget),
    /// The agent was created.
    Created {
        /// The agent that gets the new agent's results, or `None` if the host gets them.
        parent: Option<AgentId>,
        /// The new agent's description.
        spec: Arc<AgentSpec>,
    },
    /// The agent has a new task, which follows any that it already has.
    Queued {
        /// The task, or `None` if the agent's inbox already holds it.
        task: Option<Arc<str>>,
        /// Where the task waits.
        lane: Lane,
    },
    /// The agent has a new task, which is only to compact its conversation.
    CompactionQueued,
    /// A new attempt at the agent's task begins. The first attempt takes a slot.
    Started,
    /// A message was added to the agent's inbox.
    Steered(Arc<str>),
    /// A step was added to the agent's conversation.
    Stepped(Step),
    /// All of the agent's tasks must stop.
    Stopping {
        /// How the tasks end, unless an answer comes first.
        status: Status,
        /// Why the tasks are stopped.
        cause: String,
    },
    /// The agent's task ended. This frees the slot and puts the result into the parent's inbox.
    Ended(#[serde(serialize_with = "crate::stored::outcome")] Arc<Outcome>),
    /// The agent is a map, which takes no slot and runs no model. Its task covers all of its items.
    Mapped(Arc<MapSpec>),
    /// The map goes on with the items that are left, as a new task if it had ended.
    MapResumed {
        /// Whether the items that failed are tried again too.
        retries: bool,
    },
    /// An agent was created, and was given the task of the map's next item.
    ItemBegun(AgentId),
    /// The map has new checks from here on. A check that is `None` stays as it was.
    #[doc(hidden)]
    ChecksChanged {
        /// The check of each item.
        check: Option<Check>,
        /// The check of all items together.
        final_check: Option<Check>,
    },
    /// The agent's held item was taken out of the merge queue, and the agent has a new task to
    /// bring it back. The text says how the final check failed, if this item broke it.
    #[doc(hidden)]
    ItemSentBack(Option<Arc<str>>),
    /// The map's final check has passed, and so have all of its held items.
    #[doc(hidden)]
    ItemsReleased,
    /// The agent has a new job.
    JobStarted {
        /// The job's id.
        job: JobId,
        /// The job's description.
        spec: Arc<JobSpec>,
        /// Whether the host made the job, and so gets the results of the sub-agents that the job
        /// spawns.
        by_host: bool,
        /// A monitor's deadline, or a schedule's first fire.
        due_ms: u64,
    },
    /// A batch of lines from the agent's monitor was added to its inbox.
    JobOutput {
        /// The monitor.
        job: JobId,
        /// The lines.
        batch: Arc<Batch>,
        /// The unread batch that the lines are merged into, if there is one.
        joins: Option<InboxId>,
    },
    /// The agent's schedule came due. If the schedule names no agent type, its prompt is queued for
    /// this agent, unless an earlier fire is still queued.
    JobDue {
        /// The schedule.
        job: JobId,
        /// How many of the schedule's times have passed since the last such entry.
        count: u64,
        /// The schedule's next time, in milliseconds since 1970.
        next_ms: Option<u64>,
    },
    /// The agent's first task is the prompt of this schedule.
    JobSpawned(JobId),
    /// The agent's job ended. This frees the job's place, and withdraws a fire that is still
    /// queued.
    JobEnded {
        /// The job.
        job: JobId,
        /// How the job ended.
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
    /// A fact about the agent is kept for whoever reviews the session.
    #[doc(hidden)]
    Noted(Note),
    /// One item of the map is to be done again, before any other.
    #[doc(hidden)]
    ItemRetried {
        /// The item's index.
        index: u32,
        /// What the user has to say to its new agent.
        advice: Option<Arc<str>>,
    },
    /// These pictures belong to the user's message, which is the next entry.
    #[doc(hidden)]
    Attached(Arc<[Image]>),
    /// The main agent's conversation has gone back to an earlier prompt. The sub-agents that it has
    /// made since are no longer its children.
    #[doc(hidden)]
    Rewound(Arc<Rewind>),
    /// The user's files are about to be changed in this way. After a kill, a resume finishes that.
    #[doc(hidden)]
    Restoring(Arc<Restore>),
    /// That change is over, or was given up. The text, if any, joins the main agent's inbox.
    #[doc(hidden)]
    Restored(Option<Arc<str>>),
    /// The map is a workflow, and has changed in this way.
    #[doc(hidden)]
    Workflow(WorkflowChange),
}

/// The effect that a call had on the runtime.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Receipt {
    /// The call gave a task to this agent, which may be new.
    Queued(AgentId),
    /// The call steered this agent.
    Steered(AgentId),
    /// The call stopped this agent.
    Closed(AgentId),
    /// The call started this job.
    JobStarted(Box<JobInfo>),
    /// The call stopped this job.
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
