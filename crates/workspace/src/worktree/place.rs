//! What an agent's commands must be given to work in a worktree.

use std::path::PathBuf;

use posse_core::text::one_line;
use posse_core::{Place, Separation};

use super::Worktree;
use crate::Result;
use crate::dependencies::{self, CopyPlan};
use crate::folders::{read_record, write_record};

/// The most ignored paths in the checkout that a worktree's commands may read. Each path is one
/// more rule of the sandbox, and is looked at before every command.
const MAX_READABLE: usize = 200;
const SETTINGS: &str = "The user can give worktrees more with the settings `worktree.copy` and \
    `worktree.setup`.";
const ON_WORKER: &str = "Commands run on a worker, which is another machine. It has the files that \
    git does not ignore, and what the user's setting `worktree.setup` installs. Ignored files exist \
    only there: commands and `read` reach them, but other tools do not.";

impl Worktree {
    /// The folder in the worktree that corresponds to the workspace.
    pub(super) fn workspace(&self) -> PathBuf {
        self.paths.folder.join(self.project.prefix()).components().collect()
    }

    /// Describes where the agent works, and what its commands may read and write.
    pub fn place(&mut self) -> Result<Place> {
        let mut place = Place::new(self.workspace());
        std::fs::create_dir_all(&place.folder)?;
        place.also_writable = self.project.repository.shared_with(self.paths.git_dir.clone());
        place.also_writable.extend(self.project.filter_folders());
        place.also_writable.push(self.paths.private());
        place.separation = match self.separation.take() {
            Some(separation) => separation,
            None => self.separation(&self.stored_copy_plan()?)?,
        };
        self.separation = Some(place.separation.clone());
        Ok(place)
    }

    /// Reads the plan that the worktree was made with. Its file is called `survey`.
    pub(super) fn stored_copy_plan(&self) -> Result<CopyPlan> {
        Ok(read_record(&self.paths.state.join("survey"))?.unwrap_or_default())
    }

    /// Stores `copy_plan` for as long as the worktree lasts, and returns the separation that
    /// follows from it.
    pub(super) fn write_separation(&self, copy_plan: &CopyPlan) -> Result<Separation> {
        write_record(&self.paths.state.join("survey"), copy_plan)?;
        self.separation(copy_plan)
    }

    fn separation(&self, copy_plan: &CopyPlan) -> Result<Separation> {
        let project = &*self.project;
        let paths = &self.paths;
        let private = paths.private();
        let relocation = dependencies::relocation(project, copy_plan, &paths.folder, &private);
        let prelude =
            dependencies::prelude(project, copy_plan, &relocation, &paths.state, &private)?;

        let repository = &project.repository;
        let mut readable =
            vec![repository.common_dir.clone(), paths.folder.clone(), paths.state.clone()];
        readable.extend(project.included_configs.iter().cloned());
        let small = copy_plan.small.iter().filter(|path| !dependencies::is_build_output(path));
        let ignored = copy_plan.usable_in_place().chain(&copy_plan.dependencies).chain(small);
        readable.extend(ignored.take(MAX_READABLE).map(|path| repository.top.join(path)));
        Ok(Separation {
            checkout: Some(repository.top.clone()),
            readable,
            relocation,
            prelude,
            cache_folder: Some(paths.state.join("caches")),
            advice: self.advice(),
        })
    }

    /// Tells an agent what its worktree has and lacks, and how the user can add more.
    fn advice(&self) -> String {
        if self.project.options.has_workers {
            return ON_WORKER.to_owned();
        }
        let mut lacking = Vec::new();
        if !self.inventory.left_out.is_empty() {
            lacking.push(one_line(&self.inventory.left_out.join(", "), 300));
        }
        if self.paths.folder.join(".gitmodules").exists() && self.project.options.setup.is_none() {
            lacking.push("the content of submodules".to_owned());
        }
        let has = "A worktree has its own copy of installed dependencies and small ignored files";
        match &lacking[..] {
            [] => format!("{has}. {SETTINGS}"),
            lacking => format!("{has}, but lacks {}. {SETTINGS}", lacking.join(" and ")),
        }
    }
}
