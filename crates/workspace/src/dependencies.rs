//! What a worktree needs beyond the files that git has: installed dependencies, and small
//! generated files.
//!
//! They are copied, by reflink where the file system can. A link would carry a write into the user's
//! copy, and lead back to the checkout. Each ecosystem's module says which folders are its
//! dependencies, which of their files name the checkout's path, and what its tools must be told.

mod cargo;
mod copy;
mod environment;
mod fingerprint;
mod go;
mod node;
mod python;
mod survey;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub(crate) use self::copy::Copier;
pub(crate) use self::environment::{Environment, relocation};
pub(crate) use self::fingerprint::{Fingerprint, changed_at};
pub(crate) use self::python::is_bytecode;
pub(crate) use self::survey::Survey;
use crate::folders::{name_of, raw_path};

/// The usual names of what a build or a test run writes, and can write again.
const BUILD_OUTPUTS: [&str; 9] =
    ["build", "dist", "target", "coverage", ".coverage", "htmlcov", ".next", ".tox", ".nox"];
const BUILD_OUTPUT_ENDINGS: [&str; 4] = [".egg-info", ".tsbuildinfo", ".o", ".pyc"];

/// A file or a folder that a worktree was given, and that is no part of any agent's work.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Provision {
    /// Where it is. It is absolute.
    #[serde(with = "raw_path")]
    pub path: PathBuf,
    /// What it is a copy of. It is empty for what `worktree.setup` made or changed.
    #[serde(with = "raw_path")]
    pub source: PathBuf,
    /// Whether it holds installed packages, of which no change is worth keeping.
    pub is_dependency: bool,
    /// How it was when the worktree was handed to an agent.
    pub fingerprint: Fingerprint,
}

impl Provision {
    pub fn is_from_setup(&self) -> bool {
        self.source.as_os_str().is_empty()
    }
}

/// Whether the ignored `folder` holds installed packages.
pub(crate) fn is_dependency(folder: &Path) -> bool {
    let is_of_other_ecosystem = folder.ends_with("vendor") || folder.ends_with("bower_components");
    python::is_environment(folder) || node::is_dependency(folder) || is_of_other_ecosystem
}

/// Whether `folder` is a cache that its tool keeps right by itself, and that may so stay warm.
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

pub(crate) fn is_build_output(path: &Path) -> bool {
    let name = name_of(path);
    BUILD_OUTPUTS.contains(&&*name) || BUILD_OUTPUT_ENDINGS.iter().any(|end| name.ends_with(end))
}
