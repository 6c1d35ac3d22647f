//! The environment of a worktree's commands.

use std::fmt::Write;
use std::io;
use std::path::{Path, PathBuf};

use posse_core::Relocation;
use posse_core::text::shell_word;

use super::{Survey, cargo, python};
use crate::git::FORGET_REPOSITORY;
use crate::project::Project;

/// These say where the user is, and not where the project's files are.
const NEVER_RELOCATED: [&str; 7] = ["_", "HOME", "OLDPWD", "POSSE_HOME", "PWD", "SHELL", "TMPDIR"];

/// Points the paths of the checkout at the worktree in `folder`, and those of each environment
/// outside it at its copy in `private`.
pub(crate) fn relocation(
    project: &Project,
    survey: &Survey,
    folder: &Path,
    private: &Path,
) -> Relocation {
    let mut relocation = Relocation::default();
    let top = &project.repository.top;
    for spelling in spellings(top) {
        relocation.add(&spelling, folder);
        relocation.keep(&spelling.join(".git"));
        survey.usable_in_place().for_each(|path| relocation.keep(&spelling.join(path)));
    }
    relocation.keep(&project.home);
    let linked = survey.dependencies.iter().filter(|path| top.join(path).is_symlink());
    for path in linked {
        if let Ok(real) = top.join(path).canonicalize() {
            relocation.add(&real, &folder.join(path));
        }
    }
    for (number, environment) in survey.environments.iter().enumerate() {
        // One that the checkout links to has its copy already.
        let real = environment.canonicalize().unwrap_or_else(|_| environment.clone());
        let mut copy = relocation.path(&real);
        if copy == real {
            copy = private.join(format!("environment-{number}"));
        }
        relocation.add(&real, &copy);
        relocation.add(environment, &copy);
    }
    relocation
}

/// `top`, and its name by way of the links that the user's shell or environment went through.
fn spellings(top: &Path) -> Vec<PathBuf> {
    let mut spellings = vec![top.to_owned()];
    for inside in ["PWD", "VIRTUAL_ENV"].into_iter().filter_map(std::env::var_os) {
        let is_top = |folder: &&Path| folder.canonicalize().is_ok_and(|real| real == top);
        let other =
            Path::new(&inside).ancestors().filter(|folder| folder.is_absolute()).find(is_top);
        spellings.extend(other.map(Path::to_owned).filter(|other| !spellings.contains(other)));
    }
    spellings
}

/// The shell text that sets the variables of a worktree's commands.
pub(crate) struct Environment {
    pub prelude: String,
}

impl Environment {
    /// `state` is posse's own folder for the worktree, in which commands may write only to `private`.
    pub fn set_up(
        project: &Project,
        survey: &Survey,
        relocation: &Relocation,
        state: &Path,
        private: &Path,
    ) -> io::Result<Self> {
        let mut environment = Self { prelude: format!("{FORGET_REPOSITORY}; ") };
        for (name, value) in std::env::vars_os() {
            let Some((name, value)) = name.to_str().zip(value.to_str()) else { continue };
            let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            let is_gits = FORGET_REPOSITORY.split(' ').any(|unset| unset == name);
            let relocated = relocation.text(value);
            if relocated != value && is_name && !is_gits && !NEVER_RELOCATED.contains(&name) {
                environment.set(name, &shell_word(&relocated));
            }
        }
        python::set_up(&mut environment, project, survey, relocation, state)?;
        cargo::set_up(&mut environment, &project.workspace, private);
        Ok(environment)
    }

    /// Sets `name` to `word`, which is shell text.
    pub(super) fn set(&mut self, name: &str, word: &str) {
        let _ = write!(self.prelude, "export {name}={word}; ");
    }
}
