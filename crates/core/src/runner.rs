use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::stored::Note;
use crate::workflow::{CallResult, ScriptCalls, ScriptTask};
use crate::{
    AgentId, AgentSpec, CancellationToken, Claim, Control, EventKind, FinalCheckTask, Grant, Hitch,
    Image, InboxId, InboxItem, Message, ModelSwitch, Reply, SendBack, Setback, Status, ToolResult,
    Usage,
};

/// Works on an agent's task. The registry knows the turn loop only through this.
#[async_trait]
pub trait Runner: Send + Sync {
    /// Works until the task ends, or soon after `cancel` fires. The task itself is in the inbox.
    async fn run(
        &self,
        assignment: Assignment,
        link: Arc<dyn Link>,
        cancel: CancellationToken,
    ) -> Ending;

    /// Ends whatever a stopped agent left running.
    async fn release(&self, _agent: AgentId) {}

    /// Releases what was kept for the items of a map that has ended. If `is_complete` is false, a
    /// resume may continue the map.
    #[doc(hidden)]
    async fn end_map(&self, _map: AgentId, _spec: &AgentSpec, _is_complete: bool) {}

    /// Ends whatever any agent left running. The registry calls this last of all.
    async fn shut_down(&self) {}
}

/// The agent to run, and how far its task has come.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Assignment {
    /// The agent's id.
    pub agent: AgentId,
    /// The agent's description.
    pub spec: Arc<AgentSpec>,
    /// The turns that this task has had already.
    pub turns: u32,
    /// The turns of the task before the agent is told to wrap up; 0 is unlimited.
    pub max_turns: u32,
    /// The extra turns that the agent gets after it is told to wrap up.
    pub grace_turns: u32,
    /// The positions of the calls in the last reply that have already had their effect on the
    /// runtime.
    pub served: Vec<usize>,
    /// Whether the task is only to compact the agent's conversation.
    pub only_compacts: bool,
    /// The `seq` at which the task was queued.
    #[doc(hidden)]
    pub task: u64,
    /// The map and its held items, if the agent is a map whose final check is due.
    #[doc(hidden)]
    pub final_check_of: Option<FinalCheckTask>,
    /// The script to run, if the agent is a workflow.
    #[doc(hidden)]
    pub script: Option<Arc<ScriptTask>>,
}

impl Assignment {
    /// A fresh task with no turn limit.
    pub fn new(agent: AgentId, spec: Arc<AgentSpec>) -> Self {
        Self {
            agent,
            spec,
            turns: 0,
            max_turns: 0,
            grace_turns: 0,
            served: Vec::new(),
            only_compacts: false,
            task: 0,
            final_check_of: None,
            script: None,
        }
    }
}

/// A running agent's only way back to the registry.
///
/// Several methods take steps, so that a turn needs only two writes. Only the registry implements
/// this trait.
///
/// # Errors
///
/// A method returns [`Halt`] when the agent may not go on. The task must then end.
#[async_trait]
pub trait Link: crate::Sealed + Send + Sync {
    /// Every step that the agent recorded before this attempt, in all of its tasks.
    async fn history(&self) -> Result<Vec<Step>, Halt>;

    /// The end of the history: the last compaction, the messages that it kept, and every later
    /// step. This is enough to rebuild the conversation.
    #[doc(hidden)]
    async fn recent_history(&self) -> Result<Vec<Step>, Halt>;

    /// The steps that the agent's parent had recorded when the agent was spawned.
    async fn inherited(&self) -> Result<Vec<Step>, Halt>;

    /// All steps of another agent, whose conversation this one goes on with.
    #[doc(hidden)]
    async fn steps_of(&self, agent: AgentId) -> Result<Vec<Step>, Halt>;

    /// Records the `calls` of a workflow's script, and waits for a result that the script has not
    /// had. Results come in the order in which their agents ended, in a replay as in the first run.
    #[doc(hidden)]
    async fn next_result(&self, calls: ScriptCalls) -> Result<CallResult, Halt>;

    /// All that waits in the agent's inbox, oldest first. Only a step consumes an item.
    async fn inbox(&self) -> Result<Vec<InboxItem>, Halt>;

    /// Records `steps`, and returns once they are in the journal.
    async fn commit(&self, steps: Vec<Step>) -> Result<(), Halt>;

    /// Commits `steps`, and reserves the budget for one attempt at a request.
    async fn reserve(&self, steps: Vec<Step>, claim: Claim) -> Result<Grant, Halt>;

    /// Records `steps`, which end in an answer, and waits while anything holds the task open, such
    /// as a result that is still due. Returns `true` if the inbox then has something new to read.
    async fn linger(&self, steps: Vec<Step>) -> Result<bool, Halt>;

    /// Tells hosts of something that is not recorded, such as streamed text.
    fn publish(&self, event: EventKind);

    /// Records a fact for whoever reviews the session. Nobody waits for the write.
    #[doc(hidden)]
    fn note(&self, note: Note);

    /// Tells the registry whether the agent is waiting for the user. No budget counts that time.
    fn set_asking(&self, is_asking: bool);

    /// The operations on the agent's children and jobs.
    fn control(&self) -> Arc<dyn Control>;

    /// Like [`Link::control`], but for the call at `position` in the last reply. The operations
    /// make at most one change. A repeat, even in a later run, gets the first reply again.
    fn control_once(&self, position: usize) -> Arc<dyn Control>;
}

/// Why an agent may not go on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Halt {
    /// The session's budget is used up.
    #[error("{0}")]
    Budget(String),
    /// The agent's history could not be read.
    #[error("{0}")]
    Journal(String),
    /// The registry has shut down, or has given up on this attempt.
    #[error("the runtime has shut down")]
    Closed,
}

