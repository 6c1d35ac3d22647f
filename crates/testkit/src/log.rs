use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::watch;

use crate::Seen;

/// How long a test waits for a condition. This is long enough for a busy machine, so only a failing
/// test waits for all of it.
pub const DEADLINE: Duration = Duration::from_secs(180);

/// What a stand-in has accepted and refused.
#[derive(Default)]
pub(crate) struct Log {
    requests: Mutex<Vec<Seen>>,
    refusals: Mutex<Vec<String>>,
    for_threads: Condvar,
    for_tasks: watch::Sender<()>,
}

/// A failed assertion in one thread must not hide the log from the others.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Log {
    pub fn accept(&self, seen: Seen) {
        lock(&self.requests).push(seen);
        self.for_threads.notify_all();
        self.for_tasks.send_replace(());
    }

    pub fn refuse(&self, reason: &str) {
        lock(&self.refusals).push(reason.to_owned());
    }

    pub fn requests(&self) -> Vec<Seen> {
        lock(&self.requests).clone()
    }

    pub fn refusals(&self) -> Vec<String> {
        lock(&self.refusals).clone()
    }

    #[track_caller]
    pub fn block_until(&self, ready: impl Fn(&[Seen]) -> bool) {
        let (requests, wait) = self
            .for_threads
            .wait_timeout_while(lock(&self.requests), DEADLINE, |requests| !ready(requests))
            .unwrap_or_else(PoisonError::into_inner);
        assert!(
            !wait.timed_out(),
            "the awaited request never came; requests ended with {:#?}, and refusals were {:#?}",
            requests.iter().map(Seen::last).collect::<Vec<_>>(),
            self.refusals(),
        );
    }

    pub async fn until(&self, ready: impl Fn(&[Seen]) -> bool) {
        let mut changes = self.for_tasks.subscribe();
        let wait = async {
            while !ready(&lock(&self.requests)) {
                let _ = changes.changed().await;
            }
        };
        let waited = tokio::time::timeout(DEADLINE, wait).await;
        assert!(
            waited.is_ok(),
            "the awaited request never came; refusals were {:#?}",
            self.refusals()
        );
    }
}
