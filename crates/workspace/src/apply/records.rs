//! What is on disk while a merge is written, so that another process can finish it.

use std::fs;
use std::io;
use std::path::PathBuf;

use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use super::content::{Content, hex};
use super::edit::Edit;
use crate::folders::{self, make_private, raw_path, read_record, write_record};
use crate::git::{Blob, RefUpdate};

#[derive(Serialize, Deserialize)]
pub(super) struct Plan {
    /// Sets its temporary files apart from any others.
    pub name: String,
    pub files: Vec<PlannedFile>,
    /// These follow once every file is written.
    pub refs: Vec<RefUpdate>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct PlannedFile {
    #[serde(with = "raw_path")]
    pub path: PathBuf,
    /// The user's file that the merge was worked out from.
    pub before: Stored,
    pub old_mode: Option<u32>,
    /// Whether git has it as executable, which some file systems do not show.
    pub was_executable: bool,
    pub after: Option<Blob>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Direction {
    #[default]
    Forward,
    /// The merge is being undone.
    Back,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Progress {
    /// How many files have the merge's changes.
    pub file: usize,
    pub direction: Direction,
    /// The change that is under way to the next file in that direction.
    pub edit: Option<Edit>,
}

impl Progress {
    pub fn at(file: usize, direction: Direction) -> Self {
        Self { file, direction, edit: None }
    }
}

/// A [`Content`] whose bytes are in a file of the records, named by their digest.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Stored {
    Missing,
    File(String),
    Link(String),
}

pub(super) struct Records {
    folder: PathBuf,
}

impl Records {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    pub fn begin(&self) -> io::Result<()> {
        folders::remove(&self.folder)?;
        make_private(&self.folder)
    }

    pub fn has_plan(&self) -> bool {
        self.folder.join("plan").exists()
    }

    pub fn write_plan(&self, plan: &Plan) -> io::Result<()> {
        write_record(&self.folder.join("plan"), plan)
    }

    pub fn write_progress(&self, progress: &Progress) -> io::Result<()> {
        write_record(&self.folder.join("progress"), progress)
    }

    pub fn read(&self) -> io::Result<Option<(Plan, Progress)>> {
        let progress = read_record(&self.folder.join("progress"))?.unwrap_or_default();
        Ok(read_record(&self.folder.join("plan"))?.map(|plan| (plan, progress)))
    }

    /// The plan goes first, as the rest means nothing without it.
    pub fn remove(&self) -> io::Result<()> {
        folders::remove(&self.folder.join("plan"))?;
        folders::remove(&self.folder)
    }

    /// Where git is to write the new content of the file at `position` in the plan.
    pub fn new_content_of(&self, position: usize) -> PathBuf {
        self.folder.join(format!("new-{position}"))
    }

    pub fn store(&self, content: &Content) -> io::Result<Stored> {
        let write = |bytes: &[u8]| {
            let name = hex(digest(&SHA256, bytes).as_ref());
            let file = self.folder.join(&name);
            // A kill may have left only a part of it.
            if !file.metadata().is_ok_and(|found| found.len() == bytes.len() as u64) {
                fs::write(file, bytes)?;
            }
            io::Result::Ok(name)
        };
        Ok(match content {
            Content::Missing => Stored::Missing,
            Content::File(bytes) => Stored::File(write(bytes)?),
            Content::Link(target) => Stored::Link(write(target)?),
        })
    }

    pub fn load(&self, stored: &Stored) -> io::Result<Content> {
        let read = |name: &String| {
            let bytes = fs::read(self.folder.join(name))?;
            // After a power cut, a file may have its name and not its content.
            if hex(digest(&SHA256, &bytes).as_ref()) != *name {
                let folder = self.folder.display();
                return Err(io::Error::other(format!("{folder} is damaged; remove it")));
            }
            Ok(bytes.into())
        };
        Ok(match stored {
            Stored::Missing => Content::Missing,
            Stored::File(name) => Content::File(read(name)?),
            Stored::Link(name) => Content::Link(read(name)?),
        })
    }
}
