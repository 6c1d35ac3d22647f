//! A map's life: its start, an agent for each item as slots come free, and its one ending.

use std::sync::Arc;

use posse_core::stored::Note;
use posse_core::workflow::Rerun;
use posse_core::{
    AgentId, AgentInfo, AgentKind, AgentSpec, ControlError, Ending, EventKind, MapItem,
    MapProgress, MapSpec, Record, Status,
};

use super::Machine;
use super::operations::Caller;
use crate::command::{Effect, FoundItem};
use crate::state::ChangeSources;

const MAX_OPEN_MAPS: usize = 8;

impl Machine {
    pub(super) fn start_map(
        &mut self,
        parent: Caller,
        spec: AgentSpec,
        map: MapSpec,
    ) -> Result<AgentInfo, ControlError> {
        map.validate()?;
        let id = self.create_map(parent, spec, map)?;
        Ok(self.state.info(id))
    }

    pub(super) fn create_map(
        &mut self,
        parent: Caller,
        spec: AgentSpec,
        map: MapSpec,
    ) -> Result<AgentId, ControlError> {
        self.check_not_stopping(parent)?;
        self.check_room_for_map()?;
        let id = self.create(parent, spec);
        self.record(id, Record::Mapped(Arc::new(map)));
        Ok(id)
    }

    pub(super) fn check_room_for_map(&self) -> Result<(), ControlError> {
        if self.state.open_maps().count() >= MAX_OPEN_MAPS {
            return Err(ControlError::Invalid(format!(
                "{MAX_OPEN_MAPS} maps are under way, which is the limit"
            )));
        }
        Ok(())
    }

    pub(super) fn resume_map(
        &mut self,
        map: &str,
        retries: bool,
    ) -> Result<AgentInfo, ControlError> {
        let id = self.find_map(None, map)?;
        if self.state.kind(id) == AgentKind::Workflow {
            return self.rerun_workflow(None, map, Rerun { retries, ..Rerun::default() });
        }
        if retries && let Some(allowed) = self.items_allowed {
            // Only failures that this run will really retry may lose their status and cause.
            let failed = self.state.maps[&id].failed_items().take(allowed as usize);
            for index in failed.collect::<Vec<_>>().into_iter().rev() {
                self.retry_item(id, index, None)?;
            }
            return self.resume_map(map, false);
        }
        if self.state.maps[&id].has_work(retries) && !self.is_stopping(id) {
            self.record(id, Record::MapResumed { retries });
        } else if self.state.agent(id).task().is_none() {
            // A kill may have come between its end and the tidying up.
            self.tidy_up_after(id);
        }
        self.end_suspension();
        self.publish_progress(id);
        Ok(self.state.info(id))
    }

    /// Queues the items again that an outage cut off, as the provider may be back.
    pub(super) fn retry_cut_off_items(&mut self) {
        for id in self.state.open_maps().collect::<Vec<_>>() {
            if !self.state.maps[&id].cut_off.is_empty() {
                self.record(id, Record::MapResumed { retries: false });
            }
        }
    }

    pub(super) fn retry_item(
        &mut self,
        map: AgentId,
        index: u32,
        advice: Option<Arc<str>>,
    ) -> Result<(), ControlError> {
        self.try_record(map, Record::ItemRetried { index, advice }).map_err(|_| {
            ControlError::Invalid(
                "that item is still under way; resume the map without --retry first".into(),
            )
        })
    }

    /// Keeps the counts that a list of sessions shows up to date.
    pub(super) fn note_counts(&mut self) {
        let Some(map) = self.state.session_map() else { return };
        let MapProgress { total, passed, failed, .. } = self.state.maps[&map].progress;
        let counts = Note::Counted { passed, failed, total };
        if self.noted_counts.as_ref() != Some(&counts) {
            self.noted_counts = Some(counts.clone());
            self.record(map, Record::Noted(counts));
        }
    }

    pub(super) fn list_items(
        &self,
        caller: Caller,
        map: &str,
        offset: usize,
        limit: usize,
    ) -> Result<Vec<FoundItem>, ControlError> {
        let map = &self.state.maps[&self.find_map(caller, map)?];
        let items = (offset..offset.saturating_add(limit)).map_while(|index| map.item(index));
        Ok(items.map(|item| self.with_figures(item)).collect())
    }

