//! Keeping an agent's work after a task, and removing what then holds nothing.

use std::fs;
use std::path::Path;
use std::time::SystemTime;

use posse_core::text::{head, one_line};

use super::{Checkout, copy_index, path_of};
use crate::git::Done;

/// Ignored folders that tools fill, and can fill again. Others say so with a `CACHEDIR.TAG`.
const CACHES: [&str; 2] = ["__pycache__", "node_modules"];

impl Checkout {
    pub(super) async fn put_away(&self) -> Done<String> {
        let mut leftovers = Vec::new();
        if self.ready.exists() && self.folder.exists() {
            let nested = self.commit_files().await?;
            leftovers = self.leftovers(nested).await?;
        }
        if leftovers.is_empty() {
            self.remove_folder().await?;
        } else {
            // The branch has moved, and the agent's index has not.
            copy_index(&self.index, &self.git_dir.join("index"))?;
        }

        let git = self.git();
        let (base, tip) = (git.find(&self.base).await?, git.find(&self.branch).await?);
        let mut report = match base.zip(tip).filter(|(base, tip)| base != tip) {
            Some((base, tip)) => {
                let changes = git
                    .text(&[
                        "diff-tree",
                        "-r",
                        "-M",
                        "--stat=100,60,20",
                        "--stat-graph-width=10",
                        &base,
                        &tip,
                    ])
                    .await?;
                format!(
                    "Its changes are on the branch {}, not yet merged:\n{}",
                    self.branch_name(),
                    head(&changes, 4000)
                )
            }
            None if leftovers.is_empty() => {
                self.remove_refs().await?;
                "It changed no file, so there is nothing to merge.".to_owned()
            }
            None => "There is nothing to merge.".to_owned(),
        };
        if !leftovers.is_empty() {
            let (folder, names) = (self.folder.display(), one_line(&leftovers.join(", "), 400));
            report +=
                &format!("\nIts worktree stays at {folder}, for what git does not keep: {names}");
        }
        Ok(report)
    }

    /// Puts the folder's files on the branch, with the agent's own commits wherever it made them.
    /// Gives the repositories inside it.
    pub(super) async fn commit_files(&self) -> Done<Vec<String>> {
        let git = self.git_in_folder();
        let name = self.git_dir.file_name().unwrap_or_default().to_string_lossy();
        let tip = git.find(&self.branch).await?;
        let own = git.find(&format!("worktrees/{name}/HEAD")).await.unwrap_or_default();
        let head = own.or(tip.clone()).unwrap_or(self.base.clone());
        // If it has left its first commit behind, the lack of that is no change of its making.
        if git.find(&self.base).await?.as_ref() != Some(&head) {
            let fork = git.text(&["merge-base", &self.base, &head]).await?;
            git.bytes(&["update-ref", &self.base, &fork]).await?;
        }
        let mut parents = vec![&*head];
        if let Some(tip) = tip.as_deref().filter(|tip| *tip != head)
            && git.run(&["merge-base", "--is-ancestor", tip, &head]).await?.code != Some(0)
        {
            parents.push(tip);
        }
        // A kill may have left the lock, and only this function takes it now.
        let _ = fs::remove_file(self.index.with_extension("index.lock"));
        git.bytes(&["read-tree", "--reset", &head]).await?;
        let (tree, nested) = git.write_tree(None).await?;
        let is_committed = parents.len() == 1
            && git.find(&format!("{head}^{{tree}}")).await?.as_ref() == Some(&tree);
        let last = if is_committed {
            head.clone()
        } else {
            git.commit(&tree, &parents, &format!("Work of {name}")).await?
        };
        if Some(&last) != tip.as_ref() {
            git.bytes(&["update-ref", &self.branch, &last]).await?;
        }
        Ok(nested)
    }

    /// The ignored files, with a folder that holds only such as one name.
    pub(super) async fn ignored(&self) -> Done<Vec<Vec<u8>>> {
        let list = [
            "ls-files",
            "-z",
            "--others",
            "--ignored",
            "--exclude-standard",
            "--directory",
            "--no-empty-directory",
        ];
        self.git_in_folder().names(&list).await
    }

    /// What is in the folder and nowhere else: new ignored files, and repositories of its own.
    async fn leftovers(&self, mut nested: Vec<String>) -> Done<Vec<String>> {
        let (from_setup, began) = (fs::read(&self.ready)?, self.ready.metadata()?.modified()?);
        let mut names = self.ignored().await?;
        names.retain(|name| {
            let (here, theirs) =
                (self.folder.join(path_of(name)), self.repository.top.join(path_of(name)));
            let is_from_setup = from_setup.split(|byte| *byte == 0).any(|known| known == name);
            let mut folders = here.ancestors().take_while(|folder| *folder != self.folder);
            !(folders.any(is_cache)
                || (is_from_setup && is_untouched(&here, began))
                || is_copy(&here, &theirs))
        });
        nested.retain(|name| {
            self.folder.join(name).read_dir().is_ok_and(|mut all| all.next().is_some())
        });
        Ok(names
            .iter()
            .map(|name| String::from_utf8_lossy(name).into_owned())
            .chain(nested)
            .collect())
    }
}

fn is_cache(folder: &Path) -> bool {
    CACHES.iter().any(|cache| folder.ends_with(cache)) || folder.join("CACHEDIR.TAG").exists()
}

fn is_untouched(path: &Path, since: SystemTime) -> bool {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => {
            is_cache(path)
                || path.read_dir().is_ok_and(|mut all| {
                    all.all(|entry| entry.is_ok_and(|entry| is_untouched(&entry.path(), since)))
                })
        }
        found => found.and_then(|found| found.modified()).is_ok_and(|time| time <= since),
    }
}

/// Whether all that is at `here` is at `theirs` too.
fn is_copy(here: &Path, theirs: &Path) -> bool {
    let length =
        |path: &Path| path.metadata().ok().filter(|found| found.is_file()).map(|found| found.len());
    match here.read_dir() {
        _ if here.is_symlink() => here.read_link().ok() == theirs.read_link().ok(),
        Ok(mut entries) => entries.all(|entry| {
            entry.is_ok_and(|entry| is_copy(&entry.path(), &theirs.join(entry.file_name())))
        }),
        Err(_) => {
            length(here).is_some_and(|own| Some(own) == length(theirs))
                && fs::read(here).is_ok_and(|own| Some(own) == fs::read(theirs).ok())
        }
    }
}
