//! One session's journal, and the thread that does whatever may have to wait.

use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use parking_lot::Mutex;
use posse_core::{AgentId, Entry, Journal, JournalError, Pending};
use tokio::sync::oneshot;

use crate::lock::WriterLock;
use crate::{Store, StoreError};

type Job = Box<dyn FnOnce() + Send>;

/// One session's journal. Dropping it finishes its writes and closes the database.
pub struct SessionJournal {
    session: i64,
    /// Each job that is handed to the thread holds a clone.
    store: Arc<Mutex<Store>>,
    /// The agent that the last write was about, if it was about only one.
    lone_agent: Mutex<Option<AgentId>>,
    writer: Option<(mpsc::Sender<Job>, JoinHandle<()>)>,
    _lock: WriterLock,
}

impl SessionJournal {
    pub(crate) fn start(store: Store, session: i64, _lock: WriterLock) -> Result<Self, StoreError> {
        let (jobs, queue) = mpsc::channel::<Job>();
        let thread = std::thread::Builder::new()
            .name("posse-journal".into())
            .spawn(move || queue.into_iter().for_each(|job| job()))
            .map_err(|source| StoreError::Open { path: store.path().to_owned(), source })?;
        let (store, writer) = (Arc::new(Mutex::new(store)), Some((jobs, thread)));
        Ok(Self { session, store, lone_agent: Mutex::default(), writer, _lock })
    }

    fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Store) -> rusqlite::Result<T> + Send + 'static,
    ) -> Pending<Result<T, JournalError>> {
        let ((respond, response), shared) = (oneshot::channel(), self.store.clone());
        if let Some((jobs, _)) = &self.writer {
            let _ = jobs.send(Box::new(move || {
                let mut store = shared.lock();
                let done = job(&mut store).map_err(|error| JournalError::new(store.failed(error)));
                drop(store);
                drop(shared);
                let _ = respond.send(done);
            }));
        }
        Box::pin(async {
            response.await.unwrap_or_else(|_| Err(JournalError::new("the journal's thread ended")))
        })
    }

    /// For an agent that works alone, the way to the thread and back costs more than its write, and
    /// no other write could share the commit. Says whether `entries` are written.
    fn append_here(&self, entries: &[Entry]) -> bool {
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
    fn append(&self, entries: Vec<Entry>) -> Pending<Result<(), JournalError>> {
        if self.append_here(&entries) {
            return Box::pin(std::future::ready(Ok(())));
        }
        let session = self.session;
        self.run(move |store| store.append(session, &entries))
    }

    fn read(&self, agent: Option<AgentId>) -> Pending<Result<Vec<Entry>, JournalError>> {
        let session = self.session;
        self.run(move |store| store.read(session, agent))
    }
}

impl Drop for SessionJournal {
    fn drop(&mut self) {
        if let Some((jobs, thread)) = self.writer.take() {
            drop(jobs);
            let _ = thread.join();
        }
    }
}
