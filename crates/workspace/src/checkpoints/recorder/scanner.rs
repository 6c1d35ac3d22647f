//! Looking at the workspace's files, with what is remembered from the last look.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::checkpoints::CheckpointOptions;
use crate::checkpoints::cache::Cache;
use crate::checkpoints::notices::Notices;
use crate::checkpoints::rules::Judge;
use crate::checkpoints::tree::{Entry, Folder};
use crate::checkpoints::version::Version;
use crate::checkpoints::walk::{NewlyIgnored, Walk};

const TOO_LARGE: &str = "This folder is too large for checkpoints, so undo covers edits but not \
    what commands change. Work in a project's own folder, or list large folders in .gitignore.";

pub(super) struct Scanner {
    options: CheckpointOptions,
    cache_folder: PathBuf,
    notices: Arc<Notices>,
    /// The judge and the cache are made at their first use, because that needs I/O.
    judge: Option<Judge>,
    cache: Option<Cache>,
    /// The latest tree that has a copy of each file.
    last: Arc<Folder>,
    is_too_large: bool,
}

impl Scanner {
    pub fn new(options: CheckpointOptions, cache_folder: PathBuf, notices: Arc<Notices>) -> Self {
        let last = Arc::default();
        Self { options, cache_folder, notices, judge: None, cache: None, last, is_too_large: false }
    }

    pub fn judge(&mut self) -> &mut Judge {
        self.judge.get_or_insert_with(|| Judge::new(&self.options))
    }

    /// Returns a tree whose changed files are unread, or `None` if the workspace is too large.
    pub fn walk(&mut self, newly_ignored: NewlyIgnored) -> io::Result<Option<Arc<Folder>>> {
        if self.is_too_large {
            return Ok(None);
        }
        if self.cache.is_none() {
            let (cache, tree) = Cache::open(&self.cache_folder)?;
            self.cache = Some(cache);
            self.last = tree;
        }
        let judge = self.judge.get_or_insert_with(|| Judge::new(&self.options));
        let walk = Walk::new(&self.options.workspace, judge, &self.notices, newly_ignored);
        let tree = walk.run(&self.last)?.ok();
        if tree.is_none() {
            self.is_too_large = true;
            self.notices.add(TOO_LARGE.to_owned());
        }
        Ok(tree)
    }

    /// Like [`Scanner::walk`], but the cache gets a copy of each changed file.
    pub fn scan(&mut self, newly_ignored: NewlyIgnored) -> io::Result<Option<Arc<Folder>>> {
        let mut tree = self.walk(newly_ignored)?;
        if let Some(tree) = &mut tree
            && let Some(cache) = &mut self.cache
        {
            cache.fill(tree, &self.options.workspace, &self.notices)?;
            self.last = tree.clone();
        }
        Ok(tree)
    }

    /// Reads the file at `path`, or tells the user why it is left out.
    pub fn read(&self, path: &Path) -> Option<Version> {
        let read = Version::read(&self.options.workspace.join(path));
        read.inspect_err(|error| self.notices.add_left_out(path, &error.to_string())).ok()
    }

    /// The version that a tree has as `entry`, or `None` with a notice if it cannot be read.
    pub fn version_of(&self, path: &Path, entry: Option<&Entry>) -> Option<Version> {
        if matches!(entry, Some(Entry::Unread { .. })) {
            return self.read(path);
        }
        let loaded = self.cache.as_ref()?.load(entry.and_then(Entry::copy));
        loaded.inspect_err(|error| self.notices.add_left_out(path, &error.to_string())).ok()
    }

    /// Closes the cache, so that its space is freed once it is removed.
    pub fn forget(&mut self) {
        self.cache = None;
    }
}
