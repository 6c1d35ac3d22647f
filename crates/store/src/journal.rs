//! One session's journal. One thread writes it, and another reads it.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use posse_core::{AgentId, Entry, Journal, JournalError, Pending};
use tokio::sync::oneshot;

use crate::lock::WriterLock;
use crate::waiting::Waiter;
use crate::worker::Worker;
use crate::{Store, StoreError};

type JournalResult<T> = Result<T, JournalError>;

/// One session's journal. Dropping it finishes its writes and closes the database.
pub struct SessionJournal {
    session: i64,
    path: PathBuf,
    waiter: Waiter,
    // The threads are declared first, so that they end before the database is closed.
    writer: Worker,
    /// Most sessions read nothing, so this starts at the first read.
    reader: Mutex<Option<Arc<Reader>>>,
    /// Each job that is handed to the writer holds a clone.
    store: Arc<Mutex<Store>>,
    /// The agent that the last write was about, if it was about only one.
    lone_agent: Mutex<Option<AgentId>>,
    _lock: WriterLock,
}

struct Reader {
    worker: Worker,
    store: Arc<Mutex<Store>>,
}

impl SessionJournal {
    pub(crate) fn start(store: Store, session: i64, _lock: WriterLock) -> Result<Self, StoreError> {
        let path = store.path().to_owned();
        let writer = Worker::start("posse-journal")
            .map_err(|source| StoreError::Open { path: path.clone(), source })?;
        Ok(Self {
            session,
            path,
            waiter: store.waiter.clone(),
            writer,
            reader: Mutex::default(),
            store: Arc::new(Mutex::new(store)),
            lone_agent: Mutex::new(Some(AgentId::MAIN)),
            _lock,
        })
    }

    /// The reader's thread runs `read` once the writes that were handed over before it are done.
    fn read_after_writes(
        &self,
        read: impl FnOnce(&mut Store) -> rusqlite::Result<Vec<Entry>> + Send + 'static,
    ) -> Pending<JournalResult<Vec<Entry>>> {
        let reader = match self.reader() {
            Ok(reader) => reader,
            Err(error) => {
                tracing::warn!(%error, "a read of the journal has to hold up its writes");
                let (job, answer) = job_on(self.store.clone(), read);
                self.writer.run(job);
                return answer;
            }
        };
        let (job, answer) = job_on(reader.store.clone(), read);
        self.writer.run(move || reader.worker.run(job));
        answer
    }

    fn reader(&self) -> Result<Arc<Reader>, StoreError> {
        let mut reader = self.reader.lock();
        if let Some(reader) = &*reader {
            return Ok(reader.clone());
        }
        let store = Store::open_reader(&self.path, self.waiter.clone())
            .map_err(|source| StoreError::Sqlite { path: self.path.clone(), source })?;
        let worker = Worker::start("posse-reader")
            .map_err(|source| StoreError::Open { path: self.path.clone(), source })?;
        Ok(reader.insert(Arc::new(Reader { worker, store: Arc::new(Mutex::new(store)) })).clone())
    }

    /// Tries to write `entries` on the caller's thread, and returns whether it did. For an agent
    /// that works alone, the way to the writer's thread and back costs more than the write, and no
    /// other write could share the commit.
    fn try_append_on_this_thread(&self, entries: &[Entry]) -> bool {
        let first = entries.first().map(|entry| entry.agent);
        let lone = first.filter(|first| entries.iter().all(|entry| entry.agent == *first));
        let was_alone_before = std::mem::replace(&mut *self.lone_agent.lock(), lone) == lone;
        let is_thread_idle = Arc::strong_count(&self.store) == 1;
        lone.is_some()
            && was_alone_before
            && is_thread_idle
            && self.store.lock().append_unless_slow(self.session, entries)
    }
}

impl Journal for SessionJournal {
    fn append(&self, entries: Vec<Entry>) -> Pending<JournalResult<()>> {
        if self.try_append_on_this_thread(&entries) {
            return Box::pin(std::future::ready(Ok(())));
        }
        let session = self.session;
        let (job, answer) =
            job_on(self.store.clone(), move |store| store.append(session, &entries));
        self.writer.run(job);
        answer
    }

    fn read(&self, agent: Option<AgentId>) -> Pending<JournalResult<Vec<Entry>>> {
        let session = self.session;
        self.read_after_writes(move |store| store.read(session, agent))
    }

    fn read_tail(
        &self,
        agent: AgentId,
        is_first: Box<dyn FnMut(&Entry) -> bool + Send>,
    ) -> Pending<JournalResult<Vec<Entry>>> {
        let session = self.session;
        self.read_after_writes(move |store| store.read_tail(session, agent, is_first))
    }

    fn read_after(
        &self,
        last: Option<(AgentId, u64)>,
        limit: usize,
    ) -> Pending<JournalResult<Vec<Entry>>> {
        let session = self.session;
        let read = move |store: &mut Store| store.read_after(session, last, limit);
        // A client asks only for entries that are written, so a write that waits need not hold it up.
        let Ok(reader) = self.reader() else { return self.read_after_writes(read) };
        let (job, answer) = job_on(reader.store.clone(), read);
        reader.worker.run(job);
        answer
    }

    fn stop_waiting(&self) {
        self.waiter.give_up();
    }
}

/// A job that does `work` with the `shared` store, and the wait for its answer.
fn job_on<T: Send + 'static>(
    shared: Arc<Mutex<Store>>,
    work: impl FnOnce(&mut Store) -> rusqlite::Result<T> + Send + 'static,
) -> (impl FnOnce() + Send + 'static, Pending<JournalResult<T>>) {
    let (respond, response) = oneshot::channel();
    let job = move || {
        let mut store = shared.lock();
        let done = work(&mut store).map_err(|error| JournalError::new(store.failed(error)));
        // The caller's next write can then see that the writer is idle.
        drop(store);
        drop(shared);
        let _ = respond.send(done);
    };
    let answer = async {
        response.await.unwrap_or_else(|_| Err(JournalError::new("the journal's thread ended")))
    };
    (job, Box::pin(answer))
}
