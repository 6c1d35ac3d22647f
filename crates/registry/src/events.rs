//! Hands events to subscribers without ever waiting for one.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, MutexGuard};
use posse_core::{AgentId, Event, EventKind};
use tokio::sync::Notify;

#[derive(Default)]
pub(crate) struct Events(Mutex<Subscribers>);

#[derive(Default)]
struct Subscribers {
    queues: Vec<Weak<Queue>>,
    closed: bool,
}

struct Queue {
    capacity: usize,
    backlog: Mutex<Backlog>,
    changed: Notify,
}

struct Backlog {
    events: VecDeque<Event>,
    closed: bool,
}

impl Events {
    pub fn subscribe(&self, capacity: usize) -> Subscription {
        let mut subscribers = lock(&self.0);
        let backlog = Mutex::new(Backlog { events: VecDeque::new(), closed: subscribers.closed });
        let queue = Arc::new(Queue { capacity, backlog, changed: Notify::new() });
        subscribers.queues.retain(|queue| queue.strong_count() > 0);
        subscribers.queues.push(Arc::downgrade(&queue));
        Subscription(queue)
    }

    pub fn publish(&self, event: Event) {
        let subscribers = lock(&self.0);
        let mut queues = subscribers.queues.iter().filter_map(Weak::upgrade);
        let first = queues.next();
        queues.for_each(|queue| queue.push(event.clone()));
        if let Some(queue) = first {
            queue.push(event);
        }
    }

    pub fn close(&self) {
        let mut subscribers = lock(&self.0);
        subscribers.closed = true;
        for queue in subscribers.queues.iter().filter_map(Weak::upgrade) {
            lock(&queue.backlog).closed = true;
            queue.changed.notify_one();
        }
    }
}

impl Queue {
    fn push(&self, event: Event) {
        let events = &mut lock(&self.backlog).events;
        if events.len() < self.capacity {
            events.push_back(event);
        } else if let Some(EventKind::Missed { count }) = events.back_mut().map(|e| &mut e.kind) {
            *count += 1;
        } else {
            events.push_back(Event::new(AgentId::MAIN, EventKind::Missed { count: 1 }));
        }
        self.changed.notify_one();
    }
}

/// A session's events, in order, from the moment of subscribing.
///
/// The runtime never waits for a subscriber. One that falls too far behind gets
/// [`EventKind::Missed`] in place of the events that it had no room for.
pub struct Subscription(Arc<Queue>);

impl Subscription {
    /// The next event, or `None` once the runtime has shut down. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Option<Event> {
        loop {
            {
                let mut backlog = lock(&self.0.backlog);
                if backlog.closed || !backlog.events.is_empty() {
                    return backlog.events.pop_front();
                }
            }
            self.0.changed.notified().await;
        }
    }

    /// The next event, if one is waiting.
    pub fn try_next(&mut self) -> Option<Event> {
        lock(&self.0.backlog).events.pop_front()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn warning(number: u32) -> EventKind {
        EventKind::Warning { message: number.to_string() }
    }

    #[test]
    fn a_slow_subscriber_is_told_what_it_missed_and_where() {
        let events = Events::default();
        let (mut slow, mut quick) = (events.subscribe(2), events.subscribe(9));
        let publish = |number| events.publish(Event::new(AgentId::MAIN, warning(number)));
        (1..=5).for_each(publish);
        let mut seen = vec![slow.try_next().unwrap().kind, slow.try_next().unwrap().kind];
        publish(6);
        seen.extend(std::iter::from_fn(|| slow.try_next()).map(|event| event.kind));
        assert_eq!(seen, [warning(1), warning(2), EventKind::Missed { count: 3 }, warning(6)]);
        assert_eq!(std::iter::from_fn(|| quick.try_next()).count(), 6);
    }
}
