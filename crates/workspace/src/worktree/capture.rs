//! Making a commit of an agent's work.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Worktree;
use crate::Result;
use crate::dependencies::{Fingerprint, is_bytecode, is_generated_by_tools};
use crate::folders::{self, blocking};
use crate::git::{Scan, tree_of};
use crate::work::Work;

/// What a worktree holds that is no part of the work.
#[derive(Default)]
pub(super) struct Untracked {
    /// The absolute paths of the files and folders that git does not track, including provisions.
    pub others: Vec<PathBuf>,
    /// Whether each of the inventory's provisions has changed.
    pub changed: Vec<bool>,
    /// Whether the agent has made commits, with which it may have added a repository of its own.
    has_own_commits: bool,
}

impl Worktree {
    /// Commits the files as they are, on top of any commits that the agent has made, and returns
    /// the work. The agent's own `HEAD` and index do not change, unless an interrupted rebase is
    /// completed first.
    pub async fn capture(&mut self) -> Result<Work> {
        let captured = self.capture_files().await;
        if captured.is_err() {
            // Nobody knows what the files hold now, so the worktree must not be reused.
            self.indexed = None;
        }
        captured
    }

    async fn capture_files(&mut self) -> Result<Work> {
        self.finish_rebase().await?;
        let mut work = Work {
            base: self.claim.base.clone(),
            tip: self.claim.head.clone(),
            conflict: self.claim.conflict.clone(),
        };
        // The base moves back to the merge base. Otherwise an agent that has switched to an older
        // commit would seem to have deleted all that came after that commit.
        if let Some(head) = self.agents_head().await.filter(|head| *head != work.tip)
            && let Ok(fork) = self.project.git().text(&["merge-base", &work.base, &head]).await
        {
            work.base = fork;
            work.tip = head;
            self.indexed = None;
        }
        self.untracked.has_own_commits = work.tip != work.base;
        if self.indexed.is_none() {
            self.reset_index(&work.tip).await?;
        }
        let tree = self.index_files().await?;
        if tree != work.tip {
            let message = format!("Work of {}", self.owner().unwrap_or("a check"));
            work.tip = self.project.git().commit(&tree_of(&tree), &[&work.tip], &message).await?;
            self.indexed = Some(work.tip.clone());
        }
        Ok(work)
    }

    /// Makes posse's index hold `commit`, and leaves the files alone.
    pub(super) async fn reset_index(&mut self, commit: &str) -> Result<()> {
        let index = self.paths.index();
        // A kill may have left git's lock file. Removing it is safe, as this process has locked the
        // worktree.
        folders::remove(&index.with_extension("lock"))?;
        self.git(&index).bytes(&["read-tree", "--reset", commit]).await?;
        self.indexed = Some(commit.to_owned());
        Ok(())
    }

    /// Brings posse's index up to date with the files. Returns the tree or commit that the index
    /// then holds.
    pub(super) async fn index_files(&mut self) -> Result<String> {
        let Scan { modified, mut added, .. } = self.scan().await?;
        added.extend(modified);
        self.index_paths(&added).await
    }

    /// Like [`Worktree::index_files`], if only `paths` can differ from the index.
    pub(super) async fn index_paths(&mut self, paths: &BTreeSet<PathBuf>) -> Result<String> {
        if paths.is_empty()
            && let Some(indexed) = &self.indexed
        {
            return Ok(indexed.clone());
        }
        self.indexed = None;
        let index = self.paths.index();
        self.git(&index).update_index(paths.iter()).await?;
        let tree = self.git(&index).text(&["write-tree"]).await?;
        self.indexed = Some(tree.clone());
        Ok(tree)
    }

    /// Finds the agent's changes, and notes everything else in the folder in `self.untracked`.
    /// Untracked Python bytecode is deleted, because it can go stale (see [`is_bytecode`]).
    pub(super) async fn scan(&mut self) -> Result<Scan> {
        let provisions = self.inventory.provisions.iter();
        let known: Vec<_> =
            provisions.map(|provision| (provision.path.clone(), provision.fingerprint)).collect();
        let compare =
            move || Ok(known.iter().map(|(path, old)| Fingerprint::of(path) != *old).collect());
        self.untracked.changed = blocking(compare).await?;

        let folder = &self.paths.folder;
        let index = self.paths.index();
        let mut scan = self.git(&index).scan(&|path| self.leaves_out(path)).await?;
        scan.modified.retain(|path| !self.is_as_setup_left_it(&folder.join(path)));
        let mut others = scan.others.clone();
        if self.untracked.has_own_commits || folder.join(".gitmodules").exists() {
            others.extend(self.git(&index).filled_submodules().await?);
        }

        self.untracked.others.clear();
        for path in others.iter().map(|path| folder.join(path)) {
            if is_bytecode(&path) {
                // This can fail only while a process that the agent left running writes there.
                let _ = folders::remove(&path);
            } else {
                self.untracked.others.push(path);
            }
        }
        Ok(scan)
    }

    /// Whether the untracked and relative `path` is nobody's work, even if git does not ignore it.
    pub(super) fn leaves_out(&self, path: &Path) -> bool {
        let folder = &self.paths.folder;
        self.is_provided(&folder.join(path)) || is_generated_by_tools(folder, path)
    }

    /// Whether the untracked `path` is something that the worktree was given.
    pub(super) fn is_provided(&self, path: &Path) -> bool {
        let provisions = self.inventory.provisions.iter().zip(&self.untracked.changed);
        let mut around = provisions.filter(|(provision, _)| path.starts_with(&provision.path));
        around.any(|(provision, has_changed)| !has_changed || provision.files.has(path))
    }

    /// Whether `worktree.setup` made or changed `path`, and nobody has changed it since.
    fn is_as_setup_left_it(&self, path: &Path) -> bool {
        let mut provisions = self.inventory.provisions.iter().zip(&self.untracked.changed);
        provisions.any(|(provision, has_changed)| {
            provision.is_from_setup() && provision.path == path && !has_changed
        })
    }
}
