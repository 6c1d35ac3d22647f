//! An item's worktree, from the start of its agent's task to the end.

use std::sync::Arc;

use posse_core::Place;

use super::turns::Turn;
use super::{Destination, MergeQueue};
use crate::Result;
use crate::folders::make_private;
use crate::git::Merged;
use crate::work::{Work, WorkRefs, conflict_notice};
use crate::worktree::{Worktree, write_origin};
use crate::worktrees::{NamedWorktree, finish_old_merge};

const MOVED: &str = "Your worktree is now in another folder. Use none of its earlier paths.";
const STARTS_AFRESH: &str = "If you had changed any file, that is gone, and must be done again.";

/// Names one item of a map, and its agents.
#[derive(Clone, Debug)]
pub struct ItemNames {
    /// The item's place in its map.
    pub index: u32,
    /// The name of its agent's work.
    pub own: String,
    /// Those of the agents that had the item before.
    pub replaced: Vec<String>,
    /// Whether its agent has been at work before this attempt.
    pub has_begun: bool,
    /// Whether it may have changed a file then.
    pub may_have_work: bool,
}

/// What became of an item's work.
pub struct ItemReport {
    /// Says what its changes are, and where.
    pub changes: String,
    /// A sentence for each kind of change that git does not have, and that so is never merged.
    pub not_merged: Vec<String>,
}

/// An item whose agent is at work in a worktree of the pool.
///
/// If it is dropped, the worktree stays on disk with its work, for the agent's next attempt.
pub struct QueuedItem {
    pub(super) queue: Arc<MergeQueue>,
    pub(super) names: ItemNames,
    pub(super) worktree: Worktree,
    pub(super) turn: Option<Turn>,
    /// What there is to say of its work, once that has landed or has turned out to be nothing.
    pub(super) report: Option<String>,
    /// When each of its checks began and ended, by the file system's clock.
    checks: Vec<(i64, i64)>,
}

impl MergeQueue {
    /// Gives the item a worktree at the end of the line, with any work that its agent has done.
    pub async fn open_item(self: &Arc<Self>, names: ItemNames) -> Result<(QueuedItem, Place)> {
        let (worktree, place) = match self.pool.find(&names.own).await? {
            Some(mut worktree) => {
                worktree.finish_rebase().await?;
                let place = worktree.place()?;
                (worktree, place)
            }
            None if names.has_begun => self.reopen(&names).await?,
            None => {
                let tip = self.start_for_item().await?;
                let mut worktree =
                    self.pool.take(Some(&names.own), &Work::starting_at(&tip)).await?;
                let place = worktree.place()?;
                (worktree, place)
            }
        };
        let queue = self.clone();
        Ok((
            QueuedItem { queue, names, worktree, turn: None, report: None, checks: Vec::new() },
            place,
        ))
    }

    /// Gives a worktree to an agent whose work, if it has any, is on its branch.
    async fn reopen(&self, names: &ItemNames) -> Result<(Worktree, Place)> {
        let name = &*names.own;
        let kept = self.kept_work(name).await?;
        let tip = self.start_for_item().await?;
        let work = kept.clone().unwrap_or_else(|| Work::starting_at(&tip));
        let mut worktree = self.pool.take(Some(name), &work).await?;

        let git = self.project.git();
        let mut task = (kept.is_none() && names.may_have_work).then(|| STARTS_AFRESH.to_owned());
        if kept.is_some() && git.unresolved(&work).await?.is_empty() {
            match git.merge(&work, &tip).await? {
                Merged::Clean(tree) => worktree.rebase(&tip, &tree).await?,
                Merged::Conflicted(conflict) => {
                    worktree.rebase_with_markers(&work, &conflict).await?;
                    task = Some(conflict_notice(&conflict, &work));
                }
            }
        }
        let mut place = worktree.place()?;
        place.needs_work = task.is_some();
        place.notice = Some(task.map_or(MOVED.to_owned(), |task| format!("{MOVED} {task}")));
        Ok((worktree, place))
    }

    /// Whether the agent `name`, which release 0.1.0 had begun to merge, has nothing left to merge.
    pub async fn is_merged_by_old_release(&self, name: &str) -> Result<bool> {
        finish_old_merge(&self.project, name, self.project.lock().await?).await?;
        // The line may have been read from files that were half merged.
        *self.line.lock() = None;
        Ok(self.kept_work(name).await?.is_none())
    }

