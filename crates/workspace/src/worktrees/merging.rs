//! Applying an agent's changes to the user's files. Their index and branch are never touched.

use std::collections::HashSet;
use std::fs;

use posse_core::text::head;
use posse_core::{Action, Prepared, ToolError, WorkspaceError};
use tempfile::TempDir;

use super::{Checkout, failed, path_of};
use crate::git::{Done, Git, SUBMODULE_MODE};

const MAX_DIFF_BYTES: usize = 200_000;

type Names = Vec<Vec<u8>>;

/// The trees before and after, and the files in which they differ.
struct Plan {
    before: String,
    after: String,
    names: Names,
    /// Whether a crash cut it short.
    has_begun: bool,
}

impl Checkout {
    pub(super) async fn plan_merge(self) -> Done<Prepared> {
        let git = self.git();
        let (before, after, has_begun) = match git.find(&self.plan).await? {
            Some(plan) => (format!("{plan}^"), plan, true),
            None => match self.combine().await? {
                Some((before, after)) => (before, after, false),
                None => {
                    let report =
                        "There is nothing to merge: it changed no file, or is merged already.";
                    return Ok(Prepared::new(Action::Internal, move |_| async move {
                        Ok(report.into())
                    }));
                }
            },
        };
        let names = git.differing(&before, &after).await?;
        let outside = names.iter().find(|name| !path_of(name).starts_with(self.prefix()));
        if let Some(name) = outside.map(|name| path_of(name).display()) {
            return Err(failed(format!("nothing was merged, as {name} is outside the workspace")));
        }
        let paths = names.iter().map(|name| self.repository.top.join(path_of(name))).collect();
        let diff = git.text(&["diff-tree", "-r", "-p", "-M", &before, &after]).await?;
        let mut shown = head(&diff, MAX_DIFF_BYTES).to_owned();
        shown.extend((shown.len() < diff.len()).then_some("\n[The rest is not shown.]"));
        // One that has begun was approved then.
        let action =
            if has_begun { Action::Internal } else { Action::Merge { paths, diff: shown } };
        let plan = Plan { before, after, names, has_begun };
        Ok(Prepared::new(action, |_| async {
            // A stop must not leave it half done.
            let merged = tokio::spawn(async move { self.carry_out(plan).await }).await;
            match merged.map_err(ToolError::new)? {
                Ok(report) => Ok(report.into()),
                Err(WorkspaceError::Conflict(names)) => Err(ToolError::stale(format!(
                    "Not done: {} changed meanwhile. Call again.",
                    head(&names.join(", "), 400)
                ))),
                Err(error) => Err(ToolError::new(format!("Not done: {error}."))),
            }
        }))
    }

    /// The user's files as a commit, and as a tree with the agent's changes, if it has any.
    async fn combine(&self) -> Done<Option<(String, String)>> {
        // A kill or a stop may have come before its work was put on its branch.
        if self.folder.exists() {
            self.put_away().await?;
        }
        let git = self.git();
        let (base, tip) = (git.find(&self.base).await?, git.find(&self.branch).await?);
        let Some((base, tip)) = base.zip(tip).filter(|(base, tip)| base != tip) else {
            return Ok(None);
        };
        // Both sides get `base` as their parent, whatever became of the history since.
        let ours = git.commit(&self.users_files().await?.0, &[&base], "Before the merge").await?;
        let theirs = git.commit(&format!("{tip}^{{tree}}"), &[&base], "To be merged").await?;
        let ran = git
            .run(&[
                "merge-tree",
                "--write-tree",
                "-z",
                "--name-only",
                "--no-messages",
                &ours,
                &theirs,
            ])
            .await?;
        let listed = String::from_utf8_lossy(&ran.stdout).into_owned();
        let mut fields = listed.split_terminator('\0').map(String::from);
        let merged = fields.next().unwrap_or_default();
        if ran.code == Some(1) && !merged.is_empty() {
            return Err(WorkspaceError::Conflict(fields.collect()));
        }
        ran.checked("git merge-tree, which needs git 2.38 or later,")?;

        let changes = git.text(&["diff-tree", "-r", &ours, &merged]).await?;
        let mut changes = changes.lines().filter_map(|line| line.split_once('\t'));
        if let Some((_, name)) =
            changes.find(|(about, _)| about.split([':', ' ']).any(|mode| mode == SUBMODULE_MODE))
        {
            return Err(failed(format!(
                "nothing was merged, as {name} is a repository of its own"
            )));
        }
        // git would overwrite a file that it ignores, or one in a folder that a file replaces.
        let list = |kinds| ["diff-tree", "-r", "-z", "--name-only", kinds, &ours, &merged];
        let (added, removed) = (
            git.names(&list("--diff-filter=A")).await?,
            git.names(&list("--diff-filter=D")).await?,
        );
        let in_the_way: Vec<_> =
            added.iter().filter(|name| self.is_in_the_way(path_of(name), &removed)).collect();
        if !in_the_way.is_empty() {
            return Err(conflict(in_the_way));
        }
        Ok(Some((ours, merged)))
    }

