//! Choosing which of the checkout's ignored files a worktree gets.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::{is_build_output, is_bytecode, is_cache, is_dependency, python};
use crate::folders::raw_paths;

/// The limits on one ignored file or folder that holds no dependencies, and on all of them.
const MAX_BYTES: u64 = 32 << 20;
const MAX_FILES: usize = 5000;
const MAX_TOTAL_BYTES: u64 = 256 << 20;

/// Sorts what the user's checkout has beyond its files in git, by what a worktree gets of it. Paths
/// are relative to the top of the checkout.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct CopyPlan {
    /// Folders of installed packages, which are copied whatever their size.
    #[serde(with = "raw_paths")]
    pub dependencies: Vec<PathBuf>,
    /// Python environments outside the checkout that the user has activated. They are absolute.
    #[serde(with = "raw_paths")]
    pub environments: Vec<PathBuf>,
    /// Small ignored files and folders, which are copied.
    #[serde(with = "raw_paths")]
    pub small: Vec<PathBuf>,
    /// What is not copied: large ignored files and folders, and other repositories.
    #[serde(with = "raw_paths")]
    pub left_out: Vec<PathBuf>,
}

impl CopyPlan {
    /// Sorts the `ignored` paths. What is `private` is never copied.
    pub fn of(top: &Path, workspace: &Path, private: &[PathBuf], ignored: Vec<PathBuf>) -> Self {
        let mut copy_plan = Self::default();
        let mut sized = Vec::new();
        for path in ignored {
            let whole = top.join(&path);
            let is_private = private.iter().any(|secret| whole.starts_with(secret));
            if is_private || is_cache(&whole) || is_bytecode(&whole) {
                continue;
            }
            if private.iter().any(|secret| secret.starts_with(&whole)) {
                copy_plan.left_out.push(path);
            } else if whole.is_dir() && is_dependency(&whole) {
                copy_plan.dependencies.push(path);
            } else if let Some(bytes) = size_if_small(&whole) {
                sized.push((bytes, path));
            } else {
                copy_plan.left_out.push(path);
            }
        }
        sized.sort();
        let mut total = 0;
        for (bytes, path) in sized {
            total += bytes;
            if total <= MAX_TOTAL_BYTES {
                copy_plan.small.push(path);
            } else {
                copy_plan.left_out.push(path);
            }
        }
        copy_plan.environments = python::outside_environments(top, workspace);
        copy_plan
    }

    /// The paths that are not copied, and that a worktree's commands may use in the checkout. A
    /// build's output is not among them, because it was made from the checkout's code.
    pub fn usable_in_place(&self) -> impl Iterator<Item = &PathBuf> {
        self.left_out.iter().filter(|path| !is_build_output(path))
    }
}

/// The size of all at `path`, unless it is over the limits or holds a repository.
fn size_if_small(path: &Path) -> Option<u64> {
    let mut bytes = 0;
    for (count, entry) in WalkDir::new(path).follow_root_links(false).into_iter().enumerate() {
        let Ok(entry) = entry else { continue };
        if entry.file_type().is_file() {
            bytes += entry.metadata().map_or(0, |found| found.len());
        }
        if count > MAX_FILES || bytes > MAX_BYTES || entry.file_name() == ".git" {
            return None;
        }
    }
    Some(bytes)
}
