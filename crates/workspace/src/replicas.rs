//! A worker's repositories: a cache of each remote, and one repository for each session.
//!
//! A cache has only what the worker has fetched, and no command can write to it. All that a session
//! sends or makes is in that session's own repository, which borrows the cache's objects.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use posse_core::text::shell_word;
use posse_core::{Processes, Sandbox};

use crate::file_lock::FileLock;
use crate::folders::{self, blocking, entries, is_plain_path, make_private};
use crate::git::{self, FORGET_REPOSITORY, RefUpdate, path_word};
use crate::project::{Project, WorktreeOptions};
use crate::queue::Pool;
use crate::work::Work;
use crate::worktree::replica::{Sender, require_ids};
use crate::{FileState, NamedObject, Replica, RepositoryInfo, Result, failed};

const LONGEST_FETCH: Duration = Duration::from_secs(30 * 60);
/// A session names the remote, so the transports that run programs or read local folders are off.
const FETCH_VARIABLES: &str =
    "GIT_ALLOW_PROTOCOL=https:http:ssh:git GIT_TERMINAL_PROMPT=0 LC_ALL=C";
/// The content of LFS files does not travel, so they stay pointers. Nothing may collect objects,
/// as no ref leads to them.
const CONFIG: &str = "[gc]\nauto = 0\n[maintenance]\nauto = false\n\
    [filter \"lfs\"]\nsmudge = cat\nclean = cat\nprocess =\nrequired = false\n\
    [user]\nname = posse\nemail = posse@localhost\n";

/// The folder of one running worker. It is removed at the end, or else by the next worker.
pub struct WorkerFolder {
    path: PathBuf,
    _lock: FileLock,
}

impl WorkerFolder {
    /// Makes a new folder in `parent`, and removes those of workers that were killed.
    pub async fn new(parent: &Path) -> Result<Self> {
        make_private(parent)?;
        for other in entries(parent) {
            if let Ok(Some(_lock)) = FileLock::try_take(&other) {
                blocking(move || folders::remove(&other)).await?;
            }
        }
        let path = parent.canonicalize()?.join(crate::random_name());
        Ok(Self { _lock: FileLock::on_new_folder(&path).await?, path })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for WorkerFolder {
    fn drop(&mut self) {
        if let Err(error) = folders::remove(&self.path) {
            tracing::warn!(%error, "a worker's folder could not be removed");
        }
    }
}

/// Brings the cache in `folder` up to date with the remote of `info`, unless it has all of the
/// published commits. `processes` must have the worker's credentials.
pub async fn update_cache(
    processes: &dyn Processes,
    folder: &Path,
    info: &RepositoryInfo,
) -> Result<()> {
    let Some(remote) = &info.remote else { return Ok(()) };
    require_ids(&info.published)?;
    let _lock = FileLock::on_new_folder(folder).await?;
    let line = format!(
        "{FORGET_REPOSITORY}; export {FETCH_VARIABLES}; git init -q --bare {format} . || exit; \
         git rev-list --quiet {published} --not --all 2>/dev/null || \
         git -c gc.auto=0 -c maintenance.auto=false fetch -q --force -- {remote} '+refs/heads/*:refs/heads/*'",
        format = object_format(info),
        published = info.published.join(" "),
        remote = shell_word(remote),
    );
    let fetching = tokio::time::timeout(LONGEST_FETCH, git::run(processes, line, folder));
    let output = fetching.await.map_err(|_| failed("git fetch took over 30 minutes"))??;
    output.checked("git fetch").map(drop)
}

fn object_format(info: &RepositoryInfo) -> &'static str {
    if info.is_sha256 { "--object-format=sha256" } else { "--object-format=sha1" }
}

/// One session's repository on a worker, and the worktrees of its slots.
pub struct SessionReplicas {
    pool: Pool,
}

impl SessionReplicas {
    /// Makes the repository in `folder`. `worktree.setup` runs in `sandbox`, if there is one.
    pub async fn new(
        folder: &Path,
        cache: Option<&Path>,
        info: &RepositoryInfo,
        processes: Arc<dyn Processes>,
        sandbox: Option<Sandbox>,
    ) -> Result<Self> {
        require_ids(&info.shallow)?;
        if !info.prefix.as_os_str().is_empty() && !is_plain_path(&info.prefix) {
            return Err(failed("the workspace's path is not valid"));
        }
        let top = folder.join("repository");
        let workspace: PathBuf = top.join(&info.prefix).components().collect();
        fs::create_dir_all(&workspace)?;
        let format = object_format(info);
        let line =
            format!("{FORGET_REPOSITORY}; git init -q --template= {format} {}", path_word(&top));
        git::run(&*processes, line, folder).await?.checked("git init")?;

        let git_dir = top.join(".git");
        let mut config = File::options().append(true).open(git_dir.join("config"))?;
        std::io::Write::write_all(&mut config, CONFIG.as_bytes())?;
        // A sandbox cannot make these, and an agent's commit needs them.
        fs::create_dir_all(git_dir.join("logs"))?;
        fs::create_dir_all(git_dir.join("info"))?;
        fs::write(git_dir.join("info/exclude"), &info.excludes)?;
        if let Some(cache) = cache {
            let objects = cache.join("objects");
            fs::write(
                git_dir.join("objects/info/alternates"),
                objects.as_os_str().as_encoded_bytes(),
            )?;
        }
        if !info.shallow.is_empty() {
            fs::write(git_dir.join("shallow"), info.shallow.join("\n") + "\n")?;
        }
        let options = WorktreeOptions {
            home: Some(folder.to_owned()),
            setup: info.setup.clone(),
            setup_sandbox: sandbox,
            ..WorktreeOptions::default()
        };
        Ok(Self { pool: Pool::new(Arc::new(Project::open(&workspace, processes, options).await?)) })
    }