/// One recorded change to an agent's conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Step {
    /// The agent received a message.
    Heard {
        /// The message.
        text: Arc<str>,
        /// The inbox items that the message holds.
        consumed: Vec<InboxId>,
    },
    /// The user's last message came with these pictures.
    #[doc(hidden)]
    Shown(Arc<[Image]>),
    /// The model replied.
    Replied(Arc<Reply>),
    /// A call of the last reply may take effect from here on.
    Calling {
        /// The call's position in that reply, from 0.
        position: usize,
    },
    /// A call returned. It is the first call of the last reply that had no result yet.
    Returned {
        /// The result.
        result: Arc<ToolResult>,
        /// The inbox items that the result holds.
        consumed: Vec<InboxId>,
    },
    /// The provider refused an image or reasoning, so the messages so far go on without any.
    Stripped,
    /// The provider refused earlier reasoning, so the messages so far go on without any.
    #[doc(hidden)]
    ReasoningDropped,
    /// The agents that use a model go on with a fallback, or return from one.
    #[doc(hidden)]
    Switched(ModelSwitch),
    /// An attempt at a request used this amount, which no reply records.
    Spent(#[serde(serialize_with = "crate::stored::usage")] Usage),
    /// The agent's answer has passed, and only the merge of its work is left.
    Passed {
        /// How the task ends if the merge succeeds.
        status: Status,
        /// The answer.
        answer: String,
    },
    /// The agent's answer was not accepted, and the next message says why.
    #[doc(hidden)]
    SentBack(Setback),
    /// The agent's work is about to join its map's merge queue. Only the queue knows whether it
    /// did.
    #[doc(hidden)]
    Landing {
        /// How the task ends if the work landed.
        status: Status,
        /// The answer.
        answer: String,
    },
    /// A summary replaces the agent's older messages.
    Compacted {
        /// The message that the conversation now begins with.
        summary: Arc<str>,
        /// How many of the latest messages follow the summary.
        kept: usize,
        /// The estimated size of a request before the compaction.
        tokens_before: u64,
        /// The estimated size of a request after the compaction.
        tokens_after: u64,
    },
}

impl Step {
    /// What the step adds to the conversation.
    pub fn message(&self) -> Option<Message> {
        match self {
            Self::Heard { text, .. } => Some(Message::User(text.clone())),
            Self::Shown(images) => Some(Message::Images(images.clone())),
            Self::Replied(reply) => Some(Message::Assistant(reply.clone())),
            Self::Calling { .. }
            | Self::Passed { .. }
            | Self::SentBack(_)
            | Self::Landing { .. }
            | Self::Stripped
            | Self::ReasoningDropped
            | Self::Switched(_)
            | Self::Spent(_)
            | Self::Compacted { .. } => None,
            Self::Returned { result, .. } => Some(Message::Tool(result.clone())),
        }
    }

    /// The inbox items that the step puts into the conversation.
    pub fn consumed(&self) -> &[InboxId] {
        match self {
            Self::Heard { consumed, .. } | Self::Returned { consumed, .. } => consumed,
            _ => &[],
        }
    }
}

/// A runner's account of how a task ended. The registry adds the figures.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ending {
    /// The kind of ending.
    pub status: Status,
    /// The answer. If there is none, the outcome holds the last thing that the agent said.
    pub answer: Option<String>,
    /// Why there is no answer.
    pub error: Option<String>,
    /// The kind of failure, if it is known. After an outage, the task could go on later.
    pub hitch: Option<Hitch>,
    /// The text for [`Outcome::changes`](crate::Outcome::changes).
    pub changes: Option<String>,
    /// The items that a map's final check took out of the merge queue.
    #[doc(hidden)]
    pub sent_back: Vec<SendBack>,
    /// Whether the outage is known to affect every agent, so that the session is suspended at once.
    #[doc(hidden)]
    pub suspends: bool,
    /// Whether the session's budget cut the task short, which is no fault of the agent's.
    #[doc(hidden)]
    pub is_for_budget: bool,
}

impl Ending {
    /// The agent answered.
    pub fn completed(answer: impl Into<String>) -> Self {
        Self {
            status: Status::Completed,
            answer: Some(answer.into()),
            error: None,
            hitch: None,
            changes: None,
            sent_back: Vec::new(),
            suspends: false,
            is_for_budget: false,
        }
    }

    /// The task ended as `status`, for this `cause`, with no answer.
    pub fn failed(status: Status, cause: impl ToString) -> Self {
        Self { status, answer: None, error: Some(cause.to_string()), ..Self::completed("") }
    }

    /// The provider's retries ran out, or it refused the key or the quota.
    pub fn outage(cause: impl ToString) -> Self {
        Self::hitched(Hitch::Outage, cause)
    }

    /// The task failed for this `cause`, which is of the kind `hitch`.
    pub fn hitched(hitch: Hitch, cause: impl ToString) -> Self {
        Self { hitch: Some(hitch), ..Self::failed(Status::Error, cause) }
    }

    /// The session's budget does not cover the rest of the task.
    #[doc(hidden)]
    pub fn out_of_budget(cause: impl ToString) -> Self {
        Self { is_for_budget: true, ..Self::failed(Status::Aborted, cause) }
    }

    /// Whether the task failed because the provider is down or refuses access.
    #[doc(hidden)]
    pub fn is_outage(&self) -> bool {
        self.hitch == Some(Hitch::Outage)
    }
}

impl From<Halt> for Ending {
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::Budget(_) => Self::out_of_budget(halt),
            Halt::Journal(_) | Halt::Closed => Self::failed(Status::Error, halt),
        }
    }
}
