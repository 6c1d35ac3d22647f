//! Getting a worktree that one item has used ready for the next.

use std::path::PathBuf;

use super::Worktree;
use crate::Result;
use crate::dependencies::{self, is_cache};
use crate::folders::{self, blocking, write_record};
use crate::work::Work;

impl Worktree {
    /// Whether all that has changed can be put back. What `worktree.setup` made cannot, because
    /// only running the setup again could restore it.
    pub fn can_be_reset(&self) -> bool {
        let mut stale =
            self.stale_provisions().into_iter().map(|at| &self.inventory.provisions[at]);
        // A submodule that was filled has also left its traces in git's folder.
        let has_submodule = |path: &PathBuf| path.join(".git").exists() && !self.is_untouched(path);
        self.indexed.is_some()
            && !stale.any(|provision| provision.is_from_setup())
            && !self.untracked.others.iter().any(has_submodule)
    }

    /// Makes the worktree hold `work` for the agent `name`. Of what the last agent left, only
    /// caches stay. The files must not have changed since the last capture.
    pub async fn reset(&mut self, name: Option<&str>, work: &Work) -> Result<()> {
        let stale = self.stale_provisions();
        let mut unwanted = self.untracked.others.clone();
        unwanted.retain(|path| !self.is_in_cache(path) && !self.is_untouched(path));
        let provisions: Vec<_> =
            stale.iter().map(|at| self.inventory.provisions[*at].clone()).collect();
        let outside =
            provisions.iter().filter(|provision| !provision.path.starts_with(&self.paths.folder));
        unwanted.extend(outside.map(|provision| provision.path.clone()));
        if !unwanted.is_empty() {
            blocking(move || unwanted.iter().try_for_each(|path| folders::remove(path))).await?;
        }
        self.switch_to(&work.tip).await?;

        if !stale.is_empty() {
            let folder = &self.paths.folder;
            let private = self.paths.private();
            let relocation = dependencies::relocation(
                &self.project,
                &self.stored_copy_plan()?,
                folder,
                &private,
            );
            let restored = self.copy(provisions, relocation).await?;
            for (at, provision) in stale.into_iter().zip(restored) {
                self.inventory.provisions[at] = provision;
            }
            write_record(&self.paths.inventory(), &self.inventory)?;
        }
        self.untracked = Default::default();
        self.hand_over(name, work).await
    }

    /// The inventory's indices of the provisions that must be copied again: those that have
    /// changed, and those inside a folder that a reset removes.
    fn stale_provisions(&self) -> Vec<usize> {
        let provisions = self.inventory.provisions.iter().zip(&self.untracked.changed).enumerate();
        let stale = provisions.filter(|(_, (provision, has_changed))| {
            let goes_with =
                |other: &PathBuf| provision.path.starts_with(other) && !self.is_untouched(other);
            **has_changed || self.untracked.others.iter().any(goes_with)
        });
        stale.map(|(at, _)| at).collect()
    }

    /// Whether all that is at `path` is as it was provided.
    pub(super) fn is_untouched(&self, path: &std::path::Path) -> bool {
        let provisions = self.inventory.provisions.iter().zip(&self.untracked.changed);
        let mut unchanged = provisions
            .filter(|(_, has_changed)| !**has_changed)
            .map(|(provision, _)| &provision.path);
        if unchanged.clone().any(|provided| path.starts_with(provided)) {
            return true;
        }
        // `worktree.copy` names single files, and git lists only the folder that they are in.
        unchanged.any(|provided| provided.starts_with(path))
            && folders::entries(path).iter().all(|inner| self.is_untouched(inner))
    }

    pub(super) fn is_in_cache(&self, path: &std::path::Path) -> bool {
        path.ancestors().take_while(|folder| *folder != self.paths.folder).any(is_cache)
    }
}
