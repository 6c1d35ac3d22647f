//! One agent's part of the state.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use posse_core::{
    AgentId, AgentInfo, AgentKind, AgentLabel, AgentSpec, Ending, Image, InboxId, JobId, Lane,
    Notice, Outcome, Receipt, Reply, Status, Step, Usage,
};

use super::Applied;
use super::review::ChangeCoverage;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Agent {
    pub id: AgentId,
    pub kind: AgentKind,
    /// The `seq` at which it was made.
    pub created: u64,
    pub spec: Arc<AgentSpec>,
    /// The agent that gets its results, or `None` if the host does.
    pub parent: Option<AgentId>,
    /// The first task is queued or running, and the others follow it.
    pub tasks: VecDeque<Task>,
    pub inbox: BTreeMap<InboxId, Notice>,
    /// Its sub-agents and maps that have a task. They keep its own task from ending.
    pub open_children: BTreeSet<AgentId>,
    /// The `seq` and status of its last ending.
    pub ended: Option<(u64, Status)>,
    /// A sub-agent's or a map's tasks that have ended, after its first: for the `seq` of each ending,
    /// the `seq` at which that task was queued.
    pub follow_ups: BTreeMap<u64, u64>,
    /// Whether it has recorded a step. If not, an attempt need not read the journal.
    pub has_history: bool,
    pub coverage: ChangeCoverage,
    /// The attempt that has begun to wait for its provider, and has not been heard of since.
    pub waiting_attempt: Option<u64>,
    /// The latest attempt that was placed on a worker, and that worker's name.
    pub placement: Option<(u64, Arc<str>)>,
    /// Whether it has handed changes to its map's merge queue.
    pub has_queued_changes: bool,
    /// Whether its map was given another check while its item was at work or held.
    pub check_was_replaced: bool,
    pub open_reply: Option<OpenReply>,
    /// The effects that the calls of that reply have had, by their places.
    pub receipts: BTreeMap<usize, Receipt>,
    /// What is set aside for its request that is under way.
    pub reserved: Option<Usage>,
    pub turns: u32,
    pub usage: Usage,
}

/// An agent's last reply, while any of its calls lacks a result.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OpenReply {
    pub reply: Arc<Reply>,
    /// How many of the calls have their result.
    returned: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Task {
    /// The `seq` at which it was queued.
    pub id: u64,
    /// The text moves to the inbox when the task comes first.
    pub text: Option<Arc<str>>,
    pub images: Option<Arc<[Image]>>,
    pub lane: Lane,
    /// The schedule whose coming due, or *fire*, this task is. The text is made when the task comes
    /// first, as later fires merge into it until then.
    pub fire: Option<JobId>,
    /// The `seq` at which its latest attempt started.
    pub attempt: Option<u64>,
    pub started_ms: Option<u64>,
    /// How the task ends if it has been told to stop, unless its answer comes first.
    pub stopping: Option<Ending>,
    pub only_compacts: bool,
    /// Whether the parent has gone back to before it gave this task, and so gets no result.
    pub is_forgotten: bool,
    pub turns: u32,
    pub(super) tool_uses: u32,
    pub(super) usage: Usage,
    /// The start of the text, which screens show after the text has moved on.
    pub(super) description: Box<str>,
    /// How many tokens the latest request and its reply had.
    pub(super) context_tokens: u64,
    /// The last reply that had text. It is the result of a task that ends with no answer.
    last_words: Option<Arc<Reply>>,
}

impl Agent {
    pub fn task(&self) -> Option<&Task> {
        self.tasks.front()
    }

    pub fn is_running(&self) -> bool {
        self.task().is_some_and(|task| task.attempt.is_some())
    }

    /// Whether its last task ended with an answer.
    pub fn has_answered(&self) -> bool {
        self.ended.is_some_and(|(_, status)| status.answered())
    }

    pub fn label(&self) -> AgentLabel {
        AgentLabel::new(self.id, &self.spec)
    }

    pub fn info(&self) -> AgentInfo {
        let status = match self.task() {
            Some(_) if self.is_running() => Status::Running,
            Some(_) => Status::Queued,
            None => self.ended.map_or(Status::Completed, |(_, status)| status),
        };
        let mut info = AgentInfo::new(self.id, &self.spec, status);
        info.turns = self.turns;
        info.usage = self.usage;
        info
    }

