//! Items that change the same file land in the order in which they first tried to.
//!
//! An item keeps its turn while it is checked again or resolves a conflict, so it cannot lose the
//! same race twice. Items that change other files do not wait for it. A turn is a locked file in
//! `.git/posse/turns` that lists the item's files, so other posse processes respect it too. Only
//! fairness depends on turns: every landing is planned again under the merge lock.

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

/// How long an item waits for one earlier item. The limit matters if, for example, the user has
/// suspended the earlier item's process.
const LONGEST_TURN: Duration = Duration::from_secs(30 * 60);

/// An item's place in the order of landings. Dropping it lets the later items go on.
pub(super) struct LandingTurn {
    file: PathBuf,
    _lock: FileLock,
}

impl LandingTurn {
    /// Takes the next place in the order, and waits for each earlier item in the same `scope` that
    /// changes one of `paths`.
    pub async fn wait(project: &Arc<Project>, scope: &str, paths: &[&PathBuf]) -> Result<Self> {
        let list = path_list(paths.iter().map(|path| Path::new(scope).join(path)));
        let own_paths: HashSet<_> = fields(&list).collect();
        let folder = project.repository.git_dir.join("posse/turns");

        // Each file's name starts with its number. The merge lock keeps two items from choosing the
        // same number.
        let lock = project.lock().await?;
        make_private(&folder)?;
        let mut earlier = entries(&folder);
        let last = earlier.last().and_then(|file| name_of(file).split('-').next()?.parse().ok());
        let number = last.unwrap_or(0_u64) + 1;
        let file = folder.join(format!("{number:012}-{}", crate::random_name()));
        fs::write(&file, &list)?;
        let turn = Self { _lock: FileLock::take(&file).await?, file };
        drop(lock);

        earlier.retain(|file| {
            fs::read(file).is_ok_and(|theirs| fields(&theirs).any(|path| own_paths.contains(path)))
        });
        for file in earlier {
            match tokio::time::timeout(LONGEST_TURN, FileLock::take(&file)).await {
                Ok(Ok(_lock)) => {
                    // The earlier turn is over. Its file is still there if its process was killed.
                    let _ = fs::remove_file(&file);
                }
                // Usually the earlier turn has ended already, and its file is gone.
                Ok(Err(_)) => {}
                Err(_elapsed) => {
                    tracing::warn!(?file, "an item stopped waiting for an earlier item's turn");
                }
            }
        }
        Ok(turn)
    }
}

impl Drop for LandingTurn {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.file);
    }
}
