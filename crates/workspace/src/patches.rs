//! An agent's work as a patch to review, and taking merged work back out of the user's files.

use std::path::Path;
use std::sync::Arc;

use posse_core::WorkspaceError;
use posse_core::stored::{Commits, FileChange, Patch};
use posse_core::text::head;

use crate::apply::{Applied, apply};
use crate::folders;
use crate::git::{Git, Merged, tree_of};
use crate::project::{MergePlan, Project};
use crate::work::Work;
use crate::{Result, failed, uninterrupted};

/// The journal keeps this much of a patch's text. git has the rest.
const MAX_PATCH_BYTES: usize = 256 << 10;
/// How often a revert is planned again because the user saved one of its files at that moment.
const MAX_PLANS: usize = 20;

impl Project {
    /// Describes what `work` changes.
    pub(crate) async fn patch_of(&self, work: &Work) -> Result<Patch> {
        let arguments = ["diff-tree", "-r", "-M", "-z", "--numstat", "-p", &work.base, &work.tip];
        let output = self.git().bytes(&[&arguments[..], &["--"]].concat()).await?;
        let (mut files, diff) = split_counts(&output);
        // Items and edits have paths from the workspace, and git's are from the top of the checkout.
        for file in &mut files {
            if let Ok(inside) = Path::new(&file.path).strip_prefix(self.prefix()) {
                file.path = inside.to_string_lossy().into_owned();
            }
        }
        let text = String::from_utf8_lossy(&diff[..diff.len().min(MAX_PATCH_BYTES)]);
        Ok(Patch {
            is_whole: text.as_bytes() == diff && files.iter().all(|file| file.added.is_some()),
            text: text.into_owned(),
            files,
            commits: Some(Commits { base: work.base.clone(), tip: work.tip.clone() }),
        })
    }

    /// The exact patch between `commits`, binary files included.
    pub(crate) async fn whole_patch(&self, Commits { base, tip }: &Commits) -> Result<Vec<u8>> {
        self.git().bytes(&["diff-tree", "-r", "-M", "--binary", base, tip, "--"]).await
    }

    /// Takes all of `patches` out of the user's files, or none. Returns what that changed, or `None`
    /// if the files have none of the patches.
    pub(crate) async fn revert(self: Arc<Self>, patches: &[Arc<Patch>]) -> Result<Option<Patch>> {
        for _ in 0..MAX_PLANS {
            let lock = self.lock().await?;
            let now = self.snapshot(&lock).await?;
            let mut without = now.clone();
            for patch in patches.iter().rev() {
                let tree = self.tree_without(patch, &without).await?;
                without = self.git().commit(&tree, &[&without], "Revert").await?;
            }
            let work = Work::between(&now, &without);
            let merge = match self.plan_merge_into_files(&work, &now, &lock).await? {
                MergePlan::Conflicted(_) => continue,
                MergePlan::Clean(merge) if merge.diff.is_empty() => return Ok(None),
                MergePlan::Clean(merge) => merge,
            };
            let undoing = self.patch_of(&work).await?;
            let project = self.clone();
            let writing = async move { apply(&project, &merge, Vec::new(), &lock).await };
            if uninterrupted(writing).await? == Applied::Whole {
                return Ok(Some(undoing));
            }
        }
        Err(failed("its files kept changing"))
    }

    /// The tree of `commit` with `patch` taken out.
    async fn tree_without(&self, patch: &Patch, commit: &str) -> Result<String> {
        let git = self.git();
        let Some(Commits { base, tip }) = self.commits_if_kept(patch).await? else {
            return self.tree_without_text(patch, commit).await;
        };
        let undoing = git.commit(&tree_of(base), &[tip], "Undo").await?;
        match git.merge(&Work::between(tip, &undoing), commit).await? {
            Merged::Clean(tree) => Ok(tree),
            Merged::Conflicted(conflict) => Err(WorkspaceError::Conflict(conflict.files)),
        }
    }

    async fn commits_if_kept<'a>(&self, patch: &'a Patch) -> Result<Option<&'a Commits>> {
        let Some(commits) = &patch.commits else { return Ok(None) };
        let listing = ["diff-tree", "-r", "--shortstat", &commits.base, &commits.tip, "--"];
        Ok((self.git().run(&listing).await?.code == Some(0)).then_some(commits))
    }

    /// git removes commits that no ref leads to, usually after two weeks. Then only the text is left.
    async fn tree_without_text(&self, patch: &Patch, commit: &str) -> Result<String> {
        if !patch.is_whole {
            return Err(failed(
                "git no longer has its commits, and only a part of its patch is stored",
            ));
        }
        self.tree_after(commit, &["--reverse"], [patch.text.as_bytes()]).await
    }

    /// Joins `texts`, which are patches that follow one another from the commit `base`, into one.
    pub(crate) async fn net_patch(&self, base: &str, texts: &[Vec<u8>]) -> Result<Vec<u8>> {
        let tip = self.tree_after(base, &[], texts.iter().map(Vec::as_slice)).await?;
        self.whole_patch(&Commits { base: base.to_owned(), tip }).await
    }

    /// The tree of `commit` after `git apply` with `options` has had each of `texts`.
    async fn tree_after<'a>(
        &self,
        commit: &str,
        options: &[&str],
        texts: impl IntoIterator<Item = &'a [u8]>,
    ) -> Result<String> {
        let index = self.run_folder.join("patch-index");
        folders::remove(&index)?;
        let git = Git { index: Some(&index), ..self.git() };
        git.bytes(&["read-tree", commit]).await?;
        let arguments = [&["apply", "--cached", "--whitespace=nowarn"], options].concat();
        for text in texts {
            if let Err(error) = git.run_with_input(&arguments, text).await {
                let cause = error.to_string();
                return Err(failed(format!("its patch no longer fits: {}", head(&cause, 2000))));
            }
        }
        git.text(&["write-tree"]).await
    }
}

/// Splits the output of `diff-tree -z --numstat -p` into the files and the diff.
pub fn split_counts(mut output: &[u8]) -> (Vec<FileChange>, &[u8]) {
    let mut next_field = || {
        let end = output.iter().position(|byte| *byte == 0)?;
        let field = String::from_utf8_lossy(&output[..end]).into_owned();
        output = &output[end + 1..];
        Some(field)
    };
    let mut files = Vec::new();
    // An empty field ends the counts.
    while let Some(field) = next_field().filter(|field| !field.is_empty()) {
        let mut parts = field.splitn(3, '\t');
        let added = parts.next().and_then(|count| count.parse().ok());
        let removed = parts.next().and_then(|count| count.parse().ok());
        let mut path = parts.next().unwrap_or_default().to_owned();
        // The old and the new path of a renamed file follow as fields of their own.
        if path.is_empty() {
            next_field();
            path = next_field().unwrap_or_default();
        }
        files.push(FileChange { path, added, removed });
    }
    (files, output)
}
