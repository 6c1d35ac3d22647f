//! The user's files as a commit. Their index and their branch are never touched.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::{MergeLock, Project};
use crate::apply::Content;
use crate::dependencies::is_generated_by_tools;
use crate::folders::copy_index;
use crate::git::{Git, Scan, path_of, tree_of};
use crate::{Result, failed};

/// Some of the user's files as they were read at one moment, by their paths in the repository.
pub(crate) type Seen = BTreeMap<PathBuf, Content>;

impl Project {
    /// The commit that the user has checked out.
    pub async fn head(&self) -> Result<String> {
        let head = self.git().find("HEAD").await?;
        head.ok_or_else(|| failed("the repository has no commit yet; make one first"))
    }

    /// The user's files on top of their `HEAD`.
    pub async fn snapshot(&self, lock: &MergeLock) -> Result<String> {
        self.snapshot_on(&self.head().await?, &Seen::new(), lock).await
    }

    /// The user's files on top of `parent`, or `parent` itself if they are the same. The commit has
    /// the `seen` files exactly as they were seen, whatever has become of them.
    pub async fn snapshot_on(&self, parent: &str, seen: &Seen, _: &MergeLock) -> Result<String> {
        let scratch = tempfile::tempdir_in(&self.run_folder)?;
        let index = scratch.path().join("index");
        let users_index = self.repository.git_dir.join("index");
        if users_index.exists() {
            copy_index(&users_index, &index)?;
        }
        let git = Git { index: Some(&index), ..self.git() };
        git.stop_overlooking().await?;
        let Scan { modified, added, .. } = self.scan_checkout(git).await?;
        git.update_index(modified.iter().chain(&added)).await?;

        let copies = scratch.path().join("seen");
        let copied = self.write_copies(seen, &copies)?;
        Git { files: &copies, ..git }.update_index(copied.into_iter()).await?;

        let tree = git.text(&["write-tree"]).await?;
        if git.find(&tree_of(parent)).await?.as_ref() == Some(&tree) {
            return Ok(parent.to_owned());
        }
        git.commit(&tree, &[parent], "Uncommitted changes in the workspace").await
    }

    /// Scans the user's files. Installed dependencies are no part of them, even if git does not
    /// ignore them. Nor are posse's own files.
    pub async fn scan_checkout(&self, git: Git<'_>) -> Result<Scan> {
        let top = &self.repository.top;
        let private = self.private_paths();
        let leaves_out = |path: &Path| {
            private.iter().any(|it| top.join(path).starts_with(it))
                || is_generated_by_tools(top, path)
        };
        git.scan(&leaves_out).await
    }

    /// Writes the `seen` files that exist into `folder`, and gives their paths.
    fn write_copies<'a>(&self, seen: &'a Seen, folder: &Path) -> Result<Vec<&'a PathBuf>> {
        let mut copied = Vec::new();
        for (path, content) in seen {
            let copy = folder.join(path);
            let make_parent = || fs::create_dir_all(copy.parent().unwrap_or(folder));
            match content {
                Content::Missing => continue,
                Content::Link(target) => {
                    make_parent().and_then(|()| symlink(path_of(target), &copy))?
                }
                Content::File(bytes) => {
                    make_parent().and_then(|()| fs::write(&copy, bytes))?;
                    let original = self.repository.top.join(path).metadata();
                    let mode = original.map_or(0, |found| found.permissions().mode());
                    fs::set_permissions(&copy, Permissions::from_mode(0o600 | (mode & 0o100)))?;
                }
            }
            copied.push(path);
        }
        Ok(copied)
    }
}
