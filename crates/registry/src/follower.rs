//! A client's view of all that happens in a session, however slowly the client reads.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;

use parking_lot::Mutex;
use posse_core::{AgentId, Entry, Event, EventKind, Journal, JournalError, Pending};
use tokio::sync::Notify;

use crate::announce::{self, Update};
use crate::backlog::{Backlog, Gap, Item};
use crate::state::State;

/// How many entries are read from the journal at once.
const PAGE: usize = 128;

/// What the session and one follower share.
#[derive(Default)]
pub(crate) struct Channel {
    pub inner: Mutex<ChannelState>,
    pub changed: Notify,
}

#[derive(Default)]
pub(crate) struct ChannelState {
    pub backlog: Backlog,
    pub is_closed: bool,
}

/// A session's updates, in order. The session never waits for a follower, and one that falls
/// behind is told the rest from the journal.
pub struct Follower {
    channel: Arc<Channel>,
    /// These updates come first.
    ready: VecDeque<Update>,
    /// The updates of these entries come next, and then the channel's.
    behind: Option<RangeInclusive<u64>>,
    replay: Replay,
}

impl Follower {
    pub(crate) fn new(channel: Arc<Channel>, journal: Arc<dyn Journal>) -> Self {
        let replay = Replay {
            journal,
            state: State::default(),
            last_read: None,
            reading: None,
            page: VecDeque::new(),
        };
        Self { channel, ready: VecDeque::new(), behind: None, replay }
    }

    /// The next update, or `None` once the session has ended. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Option<Update> {
        loop {
            // This is read first, as the last updates may come just before the end.
            let is_closed = self.channel.inner.lock().is_closed;
            if let Some(update) = self.try_next() {
                return Some(update);
            }
            if self.behind.is_some() {
                if let Err(error) = self.replay.read_page().await {
                    self.give_up_catching_up(&error);
                }
            } else if is_closed {
                return None;
            } else {
                self.channel.changed.notified().await;
            }
        }
    }

    /// The next update, if it can be had without waiting.
    pub fn try_next(&mut self) -> Option<Update> {
        loop {
            if let Some(update) = self.ready.pop_front() {
                return Some(update);
            }
            if let Some(wanted) = self.behind.clone() {
                let entry = self.replay.page.pop_front()?;
                self.catch_up_with(&entry, wanted);
                continue;
            }
            let item = self.channel.inner.lock().backlog.pop()?;
            match item {
                Item::Update(update) => return Some(update),
                Item::Gap(Gap { entries, missed }) => {
                    self.behind = entries;
                    if missed > 0 {
                        self.tell(EventKind::Missed { count: missed });
                    }
                }
            }
        }
    }

    /// Whether the next updates must first be read from the journal.
    pub fn is_catching_up(&self) -> bool {
        self.behind.is_some()
    }

    fn catch_up_with(&mut self, entry: &Entry, wanted: RangeInclusive<u64>) {
        match announce::apply(&mut self.replay.state, entry) {
            Ok(updates) if wanted.contains(&entry.seq) => self.ready.extend(updates),
            Ok(_told_already) => {}
            Err(error) => self.give_up_catching_up(&JournalError::new(error)),
        }
        if entry.seq == *wanted.end() {
            self.behind = None;
        }
    }

    fn give_up_catching_up(&mut self, error: &JournalError) {
        tracing::warn!(%error, "a client cannot catch up from the journal");
        self.behind = None;
        let message = format!("some events are not shown, as they cannot be read back: {error}");
        self.tell(EventKind::Warning { message });
    }

    fn tell(&mut self, kind: EventKind) {
        self.ready.push_back(Update::Event(Event::new(AgentId::MAIN, kind)));
    }
}

/// An entry's updates depend on the state before it, so the journal is replayed from its start. A
/// follower that falls behind again goes on from where its replay stopped.
struct Replay {
    journal: Arc<dyn Journal>,
    state: State,
    /// The agent and the `seq` of the last entry that was read.
    last_read: Option<(AgentId, u64)>,
    /// This outlives a caller that stops waiting, so a busy client still gets on.
    reading: Option<Pending<Result<Vec<Entry>, JournalError>>>,
    /// These entries are read, and not yet applied.
    page: VecDeque<Entry>,
}

impl Replay {
    async fn read_page(&mut self) -> Result<(), JournalError> {
        let start_reading = || self.journal.read_after(self.last_read, PAGE);
        let read = self.reading.get_or_insert_with(start_reading).await;
        self.reading = None;
        let entries = read?;
        let last = entries.last().ok_or_else(|| JournalError::new("the journal ends too soon"))?;
        self.last_read = Some((last.agent, last.seq));
        self.page.extend(entries);
        Ok(())
    }
}
