//! The differences between two trees, and moving files from one tree to another.

use std::fs;
use std::path::PathBuf;

use posse_core::text::head;
use serde::{Deserialize, Serialize};

use super::{Git, fields, path_list, path_of};
use crate::folders::{is_plain_path, is_reached_directly, remove_empty_parents};
use crate::{Result, failed};

const MAX_PATCH_BYTES: usize = 200_000;

/// One entry of a tree.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Blob {
    pub mode: String,
    pub id: String,
}

impl Blob {
    fn parse(mode: &str, id: &str) -> Option<Self> {
        (mode != "000000").then(|| Self { mode: mode.to_owned(), id: id.to_owned() })
    }

    pub fn is_link(&self) -> bool {
        self.mode == "120000"
    }

    pub fn is_executable(&self) -> bool {
        self.mode == "100755"
    }

    pub fn is_submodule(&self) -> bool {
        self.mode == "160000"
    }
}

/// One file that differs. A side on which it is missing is `None`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Change {
    pub path: PathBuf,
    pub before: Option<Blob>,
    pub after: Option<Blob>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Diff {
    pub changes: Vec<Change>,
    /// The counts, such as `1 file changed, 2 insertions(+)`.
    pub summary: String,
}

impl Diff {
    fn parse(output: &[u8]) -> Self {
        let mut diff = Self::default();
        let mut fields = fields(output);
        while let Some(header) = fields.next() {
            let header = String::from_utf8_lossy(header);
            let words: Vec<_> = header.trim_start_matches(':').split(' ').collect();
            match (&words[..], fields.next()) {
                (&[old_mode, new_mode, old_id, new_id, _], Some(path)) => {
                    diff.changes.push(Change {
                        path: path_of(path).to_owned(),
                        before: Blob::parse(old_mode, old_id),
                        after: Blob::parse(new_mode, new_id),
                    })
                }
                _ => diff.summary = header.trim().to_owned(),
            }
        }
        diff
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.changes.iter().map(|change| &change.path)
    }
}

impl Git<'_> {
    pub async fn diff(self, from: &str, to: &str) -> Result<Diff> {
        self.diff_with(&["--shortstat"], from, to).await
    }

    /// Like [`Git::diff`] without the summary, for which git would have to read every changed file.
    pub async fn changes(self, from: &str, to: &str) -> Result<Vec<Change>> {
        Ok(self.diff_with(&[], from, to).await?.changes)
    }

    async fn diff_with(self, options: &[&str], from: &str, to: &str) -> Result<Diff> {
        if from == to {
            return Ok(Diff::default());
        }
        let start = ["diff-tree", "-r", "-z", "--raw", "--no-renames", "--ignore-submodules=none"];
        let diff = Diff::parse(&self.bytes(&[&start, options, &[from, to, "--"]].concat()).await?);
        // An agent can write any tree, and git checks a tree's paths only when it checks the tree
        // out.
        if let Some(path) = diff.paths().find(|path| !is_plain_path(path)) {
            return Err(failed(format!("a commit has the forbidden path {}", path.display())));
        }
        Ok(diff)
    }

    /// The start of the unified diff, for a person to read.
    pub async fn patch(self, from: &str, to: &str) -> Result<String> {
        let patch = self.text(&["diff-tree", "-r", "-p", "-M", from, to, "--"]).await?;
        if patch.len() <= MAX_PATCH_BYTES {
            return Ok(patch);
        }
        Ok(format!("{}\n[The rest is not shown.]", head(&patch, MAX_PATCH_BYTES)))
    }

    /// Changes the index and the files from the tree `from`, which both must hold, to the tree
    /// `to`. Unlike `git read-tree -u`, this looks only at the files that differ.
    pub async fn switch(self, from: &str, to: &str) -> Result<()> {
        let mut changes = self.changes(from, to).await?;
        if changes.is_empty() {
            return Ok(());
        }
        // Removals go first, as a new folder may need the place of an old file.
        changes.sort_by_key(|change| change.after.is_some());
        let mut entries = Vec::new();
        for Change { path, before, after } in &changes {
            let entry = match (after, before) {
                (Some(new), _) => format!("{} {}\t", new.mode, new.id),
                (None, Some(old)) => {
                    if is_reached_directly(self.files, path) {
                        let file = self.files.join(path);
                        let _ = fs::remove_file(&file).or_else(|_| fs::remove_dir(&file));
                        remove_empty_parents(&file, self.files);
                    }
                    format!("0 {}\t", old.id)
                }
                (None, None) => continue,
            };
            entries.extend(entry.bytes().chain(path_list([path])));
        }
        self.run_with_input(&["update-index", "-z", "--index-info"], &entries).await?;
        let written = changes.iter().filter(|change| change.after.is_some());
        let list = path_list(written.map(|change| &change.path));
        self.run_with_input(&["checkout-index", "--force", "--index", "-z", "--stdin"], &list)
            .await
            .map(drop)
    }
}
