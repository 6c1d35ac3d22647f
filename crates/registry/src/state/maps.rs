//! The maps' part of the state. A map is an agent whose task ends when its items have.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use posse_core::{
    AgentId, AgentKind, AgentSpec, Entry, Hitch, ItemOf, ItemStatus, Lane, MapItem, MapProgress,
    MapSpec, Outcome, Status, tags, text,
};

use super::workflows::Workflow;
use super::{Applied, State, Task};

pub(super) const NO_MAP: &str = "is about a map that does not exist";
const MOST_CAUSES: usize = 30;
pub(super) const BEGUN_BEFORE: &str =
    "Another agent began this and did not finish. Look at what is done before you change anything.";
const PASSED_BEFORE: &str = "Another agent has done this, and the user wants it done again. Whatever \
that agent changed and the user has kept is in your files.";
pub(super) const QUEUED: ItemStatus = ItemStatus::Agent(Status::Queued);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Map {
    pub spec: Arc<MapSpec>,
    /// The status and the latest agent of each item.
    pub(super) items: Vec<(ItemStatus, Option<AgentId>)>,
    /// The indexes of the items that wait for a slot.
    pub queue: VecDeque<u32>,
    pub running: BTreeSet<AgentId>,
    /// The agents of the items that wait for the final check.
    pub held: BTreeSet<AgentId>,
    /// The indexes of the items that failed because of an outage.
    pub cut_off: Vec<u32>,
    pub progress: MapProgress,
    /// Why the first few failed items failed, by index.
    causes: BTreeMap<u32, String>,
    /// What the user has said to the agents of the items that they retried, by index.
    advice: BTreeMap<u32, Arc<str>>,
    /// This is set if a script makes the items.
    pub workflow: Option<Box<Workflow>>,
}

impl Map {
    pub fn item(&self, index: usize) -> Option<MapItem> {
        let &(status, id) = self.items.get(index)?;
        let mut item = MapItem::new(index as u32, self.spec.items[index].clone(), status);
        item.id = id;
        if let Some(workflow) = &self.workflow {
            workflow.describe(&mut item);
        }
        Some(item)
    }

    /// The counts and the failures.
    pub fn summary(&self) -> String {
        let MapProgress { total, passed, failed, held, .. } = self.progress;
        let all = match self.workflow {
            Some(_) => text::counted(total, "agent"),
            None => format!("{total} items"),
        };
        let mut counts = format!("Of {all}, {passed} passed and {failed} failed");
        if held > 0 {
            counts += &format!(", {held} held for the final check");
        }
        if let left @ 1.. = total - passed - failed - held {
            counts += &format!(", {left} not done");
        }
        if self.progress.reused > 0 {
            counts += &format!("; {} reused from an earlier run", self.progress.reused);
        }
        let mut lines = vec![counts + "."];
        if let Some(branch) = self.spec.branch.as_ref().filter(|_| passed > 0) {
            lines.push(format!("What passed is on the branch {branch}."));
        }
        lines.extend(self.describe_dropped_merges());
        lines.extend(self.failed_items().take(MOST_CAUSES).map(|index| {
            let (status, _) = self.items[index as usize];
            let cause =
                self.causes.get(&index).map(|cause| format!(": {cause}")).unwrap_or_default();
            format!("{status} {}{cause}", text::one_line(&self.spec.items[index as usize], 200))
        }));
        if failed as usize > MOST_CAUSES {
            lines.push(format!("and {} more", failed as usize - MOST_CAUSES));
        }
        lines.join("\n")
    }

    /// Why an item was cut off by an outage, if any was.
    pub fn cause_of_cut_off(&self) -> Option<String> {
        let cause = self.causes.get(self.cut_off.first()?);
        Some(cause.map_or("the provider is down", String::as_str).to_owned())
    }

    /// Whether every item has passed or failed.
    pub fn is_complete(&self) -> bool {
        self.progress.passed + self.progress.failed == self.progress.total
    }

    /// Whether going on would find anything to do.
    pub fn has_work(&self, retries: bool) -> bool {
        !self.queue.is_empty()
            || !self.held.is_empty()
            || !self.cut_off.is_empty()
            || (retries && self.progress.failed > 0)
    }

    /// The indexes of the items that have failed.
    pub fn failed_items(&self) -> impl Iterator<Item = u32> {
        let failed =
            (0..).zip(&self.items).filter(|(_, (status, _))| !status.is_open() && !status.passed());
        failed.map(|(index, _)| index).filter(|&index| !self.is_dropped(index))
    }
}

impl State {
    /// The maps that have not ended.
    pub(crate) fn open_maps(&self) -> impl Iterator<Item = AgentId> {
        self.open_maps.iter().copied()
    }

    pub(super) fn add_map(&mut self, entry: &Entry, spec: &Arc<MapSpec>) -> Applied {
        self.agent_mut(entry.agent)?.kind = AgentKind::Map;
        let mut progress = MapProgress::default();
        progress.total = spec.items.len() as u32;
        let map = Map {
            spec: spec.clone(),
            items: vec![(QUEUED, None); spec.items.len()],
            queue: (0..progress.total).collect(),
            running: BTreeSet::new(),
            held: BTreeSet::new(),
            cut_off: Vec::new(),
            progress,
            causes: BTreeMap::new(),
            advice: BTreeMap::new(),
            workflow: None,
        };
        self.maps.insert(entry.agent, map);
        self.resume_map(entry, false)
    }

