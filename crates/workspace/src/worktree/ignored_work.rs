//! What an agent has made in a worktree that git does not keep: ignored files, and repositories.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use posse_core::text::one_line;
use walkdir::WalkDir;

use super::Worktree;
use crate::Result;
use crate::dependencies::{
    changed_at, is_build_output, is_bytecode, is_cache, is_dependency, is_tool_output,
};
use crate::folders::{self, make_private};

/// The most that is saved of one build folder. Every item may run a build, so large folders are
/// dropped. A small one is saved, because it may hold code that git ignores by mistake.
const MAX_BUILD_BYTES: u64 = 1 << 20;

/// The files that an agent has made and git does not keep.
pub(crate) struct IgnoredWork {
    /// The top of the worktree.
    folder: PathBuf,
    /// Each ignored file or folder, with the files in it that count as work.
    groups: Vec<(PathBuf, Vec<PathBuf>)>,
}

impl Worktree {
    /// Returns the ignored files from the last capture that exist only in this worktree and cannot
    /// be made again.
    pub fn ignored_work(&self) -> IgnoredWork {
        let mut groups = Vec::new();
        for other in &self.untracked.others {
            let mut provisions = self.inventory.provisions.iter();
            let is_among_dependencies = provisions
                .any(|provision| provision.is_dependency && other.starts_with(&provision.path));
            if is_among_dependencies || self.is_in_cache(other) || self.is_untouched(other) {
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
                entries.filter(|entry| !entry.file_type().is_dir()).map(|entry| entry.into_path());
            let files: Vec<_> = files.filter(|file| !self.is_provided(file)).collect();
            if !files.is_empty() {
                groups.push((other.clone(), files));
            }
        }
        IgnoredWork { folder: self.paths.folder.clone(), groups }
    }

    /// A sentence for a report, if the agent has changed installed dependencies.
    pub fn dependency_warning(&self) -> Option<String> {
        let provisions = self.inventory.provisions.iter().zip(&self.untracked.changed);
        let changed =
            provisions.filter(|(provision, has_changed)| provision.is_dependency && **has_changed);
        let names: Vec<_> =
            changed.map(|(provision, _)| folders::name_of(&provision.path)).collect();
        let names = one_line(&names.join(", "), 200);
        if names.is_empty() {
            return None;
        }
        Some(format!("What it changed in its copy of {names} is not kept."))
    }

    /// Returns the time by the file system's clock, which ticks more slowly than other clocks. It
    /// waits for the next tick, so files that are written later are newer than the result, and
    /// earlier files are not.
    pub async fn file_time(&self) -> Result<i64> {
        let probe = self.paths.state.join("clock");
        let read = || {
            fs::write(&probe, "1")?;
            probe.metadata().map(|metadata| changed_at(&metadata))
        };
        let now = read()?;
        while read()? == now {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Ok(now)
    }
}

impl IgnoredWork {
    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    /// Lists the ignored files and folders in one line, for a report.
    pub fn names(&self) -> String {
        let name = |(path, _): &(PathBuf, _)| {
            let slash = if path.is_dir() { "/" } else { "" };
            format!("{}{slash}", path.strip_prefix(&self.folder).unwrap_or(path).display())
        };
        one_line(&self.groups.iter().map(name).collect::<Vec<_>>().join(", "), 400)
    }

    /// Leaves out what nobody wrote on purpose: the output of well-known tools, and files that a
    /// check wrote. `checks` has the start and the end of each check, from [`Worktree::file_time`].
    pub fn without_byproducts(mut self, checks: &[(i64, i64)]) -> Self {
        let is_from_check = |file: &PathBuf| {
            let time = file.symlink_metadata().map_or(0, |found| changed_at(&found));
            checks.iter().any(|(start, end)| *start < time && time <= *end)
        };
        for (_, files) in &mut self.groups {
            files.retain(|file| !is_from_check(file) && !is_tool_output(file));
        }
        self.groups.retain(|(path, files)| !files.is_empty() && !is_tool_output(path));
        self
    }

    /// Keeps the groups that fit into `room` bytes, and subtracts their size from `room`. Returns
    /// the other groups.
    pub fn split_off_excess(&mut self, room: &mut u64) -> Self {
        let is_excess = |(path, files): &mut (PathBuf, Vec<PathBuf>)| {
            let bytes: u64 =
                files.iter().flat_map(|file| file.symlink_metadata()).map(|file| file.len()).sum();
            let is_excess = bytes > *room || (is_build_output(path) && bytes > MAX_BUILD_BYTES);
            if !is_excess {
                *room -= bytes;
            }
            is_excess
        };
        Self {
            groups: self.groups.extract_if(.., is_excess).collect(),
            folder: self.folder.clone(),
        }
    }

    /// Moves the files into `target`, under the paths that they have in the worktree.
    pub fn move_to(&self, target: &Path) -> io::Result<()> {
        for (path, _) in &self.groups {
            folders::make_writable(path);
        }
        for file in self.groups.iter().flat_map(|(_, files)| files) {
            let to = target.join(file.strip_prefix(&self.folder).unwrap_or(file));
            make_private(to.parent().unwrap_or(target))?;
            fs::rename(file, to)?;
        }
        Ok(())
    }
}
