//! Landing an item's work at the end of its queue's line.

use std::sync::Arc;

use posse_core::Action;
use posse_core::text::head;

use super::held::Overlaps;
use super::turns::LandingTurn;
use super::{Destination, ItemKey, MergeQueue, QueuedItem};
use crate::apply::{Applied, apply};
use crate::git::{RefUpdate, conflict_notice};
use crate::project::{Merge, MergeLock, MergePlan};
use crate::work::{NO_CHANGE, Work};
use crate::work_refs::{WorkRefs, posse_ref};
use crate::{Result, uninterrupted};

/// The result of [`QueuedItem::plan_landing`]: whether the item can land, or what must happen
/// first.
pub enum Landing {
    /// The item is done: it changed nothing, or the line has all of its changes already.
    NothingToLand,
    /// Others have changed files that the item changed too. The item's worktree now has the merged
    /// result, and the item's check must run on that.
    CheckAgain,
    /// Others have changed the same lines as the item. The item's worktree now has git's conflict
    /// markers, for its agent to resolve.
    Conflict {
        /// The files with conflicts.
        files: Vec<String>,
        /// The message for the item's agent.
        notice: String,
    },
    /// The agent has not resolved an earlier conflict in these files.
    Unresolved(Vec<String>),
    /// The item can land now, with [`QueuedItem::land`].
    Ready(ReadyToLand),
}

/// An item's planned merge. It holds the merge lock, so no other item can land until this value is
/// used or dropped.
pub struct ReadyToLand {
    merge: Merge,
    /// The commit of the destination branch, if the work goes straight to a branch that exists.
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

    /// Waits for the item's turn, and works out the merge of its work with the end of the line. The
    /// destination does not change yet. The agent's processes must have ended.
    ///
    /// # Errors
    ///
    /// A conflict is not an error, but a [`Landing`]. This fails if the work changes a submodule or
    /// a file outside the workspace, if the destination branch is checked out, or if another
    /// program keeps one of the user's files open for writing.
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
            self.turn = Some(LandingTurn::wait(project, &queue.turn_scope(), &paths).await?);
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
            // A change names a file's content before and after. So the merge's changes differ from
            // the item's own exactly when someone else has changed one of the item's files.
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

    /// Describes the merge as an action for the gate. Only hooks read the diff, so it is made only
    /// if `with_diff` is set.
    pub async fn action_of(&self, ready: &ReadyToLand, with_diff: bool) -> Result<Action> {
        let project = &self.queue.project;
        let merge = &ready.merge;
        let mut diff = String::new();
        if with_diff {
            diff = project.git().patch(&merge.onto, &merge.tree).await?;
        }
        Ok(project.action_of(merge, diff))
    }

    /// Lands the work as one commit with `message`. The landing goes on even if this future is
    /// dropped.
    ///
    /// Returns `false`, with nothing changed, if the user has just saved a conflicting change to
    /// one of the files. The caller must then plan the landing again.
    ///
    /// # Errors
    ///
    /// Returns [`Conflict`](posse_core::WorkspaceError::Conflict) if the user has a folder where a
    /// file must go, or a file where a folder must go. Nothing has changed then. After another
    /// error, the user's files may be partly written. Whoever takes the merge lock next completes
    /// or undoes that write.
    pub async fn land(&mut self, ready: ReadyToLand, message: &str) -> Result<bool> {
        let queue = self.queue.clone();
        let key = self.attempt.key;
        let name = self.attempt.own.clone();
        let message = format!("{message}\n\n{}", queue.trailer(key));
        let landing = async move { queue.land(ready, key, &name, &message).await };
        self.report = uninterrupted(landing).await?;
        let has_landed = self.report.is_some();
        if has_landed {
            self.turn = None;
        }
        Ok(has_landed)
    }
}

impl MergeQueue {
    /// Names what the items land on. Items wait for each other's turns only within one scope. Maps
    /// that land straight on the same destination share a scope, and any other map has its own.
    fn turn_scope(&self) -> String {
        match &self.options.destination {
            Destination::Workspace if !self.options.holds => ":workspace".to_owned(),
            Destination::Branch(name) if !self.options.holds => format!(":branch:{name}:"),
            _ => self.options.name.clone(),
        }
    }

