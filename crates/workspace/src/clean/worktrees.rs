//! Leftover worktrees, and the files that were kept of items' worktrees.

use std::sync::Arc;

use super::{Cleaner, loss_of};
use crate::Result;
use crate::file_lock::FileLock;
use crate::folders::{self, entries, name_of};
use crate::project::Project;
use crate::worktree::{Paths, Worktree, read_origin};
use crate::worktrees::old_markers;

const IGNORED_FILES: &str = "files that git does not keep";

impl Cleaner {
    pub(super) async fn clean_worktrees_of(&mut self, project: &Arc<Project>) {
        let own = Some(project.repository.git_dir.clone());
        for paths in Paths::all(&self.home, &project.repository.common_dir) {
            let is_in_use = paths.claimed_by().is_some_and(|name| project.is_in_use(&name));
            if paths.origin() != own || is_in_use {
                continue;
            }
            let Ok(Some(lock)) = FileLock::try_take(&paths.state) else { continue };
            let lock = Arc::new(lock);
            let loss = loss_of_worktree(project, &paths, &lock).await;
            let loss =
                loss.unwrap_or_else(|error| Some(format!("work that cannot be read: {error}")));
            self.handle_leftover(
                "worktree",
                paths.folder.display().to_string(),
                loss,
                paths.remove(lock),
            )
            .await;
        }
        self.clean_old_worktrees_of(project).await;
        for folder in entries(&self.home.join("kept")) {
            if read_origin(&folder) == own && !project.is_in_use(&name_of(&folder)) {
                self.handle_leftover_path("folder", &folder, Some(IGNORED_FILES.to_owned())).await;
            }
        }
    }

    /// Worktrees of release 0.1.0 have no lock, so nothing shows whether their agents are still at
    /// work.
    async fn clean_old_worktrees_of(&mut self, project: &Project) {
        for folder in entries(&self.home.join("worktrees")) {
            let paths = Paths::of(project, &name_of(&folder));
            if paths.state.exists() || !paths.git_dir.exists() {
                continue;
            }
            let markers = old_markers(&paths);
            let loss =
                markers[0].exists().then(|| "what an agent of release 0.1.0 left".to_owned());
            let remove = async {
                let mut all = markers.iter().chain([&paths.git_dir, &paths.folder]);
                Ok(all.try_for_each(|path| folders::remove(path))?)
            };
            self.handle_leftover("worktree", folder.display().to_string(), loss, remove).await;
        }
    }

    pub(super) async fn clean_up_after_lost_repositories(&mut self) {
        // `Paths::all` needs a `.git` folder, but the repository is gone. Any folder that has no
        // `worktrees` in it serves, since removing a missing path does nothing.
        for paths in Paths::all(&self.home, &self.home.join("worktree-state")) {
            if paths.origin().is_some_and(|origin| origin.exists()) {
                continue;
            }
            let Ok(Some(lock)) = FileLock::try_take(&paths.state) else { continue };
            let may_hold_work = paths.is_claimed() || old_markers(&paths)[0].exists();
            let loss = may_hold_work.then(|| "work whose repository is gone".to_owned());
            let name = paths.folder.display().to_string();
            self.handle_leftover("worktree", name, loss, paths.remove(Arc::new(lock))).await;
        }
        for folder in entries(&self.home.join("kept")) {
            if !read_origin(&folder).is_some_and(|origin| origin.exists()) {
                self.handle_leftover_path("folder", &folder, Some(IGNORED_FILES.to_owned())).await;
            }
        }
    }
}

async fn loss_of_worktree(
    project: &Arc<Project>,
    paths: &Paths,
    lock: &Arc<FileLock>,
) -> Result<Option<String>> {
    let Some(mut worktree) = Worktree::adopt(project, paths.clone(), lock.clone())? else {
        return Ok(None);
    };
    let work = worktree.capture().await?;
    let leftovers = worktree.ignored_work();
    if !leftovers.is_empty() {
        return Ok(Some(format!("{IGNORED_FILES}: {}", leftovers.names())));
    }
    loss_of(project, &work).await
}
