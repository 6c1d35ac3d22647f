//! Snapshots: the user's files as a commit. The user's index and branch are never changed.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::{MergeLock, Project};
use crate::content::{Content, read_saved};
use crate::dependencies::{changed_at, is_generated_by_tools};
use crate::folders::{self, blocking, copy_index};
use crate::git::{Git, Scan, path_list, tree_of};
use crate::{Result, failed};

/// Tells one version of the user's index from another.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct IndexStamp {
    pub bytes: u64,
    changed_at: i64,
}

/// Some of the user's files as they were read at one moment, by their paths in the repository.
pub(crate) type SeenFiles = BTreeMap<PathBuf, Content>;

impl Project {
    /// The commit that the user has checked out.
    pub async fn head(&self) -> Result<String> {
        let head = self.git().rev_parse("HEAD").await?;
        head.ok_or_else(|| failed("the repository has no commit yet; make one first"))
    }

    /// Returns a commit of the user's files, on top of their `HEAD`.
    pub async fn snapshot(&self, lock: &MergeLock) -> Result<String> {
        self.snapshot_on(&self.head().await?, &SeenFiles::new(), lock).await
    }

    /// Returns a commit of the user's files on top of `parent`, or `parent` itself if it has the
    /// same files. The commit has the `seen` files exactly as they were read, even if they have
    /// changed since.
    pub async fn snapshot_on(
        &self,
        parent: &str,
        seen: &SeenFiles,
        _: &MergeLock,
    ) -> Result<String> {
        let index = self.run_folder.join("index");
        let git = Git { index: Some(&index), ..self.git() };
        // With the index of the last snapshot, git reads only the files that have changed since.
        let users_index = self.users_index_stamp();
        if self.indexed.lock().take() != Some(users_index) {
            folders::remove(&index.with_extension("lock"))?;
            folders::remove(&index)?;
            if users_index.bytes > 0 {
                copy_index(&self.repository.git_dir.join("index"), &index)?;
            }
            git.clear_assume_unchanged().await?;
        }
        let Scan { modified, added, .. } = self.scan_checkout(git).await?;
        let present = seen.iter().filter(|(_, content)| **content != Content::Missing);
        let present_paths = present.clone().map(|(path, _)| path);
        git.update_index(modified.iter().chain(&added).chain(present_paths)).await?;
        for (path, content) in present {
            self.index_as_seen(git, path, content).await?;
        }

        let tree = git.text(&["write-tree"]).await?;
        // A seen file is in the index even if git ignores it. It must not be in the next snapshot,
        // so such an index is not reused.
        *self.indexed.lock() = seen.is_empty().then_some(users_index);
        if git.rev_parse(&tree_of(parent)).await?.as_ref() == Some(&tree) {
            return Ok(parent.to_owned());
        }
        git.commit(&tree, &[parent], "Uncommitted changes in the workspace").await
    }

    /// Scans the user's files. Installed dependencies and posse's own files are left out, even if
    /// git does not ignore them.
    pub async fn scan_checkout(&self, git: Git<'_>) -> Result<Scan> {
        let top = &self.repository.top;
        let private = self.private_paths();
        let leaves_out = |path: &Path| {
            private.iter().any(|private| top.join(path).starts_with(private))
                || is_generated_by_tools(top, path)
        };
        git.scan(&leaves_out).await
    }

    /// Puts `content` into the index for `path`, if the file has changed since `content` was read.
    async fn index_as_seen(&self, git: Git<'_>, path: &Path, content: &Content) -> Result<()> {
        let file = self.repository.top.join(path);
        let is_executable =
            file.metadata().is_ok_and(|found| found.permissions().mode() & 0o100 != 0);
        if blocking(move || read_saved(&file)).await? == *content {
            return Ok(());
        }
        let filtered = format!("--path={}", path.display());
        let (mode, filters, bytes) = match content {
            Content::Missing => return Ok(()),
            Content::Link(target) => ("120000", "--no-filters", target),
            Content::File(bytes) => {
                (if is_executable { "100755" } else { "100644" }, &*filtered, bytes)
            }
        };
        let id = git.run_with_input(&["hash-object", "-w", filters, "--stdin"], bytes).await?;
        let entry =
            [mode.as_bytes(), b" ", id.trim_ascii_end(), b"\t", &path_list([path])].concat();
        git.run_with_input(&["update-index", "-z", "--index-info"], &entry).await.map(drop)
    }

    pub fn users_index_stamp(&self) -> IndexStamp {
        match self.repository.git_dir.join("index").metadata() {
            Ok(index) => IndexStamp { bytes: index.len(), changed_at: changed_at(&index) },
            Err(_) => IndexStamp::default(),
        }
    }
}
