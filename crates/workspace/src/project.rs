//! The user's repository, and what this process needs to make worktrees of it and merge into it.

mod merging;
mod snapshot;

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use posse_core::{Processes, Sandbox};
use tokio::sync::{Mutex, OwnedMutexGuard};

pub(crate) use self::merging::{Merge, MergePlan};
pub(crate) use self::snapshot::IndexStamp;
use crate::file_lock::FileLock;
use crate::folders::{self, entries, is_folder, name_of};
use crate::git::{self, Author, FORGET_REPOSITORY, Git};
use crate::repository::Repository;
use crate::{Result, failed};

/// The first version of git that has `git merge-tree --write-tree`.
const OLDEST_GIT: (u32, u32) = (2, 38);
/// Folders in `.git` in which no filter keeps its state, even if the filter's command names them.
const NOT_FILTER_FOLDERS: [&str; 5] = ["hooks", "info", "modules", "posse", "worktrees"];

/// How worktrees are made.
#[derive(Clone, Debug, Default)]
pub struct WorktreeOptions {
    /// posse's home, which holds the worktrees. With `None`, they are in the repository's `.git`.
    pub home: Option<PathBuf>,
    /// The files and folders that hold keys. No worktree gets them, even if they are in the
    /// checkout.
    pub secrets: Vec<PathBuf>,
    /// Ignored files that each worktree gets whatever their size, as git pathspecs.
    pub copy: Vec<String>,
    /// A command to run in each new worktree.
    pub setup: Option<String>,
    /// The bounds of that command, which a worker sets. At home it is the user's own, and has none.
    pub setup_sandbox: Option<Sandbox>,
    /// Whether the agents' commands run on workers, so that a worktree here needs only its files.
    pub has_workers: bool,
}

/// A workspace in a repository that git accepts. All worktrees and merge queues share one.
pub(crate) struct Project {
    /// The folder that posse works in. It is the top of the checkout, or a folder below that.
    pub workspace: PathBuf,
    pub repository: Repository,
    pub processes: Arc<dyn Processes>,
    pub options: WorktreeOptions,
    /// Holds the worktrees of all repositories, and what posse knows of them.
    pub home: PathBuf,
    /// This process's own folder. The lock on it shows other processes that this one is running.
    pub run_folder: PathBuf,
    _run_lock: FileLock,
    /// The names and the commands of git's filters.
    filters: String,
    /// The files in the checkout that git's configuration includes.
    pub included_configs: Vec<PathBuf>,
    /// The version of the user's index from which the index in `run_folder` was made. It is `None`
    /// if the index in `run_folder` cannot be reused for the next snapshot.
    indexed: parking_lot::Mutex<Option<IndexStamp>>,
    /// The part of the [`MergeLock`] that orders the tasks of this process.
    merging: Arc<Mutex<()>>,
}

/// The right to change the user's files and the merge queues. Only one task in all posse processes
/// has it at a time. Get it from [`Project::lock`].
pub(crate) struct MergeLock {
    _between_processes: FileLock,
    _in_this_process: OwnedMutexGuard<()>,
}

/// Returns git's version.
///
/// # Errors
///
/// Fails if git cannot be run, or is too old for worktrees. The message says what to do.
pub async fn check_git(processes: &dyn Processes) -> Result<String> {
    let output = git::run(processes, "LC_ALL=C git version".to_owned(), Path::new("/")).await?;
    let output = output.checked("git").map_err(|error| failed(format!("{error}; install git")))?;
    let output = String::from_utf8_lossy(&output);
    let version = output.split_whitespace().nth(2).unwrap_or_default();
    let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0));
    let major_and_minor = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
    if major_and_minor < OLDEST_GIT {
        let (major, minor) = OLDEST_GIT;
        return Err(failed(format!(
            "worktrees need git {major}.{minor} or later, and this is {version}; upgrade git"
        )));
    }
    Ok(version.to_owned())
}

impl Project {
    pub async fn open(
        workspace: &Path,
        processes: Arc<dyn Processes>,
        options: WorktreeOptions,
    ) -> Result<Self> {
        let repository = Repository::around(workspace)
            .ok_or_else(|| failed(format!("{} is in no git repository", workspace.display())))?;
        check_git(&*processes).await?;
        // git checks who owns the repository only when it must search for it. Later commands pass
        // `--git-dir`, so this command is the one that makes the check.
        let line = format!(
            "{FORGET_REPOSITORY}; export LC_ALL=C; git rev-parse --git-dir >/dev/null && \
             git config --list --show-origin -z"
        );
        let settings = git::run(&*processes, line, &repository.top).await?.checked("git")?;
        let settings = String::from_utf8_lossy(&settings);
        // The fields alternate: where a setting comes from, and then the setting.
        let fields: Vec<_> = settings.split('\0').collect();
        let filters = fields.iter().filter(|field| field.starts_with("filter.")).copied();
        let origins: BTreeSet<_> =
            fields.iter().step_by(2).filter_map(|origin| origin.strip_prefix("file:")).collect();
        let origins = origins.into_iter().flat_map(|file| repository.top.join(file).canonicalize());

        let home = options.home.clone().unwrap_or(repository.common_dir.join("posse"));
        let runs = repository.common_dir.join("posse/runs");
        let run_folder = runs.join(crate::random_name());
        let cannot_write = |error| failed(format!("cannot write in {}: {error}", runs.display()));
        Ok(Self {
            home: crate::resolve(Path::new("/"), &home).map_err(failed)?,
            _run_lock: FileLock::on_new_folder(&run_folder).await.map_err(cannot_write)?,
            run_folder,
            filters: filters.collect::<Vec<_>>().join("\n"),
            included_configs: origins.filter(|file| file.starts_with(&repository.top)).collect(),
            indexed: parking_lot::Mutex::default(),
            merging: Arc::default(),
            workspace: workspace.to_owned(),
            repository,
            processes,
            options,
        })
    }

