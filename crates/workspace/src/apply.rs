//! Writing a merge into the user's files, wholly or not at all.
//!
//! The user, their editor or a kill may get in the way at any moment. So the plan is recorded in
//! `.git/posse/merge` first, each file is swapped in one step, and what comes out is looked at.
//! Whoever takes the merge lock next finishes a plan that was cut short.

mod combine;
mod content;
mod edit;
mod records;
mod swap;

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use self::content::{Content, read_saved};
use self::edit::{Edit, OnClash, Target, Verdict};
use self::records::{Direction, Plan, PlannedFile, Progress, Records};
use self::swap::Permissions;
use crate::folders::{self, blocking, is_plain_path};
use crate::git::{Blob, RefUpdate};
use crate::project::{Merge, MergeLock, Project};
use crate::{Result, WorkspaceError, failed};

/// How a merge ended that left nothing half done.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Applied {
    Whole,
    /// Nothing has changed, as this file was saved meanwhile with changes at the same place.
    Stale(PathBuf),
}

/// Makes the changes of `merge`, and then `refs`.
///
/// # Errors
///
/// [`WorkspaceError::Conflict`] names a file that has something of the user's in its way.
pub(crate) async fn apply(
    project: &Project,
    merge: &Merge,
    refs: Vec<RefUpdate>,
    _: &MergeLock,
) -> Result<Applied> {
    let records = records_of(project);
    let top = project.repository.top.clone();
    let mut changes = merge.diff.changes.clone();
    // Removals go first, as a new folder may need the place of an old file.
    changes.sort_by_key(|change| change.after.is_some());
    let seen = merge.seen.clone();
    let record_plan = move || {
        records.begin()?;
        let mut files = Vec::new();
        for change in changes {
            let found = top.join(&change.path).symlink_metadata().ok().filter(|it| it.is_file());
            files.push(PlannedFile {
                before: records.store(&seen[&change.path])?,
                old_mode: found.map(|found| found.permissions().mode()),
                was_executable: change.before.as_ref().is_some_and(Blob::is_executable),
                path: change.path,
                after: change.after,
            });
        }
        let plan = Plan { name: crate::random_name(), files, refs };
        records.write_plan(&plan).map(|()| plan)
    };
    let plan = blocking(record_plan).await?;
    carry_out(project, plan, Progress::default()).await?
}

pub(crate) fn is_unfinished(project: &Project) -> bool {
    records_of(project).has_plan()
}

/// Completes the merge that was cut short, or undoes it if it can no longer be completed.
pub(crate) async fn finish(project: &Project, _: &MergeLock) -> Result<()> {
    let Some((plan, progress)) = records_of(project).read()? else { return Ok(()) };
    if !plan.files.iter().all(|file| is_plain_path(&file.path)) {
        return Err(failed("the plan in .git/posse/merge is damaged; remove that folder"));
    }
    for update in &plan.refs {
        // The same kill may have left git's lock on a ref that only posse changes.
        if let RefUpdate::Set { name, .. } = update
            && name.starts_with("refs/posse/")
            && !name.contains("..")
        {
            folders::remove(&project.repository.common_dir.join(format!("{name}.lock")))?;
        }
    }
    // If it was undone, its owner finds that its work has not been merged.
    carry_out(project, plan, progress).await.map(drop)
}

fn records_of(project: &Project) -> Arc<Records> {
    Arc::new(Records::new(project.repository.git_dir.join("posse/merge")))
}

/// The outer error leaves the plan for later. After the inner one, nothing has changed.
async fn carry_out(project: &Project, plan: Plan, mut at: Progress) -> Result<Result<Applied>> {
    let records = records_of(project);
    let mut outcome = Ok(Applied::Whole);
    while at.direction == Direction::Forward && at.file < plan.files.len() {
        let path = &plan.files[at.file].path;
        outcome = match change_file(project, &plan, &mut at).await {
            Ok(Verdict::Done) => {
                at = Progress::at(at.file + 1, Direction::Forward);
                continue;
            }
            Ok(Verdict::Refused) => Ok(Applied::Stale(path.clone())),
            Ok(Verdict::Blocked) => Err(WorkspaceError::Conflict(vec![path.display().to_string()])),
            Err(error) if at.edit.as_ref().is_some_and(Edit::has_begun) => return Err(error),
            Err(error) => Err(failed(format!("the merge was undone, as {error}"))),
        };
        at = Progress::at(at.file, Direction::Back);
        records.write_progress(&at)?;
    }
    if at.direction == Direction::Forward {
        project.git().update_refs(&plan.refs).await?;
    }
    while at.direction == Direction::Back && at.file > 0 {
        change_file(project, &plan, &mut at).await?;
        at = Progress::at(at.file - 1, Direction::Back);
    }
    records.remove()?;
    Ok(outcome)
}

/// Changes the file that is next in the direction of `at`, or goes on with its edit.
async fn change_file(project: &Project, plan: &Plan, at: &mut Progress) -> Result<Verdict> {
    let records = records_of(project);
    let is_forward = at.direction == Direction::Forward;
    let position = if is_forward { at.file } else { at.file - 1 };
    let file = plan.files[position].clone();
    let new_file = records.new_content_of(position);
    if let Some(blob) = file.after.as_ref().filter(|_| is_forward && at.edit.is_none()) {
        project.git().write_blob(blob, &file.path, &new_file).await?;
    }
    let is_executable = file.after.as_ref().is_some_and(Blob::is_executable);
    let target = Target {
        top: project.workspace.clone(),
        path: project.repository.top.join(&file.path),
        // After a kill, one file's draft must not be taken for what came out of another.
        temporary: format!(".posse-merge-{}-{position}.tmp", plan.name),
        permissions: match file.old_mode {
            Some(mode) if !is_forward => Permissions::Exactly(mode),
            Some(_) if is_executable == file.was_executable => Permissions::Unchanged,
            _ => Permissions::Executable(is_executable),
        },
    };

    let mut progress = at.clone();
    let edit_file = move || {
        if progress.edit.is_none() {
            let after = records.store(&Content::of_blob(file.after.as_ref(), &new_file)?)?;
            progress.edit = Some(match is_forward {
                true => Edit::new(file.before, after, OnClash::Refuse),
                false => Edit::new(after, file.before, OnClash::KeepBoth),
            });
        }
        let verdict = edit::run(&records, &target, &mut progress);
        Ok((verdict, progress))
    };
    let (verdict, progress) = blocking(edit_file).await?;
    *at = progress;
    let name = plan.files[position].path.display();
    verdict.map_err(|error| failed(format!("{name} could not be changed: {error}")))
}
