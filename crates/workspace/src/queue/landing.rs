//! Landing an item's work at the end of its queue's line.

use std::sync::Arc;

use posse_core::Action;
use posse_core::text::head;

use super::held::Overlaps;
use super::turns::Turn;
use super::{Destination, MergeQueue, QueuedItem};
use crate::apply::{Applied, apply};
use crate::git::RefUpdate;
use crate::project::{Merge, MergeLock, MergePlan};
use crate::work::{NO_CHANGE, Work, WorkRefs, conflict_notice, own_ref};
use crate::{Result, uninterrupted};

/// What stands between an item that has passed its check and the end of the line.
pub enum Landing {
    /// It has nothing to land, and so is done.
    NothingToLand,
    /// Others have changed its files. Its worktree now has the merged result, which is to be checked.
    CheckAgain,
    /// Others have changed the same lines. Its worktree now has git's markers.
    Conflict {
        /// The files.
        files: Vec<String>,
        /// What its agent is to be told.
        notice: String,
    },
    /// It has not resolved its conflicts in these files.
    Unresolved(Vec<String>),
    /// Nothing does.
    Ready(ReadyToLand),
}

/// An item's merge, and the lock that keeps it right until it has landed or is dropped.
pub struct ReadyToLand {
    merge: Merge,
    /// Where the branch is that it goes to, if it goes to one that exists.
    branch_tip: Option<String>,
    lock: MergeLock,
}

impl QueuedItem {
    /// The files in which the agent has not resolved a conflict that it was given.
    pub async fn unresolved(&mut self) -> Result<Vec<String>> {
        if !self.worktree.has_conflict() {
            return Ok(Vec::new());
        }
        let work = self.worktree.capture().await?;
        self.queue.project.git().unresolved(&work).await
    }

    /// Waits for the item's turn, and merges its work with all that has landed. The agent's
    /// processes must have ended.
    pub async fn plan_landing(&mut self, overlaps: Overlaps) -> Result<Landing> {
        let queue = self.queue.clone();
        let project = &queue.project;
        let work = self.worktree.capture().await?;
        let unresolved = project.git().unresolved(&work).await?;
        if !unresolved.is_empty() {
            return Ok(Landing::Unresolved(unresolved));
        }
        let own_changes = project.git().changes(&work.base, &work.tip).await?;
        if own_changes.is_empty() {
            self.report = Some(NO_CHANGE.to_owned());
            return Ok(Landing::NothingToLand);
        }
        if self.turn.is_none() {
            let paths: Vec<_> = own_changes.iter().map(|change| &change.path).collect();
            self.turn = Some(Turn::wait(project, &queue.shared_target(), &paths).await?);
        }

        let lock = project.lock().await?;
        let (plan, branch_tip) = queue.plan_at_tip(&work, &lock).await?;
        match plan {
            MergePlan::Conflicted(conflict) => {
                drop(lock);
                self.worktree.rebase_with_markers(&work, &conflict).await?;
                let notice = conflict_notice(&conflict, &work);
                Ok(Landing::Conflict { files: conflict.files, notice })
            }
            MergePlan::Clean(merge)
                if overlaps == Overlaps::NeedCheck && merge.diff.changes != own_changes =>
            {
                drop(lock);
                self.worktree.rebase(&merge.onto, &merge.tree).await?;
                Ok(Landing::CheckAgain)
            }
            MergePlan::Clean(merge) if merge.diff.is_empty() => {
                self.report = Some("All of its changes were there already.".to_owned());
                Ok(Landing::NothingToLand)
            }
            MergePlan::Clean(merge) => Ok(Landing::Ready(ReadyToLand { merge, branch_tip, lock })),
        }
    }

    /// The merge as the gate sees it. Only hooks read the diff, so it is made only if `with_diff`.
    pub async fn action_of(&self, ready: &ReadyToLand, with_diff: bool) -> Result<Action> {
        let (project, merge) = (&self.queue.project, &ready.merge);
        let mut diff = String::new();
        if with_diff {
            diff = project.git().patch(&merge.onto, &merge.tree).await?;
        }
        Ok(project.action_of(merge, diff))
    }

