//! Checks each commit with a model of its own, which shares no code with the registry.

mod workflow;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use posse::{AgentId, Entry, JobId, JobKind, Limits, Reply, Status};
use posse_core::{Lane, Record, Step};

use workflow::{Finding, Workflow};

pub const HARD_CASES: [&str; 36] = [
    "a rate limit",
    "a six-hour outage",
    "a switch to a fallback",
    "a return from a fallback",
    "a map that ends well",
    "a stopped map",
    "a failed check",
    "an item that is tried again",
    "a crash",
    "a spent budget",
    "a charge in full",
    "a compaction",
    "a call that is served again",
    "a panic",
    "a stall",
    "a 429",
    "a full lane",
    "a stop that an answer overtook",
    "a stop in the queue",
    "a second attempt",
    "8 monitors",
    "50 jobs",
    "merged batches",
    "merged fires",
    "a scheduled sub-agent",
    "a workflow that ends well",
    "a stopped workflow",
    "a finished workflow that is run again",
    "an edit after a crash",
    "a dropped call",
    "the agent of a dropped call",
    "a dropped call that is made again",
    "a retried call",
    "a call that resumes an agent",
    "a call that an outage cut off",
    "a call that a budget cut off",
];

#[derive(Default)]
pub struct Audit {
    /// A panic in the registry's actor would be swallowed, so faults are kept for the end.
    pub faults: Vec<String>,
    pub seen: BTreeSet<&'static str>,
    /// No entry shows a suspension, during which agents do wait beside free slots.
    pub may_be_suspended: bool,
    /// Whether the session waits longer than any outage lasts.
    pub outlasts_outages: bool,
    has_been_served: bool,
    seq: u64,
    limits: Limits,
    agents: BTreeMap<AgentId, Agent>,
    waiting: Vec<(AgentId, Lane)>,
    running: Vec<(AgentId, Lane)>,
    /// With the next time of each.
    jobs: BTreeMap<JobId, (JobKind, Option<u64>)>,
    heard_marks: BTreeSet<String>,
    /// The marks that the main agent's monitors reported.
    owed_marks: BTreeSet<String>,
    recorded_commands: BTreeSet<String>,
    maps: BTreeMap<AgentId, Map>,
    /// Each of these is among the maps too.
    workflows: BTreeMap<AgentId, Workflow>,
}

#[derive(Default)]
struct Map {
    items: Vec<Arc<str>>,
    is_open: bool,
    /// Its agents that are at work, and the item of each once it has read that.
    running: BTreeMap<AgentId, Option<String>>,
    begun: BTreeSet<String>,
    passed: BTreeSet<String>,
    ended: usize,
}

#[derive(Default)]
struct Agent {
    parent: Option<AgentId>,
    tasks: VecDeque<Lane>,
    is_stopping: bool,
    reply: Option<Arc<Reply>>,
    served: Vec<usize>,
    /// Endings that its parent has not been told of.
    untold: i32,
}

fn marks(text: &str) -> impl Iterator<Item = String> {
    text.split('@').skip(1).step_by(2).map(String::from)
}

impl Audit {
    pub fn require(&mut self, holds: bool, fault: &str) {
        if !holds {
            self.faults.push(format!("at entry {}: {fault}", self.seq));
        }
    }

    fn note(&mut self, holds: bool, case: &'static str) {
        self.seen.extend(holds.then_some(case));
    }

    fn take(&mut self, finding: Finding) {
        match finding {
            Ok(case) => self.seen.extend(case),
            Err(fault) => self.require(false, fault),
        }
    }

    fn agent(&mut self, id: AgentId) -> &mut Agent {
        self.agents.entry(id).or_default()
    }

