//! Working out what a merge would make of the user's files. Nothing here changes them.

use std::path::PathBuf;
use std::time::Duration;

use posse_core::Action;

use super::snapshot::Seen;
use super::{MergeLock, Project};
use crate::Result;
use crate::apply::{Content, read_saved};
use crate::folders::blocking;
use crate::git::{Change, Conflict, Diff, Merged};
use crate::work::Work;

/// Some editors save a file by moving it away and writing a new one, which takes less than this.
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
    /// The user's files at those paths, which `onto` has too. It is empty if they are not involved.
    pub seen: Seen,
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
                MergePlan::Clean(Merge { onto: onto.to_owned(), tree, diff, seen: Seen::new() })
            }
        })
    }

    /// Plans to merge `work` into the user's files, which are probably as in the commit `likely`.
    /// Only the files that the merge changes are read, unless one of those is not.
    pub async fn plan_merge_into_files(
        &self,
        work: &Work,
        likely: &str,
        lock: &MergeLock,
    ) -> Result<MergePlan> {
        let mut onto = likely.to_owned();
        let mut seen = Seen::new();
        // A second round may bring in more files, as a merge follows those that the user has moved.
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

    pub async fn read_files(&self, changes: Vec<Change>) -> Result<Seen> {
        let top = self.repository.top.clone();
        let read = move || {
            let mut seen = Seen::new();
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

    /// `merge` as the gate and the hooks see it, with `patch` for those who read it.
    pub fn action_of(&self, merge: &Merge, patch: String) -> Action {
        let paths: Vec<PathBuf> =
            merge.diff.paths().map(|path| self.repository.top.join(path)).collect();
        Action::Merge { paths, diff: patch }
    }
}
