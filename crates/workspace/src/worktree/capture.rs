//! Making a commit of an agent's work.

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
    /// The files and folders that git does not have, provisions among them. They are absolute.
    pub others: Vec<PathBuf>,
    /// Whether each of the inventory's provisions has changed.
    pub changed: Vec<bool>,
    /// Whether the agent has made commits, with which it may have added a repository of its own.
    has_own_commits: bool,
}

impl Worktree {
    /// Commits the files as they are, on top of any commits that the agent has made.
    pub async fn capture(&mut self) -> Result<Work> {
        self.finish_rebase().await?;
        let mut work = Work {
            base: self.claim.base.clone(),
            tip: self.claim.head.clone(),
            conflict: self.claim.conflict.clone(),
        };
        // An agent that has switched to an older commit has not deleted what came after that.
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
        // A kill may have left git's lock, and this process has the worktree to itself.
        folders::remove(&index.with_extension("lock"))?;
        self.git(&index).bytes(&["read-tree", "--reset", commit]).await?;
        self.indexed = Some(commit.to_owned());
        Ok(())
    }

    /// Brings posse's index up to date with the files, and gives the tree or commit that it holds.
    pub(super) async fn index_files(&mut self) -> Result<String> {
        let Scan { modified, added, .. } = self.scan().await?;
        if let Some(indexed) =
            self.indexed.clone().filter(|_| modified.is_empty() && added.is_empty())
        {
            return Ok(indexed);
        }
        self.indexed = None;
        let index = self.paths.index();
        self.git(&index).update_index(modified.iter().chain(&added)).await?;
        let tree = self.git(&index).text(&["write-tree"]).await?;
        self.indexed = Some(tree.clone());
        Ok(tree)
    }

    /// Finds the agent's changes, and notes all else that is in the folder.
    pub(super) async fn scan(&mut self) -> Result<Scan> {
        let known: Vec<_> =
            self.inventory.provisions.iter().map(|it| (it.path.clone(), it.fingerprint)).collect();
        let compare =
            move || Ok(known.iter().map(|(path, old)| Fingerprint::of(path) != *old).collect());
        self.untracked.changed = blocking(compare).await?;

        let folder = &self.paths.folder;
        let index = self.paths.index();
        let leaves_out = |path: &Path| {
            self.is_provided(&folder.join(path)) || is_generated_by_tools(folder, path)
        };
        let mut scan = self.git(&index).scan(&leaves_out).await?;
        scan.modified.retain(|path| !self.is_as_setup_left_it(&folder.join(path)));
        let mut others = scan.others.clone();
        if self.untracked.has_own_commits || folder.join(".gitmodules").exists() {
            others.extend(self.git(&index).filled_submodules().await?);
        }

        self.untracked.others.clear();
        for path in others.iter().map(|path| folder.join(path)) {
            if is_bytecode(&path) {
                // It can fail only while a process that the agent left running writes there.
                let _ = folders::remove(&path);
            } else {
                self.untracked.others.push(path);
            }
        }
        Ok(scan)
    }

    /// Whether the untracked `path` is something that the worktree was given.
    pub(super) fn is_provided(&self, path: &Path) -> bool {
        let provisions = self.inventory.provisions.iter().zip(&self.untracked.changed);
        let mut around = provisions.filter(|(provision, _)| path.starts_with(&provision.path));
        around.any(|(provision, has_changed)| !has_changed || provision.files.has(path))
    }

    fn is_as_setup_left_it(&self, path: &Path) -> bool {
        let mut provisions = self.inventory.provisions.iter().zip(&self.untracked.changed);
        provisions.any(|(it, has_changed)| it.is_from_setup() && it.path == path && !has_changed)
    }
}
