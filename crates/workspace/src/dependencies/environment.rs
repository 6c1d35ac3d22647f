//! The environment of a worktree's commands.

use std::io;
use std::path::{Path, PathBuf};

use posse_core::Relocation;
use posse_core::text::shell_word;

use super::prelude::Prelude;
use super::{CopyPlan, cargo, python};
use crate::git::FORGET_REPOSITORY;
use crate::project::Project;

/// These variables say where the user is, and not where the project's files are.
const NEVER_RELOCATED: [&str; 7] = ["_", "HOME", "OLDPWD", "POSSE_HOME", "PWD", "SHELL", "TMPDIR"];

/// Points the paths of the checkout at the worktree in `folder`, and those of each environment
/// outside it at its copy in `private`.
pub(crate) fn relocation(
    project: &Project,
    copy_plan: &CopyPlan,
    folder: &Path,
    private: &Path,
) -> Relocation {
    let mut relocation = Relocation::default();
    let top = &project.repository.top;
    for spelling in spellings(top) {
        relocation.add(&spelling, folder);
        relocation.keep(&spelling.join(".git"));
        for path in copy_plan.usable_in_place() {
            relocation.keep(&spelling.join(path));
        }
    }
    relocation.keep(&project.home);
    let linked = copy_plan.dependencies.iter().filter(|path| top.join(path).is_symlink());
    for path in linked {
        if let Ok(real) = top.join(path).canonicalize() {
            relocation.add(&real, &folder.join(path));
        }
    }
    for (number, environment) in copy_plan.environments.iter().enumerate() {
        // An environment that the checkout links to has its copy already.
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

/// Returns `top`, and any other path to it through symbolic links that the user's shell or Python
/// environment uses.
fn spellings(top: &Path) -> Vec<PathBuf> {
    let mut spellings = vec![top.to_owned()];
    for inside in ["PWD", "VIRTUAL_ENV"].into_iter().filter_map(std::env::var_os) {
        let is_top = |folder: &&Path| folder.canonicalize().is_ok_and(|real| real == top);
        let other =
            Path::new(&inside).ancestors().filter(|folder| folder.is_absolute()).find(is_top);
        if let Some(other) = other.map(Path::to_owned)
            && !spellings.contains(&other)
        {
            spellings.push(other);
        }
    }
    spellings
}

/// Returns the shell text that sets the variables of a worktree's commands. `state` is posse's own
/// folder for the worktree, in which commands may write only to `private`.
pub(crate) fn prelude(
    project: &Project,
    copy_plan: &CopyPlan,
    relocation: &Relocation,
    state: &Path,
    private: &Path,
) -> io::Result<String> {
    let mut prelude = Prelude { text: format!("{FORGET_REPOSITORY}; ") };
    for (name, value) in std::env::vars_os() {
        let Some((name, value)) = name.to_str().zip(value.to_str()) else { continue };
        let is_valid_name = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let is_git_variable = FORGET_REPOSITORY.split(' ').any(|unset| unset == name);
        let relocated = relocation.text(value);
        if relocated != value
            && is_valid_name
            && !is_git_variable
            && !NEVER_RELOCATED.contains(&name)
        {
            prelude.set(name, &shell_word(&relocated));
        }
    }

    let top = &project.repository.top;
    let mut not_relocated: Vec<_> =
        copy_plan.usable_in_place().map(|path| top.join(path)).collect();
    not_relocated.push(project.home.clone());
    python::install_start_up_hook(&mut prelude, state, top, &relocation.path(top), &not_relocated)?;
    let has_environment =
        copy_plan.dependencies.iter().any(|path| python::is_environment(&top.join(path)));
    if has_environment || !copy_plan.environments.is_empty() {
        python::turn_off_uv_sync(&mut prelude);
    }
    cargo::set_up(&mut prelude, &project.workspace, private);
    Ok(prelude.text)
}
