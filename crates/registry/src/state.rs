//! What the journal adds up to. Only [`State::apply`] changes it, live and in a replay alike.

mod agent;
mod held_items;
mod jobs;
mod maps;
mod overview;
mod questions;
mod review;
mod rewinds;
mod workflows;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use posse_core::stored::{QuestionId, Restore};
use posse_core::{
    AgentId, AgentInfo, AgentKind, AgentResult, AgentSpec, Budget, CallStatus, Ending, Entry,
    Image, InboxId, JobId, Lane, Limits, MapSpec, Notice, Outcome, Record, Status, Step, Usage,
};
use posse_scheduler::{Slots, Spent};
use serde_json::Value;

pub(crate) use agent::Agent;
use agent::{Task, images_of, used};
pub(crate) use jobs::Job;
pub use overview::TaskOverview;
pub use questions::OpenQuestion;
pub use review::ChangeSources;

/// Everything that the registry knows and has recorded. It holds no conversation.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    pub(crate) seq: u64,
    pub(crate) limits: Limits,
    pub(crate) budget: Budget,
    pub(crate) slots: Slots,
    pub(crate) spent: Spent,
    /// The budget that is set aside for each side request, and who is charged, by ticket.
    pub(crate) set_aside: BTreeMap<u64, (AgentId, Usage)>,
    setup: Arc<Value>,
    /// How the main agent's last task ended.
    pub(crate) answer: Option<Arc<Outcome>>,
    /// How many calls were refused since the main agent's latest task began.
    refused: u64,
    /// The agents that have failed since then.
    failed: BTreeSet<AgentId>,
    /// An agent's index is its [`AgentId::number`].
    pub(crate) agents: Vec<Agent>,
    pub(crate) names: BTreeMap<String, AgentId>,
    /// The monitors and schedules that have not ended.
    pub(crate) jobs: BTreeMap<JobId, Job>,
    jobs_made: u32,
    pub(crate) maps: BTreeMap<AgentId, maps::Map>,
    open_maps: BTreeSet<AgentId>,
    questions: BTreeMap<QuestionId, OpenQuestion>,
    /// The pictures of the message that the next entry brings.
    attached: Option<Arc<[Image]>>,
    restoring: Option<Arc<Restore>>,
}

/// A journal entry that does not follow from those before it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("entry {seq} of the journal {problem}")]
pub struct Inconsistent {
    seq: u64,
    problem: &'static str,
}