    /// Returns a [`Git`] that works on the user's checkout.
    pub fn git(&self) -> Git<'_> {
        Git {
            processes: &*self.processes,
            scratch: &self.run_folder,
            git_dir: &self.repository.git_dir,
            files: &self.repository.top,
            index: None,
            author: Author::Posse,
        }
    }

    /// The workspace's path relative to the top of the checkout.
    pub fn prefix(&self) -> &Path {
        self.workspace.strip_prefix(&self.repository.top).unwrap_or(Path::new(""))
    }

    /// The paths that are neither stored in git nor copied to a worktree, because they hold posse's
    /// keys. They lie inside the checkout if that is a repository of dotfiles.
    pub fn private_paths(&self) -> Vec<PathBuf> {
        let secrets =
            self.options.secrets.iter().flat_map(|path| crate::resolve(Path::new("/"), path));
        secrets.chain([self.home.clone()]).collect()
    }

    /// Waits for the merge lock. The user's files may still hold half of an interrupted merge, so
    /// only [`Project::lock`], which finishes that merge, may call this.
    pub async fn lock_without_recovery(&self) -> Result<MergeLock> {
        let in_this_process = self.merging.clone().lock_owned().await;
        Ok(MergeLock {
            _between_processes: FileLock::take(&self.repository.git_dir).await?,
            _in_this_process: in_this_process,
        })
    }

    /// Waits until no task of this process is changing the user's files.
    pub async fn wait_for_merges(&self) {
        drop(self.merging.lock().await);
    }

    /// Tells `posse clean` that the session of the agent or queue `name` is running.
    pub fn mark_in_use(&self, name: &str) {
        let mark = self.run_folder.join(session_mark(name));
        if !mark.exists()
            && let Err(error) = fs::write(mark, "")
        {
            tracing::warn!(%error, name, "a session could not be marked as running");
        }
    }

    /// Whether a running process has called [`Project::mark_in_use`] for the session of `name`.
    pub fn is_in_use(&self, name: &str) -> bool {
        let is_running = |run: &Path| matches!(FileLock::try_take(run), Ok(None));
        self.runs().iter().any(|run| run.join(session_mark(name)).exists() && is_running(run))
    }

    /// The folders of the processes that use the repository, or were killed while they did.
    pub fn runs(&self) -> Vec<PathBuf> {
        entries(&self.repository.common_dir.join("posse/runs"))
    }

    /// The folders in `.git` where filters such as LFS keep their state. A sandbox may write to
    /// them. A folder that holds a program is left out, because git would run that program outside
    /// the sandbox.
    pub fn filter_folders(&self) -> Vec<PathBuf> {
        let words: Vec<_> =
            self.filters.split(|c: char| !c.is_alphanumeric() && !"-_".contains(c)).collect();
        let is_program = |path: &PathBuf| {
            let is_executable = |found: fs::Metadata| found.permissions().mode() & 0o111 != 0;
            path.is_file() && path.metadata().is_ok_and(is_executable)
        };
        let mut folders = entries(&self.repository.common_dir);
        folders.retain(|folder| {
            let name = name_of(folder);
            words.contains(&&*name)
                && !NOT_FILTER_FOLDERS.contains(&&*name)
                && is_folder(folder)
                && !entries(folder).iter().any(is_program)
        });
        folders
    }

    /// Describes a problem that keeps any agent's work from being saved or merged now: the
    /// repository is gone, or its disk takes no more data.
    pub fn machine_fault(&self) -> Option<String> {
        if !self.workspace.is_dir() || Repository::around(&self.workspace).is_none() {
            return Some(format!("{} or its repository is gone", self.workspace.display()));
        }
        for folder in [&self.repository.common_dir, &self.home] {
            let probe =
                tempfile::tempfile_in(folder).and_then(|mut file| file.write_all(&[1; 1 << 20]));
            if let Err(error) = probe {
                return Some(format!("cannot write in {}: {error}", folder.display()));
            }
        }
        None
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        if let Err(error) = folders::remove(&self.run_folder) {
            tracing::debug!(%error, "this run's folder could not be removed");
        }
    }
}

/// The name of the file that marks the session of the agent or queue `name` as running. The names
/// of all agents and queues that one run of a session began end in the same key.
fn session_mark(name: &str) -> String {
    let session_key = name.rsplit('-').next().unwrap_or(name);
    format!("session-{session_key}")
}
