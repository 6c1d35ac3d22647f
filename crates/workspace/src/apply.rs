//! Writing a merge into the user's files, either completely or not at all.
//!
//! The user or their editor may save a file at any moment, and posse may be killed at any moment.
//! So [`apply`] works in these steps:
//!
//! 1. It records a [`WritePlan`] in `.git/posse/merge` (see `records`).
//! 2. It changes the files one by one, and records its [`Progress`]. Each file is swapped with its
//!    new version in one step. The version that comes out is then compared with what was expected,
//!    so that a save at the last moment is not lost (see `edit`).
//! 3. If a file cannot be changed, it changes the earlier files back. Otherwise it updates the
//!    refs, and only then does the work count as merged.
//! 4. It removes the plan.
//!
//! If a kill leaves a plan behind, the next call of [`Project::lock`] in any process goes on from
//! the recorded progress.
//!
//! Undo and redo write their files in the same way, without git (see `given`).

mod combine;
mod edit;
mod given;
mod records;
mod swap;

use std::fs::Metadata;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use self::combine::combine;
use self::edit::Target;
pub(crate) use self::given::{GivenFiles, Replacement};
pub(crate) use self::records::Receipt;
use self::records::{Direction, Edit, OnClash, PlannedFile, Progress, Records, Verdict, WritePlan};
use self::swap::Permissions;
use crate::content::Content;
use crate::folders::{self, blocking, is_plain_path};
use crate::git::{Blob, Git, RefUpdate};
use crate::project::{Merge, MergeLock, Project};
use crate::{Result, WorkspaceError, failed, uninterrupted};

/// How a merge ended, when it left nothing half done.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Applied {
    /// Every file has the merge's changes, and the refs are updated.
    Whole,
    /// Nothing has changed, because this file was saved meanwhile with a conflicting change.
    Stale(PathBuf),
}

/// Where a plan is carried out.
struct Site<'a> {
    records: Arc<Records>,
    /// The plan's paths start at this folder.
    top: &'a Path,
    /// Folders that become empty are removed, up to this one.
    workspace: &'a Path,
    /// The repository that has the plan's blobs and refs, if the plan has any.
    git: Option<Git<'a>>,
}

impl<'a> Site<'a> {
    fn of(project: &'a Project) -> Self {
        Self {
            records: records_of(project),
            top: &project.repository.top,
            workspace: &project.workspace,
            git: Some(project.git()),
        }
    }
}

impl Project {
    /// Waits for the merge lock, and then finishes any merge that a kill cut short. So whoever
    /// holds the lock never sees half of a merge in the user's files.
    pub async fn lock(self: &Arc<Self>) -> Result<MergeLock> {
        let lock = self.lock_without_recovery().await?;
        if !is_unfinished(self) {
            return Ok(lock);
        }
        let project = self.clone();
        uninterrupted(async move {
            finish(&project, &lock).await?;
            Ok(lock)
        })
        .await
    }
}

/// Writes the changes of `merge` into the user's files, and then makes the updates in `refs`.
///
/// # Errors
///
/// [`WorkspaceError::Conflict`] names a file whose path is blocked by a file or a folder of the
/// user's. Nothing has changed then. After another error, the plan may stay on disk for the next
/// holder of the merge lock to finish.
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
            let metadata = top.join(&change.path).symlink_metadata().ok();
            let found = metadata.filter(Metadata::is_file);
            files.push(PlannedFile {
                before: records.store(&seen[&change.path])?,
                old_mode: found.map(|found| found.permissions().mode()),
                was_executable: change.before.as_ref().is_some_and(Blob::is_executable),
                path: change.path,
                after: change.after,
                given: None,
            });
        }
        let plan = WritePlan { name: crate::random_name(), files, refs, receipt: None };
        records.write_plan(&plan)?;
        Ok(plan)
    };
    let plan = blocking(record_plan).await?;
    carry_out(&Site::of(project), plan, Progress::default()).await?
}

/// Whether a merge has begun to write the user's files and has not ended.
pub(crate) fn is_unfinished(project: &Project) -> bool {
    records_of(project).has_plan()
}

/// Completes the merge that was cut short, or undoes it if it can no longer be completed.
async fn finish(project: &Project, _: &MergeLock) -> Result<()> {
    let Some((plan, progress)) = records_of(project).read()? else { return Ok(()) };
    if !plan.files.iter().all(|file| is_plain_path(&file.path)) {
        return Err(failed("the plan in .git/posse/merge is damaged; remove that folder"));
    }
    for update in &plan.refs {
        // The kill may also have left git's lock file on a ref. Removing that is safe for the refs
        // that only posse changes.
        if let RefUpdate::Set { name, .. } = update
            && name.starts_with("refs/posse/")
            && !name.contains("..")
        {
            folders::remove(&project.repository.common_dir.join(format!("{name}.lock")))?;
        }
    }
    // An undone merge is no error for this caller. The merge's owner will find that its work has
    // not been merged.
    let outcome = carry_out(&Site::of(project), plan, progress).await?;
    if !matches!(outcome, Ok(Applied::Whole)) {
        tracing::debug!(?outcome, "an interrupted merge was undone");
    }
    Ok(())
}

