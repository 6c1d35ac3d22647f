//! Decides which agent runs next.

use std::collections::BTreeMap;

use posse_core::{AgentId, Lane};

/// The queues and the running agents of both lanes.
///
/// ```
/// use posse_core::{AgentId, Lane};
/// use posse_scheduler::Slots;
///
/// let (first, second) = (AgentId::new(1), AgentId::new(2));
/// let mut slots = Slots::default();
/// slots.enqueue(first, Lane::Background);
/// slots.enqueue(second, Lane::Background);
/// slots.admit(first);
/// assert_eq!(slots.next(1), None);
/// slots.remove(first);
/// assert_eq!(slots.next(1), Some(second));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Slots {
    background: Queue,
    foreground: Queue,
    places: BTreeMap<AgentId, Place>,
    /// The last ticket that was given out. Tickets keep each queue in order.
    tickets: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Queue {
    waiting: BTreeMap<u64, AgentId>,
    running: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    Waiting { lane: Lane, ticket: u64 },
    Running(Lane),
}

impl Slots {
    /// Puts `agent` at the end of a queue. The agent gives up any place that it had.
    pub fn enqueue(&mut self, agent: AgentId, lane: Lane) {
        self.remove(agent);
        self.tickets += 1;
        let ticket = self.tickets;
        self.queue(lane).waiting.insert(ticket, agent);
        self.places.insert(agent, Place::Waiting { lane, ticket });
    }

    /// The agent that should start next, if `width` agents may run in each lane.
    pub fn next(&self, width: u32) -> Option<AgentId> {
        [&self.foreground, &self.background]
            .into_iter()
            .filter(|queue| queue.running < width)
            .find_map(|queue| queue.waiting.values().next().copied())
    }

    /// Whether a background agent would start at once.
    pub fn has_background_room(&self, width: u32) -> bool {
        self.background.running < width && self.background.waiting.is_empty()
    }

    /// How many agents hold a slot.
    #[doc(hidden)]
    pub fn running(&self) -> usize {
        (self.background.running + self.foreground.running) as usize
    }

    /// Gives a waiting agent a slot.
    pub fn admit(&mut self, agent: AgentId) {
        if let Some(&Place::Waiting { lane, ticket }) = self.places.get(&agent) {
            let queue = self.queue(lane);
            queue.waiting.remove(&ticket);
            queue.running += 1;
            self.places.insert(agent, Place::Running(lane));
        }
    }

    /// Takes `agent` out of its queue, or frees its slot.
    pub fn remove(&mut self, agent: AgentId) {
        match self.places.remove(&agent) {
            Some(Place::Waiting { lane, ticket }) => {
                self.queue(lane).waiting.remove(&ticket);
            }
            Some(Place::Running(lane)) => self.queue(lane).running -= 1,
            None => {}
        }
    }

    /// Every agent that waits or runs, oldest first.
    pub fn open(&self) -> impl ExactSizeIterator<Item = AgentId> {
        self.places.keys().copied()
    }

    fn queue(&mut self, lane: Lane) -> &mut Queue {
        match lane {
            Lane::Background => &mut self.background,
            Lane::Foreground => &mut self.foreground,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admit_all(slots: &mut Slots, width: u32) -> Vec<u32> {
        let next = || slots.next(width).inspect(|&agent| slots.admit(agent));
        std::iter::from_fn(next).map(AgentId::number).collect()
    }

    fn queued(lanes: &[Lane]) -> Slots {
        let mut slots = Slots::default();
        for (number, &lane) in (1..).zip(lanes) {
            slots.enqueue(AgentId::new(number), lane);
        }
        slots
    }

    #[test]
    fn the_foreground_has_a_lane_of_its_own() {
        let (back, fore) = (Lane::Background, Lane::Foreground);
        assert_eq!(admit_all(&mut queued(&[back, back, fore, fore]), 1), [3, 1]);
    }

    #[test]
    fn a_wider_lane_starts_some_and_a_narrower_one_stops_none() {
        let mut slots = queued(&[Lane::Background; 5]);
        assert_eq!(admit_all(&mut slots, 1), [1]);
        assert_eq!(admit_all(&mut slots, 3), [2, 3]);
        slots.remove(AgentId::new(1));
        assert_eq!(admit_all(&mut slots, 2), [0; 0]);
        slots.remove(AgentId::new(4));
        slots.remove(AgentId::new(2));
        assert_eq!(admit_all(&mut slots, 2), [5]);
    }
}
