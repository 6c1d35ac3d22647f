//! Working out what a merge would do to the user's files. Nothing here changes the files.

use std::path::PathBuf;
use std::time::Duration;

use posse_core::Action;

use super::snapshot::SeenFiles;
use super::{MergeLock, Project};
use crate::content::{Content, read_saved};
use crate::folders::blocking;
use crate::git::{Change, Conflict, Diff, Merged};
use crate::work::Work;
use crate::{Result, failed};

/// Some editors save a file by moving it away and writing a new one. The file is missing for less
/// than this time.
const SAVE_TIME: Duration = Duration::from_millis(100);

pub(crate) enum MergePlan {
    Clean(Merge),
    Conflicted(Conflict),
}

/// A merge that has no conflict.
pub(crate) struct Merge {
    /// The commit that the work is merged into.
    pub onto: String,
    /// The merged tree.
    pub tree: String,
    /// The changes from `onto` to `tree`.
    pub diff: Diff,
    /// The user's files at the changed paths, as they were read for this plan. `onto` has the same
    /// content at those paths. This is empty if the merge does not go into the user's files.
    pub seen: SeenFiles,
}

impl Project {
    /// Plans to merge `work` into the commit `onto`.
    pub async fn plan_merge(&self, work: &Work, onto: &str) -> Result<MergePlan> {
        let git = self.git();
        Ok(match git.merge(work, onto).await? {
            Merged::Conflicted(conflict) => MergePlan::Conflicted(conflict),
            Merged::Clean(tree) => {
                let diff = git.diff(onto, &tree).await?;
                self.check_mergeable(&diff.changes)?;
                MergePlan::Clean(Merge {
                    onto: onto.to_owned(),
                    tree,
                    diff,
                    seen: SeenFiles::new(),
                })
            }
        })
    }

    /// Plans to merge `work` into the user's files, which probably match the commit `likely`.
    ///
    /// A snapshot of all files is slow, so this first merges into `likely` and reads only the files
    /// that the merge changes. If one of them differs from `likely`, it takes a snapshot and merges
    /// again.
    pub async fn plan_merge_into_files(
        &self,
        work: &Work,
        likely: &str,
        lock: &MergeLock,
    ) -> Result<MergePlan> {
        let mut onto = likely.to_owned();
        let mut seen = SeenFiles::new();
        // A later round may change other files, because a merge follows files that the user has
        // moved.
        loop {
            let merge = match self.plan_merge(work, &onto).await? {
                MergePlan::Clean(merge) => merge,
                conflicted => return Ok(conflicted),
            };
            let mut unseen = merge.diff.changes.clone();
            unseen.retain(|change| !seen.contains_key(&change.path));
            seen.extend(self.read_files(unseen.clone()).await?);
            if unseen.iter().all(|change| seen[&change.path].is(change.before.as_ref())) {
                return Ok(MergePlan::Clean(Merge { seen, ..merge }));
            }
            onto = self.snapshot_on(likely, &seen, lock).await?;
        }
    }

    /// Reads the user's files at the paths of `changes`.
    pub async fn read_files(&self, changes: Vec<Change>) -> Result<SeenFiles> {
        let top = self.repository.top.clone();
        let read = move || {
            let mut seen = SeenFiles::new();
            let mut has_waited = false;
            for Change { path, before, .. } in changes {
                let mut content = read_saved(&top.join(&path))?;
                if content == Content::Missing && before.is_some() && !has_waited {
                    has_waited = true;
                    std::thread::sleep(SAVE_TIME);
                    content = read_saved(&top.join(&path))?;
                }
                seen.insert(path, content);
            }
            Ok(seen)
        };
        Ok(blocking(read).await?)
    }

    /// Fails if one of `changes` is outside the workspace, or changes a submodule.
    pub fn check_mergeable(&self, changes: &[Change]) -> Result<()> {
        for Change { path, before, after } in changes {
            let cause = if !path.starts_with(self.prefix()) {
                "is outside the workspace"
            } else if before.iter().chain(after).any(|blob| blob.is_submodule()) {
                "is a repository of its own"
            } else {
                continue;
            };
            return Err(failed(format!("nothing was merged, as {} {cause}", path.display())));
        }
        Ok(())
    }

    /// Describes `merge` as an action for the gate and the hooks. `patch` is its diff as text.
    pub fn action_of(&self, merge: &Merge, patch: String) -> Action {
        let paths: Vec<PathBuf> =
            merge.diff.paths().map(|path| self.repository.top.join(path)).collect();
        Action::Merge { paths, diff: patch }
    }
}
