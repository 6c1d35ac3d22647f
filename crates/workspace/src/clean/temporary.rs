//! The temporary files of processes that were killed.

use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::{Pid, geteuid};
use posse_core::text::TEMPORARY_PREFIX;

use super::Cleaner;
use crate::Result;
use crate::file_lock::FileLock;
use crate::folders::{entries, name_of};
use crate::git::{fields, path_of};
use crate::project::Project;

const KIND: &str = "temporary";

impl Cleaner {
    pub(super) async fn clean_temporary_files_of(&mut self, project: &Arc<Project>) -> Result<()> {
        // Taking the lock also completes an interrupted merge, which still needs its temporary
        // files.
        let _no_merge_meanwhile = project.lock().await?;
        let turns = entries(&project.repository.git_dir.join("posse/turns"));
        for path in project.runs().into_iter().chain(turns) {
            if let Ok(Some(_lock)) = FileLock::try_take(&path) {
                self.handle_leftover_path(KIND, &path, None).await;
            }
        }
        let list = ["ls-files", "-z", "--others", "--", ":(glob)**/.posse-*.tmp"];
        for path in fields(&project.git().bytes(&list).await?).map(path_of) {
            let (name, path) = (name_of(path), project.repository.top.join(path));
            if name.starts_with(".posse-merge-") {
                self.handle_leftover_path(
                    KIND,
                    &path,
                    Some("a version of a file beside it".to_owned()),
                )
                .await;
            } else if is_of_dead_process(&name, ".posse-") {
                self.handle_leftover_path(KIND, &path, None).await;
            }
        }
        Ok(())
    }

    pub(super) async fn clean_temporary_folder(&mut self) {
        for path in entries(&std::env::temp_dir()) {
            let is_own =
                path.symlink_metadata().is_ok_and(|found| found.uid() == geteuid().as_raw());
            if is_own && is_of_dead_process(&name_of(&path), TEMPORARY_PREFIX) {
                self.handle_leftover_path(KIND, &path, None).await;
            }
        }
    }
}

/// Whether `name` is `prefix`, the id of a process that has ended, a dash and anything.
fn is_of_dead_process(name: &str, prefix: &str) -> bool {
    let id = name.strip_prefix(prefix).and_then(|rest| rest.split_once('-')?.0.parse().ok());
    id.is_some_and(|id| id > 0 && kill(Pid::from_raw(id), None) == Err(Errno::ESRCH))
}
