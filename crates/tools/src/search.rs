//! What `grep`, `find` and `ls` share: a walk that obeys ignore files and the refusals of `read`,
//! and a bounded list of what it found.

mod find;
mod grep;
mod ls;

use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};
use ignore::WalkBuilder;
use posse_core::{Action, CallContext, Prepared, ToolError};

pub use self::find::Find;
pub use self::grep::Grep;
pub use self::ls::Ls;
use crate::files::{Files, Found, Target, blocking, interrupted};

const MAX_BYTES: usize = 20_000;

/// One call's view of the files.
struct Search {
    tool: &'static str,
    files: Files,
    root: Target,
    context: CallContext,
}

impl Search {
    /// Prepares a call of `tool` that runs `work` on the files under `path`.
    fn prepare(
        tool: &'static str,
        files: &Files,
        path: Option<String>,
        context: &CallContext,
        work: impl FnOnce(&Self) -> Result<String, ToolError> + Send + Sync + 'static,
    ) -> Result<Prepared, ToolError> {
        let root = Target::resolve(context.workspace.clone(), path.unwrap_or_else(|| ".".into()))?;
        let action = Action::Read { path: root.path.clone() };
        let search = Self { tool, files: files.clone(), root, context: context.clone() };
        Ok(Prepared::new(action, move |_| {
            blocking(move || {
                if let Found::Nothing = search.files.open(&search.root)? {
                    return Err(search.root.missing());
                }
                let found = work(&search)?;
                if search.context.cancel.is_cancelled() {
                    Err(interrupted())
                } else {
                    Ok(found.into())
                }
            })
        }))
    }

    /// The root and everything under it, sorted by name, down to `depth`. Links are not followed.
    fn walk(&self, depth: Option<usize>) -> impl Iterator<Item = ignore::DirEntry> {
        let tool = self.tool;
        let files = self.files.clone();
        let may_read = self.context.may_read.clone();
        let mut walk = WalkBuilder::new(&self.root.path);
        walk.hidden(false).require_git(false).max_depth(depth).sort_by_file_name(Ord::cmp);
        walk.filter_entry(move |entry| {
            entry.file_name() != ".git"
                && !files.hides(entry.path())
                && may_read(tool, entry.path())
        });
        let entries = walk.build().take_while(|_| !self.context.cancel.is_cancelled());
        entries.filter_map(|entry| {
            entry.inspect_err(|error| tracing::debug!(%error, "a search skipped an entry")).ok()
        })
    }
}

/// A glob. One with no `/` is matched against a name, and any other against a path from the root.
struct Glob {
    matcher: GlobMatcher,
    matches_name_only: bool,
    is_negated: bool,
}

impl Glob {
    fn new(written: &str) -> Result<Self, ToolError> {
        let pattern =
            written.trim_start_matches('!').trim_start_matches("./").trim_end_matches('/');
        let glob = GlobBuilder::new(pattern).literal_separator(true).build();
        let glob = glob.map_err(|error| ToolError::new(format!("{error}. Correct the glob.")))?;
        let matches_name_only = !pattern.contains('/');
        let is_negated = written.starts_with('!');
        Ok(Self { matcher: glob.compile_matcher(), matches_name_only, is_negated })
    }

    fn matches(&self, path: &Path, search: &Search) -> bool {
        if self.matches_name_only {
            return path.file_name().is_some_and(|name| self.matcher.is_match(name))
                != self.is_negated;
        }
        // Models write a glob relative to the search's root, relative to the workspace, or
        // absolute.
        let starts = [&search.root.path, &*search.context.workspace, Path::new("")];
        let mut forms = starts.into_iter().filter_map(|start| path.strip_prefix(start).ok());
        forms.any(|form| self.matcher.is_match(form)) != self.is_negated
    }
}

/// Lines of output, up to a count and a size.
struct Rows {
    text: String,
    limit: usize,
    count: usize,
    overflowed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum RowKind {
    /// A match counts against the limit on rows.
    Match,
    /// A line around a match counts only against the limit on size.
    Context,
}

impl Rows {
    /// A `limit` of 0 counts as absent, as models that fill in every field send it.
    fn new(limit: Option<usize>, default: usize) -> Self {
        let limit = limit.filter(|limit| *limit > 0).unwrap_or(default);
        Self { text: String::new(), limit, count: 0, overflowed: false }
    }

    /// Adds a row, and says whether there was room for it.
    fn push(&mut self, row: &str, kind: RowKind) -> bool {
        let counts = kind == RowKind::Match;
        self.overflowed |=
            (counts && self.count == self.limit) || self.text.len() + row.len() > MAX_BYTES;
        if !self.overflowed {
            self.count += usize::from(counts);
            self.text.extend([row, "\n"]);
        }
        !self.overflowed
    }

    fn finish(self, if_empty: &str) -> String {
        let advice = if self.count == self.limit { ", or raise the limit" } else { "" };
        match self.text.trim_end_matches('\n') {
            "" => if_empty.to_owned(),
            text if self.overflowed => {
                format!(
                    "{text}\n[There are more than these {}: narrow the search{advice}.]",
                    self.count
                )
            }
            text => text.to_owned(),
        }
    }
}

/// The suffix that shows an entry's type: `/` for a folder, and `@` for a link.
fn type_suffix(entry: &ignore::DirEntry) -> &'static str {
    match entry.file_type() {
        Some(kind) if kind.is_dir() => "/",
        Some(kind) if kind.is_symlink() => "@",
        _ => "",
    }
}

/// The workspace's files that match `pattern`, as `find` would name them, and at most `limit`.
pub(crate) async fn glob_files(
    files: &Files,
    pattern: &str,
    limit: usize,
    context: &CallContext,
) -> Result<Vec<String>, ToolError> {
    let glob = Glob::new(pattern)?;
    let root = Target::resolve(context.workspace.clone(), ".".into())?;
    let search = Search { tool: "find", files: files.clone(), root, context: context.clone() };
    blocking(move || {
        let is_file =
            |entry: &ignore::DirEntry| entry.file_type().is_some_and(|kind| kind.is_file());
        let found =
            search.walk(None).filter(|entry| is_file(entry) && glob.matches(entry.path(), &search));
        let names = found.filter_map(|entry| {
            Some(entry.path().strip_prefix(&search.root.path).ok()?.to_str()?.to_owned())
        });
        Ok(names.take(limit).collect())
    })
    .await
}
