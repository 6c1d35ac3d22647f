//! The folders that sandboxes write to, beside the workspace.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use posse_core::AgentId;

/// A temporary folder, which is made when it is first needed. Dropping this value removes it.
#[derive(Default)]
pub(crate) struct Scratch(Mutex<Option<PathBuf>>);

impl Scratch {
    /// Uses `top`, and not a new folder in the system's temporary folder.
    pub fn set_top(&self, top: PathBuf) {
        *self.0.lock() = Some(top);
    }

    /// The `$TMPDIR` of `owner`. Its path is short, because the path of a Unix socket has a low
    /// limit.
    pub(super) fn temporary_folder(&self, owner: AgentId) -> io::Result<PathBuf> {
        let folder = self.top()?.join(owner.to_string());
        fs::create_dir_all(&folder)?;
        Ok(folder)
    }

    /// The folder where posse keeps other files for `owner`. The agent cannot write to the folder
    /// itself.
    pub(super) fn support_folder(&self, owner: AgentId) -> io::Result<PathBuf> {
        Ok(self.top()?.join(support_name(owner)))
    }

    pub async fn remove_folder_of(&self, owner: AgentId) {
        let Some(top) = self.0.lock().clone() else { return };
        for folder in [top.join(owner.to_string()), top.join(support_name(owner))] {
            if folder.exists() {
                let _ = tokio::task::spawn_blocking(move || remove(&folder)).await;
            }
        }
    }

    pub fn remove_all(&self) {
        if let Some(top) = self.0.lock().take() {
            remove(&top);
        }
    }

    fn top(&self) -> io::Result<PathBuf> {
        let mut top = self.0.lock();
        if let Some(top) = &*top {
            return Ok(top.clone());
        }
        let made = tempfile::Builder::new()
            .prefix(&posse_core::text::temporary_prefix())
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(std::env::temp_dir().canonicalize()?)?;
        Ok(top.insert(made.keep()).clone())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.remove_all();
    }
}

fn support_name(owner: AgentId) -> String {
    format!("{owner}-support")
}

/// Removes `folder`. What cannot be removed now is left to `posse clean`.
fn remove(folder: &Path) {
    if fs::remove_dir_all(folder).is_err() {
        make_writable(folder);
        if let Err(error) = fs::remove_dir_all(folder) {
            tracing::debug!(%error, ?folder, "a sandbox's folder could not be removed");
        }
    }
}

/// Go and overlays both make folders that their owner may not change.
fn make_writable(path: &Path) {
    if path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        let _ = fs::set_permissions(path, Permissions::from_mode(0o700));
        let Ok(entries) = path.read_dir() else { return };
        for entry in entries.flatten() {
            make_writable(&entry.path());
        }
    }
}
