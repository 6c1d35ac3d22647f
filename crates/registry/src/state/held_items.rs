//! The items that wait for their map's final check, and changes to a map's checks.

use std::sync::Arc;

use posse_core::{AgentId, Check, Entry, HeldItem, ItemStatus, Lane, tags};

use super::maps::{BEGUN_BEFORE, NO_MAP};
use super::{Applied, State, Task};

const BROKE_FINAL_CHECK: &str = "Your work passed by itself, but together with that of the other \
items it fails their final check. Your worktree now has their work too. Fix it, and give your whole \
answer again.";

impl State {
    pub(crate) fn held_items(&self, map: AgentId) -> Vec<HeldItem> {
        let describe = |&id: &AgentId| {
            let agent = self.agent(id);
            Some(HeldItem {
                index: agent.spec.item.as_ref()?.index,
                round: agent.spec.item.as_ref()?.round,
                agent: id,
                worktree: agent.spec.worktree_name(id)?,
                has_changes: agent.has_queued_changes,
                has_new_check: agent.check_was_replaced,
            })
        };
        self.maps[&map].held.iter().filter_map(describe).collect()
    }

    pub(super) fn change_checks(
        &mut self,
        id: AgentId,
        check: Option<&Check>,
        final_check: Option<&Check>,
    ) -> Applied {
        let map = self.maps.get_mut(&id).ok_or(NO_MAP)?;
        let spec = Arc::make_mut(&mut map.spec);
        spec.check = check.cloned().or(spec.check.take());
        spec.final_check = final_check.cloned().or(spec.final_check.take());
        for unfinished in map.running.iter().chain(&map.held) {
            let agent = &mut self.agents[unfinished.number() as usize];
            agent.check_was_replaced |= check.is_some();
            if let Some(item) = &mut Arc::make_mut(&mut agent.spec).item {
                item.check.clone_from(&spec.check);
                item.queue.final_check.clone_from(&spec.final_check);
            }
        }
        Ok(())
    }

    pub(super) fn send_item_back(&mut self, entry: &Entry, failure: Option<&Arc<str>>) -> Applied {
        let id = entry.agent;
        let map_id = self.agent_mut(id)?.spec.item.as_ref().ok_or("sends back no item")?.map;
        let map = self.maps.get_mut(&map_id).ok_or(NO_MAP)?;
        if !map.held.remove(&id) {
            return Err("sends back an item that is not held");
        }
        map.progress.held -= 1;
        map.running.insert(id);

        let map = map.spec.clone();
        let agent = self.agent_mut(id)?;
        agent.has_queued_changes = false;
        agent.check_was_replaced = false;
        let mut paragraphs = Vec::new();
        if let Some(item) = &mut Arc::make_mut(&mut agent.spec).item {
            item.final_failures.extend(failure.cloned());
            // An agent that found its item landed by an earlier one has never read its task.
            if agent.turns == 0 {
                agent.inbox.clear();
                paragraphs.extend([map.task_for(&item.item), tags::notice(BEGUN_BEFORE)]);
            }
        }
        if let Some(failure) = failure {
            paragraphs.push(tags::notice(&format!("{BROKE_FINAL_CHECK} {failure}")));
        }
        let text = (!paragraphs.is_empty()).then(|| paragraphs.join("\n\n").into());
        self.queue(id, Task::new(entry.seq, text, Lane::Background))
    }

    /// The final check has passed and the work is delivered, so the held items count as passed.
    pub(super) fn release_items(&mut self, id: AgentId) -> Applied {
        let map = self.maps.get_mut(&id).ok_or(NO_MAP)?;
        for held in std::mem::take(&mut map.held) {
            let agent = &self.agents[held.number() as usize];
            if let Some((item, (_, status))) = agent.spec.item.as_ref().zip(agent.ended) {
                map.items[item.index as usize].0 = ItemStatus::Agent(status);
            }
        }
        map.progress.passed += std::mem::take(&mut map.progress.held);
        Ok(())
    }
}
