//! Making a worktree: the checkout, the dependencies, `worktree.copy` and `worktree.setup`.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use posse_core::text::one_line;
use posse_core::{AgentId, CancellationToken, Command, Permit};

use super::{Claim, Paths, Worktree, write_origin};
use crate::dependencies::{self, Copier, CopyPlan, Provision, Source, is_cache, is_dependency};
use crate::file_lock::FileLock;
use crate::folders::{
    self, blocking, entries, exists, is_reached_directly, make_private, write_record,
};
use crate::git::{self, fields, path_of};
use crate::project::Project;
use crate::work::Work;
use crate::{Result, failed, opened_for};

const LONGEST_SETUP: Duration = Duration::from_secs(30 * 60);
/// No agent has an id this high.
const FIRST_SETUP_OWNER: u32 = 1 << 31;

impl Worktree {
    /// Makes a worktree that holds `work` for the agent `name`, at `paths`, which the caller has
    /// locked. If that fails, nothing is left there.
    pub async fn make(
        project: &Arc<Project>,
        paths: Paths,
        lock: Arc<FileLock>,
        name: Option<&str>,
        work: &Work,
    ) -> Result<Self> {
        let mut worktree = Self::unmade(project, paths, lock);
        let made = async {
            worktree.check_out(work).await?;
            worktree.provide().await?;
            worktree.hand_over(name, work).await
        };
        match made.await {
            Ok(()) => Ok(worktree),
            Err(error) => {
                if let Err(error) = worktree.remove().await {
                    tracing::warn!(%error, "a half-made worktree could not be removed");
                }
                Err(error)
            }
        }
    }

    /// Takes over a worktree that release 0.1.0 made. Its `HEAD` is on the branch of `work`.
    pub async fn adopt_old(
        project: &Arc<Project>,
        paths: Paths,
        lock: Arc<FileLock>,
        name: &str,
        work: &Work,
    ) -> Result<Self> {
        let mut worktree = Self::unmade(project, paths, lock);
        worktree.begin_state()?;
        let copy_plan = worktree.plan_copies().await?;
        worktree.copy_in(worktree.dependencies_in(&copy_plan), &copy_plan).await?;
        worktree.write_inventory(&copy_plan)?;
        worktree.claim = Claim {
            name: Some(name.to_owned()),
            base: work.base.clone(),
            head: work.tip.clone(),
            ..Claim::default()
        };
        worktree.write_claim()?;
        Ok(worktree)
    }

    /// Empties the state folder, and writes what it starts with.
    fn begin_state(&self) -> Result<()> {
        for entry in entries(&self.paths.state) {
            folders::remove(&entry)?;
        }
        write_origin(&self.project, &self.paths.state)?;
        Ok(fs::create_dir(self.paths.private())?)
    }

    async fn check_out(&mut self, work: &Work) -> Result<()> {
        // A kill may have left a part of the worktree, so its state and its files are removed
        // first.
        self.begin_state()?;
        let folder = self.paths.folder.clone();
        blocking(move || folders::remove(&folder)).await?;
        make_private(self.paths.folder.parent().unwrap_or(&self.paths.folder))?;
        fs::create_dir(&self.paths.folder)?;

        let on_all_cores = ["-c", "checkout.workers=0", "read-tree", "--reset", "-u", &work.tip];
        self.git(&self.paths.index()).run(&on_all_cores).await?.checked("the checkout")?;
        fs::create_dir_all(self.workspace())?;
        self.indexed = Some(work.tip.clone());
        self.hand_over(None, work).await
    }

    /// Gives the worktree what git does not track. The small ignored files come last, because
    /// `worktree.setup` may want to make them in its own way.
    async fn provide(&mut self) -> Result<()> {
        if self.project.options.has_workers {
            return self.write_inventory(&CopyPlan::default());
        }
        let copy_plan = self.plan_copies().await?;
        self.copy_in(self.dependencies_in(&copy_plan), &copy_plan).await?;
        let named = self.named_copies().await?;
        let copied = self.copy_in(named, &copy_plan).await;
        copied.map_err(|error| failed(format!("`worktree.copy` failed: {error}")))?;
        if let Some(setup) = self.project.options.setup.clone() {
            self.run_setup(&setup, &copy_plan).await?;
        }
        let generated = copy_plan.small.iter().map(|path| self.provision_of(path));
        self.copy_in(generated.collect(), &copy_plan).await?;
        self.write_inventory(&copy_plan)
    }

    fn write_inventory(&mut self, copy_plan: &CopyPlan) -> Result<()> {
        let missing =
            copy_plan.left_out.iter().filter(|path| !exists(&self.paths.folder.join(path)));
        self.inventory.left_out =
            missing.map(|path| one_line(&path.to_string_lossy(), 100)).collect();
        self.write_separation(copy_plan)?;
        Ok(write_record(&self.paths.inventory(), &self.inventory)?)
    }

    async fn plan_copies(&self) -> Result<CopyPlan> {
        let ignored = self.project.scan_checkout(self.project.git()).await?.others;
        let project = self.project.clone();
        let plan = move || {
            Ok(CopyPlan::of(
                &project.repository.top,
                &project.workspace,
                &project.private_paths(),
                ignored,
            ))
        };
        Ok(blocking(plan).await?)
    }

    /// Describes the worktree's copy of the checkout's `path`, which holds no installed packages.
    fn provision_of(&self, path: &Path) -> Provision {
        let source = Source::Copy(self.project.repository.top.join(path));
        Provision::new(self.paths.folder.join(path), source)
    }

    /// Describes the worktree's copy of the installed packages at the checkout's `path`.
    fn dependency_of(&self, path: &Path) -> Provision {
        Provision { is_dependency: true, ..self.provision_of(path) }
    }

