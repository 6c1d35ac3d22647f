//! The open span, and storing what has changed in it. Every method here may block.

mod scanner;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::task::AbortHandle;

use self::scanner::Scanner;
use super::notices::Notices;
use super::only_copies::OnlyCopies;
use super::span_file::{Draft, Summary};
use super::store::Store;
use super::tracked::GitView;
use super::tree::{Difference, Entry, Folder, compare, new_folders};
use super::version::Version;
use super::walk::NewlyIgnored;
use super::{CheckpointOptions, Scope};
use crate::folders::{self, is_folder};
use crate::repository::Repository;
use crate::stamp::{FileTime, Stamp};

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
    /// What differed when the span was last stored.
    stored: Option<Findings>,
}

#[derive(PartialEq)]
struct Findings {
    stamps: Vec<(PathBuf, Option<Stamp>)>,
    new_folders: Vec<PathBuf>,
}

/// What the watched files held at one time.
struct Moment {
    time: FileTime,
    /// The whole workspace, if a watch had it as its scope.
    tree: Option<Arc<Folder>>,
    /// Single files. They overrule `tree`, which is younger or leaves them out.
    files: BTreeMap<PathBuf, Version>,
    /// The folders above those files that did not exist.
    missing_folders: BTreeSet<PathBuf>,
    head: Option<String>,
}

impl Moment {
    /// The present, with no files yet.
    fn now(git: &GitView) -> Self {
        Self {
            time: FileTime::now(),
            tree: None,
            files: BTreeMap::new(),
            missing_folders: BTreeSet::new(),
            head: git.repository.as_ref().and_then(Repository::head),
        }
    }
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
            let before = Moment::now(&self.scanner.judge().git);
            Span::new(task.unwrap_or_else(|| latest_task(&self.store)), before)
        });
        let before = &mut span.before;
        match scope {
            Scope::Anything if before.tree.is_some() => {}
            Scope::Anything => before.tree = self.scanner.scan(NewlyIgnored::LeaveOut)?,
            Scope::Paths(paths) => {
                let workspace = &self.store.workspace;
                for whole in &paths {
                    let Ok(path) = whole.strip_prefix(workspace) else {
                        self.notices.add_left_out(whole, "outside the workspace");
                        continue;
                    };
                    if before.files.contains_key(path)
                        || before.tree.as_ref().is_some_and(|tree| tree.knows(path))
                    {
                        continue;
                    }
                    if self.scanner.judge().leaves_out(path) {
                        self.notices.add_left_out(path, "ignored");
                    } else if let Some(version) = self.scanner.read(path) {
                        before.files.insert(path.to_owned(), version);
                        let above = path.ancestors().skip(1);
                        let missing = above.take_while(|above| !is_folder(&workspace.join(above)));
                        before.missing_folders.extend(missing.map(PathBuf::from));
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
        let mut now = Moment::now(&self.scanner.judge().git);
        now.missing_folders = before.missing_folders.clone();
        now.missing_folders.retain(|folder| !is_folder(&self.store.workspace.join(folder)));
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
        let mut made = Vec::from_iter(&span.before.missing_folders - &now.missing_folders);
        let mut differences = match (&span.before.tree, &now.tree) {
            (Some(before), Some(after)) => {
                made.extend(new_folders(before, after));
                let mut differences = compare(before, after);
                let workspace = &self.store.workspace;
                OnlyCopies { workspace, before, after, began: span.before.time }
                    .leave_out(&mut differences, &self.notices);
                differences
            }
            // The walk has failed, so the file that there is says more than a new one would.
            (Some(_), None) if span.number.is_some() => return Ok(()),
            _ => Vec::new(),
        };
        differences.retain(|difference| !span.before.files.contains_key(&difference.path));
        let stamps = differences
            .iter()
            .map(|found| (found.path.clone(), found.after.and_then(Entry::stamp)));
        let stamps: Vec<_> = stamps.collect();
        let are_settled =
            stamps.iter().all(|(_, stamp)| stamp.is_none_or(|stamp| !stamp.is_recent));
        let findings = Findings { stamps, new_folders: made.clone() };
        if are_settled && now.files.is_empty() && span.stored.as_ref() == Some(&findings) {
            return Ok(());
        }

        let mut draft =
            Draft::new(&self.store.session_folder, span.task, made, span.before.head.clone());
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
        span.stored = Some(findings);
        Ok(())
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
