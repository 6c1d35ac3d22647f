//! An agent's work as a range of git commits.

use serde::{Deserialize, Serialize};

/// The report on an agent that changed nothing.
pub(crate) const NO_CHANGE: &str = "It changed no file, so there is nothing to merge.";

/// An agent's changes: the difference between the commits `base` and `tip`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Work {
    /// The commit that the work began from.
    pub base: String,
    /// A descendant of `base` that has the work.
    pub tip: String,
    /// A commit of the files with git's conflict markers, if moving the work onto `base` brought
    /// conflicts. Its three parents are `base`, the earlier tip and the earlier base.
    pub conflict: Option<String>,
}

impl Work {
    pub fn between(base: &str, tip: &str) -> Self {
        Self { base: base.to_owned(), tip: tip.to_owned(), conflict: None }
    }

    /// Work that has not begun.
    pub fn starting_at(commit: &str) -> Self {
        Self::between(commit, commit)
    }
}
