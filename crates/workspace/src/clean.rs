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
    /// Whether work that exists nowhere else is removed too.
    pub is_forced: bool,
    /// Whether the cleaner only reports what it would do.
    pub is_dry_run: bool,
}

/// Something that a run has left.
#[derive(Clone, Debug)]
pub struct Leftover {
    /// The kind of leftover, such as `worktree` or `branch`.
    pub kind: &'static str,
    /// Its path or its name.
    pub name: String,
    /// What removing the leftover would lose, if anything.
    pub loss: Option<String>,
    /// What became of it.
    pub fate: Fate,
}

/// What became of a [`Leftover`]. In a dry run, this is what would become of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fate {
    /// The leftover is gone.
    Removed,
    /// The leftover stays, because removing it would lose something and was not forced.
    Kept,
    /// The leftover could not be removed, for this reason.
    Stuck(String),
}

/// Cleans up for one repository, for those that no longer exist, and among the temporary files.
pub struct Cleaner {
    options: Cleaning,
    home: PathBuf,
    found: Vec<Leftover>,
}

impl Cleaner {
    /// Cleans up for the repository around `workspace`, if there is one, and in posse's `home`.
    ///
    /// # Errors
    ///
    /// Fails if git is too old or does not accept the repository. A dry run also fails if a merge
    /// is unfinished, because looking at the repository would complete that merge.
    pub async fn run(
        workspace: &Path,
        home: &Path,
        secrets: Vec<PathBuf>,
        processes: Arc<dyn Processes>,
        options: Cleaning,
    ) -> Result<Vec<Leftover>> {
        let home = crate::resolve(Path::new("/"), home).map_err(failed)?;
        let mut cleaner = Self { options, home: home.clone(), found: Vec::new() };
        if let Some(repository) = Repository::around(workspace) {
            let worktree_options =
                WorktreeOptions { home: Some(home), secrets, ..WorktreeOptions::default() };
            let project =
                Arc::new(Project::open(&repository.top, processes, worktree_options).await?);
            if options.is_dry_run && apply::is_unfinished(&project) {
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

    /// Adds a leftover to the list, and awaits `remove` if the leftover is to be removed.
    async fn handle_leftover(
        &mut self,
        kind: &'static str,
        name: String,
        loss: Option<String>,
        remove: impl Future<Output = Result<()>>,
    ) {
        let fate = if loss.is_some() && !self.options.is_forced {
            Fate::Kept
        } else if self.options.is_dry_run {
            Fate::Removed
        } else {
            match remove.await {
                Ok(()) => Fate::Removed,
                Err(error) => Fate::Stuck(error.to_string()),
            }
        };
        self.found.push(Leftover { kind, name, loss, fate });
    }

    async fn handle_leftover_path(
        &mut self,
        kind: &'static str,
        path: &Path,
        loss: Option<String>,
    ) {
        let remove = async { Ok(folders::remove(path)?) };
        self.handle_leftover(kind, path.display().to_string(), loss, remove).await;
    }
}

/// Says what removing `work` would lose. Nothing is lost if the user's files or one of the user's
/// refs have the work.
async fn loss_of(project: &Arc<Project>, work: &Work) -> Result<Option<String>> {
    let git = project.git();
    let diff = git.diff(&work.base, &work.tip).await?;
    if diff.is_empty() {
        return Ok(None);
    }
    let holders = ["for-each-ref", "--format=%(refname)", "--contains", &work.tip];
    let users_refs = ["refs/heads", "refs/tags", "refs/remotes"];
    let holders = git.text(&[&holders[..], &users_refs].concat()).await?;
    let is_posse_branch =
        |name: &str| name.starts_with("refs/heads/posse/") || name.starts_with("refs/heads/posse-");
    if holders.lines().any(|name| !is_posse_branch(name)) {
        return Ok(None);
    }
    let plan = project.plan_merge_into_files(work, &work.base, &project.lock().await?).await;
    let is_merged = matches!(plan, Ok(MergePlan::Clean(merge)) if merge.diff.is_empty());
    Ok((!is_merged).then(|| format!("work that is not merged: {}", diff.summary)))
}
