//! Finding and removing what runs have left behind. Nothing that a running posse uses is touched.

mod refs;
mod temporary;
mod worktrees;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use posse_core::Processes;

use crate::project::{MergePlan, Project};
use crate::repository::Repository;
use crate::work::Work;
use crate::{Result, WorktreeOptions, apply, failed, folders};

/// How much [`Cleaner`] removes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cleaning {
    /// Whether work that exists nowhere else goes too.
    pub is_forced: bool,
    /// Whether it only says what it would do.
    pub is_dry_run: bool,
}

/// Something that a run has left.
#[derive(Clone, Debug)]
pub struct Leftover {
    /// What it is, such as `worktree` or `branch`.
    pub kind: &'static str,
    /// Its path or its name.
    pub name: String,
    /// What would be lost with it, if anything would.
    pub loss: Option<String>,
    /// What became of it.
    pub fate: Fate,
}

/// What became of a [`Leftover`], or would in a run that is not dry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It is gone.
    Removed,
    /// It stays, as its removal was not forced.
    Kept,
    /// It stays, for this reason.
    Stuck(String),
}

/// Cleans up for one repository, for those that no longer exist, and among the temporary files.
pub struct Cleaner {
    how: Cleaning,
    home: PathBuf,
    found: Vec<Leftover>,
}

impl Cleaner {
    /// Cleans up for the repository around `workspace`, if there is one, and in posse's `home`.
    ///
    /// # Errors
    ///
    /// It fails if git is too old, or does not accept the repository.
    pub async fn run(
        workspace: &Path,
        home: &Path,
        secrets: Vec<PathBuf>,
        processes: Arc<dyn Processes>,
        how: Cleaning,
    ) -> Result<Vec<Leftover>> {
        let home = crate::resolve(Path::new("/"), home).map_err(failed)?;
        let mut cleaner = Self { how, home: home.clone(), found: Vec::new() };
        if let Some(repository) = Repository::around(workspace) {
            let options =
                WorktreeOptions { home: Some(home), secrets, ..WorktreeOptions::default() };
            let project = Arc::new(Project::open(&repository.top, processes, options).await?);
            if how.is_dry_run && apply::is_unfinished(&project) {
                return Err(failed(
                    "a merge is unfinished; `posse clean` without --dry-run completes it first",
                ));
            }
            cleaner.clean_temporary_files_of(&project).await?;
            cleaner.clean_worktrees_of(&project).await;
            cleaner.clean_refs_of(&project).await?;
        }
        cleaner.clean_up_after_lost_repositories().await;
        cleaner.clean_temporary_folder().await;
        Ok(cleaner.found)
    }

    /// Lists a leftover, and has `remove` remove it if it is to go.
    async fn settle(
        &mut self,
        kind: &'static str,
        name: String,
        loss: Option<String>,
        remove: impl Future<Output = Result<()>>,
    ) {
        let mut fate =
            if loss.is_some() && !self.how.is_forced { Fate::Kept } else { Fate::Removed };
        if fate == Fate::Removed
            && !self.how.is_dry_run
            && let Err(error) = remove.await
        {
            fate = Fate::Stuck(error.to_string());
        }
        self.found.push(Leftover { kind, name, loss, fate });
    }

    async fn settle_path(&mut self, kind: &'static str, path: &Path, loss: Option<String>) {
        let remove = async { Ok(folders::remove(path)?) };
        self.settle(kind, path.display().to_string(), loss, remove).await;
    }
}

/// What would be lost with `work`: nothing if the user's files or one of their refs have it.
async fn loss_of(project: &Arc<Project>, work: &Work) -> Result<Option<String>> {
    let git = project.git();
    let diff = git.diff(&work.base, &work.tip).await?;
    if diff.is_empty() {
        return Ok(None);
    }
    let holders = ["for-each-ref", "--format=%(refname)", "--contains", &work.tip];
    let users_refs = ["refs/heads", "refs/tags", "refs/remotes"];
    let holders = git.text(&[&holders[..], &users_refs].concat()).await?;
    let is_posses = |name: &str| {
        ["refs/heads/posse/", "refs/heads/posse-"].iter().any(|it| name.starts_with(it))
    };
    if holders.lines().any(|name| !is_posses(name)) {
        return Ok(None);
    }
    let plan = project.plan_merge_into_files(work, &work.base, &project.lock().await?).await;
    let is_merged = matches!(plan, Ok(MergePlan::Clean(merge)) if merge.diff.is_empty());
    Ok((!is_merged).then(|| format!("work that is not merged: {}", diff.summary)))
}
