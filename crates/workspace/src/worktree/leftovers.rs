//! What an agent has made in a worktree that git does not keep: ignored files, and repositories.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use posse_core::text::one_line;
use walkdir::WalkDir;

use super::Worktree;
use crate::Result;
use crate::dependencies::{changed_at, is_build_output, is_bytecode, is_cache, is_dependency};
use crate::folders::{self, make_private};

/// The files that git does not keep, by the ignored file or folder that they are in.
pub(crate) struct Leftovers {
    /// The top of the worktree.
    folder: PathBuf,
    groups: Vec<(PathBuf, Vec<PathBuf>)>,
}

impl Worktree {
    /// What the last capture found that is in this folder and nowhere else.
    pub fn leftovers(&self) -> Leftovers {
        let mut groups = Vec::new();
        for other in &self.residue.others {
            if self.is_in_cache(other) || self.is_untouched(other) {
                continue;
            }
            let can_be_made_again = |path: &Path| {
                is_bytecode(path)
                    || is_cache(path)
                    || (folders::is_folder(path) && is_dependency(path))
            };
            let walk = WalkDir::new(other).follow_root_links(false).into_iter();
            let entries = walk.filter_entry(|entry| !can_be_made_again(entry.path())).flatten();
            let files =
                entries.filter(|entry| !entry.file_type().is_dir()).map(|it| it.into_path());
            let files: Vec<_> = files.filter(|file| !self.is_provided(file)).collect();
            if !files.is_empty() {
                groups.push((other.clone(), files));
            }
        }
        Leftovers { folder: self.paths.folder.clone(), groups }
    }

    /// A line for a report, if the agent has changed installed dependencies.
    pub fn dependency_warning(&self) -> String {
        let provisions = self.record.provisions.iter().zip(&self.residue.changed);
        let changed = provisions.filter(|(it, has_changed)| it.is_dependency && **has_changed);
        let names: Vec<_> = changed.map(|(it, _)| folders::name_of(&it.path)).collect();
        if names.is_empty() {
            return String::new();
        }
        format!(
            "\nWhat it changed in its copy of {} is not kept.",
            one_line(&names.join(", "), 200)
        )
    }

    /// The time by the file system's clock, which ticks more slowly than others. What is written
    /// from now on is newer than that, and what has been written is not.
    pub async fn file_time(&self) -> Result<i64> {
        let probe = self.paths.state.join("clock");
        let read =
            || fs::write(&probe, "1").and_then(|()| probe.metadata()).map(|it| changed_at(&it));
        let now = read()?;
        while read()? == now {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Ok(now)
    }
}

impl Leftovers {
    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    pub fn names(&self) -> String {
        let name = |(path, _): &(PathBuf, _)| {
            let slash = if path.is_dir() { "/" } else { "" };
            format!("{}{slash}", path.strip_prefix(&self.folder).unwrap_or(path).display())
        };
        one_line(&self.groups.iter().map(name).collect::<Vec<_>>().join(", "), 400)
    }

    /// Leaves out what every item of a map would leave: the output of builds, hidden folders, and what a check
    /// wrote in one of the spans of file time in `checks`.
    pub fn without_byproducts(mut self, checks: &[(i64, i64)]) -> Self {
        let is_from_check = |file: &PathBuf| {
            let time = file.symlink_metadata().map_or(0, |found| changed_at(&found));
            checks.iter().any(|(start, end)| *start < time && time <= *end)
        };
        for (_, files) in &mut self.groups {
            files.retain(|file| !is_from_check(file) && !is_build_output(file));
        }
        let is_a_tools_folder =
            |path: &Path| path.is_dir() && folders::name_of(path).starts_with('.');
        self.groups.retain(|(path, files)| {
            !files.is_empty() && !is_build_output(path) && !is_a_tools_folder(path)
        });
        self
    }

    /// Moves the files into `target`, under the paths that they have in the worktree.
    pub fn move_to(&self, target: &Path) -> io::Result<()> {
        for file in self.groups.iter().flat_map(|(_, files)| files) {
            let to = target.join(file.strip_prefix(&self.folder).unwrap_or(file));
            make_private(to.parent().unwrap_or(target))?;
            fs::rename(file, to)?;
        }
        Ok(())
    }
}
