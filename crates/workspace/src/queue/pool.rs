//! The worktrees that items use one after another, so that dependencies are copied once and builds
//! stay warm. There are never more of them than items that run at once.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::Result;
use crate::file_lock::FileLock;
use crate::folders::name_of;
use crate::project::Project;
use crate::work::Work;
use crate::worktree::{Paths, Worktree};

/// Starts the name of each worktree in a pool. No agent's name has an underscore, so these names
/// never clash with those of the agents' own worktrees.
const PREFIX: &str = "pool_";

pub(crate) struct Pool {
    pub project: Arc<Project>,
    /// The worktrees that this process has made and that no item uses now.
    idle: Mutex<Vec<Worktree>>,
    /// The worktrees that may hold an agent's work, by that agent's name. This includes the
    /// worktrees that a killed run has left.
    claimed: Mutex<HashMap<String, Paths>>,
}

impl Pool {
    pub fn new(project: Arc<Project>) -> Self {
        let claimed = on_disk(&project).filter_map(|paths| Some((paths.claimed_by()?, paths)));
        Self { claimed: Mutex::new(claimed.collect()), idle: Mutex::default(), project }
    }

    /// Returns a worktree that holds `work`, for the agent `name` or for a final check. It reuses
    /// an idle worktree if it can, and otherwise makes a new one.
    pub async fn take(&self, name: Option<&str>, work: &Work) -> Result<Worktree> {
        let worktree = match self.reuse(name, work).await {
            Some(worktree) => worktree,
            None => {
                let paths = Paths::of(&self.project, &format!("{PREFIX}{}", crate::random_name()));
                let lock = Arc::new(FileLock::on_new_folder(&paths.state).await?);
                Worktree::make(&self.project, paths, lock, name, work).await?
            }
        };
        if let Some(name) = name {
            self.claimed.lock().insert(name.to_owned(), worktree.paths.clone());
        }
        Ok(worktree)
    }

    async fn reuse(&self, name: Option<&str>, work: &Work) -> Option<Worktree> {
        let mut worktree = self.idle.lock().pop()?;
        if let Err(error) = worktree.reset(name, work).await {
            tracing::warn!(%error, "a worktree could not be reset, and is made anew");
            discard(worktree).await;
            return None;
        }
        Some(worktree)
    }

    /// Returns the worktree in which an earlier attempt of the agent `name` left its work, if any.
    pub async fn find(&self, name: &str) -> Result<Option<Worktree>> {
        let Some(paths) = self.claimed.lock().get(name).cloned() else { return Ok(None) };
        if paths.claimed_by().as_deref() != Some(name) {
            return Ok(None);
        }
        let lock = Arc::new(FileLock::take(&paths.state).await?);
        Worktree::adopt(&self.project, paths, lock)
    }

    /// Takes a worktree back. Its work must be saved elsewhere, and its files must not have changed
    /// since the last capture. A worktree that cannot be reset is removed.
    pub async fn give_back(&self, mut worktree: Worktree) {
        if let Some(name) = worktree.owner() {
            self.claimed.lock().remove(name);
        }
        if let Err(error) = worktree.release() {
            tracing::warn!(%error, "a worktree could not be released, and is not used again");
            discard(worktree).await;
        } else if worktree.can_be_reset() {
            self.idle.lock().push(worktree);
        } else {
            discard(worktree).await;
        }
    }

    /// Removes the worktrees that hold no work and that nobody uses, including those of killed
    /// runs.
    pub async fn drain(&self) {
        self.idle.lock().clear();
        let mut removals = tokio::task::JoinSet::new();
        for paths in on_disk(&self.project) {
            if let Ok(Some(lock)) = FileLock::try_take(&paths.state)
                && !paths.is_claimed()
            {
                removals.spawn(async move { paths.remove(Arc::new(lock)).await });
            }
        }
        for error in removals.join_all().await.into_iter().filter_map(Result::err) {
            tracing::warn!(%error, "a worktree could not be removed");
        }
    }
}

/// Lists the pool worktrees that any posse process has made for this checkout.
fn on_disk(project: &Project) -> impl Iterator<Item = Paths> {
    let all = Paths::all(&project.home, &project.repository.common_dir).into_iter();
    all.filter(|paths| {
        name_of(&paths.state).starts_with(PREFIX)
            && paths.origin().as_ref() == Some(&project.repository.git_dir)
    })
}

async fn discard(worktree: Worktree) {
    if let Err(error) = worktree.remove().await {
        tracing::warn!(%error, "a worktree could not be removed");
    }
}
