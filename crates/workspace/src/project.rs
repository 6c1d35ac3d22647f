//! The repository that worktrees are made of, once git has accepted it.

mod merging;
mod snapshot;

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use posse_core::Processes;
use tokio::sync::{Mutex, OwnedMutexGuard};

pub(crate) use self::merging::{Merge, MergePlan};
pub(crate) use self::snapshot::IndexStamp;
use crate::file_lock::FileLock;
use crate::folders::{self, entries, is_folder, name_of};
use crate::git::{self, Author, FORGET_REPOSITORY, Git};
use crate::repository::Repository;
use crate::work::session_key;
use crate::{Result, WorktreeOptions, apply, failed};

/// The first with `git merge-tree --write-tree`.
const OLDEST_GIT: (u32, u32) = (2, 38);
/// No filter keeps its state in these folders, whatever its command says.
const GITS_OWN: [&str; 5] = ["hooks", "info", "modules", "posse", "worktrees"];

pub(crate) struct Project {
    pub workspace: PathBuf,
    pub repository: Repository,
    pub processes: Arc<dyn Processes>,
    pub options: WorktreeOptions,
    /// Holds the worktrees of all repositories, and what posse knows of them.
    pub home: PathBuf,
    /// This process's own folder. Its lock shows other processes that this one lives.
    pub run_folder: PathBuf,
    _run_lock: FileLock,
    /// The names and the commands of git's filters.
    filters: String,
    /// The files in the checkout that git's configuration includes.
    pub included_configs: Vec<PathBuf>,
    /// The version of the user's index that the one in `run_folder` was made from, if that is whole.
    indexed: parking_lot::Mutex<Option<IndexStamp>>,
    merging: Arc<Mutex<()>>,
}

/// The right to change the user's files and the merge queues, among all posse processes.
pub(crate) struct MergeLock {
    _between_processes: FileLock,
    _in_this_process: OwnedMutexGuard<()>,
}

/// Gives git's version, or says why it is of no use for worktrees.
pub async fn check_git(processes: &dyn Processes) -> Result<String> {
    let output = git::run(processes, "LC_ALL=C git version".to_owned(), Path::new("/")).await?;
    let output = output.checked("git").map_err(|error| failed(format!("{error}; install git")))?;
    let output = String::from_utf8_lossy(&output);
    let version = output.split_whitespace().nth(2).unwrap_or_default();
    let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0));
    if (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)) < OLDEST_GIT {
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
        // Later commands name git's folder, and for those git does not check who owns it.
        let line = format!(
            "{FORGET_REPOSITORY}; export LC_ALL=C; git rev-parse --git-dir >/dev/null && \
             git config --list --show-origin -z"
        );
        let settings = git::run(&*processes, line, &repository.top).await?.checked("git")?;
        let settings = String::from_utf8_lossy(&settings);
        let fields: Vec<_> = settings.split('\0').collect();
        let filters = fields.iter().filter(|field| field.starts_with("filter.")).copied();
        let origins: BTreeSet<_> =
            fields.iter().step_by(2).filter_map(|it| it.strip_prefix("file:")).collect();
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

    /// git on the user's checkout.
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

    /// The workspace's place in the repository.
    pub fn prefix(&self) -> &Path {
        self.workspace.strip_prefix(&self.repository.top).unwrap_or(Path::new(""))
    }

    /// The paths that are neither stored in git nor copied. In a repository of dotfiles they lie in
    /// the checkout, and hold posse's keys.
    pub fn private_paths(&self) -> Vec<PathBuf> {
        let secrets =
            self.options.secrets.iter().flat_map(|path| crate::resolve(Path::new("/"), path));
        secrets.chain([self.home.clone()]).collect()
    }

    /// Waits for the lock, and then finishes any merge that a kill cut short.
    pub async fn lock(self: &Arc<Self>) -> Result<MergeLock> {
        let in_this_process = self.merging.clone().lock_owned().await;
        let lock = MergeLock {
            _between_processes: FileLock::take(&self.repository.git_dir).await?,
            _in_this_process: in_this_process,
        };
        if !apply::is_unfinished(self) {
            return Ok(lock);
        }
        let project = self.clone();
        crate::uninterrupted(async move { apply::finish(&project, &lock).await.map(|()| lock) })
            .await
    }

    /// Waits until this process changes none of the user's files.
    pub async fn wait_for_merges(&self) {
        drop(self.merging.lock().await);
    }

    /// Tells `posse clean` that the session of the agent or queue `name` is running.
    pub fn mark_in_use(&self, name: &str) {
        let mark = self.run_folder.join(session_mark(name));
        if !mark.exists() {
            let _ = fs::write(mark, "");
        }
    }

    /// Whether a running process has called [`Project::mark_in_use`] for that session.
    pub fn is_in_use(&self, name: &str) -> bool {
        let is_running = |run: &Path| matches!(FileLock::try_take(run), Ok(None));
        self.runs().iter().any(|run| run.join(session_mark(name)).exists() && is_running(run))
    }

    /// The folders of the processes that use the repository, or were killed while they did.
    pub fn runs(&self) -> Vec<PathBuf> {
        entries(&self.repository.common_dir.join("posse/runs"))
    }

    /// The folders in `.git` where filters such as LFS keep their state. One that holds a program
    /// is left out, as git would run that outside the sandbox.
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
                && !GITS_OWN.contains(&&*name)
                && is_folder(folder)
                && !entries(folder).iter().any(is_program)
        });
        folders
    }

    /// Says what is wrong if no agent's work could be kept or merged just now.
    pub fn machine_fault(&self) -> Option<String> {
        if !self.workspace.is_dir() || Repository::around(&self.workspace).is_none() {
            return Some(format!("{} or its repository is gone", self.workspace.display()));
        }
        [&self.repository.common_dir, &self.home].into_iter().find_map(|folder| {
            let probe =
                tempfile::tempfile_in(folder).and_then(|mut file| file.write_all(&[1; 1 << 20]));
            Some(format!("cannot write in {}: {}", folder.display(), probe.err()?))
        })
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        let _ = folders::remove(&self.run_folder);
    }
}

fn session_mark(name: &str) -> String {
    format!("session-{}", session_key(name))
}
