//! Copying a session, for a fork.

use std::path::{Path, PathBuf};
use std::{fs, io};

use rusqlite::{TransactionBehavior, params};

use crate::{Store, StoreError};

impl Store {
    /// Stores the session `id`, as of its entry `until`, a second time as `copy`. The folders of
    /// its extensions are copied from the first of `files` to the second.
    ///
    /// # Errors
    ///
    /// Fails if the session has had no task, or if the store cannot be written.
    pub fn copy(
        &mut self,
        id: &str,
        until: u64,
        copy: &str,
        [files, copied_files]: &[PathBuf; 2],
    ) -> Result<(), StoreError> {
        let key = self.find(id, Path::new(""))?.key;
        copy_folders(files, copied_files)
            .map_err(|source| StoreError::Open { path: copied_files.clone(), source })?;
        let copied = self.when_unlocked(|store| store.copy_rows(key, until, copy));
        copied.map_err(|error| self.failed(error))
    }

    fn copy_rows(&mut self, session: i64, until: u64, copy: &str) -> rusqlite::Result<()> {
        let write = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let columns = "workspace, created_ms, used_ms, task, status, agents, cost_usd, \
                       unconfirmed_usd, has_map, items, passed, failed";
        write.execute(
            &format!(
                "INSERT INTO sessions (id, {columns}) SELECT ?, {columns} FROM sessions WHERE key = ?"
            ),
            params![copy, session],
        )?;
        // A client that catches up relies on the rows being in the order of the entries.
        write.execute(
            "INSERT INTO entries (session, agent, seq, at_ms, record)
             SELECT ?, agent, seq, at_ms, record FROM entries WHERE session = ? AND seq <= ?
             ORDER BY seq",
            params![write.last_insert_rowid(), session, until as i64],
        )?;
        write.commit()
    }
}

/// Each extension has a folder of plain files. The files beside those folders are about one run.
fn copy_folders(from: &Path, to: &Path) -> io::Result<()> {
    for folder in from.read_dir().into_iter().flatten() {
        let folder = folder?;
        for file in folder.path().read_dir().into_iter().flatten() {
            let file = file?;
            let copied_folder = to.join(folder.file_name());
            fs::create_dir_all(&copied_folder)?;
            fs::copy(file.path(), copied_folder.join(file.file_name()))?;
        }
    }
    Ok(())
}
