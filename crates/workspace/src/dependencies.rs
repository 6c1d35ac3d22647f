//! What a worktree needs beyond the files that git has: installed dependencies, and small
//! generated files.
//!
//! These files are copied, by reflink where the file system can. They are not linked, because a
//! write through a link would change the user's copy, and a link would lead back to the checkout.
//! Each ecosystem's module says which folders are its dependencies, which of their files name the
//! checkout's path, and what its tools must be told.

mod cargo;
mod copy;
mod copy_plan;
mod environment;
mod fingerprint;
mod node;
mod prelude;
mod python;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub(crate) use self::copy::Copier;
pub use self::copy::relocated_content;
pub(crate) use self::copy_plan::CopyPlan;
pub(crate) use self::environment::{prelude, relocation};
pub(crate) use self::fingerprint::{FileStamps, Fingerprint, changed_at};
pub(crate) use self::python::is_bytecode;
use crate::folders::{name_of, raw_path};

/// The usual names of the folders that builds write to.
const BUILD_FOLDERS: [&str; 3] = ["build", "dist", "target"];
/// The names, and the ends of names, that only tools write.
const TOOL_OUTPUTS: [&str; 8] =
    ["coverage", ".coverage", "htmlcov", ".nyc_output", ".hypothesis", ".next", ".tox", ".nox"];
const TOOL_OUTPUT_ENDINGS: [&str; 4] = [".egg-info", ".tsbuildinfo", ".o", ".pyc"];

/// A file or a folder that a worktree was given, and that is no part of any agent's work.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Provision {
    /// The absolute path of the file or folder.
    #[serde(with = "raw_path")]
    pub path: PathBuf,
    pub source: Source,
    /// Whether it holds installed packages. An agent's changes to those are never kept.
    pub is_dependency: bool,
    /// The state of the file or folder when the worktree was handed to an agent.
    pub fingerprint: Fingerprint,
    /// The state of each single file in it at that time. This is empty for dependencies, which have
    /// too many files and do not need it.
    pub files: FileStamps,
}

/// Where a [`Provision`] comes from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Source {
    /// It is a copy of the user's file or folder at this path.
    Copy(#[serde(with = "raw_path")] PathBuf),
    /// `worktree.setup` made or changed it.
    Setup,
}

impl Provision {
    /// Describes a provision that holds no installed packages.
    pub fn new(path: PathBuf, source: Source) -> Self {
        Self {
            path,
            source,
            is_dependency: false,
            fingerprint: Fingerprint::default(),
            files: FileStamps::default(),
        }
    }

    pub fn is_from_setup(&self) -> bool {
        self.source == Source::Setup
    }

    /// Records the current state of the files, so that later changes can be noticed.
    pub fn take_fingerprint(&mut self) {
        self.fingerprint = Fingerprint::of(&self.path);
        if !self.is_dependency {
            self.files = FileStamps::of(&self.path);
        }
    }
}

/// Whether the ignored `folder` holds installed packages.
pub(crate) fn is_dependency(folder: &Path) -> bool {
    // Git lists an empty folder as untracked, though what an agent puts there is its work.
    let has_files = || folder.read_dir().is_ok_and(|mut entries| entries.next().is_some());
    let is_of_other_ecosystem =
        (folder.ends_with("vendor") || folder.ends_with("bower_components")) && has_files();
    python::is_environment(folder) || node::is_dependency(folder) || is_of_other_ecosystem
}

/// Whether `folder` is a cache. Its tool keeps a cache valid by itself, so the cache may stay in a
/// worktree between items.
pub(crate) fn is_cache(folder: &Path) -> bool {
    // uv marks an environment as a cache too.
    folder.join("CACHEDIR.TAG").exists() && !python::is_environment(folder)
}

/// Whether the untracked `path` below `top` is a tool's cache or a folder of installed packages,
/// which is nobody's work even if git does not ignore it.
pub(crate) fn is_generated_by_tools(top: &Path, path: &Path) -> bool {
    let whole = top.join(path);
    let mut folders = whole.ancestors().take_while(|folder| *folder != top);
    python::is_environment(&whole)
        || whole.ends_with("node_modules")
        || folders.any(|folder| is_cache(folder) || is_bytecode(folder))
}

/// Whether the ignored `path` is probably made from the project's code.
pub(crate) fn is_build_output(path: &Path) -> bool {
    BUILD_FOLDERS.contains(&&*name_of(path)) || is_tool_output(path)
}

/// Whether `path` has a name that only tools write.
pub(crate) fn is_tool_output(path: &Path) -> bool {
    let name = name_of(path);
    TOOL_OUTPUTS.contains(&&*name) || TOOL_OUTPUT_ENDINGS.iter().any(|end| name.ends_with(end))
}
