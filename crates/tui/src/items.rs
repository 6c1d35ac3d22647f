use std::collections::HashSet;

use posse_core::{AgentId, Event, EventKind};

/// Knows the agents of maps' items, of which a screen shows only their map's counts.
#[derive(Default)]
pub struct ItemAgents(HashSet<AgentId>);

impl ItemAgents {
    /// Whether `event` is too small a matter to show. It must be asked of every event.
    pub fn hides(&mut self, Event { kind, agent, .. }: &Event) -> bool {
        match kind {
            EventKind::Created(label) | EventKind::Resumed(label) if label.map.is_some() => {
                _ = self.0.insert(*agent)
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
