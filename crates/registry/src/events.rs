//! Hands events to hosts, and updates to clients, without ever waiting for either.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use posse_core::{AgentId, Event, EventKind};
use tokio::sync::Notify;

use crate::announce::Update;
use crate::backlog::Backlog;
use crate::follower::Channel;

#[derive(Default)]
pub(crate) struct Events(Mutex<Listeners>);

#[derive(Default)]
struct Listeners {
    subscriptions: Vec<Weak<Queue>>,
    followers: Vec<Weak<Channel>>,
    is_closed: bool,
}

struct Queue {
    capacity: usize,
    unread: Mutex<Unread>,
    changed: Notify,
}

struct Unread {
    events: VecDeque<Event>,
    is_closed: bool,
}

impl Events {
    pub fn subscribe(&self, capacity: usize) -> Subscription {
        let mut listeners = self.0.lock();
        let unread = Mutex::new(Unread { events: VecDeque::new(), is_closed: listeners.is_closed });
        let queue = Arc::new(Queue { capacity, unread, changed: Notify::new() });
        listeners.subscriptions.retain(|queue| queue.strong_count() > 0);
        listeners.subscriptions.push(Arc::downgrade(&queue));
        Subscription(queue)
    }

    /// Only the registry's actor calls this, so the session has not ended.
    pub fn add_follower(&self) -> Arc<Channel> {
        let mut listeners = self.0.lock();
        let channel = Arc::new(Channel::default());
        listeners.followers.retain(|channel| channel.strong_count() > 0);
        listeners.followers.push(Arc::downgrade(&channel));
        channel
    }

    /// Tells of the journal's entry `seq`.
    pub fn announce(&self, seq: u64, updates: Vec<Update>) {
        let listeners = self.0.lock();
        for update in &updates {
            if let Update::Event(event) = update {
                listeners.tell_subscriptions(event);
            }
        }
        listeners.tell_followers(updates, |backlog, updates| backlog.push_recorded(seq, updates));
    }

    /// Tells of something that the journal cannot tell again.
    pub fn publish(&self, event: Event) {
        let listeners = self.0.lock();
        listeners.tell_subscriptions(&event);
        listeners.tell_followers(event, Backlog::push_unrecorded);
    }

    pub fn close(&self) {
        let mut listeners = self.0.lock();
        listeners.is_closed = true;
        for queue in listeners.subscriptions.iter().filter_map(Weak::upgrade) {
            queue.unread.lock().is_closed = true;
            queue.changed.notify_one();
        }
        for channel in listeners.followers.iter().filter_map(Weak::upgrade) {
            channel.inner.lock().is_closed = true;
            channel.changed.notify_one();
        }
    }
}

impl Listeners {
    fn tell_subscriptions(&self, event: &Event) {
        for queue in self.subscriptions.iter().filter_map(Weak::upgrade) {
            queue.push(event);
        }
    }

    fn tell_followers<T: Clone>(&self, news: T, push: impl Fn(&mut Backlog, T)) {
        // The last follower, which is mostly the only one, gets the original.
        let copies = std::iter::repeat_n(news, self.followers.len());
        for (channel, news) in self.followers.iter().zip(copies) {
            if let Some(channel) = channel.upgrade() {
                push(&mut channel.inner.lock().backlog, news);
                channel.changed.notify_one();
            }
        }
    }
}

impl Queue {
    fn push(&self, event: &Event) {
        let events = &mut self.unread.lock().events;
        if events.len() < self.capacity {
            events.push_back(event.clone());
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
                let mut unread = self.0.unread.lock();
                if unread.is_closed || !unread.events.is_empty() {
                    return unread.events.pop_front();
                }
            }
            self.0.changed.notified().await;
        }
    }

    /// The next event, if one is waiting.
    pub fn try_next(&mut self) -> Option<Event> {
        self.0.unread.lock().events.pop_front()
    }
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
