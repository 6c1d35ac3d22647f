//! Writing files whose new contents are given, and do not come from git.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::records::{Given, PlannedFile, Progress, Receipt, Records, WritePlan};
use super::{Applied, Site, carry_out};
use crate::content::Content;
use crate::file_lock::FileLock;
use crate::folders::{blocking, is_plain_path};
use crate::{Result, failed};

/// A change to one file.
pub(crate) struct Replacement {
    /// The file's path from the workspace.
    pub path: PathBuf,
    /// The user's file that `new` was worked out from.
    pub old: Content,
    /// The mode of the user's file, if it is a regular file.
    pub old_mode: Option<u32>,
    pub new: Content,
    /// The file's new mode, or `None` if the mode stays.
    pub new_mode: Option<u32>,
    /// How many folders at the start of the path stay, even if they become empty.
    pub lasting_folders: usize,
}

/// Changes several files of a workspace, either completely or not at all.
pub(crate) struct GivenFiles<'a> {
    /// The folder for the plan. The caller's lock must guard it.
    pub plan_folder: PathBuf,
    pub workspace: &'a Path,
}

impl GivenFiles<'_> {
    /// Makes `replacements`, and then writes `receipt`. It ends as [`super::apply`] does.
    pub async fn write(
        &self,
        mut replacements: Vec<Replacement>,
        receipt: Receipt,
        _: &FileLock,
    ) -> Result<Applied> {
        let site = self.site();
        let records = site.records.clone();
        // Removals go first, as a new folder may need the place of an old file.
        replacements.sort_by_key(|file| file.new != Content::Missing);
        let record_plan = move || {
            records.begin()?;
            let mut files = Vec::new();
            for file in replacements {
                files.push(PlannedFile {
                    path: file.path,
                    before: records.store(&file.old)?,
                    old_mode: file.old_mode,
                    was_executable: false,
                    after: None,
                    given: Some(Given {
                        content: records.store(&file.new)?,
                        mode: file.new_mode,
                        lasting_folders: file.lasting_folders,
                    }),
                });
            }
            let name = crate::random_name();
            let plan = WritePlan { name, files, refs: Vec::new(), receipt: Some(receipt) };
            records.write_plan(&plan)?;
            Ok(plan)
        };
        carry_out(&site, blocking(record_plan).await?, Progress::default()).await?
    }

    /// Whether a [`GivenFiles::write`] has begun and has not ended.
    pub fn is_unfinished(&self) -> bool {
        self.site().records.has_plan()
    }

    /// Completes a write that was cut short, or takes it back if it can no longer be completed.
    pub async fn finish(&self, _: &FileLock) -> Result<()> {
        let site = self.site();
        let Some((plan, progress)) = site.records.read()? else { return Ok(()) };
        if !plan.files.iter().all(|file| is_plain_path(&file.path)) {
            return Err(failed(format!("{} is damaged; remove it", self.plan_folder.display())));
        }
        let outcome = carry_out(&site, plan, progress).await?;
        tracing::debug!(?outcome, "an interrupted undo or redo has ended");
        Ok(())
    }

    fn site(&self) -> Site<'_> {
        let records = Arc::new(Records::new(self.plan_folder.clone()));
        Site { records, top: self.workspace, workspace: self.workspace, git: None }
    }
}
