use std::collections::BTreeSet;

use posse_core::{AgentId, Budget};

/// The requests that are under way, counted against a budget before they are sent.
#[derive(Clone, Debug, Default)]
pub struct Reservations {
    open: BTreeSet<AgentId>,
}

/// Whether a request may be sent.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decision {
    /// It may, and is reserved.
    Granted,
    /// It may yet fit, if a request that is under way uses less than it reserved.
    Wait,
    /// It will never fit, for this cause.
    Refused(String),
}

impl Reservations {
    /// Reserves one request for `agent`, when `turns_used` replies have been recorded.
    pub fn reserve(&mut self, agent: AgentId, budget: &Budget, turns_used: u64) -> Decision {
        self.release(agent);
        match budget.turns {
            Some(limit) if turns_used >= limit => {
                Decision::Refused(format!("the limit of {limit} turns for all agents was reached"))
            }
            Some(limit) if turns_used + self.open.len() as u64 >= limit => Decision::Wait,
            _ => {
                self.open.insert(agent);
                Decision::Granted
            }
        }
    }

    /// Closes the reservation of `agent`, if it has one.
    pub fn release(&mut self, agent: AgentId) {
        self.open.remove(&agent);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_turn_goes_to_one_agent_at_a_time() {
        let (first, second) = (AgentId::new(1), AgentId::new(2));
        let mut budget = Budget::default();
        budget.turns = Some(3);
        let mut reservations = Reservations::default();
        assert_eq!(reservations.reserve(first, &budget, 2), Decision::Granted);
        assert_eq!(reservations.reserve(second, &budget, 2), Decision::Wait);
        reservations.release(first);
        assert_eq!(reservations.reserve(second, &budget, 2), Decision::Granted);
        assert!(matches!(reservations.reserve(first, &budget, 3), Decision::Refused(_)));
    }
}
