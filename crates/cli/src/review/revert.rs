//! `posse revert`: takes one agent's or item's merged changes back out of the workspace.

use std::sync::Arc;

use posse::{AgentId, Clock, Entry, Journal, SystemClock, WorkspaceError, text};
use posse_core::stored::{Note, Patch};
use posse_core::{MapSpec, Record, changes};
use posse_report::{Group, Reader, Review, Row, RowKind, Transcripts};
use posse_workspace::GitWorktrees;

use super::{Stored, finish_review, with_repository};
use crate::arguments::Revert;
use crate::output::warn;
use crate::setup::{CommandResult, Failure};

pub fn revert(arguments: &Revert) -> CommandResult {
    let Stored { home, store, summary } = Stored::find(&arguments.id, &arguments.place.workspace)?;
    // As the session's writer, this can record the revert, and no run changes the item meanwhile.
    let mut reader = Reader::new(Transcripts::LeftOut);
    let journal = store.resume(&summary, |entry| reader.read(&entry))?;
    let review = finish_review(reader, &summary, false)?;
    let row = review.find(&arguments.name)?;
    let name = text::one_line(&row.name, 200);
    let refuse =
        |cause: &str| Failure::of_work(format!("nothing was reverted, as `{name}` {cause}"));
    if let Some(cause) = obstacle(&review, row) {
        return Err(refuse(cause));
    }

    let branch = map_of(&review, row).and_then(|map| map.branch.as_deref());
    let branch_hint = branch.map_or_else(String::new, |branch| {
        format!(". It is on the branch {branch}; use `git revert` there")
    });
    with_repository(&home, &summary.workspace, async |repository| {
        let patches = merged_patches(&review, row, repository).await?;
        if patches.is_empty() {
            return Err(refuse("has no changes that were merged"));
        }
        let undoing = match repository.revert(&patches).await {
            Ok(Some(undoing)) => undoing,
            Ok(None) => return Err(refuse(&format!("has no changes in your files{branch_hint}"))),
            Err(WorkspaceError::Conflict(files)) => {
                let files = text::one_line(&files.join(", "), 2000);
                return Err(refuse(&format!(
                    "conflicts with later changes in {files}{branch_hint}"
                )));
            }
            Err(error) => {
                return Err(Failure::of_work(format!("`{name}` is not reverted: {error}")));
            }
        };
        let counts = changes::describe(&undoing.files);
        if let Err(error) = journal.append(notes(&review, &row.agents)).await {
            warn(&format!("the session does not know of this revert: {error}"));
        }
        Ok(format!("Reverted {name}: {counts}."))
    })?
}

/// Says why `row` cannot be reverted, if the journal alone shows that.
fn obstacle(review: &Review, row: &Row) -> Option<&'static str> {
    if row.kind == RowKind::Map {
        Some("is a map; name one of its items")
    } else if row.kind == RowKind::Workflow {
        Some("is a workflow; name one of its agents")
    } else if row.group == Group::Open {
        Some("has not ended")
    } else if !row.is_isolated {
        Some(
            "worked in the workspace itself, so nothing was merged. --diff in `posse sessions show` has its edits",
        )
    } else if review.workflow.is_some() && row.call.as_ref().is_some_and(|call| !call.merges) {
        Some("was called without `merge: true`, so nothing was merged")
    } else if row.is_reverted {
        Some("has been reverted already")
    } else if row.files.is_none() {
        Some("has no record of its changes, which release 0.1.0 did not keep")
    } else {
        None
    }
}

/// The last patch has not been merged if it is a failed item's, or is still on its agent's branch.
async fn merged_patches(
    review: &Review,
    row: &Row,
    repository: &GitWorktrees,
) -> Result<Vec<Arc<Patch>>, Failure> {
    let mut patches = row.patches.clone();
    patches.retain(|patch| patch.commits.is_some());
    let Some(id) = row.id else { return Ok(patches) };
    let worktree = review.state.info_of(id).worktree.unwrap_or_default();
    let is_failed_item = row.kind == RowKind::Item && !row.status.passed();
    if row.has_own_patch && (is_failed_item || repository.has_unmerged_work(&worktree).await?) {
        patches.pop();
    }
    Ok(patches)
}

fn map_of<'a>(review: &'a Review, row: &Row) -> Option<&'a MapSpec> {
    let (map, _) = row.item_of?;
    let (spec, _) = review.state.map(map)?;
    Some(spec)
}

fn notes(review: &Review, agents: &[AgentId]) -> Vec<Entry> {
    let at_ms = SystemClock.now_ms();
    let entry = |(seq, &agent)| Entry { seq, at_ms, agent, record: Record::Noted(Note::Reverted) };
    (review.state.seq() + 1..).zip(agents).map(entry).collect()
}
