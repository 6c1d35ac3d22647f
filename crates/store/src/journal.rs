use std::sync::mpsc;
use std::thread::JoinHandle;

use posse_core::{AgentId, Entry, Journal, JournalError, Pending};
use tokio::sync::oneshot;

use crate::lock::WriterLock;
use crate::{Store, StoreError};

type Job = Box<dyn FnOnce(&mut Store) + Send>;

/// One session's journal. Dropping it finishes its writes and closes the database.
pub struct SessionJournal {
    session: i64,
    writer: Option<(mpsc::Sender<Job>, JoinHandle<()>)>,
    _lock: WriterLock,
}

impl SessionJournal {
    pub(crate) fn start(
        mut store: Store,
        session: i64,
        _lock: WriterLock,
    ) -> Result<Self, StoreError> {
        let path = store.path().to_owned();
        let (jobs, queue) = mpsc::channel::<Job>();
        let thread = std::thread::Builder::new()
            .name("posse-journal".into())
            .spawn(move || queue.into_iter().for_each(|job| job(&mut store)))
            .map_err(|source| StoreError::Open { path, source })?;
        Ok(Self { session, writer: Some((jobs, thread)), _lock })
    }

    fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Store) -> rusqlite::Result<T> + Send + 'static,
    ) -> Pending<Result<T, JournalError>> {
        let (respond, response) = oneshot::channel();
        if let Some((jobs, _)) = &self.writer {
            let _ = jobs.send(Box::new(|store| {
                let done = job(store).map_err(|error| JournalError::new(store.failed(error)));
                let _ = respond.send(done);
            }));
        }
        Box::pin(async {
            response.await.unwrap_or_else(|_| Err(JournalError::new("the journal's thread ended")))
        })
    }
}

impl Journal for SessionJournal {
    fn append(&self, entries: Vec<Entry>) -> Pending<Result<(), JournalError>> {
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
