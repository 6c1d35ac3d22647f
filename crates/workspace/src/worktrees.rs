//! [`Workspaces`] as git worktrees.
//!
//! A sub-agent's worktree has the agent's name, so its paths are the same in every task. Its folder
//! exists only during a task, or while it holds something that git does not keep.

mod merging;
mod named;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use posse_core::stored::{Commits, Patch};
use posse_core::{Place, Prepared, Processes, Workspaces, async_trait};
use tokio::sync::OnceCell;

pub(crate) use self::merging::finish_old_merge;
pub(crate) use self::named::{NamedWorktree, old_markers};
use crate::project::{Project, WorktreeOptions};
use crate::queue::{MergeQueue, Pool, QueueOptions};
use crate::work_refs::WorkRefs;
use crate::worktree::Worktree;
use crate::{Replica, Result};

/// Makes worktrees of the repository around one workspace.
pub struct GitWorktrees {
    workspace: PathBuf,
    processes: Arc<dyn Processes>,
    options: WorktreeOptions,
    /// The pool also holds the project. Both are made at the first use.
    pool: OnceCell<Arc<Pool>>,
    /// The worktrees of the sub-agents that are at work.
    in_use: Mutex<HashMap<String, Worktree>>,
    queues: Mutex<HashMap<String, Arc<MergeQueue>>>,
}

impl GitWorktrees {
    /// Neither git nor the repository is looked at before the first use.
    pub fn new(workspace: &Path, processes: Arc<dyn Processes>, options: WorktreeOptions) -> Self {
        Self {
            workspace: workspace.to_owned(),
            processes,
            options,
            pool: OnceCell::new(),
            in_use: Mutex::default(),
            queues: Mutex::default(),
        }
    }

    async fn pool(&self) -> Result<&Arc<Pool>> {
        let open = async || {
            let project =
                Project::open(&self.workspace, self.processes.clone(), self.options.clone());
            Ok(Arc::new(Pool::new(Arc::new(project.await?))))
        };
        self.pool.get_or_try_init(open).await
    }

    /// Returns the project, and marks the session of the agent or queue `name` as running.
    async fn project_for(&self, name: &str) -> Result<&Arc<Project>> {
        let project = &self.pool().await?.project;
        project.mark_in_use(name);
        Ok(project)
    }

    /// Returns the merge queue that `options` describe. All items of one map get the same queue.
    ///
    /// # Errors
    ///
    /// Fails if git is too old, or does not accept the repository.
    pub async fn queue(&self, options: QueueOptions) -> Result<Arc<MergeQueue>> {
        self.project_for(&options.name).await?;
        let pool = self.pool().await?;
        let mut queues = self.queues.lock();
        if let Some(queue) = queues.get(&options.name).filter(|queue| queue.options == options) {
            return Ok(queue.clone());
        }
        let queue = Arc::new(MergeQueue::new(pool.clone(), options));
        queues.insert(queue.options.name.clone(), queue.clone());
        Ok(queue)
    }

    /// Forgets the queue `name` when its map has ended. The pool's idle worktrees are removed,
    /// because the next map may need other dependencies. If the map `is_complete`, it will never be
    /// resumed, so the queue's refs are deleted too.
    ///
    /// # Errors
    ///
    /// Fails if the repository cannot be opened, or the refs cannot be deleted.
    pub async fn end_queue(&self, name: &str, is_complete: bool) -> Result<()> {
        self.queues.lock().remove(name);
        let pool = self.pool().await?;
        let deleted =
            if is_complete { MergeQueue::delete(&pool.project, name).await } else { Ok(()) };
        pool.drain().await;
        deleted
    }

    /// The session's side of the exchange with a worker, for the open worktree that has `place`.
    pub async fn replica(&self, place: &Place) -> Result<Replica> {
        Replica::beside(&self.pool().await?.project, place).await
    }

    /// Whether the agent `name` has work on its branch, which goes once that work is merged.
    pub async fn has_unmerged_work(&self, name: &str) -> Result<bool> {
        Ok(WorkRefs::read(self.pool().await?.project.git(), name).await?.work.is_some())
    }

    /// Describes the work on the branch of the agent `name`.
    pub async fn unmerged_patch(&self, name: &str) -> Result<Patch> {
        let project = &self.pool().await?.project;
        match WorkRefs::read(project.git(), name).await?.work {
            Some(work) => project.patch_of(&work).await,
            None => Ok(Patch::default()),
        }
    }

    /// The exact patch between `commits`, binary files included.
    ///
    /// # Errors
    ///
    /// Fails if git no longer has the commits.
    pub async fn whole_patch(&self, commits: &Commits) -> Result<Vec<u8>> {
        self.pool().await?.project.whole_patch(commits).await
    }

    /// Joins `texts`, which are patches that follow one another from the commit `base`, into one.
    ///
    /// # Errors
    ///
    /// Fails if git no longer has `base`, or if a patch does not fit those before it.
    pub async fn net_patch(&self, base: &str, texts: &[Vec<u8>]) -> Result<Vec<u8>> {
        self.pool().await?.project.net_patch(base, texts).await
    }

    /// Takes all of `patches` out of the user's files. Returns what that changed, or `None` if the
    /// files have none of the patches.
    ///
    /// # Errors
    ///
    /// Returns [`Conflict`](posse_core::WorkspaceError::Conflict), with nothing changed, if the same
    /// lines have been changed since.
    pub async fn revert(&self, patches: &[Arc<Patch>]) -> Result<Option<Patch>> {
        self.pool().await?.project.clone().revert(patches).await
    }

    /// Lets a merge that is being written finish, and removes the worktrees that hold no work.
    pub async fn shut_down(&self) {
        if let Some(pool) = self.pool.get() {
            pool.project.wait_for_merges().await;
            pool.drain().await;
            if let Err(error) = crate::folders::remove(&pool.project.run_folder) {
                tracing::debug!(%error, "this run's folder could not be removed");
            }
        }
    }

    async fn try_put_away(&self, name: &str) -> Result<String> {
        let project = self.project_for(name).await?;
        let in_use = self.in_use.lock().remove(name);
        match in_use {
            Some(worktree) => NamedWorktree::new(project, name).put_away(worktree).await,
            None => NamedWorktree::new(project, name).put_away_if_there().await,
        }
    }
}

#[async_trait]
impl Workspaces for GitWorktrees {
    async fn snapshot(&self) -> Result<String> {
        let project = &self.pool().await?.project;
        project.snapshot(&project.lock().await?).await
    }

    async fn open(&self, name: &str, snapshot: Option<&str>) -> Result<Place> {
        let project = self.project_for(name).await?;
        // An attempt that crashed has left its entry here, which still holds the worktree's lock.
        self.in_use.lock().remove(name);
        let (worktree, place) = NamedWorktree::new(project, name).open(snapshot).await?;
        self.in_use.lock().insert(name.to_owned(), worktree);
        Ok(place)
    }

    async fn put_away(&self, name: &str) -> String {
        self.try_put_away(name).await.unwrap_or_else(|error| match self.pool.get() {
            Some(pool) => format!(
                "Its work is in {}, and may not be on its branch: {error}",
                NamedWorktree::new(&pool.project, name).paths.folder.display()
            ),
            None => format!("Its worktree is left as it is: {error}"),
        })
    }

    async fn plan_merge(&self, name: &str) -> Result<Prepared> {
        let project = self.project_for(name).await?;
        self.in_use.lock().remove(name);
        merging::plan(project, name).await
    }
}
