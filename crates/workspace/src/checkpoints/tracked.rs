//! What only git can say: which files it tracks, and where the user's own ignore rules are.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use posse_core::Processes;

use super::notices::Notices;
use crate::dependencies::changed_at;
use crate::git::{Author, Git, fields};
use crate::repository::Repository;
use crate::{FileId, Result};

/// What is known of git's view of the workspace.
#[derive(Clone, Default)]
pub(super) struct GitView {
    pub repository: Option<Repository>,
    /// The file with the user's ignore rules for all repositories.
    pub global_excludes: Option<PathBuf>,
    /// The sorted paths of the tracked files, from the workspace.
    tracked: Arc<Vec<Box<[u8]>>>,
    /// This number rises whenever `tracked` changes.
    pub generation: u64,
}

impl GitView {
    /// Whether git tracks the file at `path`, or any file below it.
    pub fn tracks(&self, path: &Path) -> bool {
        let first_from =
            |name: &[u8]| self.tracked.get(self.tracked.partition_point(|other| **other < *name));
        let name = path.as_os_str().as_bytes();
        if first_from(name).is_some_and(|found| **found == *name) {
            return true;
        }
        let folder = [name, b"/"].concat();
        first_from(&folder).is_some_and(|found| found.starts_with(&folder))
    }
}

/// Keeps a [`GitView`] up to date. It runs git only when the user's index has changed.
pub(super) struct TrackedFiles {
    workspace: Arc<Path>,
    processes: Arc<dyn Processes>,
    notices: Arc<Notices>,
    view: Option<GitView>,
    /// The version of the index that `view` was made from.
    index: Option<(FileId, i64, u64)>,
}

impl TrackedFiles {
    pub fn new(workspace: Arc<Path>, processes: Arc<dyn Processes>, notices: Arc<Notices>) -> Self {
        Self { workspace, processes, notices, view: None, index: None }
    }

    pub async fn refresh(&mut self) -> GitView {
        let mut view = self.view.take().unwrap_or_else(|| GitView {
            global_excludes: ignore::gitignore::gitconfig_excludes_path(),
            ..GitView::default()
        });
        let is_new_repository = view.repository.is_none();
        if is_new_repository {
            view.repository = Repository::around(&self.workspace);
        }
        if let Err(error) = self.ask_git(&mut view, is_new_repository).await {
            self.notices.add(format!(
                "Undo does not cover tracked files that match an ignore rule, as {error}"
            ));
        }
        self.view.insert(view).clone()
    }

    async fn ask_git(&mut self, view: &mut GitView, is_new_repository: bool) -> Result<()> {
        let Some(Repository { top, git_dir, .. }) = &view.repository else { return Ok(()) };
        let index = git_dir.join("index").metadata().ok();
        let index = index.map(|index| (FileId::of(&index), changed_at(&index), index.len()));
        let has_index_changed = std::mem::replace(&mut self.index, index) != index;
        // These commands take no input, so nothing is written to `scratch`.
        let git = Git {
            processes: &*self.processes,
            scratch: git_dir,
            git_dir,
            files: top,
            index: None,
            author: Author::Posse,
        };
        if is_new_repository {
            let setting =
                git.text(&["config", "--path", "--default=", "core.excludesFile"]).await?;
            if !setting.is_empty() {
                view.global_excludes = Some(top.join(setting));
            }
        }
        if has_index_changed && index.is_some() {
            let listed = git.bytes(&["ls-files", "-z"]).await?;
            let prefix = self.workspace.strip_prefix(top).unwrap_or(Path::new("")).join("");
            let prefix = prefix.as_os_str().as_bytes();
            let inside = fields(&listed).filter_map(|name| name.strip_prefix(prefix));
            let tracked: Vec<_> = inside.map(Box::from).collect();
            if tracked != *view.tracked {
                view.tracked = Arc::new(tracked);
                view.generation += 1;
            }
        }
        Ok(())
    }
}
