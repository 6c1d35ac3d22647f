//! What an agent's commands must be given to work in a worktree.

use std::path::PathBuf;

use posse_core::text::one_line;
use posse_core::{Place, Separation};

use super::Worktree;
use crate::Result;
use crate::dependencies::{self, Environment, Survey};
use crate::folders::{read_record, write_record};

/// Each is one more rule of the sandbox, and is looked at before every command.
const MAX_READABLE: usize = 200;
const SETTINGS: &str = "The user can give worktrees more with the settings `worktree.copy` and \
    `worktree.setup`.";

impl Worktree {
    /// The workspace's place in the worktree.
    pub(super) fn workspace(&self) -> PathBuf {
        self.paths.folder.join(self.project.prefix()).components().collect()
    }

    pub fn place(&mut self) -> Result<Place> {
        let mut place = Place::new(self.workspace());
        std::fs::create_dir_all(&place.folder)?;
        place.also_writable = self.project.repository.shared_with(self.paths.git_dir.clone());
        place.also_writable.extend(self.project.filter_folders());
        place.also_writable.push(self.paths.private());
        place.separation = match self.separation.take() {
            Some(separation) => separation,
            None => self.separation(&self.stored_survey()?)?,
        };
        self.separation = Some(place.separation.clone());
        Ok(place)
    }

    pub(super) fn stored_survey(&self) -> Result<Survey> {
        Ok(read_record(&self.paths.state.join("survey"))?.unwrap_or_default())
    }

    /// Keeps `survey` for as long as the worktree lasts.
    pub(super) fn write_separation(&self, survey: &Survey) -> Result<Separation> {
        write_record(&self.paths.state.join("survey"), survey)?;
        self.separation(survey)
    }

    fn separation(&self, survey: &Survey) -> Result<Separation> {
        let (project, paths) = (&*self.project, &self.paths);
        let private = paths.private();
        let relocation = dependencies::relocation(project, survey, &paths.folder, &private);
        let environment =
            Environment::set_up(project, survey, &relocation, &paths.state, &private)?;

        let repository = &project.repository;
        let mut readable =
            vec![repository.common_dir.clone(), paths.folder.clone(), paths.state.clone()];
        readable.extend(project.included_configs.iter().cloned());
        let small = survey.small.iter().filter(|path| !dependencies::is_build_output(path));
        let ignored = survey.usable_in_place().chain(&survey.dependencies).chain(small);
        readable.extend(ignored.take(MAX_READABLE).map(|path| repository.top.join(path)));
        Ok(Separation {
            checkout: Some(repository.top.clone()),
            readable,
            relocation,
            prelude: environment.prelude,
            cache_folder: Some(paths.state.join("caches")),
            advice: self.advice(),
        })
    }

    fn advice(&self) -> String {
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