    /// Puts the message of the entry `seq` into the inbox.
    pub fn add_message(&mut self, seq: u64, text: Arc<str>, images: Option<Arc<[Image]>>) {
        self.inbox.insert(InboxId(seq), Notice::Message(text));
        if let Some(images) = images {
            self.inbox.insert(images_of(seq), Notice::Images(images));
        }
    }

    pub fn charge(&mut self, usage: Usage) {
        self.usage += usage;
        if let Some(task) = self.tasks.front_mut() {
            task.usage += usage;
        }
    }

    /// A map's figures are the sums of its items' figures.
    pub fn add_item(&mut self, outcome: &Outcome) {
        self.charge(outcome.usage);
        self.turns += outcome.turns;
        if let Some(task) = self.tasks.front_mut() {
            task.turns += outcome.turns;
            task.tool_uses += outcome.tool_uses;
        }
    }

    /// Refuses a step that would leave a call without exactly one result.
    pub fn step(&mut self, step: &Step) -> Applied {
        let task = self.tasks.front_mut().ok_or("is a step outside any task")?;
        if !step.consumed().iter().all(|item| self.inbox.contains_key(item)) {
            return Err("consumes an item that is not in the inbox");
        }
        match (step, &mut self.open_reply) {
            (
                Step::Heard { .. } | Step::Stripped | Step::Compacted { .. } | Step::Passed { .. },
                None,
            )
            | (Step::SentBack(_) | Step::ReasoningDropped | Step::Shown(_), None)
            | (Step::Spent(_) | Step::Switched(_), _) => {}
            (Step::Landing { .. }, None) => self.has_queued_changes = true,
            (Step::Replied(reply), None) => {
                task.turns += 1;
                task.context_tokens = reply.usage.tokens();
                self.turns += 1;
                if !reply.text.trim().is_empty() {
                    task.last_words = Some(reply.clone());
                }
                if !reply.calls.is_empty() {
                    self.open_reply = Some(OpenReply { reply: reply.clone(), returned: 0 });
                }
            }
            (Step::Calling { position }, Some(open)) if *position < open.reply.calls.len() => {}
            (Step::Returned { result, .. }, Some(open)) => {
                self.coverage.follow_result(result);
                task.tool_uses += 1;
                open.returned += 1;
                if open.returned == open.reply.calls.len() {
                    self.open_reply = None;
                    self.receipts = BTreeMap::new();
                }
            }
            _ => return Err("does not pair each call with one result"),
        }
        if let Some(usage) = used(step) {
            self.charge(usage);
            self.reserved = None;
        }
        self.has_history = true;
        for item in step.consumed() {
            self.inbox.remove(item);
        }
        Ok(())
    }
}

/// The inbox item of a message's pictures, which are the entry before the message.
pub(super) fn images_of(message: u64) -> InboxId {
    InboxId(message - 1)
}

/// What an attempt at a request used, if `step` settles one.
pub(super) fn used(step: &Step) -> Option<Usage> {
    match step {
        Step::Replied(reply) => Some(reply.usage),
        Step::Spent(usage) => Some(*usage),
        _ => None,
    }
}

impl Task {
    pub fn new(id: u64, text: Option<Arc<str>>, lane: Lane) -> Self {
        Self {
            id,
            description: posse_core::text::head(text.as_deref().unwrap_or_default(), 400).into(),
            context_tokens: 0,
            text,
            images: None,
            lane,
            fire: None,
            attempt: None,
            started_ms: None,
            stopping: None,
            only_compacts: false,
            is_forgotten: false,
            turns: 0,
            tool_uses: 0,
            usage: Usage::default(),
            last_words: None,
        }
    }

    pub fn fire(id: u64, job: JobId, lane: Lane) -> Self {
        Self { fire: Some(job), ..Self::new(id, None, lane) }
    }

    pub fn outcome(&self, ending: Ending, now_ms: u64) -> Outcome {
        let last_words = || self.last_words.as_ref().map(|reply| reply.text.clone());
        let result = ending.answer.or_else(last_words).unwrap_or_default();
        let mut outcome = Outcome::new(ending.status, result);
        outcome.error = ending.error;
        outcome.changes = ending.changes;
        outcome.hitch = ending.hitch;
        outcome.turns = self.turns;
        outcome.tool_uses = self.tool_uses;
        outcome.duration_ms = self.started_ms.map_or(0, |started| now_ms.saturating_sub(started));
        outcome.usage = self.usage;
        outcome
    }
}
