//! An item's worktree, from the start of its agent's task to the end.

use std::sync::Arc;

use posse_core::Place;
use posse_core::stored::Patch;

use super::turns::LandingTurn;
use super::{Destination, ItemKey, MergeQueue};
use crate::Result;
use crate::folders::make_private;
use crate::git::{Merged, conflict_notice};
use crate::work::Work;
use crate::work_refs::WorkRefs;
use crate::worktree::{Worktree, write_origin};
use crate::worktrees::{NamedWorktree, finish_old_merge};

const MOVED: &str = "Your worktree is now in another folder. Use none of its earlier paths.";
const STARTS_AFRESH: &str = "If you had changed any file, that is gone, and must be done again.";

/// Names one item of a map, and its agents.
#[derive(Clone, Debug)]
pub struct ItemAttempt {
    /// Which item it is.
    pub key: ItemKey,
    /// The name of the current agent's work, from which its branch and its refs are named.
    pub own: String,
    /// The same kind of name for each agent that had the item before the current one.
    pub replaced: Vec<String>,
    /// Whether the current agent has been at work before this attempt.
    pub has_begun: bool,
    /// Whether the current agent may have changed a file before this attempt.
    pub may_have_work: bool,
    /// The name of another agent's work, which the current agent goes on with.
    pub continued: Option<String>,
    /// Whether the agent must see the user's files exactly as they are. Another agent may just have
    /// changed them for it.
    pub needs_snapshot: bool,
}

/// What became of an item's work.
pub struct ItemReport {
    /// Says what the item changed, and where the changes are now.
    pub changes: String,
    /// One sentence for each kind of change that git does not track, and that is therefore never
    /// merged.
    pub not_merged: Vec<String>,
    /// The changes themselves, or why git could not describe them.
    pub patch: Result<Patch>,
}

/// An item whose agent is at work in a worktree of the pool.
///
/// If this value is dropped, the worktree stays on disk with its work, for the agent's next
/// attempt.
pub struct QueuedItem {
    pub(super) queue: Arc<MergeQueue>,
    pub(super) attempt: ItemAttempt,
    pub(super) worktree: Worktree,
    /// The item's place in the order of landings. The item has it from its first try to land until
    /// it has landed or is put away.
    pub(super) turn: Option<LandingTurn>,
    /// The report on the item's work. It is set once the work has landed, or once it is known that
    /// there is nothing to land.
    pub(super) report: Option<String>,
    /// When each of the item's checks began and ended, by the file system's clock.
    checks: Vec<(i64, i64)>,
}

impl MergeQueue {
    /// Gives the item a worktree, and says where its agent is to work.
    ///
    /// A new item starts at the end of the line. An item that has been worked on before gets its
    /// work back: in the worktree that an interrupted attempt left, or else from its branch.
    ///
    /// # Errors
    ///
    /// Fails if the worktree cannot be made, which includes a failure of `worktree.setup`.
    pub async fn open_item(self: &Arc<Self>, attempt: ItemAttempt) -> Result<(QueuedItem, Place)> {
        let (worktree, place) = match self.pool.find(&attempt.own).await? {
            Some(mut worktree) => {
                worktree.finish_rebase().await?;
                let place = worktree.place()?;
                (worktree, place)
            }
            None if attempt.has_begun || attempt.continued.is_some() => {
                self.reopen(&attempt).await?
            }
            None => {
                let tip = self.start_for_item(&attempt).await?;
                let mut worktree =
                    self.pool.take(Some(&attempt.own), &Work::starting_at(&tip)).await?;
                let place = worktree.place()?;
                (worktree, place)
            }
        };
        let item = QueuedItem {
            queue: self.clone(),
            attempt,
            worktree,
            turn: None,
            report: None,
            checks: Vec::new(),
        };
        Ok((item, place))
    }