    fn dependencies_in(&self, copy_plan: &CopyPlan) -> Vec<Provision> {
        let relocation = self.relocation(copy_plan);
        let inside = copy_plan.dependencies.iter().map(|path| self.dependency_of(path));
        let outside = copy_plan.environments.iter().map(|environment| Provision {
            path: relocation.path(environment),
            ..self.dependency_of(environment)
        });
        inside.chain(outside).collect()
    }

    /// Lists the files that the setting `worktree.copy` names.
    async fn named_copies(&self) -> Result<Vec<Provision>> {
        let patterns = self.project.options.copy.iter();
        let patterns = patterns.map(|pattern| self.project.prefix().join(pattern));
        let patterns: Vec<_> = patterns.map(|path| path.to_string_lossy().into_owned()).collect();
        if patterns.is_empty() {
            return Ok(Vec::new());
        }
        let mut list = vec!["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--"];
        list.extend(patterns.iter().map(String::as_str));
        let listed = self.project.git().bytes(&list).await?;
        Ok(fields(&listed).map(|name| self.provision_of(path_of(name))).collect())
    }

    /// Copies the `wanted` provisions that the worktree lacks, and adds them to its inventory.
    async fn copy_in(&mut self, mut wanted: Vec<Provision>, copy_plan: &CopyPlan) -> Result<()> {
        wanted.retain(|new| {
            !self.inventory.provisions.iter().any(|old| new.path.starts_with(&old.path))
        });
        // A folder that holds only some of its files so far gets the others too.
        wanted.retain(|new| {
            !exists(&new.path) || (!new.is_dependency && folders::is_folder(&new.path))
        });
        let mut copied = self.copy(wanted, self.relocation(copy_plan)).await?;
        // A copied folder replaces the inventory's entries for the paths inside it.
        for provision in &mut copied {
            let is_inside = |other: &mut Provision| other.path.starts_with(&provision.path);
            let inner: Vec<_> = self.inventory.provisions.extract_if(.., is_inside).collect();
            if inner.iter().any(Provision::is_from_setup) {
                provision.source = Source::Setup;
            }
        }
        self.inventory.provisions.extend(copied);
        Ok(())
    }

    /// Copies each of `provisions` from its source, and returns them with their fingerprints.
    pub(super) async fn copy(
        &self,
        mut provisions: Vec<Provision>,
        relocation: posse_core::Relocation,
    ) -> Result<Vec<Provision>> {
        let folder = self.paths.folder.clone();
        let lock = self.lock.clone();
        let cancel = CancellationToken::new();
        let _stops_the_copy = cancel.clone().drop_guard();
        let copier = Copier { top: self.project.repository.top.clone(), relocation, cancel };
        let copy_all = move || {
            let _held_until_copied = lock;
            for provision in &mut provisions {
                let inner = provision.path.strip_prefix(&folder).unwrap_or(Path::new(""));
                if let Source::Copy(source) = &provision.source
                    && is_reached_directly(&folder, inner)
                {
                    copier.copy(source, &provision.path, provision.is_dependency)?;
                }
                provision.take_fingerprint();
            }
            Ok(provisions)
        };
        Ok(blocking(copy_all).await?)
    }

    fn relocation(&self, copy_plan: &CopyPlan) -> posse_core::Relocation {
        dependencies::relocation(
            &self.project,
            copy_plan,
            &self.paths.folder,
            &self.paths.private(),
        )
    }

    /// Runs `worktree.setup`. All that it makes or changes becomes a provision, so that it does not
    /// count as an agent's work.
    async fn run_setup(&mut self, setup: &str, copy_plan: &CopyPlan) -> Result<()> {
        let line = format!("{}{setup}", self.write_separation(copy_plan)?.prelude);
        let workspace = self.workspace();
        let processes = self.project.processes.clone();
        let (owner, permit) = match self.project.options.setup_sandbox.clone() {
            // Each worktree's sandbox differs, and a sandbox belongs to one owner.
            Some(sandbox) => (
                AgentId::new(fastrand::u32(FIRST_SETUP_OWNER..u32::MAX)),
                Permit::within(Arc::new(opened_for(&sandbox, &self.place()?))),
            ),
            None => (AgentId::SESSION, Permit::unchecked()),
        };
        let running =
            git::collect_output(&*processes, Command::new(owner, line, workspace), &permit);
        let finished = tokio::time::timeout(LONGEST_SETUP, running).await;
        if owner != AgentId::SESSION {
            processes.end_all_of(owner).await;
            processes.remove_temporary_folder(owner).await;
        }
        let output = finished.map_err(|_| failed("`worktree.setup` took over 30 minutes"))??;
        output.checked("`worktree.setup`")?;

        let scan = self.scan().await?;
        let folder = &self.paths.folder;
        let files = scan.modified.iter().chain(&scan.added).map(|path| folder.join(path));
        let mut made: Vec<_> = files.chain(self.untracked.others.iter().cloned()).collect();
        made.retain(|path| !is_cache(path) && !self.is_provided(path));
        let provisions = std::mem::take(&mut self.inventory.provisions);
        for (provision, has_changed) in provisions.into_iter().zip(&self.untracked.changed) {
            if *has_changed {
                made.push(provision.path);
            } else {
                self.inventory.provisions.push(provision);
            }
        }
        let describe = move || Ok(made.into_iter().map(made_by_setup).collect::<Vec<_>>());
        self.inventory.provisions.extend(blocking(describe).await?);
        Ok(())
    }
}

fn made_by_setup(path: PathBuf) -> Provision {
    let is_dependency = is_dependency(&path);
    let mut provision = Provision { is_dependency, ..Provision::new(path, Source::Setup) };
    provision.take_fingerprint();
    provision
}
