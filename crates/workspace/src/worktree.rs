//! One worktree on disk, and the agent's work that it holds.
//!
//! Its files are in `worktrees/NAME` in posse's home. What posse knows of it is in
//! `worktree-state/NAME`, out of the agent's reach: an index, the [`Inventory`] of how it was made, and
//! the [`Claim`] of the agent that has it. The lock on that folder shows that a process uses it.

mod capture;
mod ignored_work;
mod making;
mod place;
mod registration;
mod reset;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use posse_core::Separation;
use serde::{Deserialize, Serialize};

use self::capture::Untracked;
use crate::dependencies::Provision;
use crate::file_lock::FileLock;
use crate::folders::{self, blocking, entries, name_of, raw_path, read_record, write_record};
use crate::git::{Conflict, Git};
use crate::project::Project;
use crate::work::Work;
use crate::{Result, failed};

pub(crate) struct Worktree {
    project: Arc<Project>,
    pub paths: Paths,
    /// A copy that is still being made on another thread holds it too.
    lock: Arc<FileLock>,
    inventory: Inventory,
    claim: Claim,
    /// The commit or tree that posse's index holds. It is `None` if a change to it was cut short.
    indexed: Option<String>,
    /// What else was in the folder when it was last captured.
    untracked: Untracked,
    /// It is worked out when it is first needed.
    separation: Option<Separation>,
}

/// The places of the worktree with one name.
#[derive(Clone)]
pub(crate) struct Paths {
    pub folder: PathBuf,
    pub state: PathBuf,
    /// Its own folder in the repository's `.git`, which the agent's git uses.
    pub git_dir: PathBuf,
}

/// How a worktree was made. Without it, the worktree is only half made.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Inventory {
    provisions: Vec<Provision>,
    /// The checkout's ignored files that it did not get, for messages.
    left_out: Vec<String>,
}

/// Which agent has a worktree, and what its files are to be compared with.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Claim {
    /// The name of the agent's work. A worktree that is idle or runs a final check has none.
    name: Option<String>,
    base: String,
    /// The commit that posse last made the worktree's `HEAD`.
    head: String,
    conflict: Option<String>,
    /// The tree that the files are being changed to, which a kill must not leave half done.
    pending: Option<String>,
    /// Whether the work is on its branch, whose refs then say what its base is.
    is_kept: bool,
}

/// Says which checkout a worktree was made of. It is the first thing that a worktree has.
#[derive(Serialize, Deserialize)]
struct Origin {
    #[serde(with = "raw_path")]
    git_dir: PathBuf,
}

/// Notes in `folder` that it belongs to the checkout of `project`.
pub(crate) fn write_origin(project: &Project, folder: &Path) -> std::io::Result<()> {
    write_record(&folder.join("origin"), &Origin { git_dir: project.repository.git_dir.clone() })
}

/// git's folder of the checkout that `folder` belongs to.
pub(crate) fn read_origin(folder: &Path) -> Option<PathBuf> {
    read_record::<Origin>(&folder.join("origin")).ok()?.map(|origin| origin.git_dir)
}

impl Paths {
    pub fn of(project: &Project, name: &str) -> Self {
        Self::new(&project.home, &project.repository.common_dir, name)
    }

    fn new(home: &Path, common_dir: &Path, name: &str) -> Self {
        Self {
            folder: home.join("worktrees").join(name),
            state: home.join("worktree-state").join(name),
            git_dir: common_dir.join("worktrees").join(name),
        }
    }

    /// Those of all worktrees in posse's `home`, as if each were of the repository in `common_dir`.
    pub fn all(home: &Path, common_dir: &Path) -> Vec<Self> {
        let states = entries(&home.join("worktree-state"));
        states.iter().map(|state| Self::new(home, common_dir, &name_of(state))).collect()
    }

    /// git's folder of the checkout that the worktree was made of.
    pub fn origin(&self) -> Option<PathBuf> {
        read_origin(&self.state)
    }

    /// Whether the worktree may hold an agent's work.
    pub fn is_claimed(&self) -> bool {
        self.claim().exists()
    }

    /// The name of that work.
    pub fn claimed_by(&self) -> Option<String> {
        read_record::<Claim>(&self.claim()).ok()??.name
    }

    fn claim(&self) -> PathBuf {
        self.state.join("claim")
    }

    fn inventory(&self) -> PathBuf {
        self.state.join("inventory")
    }

    fn index(&self) -> PathBuf {
        self.state.join("index")
    }

    /// Where the worktree's commands keep what belongs to it and has no place among its files.
    fn private(&self) -> PathBuf {
        self.state.join("private")
    }

    /// Removes the worktree, which the caller has locked. What shows that it holds work goes first.
    pub async fn remove(&self, lock: Arc<FileLock>) -> Result<()> {
        let all = [
            self.claim(),
            self.inventory(),
            self.git_dir.clone(),
            self.folder.clone(),
            self.state.clone(),
        ];
        let remove = move || {
            let _until_it_is_gone = lock;
            all.iter().try_for_each(|path| folders::remove(path))
        };
        Ok(blocking(remove).await?)
    }
}