    /// Gives a new worktree to an agent that has been at work before. Any work on the agent's
    /// branch is rebased onto the end of the line, unless it still has an unresolved conflict.
    async fn reopen(&self, attempt: &ItemAttempt) -> Result<(Worktree, Place)> {
        let name = &*attempt.own;
        let mut kept = self.kept_work(name).await?;
        if kept.is_none()
            && !attempt.may_have_work
            && let Some(continued) = &attempt.continued
        {
            kept = self.kept_work(continued).await?;
        }
        let tip = self.start_for_item(attempt).await?;
        let work = kept.clone().unwrap_or_else(|| Work::starting_at(&tip));
        let mut worktree = self.pool.take(Some(name), &work).await?;

        let git = self.project.git();
        // What the agent must do before it can answer again, if anything.
        let mut task = None;
        if kept.is_none() {
            if attempt.may_have_work {
                task = Some(STARTS_AFRESH.to_owned());
            }
        } else if git.unresolved(&work).await?.is_empty() {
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
        place.notice = Some(match task {
            Some(task) => format!("{MOVED} {task}"),
            None => MOVED.to_owned(),
        });
        Ok((worktree, place))
    }

    /// Finishes any merge that release 0.1.0 began for the agent `name`. Returns whether the agent
    /// then has nothing left to merge.
    pub async fn is_merged_by_old_release(&self, name: &str) -> Result<bool> {
        finish_old_merge(&self.project, name, self.project.lock().await?).await?;
        // The line may have been read from files that were half merged.
        *self.line.lock() = None;
        Ok(self.kept_work(name).await?.is_none())
    }

    /// Returns the work on the branch of the agent `name`, if there is any.
    async fn kept_work(&self, name: &str) -> Result<Option<Work>> {
        // In release 0.1.0, an item's worktree had its agent's name.
        let named = NamedWorktree::new(&self.project, name);
        if named.exists() {
            named.put_away_if_there().await?;
        }
        Ok(WorkRefs::read(self.project.git(), name).await?.work)
    }

    /// Removes the worktrees and the branches that earlier attempts left, for an item that has
    /// passed. The current agent's branch stays if it is the item's destination.
    pub async fn forget_attempts(&self, attempt: &ItemAttempt) -> Result<()> {
        let own = attempt.has_begun.then_some(&attempt.own);
        for name in attempt.replaced.iter().chain(&attempt.continued).chain(own) {
            if let Some(worktree) = self.pool.find(name).await? {
                worktree.remove().await?;
            }
            let branch_is_destination =
                *name == attempt.own && self.options.destination == Destination::OwnBranches;
            if !branch_is_destination {
                let git = self.project.git();
                let refs = WorkRefs::read(git, name).await?;
                git.update_refs(&refs.updates_to_delete()).await?;
            }
        }
        Ok(())
    }
}

impl QueuedItem {
    /// Runs `check` and notes when it ran, so that the ignored files which it writes are not saved
    /// as the agent's work.
    pub async fn during_check<T>(&mut self, check: impl Future<Output = T>) -> Result<T> {
        let start = self.worktree.file_time().await?;
        let result = check.await;
        self.checks.push((start, self.worktree.file_time().await?));
        Ok(result)
    }

    /// Removes what a failed check has left and the next check must not see. Capturing the worktree
    /// does that: it deletes Python's bytecode, which could hide the agent's next edit.
    pub async fn tidy_after_failed_check(&mut self) -> Result<()> {
        self.worktree.capture().await.map(drop)
    }

    /// Whether the item's work has landed, or there was nothing to land.
    pub async fn is_done(&mut self) -> Result<bool> {
        // A landing goes on after its caller is stopped, and then only the line knows the result.
        if self.report.is_none() && self.queue.has_item(self.attempt.key).await? {
            self.report = Some("Its changes have landed.".to_owned());
        }
        Ok(self.report.is_some())
    }

    /// Returns the worktree to the pool, and reports what the item's work is and where. Work that
    /// has not landed is saved on the agent's branch. The agent's processes must have ended.
    ///
    /// # Errors
    ///
    /// Fails if the work cannot be saved on the branch. The worktree then stays on disk with the
    /// work. Also fails if what earlier attempts left cannot be removed.
    pub async fn put_away(mut self) -> Result<ItemReport> {
        self.turn = None;
        let queue = self.queue.clone();
        let is_done = self.report.is_some();
        let (changes, patch) = match self.report.take() {
            Some(report) => (report, queue.landed_patch(self.attempt.key).await),
            None => self.keep_work_on_branch().await?,
        };
        let mut not_merged = Vec::from_iter(self.worktree.dependency_warning());
        not_merged.extend(self.keep_ignored_work());
        queue.pool.give_back(self.worktree).await;
        if is_done {
            queue.forget_attempts(&self.attempt).await?;
        }
        Ok(ItemReport { changes, not_merged, patch })
    }

    /// Saves work that has not landed on the agent's branch, and returns the report on it and its patch.
    async fn keep_work_on_branch(&mut self) -> Result<(String, Result<Patch>)> {
        let mut work = self.worktree.capture().await?;
        let project = &self.queue.project;
        let git = project.git();
        // A branch with conflict markers is of little use, so it gets the work from before the
        // conflict.
        if let Some(conflict) = work.conflict.clone()
            && !git.unresolved(&work).await?.is_empty()
        {
            work = git.work_before(&conflict).await?;
        }
        Ok((project.keep_work(&self.attempt.own, &work).await?, project.patch_of(&work).await))
    }

    /// Moves the ignored files that the agent has made to `kept/` in posse's home, up to the
    /// queue's limit. Returns sentences that say what became of the files.
    fn keep_ignored_work(&self) -> Vec<String> {
        let mut work = self.worktree.ignored_work().without_byproducts(&self.checks);
        let dropped = work.split_off_excess(&mut self.queue.kept_bytes_left.lock());
        let mut sentences = Vec::new();
        if !work.is_empty() {
            let project = &self.queue.project;
            let folder = project.home.join("kept").join(&self.attempt.own);
            let names = work.names();
            let files = folder.join("files");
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
