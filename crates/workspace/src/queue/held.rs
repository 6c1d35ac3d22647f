//! The commits that wait for a final check: taking some out, and delivering the rest.

use std::collections::BTreeSet;
use std::sync::Arc;

use posse_core::HeldItem;

use super::MergeQueue;
use super::line::{ItemCommit, ItemKey};
use crate::apply::{Applied, apply};
use crate::git::{Merged, RefUpdate};
use crate::project::{MergeLock, MergePlan};
use crate::work::Work;
use crate::{Result, uninterrupted};

/// What to do when work merges without a conflict, but someone else has changed the same files. The
/// merged files are then not the files that were checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overlaps {
    /// The result must be checked before it goes any further.
    NeedCheck,
    /// The result is accepted.
    Accept,
}

/// An editable copy (a *draft*) of the commits that wait for a final check. The queue's line
/// changes only when the draft is saved.
pub struct HeldLine {
    queue: Arc<MergeQueue>,
    /// The commit that the draft starts from: the destination when the draft was made.
    base: String,
    /// The held commits, oldest first.
    commits: Vec<ItemCommit>,
    /// The commits that have left the draft, and are not on their agents' branches yet.
    taken_out: Vec<ItemCommit>,
    /// The items whose files in the draft are not the files that their own checks ran on.
    unchecked: BTreeSet<u32>,
    /// Whether a commit has been taken out since [`HeldLine::take_items_to_recheck`] was last called.
    has_shrunk: bool,
}

impl MergeQueue {
    /// Returns a draft of the held commits, rebased onto the destination as it is now. A commit
    /// that conflicts with the destination is taken out of the draft.
    pub async fn held_line(self: &Arc<Self>) -> Result<HeldLine> {
        let lock = self.project.lock().await?;
        let (old_base, tip) =
            self.read_line_locked(&lock, |line| (line.base.clone(), line.tip.clone())).await?;
        let base = self.destination_commit(Some(&old_base), &lock).await?;
        drop(lock);
        // Commits that `base` has are left out: a kill may have come after they reached the branch,
        // but before the queue's refs said so.
        let commits = self.item_commits(&[&tip, "--not", &old_base, &base]).await?;
        let mut line = HeldLine {
            queue: self.clone(),
            base,
            commits: Vec::new(),
            taken_out: Vec::new(),
            unchecked: BTreeSet::new(),
            has_shrunk: false,
        };
        line.append(commits).await?;
        Ok(line)
    }

    /// Whether the line has a commit of the item `key`, held or delivered.
    pub async fn has_item(&self, key: ItemKey) -> Result<bool> {
        self.read_line(|line| line.landed.contains_key(&key)).await
    }
}

impl HeldLine {
    /// How many commits the draft has.
    pub fn count(&self) -> usize {
        self.commits.len()
    }

    /// The commit that has the work of the draft's first `count` items. With 0, it is the base.
    ///
    /// # Panics
    ///
    /// Panics if `count` is greater than [`count`](Self::count).
    pub fn commit_after(&self, count: usize) -> &str {
        if count == 0 { &self.base } else { &self.commits[count - 1].id }
    }

    /// The index in its map of the item whose commit is at `position` in the draft.
    ///
    /// # Panics
    ///
    /// Panics if the draft has no commit at `position`.
    pub fn item_at(&self, position: usize) -> u32 {
        self.commits[position].key.index
    }

    /// Takes the commits of `items` out of the draft, and rebases the later commits. A later commit
    /// that then has a conflict is taken out too.
    pub async fn take_out(&mut self, items: &[u32]) -> Result<()> {
        let first = self.commits.iter().position(|commit| items.contains(&commit.key.index));
        let Some(first) = first else { return Ok(()) };
        let mut staying = Vec::new();
        for commit in self.commits.split_off(first) {
            if items.contains(&commit.key.index) {
                self.taken_out.push(commit);
            } else {
                staying.push(commit);
            }
        }
        self.has_shrunk = true;
        self.append(staying).await
    }