    /// Lands the work as one commit with `message`. It gives `false` if nothing has changed, as the
    /// user saved one of the files at that moment; the landing must then be planned again.
    pub async fn land(&mut self, ready: ReadyToLand, message: &str) -> Result<bool> {
        let queue = self.queue.clone();
        let (index, name) = (self.names.index, self.names.own.clone());
        let message = format!("{message}\n\n{}", queue.trailer(index));
        let landing = async move { queue.land(ready, index, &name, &message).await };
        self.report = uninterrupted(landing).await?;
        if self.report.is_some() {
            self.turn = None;
        }
        Ok(self.report.is_some())
    }
}

impl MergeQueue {
    /// Names what the items land on. Those of other maps may land there too.
    fn shared_target(&self) -> String {
        match &self.options.destination {
            Destination::Workspace if !self.options.holds => ":workspace".to_owned(),
            Destination::Branch(name) if !self.options.holds => format!(":branch:{name}:"),
            _ => self.options.name.clone(),
        }
    }

    /// Plans to merge `work` at the end of the line, which takes in what others have done to the
    /// destination. With the plan comes the tip of the branch, if the work goes straight there.
    async fn plan_at_tip(
        &self,
        work: &Work,
        lock: &MergeLock,
    ) -> Result<(MergePlan, Option<String>)> {
        let tip = self.look_while_locked(lock, |line| line.tip.clone()).await?;
        let branch_tip = if self.options.holds { None } else { self.branch_tip().await? };
        let plan = if self.writes_files_at_once() {
            self.project.plan_merge_into_files(work, &tip, lock).await?
        } else {
            self.project.plan_merge(work, branch_tip.as_ref().unwrap_or(&tip)).await?
        };
        if let Some(line) = &mut *self.line.lock() {
            line.tip.clone_from(match &plan {
                MergePlan::Clean(merge) => &merge.onto,
                MergePlan::Conflicted(conflict) => &conflict.onto,
            });
        }
        Ok((plan, branch_tip))
    }

    pub(super) fn writes_files_at_once(&self) -> bool {
        self.options.destination == Destination::Workspace && !self.options.holds
    }

    /// Gives the report on the item's work, unless the merge has gone stale.
    async fn land(
        self: Arc<Self>,
        ReadyToLand { merge, branch_tip, lock }: ReadyToLand,
        index: u32,
        name: &str,
        message: &str,
    ) -> Result<Option<String>> {
        let git = self.project.git();
        let commit = self.committer().await.commit(&merge.tree, &[&merge.onto], message).await?;
        let (summary, short) = (&merge.diff.summary, head(&commit, 12));
        let mut updates = vec![RefUpdate::set(own_ref(&self.options.name, "tip"), &commit)];
        let report = match &self.options.destination {
            _ if self.options.holds => {
                updates = self.to_hold(
                    &self.look_while_locked(&lock, |line| line.base.clone()).await?,
                    &commit,
                );
                format!("To be merged with the other items after the final check: {summary}.")
            }
            Destination::Workspace => {
                format!("Merged, as uncommitted changes: {summary}. Its commit was {short}.")
            }
            Destination::Branch(branch) => {
                let name = format!("refs/heads/{branch}");
                updates = vec![RefUpdate::Advance { name, from: branch_tip, to: commit.clone() }];
                format!("Committed to {branch} as {short}: {summary}.")
            }
            Destination::OwnBranches => {
                let refs = WorkRefs::read(git, name).await?;
                updates.splice(..0, refs.to_keep(&Work::between(&merge.onto, &commit)));
                format!(
                    "Its changes are on the branch {}, not yet merged: {summary}.",
                    refs.branch_name()
                )
            }
        };

        // After an error, only git knows where the line ends.
        let mut line = self.line.lock().take();
        let applied = if self.writes_files_at_once() {
            apply(&self.project, &merge, updates, &lock).await?
        } else {
            git.update_refs(&updates).await.map(|()| Applied::Whole)?
        };
        if let Some(line) = line.as_mut().filter(|_| applied == Applied::Whole) {
            line.landed.insert(index, commit.clone());
            line.tip = commit;
        }
        *self.line.lock() = line;
        Ok((applied == Applied::Whole).then_some(report))
    }
}