    /// Those of `commits` that the repository has.
    pub async fn present(&self, commits: &[String]) -> Result<Vec<String>> {
        require_ids(commits)?;
        let mut present = Vec::new();
        for id in commits {
            present.extend(self.pool.project.git().rev_parse(&format!("{id}^{{commit}}")).await?);
        }
        Ok(present)
    }

    /// Stores the objects in `pack`, and then makes `refs`.
    pub async fn receive(&self, pack: &[u8], refs: Vec<NamedObject>) -> Result<()> {
        self.pool.project.unpack(pack, Sender::Session).await?;
        let mut updates = Vec::new();
        for NamedObject { name, id } in refs {
            require_ids(std::slice::from_ref(&id))?;
            if !name.starts_with("refs/") || name.contains([' ', '\n']) {
                return Err(failed("the name of a ref is not valid"));
            }
            updates.push(RefUpdate::set(name, id));
        }
        self.pool.project.git().update_refs(&updates).await
    }

    /// Gives a worktree that has `state`. A new one has had `worktree.setup`, and a used one still
    /// has what that made.
    pub async fn open(&self, state: &FileState, pack: &[u8]) -> Result<Replica> {
        require_ids(&state.objects())?;
        self.pool.project.unpack(pack, Sender::Session).await?;
        let worktree = self.pool.take(None, &Work::starting_at(&state.head)).await?;
        let mut replica = Replica::new(worktree, Sender::Session);
        replica.take(state, &[]).await?;
        Ok(replica)
    }

    /// Keeps a worktree for the session's next agent. Its processes must have ended.
    pub async fn give_back(&self, mut replica: Replica) {
        // The pool does not reuse a worktree whose files are unknown after a failed capture.
        if let Err(error) = replica.worktree.capture().await {
            tracing::debug!(%error, "a slot's worktree could not be captured");
        }
        self.pool.give_back(replica.worktree).await;
    }

    /// Removes all that is in `folder`, which was given to [`SessionReplicas::new`].
    pub async fn remove(folder: PathBuf) {
        if let Err(error) = blocking(move || folders::remove(&folder)).await {
            tracing::warn!(%error, "a session's files could not be removed");
        }
    }
}
