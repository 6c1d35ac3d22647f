//! One worktree on disk, and the agent's work that it holds.
//!
//! Its files are in `worktrees/NAME` in posse's home. What posse knows of it is in
//! `worktree-state/NAME`, out of the agent's reach: an index, the [`Inventory`] of how it was made,
//! and
//! the [`Claim`] of the agent that has it. The lock on that folder shows that a process uses it.

mod capture;
mod history;
mod ignored_work;
mod making;
mod place;
mod registration;
pub(crate) mod replica;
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

/// A worktree that this process has locked.
pub(crate) struct Worktree {
    project: Arc<Project>,
    pub paths: Paths,
    /// The lock on the state folder. It is shared with any copy of files that still runs on another
    /// thread.
    lock: Arc<FileLock>,
    inventory: Inventory,
    claim: Claim,
    /// The commit or tree that posse's index holds. It is `None` if that is not known, as after an
    /// interrupted change.
    indexed: Option<String>,
    /// What the last capture found in the folder that is no part of the work.
    untracked: Untracked,
    /// What keeps the worktree's commands apart from the checkout. It is worked out at the first
    /// use.
    separation: Option<Separation>,
}

/// The three folders of one worktree.
#[derive(Clone)]
pub(crate) struct Paths {
    /// The worktree's files.
    pub folder: PathBuf,
    /// What posse knows of the worktree.
    pub state: PathBuf,
    /// The worktree's own folder in the repository's `.git`, which the agent's git uses.
    pub git_dir: PathBuf,
}

/// What a worktree was given when it was made. A worktree without this record is only half made.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Inventory {
    provisions: Vec<Provision>,
    /// The checkout's ignored files that the worktree did not get. Only messages use them.
    left_out: Vec<String>,
}

/// Which agent has a worktree, and what its files are to be compared with.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Claim {
    /// The name of the agent's work. A worktree that is idle or runs a final check has none.
    name: Option<String>,
    /// The value for [`Work::base`].
    base: String,
    /// The commit that posse last made the worktree's `HEAD`.
    head: String,
    /// The value for [`Work::conflict`].
    conflict: Option<String>,
    /// The tree that the files are being changed to. It is recorded so that the change can be
    /// completed after a kill.
    pending: Option<String>,
    /// Whether the work is saved on its branch. The branch's refs then say what the work's base is.
    is_kept: bool,
}

/// Says which checkout a worktree was made from. It is the first record that a worktree gets.
#[derive(Serialize, Deserialize)]
struct Origin {
    #[serde(with = "raw_path")]
    git_dir: PathBuf,
}

/// Notes in `folder` that it belongs to the checkout of `project`.
pub(crate) fn write_origin(project: &Project, folder: &Path) -> std::io::Result<()> {
    write_record(&folder.join("origin"), &Origin { git_dir: project.repository.git_dir.clone() })
}

/// Returns the git folder of the checkout that `folder` belongs to.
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

    /// Lists the paths of all worktrees in posse's `home`. Each `git_dir` is in `common_dir`, even
    /// for a worktree of another repository, so callers must check [`Paths::origin`].
    pub fn all(home: &Path, common_dir: &Path) -> Vec<Self> {
        let states = entries(&home.join("worktree-state"));
        states.iter().map(|state| Self::new(home, common_dir, &name_of(state))).collect()
    }

    /// The git folder of the checkout that the worktree was made from.
    pub fn origin(&self) -> Option<PathBuf> {
        read_origin(&self.state)
    }

    /// Whether the worktree may hold an agent's work.
    pub fn is_claimed(&self) -> bool {
        self.claim().exists()
    }

    /// The name of the agent's work that the worktree holds.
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

    /// The part of the state folder that the worktree's commands may write to. It holds what
    /// belongs to the worktree but not among its files, such as a copied Python environment.
    fn private(&self) -> PathBuf {
        self.state.join("private")
    }

    /// Removes the worktree, which the caller has locked. The claim and the inventory go first, so
    /// that a half-removed worktree is never mistaken for one that holds work.
    pub async fn remove(&self, lock: Arc<FileLock>) -> Result<()> {
        let all = [
            self.claim(),
            self.inventory(),
            self.git_dir.clone(),
            self.folder.clone(),
            self.state.clone(),
        ];
        let remove = move || {
            let _held_until_removed = lock;
            all.iter().try_for_each(|path| folders::remove(path))
        };
        Ok(blocking(remove).await?)
    }
}

impl Worktree {
    /// Returns the worktree at `paths`, which the caller has locked, if it holds an agent's work.
    pub fn adopt(
        project: &Arc<Project>,
        paths: Paths,
        lock: Arc<FileLock>,
    ) -> Result<Option<Self>> {
        let inventory = read_record(&paths.inventory())?;
        let claim = read_record(&paths.claim())?;
        let (Some(inventory), Some(claim)) = (inventory, claim) else { return Ok(None) };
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

    /// Returns a [`Git`] for posse's own commands on the worktree's files.
    fn git<'a>(&'a self, index: &'a Path) -> Git<'a> {
        Git {
            git_dir: &self.project.repository.common_dir,
            files: &self.paths.folder,
            index: Some(index),
            ..self.project.git()
        }
    }

    /// The name of the agent's work that the worktree holds.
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

    /// Assigns the worktree to the agent `name`. The files must be those of the tip of `work`.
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

    /// Records that the worktree no longer holds anybody's work.
    pub fn release(&mut self) -> Result<()> {
        self.claim.name = None;
        self.write_claim()
    }

    /// Records that `work`, which was just captured, is saved on its branch, and that the folder
    /// stays.
    pub async fn mark_kept(&mut self, work: &Work) -> Result<()> {
        self.claim.base.clone_from(&work.base);
        self.claim.head.clone_from(&work.tip);
        self.claim.is_kept = true;
        self.register().await?;
        self.write_claim()
    }

    /// Resumes work in a folder that stayed after [`Worktree::mark_kept`]. `kept` is the work that
    /// the agent's refs hold now. It is `None` if the work has been merged since, as a merge
    /// deletes the refs.
    pub fn resume_kept(&mut self, kept: Option<&Work>) -> Result<()> {
        if std::mem::take(&mut self.claim.is_kept) {
            self.claim.base.clone_from(kept.map_or(&self.claim.head, |work| &work.base));
            self.claim.conflict = kept.and_then(|work| work.conflict.clone());
            self.write_claim()?;
        }
        Ok(())
    }

    /// Moves the work that was just captured onto the new base `onto`. `tree` is the merge of the
    /// two.
    pub async fn rebase(&mut self, onto: &str, tree: &str) -> Result<()> {
        self.move_to_base(onto, tree, None).await
    }

    /// Like [`Worktree::rebase`], for `work` that has a `conflict` with its new base. The files get
    /// git's conflict markers.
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
