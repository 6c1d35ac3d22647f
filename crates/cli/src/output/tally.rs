use std::collections::HashSet;

use posse::text::{cost_apart, counted};
use posse::{AgentId, Event, EventKind, Status, Usage};
use posse_protocol::Snapshot;

/// The figures of a run, counted from its events.
#[derive(Default)]
pub struct Tally {
    agents: u64,
    newest: Option<AgentId>,
    failed: HashSet<AgentId>,
    /// The number of failed items in `posse map`. It replaces the count of failed agents, because
    /// an item may get another agent.
    pub failed_items: Option<usize>,
    /// How many items of a map are neither passed nor failed.
    pub items_left: u32,
    pub refused: u64,
    pub usage: Usage,
}

impl Tally {
    /// Starts from the figures that the session has already.
    pub fn of(snapshot: &Snapshot) -> Self {
        Self {
            agents: snapshot.agents_started,
            failed: snapshot.failed_agents.iter().copied().collect(),
            refused: snapshot.refused_calls,
            usage: snapshot.usage,
            newest: None,
            failed_items: None,
            items_left: 0,
        }
    }

    /// Agents and usage are counted for the whole session, but faults only for its current task.
    pub fn forget_faults(&mut self) {
        self.failed.clear();
        self.refused = 0;
    }

    pub fn count(&mut self, event: &Event) {
        match &event.kind {
            EventKind::Created(_) => {
                self.agents += 1;
                self.newest = Some(event.agent);
            }
            // A map has an id, but is no agent.
            EventKind::MapProgress(_) if self.newest.take_if(|id| *id == event.agent).is_some() => {
                self.agents -= 1
            }
            // An agent that is no longer needed, and so is stopped, has not failed.
            EventKind::Failed { outcome, .. } if outcome.status != Status::Stopped => {
                self.failed.insert(event.agent);
            }
            EventKind::ToolFinished { refused: true, .. } => self.refused += 1,
            EventKind::TurnCompleted { usage, .. } | EventKind::Charged { usage } => {
                self.usage += *usage
            }
            _ => {}
        }
    }

    pub fn failed(&self) -> usize {
        self.failed_items.unwrap_or(self.failed.len())
    }

    pub fn has_failed_items(&self) -> bool {
        self.failed_items.is_some_and(|count| count > 0)
    }

    pub fn is_clean(&self) -> bool {
        self.refused == 0 && self.failed() == 0
    }

    /// Returns the last line of a run. `resume` is the command that continues the session.
    pub fn summary(&self, resume: Option<String>) -> String {
        let mut parts = vec![counted(self.agents, "agent")];
        if self.failed() > 0 {
            parts[0] += &format!(" ({} failed)", self.failed());
        }
        parts.push(counted(self.refused, "refused call"));
        parts.push(counted(self.usage.tokens(), "token"));
        parts.push(cost_apart(self.usage.cost_usd, self.usage.unconfirmed_usd));
        if let Some(command) = resume {
            parts.push(format!("to resume: {command}"));
        }
        parts.join(", ")
    }
}