    /// Whether a file that is not to be `removed` is at `new`, in it, or where a folder of it goes.
    fn is_in_the_way(&self, new: &std::path::Path, removed: &Names) -> bool {
        let top = &self.repository.top;
        let stays = |file: &std::path::Path| {
            top.join(file).symlink_metadata().is_ok_and(|found| !found.is_dir())
                && !removed.iter().any(|name| path_of(name) == file)
        };
        let inner = Some(top.join(new))
            .filter(|folder| !folder.is_symlink())
            .and_then(|folder| folder.read_dir().ok());
        new.ancestors().any(stays)
            || inner
                .into_iter()
                .flatten()
                .flatten()
                .any(|entry| self.is_in_the_way(&new.join(entry.file_name()), removed))
    }

    async fn carry_out(&self, Plan { before, after, names, has_begun }: Plan) -> Done<String> {
        let (_alone, git) = (self.shared.merging.lock().await, self.git());
        let (now, scratch) = self.users_files().await?;
        let to_write = self.differing_among(&now, &after, &names).await?;
        let mut changed = self.differing_among(&before, &now, &to_write).await?;
        // git removes a file, makes it anew, and then fills it.
        let has_content = |name: &Vec<u8>| {
            self.repository.top.join(path_of(name)).metadata().is_ok_and(|found| found.len() > 0)
        };
        changed.retain(|name| !has_begun || has_content(name));
        if !changed.is_empty() {
            git.bytes(&["update-ref", "-d", &self.plan]).await?;
            return Err(conflict(&changed));
        }
        if !has_begun {
            let plan = git.commit(&after, &[&before], "After the merge").await?;
            git.bytes(&["update-ref", &self.plan, &plan]).await?;
        }
        if let Err(error) = self.write(&after, &to_write, &scratch).await {
            let (now, scratch) = self.users_files().await?;
            self.write(&before, &self.differing_among(&now, &before, &names).await?, &scratch)
                .await?;
            git.bytes(&["update-ref", "-d", &self.plan]).await?;
            return Err(failed(format!("the merge was undone, as {error}")));
        }

        let tip = git.find(&self.branch).await?;
        match &tip {
            Some(tip) if self.folder.exists() => {
                drop(git.bytes(&["update-ref", &self.base, tip]).await?)
            }
            _ => self.remove_refs().await?,
        }
        git.bytes(&["update-ref", "-d", &self.plan]).await?;
        let changes = git.text(&["diff-tree", "-r", "--shortstat", &before, &after]).await?;
        let was =
            tip.map(|tip| format!(" Its branch was at {}.", head(&tip, 12))).unwrap_or_default();
        Ok(match changes.trim() {
            "" => format!("The workspace had all of its changes already.{was}"),
            changes => format!("Merged, as uncommitted changes: {changes}.{was}"),
        })
    }

    async fn differing_among(&self, from: &str, to: &str, names: &Names) -> Done<Names> {
        let names: HashSet<_> = names.iter().collect();
        let mut differing = self.git().differing(from, to).await?;
        differing.retain(|name| names.contains(name));
        Ok(differing)
    }

    /// Makes the user's files of these `names` as they are in `tree`.
    async fn write(&self, tree: &str, names: &Names, scratch: &TempDir) -> Done<()> {
        if names.is_empty() {
            return Ok(());
        }
        let (list, index) = (scratch.path().join("names"), scratch.path().join("index"));
        let literal = names.iter().flat_map(|name| [b":(literal)", &name[..], b"\0"].concat());
        fs::write(&list, literal.collect::<Vec<_>>())?;
        let list = format!("--pathspec-from-file={}", list.display());
        let restore = [
            "restore",
            "--worktree",
            "--ignore-skip-worktree-bits",
            "--source",
            tree,
            &list,
            "--pathspec-file-nul",
        ];
        Git { index: Some(&index), ..self.git() }.bytes(&restore).await.map(drop)
    }
}

fn conflict<'a>(names: impl IntoIterator<Item = &'a Vec<u8>>) -> WorkspaceError {
    WorkspaceError::Conflict(
        names.into_iter().map(|name| String::from_utf8_lossy(name).into_owned()).collect(),
    )
}
