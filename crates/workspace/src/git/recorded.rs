//! Reads git's output with no session, so that a fuzzer can compare that with what git was given.

use std::path::{Path, PathBuf};

use posse_core::Processes;

use super::{Author, Git, Merged};
use crate::Result;
use crate::work::Work;

/// What posse reads from git about a repository and one piece of work in it.
#[derive(Debug)]
pub struct RecordedWork {
    /// The files that the work changes.
    pub changed: Result<Vec<PathBuf>>,
    /// The work's diff, as the gate and the hooks get it.
    pub diff: Result<String>,
    /// The files in which the work conflicts, and the diff that shows their markers.
    pub conflict: Result<(Vec<String>, String)>,
    /// The files that git would add.
    pub added: Result<Vec<PathBuf>>,
    /// The names of the refs.
    pub refs: Result<Vec<String>>,
}

/// Reads the repository at `top`, where the work from `base` to `tip` is to be merged with `onto`.
pub async fn read_recorded_work(
    processes: &dyn Processes,
    top: &Path,
    [base, tip, onto]: [&str; 3],
) -> RecordedWork {
    let git_dir = &top.join(".git");
    let index = git_dir.join("recorded-index");
    let git = Git {
        processes,
        scratch: git_dir,
        git_dir,
        files: top,
        index: Some(&index),
        author: Author::Posse,
    };
    let changed = git.diff(base, tip).await.map(|diff| diff.paths().cloned().collect());
    let refs = git.refs(&[]).await.map(|refs| refs.into_iter().map(|found| found.name).collect());
    RecordedWork {
        changed,
        diff: git.patch(base, tip).await,
        conflict: conflict_of(git, &Work::between(base, tip), onto).await,
        added: added_files(git).await,
        refs,
    }
}

async fn conflict_of(git: Git<'_>, work: &Work, onto: &str) -> Result<(Vec<String>, String)> {
    let Merged::Conflicted(conflict) = git.merge(work, onto).await? else {
        return Ok(Default::default());
    };
    let hunks = git.hunks(&conflict).await?;
    Ok((conflict.files, hunks))
}

async fn added_files(git: Git<'_>) -> Result<Vec<PathBuf>> {
    git.clear_assume_unchanged().await?;
    git.filled_submodules().await?;
    Ok(git.scan(&|_| false).await?.added.into_iter().collect())
}
