use std::collections::HashSet;

use posse_core::{AgentId, Event, EventKind};

/// Tracks the agents that work on the items of maps. A screen shows only each map's counts, not
/// these agents.
#[derive(Default)]
pub struct ItemAgents(HashSet<AgentId>);

impl ItemAgents {
    pub(crate) fn of(snapshot: &posse_protocol::Snapshot) -> Self {
        Self(snapshot.item_agents.iter().copied().collect())
    }

    /// Whether a screen should leave `event` out. Call this for every event, because it also learns
    /// which agents belong to maps.
    pub fn hides(&mut self, Event { kind, agent, .. }: &Event) -> bool {
        match kind {
            EventKind::Created(label) | EventKind::Resumed(label) if label.map.is_some() => {
                self.0.insert(*agent);
            }
            EventKind::Completed { label, .. } | EventKind::Failed { label, .. } => {
                self.0.remove(agent);
                return label.map.is_some();
            }
            EventKind::Warning { .. }
            | EventKind::ExtensionNotice { .. }
            | EventKind::ProviderWaiting(_)
            | EventKind::ProviderServing { .. }
            | EventKind::ProviderSwitched(_)
            | EventKind::Suspended { .. } => {
                return false;
            }
            _ => {}
        }
        self.0.contains(agent)
    }
}
