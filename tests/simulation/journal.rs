//! A journal that is slow, may fail, and has each commit audited.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use posse::{AgentId, Entry, Journal, JournalError, MemoryJournal, Pending, Posse, State};
use tokio::sync::Notify;

use crate::audit::Audit;
use crate::world::World;

#[derive(Clone)]
pub struct Audited(Arc<Shared>);

struct Shared {
    world: Arc<World>,
    stored: MemoryJournal,
    audit: Mutex<Audit>,
    /// Stored entries that the replay has yet to take in.
    unreplayed: Mutex<Vec<Entry>>,
    committed: Notify,
    /// The entry whose write fails.
    fails_at: u64,
}

impl Audited {
    pub fn new(world: Arc<World>) -> Self {
        let fails_at = if world.chance(10) { world.number(1..120).into() } else { u64::MAX };
        let (stored, audit, unreplayed, committed) = Default::default();
        Self(Arc::new(Shared { world, stored, audit, unreplayed, committed, fails_at }))
    }

    pub fn entries(&self) -> Vec<Entry> {
        self.0.stored.entries()
    }

    pub fn audit(&self) -> MutexGuard<'_, Audit> {
        self.0.audit.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// After each commit, compares the live state with a replay of what was stored.
    pub async fn compare(&self, posse: &Posse) -> ! {
        let mut replayed = State::default();
        loop {
            self.0.committed.notified().await;
            let Ok(live) = posse.state().await else { continue };
            let mut unreplayed = self.0.unreplayed.lock().unwrap();
            let due = (live.seq() - replayed.seq()) as usize;
            unreplayed.drain(..due).for_each(|entry| replayed.apply(&entry).unwrap());
            assert_eq!(replayed, live);
        }
    }
}

impl Journal for Audited {
    fn append(&self, entries: Vec<Entry>) -> Pending<Result<(), JournalError>> {
        let mut audit = self.audit();
        let has_failed = audit.seen.contains("a failed write");
        audit.require(!has_failed, "a write followed a failed one");
        let mut written = Ok(());
        if entries.iter().any(|entry| entry.seq == self.0.fails_at) {
            audit.seen.insert("a failed write");
            written = Err(JournalError::new("the disk is full"));
        } else {
            let stored: Vec<Entry> =
                serde_json::from_slice(&serde_json::to_vec(&entries).unwrap()).unwrap();
            audit.commit(&stored);
            self.0.unreplayed.lock().unwrap().extend(stored.iter().cloned());
            drop(self.0.stored.append(stored));
            self.0.committed.notify_one();
        }
        let delay = self.0.world.pick(&[0, 0, 0, 1, 200]);
        Box::pin(async move {
            if delay > 0 {
                tokio::time::sleep(Duration::from_millis(delay)).await;
            }
            written
        })
    }

    fn read(&self, agent: Option<AgentId>) -> Pending<Result<Vec<Entry>, JournalError>> {
        self.0.stored.read(agent)
    }
}