    fn with_figures(&self, item: MapItem) -> FoundItem {
        let mut found = FoundItem { item, ended_at: None, changes: ChangeSources::default() };
        let Some(id) = found.item.id else { return found };
        for agent in self.state.agents_of_item(id) {
            found.item.usage += self.state.agent(agent).usage;
        }
        if !found.item.status.is_open() {
            found.ended_at = self.state.agent(id).ended.map(|(seq, _)| seq);
            found.changes = self.state.change_sources(id);
        }
        found
    }

    pub(super) fn find_map(&self, caller: Caller, name: &str) -> Result<AgentId, ControlError> {
        let id = self.find(caller, name)?;
        if !self.state.kind(id).has_items() {
            return Err(ControlError::Invalid(format!("{id} is an agent, not a map")));
        }
        Ok(id)
    }

    /// Stops a map's items, and its final check or its script. The map itself ends once they have.
    pub(super) fn stop_work_of_map(&mut self, map: AgentId, status: Status, cause: &str) {
        for item in self.state.maps[&map].running.clone() {
            self.stop(item, status, cause);
        }
        self.final_checks.winding_down.remove(&map);
        if self.final_checks.running.contains(&map) || self.scripts.is_running(map) {
            self.batch.effects.push(Effect::Cancel(map));
        }
    }

    pub(super) fn publish_progress(&mut self, map: AgentId) {
        self.publish(map, EventKind::MapProgress(self.state.maps[&map].progress));
        if let Some(workflow) = self.state.workflow(map) {
            self.publish(map, EventKind::Phases { phases: workflow.phases.clone() });
        }
    }

    pub(super) fn is_stopping(&self, id: AgentId) -> bool {
        self.state.agent(id).task().is_some_and(|task| task.stopping.is_some())
    }

    pub(super) fn may_begin_item(&self, map: AgentId) -> bool {
        !self.state.maps[&map].queue.is_empty()
            && (self.state.kind(map) == AgentKind::Map || self.scripts.is_live(map))
            && !self.is_stopping(map)
            && self.items_allowed != Some(0)
    }

    /// Items take only the slots that no queued agent wants.
    pub(super) fn begin_items(&mut self) {
        while self.state.slots.has_background_room(self.state.limits.max_concurrent) {
            let Some(map) = self.state.open_maps().find(|&id| self.may_begin_item(id)) else {
                return;
            };
            if let Some(allowed) = &mut self.items_allowed {
                *allowed -= 1;
            }
            let id = AgentId::new(self.state.agents.len() as u32);
            self.record(id, Record::ItemBegun(map));
            self.launch(id);
        }
    }

    /// Has the map of the agent `id` begin no more items, and end as `status`. Those at work may
    /// finish.
    pub(super) fn wind_down_map_of(&mut self, id: AgentId, status: Status, cause: &str) {
        let Some(map) = self.state.kind(id).map() else {
            return;
        };
        if !self.is_stopping(map) {
            self.final_checks.winding_down.insert(map);
            self.record(map, Record::Stopping { status, cause: cause.to_owned() });
        }
    }

    /// Does what is due for each map and workflow, but for beginning its items.
    pub(super) fn advance_maps(&mut self) {
        for id in self.state.open_maps().collect::<Vec<_>>() {
            if self.state.kind(id) == AgentKind::Workflow {
                self.advance_workflow(id);
            } else if self.is_idle(id) && self.needs_final_check(id) {
                self.begin_final_check(id);
            } else if self.is_idle(id) {
                self.end_map(id);
            }
        }
    }

    fn is_idle(&self, map: AgentId) -> bool {
        self.state.maps[&map].running.is_empty()
            && !self.may_begin_item(map)
            && !self.final_checks.running.contains(&map)
    }

    fn end_map(&mut self, id: AgentId) {
        let map = &self.state.maps[&id];
        let stopping = self.state.agent(id).task().and_then(|task| task.stopping.clone());
        let mut ending =
            stopping.filter(|_| !map.is_complete()).unwrap_or_else(|| Ending::completed(""));
        ending.answer = Some(map.summary());
        self.final_checks.winding_down.remove(&id);
        // Whoever waits for the map may resume it at once, and must find it tidied up.
        self.tidy_up_after(id);
        self.end_task(id, ending);
    }

    pub(super) fn tidy_up_after(&mut self, map: AgentId) {
        let spec = self.state.agent(map).spec.clone();
        let workflow = self.state.workflow(map);
        if workflow.map_or(spec.worktree.is_some(), |workflow| workflow.isolates()) {
            let is_complete = self.state.maps[&map].is_complete();
            self.batch.effects.push(Effect::EndMap { map, spec, is_complete });
        }
    }
}
