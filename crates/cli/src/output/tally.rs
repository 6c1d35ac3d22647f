use std::collections::HashSet;

use posse::{AgentId, Event, EventKind, Status, Usage};

/// The figures of a run, counted from its events.
#[derive(Default)]
pub struct Tally {
    agents: u64,
    pub failed: HashSet<AgentId>,
    pub refused: u64,
    pub usage: Usage,
}

impl Tally {
    pub fn count(&mut self, event: &Event) {
        match &event.kind {
            EventKind::Created(_) => self.agents += 1,
            // An agent that is no longer needed, and so is stopped, has not failed.
            EventKind::Failed { outcome, .. } if outcome.status != Status::Stopped => {
                self.failed.insert(event.agent);
            }
            EventKind::ToolFinished { refused: true, .. } => self.refused += 1,
            EventKind::TurnCompleted { usage, .. } => self.usage += *usage,
            _ => {}
        }
    }

    pub fn is_clean(&self) -> bool {
        self.refused == 0 && self.failed.is_empty()
    }

    pub fn summary(&self, session: Option<&str>) -> String {
        let mut parts = vec![counted(self.agents, "agent")];
        if !self.failed.is_empty() {
            parts[0] += &format!(" ({} failed)", self.failed.len());
        }
        parts.push(counted(self.refused, "refused call"));
        parts.push(counted(self.usage.tokens(), "token"));
        parts.push(self.usage.cost_usd.map_or("cost unknown".into(), |cost| format!("${cost:.4}")));
        parts.extend(session.map(|id| format!("session {id}")));
        parts.join(", ")
    }
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
