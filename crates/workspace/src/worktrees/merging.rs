//! Merging a sub-agent's branch into the user's files.

use std::sync::Arc;

use posse_core::text::head;
use posse_core::{Action, Prepared, ToolError, WorkspaceError};

use super::NamedWorktree;
use crate::apply::{Applied, apply};
use crate::content::Content;
use crate::git::{Diff, RefUpdate};
use crate::project::{Merge, MergeLock, MergePlan, Project};
use crate::work::Work;
use crate::work_refs::WorkRefs;
use crate::{Result, failed, uninterrupted};

const NOTHING_TO_MERGE: &str = "There is nothing to merge: it changed no file, or is merged \
    already. If the user has undone or rewound that merge, tell them that /redo brings it back.";

/// Plans to merge the branch of the agent `name`. The user's files change only when the returned
/// call is run, after the gate has approved it.
pub(super) async fn plan(project: &Arc<Project>, name: &str) -> Result<Prepared> {
    let git = project.git();
    // Taking the lock finishes this very merge, if a kill cut it short.
    finish_old_merge(project, name, project.lock().await?).await?;
    let named = NamedWorktree::new(project, name);
    if named.exists() {
        named.put_away_if_there().await?;
    }
    let refs = WorkRefs::read(git, name).await?;
    let Some(work) = refs.work.clone() else {
        return Ok(Prepared::new(Action::Internal, |_| async { Ok(NOTHING_TO_MERGE.into()) }));
    };
    let unresolved = git.unresolved(&work).await?;
    if !unresolved.is_empty() {
        let hint = "It has not resolved them, or has left git's markers in.".to_owned();
        return Err(WorkspaceError::ConflictShown(unresolved, hint));
    }

    let lock = project.lock().await?;
    let plan = project.plan_merge_into_files(&work, &work.base, &lock).await?;
    let merge = match plan {
        MergePlan::Clean(merge) => merge,
        MergePlan::Conflicted(conflict) => {
            git.update_refs(&[refs.update_to_mark_behind(&work)]).await?;
            let hunks = git.hunks(&conflict).await?;
            return Err(WorkspaceError::ConflictShown(conflict.files, hunks));
        }
    };
    drop(lock);
    let action = project.action_of(&merge, git.patch(&merge.onto, &merge.tree).await?);
    let project = project.clone();
    Ok(Prepared::new(action, move |_| async move {
        let report = report(&merge.diff, &work);
        match carry_out(project, merge, refs.updates_to_delete()).await {
            Ok(Applied::Whole) => Ok(report.into()),
            Ok(Applied::Stale(path)) => {
                let cause = format!("Not done: {} changed meanwhile. Call again.", path.display());
                Err(ToolError::stale(cause))
            }
            Err(error) => Err(ToolError::new(format!("Not done: {error}."))),
        }
    }))
}

async fn carry_out(project: Arc<Project>, merge: Merge, refs: Vec<RefUpdate>) -> Result<Applied> {
    let lock = project.lock().await?;
    uninterrupted(async move { apply(&project, &merge, refs, &lock).await }).await
}

fn report(diff: &Diff, work: &Work) -> String {
    let was = format!("Its branch was at {}.", head(&work.tip, 12));
    if diff.is_empty() {
        return format!("The workspace had all of its changes already. {was}");
    }
    format!("Merged, as uncommitted changes: {}. {was}", diff.summary)
}

/// Completes a merge of the agent `name` that release 0.1.0 began, if there is one. That merge was
/// approved when it began. If the user has since changed the same lines, the work stays on its
/// branch.
pub(crate) async fn finish_old_merge(
    project: &Arc<Project>,
    name: &str,
    lock: MergeLock,
) -> Result<()> {
    let refs = WorkRefs::read(project.git(), name).await?;
    let Some(plan) = refs.old_plan.clone() else { return Ok(()) };
    let project = project.clone();
    uninterrupted(async move {
        let git = project.git();
        let before = git.rev_parse(&format!("{plan}^")).await?;
        let before = before.ok_or_else(|| failed("a merge's plan is damaged"))?;
        let work = Work::between(&before, &plan);
        project.check_mergeable(&git.changes(&work.base, &work.tip).await?)?;
        fill_half_written_files(&project, &work, &lock).await?;
        if let MergePlan::Clean(merge) =
            project.plan_merge_into_files(&work, &work.base, &lock).await?
            && apply(&project, &merge, refs.updates_to_delete(), &lock).await? == Applied::Whole
        {
            return Ok(());
        }
        git.update_refs(&refs.updates_to_forget_merges()).await
    })
    .await
}

/// Writes the files that a kill left missing or empty. Release 0.1.0 changed a file by removing it,
/// creating it again and then filling it.
async fn fill_half_written_files(project: &Project, work: &Work, lock: &MergeLock) -> Result<()> {
    let mut diff = project.git().diff(&work.base, &work.tip).await?;
    let seen = project.read_files(diff.changes.clone()).await?;
    let empty = Content::File(Arc::default());
    diff.changes.retain(|change| [&Content::Missing, &empty].contains(&&seen[&change.path]));
    let merge = Merge { onto: work.base.clone(), tree: work.tip.clone(), diff, seen };
    apply(project, &merge, Vec::new(), lock).await.map(drop)
}
