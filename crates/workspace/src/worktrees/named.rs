//! The worktree that has one agent's name: opening it for a task, and putting it away after one.

use std::path::PathBuf;
use std::sync::Arc;

use posse_core::Place;

use crate::Result;
use crate::file_lock::FileLock;
use crate::folders;
use crate::git::{Merged, conflict_notice};
use crate::project::Project;
use crate::work::{NO_CHANGE, Work};
use crate::work_refs::WorkRefs;
use crate::worktree::{Paths, Worktree};

const ON_NEW_BASE: &str = "Your work could not be merged, so your worktree now starts from the \
    workspace's files as they are today, with your changes on top.";

pub(crate) struct NamedWorktree<'a> {
    project: &'a Arc<Project>,
    name: &'a str,
    pub paths: Paths,
}

/// The files that release 0.1.0 kept beside a worktree. If the first exists, the worktree may hold
/// work.
pub(crate) fn old_markers(paths: &Paths) -> [PathBuf; 3] {
    ["ready", "index", "index.lock"].map(|ending| paths.folder.with_extension(ending))
}

impl<'a> NamedWorktree<'a> {
    pub fn new(project: &'a Arc<Project>, name: &'a str) -> Self {
        Self { project, name, paths: Paths::of(project, name) }
    }

    pub fn exists(&self) -> bool {
        self.paths.state.exists() || self.paths.folder.exists()
    }

    /// Opens the worktree for a task. An agent with no earlier work starts from `snapshot`, or else
    /// from the user's files as they are now.
    pub async fn open(&self, snapshot: Option<&str>) -> Result<(Worktree, Place)> {
        let project = self.project;
        let refs = WorkRefs::read(project.git(), self.name).await?;
        let work = match (&refs.work, snapshot) {
            (Some(work), _) => work.clone(),
            (None, Some(snapshot)) => Work::starting_at(snapshot),
            (None, None) => Work::starting_at(&project.snapshot(&project.lock().await?).await?),
        };
        let lock = Arc::new(FileLock::on_new_folder(&self.paths.state).await?);
        let mut worktree = match self.adopt(&lock, &refs).await? {
            Some(worktree) => worktree,
            None => {
                Worktree::make(project, self.paths.clone(), lock, Some(self.name), &work).await?
            }
        };
        worktree.finish_rebase().await?;
        let mut place = worktree.place()?;
        if refs.is_behind {
            place.notice = Some(self.move_to_new_base(&mut worktree).await?);
            project.git().update_refs(&refs.updates_to_forget_merges()).await?;
        }
        Ok((worktree, place))
    }

    /// Rebases the work onto the user's files as they are now. Returns the message for the agent.
    async fn move_to_new_base(&self, worktree: &mut Worktree) -> Result<String> {
        let work = worktree.capture().await?;
        let onto = self.project.snapshot(&self.project.lock().await?).await?;
        match self.project.git().merge(&work, &onto).await? {
            Merged::Clean(tree) => {
                worktree.rebase(&onto, &tree).await?;
                Ok(ON_NEW_BASE.into())
            }
            Merged::Conflicted(conflict) => {
                worktree.rebase_with_markers(&work, &conflict).await?;
                Ok(format!("{ON_NEW_BASE} {}", conflict_notice(&conflict, &work)))
            }
        }
    }

    /// Returns the worktree that is on disk, if there is one and it was completely made.
    async fn adopt(&self, lock: &Arc<FileLock>, refs: &WorkRefs) -> Result<Option<Worktree>> {
        let project = self.project;
        let paths = &self.paths;
        let mut worktree = Worktree::adopt(project, paths.clone(), lock.clone())?;
        let markers = old_markers(paths);
        if worktree.is_none()
            && markers[0].exists()
            && paths.folder.exists()
            && let Some(work) = &refs.work
        {
            let adopted =
                Worktree::adopt_old(project, paths.clone(), lock.clone(), self.name, work);
            worktree = Some(adopted.await?);
        }
        for marker in &markers {
            folders::remove(marker)?;
        }
        if let Some(worktree) = &mut worktree {
            worktree.resume_kept(refs.work.as_ref())?;
        }
        Ok(worktree)
    }

    /// Saves the work on the agent's branch, and returns a report that says what it is and where.
    /// The worktree is removed, unless it holds files that git does not keep.
    pub async fn put_away(&self, mut worktree: Worktree) -> Result<String> {
        let work = worktree.capture().await?;
        let mut report = self.project.keep_work(self.name, &work).await?;
        if let Some(warning) = worktree.dependency_warning() {
            report = format!("{report}\n{warning}");
        }
        let leftovers = worktree.ignored_work();
        if leftovers.is_empty() {
            worktree.remove().await?;
            return Ok(report);
        }
        worktree.mark_kept(&work).await?;
        Ok(format!(
            "{}\nIts worktree stays at {}, for what git does not keep: {}",
            report.replace(NO_CHANGE, "There is nothing to merge."),
            self.paths.folder.display(),
            leftovers.names()
        ))
    }

    /// Like [`NamedWorktree::put_away`], for a worktree that this process does not have open. A
    /// kill or a stop may have left one, or one may have stayed for its ignored files.
    pub async fn put_away_if_there(&self) -> Result<String> {
        let refs = WorkRefs::read(self.project.git(), self.name).await?;
        if self.exists() {
            let lock = Arc::new(FileLock::on_new_folder(&self.paths.state).await?);
            match self.adopt(&lock, &refs).await? {
                Some(worktree) => return self.put_away(worktree).await,
                None => self.paths.remove(lock).await?,
            }
        }
        match &refs.work {
            Some(work) => self.project.keep_work(self.name, work).await,
            None => Ok(NO_CHANGE.to_owned()),
        }
    }
}
