//! [`Workspaces`] as git worktrees.
//!
//! git is the only record. A copy's work is the difference between `refs/posse/NAME/base` and the
//! branch `posse/NAME`; its folder exists only during a task, or while it holds something more.

mod keeping;
mod making;
mod merging;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use posse_core::{Place, Prepared, Processes, WorkspaceError, Workspaces, async_trait};
use tempfile::TempDir;
use tokio::sync::Mutex;

use crate::git::{Done, Git};
use crate::repository::Repository;

/// How worktrees are made.
#[derive(Clone, Debug, Default)]
pub struct WorktreeOptions {
    /// posse's home, which holds them. With none, they are in the repository's `.git`.
    pub home: Option<PathBuf>,
    /// Ignored files to bring along, as git pathspecs.
    pub copy: Vec<String>,
    /// A command to run in each before its task.
    pub setup: Option<String>,
}

/// Makes worktrees of the repository around one workspace.
pub struct GitWorktrees(Arc<Shared>);

struct Shared {
    workspace: PathBuf,
    processes: Arc<dyn Processes>,
    options: WorktreeOptions,
    /// git fails if it meets a worktree that is half made or half removed.
    listing: Mutex<()>,
    merging: Mutex<()>,
}

impl GitWorktrees {
    /// Nothing is looked at before the first use.
    pub fn new(workspace: &Path, processes: Arc<dyn Processes>, options: WorktreeOptions) -> Self {
        let (workspace, listing, merging) =
            (workspace.to_owned(), Mutex::default(), Mutex::default());
        Self(Arc::new(Shared { workspace, processes, options, listing, merging }))
    }

    fn copy(&self, name: &str) -> Done<Checkout> {
        let shared = self.0.clone();
        let repository = Repository::around(&shared.workspace).ok_or_else(|| {
            failed(format!("{} is in no git repository", shared.workspace.display()))
        })?;
        let root = shared.options.home.clone().unwrap_or(repository.common_dir.join("posse"));
        let root = crate::resolve(Path::new("/"), &root.join("worktrees")).map_err(failed)?;
        Ok(Checkout {
            branch: format!("refs/heads/posse/{name}"),
            base: format!("refs/posse/{name}/base"),
            plan: format!("refs/posse/{name}/plan"),
            folder: root.join(name),
            index: root.join(format!("{name}.index")),
            ready: root.join(format!("{name}.ready")),
            git_dir: repository.common_dir.join("worktrees").join(name),
            shared,
            repository,
        })
    }
}

#[async_trait]
impl Workspaces for GitWorktrees {
    async fn snapshot(&self) -> Done<String> {
        self.copy("")?.snapshot().await
    }

    async fn open(&self, name: &str, snapshot: Option<&str>) -> Done<Place> {
        self.copy(name)?.open(snapshot).await
    }

    async fn put_away(&self, name: &str) -> String {
        match self.copy(name) {
            Ok(copy) => copy.put_away().await.unwrap_or_else(|error| {
                format!(
                    "Its work is in {}, and may not be on its branch: {error}",
                    copy.folder.display()
                )
            }),
            Err(error) => format!("Its worktree is left as it is: {error}"),
        }
    }

    async fn plan_merge(&self, name: &str) -> Done<Prepared> {
        self.copy(name)?.plan_merge().await
    }
}

/// One agent's copy, which may not exist.
struct Checkout {
    shared: Arc<Shared>,
    repository: Repository,
    branch: String,
    base: String,
    /// A merge that has begun: its result, on top of the files that it began with.
    plan: String,
    folder: PathBuf,
    /// posse's own index of the folder, out of the agent's reach.
    index: PathBuf,
    /// Lists the ignored files that the folder began with. Without it, no agent has worked there.
    ready: PathBuf,
    git_dir: PathBuf,
}

impl Checkout {
    /// On the user's checkout, for what touches no index.
    fn git(&self) -> Git<'_> {
        let Repository { top, git_dir, .. } = &self.repository;
        Git { processes: &self.shared.processes, git_dir, files: top, index: None }
    }

    fn git_in_folder(&self) -> Git<'_> {
        Git {
            git_dir: &self.repository.common_dir,
            files: &self.folder,
            index: Some(&self.index),
            ..self.git()
        }
    }

    fn branch_name(&self) -> &str {
        self.branch.trim_start_matches("refs/heads/")
    }

    /// The workspace's place in the repository.
    fn prefix(&self) -> &Path {
        self.shared.workspace.strip_prefix(&self.repository.top).unwrap_or(Path::new(""))
    }

    /// The user's files as a tree, and a folder with an `index` of it.
    async fn users_files(&self) -> Done<(String, TempDir)> {
        let scratch = tempfile::tempdir()?;
        let (theirs, index) = (self.repository.git_dir.join("index"), scratch.path().join("index"));
        if theirs.exists() {
            copy_index(&theirs, &index)?;
        }
        // In a repository of dotfiles, posse's keys must not become git objects.
        let home = self.shared.options.home.as_ref().and_then(|home| home.canonicalize().ok());
        let inner = home.as_ref().and_then(|home| home.strip_prefix(&self.repository.top).ok());
        let mut excluded = inner.map(|inner| inner.to_string_lossy().into_owned());
        // git refuses to be told of a path that it ignores.
        if let Some(inner) = &excluded
            && self.git().run(&["check-ignore", "-q", "--", inner]).await?.code == Some(0)
        {
            excluded = None;
        }
        let git = Git { index: Some(&index), ..self.git() };
        Ok((git.write_tree(excluded).await?.0, scratch))
    }

    /// Removes the folder. What shows that it may hold work goes first.
    async fn remove_folder(&self) -> Done<()> {
        let gone = |removed: io::Result<()>| match removed {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        };
        gone(fs::remove_file(&self.ready))?;
        gone(fs::remove_file(&self.index))?;
        let folder = self.folder.clone();
        gone(blocking(|| fs::remove_dir_all(folder)).await)?;
        let _alone = self.shared.listing.lock().await;
        Ok(gone(fs::remove_dir_all(&self.git_dir))?)
    }

    async fn remove_refs(&self) -> Done<()> {
        let _alone = self.shared.listing.lock().await;
        for name in [&self.branch, &self.base] {
            self.git().bytes(&["update-ref", "-d", name]).await?;
        }
        Ok(())
    }
}

fn failed(cause: impl ToString) -> WorkspaceError {
    WorkspaceError::Failed(cause.to_string())
}

/// git knows from an index's time which files it must read again, so the copy has that too.
fn copy_index(from: &Path, to: &Path) -> io::Result<()> {
    let _ = fs::remove_file(to);
    let (mut from, mut to) = (File::open(from)?, File::create_new(to)?);
    io::copy(&mut from, &mut to)?;
    to.set_modified(from.metadata()?.modified()?)
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

fn path_of(name: &[u8]) -> &Path {
    Path::new(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(name))
}
