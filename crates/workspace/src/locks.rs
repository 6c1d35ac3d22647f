//! Locks on files, among the threads of one process.

use std::collections::HashMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::FileId;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Key {
    Path(PathBuf),
    File(FileId),
}

/// Makes the users of one file take turns, in the order in which they came.
///
/// Waiting blocks, so wait on the thread that does the work. A dropped future then cannot end a
/// turn while its write goes on. A caller that needs both kinds of turn must take the path's turn
/// first, so that no two callers deadlock.
#[derive(Debug, Default)]
pub struct Locks {
    in_use: parking_lot::Mutex<HashMap<Key, Arc<Mutex<()>>>>,
}

impl Locks {
    /// Waits for a turn at a resolved path, which need not exist.
    pub fn path(&self, path: &Path) -> Turn<'_> {
        self.wait(Key::Path(path.to_owned()))
    }

    /// Waits for a turn at a file that has several names. Returns `None` for a file with one name,
    /// for which the path's turn is enough.
    pub fn hard_links(&self, file: &Metadata) -> Option<Turn<'_>> {
        (file.nlink() > 1).then(|| self.wait(Key::File(FileId::of(file))))
    }

    fn wait(&self, key: Key) -> Turn<'_> {
        let lock = self.in_use.lock().entry(key.clone()).or_default().clone();
        Turn { locks: self, key, guard: Some(lock.blocking_lock_owned()) }
    }
}

/// One user's turn at a file. It ends when dropped.
#[derive(Debug)]
#[must_use]
pub struct Turn<'a> {
    locks: &'a Locks,
    key: Key,
    guard: Option<OwnedMutexGuard<()>>,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        drop(self.guard.take());
        // Each waiter holds a reference. If only the map's own is left, nobody waits and the entry
        // can go.
        let mut in_use = self.locks.in_use.lock();
        if in_use.get(&self.key).is_some_and(|lock| Arc::strong_count(lock) == 1) {
            in_use.remove(&self.key);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    use std::{fs, thread};

    use super::*;

    /// Eight threads count to 200 each, in a way that loses counts unless they take turns.
    fn count<'a>(take_turn: impl Fn(usize) -> Option<Turn<'a>> + Sync) -> usize {
        let total = AtomicUsize::new(0);
        thread::scope(|scope| {
            for index in 0..8 {
                let (total, take_turn) = (&total, &take_turn);
                scope.spawn(move || {
                    for _ in 0..200 {
                        let _turn = take_turn(index);
                        let seen = total.load(SeqCst);
                        thread::yield_now();
                        total.store(seen + 1, SeqCst);
                    }
                });
            }
        });
        total.into_inner()
    }

    #[test]
    fn users_of_one_path_take_turns_and_leave_no_entry() {
        let locks = Locks::default();
        let other = locks.path("/other".as_ref());
        assert_eq!(count(|_| Some(locks.path("/file".as_ref()))), 1600);
        drop(other);
        assert!(locks.in_use.lock().is_empty());
    }

    #[test]
    fn hard_links_to_one_file_take_turns() {
        let scratch = tempfile::tempdir().unwrap();
        let names = ["a", "b"].map(|name| scratch.path().join(name));
        fs::write(&names[0], "").unwrap();
        fs::hard_link(&names[0], &names[1]).unwrap();
        let files = names.map(|name| name.metadata().unwrap());
        let locks = Locks::default();
        assert_eq!(count(|index| locks.hard_links(&files[index % 2])), 1600);
        assert!(locks.in_use.lock().is_empty());
    }
}
