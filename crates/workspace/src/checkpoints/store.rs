//! Where checkpoints are on disk.
//!
//! ```text
//! <hash of the workspace's path>/    The lock on this folder guards `plan` and each `undone`.
//!     copies, index                  See `cache`.
//!     plan/                          An undo or a redo that is being written.
//!     sessions/<session>/1, 2, ...   The spans. See `span_file`.
//!     sessions/<session>/undone      The numbers of the spans that are undone, in the order of that.
//! ```

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::CheckpointOptions;
use crate::Result;
use crate::apply::{GivenFiles, Receipt};
use crate::content::digest_of;
use crate::file_lock::FileLock;
use crate::folders::{self, blocking, entries, is_folder, make_private, name_of, read_record};

#[derive(Clone)]
pub(super) struct Store {
    pub workspace: Arc<Path>,
    /// The folder that all sessions of the workspace share.
    pub folder: PathBuf,
    pub session_folder: PathBuf,
}

impl Store {
    pub fn new(options: &CheckpointOptions) -> Self {
        let folder = options.folder.join(hashed(options.workspace.as_os_str().as_bytes()));
        let session_folder = folder_of(&folder, &options.session);
        Self { workspace: options.workspace.clone(), folder, session_folder }
    }

    /// What writes the user's files.
    pub fn files(&self) -> GivenFiles<'_> {
        GivenFiles { plan_folder: self.folder.join("plan"), workspace: &self.workspace }
    }

    /// Whether spans can be recorded now, without the lock.
    pub fn is_ready(&self) -> bool {
        is_folder(&self.session_folder) && !self.files().is_unfinished()
    }

    /// Waits for the lock that all processes share, and finishes an interrupted undo or redo.
    pub async fn lock(&self) -> Result<FileLock> {
        let lock = FileLock::on_new_folder(&self.folder).await?;
        // Finishing would make a deleted workspace again.
        if is_folder(&self.workspace) {
            self.files().finish(&lock).await?;
        }
        Ok(lock)
    }

    /// Like [`Store::lock`], but returns `None` if nothing is stored for the workspace.
    pub async fn lock_if_there(&self) -> Result<Option<FileLock>> {
        if !is_folder(&self.folder) {
            return Ok(None);
        }
        self.lock().await.map(Some)
    }

    /// The caller must have the lock, because the last session to go removes the shared folder.
    pub fn make_session_folder(&self) -> io::Result<()> {
        make_private(&self.session_folder)
    }

    /// The numbers of the stored spans, oldest first.
    pub fn span_numbers(&self) -> Vec<u64> {
        let files = entries(&self.session_folder);
        let mut numbers: Vec<_> =
            files.iter().filter_map(|file| name_of(file).parse().ok()).collect();
        numbers.sort_unstable();
        numbers
    }

    pub fn span_path(&self, number: u64) -> PathBuf {
        self.session_folder.join(number.to_string())
    }

    pub fn undone(&self) -> io::Result<Vec<u64>> {
        Ok(read_record(&self.session_folder.join("undone"))?.unwrap_or_default())
    }

    /// The record which says that exactly the spans in `undone` are undone.
    pub fn receipt_for(&self, undone: Vec<u64>) -> Receipt {
        Receipt { path: self.session_folder.join("undone"), record: undone.into_iter().collect() }
    }

    /// The caller must have the lock.
    pub fn copy_to(&self, session: &str) -> io::Result<()> {
        let target = folder_of(&self.folder, session);
        if target == self.session_folder || !is_folder(&self.session_folder) {
            return Ok(());
        }
        folders::remove(&target)?;
        make_private(&target)?;
        let names = self.span_numbers().into_iter().map(|number| number.to_string());
        for name in std::iter::once("undone".to_owned()).chain(names) {
            let [from, to] = [&self.session_folder, &target].map(|folder| folder.join(&name));
            // These files are replaced and never changed, so two sessions can share one.
            match fs::hard_link(&from, &to).or_else(|_| fs::copy(&from, &to).map(drop)) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// Removes the session's folder in each workspace, as it may have been resumed in another one.
    /// The last session of a workspace takes the shared folder with it.
    pub async fn remove(&self) -> Result<()> {
        // The plan of an interrupted undo would go too, and leave half of it in the user's files.
        drop(self.lock_if_there().await?);
        for shared in self.folder.parent().map(entries).unwrap_or_default() {
            let sessions = shared.join("sessions");
            let own = sessions.join(name_of(&self.session_folder));
            if !is_folder(&own) {
                continue;
            }
            let lock = FileLock::on_new_folder(&shared).await?;
            let remove = move || {
                let _lock = lock;
                folders::remove(&own)?;
                if entries(&sessions).is_empty() {
                    folders::remove(&shared)?;
                }
                Ok(())
            };
            blocking(remove).await?;
        }
        Ok(())
    }
}

/// A host may choose any text as a session's id, so an odd one is hashed.
fn folder_of(shared_folder: &Path, session: &str) -> PathBuf {
    let is_plain = (1..100).contains(&session.len())
        && session.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    let name = if is_plain { session.to_owned() } else { hashed(session.as_bytes()) };
    shared_folder.join("sessions").join(name)
}

fn hashed(bytes: &[u8]) -> String {
    format!("{:016x}", digest_of(bytes)[0])
}
