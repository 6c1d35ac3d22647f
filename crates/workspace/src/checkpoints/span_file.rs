//! The file of one span: both versions of each changed file, then a [`Summary`] as JSON, and then
//! the summary's length in eight bytes.
//!
//! The names of the fields here are a file format.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::version::{Saved, Version};
use crate::folders::{is_plain_path, raw_path, raw_paths};

#[derive(Serialize, Deserialize)]
pub(super) struct Summary {
    pub task: u64,
    pub changes: Vec<Change>,
    /// The folders that were made. An undo removes no others, even if it empties them.
    #[serde(default, with = "raw_paths")]
    pub new_folders: Vec<PathBuf>,
    /// Where git's `HEAD` was when the span began.
    pub head: Option<String>,
}

/// One changed file. A side on which it is missing is `None`.
#[derive(Serialize, Deserialize)]
pub(super) struct Change {
    #[serde(with = "raw_path")]
    pub path: PathBuf,
    pub before: Option<Saved>,
    pub after: Option<Saved>,
}

impl Summary {
    /// Fails with [`ErrorKind::InvalidData`] if the file is damaged.
    pub fn read(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let end = file.metadata()?.len().checked_sub(8).ok_or(ErrorKind::InvalidData)?;
        let mut length = [0; 8];
        file.read_exact_at(&mut length, end)?;
        let start = end.checked_sub(u64::from_le_bytes(length)).ok_or(ErrorKind::InvalidData)?;
        let mut json = vec![0; (end - start) as usize];
        file.read_exact_at(&mut json, start)?;
        let summary = serde_json::from_slice::<Self>(&json).ok();
        let is_plain =
            |summary: &Self| summary.changes.iter().all(|change| is_plain_path(&change.path));
        Ok(summary.filter(is_plain).ok_or(ErrorKind::InvalidData)?)
    }
}

/// A span's file while it is written. Nothing is on disk before the first change.
pub(super) struct Draft<'a> {
    folder: &'a Path,
    file: Option<NamedTempFile>,
    summary: Summary,
}

impl<'a> Draft<'a> {
    pub fn new(
        folder: &'a Path,
        task: u64,
        new_folders: Vec<PathBuf>,
        head: Option<String>,
    ) -> Self {
        Self {
            folder,
            file: None,
            summary: Summary { task, changes: Vec::new(), new_folders, head },
        }
    }

    /// Adds the file at `path`, if its two versions differ.
    pub fn add(&mut self, path: &Path, before: &Version, after: &Version) -> io::Result<()> {
        if before == after {
            return Ok(());
        }
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(NamedTempFile::new_in(self.folder)?),
        };
        let before = before.save(file.as_file(), None)?;
        let after = after.save(file.as_file(), before)?;
        self.summary.changes.push(Change { path: path.to_owned(), before, after });
        Ok(())
    }

    /// Returns the whole file, or `None` if nothing has changed.
    pub fn finish(self) -> io::Result<Option<NamedTempFile>> {
        let mut file = match self.file {
            Some(file) => file,
            None if self.summary.new_folders.is_empty() => return Ok(None),
            None => NamedTempFile::new_in(self.folder)?,
        };
        let mut end = serde_json::to_vec(&self.summary)?;
        end.extend((end.len() as u64).to_le_bytes());
        file.write_all(&end)?;
        Ok(Some(file))
    }
}
