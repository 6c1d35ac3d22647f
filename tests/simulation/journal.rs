//! A journal that is slow, has each commit audited, and ends a run as a crash would.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use posse::{AgentId, Entry, Journal, JournalError, MemoryJournal, Pending, Posse, State};
use tokio::sync::Notify;

use crate::audit::Audit;
use crate::world::World;

/// A write fails, and the registry does nothing more. With `is_stored` that is a crash just after
/// the commit, and else one just before it, or a full disk.
#[derive(Clone, Copy, Debug)]
pub struct Crash {
    /// Counted from the start of its run.
    pub commit: u32,
    pub is_stored: bool,
}

#[derive(Clone)]
pub struct Audited(Arc<Shared>);

struct Shared {
    world: Arc<World>,
    stored: MemoryJournal,
    audit: Mutex<Audit>,
    life: Mutex<Life>,
    committed: Notify,
}

/// What belongs to one run of the session.
#[derive(Default)]
struct Life {
    crash: Option<Crash>,
    commits: u32,
    has_crashed: bool,
    replayed: State,
    unreplayed: Vec<Entry>,
}

impl Audited {
    pub fn new(world: Arc<World>) -> Self {
        let (stored, audit, life, committed) = Default::default();
        Self(Arc::new(Shared { world, stored, audit, life, committed }))
    }

    pub fn begin(&self, crash: Option<Crash>) {
        let replayed = State::replay(&self.entries()).unwrap();
        *self.life() = Life { crash, replayed, ..Life::default() };
    }

    pub fn has_crashed(&self) -> bool {
        self.life().has_crashed
    }

    pub fn entries(&self) -> Vec<Entry> {
        self.0.stored.entries()
    }

    pub fn audit(&self) -> MutexGuard<'_, Audit> {
        self.0.audit.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn life(&self) -> MutexGuard<'_, Life> {
        self.0.life.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// After each commit, compares the live state with a replay of what was stored.
    pub async fn compare(&self, posse: &Posse) -> ! {
        loop {
            self.0.committed.notified().await;
            // A look at the state would itself begin the run.
            if self.life().commits == 0 {
                continue;
            }
            let Ok(live) = posse.state().await else { continue };
            let Life { replayed, unreplayed, .. } = &mut *self.life();
            let due = (live.seq() - replayed.seq()) as usize;
            unreplayed.drain(..due).for_each(|entry| replayed.apply(&entry).unwrap());
            assert_eq!(*replayed, live);
        }
    }
}

impl Journal for Audited {
    fn append(&self, entries: Vec<Entry>) -> Pending<Result<(), JournalError>> {
        let (mut audit, mut life) = (self.audit(), self.life());
        audit.require(!life.has_crashed, "a write followed a failed one");
        let crash = life.crash.filter(|crash| crash.commit == life.commits);
        (life.commits, life.has_crashed) = (life.commits + 1, crash.is_some());
        if crash.is_none_or(|crash| crash.is_stored) {
            let stored: Vec<Entry> =
                serde_json::from_slice(&serde_json::to_vec(&entries).unwrap()).unwrap();
            audit.commit(&stored);
            life.unreplayed.extend(stored.iter().cloned());
            drop(self.0.stored.append(stored));
            self.0.committed.notify_one();
        }
        let delay = self.0.world.pick(&[0, 0, 0, 1, 200]);
        Box::pin(async move {
            if delay > 0 {
                tokio::time::sleep(Duration::from_millis(delay)).await;
            }
            crash.map_or(Ok(()), |_| Err(JournalError::new("the disk is full")))
        })
    }

    fn read(&self, agent: Option<AgentId>) -> Pending<Result<Vec<Entry>, JournalError>> {
        self.0.stored.read(agent)
    }
}
