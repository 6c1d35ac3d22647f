//! The workflows' part of the state. A workflow is a map whose items are the calls of its script.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use posse_core::stored::{RecordedCall, Script, WorkflowChange};
use posse_core::workflow::{CallTerms, PhaseProgress, ScriptTask, TokenReading};
use posse_core::{
    AgentId, AgentKind, AgentSpec, Check, Entry, ItemOf, ItemStatus, MapItem, MapProgress,
};

use super::maps::{Map, NO_MAP, QUEUED};
use super::{Applied, State};

const NO_WORKFLOW: &str = "is about a workflow that does not exist";
const NO_CALL: &str = "is about a call that does not exist";
/// A script may give each item a phase of its own. Only this many are counted apart.
const MAX_PHASES: usize = 40;
/// How many items may have landed unrecorded at a kill, which is as many as can run at once.
const MAX_UNRECORDED_LANDINGS: usize = 1024;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Workflow {
    pub script: Arc<Script>,
    /// The `seq` at which the script was last begun. Results from before that are reused.
    begun: u64,
    /// The budget when this script was first begun.
    first_tokens: TokenReading,
    pub descriptions: Vec<Arc<AgentSpec>>,
    /// A call's index is that of its item.
    pub calls: Vec<Call>,
    pub phases: Vec<PhaseProgress>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Call {
    recorded: RecordedCall,
    /// When the call got the result that the script is given. An outage is no such result.
    pub ended: Option<TokenReading>,
    pub is_dropped: bool,
}

impl Workflow {
    /// Whether any of its agents has a worktree.
    pub fn isolates(&self) -> bool {
        self.descriptions.iter().any(|spec| spec.worktree.is_some())
    }

    fn is_reused(&self, call: &Call) -> bool {
        !call.is_dropped && call.ended.is_some_and(|ended| ended.seq < self.begun)
    }

    pub(super) fn describe(&self, item: &mut MapItem) {
        let call = &self.calls[item.index as usize];
        item.phase.clone_from(&call.recorded.phase);
        item.reused = self.is_reused(call);
        item.dropped = call.is_dropped;
    }

    fn phase_of(&mut self, index: u32) -> Option<&mut MapProgress> {
        let title = self.calls[index as usize].recorded.phase.as_ref()?;
        let mut position = self.phases.iter().position(|phase| phase.title == *title);
        if position.is_none() && self.phases.len() < MAX_PHASES {
            position = Some(self.phases.len());
            self.phases.push(PhaseProgress::new(title.clone()));
        }
        Some(&mut self.phases[position?].counts)
    }
}

impl Map {
    pub fn is_dropped(&self, index: u32) -> bool {
        self.workflow.as_ref().is_some_and(|workflow| workflow.calls[index as usize].is_dropped)
    }

    /// Names the dropped calls whose work was merged. The counts leave them out, but the work stays.
    pub(super) fn describe_dropped_merges(&self) -> Option<String> {
        let calls = self.workflow.as_ref()?.calls.iter().zip(&self.items);
        let merged = calls.filter(|(call, (status, _))| {
            call.is_dropped && call.recorded.merges && status.passed()
        });
        let agents: Vec<_> =
            merged.filter_map(|(_, (_, id))| Some(id.as_ref()?.to_string())).collect();
        let named = posse_core::text::one_line(&agents.join(", "), 400);
        (!agents.is_empty()).then(|| {
            format!(
                "The script no longer makes the calls of {named}, but their work is still merged."
            )
        })
    }

    /// Adds the call `index` to the counts, unless it is dropped.
    fn count_call(&mut self, index: u32) {
        if self.is_dropped(index) {
            return;
        }
        let Some(workflow) = &mut self.workflow else { return };
        let status = self.items[index as usize].0;
        let is_reused = workflow.is_reused(&workflow.calls[index as usize]);
        for counts in [Some(&mut self.progress), workflow.phase_of(index)].into_iter().flatten() {
            counts.total += 1;
            counts.reused += u32::from(is_reused);
            count_ending(counts, status);
        }
    }

    /// Brings a workflow's counts and queue into line with the statuses of its calls.
    pub(super) fn recount_calls(&mut self) {
        let Some(workflow) = &mut self.workflow else { return };
        let announced = workflow.script.phases.iter().take(MAX_PHASES);
        workflow.phases = announced.cloned().map(PhaseProgress::new).collect();
        for (call, (status, _)) in workflow.calls.iter_mut().zip(&self.items) {
            if status.is_open() {
                call.ended = None;
            }
        }
        self.queue.retain(|&index| !workflow.calls[index as usize].is_dropped);
        self.cut_off.retain(|&index| !workflow.calls[index as usize].is_dropped);
        self.progress = MapProgress::default();
        for index in 0..self.items.len() as u32 {
            self.count_call(index);
        }
    }

    /// Notes that the agent of the call `index` has ended. Its item has its new status already.
    pub(super) fn end_call(&mut self, index: u32, tokens: TokenReading) {
        let Some(workflow) = &mut self.workflow else { return };
        let status = self.items[index as usize].0;
        if let Some(counts) = workflow.phase_of(index) {
            count_ending(counts, status);
        }
        let call = &mut workflow.calls[index as usize];
        if !status.is_open() && !self.cut_off.contains(&index) {
            call.ended = Some(tokens);
        }
        // No agent will get this task again, and thousands of them add up.
        if status.passed() {
            call.recorded.task = Arc::default();
        }
    }

    /// New calls go first. An item then passes through all stages before many others have begun,
    /// so a run that is cut short has whole results.
    fn queue_first(&mut self, indexes: impl DoubleEndedIterator<Item = u32>) {
        for index in indexes.rev() {
            if self.items[index as usize].0 == QUEUED {
                self.queue.push_front(index);
            }
        }
    }

    fn add_calls(&mut self, calls: &[RecordedCall]) -> Applied {
        let workflow = self.workflow.as_mut().ok_or(NO_WORKFLOW)?;
        if calls.iter().any(|call| call.description as usize >= workflow.descriptions.len()) {
            return Err("has a call with no description");
        }
        let first = self.items.len() as u32;
        for call in calls {
            workflow.calls.push(Call { recorded: call.clone(), ended: None, is_dropped: false });
            Arc::make_mut(&mut self.spec).items.push(call.label.clone());
            self.items.push((QUEUED, None));
        }
        let added = first..self.items.len() as u32;
        added.clone().for_each(|index| self.count_call(index));
        self.queue_first(added);
        Ok(())
    }

    fn drop_calls(&mut self, indexes: &[u32]) -> Applied {
        let workflow = self.workflow.as_mut().ok_or(NO_WORKFLOW)?;
        if indexes.iter().any(|&index| index as usize >= workflow.calls.len()) {
            return Err(NO_CALL);
        }
        for &index in indexes {
            let call = &mut workflow.calls[index as usize];
            call.is_dropped = true;
            if call.ended.is_none() {
                self.items[index as usize].0 = QUEUED;
            }
        }
        self.recount_calls();
        Ok(())
    }

    fn recall(&mut self, indexes: &[u32]) -> Applied {
        let calls = &mut self.workflow.as_mut().ok_or(NO_WORKFLOW)?.calls;
        let is_dropped = |&index: &u32| calls.get(index as usize).is_some_and(|c| c.is_dropped);
        if !indexes.iter().all(is_dropped) {
            return Err(NO_CALL);
        }
        for &index in indexes {
            calls[index as usize].is_dropped = false;
        }
        indexes.iter().for_each(|&index| self.count_call(index));
        self.queue_first(indexes.iter().copied());
        Ok(())
    }
}

fn count_ending(counts: &mut MapProgress, status: ItemStatus) {
    if status.passed() {
        counts.passed += 1;
    } else if !status.is_open() {
        counts.failed += 1;
    }
}

impl State {
    pub(crate) fn workflow(&self, id: AgentId) -> Option<&Workflow> {
        self.maps.get(&id)?.workflow.as_deref()
    }

    pub(super) fn token_reading(&self, seq: u64) -> TokenReading {
        TokenReading { seq, total: self.budget.tokens, spent: self.spent.usage.tokens() }
    }

    pub(super) fn change_workflow(&mut self, entry: &Entry, change: &WorkflowChange) -> Applied {
        let map = self.maps.get_mut(&entry.agent).ok_or(NO_MAP)?;
        match change {
            WorkflowChange::Begun(script) => self.begin_script(entry, script),
            WorkflowChange::Described(spec) => {
                map.workflow.as_mut().ok_or(NO_WORKFLOW)?.descriptions.push(spec.clone());
                Ok(())
            }
            WorkflowChange::Called(calls) => map.add_calls(calls),
            WorkflowChange::Dropped(indexes) => map.drop_calls(indexes),
            WorkflowChange::Recalled(indexes) => map.recall(indexes),
        }
    }

    fn begin_script(&mut self, entry: &Entry, script: &Arc<Script>) -> Applied {
        let tokens = self.token_reading(entry.seq);
        let agent = self.agent_mut(entry.agent)?;
        agent.kind = AgentKind::Workflow;
        // A kill may have come while an earlier run wound down.
        if let Some(task) = agent.tasks.front_mut() {
            task.stopping = None;
        }
        let map = self.maps.get_mut(&entry.agent).ok_or(NO_MAP)?;
        let workflow = map.workflow.get_or_insert_with(|| {
            Box::new(Workflow {
                script: script.clone(),
                begun: entry.seq,
                first_tokens: tokens,
                descriptions: Vec::new(),
                calls: Vec::new(),
                phases: Vec::new(),
            })
        });
        if workflow.script.source != script.source || workflow.script.args != script.args {
            workflow.first_tokens = tokens;
        }
        workflow.script = script.clone();
        workflow.begun = entry.seq;
        map.recount_calls();
        Ok(())
    }

    /// What the attempt that runs the script of `id` needs.
    pub(crate) fn script_task(&self, id: AgentId) -> Option<ScriptTask> {
        let workflow = self.workflow(id)?;
        let keys = workflow.calls.iter().map(|call| call.recorded.key.clone());
        let mut merged_resumes = HashMap::new();
        for ((index, call), (status, _)) in (0..).zip(&workflow.calls).zip(&self.maps[&id].items) {
            if let Some(resumed) = call.recorded.continues
                && call.recorded.merges
                && status.passed()
            {
                merged_resumes.insert(index, (call.recorded.label.clone(), resumed));
            }
        }
        Some(ScriptTask {
            script: workflow.script.clone(),
            recorded: keys.zip(0..).collect(),
            merged_resumes,
            has_branch: self.maps[&id].spec.branch.is_some(),
            tokens: workflow.first_tokens,
        })
    }

    /// The calls of `id` that count, but are not among those that its script has `made`.
    pub(crate) fn calls_not_among(&self, id: AgentId, made: &BTreeSet<u32>) -> Vec<u32> {
        let map = &self.maps[&id];
        let all = 0..map.items.len() as u32;
        all.filter(|index| !map.is_dropped(*index) && !made.contains(index)).collect()
    }

    /// If `item` is a workflow's call, this completes it, and gives its agent and its task.
    pub(super) fn agent_for_call(&self, item: &mut ItemOf) -> Option<(AgentSpec, String)> {
        let workflow = self.workflow(item.map)?;
        let owner = self.agent(item.map);
        let call = &workflow.calls[item.index as usize].recorded;
        let mut spec = AgentSpec::clone(&workflow.descriptions[call.description as usize]);
        // The name of the merge queue depends on the key, so all runs must use the first one's.
        if spec.worktree.is_some() {
            spec.worktree.clone_from(&owner.spec.worktree);
        }
        let mut terms = CallTerms { asks_to_merge: owner.parent.is_some(), ..CallTerms::default() };
        if let Some(earlier) = call.continues.and_then(|id| self.agents.get(id.number() as usize)) {
            let earlier_terms = earlier.spec.item.as_ref().and_then(|item| item.call.as_ref());
            terms.continues.extend(earlier_terms.iter().flat_map(|terms| &terms.continues));
            terms.continues.push(earlier.id);
            terms.continued_worktree = earlier.spec.worktree_name(earlier.id);
        }
        item.call = Some(terms);
        item.check = call.gate.clone().map(Check::new);
        item.merges = call.merges;
        item.queue.item_count = MAX_UNRECORDED_LANDINGS;
        Some((spec, call.task.to_string()))
    }
}
