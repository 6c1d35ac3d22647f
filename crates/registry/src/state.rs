//! What the journal adds up to. Only [`State::apply`] changes it, live and in a replay alike.

mod jobs;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use posse_core::{
    AgentId, AgentInfo, AgentLabel, AgentResult, AgentSpec, Budget, Ending, Entry, ItemId, JobId,
    Lane, Limits, Notice, Outcome, Record, Reply, Status, Step, Usage,
};
use posse_scheduler::Slots;

pub(crate) use jobs::Job;

/// Everything that the registry knows and has recorded. It holds no conversation.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    pub(crate) seq: u64,
    pub(crate) limits: Limits,
    pub(crate) budget: Budget,
    pub(crate) slots: Slots,
    pub(crate) turns: u64,
    pub(crate) usage: Usage,
    /// Indexed by [`AgentId::number`].
    pub(crate) agents: Vec<Agent>,
    pub(crate) names: BTreeMap<String, AgentId>,
    /// Those that run.
    pub(crate) jobs: BTreeMap<JobId, Job>,
    jobs_made: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Agent {
    pub id: AgentId,
    /// The `seq` at which it was made.
    pub created: u64,
    pub spec: Arc<AgentSpec>,
    pub parent: Option<AgentId>,
    /// The first is queued or running, and the others follow it.
    pub tasks: VecDeque<Task>,
    pub inbox: BTreeMap<ItemId, Notice>,
    pub open_children: BTreeSet<AgentId>,
    /// The `seq` and status of its last ending.
    pub ended: Option<(u64, Status)>,
    pub has_history: bool,
    /// The last reply, while any of its calls lacks a result, and how many have one.
    pub open_reply: Option<(Arc<Reply>, usize)>,
    pub turns: u32,
    pub usage: Usage,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Task {
    /// The `seq` at which it was queued.
    pub id: u64,
    /// Moves to the inbox when the task comes first.
    text: Option<Arc<str>>,
    lane: Lane,
    /// The schedule that gives it its text when it comes first.
    fire: Option<JobId>,
    /// The `seq` at which its latest attempt started.
    pub attempt: Option<u64>,
    started_ms: Option<u64>,
    pub stopping: Option<Ending>,
    pub turns: u32,
    tool_uses: u32,
    usage: Usage,
    last_words: Option<Arc<Reply>>,
}

/// A journal entry that does not follow from those before it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("entry {seq} of the journal {problem}")]
pub struct Inconsistent {
    seq: u64,
    problem: &'static str,
}

type Applied = Result<(), &'static str>;

impl State {
    /// Rebuilds the state from a whole journal.
    pub fn replay<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Result<Self, Inconsistent> {
        let mut state = Self::default();
        entries.into_iter().try_for_each(|entry| state.apply(entry))?;
        Ok(state)
    }

    /// The number of the last entry that it has taken in.
    pub fn seq(&self) -> u64 {
        self.seq
    }

    /// What all agents have used.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// Takes in the next entry. One that is refused changes nothing.
    pub fn apply(&mut self, entry: &Entry) -> Result<(), Inconsistent> {
        self.change(entry).map_err(|problem| Inconsistent { seq: entry.seq, problem })?;
        self.seq = entry.seq;
        Ok(())
    }

    pub(crate) fn agent(&self, id: AgentId) -> &Agent {
        &self.agents[id.number() as usize]
    }

    fn agent_mut(&mut self, id: AgentId) -> Result<&mut Agent, &'static str> {
        self.agents.get_mut(id.number() as usize).ok_or("is about an agent that does not exist")
    }

    fn change(&mut self, entry: &Entry) -> Applied {
        let &Entry { seq, at_ms, agent: id, ref record } = entry;
        if seq != self.seq + 1 {
            return Err("is out of order");
        }
        match record {
            Record::LimitsSet(limits) => self.limits = *limits,
            Record::BudgetSet(budget) => self.budget = *budget,
            Record::Created { parent, spec } => self.create(id, seq, *parent, spec)?,
            Record::Queued { task, lane } => self.queue(id, Task::new(seq, task.clone(), *lane))?,
            Record::Started => {
                let task = self.agent_mut(id)?.tasks.front_mut().ok_or("starts no task")?;
                task.attempt = Some(seq);
                task.started_ms.get_or_insert(at_ms);
                self.slots.admit(id);
            }
            Record::Steered(message) => {
                self.agent_mut(id)?.inbox.insert(ItemId(seq), Notice::Message(message.clone()));
            }
            Record::Stepped(step) => {
                self.agent_mut(id)?.step(step)?;
                if let Step::Replied(reply) = step {
                    self.turns += 1;
                    self.usage += reply.usage;
                }
            }
            Record::Stopping { status, cause } => {
                // Only a stop of its schedule withdraws a fire.
                for task in self.agent_mut(id)?.tasks.iter_mut().filter(|t| t.fire.is_none()) {
                    task.stopping.get_or_insert_with(|| Ending::failed(*status, cause));
                }
            }
            Record::Ended(outcome) => self.end(id, seq, outcome)?,
            _ => self.change_job(entry)?,
        }
        Ok(())
    }

    fn create(
        &mut self,
        id: AgentId,
        seq: u64,
        parent: Option<AgentId>,
        spec: &Arc<AgentSpec>,
    ) -> Applied {
        if id.number() as usize != self.agents.len() || parent.is_some_and(|parent| parent >= id) {
            return Err("makes an agent out of order");
        }
        self.names.insert(spec.name.clone(), id);
        self.agents.push(Agent {
            id,
            created: seq,
            spec: spec.clone(),
            parent,
            tasks: VecDeque::new(),
            inbox: BTreeMap::new(),
            open_children: BTreeSet::new(),
            ended: None,
            has_history: false,
            open_reply: None,
            turns: 0,
            usage: Usage::default(),
        });
        Ok(())
    }

    fn queue(&mut self, id: AgentId, task: Task) -> Applied {
        let tasks = &mut self.agent_mut(id)?.tasks;
        tasks.push_back(task);
        if tasks.len() == 1 { self.open_next_task(id) } else { Ok(()) }
    }

    fn open_next_task(&mut self, id: AgentId) -> Applied {
        let fire = self.agent_mut(id)?.tasks.front_mut().and_then(|task| task.fire.take());
        let fire = fire.and_then(|job| self.take_fire(job));
        let agent = self.agent_mut(id)?;
        let Some(task) = agent.tasks.front_mut() else {
            // Thousands of finished agents should cost little.
            agent.tasks.shrink_to_fit();
            if agent.inbox.is_empty() {
                agent.inbox = BTreeMap::new();
            }
            return Ok(());
        };
        if let Some(text) = task.text.take().or(fire) {
            agent.inbox.insert(ItemId(task.id), Notice::Message(text));
        }
        let (lane, parent) = (task.lane, agent.parent);
        // The caps are on sub-agents: the main agent takes no slot.
        if id != AgentId::MAIN {
            self.slots.enqueue(id, lane);
        }
        if let Some(parent) = parent {
            self.agent_mut(parent)?.open_children.insert(id);
        }
        Ok(())
    }

    fn end(&mut self, id: AgentId, seq: u64, outcome: &Outcome) -> Applied {
        let agent = self.agent_mut(id)?;
        let task = agent.tasks.pop_front().ok_or("ends no task")?;
        // Orders that were called off must not come back with the next task. What a user typed to
        // steer the main agent is kept.
        if task.stopping.is_some() {
            let is_void = |item: &ItemId| id != AgentId::MAIN || item.0 == task.id;
            agent
                .inbox
                .retain(|item, notice| !(matches!(notice, Notice::Message(_)) && is_void(item)));
        }
        agent.ended = Some((seq, outcome.status));
        if let Some(parent) = agent.parent {
            let result = Arc::new(AgentResult::new(agent.label(), outcome));
            let parent = self.agent_mut(parent)?;
            parent.inbox.insert(ItemId(seq), Notice::Result(result));
            parent.open_children.remove(&id);
        }
        self.slots.remove(id);
        self.open_next_task(id)
    }
}