/// The error completes the sentence "entry N of the journal".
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
        self.spent.usage
    }

    /// What the main agent has used.
    #[doc(hidden)]
    pub fn main_usage(&self) -> Usage {
        self.agents.first().map(|main| main.usage).unwrap_or_default()
    }

    /// How many sub-agents have been made, and how many items have an agent.
    #[doc(hidden)]
    pub fn agents_started(&self) -> u64 {
        let sub_agents = self.agents.iter().filter(|agent| agent.kind == AgentKind::SubAgent);
        let items = self.maps.values().map(|map| map.progress.total as usize - map.queue.len());
        (sub_agents.count() + items.sum::<usize>()) as u64
    }

    /// Whether a model has replied in the session.
    #[doc(hidden)]
    pub fn has_had_reply(&self) -> bool {
        self.spent.turns > 0
    }

    /// The limits on sub-agents.
    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// The budget of the latest run.
    pub fn budget(&self) -> Budget {
        self.budget
    }

    /// What the host of the latest run gave to [`RegistryBuilder::setup`](crate::RegistryBuilder::setup).
    pub fn setup(&self) -> &Value {
        &self.setup
    }

    /// Whether the main agent has ever been given a task.
    #[doc(hidden)]
    pub fn has_had_main_task(&self) -> bool {
        self.agents.first().is_some_and(|main| main.task().is_some() || main.ended.is_some())
    }

    /// The main agent's description, once the session has begun.
    pub fn main_agent(&self) -> Option<&AgentSpec> {
        self.agents.first().map(|main| &*main.spec)
    }

    /// Every sub-agent and map, oldest first. The agents of a map's items are not among them.
    pub fn sub_agents(&self) -> impl Iterator<Item = AgentInfo> {
        self.listed().map(|agent| self.info(agent.id))
    }

    pub(crate) fn listed(&self) -> impl Iterator<Item = &Agent> {
        self.agents.iter().filter(|agent| agent.kind.is_listed())
    }

    pub(crate) fn info(&self, id: AgentId) -> AgentInfo {
        let mut info = self.agent(id).info();
        info.map = self.maps.get(&id).map(|map| map.progress);
        info.phases = self.workflow(id).map(|workflow| workflow.phases.clone());
        info
    }

    /// The descriptions of the map `id` and of its items' agents.
    #[doc(hidden)]
    pub fn map(&self, id: AgentId) -> Option<(&MapSpec, &AgentSpec)> {
        Some((&self.maps.get(&id)?.spec, &self.agent(id).spec))
    }

    /// The agents and maps that have a task, the main agent among them.
    pub fn unfinished(&self) -> impl Iterator<Item = AgentId> {
        let main = self.agents.first().filter(|main| main.task().is_some());
        main.map(|main| main.id).into_iter().chain(self.open_maps()).chain(self.slots.open())
    }

    /// How many calls were refused since the main agent's latest task began.
    #[doc(hidden)]
    pub fn refused_calls(&self) -> u64 {
        self.refused
    }

    /// The sub-agents that failed in that time. One that was stopped has not failed.
    #[doc(hidden)]
    pub fn failed_agents(&self) -> impl Iterator<Item = AgentId> {
        self.failed.iter().copied()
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
            Record::Opened(setup) => self.setup = setup.clone(),
            Record::Redefined(spec) => self.agent_mut(id)?.spec = spec.clone(),
            Record::Elapsed(total_ms) => self.spent.time_ms = *total_ms,
            Record::Reserved(usage) => self.agent_mut(id)?.reserved = Some(*usage),
            Record::SetAside { ticket, usage } => {
                self.set_aside.insert(*ticket, (id, *usage));
            }
            Record::Settled { ticket, usage } => {
                self.agent_mut(id)?.charge(*usage);
                self.set_aside.remove(ticket);
                self.spent.usage += *usage;
            }
            Record::Served { position, receipt } => {
                let agent = self.agent_mut(id)?;
                if agent.open_reply.is_some() {
                    agent.receipts.insert(*position, receipt.clone());
                }
            }
            Record::LimitsSet(limits) => self.limits = *limits,
            Record::BudgetSet(budget) => self.budget = *budget,
            Record::Created { parent, spec } => self.create(id, seq, *parent, spec)?,
            Record::Attached(images) => self.attached = Some(images.clone()),
            Record::Queued { task, lane } => {
                let mut task = Task::new(seq, task.clone(), *lane);
                task.images = self.attached.take();
                self.queue(id, task)?;
            }
            Record::CompactionQueued => {
                let mut task = Task::new(seq, None, Lane::Foreground);
                task.only_compacts = true;
                self.queue(id, task)?;
            }
            Record::Started => self.start_attempt(id, seq, at_ms)?,
            Record::Steered(message) => {
                let images = self.attached.take();
                self.agent_mut(id)?.add_message(seq, message.clone(), images);
            }
            Record::Stepped(step) => self.take_step(id, step)?,
            Record::Stopping { status, cause } => {
                // Only a stop of its schedule withdraws a fire.
                for task in self.agent_mut(id)?.tasks.iter_mut().filter(|t| t.fire.is_none()) {
                    task.stopping.get_or_insert_with(|| Ending::failed(*status, cause));
                }
            }
            Record::Mapped(spec) => self.add_map(entry, spec)?,
            Record::MapResumed { retries } => self.resume_map(entry, *retries)?,
            Record::ItemBegun(map) => self.begin_item(entry, *map)?,
            Record::ChecksChanged { check, final_check } => {
                self.change_checks(id, check.as_ref(), final_check.as_ref())?
            }
            Record::ItemSentBack(failure) => self.send_item_back(entry, failure.as_ref())?,
            Record::Workflow(change) => self.change_workflow(entry, change)?,
            Record::ItemsReleased => self.release_items(id)?,
            Record::Ended(outcome) => self.end(id, seq, outcome)?,
            Record::Noted(note) => self.agent_mut(id)?.follow_note(note),
            Record::ItemRetried { index, advice } => {
                self.retry_item(id, *index, advice.as_ref())?
            }
            Record::Rewound(rewind) => self.rewind(seq, rewind)?,
            Record::Restoring(restore) => self.restoring = Some(restore.clone()),
            Record::Restored(notice) => self.end_restore(seq, notice.as_ref())?,
            Record::Asked(question) => self.open_question(entry, question)?,
            Record::Answered { question, .. } => self.close_question(*question)?,
            Record::JobStarted { .. }
            | Record::JobOutput { .. }
            | Record::JobDue { .. }
            | Record::JobSpawned(_)
            | Record::JobEnded { .. } => self.change_job(entry)?,
            _ => return Err("is of an unknown kind"),
        }
        Ok(())
    }

    fn start_attempt(&mut self, id: AgentId, seq: u64, at_ms: u64) -> Applied {
        let task = self.agent_mut(id)?.tasks.front_mut().ok_or("starts no task")?;
        let is_first = task.attempt.replace(seq).is_none();
        task.started_ms.get_or_insert(at_ms);
        if is_first && self.kind(id) == AgentKind::Main {
            self.refused = 0;
            self.failed.clear();
        }
        self.slots.admit(id);
        Ok(())
    }

    fn take_step(&mut self, id: AgentId, step: &Step) -> Applied {
        self.agent_mut(id)?.step(step)?;
        self.spent.usage += used(step).unwrap_or_default();
        match step {
            Step::Replied(_) => self.spent.turns += 1,
            Step::Returned { result, .. } if result.status == CallStatus::Refused => {
                self.refused += 1
            }
            _ => {}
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
        let kind = AgentKind::at_creation(id, spec);
        // Items are named after their text, which need not be unique.
        if kind.map().is_none() {
            self.names.insert(spec.name.clone(), id);
        }
        self.agents.push(Agent {
            id,
            kind,
            created: seq,
            spec: spec.clone(),
            parent,
            tasks: VecDeque::new(),
            inbox: BTreeMap::new(),
            open_children: BTreeSet::new(),
            ended: None,
            follow_ups: BTreeMap::new(),
            has_history: false,
            coverage: Default::default(),
            waiting_attempt: None,
            placement: None,
            has_queued_changes: false,
            check_was_replaced: false,
            open_reply: None,
            receipts: BTreeMap::new(),
            reserved: None,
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

    /// Moves the text of the agent's first task into its inbox, and puts the agent in line for a slot.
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
        let lane = task.lane;
        if let Some(text) = task.text.take().or(fire) {
            let queued_at = task.id;
            let images = task.images.take();
            agent.add_message(queued_at, text, images);
        }
        let parent = agent.parent;
        if agent.kind.takes_slot() {
            self.slots.enqueue(id, lane);
        }
        if let Some(parent) = parent {
            self.agent_mut(parent)?.open_children.insert(id);
        }
        Ok(())
    }

    fn end(&mut self, id: AgentId, seq: u64, outcome: &Arc<Outcome>) -> Applied {
        let agent = self.agent_mut(id)?;
        let task = agent.tasks.pop_front().ok_or("ends no task")?;
        // Orders that were called off must not come back with the next task. What a user typed to
        // steer the main agent is kept.
        if task.stopping.is_some() {
            let keeps_steering = agent.kind == AgentKind::Main;
            agent.inbox.retain(|item, notice| match notice {
                Notice::Message(_) => keeps_steering && item.0 != task.id,
                Notice::Images(_) => *item != images_of(task.id),
                _ => true,
            });
        }
        if agent.ended.is_some() && agent.kind.is_listed() {
            agent.follow_ups.insert(seq, task.id);
        }
        agent.ended = Some((seq, outcome.status));
        if let Some(parent) = agent.parent {
            let result = Arc::new(AgentResult::new(agent.label(), outcome));
            let parent = self.agent_mut(parent)?;
            if !task.is_forgotten {
                parent.inbox.insert(InboxId(seq), Notice::Result(result));
            }
            parent.open_children.remove(&id);
        }
        if let Some(item) = &self.agent(id).spec.clone().item {
            self.end_item(id, seq, item, outcome)?;
        }
        self.open_maps.remove(&id);
        match self.kind(id) {
            AgentKind::Main if task.only_compacts => {}
            AgentKind::Main => self.answer = Some(outcome.clone()),
            AgentKind::SubAgent | AgentKind::Map | AgentKind::Workflow | AgentKind::Item { .. } => {
                if matches!(outcome.status, Status::Aborted | Status::Error) {
                    self.failed.insert(id);
                }
            }
        }
        self.slots.remove(id);
        self.open_next_task(id)
    }
}
