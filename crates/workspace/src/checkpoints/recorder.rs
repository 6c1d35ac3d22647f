//! The open span, and storing what has changed in it. Every method here may block.

mod scanner;

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::task::AbortHandle;

use self::scanner::Scanner;
use super::notices::Notices;
use super::span_file::{Draft, Summary};
use super::stamp::{FileTime, Stamp};
use super::store::Store;
use super::tracked::GitView;
use super::tree::{Difference, Entry, Folder, compare};
use super::version::Version;
use super::walk::NewlyIgnored;
use super::{CheckpointOptions, Scope};
use crate::folders;

pub(super) struct Recorder {
    store: Store,
    scanner: Scanner,
    notices: Arc<Notices>,
    open: Option<Span>,
    /// The task that stores the open span from time to time.
    storing: Option<AbortHandle>,
    /// The number for the next span, once the stored ones have been listed.
    next_number: Option<u64>,
}

struct Span {
    task: u64,
    before: Moment,
    /// The span's number, once it has a file.
    number: Option<u64>,
    /// What differed when the span was last stored, with the stamps at that time.
    stored: Option<Vec<(PathBuf, Option<Stamp>)>>,
}

/// What the watched files held at one time.
struct Moment {
    time: FileTime,
    /// The whole workspace, if a watch had it as its scope.
    tree: Option<Arc<Folder>>,
    /// Single files. They overrule `tree`, which is younger or leaves them out.
    files: BTreeMap<PathBuf, Version>,
}

impl Span {
    fn new(task: u64, before: Moment) -> Self {
        Self { task, before, number: None, stored: None }
    }
}

impl Recorder {
    pub fn new(options: CheckpointOptions, store: Store, notices: Arc<Notices>) -> Self {
        let scanner = Scanner::new(options, store.folder.clone(), notices.clone());
        Self { store, scanner, notices, open: None, storing: None, next_number: None }
    }

    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    /// Whether the open span needs nothing more for a new watch. This does not block.
    pub fn covers(&self, task: Option<u64>, scope: &Scope) -> bool {
        self.open.as_ref().is_some_and(|span| {
            task.is_none_or(|task| task <= span.task)
                && *scope == Scope::Anything
                && span.before.tree.is_some()
        })
    }

    /// Opens a span for `task`, or widens the open one to `scope`.
    pub fn watch(&mut self, task: Option<u64>, scope: Scope, git: GitView) -> io::Result<()> {
        self.scanner.judge().git = git;
        if let Some(task) = task
            && self.open.as_ref().is_some_and(|span| span.task < task)
        {
            self.split_for(task)?;
        }
        let span = self.open.get_or_insert_with(|| {
            let before = Moment { time: FileTime::now(), tree: None, files: BTreeMap::new() };
            Span::new(task.unwrap_or_else(|| latest_task(&self.store)), before)
        });
        let before = &mut span.before;
        match scope {
            Scope::Anything if before.tree.is_some() => {}
            Scope::Anything => before.tree = self.scanner.scan(NewlyIgnored::LeaveOut)?,
            Scope::Paths(paths) => {
                for path in paths.iter().flat_map(|path| path.strip_prefix(&self.store.workspace)) {
                    let is_known = before.files.contains_key(path)
                        || before.tree.as_ref().is_some_and(|tree| tree.knows(path));
                    if !is_known
                        && !self.scanner.judge().leaves_out(path)
                        && let Some(version) = self.scanner.read(path)
                    {
                        before.files.insert(path.to_owned(), version);
                    }
                }
            }
        }
        Ok(())
    }

    /// Calls `start` if the open span has no task yet that stores it. This does not block.
    pub fn keep_storing_with(&mut self, start: impl FnOnce() -> AbortHandle) {
        if self.is_open() {
            self.storing.get_or_insert_with(start);
        }
    }

    /// Stores the open span, and ends it.
    pub fn close(&mut self) -> io::Result<()> {
        let stored = self.split();
        self.drop_span();
        stored
    }

    /// Stores the open span, and goes on in a new one.
    pub fn split(&mut self) -> io::Result<()> {
        match &self.open {
            Some(span) => self.split_for(span.task),
            None => Ok(()),
        }
    }

    fn split_for(&mut self, task: u64) -> io::Result<()> {
        let Some(mut span) = self.open.take() else { return Ok(()) };
        let now = self.now(&span.before, |scanner| scanner.scan(NewlyIgnored::Keep));
        let stored = self.write(&mut span, &now);
        self.open = Some(Span::new(task, now));
        stored
    }

    /// Stores the open span as far as it has come. The cache gets no copies, because a file that
    /// keeps changing would fill it.
    pub fn store_so_far(&mut self) -> io::Result<()> {
        let Some(mut span) = self.open.take() else { return Ok(()) };
        let now = self.now(&span.before, |scanner| scanner.walk(NewlyIgnored::Keep));
        let stored = self.write(&mut span, &now);
        self.open = Some(span);
        stored
    }

