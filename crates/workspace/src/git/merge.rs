//! Three-way merges that need no working tree, and the conflicts that they find.

use std::collections::BTreeMap;

use posse_core::text::{head, one_line};

use super::quoting::{name_in_header, unquoted_name};
use super::{Git, tree_of};
use crate::Result;
use crate::work::Work;

const MAX_HUNK_BYTES: usize = 6000;
const MAX_FILES_SHOWN: usize = 50;
const MAX_MESSAGE_CHARS: usize = 2000;

/// The result of a three-way merge.
pub(crate) enum Merged {
    /// The merged tree.
    Clean(String),
    Conflicted(Conflict),
}

pub(crate) struct Conflict {
    /// The commit that the work was merged with.
    pub onto: String,
    /// The merged tree, with git's markers in it.
    pub tree: String,
    /// The files with conflicts.
    pub files: Vec<String>,
    /// What git says of the conflicts that have no markers, such as those of a deleted file.
    pub messages: String,
}

impl Git<'_> {
    /// Merges `work` into the commit `onto`.
    pub async fn merge(self, work: &Work, onto: &str) -> Result<Merged> {
        if work.base == onto {
            return Ok(Merged::Clean(tree_of(&work.tip)));
        }
        // Before 2.40, git cannot be told the merge base, and finds it among the parents. So the
        // files of `onto` are committed again, with the work's base as their parent.
        let ours = self.commit(&tree_of(onto), &[&work.base], "Before the merge").await?;
        let merge = ["merge-tree", "--write-tree", "--name-only", &ours, &work.tip];
        let output = self.run(&merge).await?;
        let text = String::from_utf8_lossy(&output.stdout).into_owned();
        let mut lines = text.lines();
        let tree = lines.next().unwrap_or_default().to_owned();
        if output.code != Some(1) || tree.is_empty() {
            output.checked("git merge-tree")?;
            return Ok(Merged::Clean(tree));
        }
        let files = lines.by_ref().take_while(|line| !line.is_empty()).map(unquoted_name).collect();
        let has_markers = ["Auto-merging", "CONFLICT (content)", "CONFLICT (add/add)"];
        let messages = lines.filter(|line| !has_markers.iter().any(|kind| line.starts_with(kind)));
        let messages = messages.collect::<Vec<_>>().join(" ");
        let messages = messages.replace(&ours, "the new base").replace(&work.tip, "your work");
        let messages = one_line(&messages, MAX_MESSAGE_CHARS);
        Ok(Merged::Conflicted(Conflict { onto: onto.to_owned(), tree, files, messages }))
    }

    /// Shows where `conflict` has markers, as a diff from the commit that the work was merged with.
    pub async fn hunks(self, conflict: &Conflict) -> Result<String> {
        let files = conflict.files.iter().take(MAX_FILES_SHOWN);
        let files: Vec<_> = files.map(|file| format!(":(literal){file}")).collect();
        let mut arguments = vec!["diff-tree", "-r", "-p", &conflict.onto, &conflict.tree, "--"];
        arguments.extend(files.iter().map(String::as_str));
        let patch = self.text(&arguments).await?;
        let cut = if patch.len() > MAX_HUNK_BYTES { "\n[The rest is not shown.]" } else { "" };
        Ok(format!("{}\n{}{cut}", conflict.messages, head(&patch, MAX_HUNK_BYTES)).trim().into())
    }

    /// Records `conflict`, which `work` met, as a commit for [`Work::conflict`].
    pub async fn record_conflict(self, conflict: &Conflict, work: &Work) -> Result<String> {
        let parents = [&*conflict.onto, &work.tip, &work.base];
        let files = head(&conflict.files.join("\n"), MAX_HUNK_BYTES).to_owned();
        self.commit(&conflict.tree, &parents, &files).await
    }

    /// Returns the work as it was before it met `conflict`, a commit from [`Git::record_conflict`].
    pub async fn work_before(self, conflict: &str) -> Result<Work> {
        Ok(Work {
            tip: self.text(&["rev-parse", &format!("{conflict}^2")]).await?,
            base: self.text(&["rev-parse", &format!("{conflict}^3")]).await?,
            conflict: None,
        })
    }

    /// The files in which `work` has not resolved its conflict, if it had one.
    pub async fn unresolved(self, work: &Work) -> Result<Vec<String>> {
        let Some(conflict) = &work.conflict else { return Ok(Vec::new()) };
        // Some conflicts have no markers. If the agent has changed nothing at all, every conflict
        // counts as unresolved.
        if self.changes(conflict, &work.tip).await?.is_empty() {
            let message = ["rev-list", "-1", "--no-commit-header", "--format=%B", conflict];
            return Ok(self.text(&message).await?.lines().map(str::to_owned).collect());
        }
        // A line that only looks like a marker, such as a heading's underline, does not count if
        // the work added it before the conflict.
        let harmless = self.added_markers(&self.work_before(conflict).await?).await?;
        let mut found = self.added_markers(work).await?;
        found.retain(|file, count| *count > harmless.get(file).copied().unwrap_or(0));
        Ok(found.into_keys().collect())
    }

    /// How many lines that look like markers `work` adds to each file.
    async fn added_markers(self, work: &Work) -> Result<BTreeMap<String, usize>> {
        let diff = ["diff-tree", "-r", "-U0", "--text", "--no-prefix", "--output-indicator-new=!"];
        let patch = self.text(&[&diff[..], &[&work.base, &work.tip, "--"]].concat()).await?;
        let mut counts = BTreeMap::new();
        let mut file = String::new();
        for line in patch.lines() {
            if let Some(name) = line.strip_prefix("+++ ") {
                file = name_in_header(name);
            } else if line.strip_prefix('!').is_some_and(is_marker) {
                *counts.entry(file.clone()).or_default() += 1;
            }
        }
        Ok(counts)
    }
}

/// The message for an agent whose `work` has met `conflict`, and whose files now have the markers.
pub(crate) fn conflict_notice(conflict: &Conflict, work: &Work) -> String {
    let notice = format!(
        "Your changes conflict with others in {}. Those files now have git's markers, with the \
         lines of your new HEAD first and yours second; `git diff {} {}` shows what you had \
         changed. Lines on your side that it does not add are not yours, and stay only if HEAD has them. \
         Resolve each conflict so that both changes do what they were meant to, remove the \
         markers, and give your whole answer again. {}",
        one_line(&conflict.files.join(", "), 2000),
        head(&work.base, 12),
        head(&work.tip, 12),
        conflict.messages
    );
    notice.trim_end().to_owned()
}

fn is_marker(line: &str) -> bool {
    let line = line.trim_end();
    line == "=======" || line.starts_with("<<<<<<<") || line.starts_with(">>>>>>>")
}
