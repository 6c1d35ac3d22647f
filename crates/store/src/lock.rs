//! The one writer of a session. The kernel drops the lock when its process dies.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A look at whether a session runs holds its lock for a moment, so a writer tries this often.
const TRIES: u32 = 20;
const RETRY_PAUSE: Duration = Duration::from_millis(5);

pub(crate) struct WriterLock {
    path: PathBuf,
    _file: File,
}

impl WriterLock {
    pub fn is_held(path: &Path) -> bool {
        let Ok(file) = File::open(path) else { return false };
        matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
    }

    /// Takes the lock, or returns `None` if someone else holds it.
    pub fn take(path: PathBuf) -> io::Result<Option<Self>> {
        let mut tries = 0;
        loop {
            let file = File::options().append(true).create(true).open(&path)?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) if tries == TRIES => return Ok(None),
                Err(TryLockError::WouldBlock) => {
                    tries += 1;
                    std::thread::sleep(RETRY_PAUSE);
                    continue;
                }
                locked => locked?,
            }
            // The last holder may have removed the file between our opening and our locking it.
            let locked = file.metadata()?.ino();
            if fs::metadata(&path).is_ok_and(|named| named.ino() == locked) {
                return Ok(Some(Self { path, _file: file }));
            }
        }
    }
}

impl Drop for WriterLock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