    pub fn commit(&mut self, entries: &[Entry]) {
        for entry in entries {
            self.seq += 1;
            self.require(entry.seq == self.seq, "an entry is out of order");
            match &entry.record {
                Record::LimitsSet(limits) => self.limits = *limits,
                Record::Served { position, .. } => {
                    let served = &mut self.agent(entry.agent).served;
                    let is_new = !served.contains(position);
                    served.push(*position);
                    self.require(is_new, "a call takes effect twice");
                }
                Record::Stepped(step) => self.step(entry.agent, step),
                record => {
                    self.job(entry, record);
                    let finding = self.workflow(entry.agent, record);
                    self.take(finding);
                    if entry.agent != AgentId::MAIN && !self.map(entry.agent, record) {
                        self.task(entry.agent, record);
                    }
                }
            }
        }
        for lane in [Lane::Background, Lane::Foreground] {
            let is_full = self.in_lane(lane) >= self.limits.max_concurrent;
            let waits = self.waiting.iter().any(|place| place.1 == lane);
            self.require(
                is_full || !waits || self.may_be_suspended,
                "an agent waits beside a free slot",
            );
            self.note(waits, "a full lane");
        }
    }

    fn in_lane(&self, lane: Lane) -> u32 {
        self.running.iter().filter(|place| place.1 == lane).count() as u32
    }

    /// Passes `record` to the workflow that it is about, if there is one.
    fn workflow(&mut self, id: AgentId, record: &Record) -> Finding {
        if let Record::Workflow(change) = record {
            if matches!(change, posse_core::stored::WorkflowChange::Begun(_)) {
                self.agent(id).is_stopping = false;
            }
            return self.workflows.entry(id).or_default().change(self.seq, change);
        }
        let owner = match record {
            Record::ItemBegun(map) => *map,
            _ => self.map_of(id).unwrap_or(id),
        };
        let Some(workflow) = self.workflows.get_mut(&owner) else { return Ok(None) };
        match record {
            Record::MapResumed { retries } => workflow.resume(*retries),
            Record::ItemBegun(_) => workflow.begin_agent(id),
            Record::Ended(outcome) if id == owner => workflow.end(outcome),
            Record::Ended(outcome) => {
                workflow.end_agent(id, self.seq, outcome, self.agents[&owner].is_stopping)
            }
            _ => Ok(None),
        }
    }

    /// The map or workflow for which the agent `id` is at work.
    fn map_of(&self, id: AgentId) -> Option<AgentId> {
        self.maps.iter().find(|(_, map)| map.running.contains_key(&id)).map(|(owner, _)| *owner)
    }

    /// Says whether `record` is about a map itself.
    fn map(&mut self, id: AgentId, record: &Record) -> bool {
        match record {
            Record::Mapped(spec) => {
                _ = self
                    .maps
                    .insert(id, Map { items: spec.items.clone(), is_open: true, ..Map::default() })
            }
            Record::MapResumed { .. } => self.maps.entry(id).or_default().is_open = true,
            // A script takes no slot.
            Record::Started if self.workflows.contains_key(&id) => return true,
            Record::ItemBegun(map) => {
                let is_wanted = self.maps.get(map).is_some_and(|map| map.is_open)
                    && !self.agent(*map).is_stopping;
                self.require(is_wanted, "an item begins after its map was stopped");
                self.maps.entry(*map).or_default().running.insert(id, None);
                self.agent(id).tasks.push_back(Lane::Background);
                self.waiting.push((id, Lane::Background));
            }
            Record::Ended(outcome) if self.maps.contains_key(&id) => {
                let map = self.maps.entry(id).or_default();
                let is_over = std::mem::take(&mut map.is_open) && map.running.is_empty();
                let is_whole = map.ended >= map.items.len() || !outcome.status.answered();
                let counts = format!("Of {} items, {} passed", map.items.len(), map.passed.len());
                self.require(is_over && is_whole, "a map ends twice, or before its items");
                if !self.workflows.contains_key(&id) {
                    self.require(outcome.result.starts_with(&counts), "a map miscounts");
                    self.note(outcome.status.answered(), "a map that ends well");
                    self.note(outcome.status == Status::Stopped, "a stopped map");
                }
                let agent = self.agent(id);
                (agent.is_stopping, agent.untold) =
                    (false, agent.untold + i32::from(agent.parent.is_some()));
                return true;
            }
            Record::Ended(outcome) => {
                for map in self.maps.values_mut() {
                    let Some(item) = map.running.remove(&id) else { continue };
                    map.passed.extend(item.filter(|_| outcome.status.answered()));
                    map.ended += 1;
                }
                self.note(outcome.hitch == Some(posse::Hitch::CheckFailed), "a failed check");
            }
            _ => {}
        }
        false
    }

