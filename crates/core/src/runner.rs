use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{
    AgentId, AgentSpec, CancellationToken, Claim, Control, EventKind, FinalCheckTask, Grant, Hitch,
    InboxId, InboxItem, Message, ModelSwitch, Reply, SendBack, Setback, Status, ToolResult, Usage,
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

    /// Lets go of what was kept for the items of a map that has ended. Unless the map
    /// `is_complete`, a resume may go on with it.
    #[doc(hidden)]
    async fn end_map(&self, _map: AgentId, _spec: &AgentSpec, _is_complete: bool) {}

    /// Ends whatever any agent left running. It is the registry's last act.
    async fn shut_down(&self) {}
}

/// The agent to run, and how far its task has come.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Assignment {
    /// Its id.
    pub agent: AgentId,
    /// Its description.
    pub spec: Arc<AgentSpec>,
    /// The turns that this task has had already.
    pub turns: u32,
    /// The turns of the task before the agent is told to wrap up; 0 is unlimited.
    pub max_turns: u32,
    /// The turns that it gets after that.
    pub grace_turns: u32,
    /// The places of the calls in its last reply that have had their effect on the runtime.
    pub served: Vec<usize>,
    /// Whether the task is only to compact its conversation.
    pub only_compacts: bool,
    /// The map and its held items, if the agent is a map whose final check is due.
    #[doc(hidden)]
    pub final_check_of: Option<FinalCheckTask>,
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
            final_check_of: None,
        }
    }
}

/// A running agent's only way back to the registry.
///
/// Several methods take steps, so that a turn needs only two writes. Only the registry
/// implements it.
#[async_trait]
pub trait Link: crate::Sealed + Send + Sync {
    /// Every step that the agent recorded before this attempt, in all of its tasks.
    async fn history(&self) -> Result<Vec<Step>, Halt>;

    /// The end of that: the last compaction, the messages that it kept, and all after it. That is
    /// enough to rebuild the conversation.
    #[doc(hidden)]
    async fn recent_history(&self) -> Result<Vec<Step>, Halt>;

    /// The steps that its parent had recorded when it was spawned.
    async fn inherited(&self) -> Result<Vec<Step>, Halt>;

    /// All that waits in the agent's inbox, oldest first. Only a step consumes an item.
    async fn inbox(&self) -> Result<Vec<InboxItem>, Halt>;

    /// Records `steps`, and returns once they are in the journal.
    async fn commit(&self, steps: Vec<Step>) -> Result<(), Halt>;

    /// Commits `steps`, and reserves the budget for one attempt at a request.
    async fn reserve(&self, steps: Vec<Step>, claim: Claim) -> Result<Grant, Halt>;

    /// Records `steps`, which end in an answer, and waits while anything holds the task open.
    /// Gives `true` if there is then something new to read.
    async fn linger(&self, steps: Vec<Step>) -> Result<bool, Halt>;

    /// Tells hosts of something that is not recorded, such as streamed text.
    fn publish(&self, event: EventKind);

    /// Says whether the agent now waits for the user, whose time no budget counts.
    fn set_asking(&self, is_asking: bool);

    /// The operations on the agent's children and jobs.
    fn control(&self) -> Arc<dyn Control>;

    /// The same, for the call at `position` in its last reply. They make at most one change: a
    /// repeat, also in a later run, gets the first reply again.
    fn control_once(&self, position: usize) -> Arc<dyn Control>;
}

/// Why an agent may not go on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Halt {
    /// The session's budget is used up.
    #[error("{0}")]
    Budget(String),
    /// Its history could not be read.
    #[error("{0}")]
    Journal(String),
    /// The registry has shut down, or has given up on this attempt.
    #[error("the runtime has shut down")]
    Closed,
}

/// One recorded move in an agent's conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Step {
    /// It was told something.
    Heard {
        /// The message.
        text: Arc<str>,
        /// The inbox items that the message holds.
        consumed: Vec<InboxId>,
    },
    /// The model replied.
    Replied(Arc<Reply>),
    /// A call of the last reply may take effect from here on.
    Calling {
        /// The call's place in that reply, from 0.
        position: usize,
    },
    /// The first call of the last reply that had no result has one.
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
    /// An attempt at a request used this, beyond what any reply records.
    Spent(#[serde(serialize_with = "crate::stored::usage")] Usage),
    /// Its answer has passed, and only the merge of its work is left.
    Passed {
        /// How the task ends if that works.
        status: Status,
        /// The answer.
        answer: String,
    },
    /// Its answer was not accepted, and the next message tells it why.
    #[doc(hidden)]
    SentBack(Setback),
    /// Its work is about to join its map's merge queue. Only the queue knows whether it did.
    #[doc(hidden)]
    Landing {
        /// How the task ends if it did.
        status: Status,
        /// The answer.
        answer: String,
    },
    /// A summary takes the place of its older messages.
    Compacted {
        /// The message that the conversation now begins with.
        summary: Arc<str>,
        /// How many of the latest messages follow it.
        kept: usize,
        /// An estimate of its requests' size before.
        tokens_before: u64,
        /// And after.
        tokens_after: u64,
    },
}

impl Step {
    /// What the step adds to the conversation.
    pub fn message(&self) -> Option<Message> {
        match self {
            Self::Heard { text, .. } => Some(Message::User(text.clone())),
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
    /// The answer. With none, the outcome has the last thing that the agent said.
    pub answer: Option<String>,
    /// Why there is no answer.
    pub error: Option<String>,
    /// More on that. After an outage, the task could go on later.
    pub hitch: Option<Hitch>,
    /// For [`Outcome::changes`](crate::Outcome::changes).
    pub changes: Option<String>,
    /// The items that a map's final check took out of the merge queue.
    #[doc(hidden)]
    pub sent_back: Vec<SendBack>,
    /// Whether its outage is known to be everyone's, so that the session is suspended at once.
    #[doc(hidden)]
    pub suspends: bool,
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

    /// Whether the provider is down or shut.
    #[doc(hidden)]
    pub fn is_outage(&self) -> bool {
        self.hitch == Some(Hitch::Outage)
    }
}

impl From<Halt> for Ending {
    fn from(halt: Halt) -> Self {
        let status = if matches!(halt, Halt::Budget(_)) { Status::Aborted } else { Status::Error };
        Self::failed(status, halt)
    }
}
