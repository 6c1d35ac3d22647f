//! Items that change the same file land in the order in which they first tried to.
//!
//! An item keeps its turn while it is checked again or resolves a conflict, so it cannot lose the
//! same race twice. Items that change other files pass it. A turn is a locked file in
//! `.git/posse/turns` that lists the item's files, and so binds other posse processes too. Only
//! fairness depends on it: every landing is planned afresh under the merge lock.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::Result;
use crate::file_lock::FileLock;
use crate::folders::{entries, make_private, name_of};
use crate::git::{fields, path_list};
use crate::project::Project;

/// How long one item may keep the others waiting, such as one whose process the user has stopped.
const LONGEST_TURN: Duration = Duration::from_secs(30 * 60);

pub(super) struct Turn {
    file: PathBuf,
    _lock: FileLock,
}

impl Turn {
    /// Waits until no earlier item with the same `destination` has one of `paths` among its own.
    pub async fn wait(
        project: &Arc<Project>,
        destination: &str,
        paths: &[&PathBuf],
    ) -> Result<Self> {
        let list = path_list(paths.iter().map(|path| Path::new(destination).join(path)));
        let own: HashSet<_> = fields(&list).collect();
        let folder = project.repository.git_dir.join("posse/turns");

        let lock = project.lock().await?;
        make_private(&folder)?;
        let mut earlier = entries(&folder);
        let last = earlier.last().and_then(|file| name_of(file).split('-').next()?.parse().ok());
        let file =
            folder.join(format!("{:012}-{}", last.unwrap_or(0_u64) + 1, crate::random_name()));
        fs::write(&file, &list)?;
        let turn = Self { _lock: FileLock::take(&file).await?, file };
        drop(lock);

        earlier.retain(|file| {
            fs::read(file).is_ok_and(|theirs| fields(&theirs).any(|it| own.contains(it)))
        });
        for file in earlier {
            if let Ok(Ok(_over)) = tokio::time::timeout(LONGEST_TURN, FileLock::take(&file)).await {
                // It is still there if its process was killed.
                let _ = fs::remove_file(&file);
            }
        }
        Ok(turn)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.file);
    }
}
