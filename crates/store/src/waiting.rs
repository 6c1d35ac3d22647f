//! Waiting for another process that holds the store's lock.
//!
//! A process that is stopped in mid-write holds the lock until it goes on, which may be hours later.
//! Failing would end every other session, so they wait without a limit, and say why.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rusqlite::ErrorCode;

/// A wait is silent for this long, and then checks this often whether it should give up.
pub(crate) const WAIT_INTERVAL: Duration = Duration::from_secs(2);
const FILE_LOCK_POLL: Duration = Duration::from_millis(2);

/// A listener that gets one sentence when a long wait begins, and another when the wait is over.
pub type WaitListener = Arc<dyn Fn(&str) + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Waiter {
    database: PathBuf,
    listener: WaitListener,
    gives_up: Arc<AtomicBool>,
}

impl Waiter {
    pub fn new(database: &Path, listener: WaitListener) -> Self {
        Self { database: database.to_owned(), listener, gives_up: Arc::default() }
    }

    /// From now on, a write that finds the store locked for one [`WAIT_INTERVAL`] fails.
    pub fn give_up(&self) {
        self.gives_up.store(true, Ordering::Relaxed);
    }

    /// Repeats `write` until it gets the lock. Each try must wait one [`WAIT_INTERVAL`].
    pub fn repeat_while_locked<T>(
        &self,
        mut write: impl FnMut() -> rusqlite::Result<T>,
    ) -> rusqlite::Result<T> {
        let mut wait = LongWait::new(self);
        loop {
            let written = write();
            let code = written.as_ref().err().and_then(rusqlite::Error::sqlite_error_code);
            if code != Some(ErrorCode::DatabaseBusy) {
                wait.end();
                return written;
            }
            if self.gives_up.load(Ordering::Relaxed) {
                return written;
            }
            wait.pause();
        }
    }

    pub fn lock(&self, file: &File) -> std::io::Result<()> {
        let mut wait = LongWait::new(self);
        loop {
            match file.try_lock() {
                Ok(()) => break,
                Err(TryLockError::WouldBlock) => wait.pause(),
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
        wait.end();
        Ok(())
    }
}

struct LongWait<'a> {
    waiter: &'a Waiter,
    began: Instant,
    is_reported: bool,
}

impl<'a> LongWait<'a> {
    fn new(waiter: &'a Waiter) -> Self {
        Self { waiter, began: Instant::now(), is_reported: false }
    }

    fn pause(&mut self) {
        if !self.is_reported && self.began.elapsed() >= WAIT_INTERVAL {
            self.is_reported = true;
            let database = self.waiter.database.display();
            tracing::warn!(%database, "another process holds the session store");
            (self.waiter.listener)(&format!(
                "waiting for the session store, which another process holds locked. If that is a \
                 posse that was stopped, as by Ctrl-Z, let it go on or end it. The store is {database}"
            ));
        }
        let pause = if self.is_reported { WAIT_INTERVAL / 20 } else { FILE_LOCK_POLL };
        std::thread::sleep(pause);
    }

    fn end(self) {
        if self.is_reported {
            (self.waiter.listener)("the session store is free again");
        }
    }
}
