//! Deleting a session, so that its text is gone and the file is smaller. This works on a full disk.
//!
//! Every change needs room in SQLite's log. So the store keeps a spare file to give up, and deletes
//! in steps that fit in its room.

use std::fs::{self, OpenOptions};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rusqlite::{ErrorCode, params};
use rustix::fs::{FallocateFlags, fallocate, statvfs};

use crate::database::BUSY_TIMEOUT;
use crate::{Store, StoreError, Summary, WaitListener};

const SPARE_FILE: &str = "spare-room";
const SMALL_SPARE_BYTES: u64 = 256 << 10;
/// A database of this size or more has this much spare room.
const LARGE_SPARE_BYTES: u64 = 4 << 20;
/// How many entries, or pages, the first step takes. It takes fewer while the disk has no room.
const FIRST_STEP: u32 = 4096;

impl Store {
    /// Removes the session `id` from the store in `folder`, overwrites its text, and shrinks the file.
    /// It also removes the folder that `files_of` names for the session's id. Returns the session.
    ///
    /// # Errors
    ///
    /// Fails if the session is unknown or in use, or if SQLite fails. The next deletion removes
    /// whatever an interrupted one has left in the database.
    pub fn delete(
        folder: &Path,
        id: &str,
        workspace: &Path,
        files_of: impl FnOnce(&str) -> PathBuf,
        listener: WaitListener,
    ) -> Result<Summary, StoreError> {
        // Even opening the database needs some room.
        let _ = fs::remove_file(folder.join(SPARE_FILE));
        let mut store = Self::open_with_listener(folder, listener)?;
        let deleted = store.find(id, workspace).and_then(|session| {
            store.delete_with_files(&session, files_of(&session.id))?;
            Ok(session)
        });
        store.keep_spare_room();
        deleted
    }

    fn delete_with_files(&mut self, session: &Summary, files: PathBuf) -> Result<(), StoreError> {
        let _lock = self.lock(&session.id)?;
        // The files are removed first, because nothing would lead to them once the session is gone.
        if files.exists() {
            fs::remove_dir_all(&files)
                .map_err(|source| StoreError::Files { path: files, source })?;
        }
        let erased = self.when_unlocked(|store| store.erase(session.key));
        let is_log_empty = erased.map_err(|error| self.failed(error))?;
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

    /// Erases the session's rows, and returns whether SQLite's log could be emptied afterwards.
    fn erase(&self, session: i64) -> rusqlite::Result<bool> {
        self.connection.pragma_update(None, "secure_delete", true)?;
        // From here on the session is gone. Its key is never used again.
        self.connection.execute("DELETE FROM sessions WHERE key = ?", [session])?;
        for orphan in self.keys_with_only_entries()? {
            self.in_steps(|count| self.delete_entries(orphan, count))?;
        }
        self.in_steps(|count| self.release_pages(count))?;
        self.rebuild_if_old()?;
        self.connection.busy_timeout(BUSY_TIMEOUT)?;
        let is_busy: bool =
            self.connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?;
        Ok(!is_busy)
    }

    /// Rebuilds a store that an older release made. Such a store cannot shrink in steps, and has
    /// stray copies of moved text.
    fn rebuild_if_old(&self) -> rusqlite::Result<()> {
        let shrinks: bool =
            self.connection.pragma_query_value(None, "auto_vacuum", |row| row.get(0))?;
        let size = self.path().metadata().map_or(0, |file| file.len());
        let free = statvfs(self.path()).map_or(0, |disk| disk.f_bavail * disk.f_frsize);
        // A rebuild copies the database twice, and must not take the room that running sessions
        // need.
        if !shrinks && free > 3 * size {
            self.connection.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")?;
        }
        Ok(())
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

    /// Deletes up to `count` entries of `session`, and returns whether there were any.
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