    fn hear_item(&mut self, id: AgentId, text: &str) {
        let mut maps = self.maps.iter_mut();
        let Some((owner, map)) = maps.find(|(_, map)| map.running.get(&id) == Some(&None)) else {
            return;
        };
        if let Some(workflow) = self.workflows.get(owner) {
            map.running.insert(id, Some(text.to_owned()));
            return self.take(workflow.hear_task(id, text));
        }
        let item =
            map.items.iter().find(|item| text.starts_with(&***item)).map(ToString::to_string);
        let is_free = item.as_ref().is_some_and(|item| !map.passed.contains(item))
            && !map.running.values().any(|other| *other == item);
        let is_again = !map.begun.insert(item.clone().unwrap_or_default());
        map.running.insert(id, item);
        self.require(is_free, "an item is done twice, or is none of its map's");
        self.note(is_again, "an item that is tried again");
    }

    fn task(&mut self, id: AgentId, record: &Record) {
        let is_running = self.running.iter().any(|place| place.0 == id);
        match record {
            Record::Created { parent, .. } => self.agent(id).parent = *parent,
            Record::Queued { lane, .. } => self.queue(id, *lane),
            Record::JobSpawned(_) => self.queue(id, Lane::Background),
            Record::Started if is_running => self.note(!self.may_be_suspended, "a second attempt"),
            Record::Started => {
                let lane = self.agent(id).tasks.front().copied().unwrap_or(Lane::Background);
                let first = self.waiting.iter().find(|place| place.1 == lane);
                self.require(first == Some(&(id, lane)), "an agent jumps the queue");
                self.waiting.retain(|place| place.0 != id);
                self.running.push((id, lane));
                self.require(
                    self.in_lane(lane) <= self.limits.max_concurrent,
                    "maxConcurrent is passed",
                );
            }
            Record::Stopping { .. } => self.agent(id).is_stopping = true,
            Record::Ended(outcome) => {
                let agent = self.agent(id);
                let (had_task, was_stopping) =
                    (agent.tasks.pop_front().is_some(), agent.is_stopping);
                (agent.is_stopping, agent.untold) =
                    (false, agent.untold + i32::from(agent.parent.is_some()));
                let next = agent.tasks.front().map(|lane| (id, *lane));
                self.require(had_task, "a task ends twice");
                self.running.retain(|place| place.0 != id);
                self.waiting.retain(|place| place.0 != id);
                self.waiting.extend(next);
                let error = outcome.error.as_deref().unwrap_or_default();
                let is_patient = self.outlasts_outages && self.has_been_served;
                let blames_outage = error.contains(crate::provider::LONG_OUTAGE_WORDS);
                self.require(!(is_patient && blames_outage), "an agent fails for an outage");
                self.note(error.contains("panicked"), "a panic");
                self.note(error.contains("stalled"), "a stall");
                self.note(error.contains("budget"), "a spent budget");
                self.note(error.contains("429"), "a 429");
                self.note(!is_running, "a stop in the queue");
                self.note(
                    was_stopping && outcome.status == Status::Completed,
                    "a stop that an answer overtook",
                );
            }
            _ => {}
        }
    }

    fn queue(&mut self, id: AgentId, lane: Lane) {
        self.agent(id).tasks.push_back(lane);
        if self.agent(id).tasks.len() == 1 {
            self.waiting.push((id, lane));
            let open = (self.waiting.len() + self.running.len()) as u32;
            self.require(open <= self.limits.max_open, "maxOpen is passed");
        }
    }

