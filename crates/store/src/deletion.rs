//! Deleting a session, so that its text is gone and the file is smaller. This works on a full disk.
//!
//! Every change needs room in SQLite's log. So the store keeps a spare file to give up, and deletes
//! in steps that fit in its room.

use std::fs::{self, OpenOptions};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rusqlite::{ErrorCode, params};
use rustix::fs::{FallocateFlags, fallocate};

use crate::{Store, StoreError, Summary};

const SPARE_FILE: &str = "spare-room";
const SMALL_SPARE_BYTES: u64 = 256 << 10;
/// A database of this size or more has this much spare room.
const LARGE_SPARE_BYTES: u64 = 4 << 20;
/// How many entries, or pages, the first step takes. It takes fewer while the disk has no room.
const FIRST_STEP: u32 = 4096;

impl Store {
    /// Opens the store in `folder` for [`Store::delete`], with room to work in.
    pub fn open_to_delete(folder: &Path) -> Result<Self, StoreError> {
        // The next new session makes it again.
        let _ = fs::remove_file(folder.join(SPARE_FILE));
        Self::open(folder)
    }

    /// Removes a session that nobody writes to, overwrites its text, and shrinks the file.
    ///
    /// # Errors
    ///
    /// If the session is in use, or SQLite fails. What a failure leaves, the next deletion removes.
    pub fn delete(&mut self, session: &Summary) -> Result<(), StoreError> {
        let _lock = self.lock(&session.id)?;
        let is_log_empty = self.erase(session.key).map_err(|error| self.failed(error))?;
        self.keep_spare_room();
        if is_log_empty { Ok(()) } else { Err(StoreError::StillInLog(session.id.clone())) }
    }

    /// Makes or enlarges the spare file, as far as the disk has room for it.
    pub(crate) fn keep_spare_room(&self) {
        let is_large = self.path().metadata().is_ok_and(|file| file.len() >= LARGE_SPARE_BYTES);
        let wanted = if is_large { LARGE_SPARE_BYTES } else { SMALL_SPARE_BYTES };
        let path = self.path().with_file_name(SPARE_FILE);
        if path.metadata().is_ok_and(|file| file.len() >= wanted) {
            return;
        }
        let spare = OpenOptions::new().append(true).create(true).mode(0o600).open(&path);
        let kept = spare.and_then(|file| Ok(fallocate(file, FallocateFlags::empty(), 0, wanted)?));
        if let Err(error) = kept {
            tracing::debug!(%error, "the store has no spare room for a deletion on a full disk");
        }
    }

    /// Says whether the log could be emptied afterwards.
    fn erase(&mut self, session: i64) -> rusqlite::Result<bool> {
        self.connection.pragma_update(None, "secure_delete", true)?;
        // From here on the session is gone. Its key is never used again.
        self.connection.execute("DELETE FROM sessions WHERE key = ?", [session])?;
        for orphan in self.keys_with_only_entries()? {
            self.in_steps(|count| self.delete_entries(orphan, count))?;
        }
        self.in_steps(|count| self.release_pages(count))?;
        // Pages that were rearranged earlier can hold stray copies of text. This also lets a store
        // of an older release shrink in steps from now on.
        if let Err(error) =
            self.connection.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
        {
            tracing::warn!(%error, "the store was not rebuilt after a deletion");
        }
        let is_busy: bool =
            self.connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?;
        Ok(!is_busy)
    }

    fn keys_with_only_entries(&self) -> rusqlite::Result<Vec<i64>> {
        let select =
            "SELECT DISTINCT session FROM entries WHERE session NOT IN (SELECT key FROM sessions)";
        self.connection.prepare(select)?.query_map([], |row| row.get(0))?.collect()
    }

    /// Repeats `step` until it says that it found nothing to do.
    fn in_steps(&self, step: impl Fn(u32) -> rusqlite::Result<bool>) -> rusqlite::Result<()> {
        let mut count = FIRST_STEP;
        loop {
            match step(count) {
                Ok(false) => return Ok(()),
                // The next step then writes over the log, and does not add to it.
                Ok(true) => self.connection.pragma_update(None, "wal_checkpoint", "PASSIVE")?,
                Err(error)
                    if count > 1 && error.sqlite_error_code() == Some(ErrorCode::DiskFull) =>
                {
                    count /= 4;
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Says whether there were any.
    fn delete_entries(&self, session: i64, count: u32) -> rusqlite::Result<bool> {
        let delete = "DELETE FROM entries WHERE rowid IN
            (SELECT rowid FROM entries WHERE session = ? LIMIT ?)";
        Ok(self.connection.execute(delete, params![session, count])? > 0)
    }

    /// Cuts free pages off the file, and says whether there were any.
    fn release_pages(&self, count: u32) -> rusqlite::Result<bool> {
        let mut release =
            self.connection.prepare(&format!("PRAGMA incremental_vacuum({count})"))?;
        let mut pages = release.query([])?;
        let mut has_released = false;
        while pages.next()?.is_some() {
            has_released = true;
        }
        Ok(has_released)
    }
}
