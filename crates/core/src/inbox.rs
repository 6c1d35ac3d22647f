use std::sync::Arc;

use crate::{AgentLabel, Batch, Image, InboxId, JobEnding, JobLabel, Outcome, Status, text};

/// Something that waits for an agent to read it.
#[derive(Clone, Debug, PartialEq)]
pub struct InboxItem {
    /// Names the item in the write that consumes it.
    pub id: InboxId,
    /// The item's content.
    pub notice: Notice,
}

/// The content of an [`InboxItem`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Notice {
    /// A task, or steering, from the agent's parent or the user.
    Message(Arc<str>),
    /// The pictures of a message from the user.
    #[doc(hidden)]
    Images(Arc<[Image]>),
    /// One of the agent's children ended a task.
    Result(Arc<AgentResult>),
    /// One of the agent's monitors printed these lines.
    Output(Arc<JobLabel>, Arc<Batch>),
    /// One of the agent's jobs ended.
    JobEnded(Arc<JobLabel>, Arc<JobEnding>),
}

impl Notice {
    /// Whether the notice comes from a job.
    #[doc(hidden)]
    pub fn is_from_job(&self) -> bool {
        matches!(self, Self::Output(..) | Self::JobEnded(..))
    }
}

/// The part of a child's outcome that its parent gets without asking.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct AgentResult {
    /// The child.
    pub agent: AgentLabel,
    /// The kind of ending.
    pub status: Status,
    /// The start of the answer: at most [`AgentResult::MAX_BODY`] bytes.
    pub body: String,
    /// The length of the whole answer in bytes.
    pub full_length: usize,
    /// Why there is no answer.
    pub error: Option<String>,
    /// The task's model replies.
    pub turns: u32,
    /// The task's input and output tokens.
    pub tokens: u64,
    /// What the child changed in its worktree.
    pub changes: Option<String>,
}

impl AgentResult {
    /// The longest body. The rest stays in the journal, so waiting results need little memory.
    pub const MAX_BODY: usize = 32_000;

    /// The part of `outcome` that is delivered.
    pub fn new(agent: AgentLabel, outcome: &Outcome) -> Self {
        Self {
            agent,
            status: outcome.status,
            body: text::head(&outcome.result, Self::MAX_BODY).to_owned(),
            full_length: outcome.result.len(),
            error: outcome.error.clone(),
            turns: outcome.turns,
            tokens: outcome.usage.tokens(),
            changes: outcome.changes.clone(),
        }
    }
}