    fn job(&mut self, entry: &Entry, record: &Record) {
        match record {
            Record::JobStarted { job, spec, due_ms, .. } => {
                let is_new = self.recorded_commands.insert(spec.text().to_owned());
                self.require(is_new, "a job is made twice");
                self.jobs.insert(*job, (spec.kind(), Some(*due_ms)));
                let monitors = self.jobs.values().filter(|job| job.0 == JobKind::Monitor).count();
                self.require(monitors <= 8 && self.jobs.len() <= 50, "a cap on jobs is passed");
                self.note(monitors == 8, "8 monitors");
                self.note(self.jobs.len() == 50, "50 jobs");
            }
            Record::JobOutput { batch, joins, .. } => {
                self.owed_marks
                    .extend(marks(&batch.to_string()).filter(|_| entry.agent == AgentId::MAIN));
                self.note(joins.is_some(), "merged batches");
            }
            Record::JobDue { job, count, next_ms } => {
                let due =
                    self.jobs.insert(*job, (JobKind::Schedule, *next_ms)).and_then(|job| job.1);
                let expected = due.map(|due| due + count * 60_000);
                self.require(
                    due.is_some() && next_ms.is_none_or(|next| Some(next) == expected),
                    "a time is lost or repeated",
                );
                self.note(*count > 1, "merged fires");
            }
            Record::JobSpawned(_) => self.note(true, "a scheduled sub-agent"),
            Record::JobEnded { job, .. } => {
                let ran = self.jobs.remove(job).is_some();
                self.require(ran, "a job ends twice");
            }
            _ => {}
        }
    }

    fn step(&mut self, id: AgentId, step: &Step) {
        match step {
            Step::Switched(switch) => {
                self.note(switch.error.is_some(), "a switch to a fallback");
                self.note(switch.to == "test/simulated", "a return from a fallback");
            }
            Step::Replied(reply) => {
                self.has_been_served |= reply.model == "test/simulated";
                (self.agent(id).reply, self.agent(id).served) = (Some(reply.clone()), Vec::new())
            }
            Step::Compacted { .. } => self.note(true, "a compaction"),
            Step::Spent(usage) => self.note(usage.input_tokens > 4000, "a charge in full"),
            Step::Calling { position } => {
                let was_served = self.agent(id).served.contains(position);
                self.note(was_served, "a call that is served again");
                let call =
                    self.agent(id).reply.as_ref().map(|reply| reply.calls[*position].clone());
                let arguments =
                    call.filter(|call| call.name == "bash").map(|call| call.arguments.to_value());
                self.recorded_commands
                    .extend(arguments.and_then(|call| Some(call["command"].as_str()?.into())));
            }
            Step::Heard { text, .. } => {
                self.hear_item(id, text);
                self.told(id, text);
            }
            Step::Returned { result, .. } => self.told(id, &result.output),
            _ => {}
        }
    }

    fn told(&mut self, id: AgentId, text: &str) {
        for mark in marks(text) {
            let is_new = self.heard_marks.insert(mark);
            self.require(is_new, "a message or a line is delivered twice");
        }
        for result in text.split("<agent_result id=\"").skip(1) {
            let child = self.agent(result.split('"').next().unwrap().parse().unwrap());
            child.untold -= 1;
            let is_due = child.untold >= 0 && child.parent == Some(id);
            self.require(is_due, "a result is delivered twice, or to a stranger");
        }
    }

    pub fn commands(&mut self, started: Vec<String>) {
        for line in started.into_iter().filter(|line| !line.starts_with(crate::world::CHECK)) {
            let was_recorded = self.recorded_commands.remove(&line);
            self.require(was_recorded, "a command ran twice, or unrecorded");
        }
    }

    pub fn at_rest(&mut self) {
        self.require(
            self.agents.values().all(|agent| agent.tasks.is_empty()),
            "a task never ended",
        );
        self.require(self.agents.values().all(|agent| agent.untold == 0), "a result never arrived");
        self.require(
            self.owed_marks.is_subset(&self.heard_marks),
            "a monitor's line never arrived",
        );
        self.require(self.maps.values().all(|map| !map.is_open), "a map never ended");
        self.require(self.jobs.is_empty(), "a job never ended");
    }
}
