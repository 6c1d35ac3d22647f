//! The commits that wait for a final check: taking some out, and delivering the rest.

use std::collections::BTreeSet;
use std::sync::Arc;

use posse_core::HeldItem;

use super::MergeQueue;
use super::line::ItemCommit;
use crate::apply::{Applied, apply};
use crate::git::{Merged, RefUpdate};
use crate::project::MergePlan;
use crate::work::Work;
use crate::{Result, uninterrupted};

/// What to do when work merges cleanly, but with other changes to the same files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overlaps {
    /// The result must be checked before it goes any further.
    NeedCheck,
    /// The result is accepted.
    Accept,
}

/// A draft of the held part of a queue's line. The queue changes only when it is saved.
pub struct HeldLine {
    queue: Arc<MergeQueue>,
    base: String,
    commits: Vec<ItemCommit>,
    /// The commits that have left the draft, and are not on their agents' branches yet.
    taken_out: Vec<ItemCommit>,
    /// The items whose own checks ran on other files than the draft now has for them.
    unchecked: BTreeSet<u32>,
    /// Whether a commit has been taken out since [`HeldLine::needing_check`] was last called.
    has_shrunk: bool,
}

impl MergeQueue {
    /// The held commits, on top of the destination as it is now. Those that conflict with that are
    /// taken out.
    pub async fn held_line(self: &Arc<Self>) -> Result<HeldLine> {
        let lock = self.project.lock().await?;
        let (old_base, tip) =
            self.look_while_locked(&lock, |line| (line.base.clone(), line.tip.clone())).await?;
        let base = self.destination_on(Some(&old_base), &lock).await?;
        drop(lock);
        // A kill may have come just after they were put on the branch.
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

    /// Whether the line has a commit of the item at `index`, held or delivered.
    pub async fn has_item(&self, index: u32) -> Result<bool> {
        self.look(|line| line.landed.contains_key(&index)).await
    }
}

impl HeldLine {
    /// How many commits it has.
    pub fn count(&self) -> usize {
        self.commits.len()
    }

    /// The commit that has the work of the first `count` items.
    pub fn after(&self, count: usize) -> &str {
        count.checked_sub(1).map_or(&self.base, |last| &self.commits[last].id)
    }

    /// The item of the commit at `position`.
    pub fn item_at(&self, position: usize) -> u32 {
        self.commits[position].index
    }

    /// Takes out the commits of `items`, and later ones that conflict without them.
    pub async fn take_out(&mut self, items: &[u32]) -> Result<()> {
        let first = self.commits.iter().position(|commit| items.contains(&commit.index));
        let Some(first) = first else { return Ok(()) };
        let later = self.commits.split_off(first).into_iter();
        let (out, staying): (Vec<_>, _) = later.partition(|commit| items.contains(&commit.index));
        self.taken_out.extend(out);
        self.has_shrunk = true;
        self.append(staying).await
    }

    async fn append(&mut self, commits: Vec<ItemCommit>) -> Result<()> {
        let git = self.queue.committer().await;
        for commit in commits {
            let parent = self.after(self.count()).to_owned();
            if commit.parent == parent {
                self.commits.push(commit);
                continue;
            }
            let Merged::Clean(tree) = git.merge(&commit.work(), &parent).await? else {
                self.taken_out.push(commit);
                self.has_shrunk = true;
                continue;
            };
            // It may have relied on work that is gone, or the user has changed one of its files.
            if self.has_shrunk
                || git.changes(&parent, &tree).await?
                    != git.changes(&commit.parent, &commit.id).await?
            {
                self.unchecked.insert(commit.index);
            }
            let id = git.commit(&tree, &[&parent], &commit.message).await?;
            self.commits.push(ItemCommit { id, parent, ..commit });
        }
        Ok(())
    }

    /// Those of `items` whose own checks must run again, for what has become of the draft since
    /// this was last asked.
    pub fn needing_check<'a>(&mut self, items: &'a [HeldItem]) -> Vec<&'a HeldItem> {
        let unchecked = std::mem::take(&mut self.unchecked);
        let has_shrunk = std::mem::take(&mut self.has_shrunk);
        // An item that changed nothing may have found its job done by one that is gone.
        let needs_check =
            |item: &&HeldItem| unchecked.contains(&item.index) || (has_shrunk && !item.has_changes);
        items.iter().filter(needs_check).collect()
    }

    /// Whether the commit of the item at `index` has been taken out, and the draft not saved since.
    pub fn has_taken_out(&self, index: u32) -> bool {
        self.taken_out.iter().any(|commit| commit.index == index)
    }

    /// Makes the draft the queue's line. The work that was taken out goes on the branches of its
    /// agents, which are among `items`.
    pub async fn save(&mut self, items: &[HeldItem]) -> Result<()> {
        let queue = &self.queue;
        for commit in std::mem::take(&mut self.taken_out) {
            if let Some(item) = items.iter().find(|item| item.index == commit.index) {
                queue.project.keep_work(&item.worktree, &commit.work()).await?;
            }
        }
        let _lock = queue.project.lock().await?;
        *queue.line.lock() = None;
        queue.project.git().update_refs(&queue.to_hold(&self.base, self.after(self.count()))).await
    }

    /// Brings the saved commits to the destination. It gives `false` if nothing has changed, as the
    /// destination is no longer what they were checked with.
    pub async fn deliver(self, overlaps: Overlaps) -> Result<bool> {
        let work = Work::between(&self.base, self.after(self.count()));
        if work.base == work.tip {
            return Ok(true);
        }
        let queue = self.queue;
        let lock = queue.project.lock().await?;
        uninterrupted(async move {
            let project = &queue.project;
            *queue.line.lock() = None;
            let mut updates = queue.to_hold(&work.tip, &work.tip);
            if let Some(name) = queue.branch() {
                let from = queue.branch_tip().await?;
                if from.as_ref().is_some_and(|from| *from != work.base) {
                    return Ok(false);
                }
                updates.insert(0, RefUpdate::Advance { name, from, to: work.tip });
                return project.git().update_refs(&updates).await.map(|()| true);
            }
            let MergePlan::Clean(merge) =
                project.plan_merge_into_files(&work, &work.base, &lock).await?
            else {
                return Ok(false);
            };
            if overlaps == Overlaps::NeedCheck
                && merge.diff.changes != project.git().changes(&work.base, &work.tip).await?
            {
                return Ok(false);
            }
            Ok(apply(project, &merge, updates, &lock).await? == Applied::Whole)
        })
        .await
    }
}

impl ItemCommit {
    fn work(&self) -> Work {
        Work::between(&self.parent, &self.id)
    }
}
