//! Locks that all posse processes share. The kernel drops one when its process dies.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;

use tokio::sync::oneshot;

use crate::FileId;
use crate::folders::make_private;

/// The lock on a file or a folder. Dropping it unlocks.
#[derive(Debug)]
pub(crate) struct FileLock(File);

impl FileLock {
    /// Takes the lock on `path`, unless someone else has it.
    pub fn try_take(path: &Path) -> io::Result<Option<Self>> {
        let file = File::open(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Waits for the lock on `path`.
    pub async fn take(path: &Path) -> io::Result<Self> {
        if let Some(lock) = Self::try_take(path)? {
            return Ok(lock);
        }
        let file = File::open(path)?;
        let (sender, receiver) = oneshot::channel();
        // This is not `spawn_blocking`, because tokio would wait for that thread when it shuts
        // down.
        std::thread::Builder::new().spawn(move || sender.send(file.lock().map(|()| Self(file))))?;
        receiver.await.map_err(io::Error::other)?
    }

    /// Makes `folder` if it is missing, and waits for the lock on it.
    pub async fn on_new_folder(folder: &Path) -> io::Result<Self> {
        loop {
            make_private(folder)?;
            // Until the folder is locked, another posse may mistake it for a leftover and remove
            // it.
            match Self::take(folder).await {
                Ok(lock) if lock.is_still_at(folder) => return Ok(lock),
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
    }

    /// Whether `path` still names the file or folder that is locked.
    pub fn is_still_at(&self, path: &Path) -> bool {
        let named = fs::metadata(path).map(|found| FileId::of(&found)).ok();
        named.is_some() && named == self.0.metadata().map(|found| FileId::of(&found)).ok()
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Closing is not enough: a child process that is just starting has a copy of the
        // descriptor, and would keep the lock.
        let _ = self.0.unlock();
    }
}