fn records_of(project: &Project) -> Arc<Records> {
    Arc::new(Records::new(project.repository.git_dir.join("posse/merge")))
}

/// Carries out `plan` from `progress` on, and undoes it if a file cannot be changed.
///
/// An outer error means that the plan is unfinished, and stays on disk. An inner error says why the
/// plan was undone, so that nothing has changed.
async fn carry_out(
    site: &Site<'_>,
    plan: WritePlan,
    mut progress: Progress,
) -> Result<Result<Applied>> {
    let records = &site.records;
    let mut outcome = Ok(Applied::Whole);
    while progress.direction == Direction::Forward && progress.file < plan.files.len() {
        let path = &plan.files[progress.file].path;
        outcome = match change_file(site, &plan, &mut progress).await {
            Ok(Verdict::Done) => {
                progress = Progress::at(progress.file + 1, Direction::Forward);
                continue;
            }
            Ok(Verdict::Refused) => Ok(Applied::Stale(path.clone())),
            Ok(Verdict::Blocked) => Err(WorkspaceError::Conflict(vec![path.display().to_string()])),
            // Undoing now could lose a save of the user's, so the plan stays for another try.
            Err(error) if progress.edit.as_ref().is_some_and(Edit::has_begun) => return Err(error),
            Err(error) if site.git.is_none() => {
                Err(failed(format!("nothing was changed, as {error}")))
            }
            Err(error) => Err(failed(format!("the merge was undone, as {error}"))),
        };
        progress = Progress::at(progress.file, Direction::Back);
        records.write_progress(&progress)?;
    }
    if progress.direction == Direction::Forward {
        if let Some(git) = site.git {
            git.update_refs(&plan.refs).await?;
        }
        // The receipt's folder is gone if its session was deleted after a kill.
        if let Some(receipt) = &plan.receipt
            && receipt.path.parent().is_some_and(folders::is_folder)
        {
            folders::write_record(&receipt.path, &receipt.record)?;
        }
    }
    while progress.direction == Direction::Back && progress.file > 0 {
        change_file(site, &plan, &mut progress).await?;
        progress = Progress::at(progress.file - 1, Direction::Back);
    }
    records.remove()?;
    Ok(outcome)
}

/// Changes the file that is next in the direction of `at`. If `at` has an edit of that file under
/// way, the edit goes on.
async fn change_file(site: &Site<'_>, plan: &WritePlan, at: &mut Progress) -> Result<Verdict> {
    let records = site.records.clone();
    let is_forward = at.direction == Direction::Forward;
    let position = if is_forward { at.file } else { at.file - 1 };
    let file = plan.files[position].clone();
    let new_file = records.new_content_of(position);
    if is_forward
        && at.edit.is_none()
        && let Some(blob) = &file.after
        && let Some(git) = site.git
    {
        git.write_blob(blob, &file.path, &new_file).await?;
    }
    let is_executable = file.after.as_ref().is_some_and(Blob::is_executable);
    let mut top = site.workspace.to_owned();
    top.extend(file.path.iter().take(file.given.as_ref().map_or(0, |given| given.lasting_folders)));
    let target = Target {
        top,
        path: site.top.join(&file.path),
        // Each file has its own temporary name. After a kill, the draft of one file could otherwise
        // be mistaken for the old version of another.
        temporary: format!(".posse-merge-{}-{position}.tmp", plan.name),
        permissions: match (file.old_mode, &file.given) {
            (Some(mode), _) if !is_forward => Permissions::Exactly(mode),
            (_, Some(given)) => given.mode.map_or(Permissions::Unchanged, Permissions::Exactly),
            (Some(_), None) if is_executable == file.was_executable => Permissions::Unchanged,
            _ => Permissions::Executable(is_executable),
        },
    };

    let mut progress = at.clone();
    let edit_file = move || {
        if progress.edit.is_none() {
            let after = match file.given {
                Some(given) => given.content,
                None => records.store(&Content::of_blob(file.after.as_ref(), &new_file)?)?,
            };
            progress.edit = Some(match progress.direction {
                Direction::Forward => Edit::new(file.before, after, OnClash::Refuse),
                Direction::Back => Edit::new(after, file.before, OnClash::KeepBoth),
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
