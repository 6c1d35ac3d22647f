//! Getting a worktree ready for a task.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::time::Duration;

use posse_core::Place;

use super::{Checkout, blocking, copy_index, failed, path_of};
use crate::git::{self, Done, Git};

const LONGEST_SETUP: Duration = Duration::from_secs(30 * 60);

impl Checkout {
    pub(super) async fn snapshot(&self) -> Done<String> {
        let no_commit = || failed("the repository has no commit yet; make one first");
        let head = self.git().find("HEAD").await?.ok_or_else(no_commit)?;
        let between_merges = self.shared.merging.lock().await;
        let (tree, _) = self.users_files().await?;
        drop(between_merges);
        if self.git().find("HEAD^{tree}").await?.as_ref() == Some(&tree) {
            return Ok(head);
        }
        self.git().commit(&tree, &[&head], "Uncommitted changes, when the agent began").await
    }

    pub(super) async fn open(&self, snapshot: Option<&str>) -> Done<Place> {
        if !(self.ready.exists() && self.folder.exists())
            && let Err(error) = self.make(snapshot).await
        {
            let _ = self.put_away().await;
            return Err(error);
        }
        let mut place = Place::new(self.workspace_in_folder());
        place.also_writable = self.repository.shared_with(self.git_dir.clone());
        Ok(place)
    }

    fn workspace_in_folder(&self) -> std::path::PathBuf {
        self.folder.join(self.prefix()).components().collect()
    }

    async fn make(&self, snapshot: Option<&str>) -> Done<()> {
        // A kill may have left a part of it.
        self.remove_folder().await?;
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(self.folder.parent().unwrap_or(&self.folder))?;
        let git = self.git();
        let is_new = git.find(&self.branch).await?.is_none();
        if is_new {
            let start = match snapshot {
                Some(snapshot) => snapshot.to_owned(),
                None => self.snapshot().await?,
            };
            for name in [&self.base, &self.branch] {
                git.bytes(&["update-ref", name, &start]).await?;
            }
        }
        let folder = self.folder.to_string_lossy();
        let alone = self.shared.listing.lock().await;
        git.bytes(&["worktree", "add", "-q", "--no-checkout", &folder, self.branch_name()]).await?;
        drop(alone);
        let on_all_cores = ["-c", "checkout.workers=0", "read-tree", "--reset", "-u", &self.branch];
        self.git_in_folder().run(&on_all_cores).await?.checked("the checkout")?;
        let share_index = || copy_index(&self.index, &self.git_dir.join("index"));
        share_index()?;
        fs::create_dir_all(self.workspace_in_folder())?;

        self.copy_ignored().await?;
        let mut ignored = Vec::new();
        if let Some(setup) = self.shared.options.setup.clone() {
            let folder = self.workspace_in_folder();
            let running = tokio::time::timeout(
                LONGEST_SETUP,
                git::run(&*self.shared.processes, setup, &folder),
            );
            let ran = running.await.map_err(|_| failed("`worktree.setup` took over 30 minutes"))?;
            ran?.checked("`worktree.setup`")?;
            ignored = self.ignored().await?;
            // What it wrote is not the agent's work.
            if is_new {
                self.commit_files().await?;
                git.bytes(&["update-ref", &self.base, &self.branch]).await?;
                share_index()?;
            }
        }
        Ok(fs::write(&self.ready, ignored.join(&0))?)
    }

    async fn copy_ignored(&self) -> Done<()> {
        let patterns = self
            .shared
            .options
            .copy
            .iter()
            .map(|pattern| self.prefix().join(pattern).to_string_lossy().into_owned());
        let patterns: Vec<_> = patterns.collect();
        if patterns.is_empty() {
            return Ok(());
        }
        let mut list = vec!["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--"];
        list.extend(patterns.iter().map(String::as_str));
        let names = Git { index: Some(&self.index), ..self.git() }.names(&list).await?;
        let (top, folder) = (self.repository.top.clone(), self.folder.clone());
        let copy = move |name: &Vec<u8>| {
            let (from, to) = (top.join(path_of(name)), folder.join(path_of(name)));
            fs::create_dir_all(to.parent().unwrap_or(&folder))?;
            match fs::read_link(&from) {
                Ok(target) => symlink(target, to),
                Err(_) => fs::copy(from, to).map(drop),
            }
        };
        blocking(move || names.iter().try_for_each(copy))
            .await
            .map_err(|error| failed(format!("`worktree.copy` failed: {error}")))
    }
}