impl Worktree {
    /// Takes up the worktree at `paths`, which the caller has locked, if it holds an agent's work.
    pub fn adopt(
        project: &Arc<Project>,
        paths: Paths,
        lock: Arc<FileLock>,
    ) -> Result<Option<Self>> {
        let Some((inventory, claim)) =
            read_record(&paths.inventory())?.zip(read_record(&paths.claim())?)
        else {
            return Ok(None);
        };
        let worktree = Self { inventory, claim, ..Self::unmade(project, paths, lock) };
        Ok(worktree.paths.folder.is_dir().then_some(worktree))
    }

    fn unmade(project: &Arc<Project>, paths: Paths, lock: Arc<FileLock>) -> Self {
        Self {
            project: project.clone(),
            paths,
            lock,
            inventory: Inventory::default(),
            claim: Claim::default(),
            indexed: None,
            untracked: Untracked::default(),
            separation: None,
        }
    }

    /// posse's own git on the worktree's files.
    fn git<'a>(&'a self, index: &'a Path) -> Git<'a> {
        Git {
            git_dir: &self.project.repository.common_dir,
            files: &self.paths.folder,
            index: Some(index),
            ..self.project.git()
        }
    }

    /// The name of the work that it holds.
    pub fn owner(&self) -> Option<&str> {
        self.claim.name.as_deref()
    }

    pub fn has_conflict(&self) -> bool {
        self.claim.conflict.is_some()
    }

    fn write_claim(&self) -> Result<()> {
        if self.claim.name.is_none() {
            return Ok(folders::remove(&self.paths.claim())?);
        }
        Ok(write_record(&self.paths.claim(), &self.claim)?)
    }

    /// Hands the worktree, whose files are those of the tip of `work`, to the agent `name`.
    async fn hand_over(&mut self, name: Option<&str>, work: &Work) -> Result<()> {
        self.claim = Claim {
            name: name.map(str::to_owned),
            base: work.base.clone(),
            head: work.tip.clone(),
            conflict: work.conflict.clone(),
            ..Claim::default()
        };
        self.register().await?;
        self.write_claim()
    }

    /// Says that the worktree no longer holds anybody's work.
    pub fn release(&mut self) -> Result<()> {
        self.claim.name = None;
        self.write_claim()
    }

    /// Says that `work`, which was just captured, is on its branch, and that the folder stays.
    pub async fn mark_kept(&mut self, work: &Work) -> Result<()> {
        self.claim.base.clone_from(&work.base);
        self.claim.head.clone_from(&work.tip);
        self.claim.is_kept = true;
        self.register().await?;
        self.write_claim()
    }

    /// Goes on in a folder that stayed. `kept` is what its refs hold now, which a merge deletes.
    pub fn resume_kept(&mut self, kept: Option<&Work>) -> Result<()> {
        if std::mem::take(&mut self.claim.is_kept) {
            self.claim.base.clone_from(kept.map_or(&self.claim.head, |work| &work.base));
            self.claim.conflict = kept.and_then(|work| work.conflict.clone());
            self.write_claim()?;
        }
        Ok(())
    }

    /// Moves the work that was just captured onto the base `onto`, with which it makes `tree`.
    pub async fn rebase(&mut self, onto: &str, tree: &str) -> Result<()> {
        self.move_to_base(onto, tree, None).await
    }

    /// The same for `work` that has a `conflict` with its new base, and so gets git's markers.
    pub async fn rebase_with_markers(&mut self, work: &Work, conflict: &Conflict) -> Result<()> {
        let recorded = self.project.git().record_conflict(conflict, work).await?;
        self.move_to_base(&conflict.onto, &conflict.tree, Some(recorded)).await
    }

    async fn move_to_base(
        &mut self,
        onto: &str,
        tree: &str,
        conflict: Option<String>,
    ) -> Result<()> {
        self.claim.base = onto.to_owned();
        self.claim.head = onto.to_owned();
        self.claim.conflict = conflict;
        self.claim.pending = Some(tree.to_owned());
        self.write_claim()?;
        self.finish_rebase().await
    }

    /// Completes a change of base, if one is under way or was cut short.
    pub async fn finish_rebase(&mut self) -> Result<()> {
        let Some(tree) = self.claim.pending.clone() else { return Ok(()) };
        if self.indexed.is_none() {
            let head = self.claim.head.clone();
            self.reset_index(&head).await?;
            self.index_files().await?;
        }
        self.switch_to(&tree).await?;
        self.register().await?;
        self.claim.pending = None;
        self.write_claim()
    }

    /// Changes the files, which must be as they were last captured, to those of `tree`.
    async fn switch_to(&mut self, tree: &str) -> Result<()> {
        let from =
            self.indexed.take().ok_or_else(|| failed("the worktree's files are not known"))?;
        self.git(&self.paths.index()).switch(&from, tree).await?;
        self.indexed = Some(tree.to_owned());
        Ok(())
    }

    pub async fn remove(self) -> Result<()> {
        self.paths.remove(self.lock).await
    }
}
