use posse::{Event, EventKind, Status, Usage};

/// The figures of a run, counted from its events.
#[derive(Default)]
pub struct Tally {
    agents: u64,
    pub agents_failed: u64,
    pub refused: u64,
    pub usage: Usage,
}

impl Tally {
    pub fn count(&mut self, event: &Event) {
        match &event.kind {
            EventKind::Created(_) => self.agents += 1,
            // An agent that is no longer needed, and so is stopped, has not failed.
            EventKind::Failed { outcome, .. } if outcome.status != Status::Stopped => {
                self.agents_failed += 1;
            }
            EventKind::ToolFinished { refused: true, .. } => self.refused += 1,
            EventKind::TurnCompleted { usage, .. } => self.usage += *usage,
            _ => {}
        }
    }

    pub fn is_clean(&self) -> bool {
        self.refused == 0 && self.agents_failed == 0
    }

    pub fn summary(&self, session: Option<&str>) -> String {
        let mut parts = vec![counted(self.agents, "agent")];
        if self.agents_failed > 0 {
            parts[0] += &format!(" ({} failed)", self.agents_failed);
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
