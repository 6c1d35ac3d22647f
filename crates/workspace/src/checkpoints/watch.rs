//! When spans open and close.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use tokio::runtime::Handle;

use super::recorder::Recorder;
use super::{Scope, Shared};
use crate::Result;

/// An open span is stored from time to time, so that its changes can be undone after a kill. The
/// pauses grow from the first of these times to the second.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LAST_PAUSE: Duration = Duration::from_secs(2);
/// A pause is also this many times as long as the storing took, which bounds the cost.
const PAUSE_PER_WORK: u32 = 50;

/// While a watch lives, changes to the files in its scope are the task's. Dropping it ends it in
/// the background.
#[must_use]
pub struct Watch {
    /// This is `None` once the watch has ended.
    shared: Option<Arc<Shared>>,
    notices: Vec<String>,
}

impl Watch {
    pub(super) async fn begin(shared: Arc<Shared>, scope: Scope) -> Self {
        let beginning = tokio::spawn(shared.begin_watch(scope));
        beginning.await.unwrap_or_else(|error| {
            tracing::warn!(%error, "a checkpoint was not made");
            Self { shared: None, notices: Vec::new() }
        })
    }

    /// What the user should know, such as the files that are left out. Each comes once in a run.
    pub fn notices(&self) -> &[String] {
        &self.notices
    }

    /// Ends the watch. If no other watch is open, this waits until the changes are stored.
    pub async fn end(mut self) {
        if let Some(shared) = self.release() {
            shared.settle().await;
        }
    }

    /// Returns the shared state if this was the last open watch.
    fn release(&mut self) -> Option<Arc<Shared>> {
        self.shared.take().filter(|shared| shared.watches.fetch_sub(1, SeqCst) == 1)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Some(shared) = self.release()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(shared.settle());
        }
    }
}

impl Shared {
    async fn begin_watch(self: Arc<Self>, scope: Scope) -> Watch {
        let task = *self.task.lock();
        let mut tracked = self.turn.lock().await;
        self.close_if_unwatched().await;
        self.watches.fetch_add(1, SeqCst);
        let mut watch = Watch { shared: Some(self.clone()), notices: Vec::new() };
        if !self.recorder.lock().covers(task, &scope) {
            match self.prepare().await {
                Ok(()) => {
                    let git = tracked.refresh().await;
                    self.record(move |recorder| recorder.watch(task, scope, git)).await;
                    let start = || tokio::spawn(keep_storing(Arc::downgrade(&self))).abort_handle();
                    self.recorder.lock().keep_storing_with(start);
                }
                Err(error) => self.notices.add_failure(&error),
            }
        }
        watch.notices = self.notices.take();
        watch
    }

    /// Makes the session's folder, and finishes an interrupted undo, which is no change of the task's.
    async fn prepare(&self) -> Result<()> {
        if !self.store.is_ready() {
            let _lock = self.store.lock().await?;
            self.store.make_session_folder()?;
        }
        Ok(())
    }

    pub(super) async fn settle(self: Arc<Self>) {
        let settling = tokio::spawn(async move {
            let _turn = self.turn.lock().await;
            self.close_if_unwatched().await;
        });
        if let Err(error) = settling.await {
            tracing::warn!(%error, "a checkpoint was not stored");
        }
    }

    /// Closes the open span if its last watch has ended. The caller must have the turn.
    pub(super) async fn close_if_unwatched(self: &Arc<Self>) {
        if self.watches.load(SeqCst) == 0 && self.recorder.lock().is_open() {
            self.record(Recorder::close).await;
        }
    }

    /// Stores what has changed until now, even in an open span. The caller must have the turn.
    pub(super) async fn store_changes_so_far(self: &Arc<Self>) {
        self.close_if_unwatched().await;
        if self.recorder.lock().is_open() {
            self.record(Recorder::store_so_far).await;
        }
    }
}

/// Stores the open span again and again. Closing the span aborts this.
async fn keep_storing(shared: Weak<Shared>) {
    let mut pause = FIRST_PAUSE;
    let mut took = Duration::ZERO;
    loop {
        tokio::time::sleep(pause.max(took * PAUSE_PER_WORK)).await;
        pause = LAST_PAUSE.min(pause * 3 / 2);
        let Some(shared) = shared.upgrade() else { return };
        // An abort must not end the turn while the work goes on.
        let storing = tokio::spawn(async move {
            let _turn = shared.turn.lock().await;
            let began = Instant::now();
            shared.store_changes_so_far().await;
            began.elapsed()
        });
        took = storing.await.unwrap_or_default();
    }
}