    /// Rebases `commits` onto the end of the draft, one by one. Those that conflict are taken out.
    async fn append(&mut self, commits: Vec<ItemCommit>) -> Result<()> {
        let git = self.queue.committer().await;
        for commit in commits {
            let parent = self.commit_after(self.count()).to_owned();
            if commit.parent == parent {
                self.commits.push(commit);
                continue;
            }
            let Merged::Clean(tree) = git.merge(&commit.work(), &parent).await? else {
                self.taken_out.push(commit);
                self.has_shrunk = true;
                continue;
            };
            // The item's check no longer counts if the item may have relied on work that was taken
            // out, or if the user has changed one of the item's files.
            if self.has_shrunk
                || git.changes(&parent, &tree).await?
                    != git.changes(&commit.parent, &commit.id).await?
            {
                self.unchecked.insert(commit.key.index);
            }
            let id = git.commit(&tree, &[&parent], &commit.message).await?;
            self.commits.push(ItemCommit { id, parent, ..commit });
        }
        Ok(())
    }

    /// Returns the `items` whose own checks must run again, because of changes to the draft since
    /// the last call.
    pub fn take_items_to_recheck<'a>(&mut self, items: &'a [HeldItem]) -> Vec<&'a HeldItem> {
        let unchecked = std::mem::take(&mut self.unchecked);
        let has_shrunk = std::mem::take(&mut self.has_shrunk);
        // An item that changed nothing may have passed only thanks to work that is now taken out.
        let needs_check =
            |item: &&HeldItem| unchecked.contains(&item.index) || (has_shrunk && !item.has_changes);
        items.iter().filter(needs_check).collect()
    }

    /// Whether the commit of the item at `index` has been taken out, and the draft not saved since.
    pub fn has_taken_out(&self, index: u32) -> bool {
        self.taken_out.iter().any(|commit| commit.key.index == index)
    }

    /// Makes the draft the queue's line. The work of each commit that was taken out is saved on its
    /// agent's branch, whose name comes from `items`.
    pub async fn save(&mut self, items: &[HeldItem]) -> Result<()> {
        let queue = &self.queue;
        for commit in std::mem::take(&mut self.taken_out) {
            if let Some(item) = items.iter().find(|item| item.index == commit.key.index) {
                queue.project.keep_work(&item.worktree, &commit.work()).await?;
            }
        }
        let _lock = queue.project.lock().await?;
        *queue.line.lock() = None;
        let updates = queue.updates_to_hold(&self.base, self.commit_after(self.count()));
        queue.project.git().update_refs(&updates).await
    }

    /// Brings the saved commits to the destination.
    ///
    /// Returns `false`, and delivers nothing, if the destination has changed since the draft was
    /// made in a way that matters. The caller must then start again with [`MergeQueue::held_line`].
    ///
    /// # Errors
    ///
    /// Fails if the destination branch is checked out. Writing the user's files can fail as in
    /// [`QueuedItem::land`](crate::QueuedItem::land).
    pub async fn deliver(self, overlaps: Overlaps) -> Result<bool> {
        let work = Work::between(&self.base, self.commit_after(self.count()));
        if work.base == work.tip {
            return Ok(true);
        }
        let queue = self.queue;
        let lock = queue.project.lock().await?;
        uninterrupted(async move { queue.deliver(work, overlaps, &lock).await }).await
    }
}

impl MergeQueue {
    /// The part of [`HeldLine::deliver`] that must not be interrupted. `work` spans all held
    /// commits.
    async fn deliver(&self, work: Work, overlaps: Overlaps, lock: &MergeLock) -> Result<bool> {
        let project = &self.project;
        *self.line.lock() = None;
        // Once the base is at the tip, no commit is held.
        let mut updates = self.updates_to_hold(&work.tip, &work.tip);

        if let Some(name) = self.branch() {
            let from = self.branch_tip().await?;
            let branch_has_moved = from.as_ref().is_some_and(|from| *from != work.base);
            if branch_has_moved {
                return Ok(false);
            }
            updates.insert(0, RefUpdate::Advance { name, from, to: work.tip });
            project.git().update_refs(&updates).await?;
            return Ok(true);
        }

        let plan = project.plan_merge_into_files(&work, &work.base, lock).await?;
        let MergePlan::Clean(merge) = plan else { return Ok(false) };
        // The changes differ if the user has edited a file that the held commits change too.
        if overlaps == Overlaps::NeedCheck
            && merge.diff.changes != project.git().changes(&work.base, &work.tip).await?
        {
            return Ok(false);
        }
        let applied = apply(project, &merge, updates, lock).await?;
        Ok(applied == Applied::Whole)
    }
}

impl ItemCommit {
    fn work(&self) -> Work {
        Work::between(&self.parent, &self.id)
    }
}