    /// Makes the open span begin now, so that it has none of the changes since [`Recorder::split`].
    pub fn skip_changes(&mut self) -> io::Result<()> {
        if let Some(span) = self.open.take() {
            let now = self.now(&span.before, |scanner| scanner.scan(NewlyIgnored::LeaveOut));
            self.open = Some(Span::new(span.task, now));
        }
        Ok(())
    }

    /// Drops all that is known, when the session's checkpoints are removed. This does not block.
    pub fn forget(&mut self) {
        self.drop_span();
        self.scanner.forget();
        self.next_number = None;
    }

    fn drop_span(&mut self) {
        self.open = None;
        if let Some(storing) = self.storing.take() {
            storing.abort();
        }
    }

    /// Looks again at all that `before` has. `look` makes the tree.
    fn now(
        &mut self,
        before: &Moment,
        look: impl FnOnce(&mut Scanner) -> io::Result<Option<Arc<Folder>>>,
    ) -> Moment {
        let mut now = Moment { time: FileTime::now(), tree: None, files: BTreeMap::new() };
        if before.tree.is_some() {
            match look(&mut self.scanner) {
                Ok(tree) => now.tree = tree,
                Err(error) => self.notices.add_failure(&error),
            }
        }
        for path in before.files.keys() {
            now.files.extend(self.scanner.read(path).map(|version| (path.clone(), version)));
        }
        now
    }

    /// Writes the file of `span`, with its changes until `now`.
    fn write(&mut self, span: &mut Span, now: &Moment) -> io::Result<()> {
        let mut differences = match (&span.before.tree, &now.tree) {
            (Some(before), Some(after)) => compare(before, after),
            // The walk has failed, so the file that there is says more than a new one would.
            (Some(_), None) if span.number.is_some() => return Ok(()),
            _ => Vec::new(),
        };
        self.drop_moved_in(&mut differences, span.before.time);
        differences.retain(|difference| !span.before.files.contains_key(&difference.path));
        let stamps = differences
            .iter()
            .map(|found| (found.path.clone(), found.after.and_then(Entry::stamp)));
        let stamps: Vec<_> = stamps.collect();
        let are_settled =
            stamps.iter().all(|(_, stamp)| stamp.is_none_or(|stamp| !stamp.is_recent));
        if are_settled && now.files.is_empty() && span.stored.as_ref() == Some(&stamps) {
            return Ok(());
        }

        let mut draft = Draft::new(&self.store.session_folder, span.task);
        for (path, after) in &now.files {
            draft.add(path, &span.before.files[path], after)?;
        }
        for Difference { path, before, after } in differences {
            if let Some(before) = self.scanner.version_of(&path, before)
                && let Some(after) = self.scanner.version_of(&path, after)
            {
                draft.add(&path, &before, &after)?;
            }
        }
        match (draft.finish()?, span.number) {
            (Some(file), _) => {
                let number = *span.number.get_or_insert_with(|| self.new_number());
                file.persist(self.store.span_path(number))?;
            }
            (None, Some(number)) => folders::remove(&self.store.span_path(number))?,
            (None, None) => {}
        }
        span.stored = Some(stamps);
        Ok(())
    }

    /// Takes out the files that seem new, but were moved from a place that is not kept, as in
    /// `mv .env .env.old`. An undo would delete the only copy of such a file.
    fn drop_moved_in(&self, differences: &mut Vec<Difference>, began: FileTime) {
        let inode = |entry: Option<&Entry>| Some(entry?.stamp()?.inode);
        let kept: HashSet<_> = differences.iter().map(|found| inode(found.before)).collect();
        let is_older = |path: &Path| {
            let made =
                self.store.workspace.join(path).symlink_metadata().and_then(|file| file.created());
            made.is_ok_and(|made| FileTime::of(made).is_surely_before(began))
        };
        differences.retain(|Difference { path, before, after }| {
            let is_moved_in = before.is_none() && !kept.contains(&inode(*after)) && is_older(path);
            if is_moved_in {
                self.notices.add_left_out(path, "moved here from a place that is not kept");
            }
            !is_moved_in
        });
    }

    fn new_number(&mut self) -> u64 {
        let first = || self.store.span_numbers().last().map_or(1, |last| last + 1);
        let mut number = self.next_number.unwrap_or_else(first);
        // Another process may have run this session meanwhile.
        while folders::exists(&self.store.span_path(number)) {
            number += 1;
        }
        self.next_number = Some(number + 1);
        number
    }
}

fn latest_task(store: &Store) -> u64 {
    let mut numbers = store.span_numbers().into_iter().rev();
    numbers
        .find_map(|number| Summary::read(&store.span_path(number)).ok())
        .map_or(0, |span| span.task)
}