    pub(super) fn resume_map(
        &mut self,
        &Entry { seq, at_ms, agent: id, .. }: &Entry,
        retries: bool,
    ) -> Applied {
        let map = self.maps.get_mut(&id).ok_or(NO_MAP)?;
        let mut again = std::mem::take(&mut map.cut_off);
        if retries {
            again = map.failed_items().collect();
        }
        // They go last, or an item that no provider can take would keep the others waiting.
        for index in again {
            map.items[index as usize].0 = QUEUED;
            map.causes.remove(&index);
            map.progress.failed -= 1;
            map.queue.push_back(index);
        }
        map.recount_calls();
        if self.open_maps.insert(id) {
            let mut task = Task::new(seq, None, Lane::Background);
            // This marks the map as running. No runner is launched for it until a final check.
            task.attempt = Some(seq);
            task.started_ms = Some(at_ms);
            let agent = self.agent_mut(id)?;
            agent.tasks.push_back(task);
            if let Some(parent) = agent.parent {
                self.agent_mut(parent)?.open_children.insert(id);
            }
        }
        Ok(())
    }

    pub(super) fn retry_item(
        &mut self,
        id: AgentId,
        index: u32,
        advice: Option<&Arc<str>>,
    ) -> Applied {
        let map = self.maps.get_mut(&id).filter(|map| map.workflow.is_none()).ok_or(NO_MAP)?;
        let (status, _) = map.items.get_mut(index as usize).ok_or("retries no item")?;
        match *status {
            QUEUED => map.queue.retain(|queued| *queued != index),
            status if status.is_open() => return Err("retries an item that is under way"),
            status if status.passed() => map.progress.passed -= 1,
            _ => map.progress.failed -= 1,
        }
        *status = QUEUED;
        map.causes.remove(&index);
        map.cut_off.retain(|cut_off| *cut_off != index);
        map.queue.push_front(index);
        match advice {
            Some(advice) => map.advice.insert(index, advice.clone()),
            None => map.advice.remove(&index),
        };
        Ok(())
    }

    pub(super) fn begin_item(
        &mut self,
        &Entry { seq, agent: id, .. }: &Entry,
        map_id: AgentId,
    ) -> Applied {
        let map = self.maps.get(&map_id).ok_or(NO_MAP)?;
        let mut item = map
            .queue
            .front()
            .and_then(|&index| ItemOf::new(map_id, &map.spec, index))
            .ok_or("begins no item")?;
        let index = item.index;
        let owner = self.agent(map_id);
        let (mut spec, mut task) = match self.agent_for_call(&mut item) {
            Some(agent_and_task) => agent_and_task,
            None => (AgentSpec::clone(&owner.spec), map.spec.task_for(&item.item)),
        };
        if let Some(previous) = map.items[index as usize].1 {
            item.replaces = self.agents_of_item(previous);
            item.round =
                item.replaces.iter().filter(|id| self.agent(**id).has_answered()).count() as u32;
            if item.round > 0 {
                task += &format!("\n\n{}", tags::notice(PASSED_BEFORE));
            } else if spec.worktree.is_none() {
                task += &format!("\n\n{}", tags::notice(BEGUN_BEFORE));
            }
        }
        if let Some(advice) = map.advice.get(&index) {
            task += &format!("\n\n{advice}");
        }
        spec.name = text::one_line(&item.item, 64);
        spec.item = Some(item.into());
        // What it inherits is the conversation as it was when the map began.
        self.create(id, owner.created, None, &spec.into())?;
        let map = self.maps.get_mut(&map_id).ok_or(NO_MAP)?;
        map.queue.pop_front();
        map.running.insert(id);
        map.items[index as usize] = (ItemStatus::Agent(Status::Running), Some(id));
        self.queue(id, Task::new(seq, Some(task.into()), Lane::Background))
    }

    pub(super) fn end_item(
        &mut self,
        id: AgentId,
        seq: u64,
        item: &ItemOf,
        outcome: &Outcome,
    ) -> Applied {
        let tokens = self.token_reading(seq);
        let owner = self.agent_mut(item.map)?;
        owner.add_item(outcome);
        let is_stopping = owner.task().is_some_and(|task| task.stopping.is_some());
        let map = self.maps.get_mut(&item.map).ok_or(NO_MAP)?;
        map.running.remove(&id);
        // The agent of a dropped call is stopped before it has a result. The call may be made again.
        if map.is_dropped(item.index) {
            return Ok(());
        }
        let mut status = ItemStatus::of(outcome);
        if status.passed() && map.spec.final_check.is_some() {
            // A held item is shown as running until the final check has passed.
            status = ItemStatus::Agent(Status::Running);
            map.held.insert(id);
            map.progress.held += 1;
        } else if status.passed() {
            map.progress.passed += 1;
        } else if is_stopping && matches!(outcome.status, Status::Stopped | Status::Aborted) {
            // That was no fault of the item's, so it is left for a resume.
            status = QUEUED;
            map.queue.push_front(item.index);
        } else {
            map.progress.failed += 1;
            if outcome.hitch == Some(Hitch::Outage) {
                map.cut_off.push(item.index);
            }
            map.causes.insert(item.index, brief(outcome.error.as_deref().unwrap_or_default()));
            if map.causes.len() > MOST_CAUSES {
                map.causes.pop_last();
            }
        }
        map.items[item.index as usize].0 = status;
        map.end_call(item.index, tokens);
        Ok(())
    }
}

/// The start and the end of a long `cause`, as a test runner sums up at the end of its output.
fn brief(cause: &str) -> String {
    const START_CHARS: usize = 60;
    const END_BYTES: usize = 200;
    let line = text::one_line(cause, usize::MAX);
    if line.len() <= START_CHARS + END_BYTES {
        return line;
    }
    let end = &line[line.ceil_char_boundary(line.len() - END_BYTES)..];
    format!("{} {end}", text::one_line(&line, START_CHARS))
}