impl Agent {
    pub fn task(&self) -> Option<&Task> {
        self.tasks.front()
    }

    pub fn is_running(&self) -> bool {
        self.task().is_some_and(|task| task.attempt.is_some())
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

    fn step(&mut self, step: &Step) -> Applied {
        let task = self.tasks.front_mut().ok_or("is a step outside any task")?;
        if !step.consumed().iter().all(|item| self.inbox.contains_key(item)) {
            return Err("consumes an item that is not in the inbox");
        }
        match (step, &mut self.open_reply) {
            (Step::Heard { .. } | Step::Stripped, None) => {}
            (Step::Replied(reply), None) => {
                task.turns += 1;
                task.usage += reply.usage;
                self.turns += 1;
                self.usage += reply.usage;
                if !reply.text.trim().is_empty() {
                    task.last_words = Some(reply.clone());
                }
                self.open_reply = (!reply.calls.is_empty()).then(|| (reply.clone(), 0));
            }
            (Step::Calling { position }, Some((reply, _))) if *position < reply.calls.len() => {}
            (Step::Returned { .. }, Some((reply, returned))) => {
                task.tool_uses += 1;
                *returned += 1;
                if *returned == reply.calls.len() {
                    self.open_reply = None;
                }
            }
            _ => return Err("does not pair each call with one result"),
        }
        self.has_history = true;
        for item in step.consumed() {
            self.inbox.remove(item);
        }
        Ok(())
    }
}

impl Task {
    fn new(id: u64, text: Option<Arc<str>>, lane: Lane) -> Self {
        Self {
            id,
            text,
            lane,
            fire: None,
            attempt: None,
            started_ms: None,
            stopping: None,
            turns: 0,
            tool_uses: 0,
            usage: Usage::default(),
            last_words: None,
        }
    }

    fn fire(id: u64, job: JobId, lane: Lane) -> Self {
        Self { fire: Some(job), ..Self::new(id, None, lane) }
    }

    pub fn outcome(&self, ending: Ending, now_ms: u64) -> Outcome {
        let last_words = || self.last_words.as_ref().map(|reply| reply.text.clone());
        let result = ending.answer.or_else(last_words).unwrap_or_default();
        let mut outcome = Outcome::new(ending.status, result);
        outcome.error = ending.error;
        outcome.turns = self.turns;
        outcome.tool_uses = self.tool_uses;
        outcome.duration_ms = self.started_ms.map_or(0, |started| now_ms.saturating_sub(started));
        outcome.usage = self.usage;
        outcome
    }
}
