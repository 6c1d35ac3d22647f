//! The task of an item whose work goes through its map's merge queue.

use std::sync::Arc;

use posse_core::{
    AgentId, AgentSpec, Assignment, CancellationToken, Ending, EventKind, Hitch, ItemOf, Link,
    QueueTerms, Status, Step, WorkspaceError,
};
use posse_workspace::{Destination, ItemAttempt, ItemKey, ItemReport, MergeQueue, QueueOptions};

use crate::notes::note_work;
use crate::{TurnLoop, turn};

/// How often an agent gets its work back for breaking the final check.
const MAX_FINAL_FAILURES: usize = 2;

impl TurnLoop {
    /// Whether `item`, which is isolated, has a merge queue. A host's own workspaces have none.
    /// A workflow's call that merges nothing still gets its worktree from the queue.
    pub(crate) fn has_queue(&self, item: &ItemOf) -> bool {
        self.parts.worktrees.is_some() && (item.merges || item.queue.stacks || item.call.is_some())
    }

    /// The merge queue of `map`, whose agents `spec` describes.
    pub(crate) async fn queue_of(
        &self,
        map: AgentId,
        spec: &AgentSpec,
        terms: &QueueTerms,
    ) -> Result<Arc<MergeQueue>, WorkspaceError> {
        let needs = "a branch and a final check need isolated agents in git worktrees";
        let parts = self.parts.worktrees.as_ref().zip(spec.queue_name(map));
        let (worktrees, name) = parts.ok_or_else(|| WorkspaceError::Failed(needs.to_owned()))?;
        let destination = match &terms.branch {
            Some(branch) => Destination::Branch(branch.clone()),
            // The items build on each other, but nothing is merged.
            None if terms.stacks => Destination::OwnBranches,
            None => Destination::Workspace,
        };
        let options = QueueOptions {
            name,
            destination,
            holds: terms.final_check.is_some(),
            start: spec.worktree.as_ref().and_then(|worktree| worktree.snapshot.clone()),
            item_count: terms.item_count,
        };
        worktrees.queue(options).await
    }

    /// Recovers an earlier landing, or else opens a worktree, runs the agent (which lands through
    /// `review.rs`), and puts the worktree away. An error is an ending that came early.
    pub(crate) async fn work_in_queue(
        &self,
        item: &ItemOf,
        assignment: Assignment,
        link: Arc<dyn Link>,
        cancel: CancellationToken,
    ) -> Result<Ending, Ending> {
        let agent = assignment.agent;
        let spec = assignment.spec.clone();
        let history = link.history().await?;
        let attempt = ItemAttempt {
            key: ItemKey { index: item.index, round: item.round },
            own: spec.worktree_name(agent).unwrap_or_default(),
            replaced: item.replaces.iter().filter_map(|id| spec.worktree_name(*id)).collect(),
            has_begun: !history.is_empty(),
            may_have_work: assignment.turns > 0 || last_landing(&history).is_some(),
            continued: item.call.as_ref().and_then(|call| call.continued_worktree.clone()),
            needs_snapshot: item.call.is_some(),
        };
        let queue = self.queue_of(item.map, &spec, &item.queue).await.map_err(no_worktree)?;
        if let Some(mut ending) =
            earlier_landing(&queue, &attempt, &history).await.map_err(no_worktree)?
        {
            // If an earlier agent landed the item, the registry does not know yet that the item has
            // a commit. Without this step, nobody would notice if a final check took the commit
            // out.
            let answer = ending.answer.clone().unwrap_or_default();
            link.commit(vec![Step::Landing { status: ending.status, answer }]).await?;
            note_work(&*link, queue.landed_patch(attempt.key).await, true);
            ending.changes =
                Some("Its changes had landed before the run was interrupted.".to_owned());
            return Ok(ending);
        }
        drop(history);
        // After its third failure, the item is given up.
        if let Some(failure) = item.final_failures.get(MAX_FINAL_FAILURES) {
            let mut ending = Ending::hitched(
                Hitch::CheckFailed,
                format!("it breaks the final check: {failure}"),
            );
            ending.changes = Some(self.parts.workspaces.put_away(&attempt.own).await);
            return Ok(ending);
        }

        let opened = cancel.run_until_cancelled(queue.open_item(attempt)).await;
        let (mut queued, place) = opened.ok_or_else(turn::stopped)?.map_err(no_worktree)?;
        let mut ending =
            self.work(assignment, Some(&place), Some(&mut queued), link.clone(), cancel).await;
        self.processes().end_all_of(agent).await;

        let is_done = queued.is_done().await.unwrap_or_else(|error| {
            tracing::warn!(%error, "it is unknown whether an item has landed");
            false
        });
        if is_done
            && !ending.status.answered()
            && let Some(landed) = last_landing(&link.history().await?)
        {
            ending = landed;
        }
        // A spawned task finishes even if the registry gives up waiting for a stopped agent.
        let put_away = tokio::spawn(queued.put_away()).await;
        let mut is_unexplained = ending.hitch.is_none();
        match put_away.unwrap_or_else(|error| Err(WorkspaceError::Failed(error.to_string()))) {
            Ok(ItemReport { changes, not_merged, patch }) => {
                note_work(&*link, patch, true);
                // The check may have passed only thanks to files that were not merged. A warning is
                // needed, because the report on a passed item does not show them.
                if ending.status.answered() {
                    for sentence in &not_merged {
                        let message = format!("{}: {sentence}", spec.name);
                        link.publish(EventKind::Warning { message });
                    }
                }
                ending.changes = Some([vec![changes], not_merged].concat().join("\n"));
            }
            Err(error) => {
                ending.changes =
                    Some(format!("Its work stays in {}: {error}", place.folder.display()));
                is_unexplained = true;
            }
        }
        // The cause may be one that would fail every other item too.
        if ending.status == Status::Error
            && is_unexplained
            && let Some(fault) = queue.fault().await
        {
            let changes = ending.changes.take();
            ending = Ending::hitched(Hitch::Machine, fault);
            ending.changes = changes;
        }
        Ok(ending)
    }
}

/// The item's ending, if its work landed in an attempt that a kill or a stop then cut short.
async fn earlier_landing(
    queue: &MergeQueue,
    attempt: &ItemAttempt,
    history: &[Step],
) -> Result<Option<Ending>, WorkspaceError> {
    let ending = match (queue.landed_message(attempt.key).await?, history.last()) {
        (Some(message), _) => last_landing(history).unwrap_or_else(|| Ending::completed(message)),
        // Only release 0.1.0 records this step for an item like this.
        (None, Some(Step::Passed { status, answer }))
            if queue.is_merged_by_old_release(&attempt.own).await? =>
        {
            answered(*status, answer)
        }
        _ => return Ok(None),
    };
    queue.forget_attempts(attempt).await?;
    Ok(Some(ending))
}

/// The ending that was recorded just before the last try to land. Only git says whether it landed.
fn last_landing(history: &[Step]) -> Option<Ending> {
    history.iter().rev().find_map(|step| match step {
        Step::Landing { status, answer } => Some(answered(*status, answer)),
        _ => None,
    })
}

pub(crate) fn answered(status: Status, answer: &str) -> Ending {
    let mut ending = Ending::completed(answer);
    ending.status = status;
    ending
}

/// The ending of an item that got no worktree. It blames the machine, because the next item would
/// fail in the same way.
fn no_worktree(error: WorkspaceError) -> Ending {
    Ending::hitched(Hitch::Machine, format!("an item got no worktree: {error}"))
}
