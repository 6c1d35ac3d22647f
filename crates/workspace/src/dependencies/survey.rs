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

/// What the user's checkout has beyond its files in git. Paths start at its top.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Survey {
    #[serde(with = "raw_paths")]
    pub dependencies: Vec<PathBuf>,
    /// Python environments outside the checkout that the user has activated. They are absolute.
    #[serde(with = "raw_paths")]
    pub environments: Vec<PathBuf>,
    /// Small ignored files and folders.
    #[serde(with = "raw_paths")]
    pub small: Vec<PathBuf>,
    /// Those that are too large, and other repositories.
    #[serde(with = "raw_paths")]
    pub left_out: Vec<PathBuf>,
}

impl Survey {
    /// Sorts `ignored`, but for what is `private`.
    pub fn of(top: &Path, workspace: &Path, private: &[PathBuf], ignored: Vec<PathBuf>) -> Self {
        let mut survey = Self::default();
        let mut sized = Vec::new();
        for path in ignored {
            let whole = top.join(&path);
            let is_private = private.iter().any(|it| whole.starts_with(it));
            if is_private || is_cache(&whole) || is_bytecode(&whole) {
                continue;
            }
            if private.iter().any(|it| it.starts_with(&whole)) {
                survey.left_out.push(path);
            } else if whole.is_dir() && is_dependency(&whole) {
                survey.dependencies.push(path);
            } else if let Some(bytes) = size_if_small(&whole) {
                sized.push((bytes, path));
            } else {
                survey.left_out.push(path);
            }
        }
        sized.sort();
        let mut total = 0;
        for (bytes, path) in sized {
            total += bytes;
            let list =
                if total <= MAX_TOTAL_BYTES { &mut survey.small } else { &mut survey.left_out };
            list.push(path);
        }
        survey.environments = python::outside_environments(top, workspace);
        survey
    }

    /// What a worktree's commands may go on using where it is. A build's output is not among it,
    /// as that was made from the checkout's code.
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
