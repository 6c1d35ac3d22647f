//! The repository of each session that uses this worker, and the caches of their remotes.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use posse_core::{AgentId, Processes};
use posse_process::LocalProcesses;
use posse_workspace::{RepositoryInfo, SessionReplicas, WorkerFolder, update_cache};
use tokio::sync::OnceCell;

use super::Machine;
use super::own_commands::OwnCommands;
use crate::Error;
use crate::messages::{Failure, Offered};

/// A session's files are removed once it has had no lease for this long.
const KEPT_FOR: Duration = Duration::from_secs(10 * 60);

pub(super) struct Repositories {
    folder: WorkerFolder,
    caches: PathBuf,
    /// Only these processes have the worker's credentials, and they only fetch.
    fetching: Arc<LocalProcesses>,
    /// Each run's repository, and when a lease last had it.
    by_run: Mutex<HashMap<String, (Arc<Repository>, Instant)>>,
}

/// The repository of one run of one session.
pub(super) struct Repository {
    name: String,
    folder: PathBuf,
    /// Owns the worker's own commands in it.
    owner: AgentId,
    made: OnceCell<Made>,
}

pub(super) struct Made {
    pub replicas: SessionReplicas,
    /// The cache that the repository borrows objects from.
    pub cache: Option<PathBuf>,
}

impl Repositories {
    pub async fn new(home: &Path, fetching: Arc<LocalProcesses>) -> Result<Self, Error> {
        let folder = WorkerFolder::new(&home.join("worker/runs")).await;
        let folder = folder
            .map_err(|error| Error(format!("cannot write in {}: {error}", home.display())))?;
        let caches = home.canonicalize().map_err(Error::new)?.join("worker/caches");
        Ok(Self { folder, caches, fetching, by_run: Mutex::default() })
    }

    /// The folder of this worker, of which a confined command can read only its own part.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// A new repository takes `owner`.
    pub fn of_run(&self, run: &str, owner: AgentId) -> Arc<Repository> {
        let mut by_run = self.by_run.lock();
        let (repository, _) = by_run.entry(run.to_owned()).or_insert_with(|| {
            let name = crate::random_name();
            let folder = self.folder.path().join(&name);
            (Arc::new(Repository { name, folder, owner, made: OnceCell::new() }), Instant::now())
        });
        repository.clone()
    }

    /// Forgets the repositories that have not been used for a while. The futures remove their files.
    pub fn take_unused(
        &self,
        processes: &Arc<LocalProcesses>,
    ) -> Vec<impl Future<Output = ()> + use<>> {
        let mut by_run = self.by_run.lock();
        let unused = by_run.extract_if(|_, (repository, last_used)| {
            if Arc::strong_count(repository) > 1 {
                *last_used = Instant::now();
            }
            last_used.elapsed() > KEPT_FOR
        });
        unused.map(|(_, (repository, _))| repository.remove(processes.clone())).collect()
    }

    pub async fn shut_down(&self) {
        self.fetching.shut_down().await;
    }

    fn cache_of(&self, remote: &str) -> PathBuf {
        let digest = ring::digest::digest(&ring::digest::SHA256, remote.as_bytes());
        let name: String = digest.as_ref()[..16].iter().map(|byte| format!("{byte:02x}")).collect();
        self.caches.join(name)
    }
}

impl Repository {
    pub fn name(&self) -> &str {
        &self.name
    }

    async fn remove(self: Arc<Self>, processes: Arc<LocalProcesses>) {
        processes.end_all_of(self.owner).await;
        processes.remove_temporary_folder(self.owner).await;
        SessionReplicas::remove(self.folder.clone()).await;
    }

    pub fn made(&self) -> Result<&Made, Failure> {
        self.made.get().ok_or_else(|| Failure::of("the session has not described its repository"))
    }

    /// Fetches from the remote of `info`, and makes the repository if it is not there yet.
    pub async fn offer(
        &self,
        machine: &Machine,
        info: &RepositoryInfo,
    ) -> Result<Offered, Failure> {
        let repositories = &machine.repositories;
        let mut cache = info.remote.as_deref().map(|remote| repositories.cache_of(remote));
        let mut fetch_failure = None;
        if let Some(folder) = &cache
            && let Err(error) = update_cache(&*repositories.fetching, folder, info).await
        {
            fetch_failure = Some(error.to_string());
            cache = None;
        }
        let make = || async {
            let sandbox = machine.confinement.for_setup(cache.as_deref());
            let processes = Arc::new(OwnCommands {
                inner: machine.processes.clone(),
                owner: self.owner,
                sandbox: machine.confinement.for_git(&self.folder, cache.as_deref()).map(Arc::new),
            });
            let replicas =
                SessionReplicas::new(&self.folder, cache.as_deref(), info, processes, sandbox);
            Ok::<_, Failure>(Made {
                replicas: replicas.await.map_err(Failure::of)?,
                cache: cache.clone(),
            })
        };
        let made = self.made.get_or_try_init(make).await?;
        let present = made.replicas.present(&info.published).await.map_err(Failure::of)?;
        Ok(Offered { present, fetch_failure })
    }
}
