//! A session's stored spans, and what they add up to for each file.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use posse_core::stored::Direction;

use super::TaskChanges;
use super::span_file::Summary;
use super::store::Store;
use super::version::{Saved, Version};

pub(super) struct History {
    /// The oldest span is first.
    spans: Vec<StoredSpan>,
    /// The numbers of the undone spans. The one that was undone last is last.
    undone: Vec<u64>,
}

struct StoredSpan {
    number: u64,
    file: PathBuf,
    summary: Summary,
}

/// A version of a file, in the file of a span.
#[derive(Clone, Copy)]
pub(super) struct Side<'a> {
    span_file: &'a Path,
    saved: Option<Saved>,
}

impl Side<'_> {
    pub fn load(self) -> io::Result<Version> {
        let loaded = File::open(self.span_file).and_then(|file| Version::load(&file, self.saved));
        loaded.map_err(|error| {
            io::Error::other(format!("cannot read {}: {error}", self.span_file.display()))
        })
    }
}

/// A change that an undo or a redo is to make in one file.
pub(super) struct Step<'a> {
    pub from: Side<'a>,
    pub to: Side<'a>,
}

/// The steps for each file, in the order in which they are taken. Between two steps, someone else
/// has changed the file.
pub(super) type Steps<'a> = BTreeMap<&'a Path, Vec<Step<'a>>>;

impl History {
    pub fn read(store: &Store) -> io::Result<Self> {
        let mut spans = Vec::new();
        for number in store.span_numbers() {
            let file = store.span_path(number);
            match Summary::read(&file) {
                Ok(summary) => spans.push(StoredSpan { number, file, summary }),
                // A power cut can empty the newest span, which must not block undo for good.
                Err(error)
                    if matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::NotFound) =>
                {
                    tracing::warn!(%error, ?file, "a checkpoint is damaged, and is skipped");
                }
                Err(error) => return Err(error),
            }
        }
        Ok(Self { spans, undone: store.undone()? })
    }

    pub fn tasks(&self) -> Vec<TaskChanges> {
        let tasks: BTreeSet<_> = self.spans.iter().map(|span| span.summary.task).collect();
        let describe = |task| {
            let is_undone = self.steps(&[task], Direction::Undo).is_empty();
            let has_changes = !is_undone || !self.steps(&[task], Direction::Redo).is_empty();
            has_changes.then_some(TaskChanges { task, is_undone })
        };
        tasks.into_iter().filter_map(describe).collect()
    }

    /// Of the tasks that can be redone, the one that was undone last.
    pub fn last_undone(&self) -> Option<u64> {
        let span_of = |number: &u64| self.spans.iter().find(|span| span.number == *number);
        let mut tasks = self.undone.iter().rev().filter_map(span_of).map(|span| span.summary.task);
        tasks.find(|task| !self.steps(&[*task], Direction::Redo).is_empty())
    }

    /// The folders that `tasks` have made, and that are not undone.
    pub fn new_folders(&self, tasks: &[u64]) -> BTreeSet<&Path> {
        let spans = self.spans_for(tasks, Direction::Undo).into_iter();
        spans.flat_map(|span| &span.summary.new_folders).map(PathBuf::as_path).collect()
    }

    /// Where git's `HEAD` was before the changes of `tasks` that are not undone.
    pub fn head_before(&self, tasks: &[u64]) -> Option<&str> {
        self.spans_for(tasks, Direction::Undo).last()?.summary.head.as_deref()
    }

    /// The spans of `tasks` that can be undone, or redone, in the order for that.
    fn spans_for(&self, tasks: &[u64], direction: Direction) -> Vec<&StoredSpan> {
        let spans = self.spans.iter().filter(|span| tasks.contains(&span.summary.task));
        let is_undone = |span: &&StoredSpan| self.undone.contains(&span.number);
        match direction {
            Direction::Undo => spans.filter(|span| !is_undone(span)).rev().collect(),
            Direction::Redo => spans.filter(is_undone).collect(),
        }
    }

    pub fn steps(&self, tasks: &[u64], direction: Direction) -> Steps<'_> {
        let mut all = Steps::new();
        for span in self.spans_for(tasks, direction) {
            for change in &span.summary.changes {
                let [before, after] = [change.before, change.after]
                    .map(|saved| Side { span_file: &span.file, saved });
                let mut step = match direction {
                    Direction::Undo => Step { from: after, to: before },
                    Direction::Redo => Step { from: before, to: after },
                };
                // Steps that follow each other are joined, so that a version which existed only in
                // between cannot collide with the user's edits.
                let steps = all.entry(&change.path).or_default();
                if let Some(last) = steps.pop_if(|last| last.to.saved == step.from.saved) {
                    step.from = last.from;
                }
                if step.from.saved != step.to.saved {
                    steps.push(step);
                }
            }
        }
        all.retain(|_, steps| !steps.is_empty());
        all
    }

    /// The spans that are undone after an undo or a redo of `tasks`, or `None` if they stay the same.
    pub fn undone_after(&self, tasks: &[u64], direction: Direction) -> Option<Vec<u64>> {
        let flipped: Vec<_> =
            self.spans_for(tasks, direction).iter().map(|span| span.number).collect();
        if flipped.is_empty() {
            return None;
        }
        let mut undone = self.undone.clone();
        match direction {
            Direction::Undo => undone.extend(flipped),
            Direction::Redo => undone.retain(|number| !flipped.contains(number)),
        }
        Some(undone)
    }
}