    /// Plans to merge `work` at the end of the line. If the work goes straight to the destination,
    /// the end of the line first moves to include what others have changed there.
    ///
    /// Also returns the value for [`ReadyToLand::branch_tip`].
    async fn plan_at_tip(
        &self,
        work: &Work,
        lock: &MergeLock,
    ) -> Result<(MergePlan, Option<String>)> {
        let tip = self.read_line_locked(lock, |line| line.tip.clone()).await?;
        let branch_tip = if self.options.holds { None } else { self.branch_tip().await? };
        let plan = if self.lands_in_users_files() {
            self.project.plan_merge_into_files(work, &tip, lock).await?
        } else {
            self.project.plan_merge(work, branch_tip.as_ref().unwrap_or(&tip)).await?
        };
        let new_tip = match &plan {
            MergePlan::Clean(merge) => &merge.onto,
            MergePlan::Conflicted(conflict) => &conflict.onto,
        };
        if let Some(line) = &mut *self.line.lock() {
            line.tip.clone_from(new_tip);
        }
        Ok((plan, branch_tip))
    }

    /// Whether each landing writes the user's files, with no final check before that.
    pub(super) fn lands_in_users_files(&self) -> bool {
        self.options.destination == Destination::Workspace && !self.options.holds
    }

    /// The part of [`QueuedItem::land`] that must not be interrupted. Returns the report on the
    /// item's work, or `None` if a save by the user has made the merge stale.
    async fn land(
        self: Arc<Self>,
        ready: ReadyToLand,
        key: ItemKey,
        name: &str,
        message: &str,
    ) -> Result<Option<String>> {
        let merge = &ready.merge;
        let commit = self.committer().await.commit(&merge.tree, &[&merge.onto], message).await?;
        let (updates, report) = self.updates_and_report(&ready, &commit, name).await?;

        // The cache stays empty after an error, because only git then knows where the line ends.
        let mut line = self.line.lock().take();
        if self.lands_in_users_files() {
            let applied = apply(&self.project, merge, updates, &ready.lock).await?;
            if applied != Applied::Whole {
                *self.line.lock() = line;
                return Ok(None);
            }
        } else {
            self.project.git().update_refs(&updates).await?;
        }
        if let Some(line) = &mut line {
            line.landed.insert(key, commit.clone());
            line.tip = commit;
        }
        *self.line.lock() = line;
        Ok(Some(report))
    }

    /// Returns the ref updates that land `commit` for the agent `name`, and the report on its work.
    async fn updates_and_report(
        &self,
        ready: &ReadyToLand,
        commit: &str,
        name: &str,
    ) -> Result<(Vec<RefUpdate>, String)> {
        let summary = &ready.merge.diff.summary;
        if self.options.holds {
            let base = self.read_line_locked(&ready.lock, |line| line.base.clone()).await?;
            let report =
                format!("To be merged with the other items after the final check: {summary}.");
            return Ok((self.updates_to_hold(&base, commit), report));
        }
        let short = head(commit, 12);
        let move_tip = RefUpdate::set(posse_ref(&self.options.name, "tip"), commit);
        match &self.options.destination {
            Destination::Workspace => {
                let report =
                    format!("Merged, as uncommitted changes: {summary}. Its commit was {short}.");
                Ok((vec![move_tip], report))
            }
            Destination::Branch(branch) => {
                let advance = RefUpdate::Advance {
                    name: format!("refs/heads/{branch}"),
                    from: ready.branch_tip.clone(),
                    to: commit.to_owned(),
                };
                Ok((vec![advance], format!("Committed to {branch} as {short}: {summary}.")))
            }
            Destination::OwnBranches => {
                let refs = WorkRefs::read(self.project.git(), name).await?;
                let mut updates = refs.updates_to_keep(&Work::between(&ready.merge.onto, commit));
                updates.push(move_tip);
                let branch = refs.branch_name();
                let report =
                    format!("Its changes are on the branch {branch}, not yet merged: {summary}.");
                Ok((updates, report))
            }
        }
    }
}