    async fn kept_work(&self, name: &str) -> Result<Option<Work>> {
        // In release 0.1.0, an item's worktree had its agent's name.
        let named = NamedWorktree::new(&self.project, name);
        if named.exists() {
            named.put_away_if_there().await?;
        }
        Ok(WorkRefs::read(self.project.git(), name).await?.work)
    }

    /// Removes what is left of the attempts at an item that has passed.
    pub async fn forget_attempts(&self, names: &ItemNames) -> Result<()> {
        let own = names.has_begun.then_some(&names.own);
        for name in names.replaced.iter().chain(own) {
            if let Some(worktree) = self.pool.find(name).await? {
                worktree.remove().await?;
            }
            if *name != names.own || self.options.destination != Destination::OwnBranches {
                let git = self.project.git();
                git.update_refs(&WorkRefs::read(git, name).await?.to_delete()).await?;
            }
        }
        Ok(())
    }
}

impl QueuedItem {
    /// Runs `check`. The ignored files that it writes are then not taken for the agent's.
    pub async fn during_check<T>(&mut self, check: impl Future<Output = T>) -> Result<T> {
        let start = self.worktree.file_time().await?;
        let result = check.await;
        self.checks.push((start, self.worktree.file_time().await?));
        Ok(result)
    }

    /// Removes what a check that failed has left and the next one must not see.
    pub async fn tidy_after_failed_check(&mut self) -> Result<()> {
        self.worktree.capture().await.map(drop)
    }

    /// Whether the item's work has landed, or has turned out to be nothing.
    pub async fn has_landed(&mut self) -> Result<bool> {
        // A stop may have come while it landed, which goes on regardless.
        let index = self.names.index;
        if self.report.is_none() && self.queue.look(|line| line.landed.contains_key(&index)).await?
        {
            self.report = Some("Its changes have landed.".to_owned());
        }
        Ok(self.report.is_some())
    }

    /// Ends the item's use of its worktree, and says what its work is and where. Work that has not
    /// landed goes on the agent's branch. The agent's processes must have ended.
    pub async fn put_away(mut self) -> Result<ItemReport> {
        self.turn = None;
        let queue = self.queue.clone();
        let has_passed = self.report.is_some();
        let changes = match self.report.take() {
            Some(report) => report,
            None => {
                let mut work = self.worktree.capture().await?;
                let git = queue.project.git();
                // Its branch is of more use without git's markers.
                if let Some(conflict) = work.conflict.clone()
                    && !git.unresolved(&work).await?.is_empty()
                {
                    work = git.work_before(&conflict).await?;
                }
                queue.project.keep_work(&self.names.own, &work).await?
            }
        };
        let mut not_merged = Vec::from_iter(self.worktree.dependency_warning());
        not_merged.extend(self.keep_ignored_work());
        queue.pool.give_back(self.worktree).await;
        if has_passed {
            queue.forget_attempts(&self.names).await?;
        }
        Ok(ItemReport { changes, not_merged })
    }

    /// Moves what the agent has made and git does not keep out of the worktree, as far as there is
    /// room for it, and says what became of it.
    fn keep_ignored_work(&self) -> Vec<String> {
        let mut work = self.worktree.ignored_work().without_byproducts(&self.checks);
        let dropped = work.split_off_excess(&mut self.queue.room_to_keep.lock());
        let mut sentences = Vec::new();
        if !work.is_empty() {
            let project = &self.queue.project;
            let folder = project.home.join("kept").join(&self.names.own);
            let (names, files) = (work.names(), folder.join("files"));
            let made = make_private(&folder).and_then(|()| write_origin(project, &folder));
            sentences.push(match made.and_then(|()| work.move_to(&files)) {
                Ok(()) => format!("What git does not keep is in {}: {names}", files.display()),
                Err(error) => {
                    format!("What git does not keep could not be saved ({error}): {names}")
                }
            });
        }
        if !dropped.is_empty() {
            sentences
                .push(format!("These ignored files are too large to be kept: {}", dropped.names()));
        }
        sentences
    }
}
