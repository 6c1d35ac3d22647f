//! What is on disk while a merge is written, so that another process can finish the merge.
//!
//! The types here are stored as JSON, so the names of their fields and variants are a file format.

use std::fs;
use std::io;
use std::path::PathBuf;

use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use crate::content::{Content, hex};
use crate::folders::{self, make_private, raw_path, read_record, write_record};
use crate::git::{Blob, RefUpdate};

/// All that one merge is to change.
#[derive(Serialize, Deserialize)]
pub(super) struct WritePlan {
    /// A random name that keeps the plan's temporary files apart from any others.
    pub name: String,
    pub files: Vec<PlannedFile>,
    /// The updates to make once every file is written.
    pub refs: Vec<RefUpdate>,
    /// What takes the place of `refs` in a plan that does not come from git.
    #[serde(default)]
    pub receipt: Option<Receipt>,
}

/// A record that is written once every file is, and so says that the plan was carried out.
#[derive(Serialize, Deserialize)]
pub(crate) struct Receipt {
    #[serde(with = "raw_path")]
    pub path: PathBuf,
    pub record: serde_json::Value,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct PlannedFile {
    #[serde(with = "raw_path")]
    pub path: PathBuf,
    /// The user's file that the merge was worked out from.
    pub before: Stored,
    /// The mode of the user's file, if there was a file.
    pub old_mode: Option<u32>,
    /// Whether git had the file as executable. Some file systems do not show that in the mode.
    pub was_executable: bool,
    /// The merged file, or `None` if the merge deletes the file.
    pub after: Option<Blob>,
    /// What takes the place of `after` in a plan that does not come from git.
    #[serde(default)]
    pub given: Option<Given>,
}

/// A new version of a file, whose content is already among the records.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Given {
    pub content: Stored,
    /// The file's new mode, or `None` if the mode stays.
    pub mode: Option<u32>,
    /// How many folders at the start of the file's path stay, even if they become empty.
    #[serde(default)]
    pub lasting_folders: usize,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Direction {
    #[default]
    Forward,
    /// The merge is being undone.
    Back,
}

/// How far a [`WritePlan`] has been carried out.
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

/// What to do if the file has other changes at the same place.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum OnClash {
    /// Leave the file as it is, and report [`Verdict::Refused`].
    Refuse,
    /// Keep both changes. This is for changes that must not be lost, because they are the user's
    /// own.
    KeepBoth,
}

/// How the edit of one file ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Verdict {
    /// The file has the change.
    Done,
    /// The file has other changes at the same place, and is as the user saved it.
    Refused,
    /// A folder is at the file's path, or a file is where one of its folders must go.
    Blocked,
}

/// The change from `from` to `to`, which is to be made in one file.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Edit {
    pub from: Stored,
    pub to: Stored,
    pub on_clash: OnClash,
    /// What to report once the change is made.
    pub verdict: Verdict,
    /// A swap that may have happened. It is recorded before it is tried.
    pub swap: Option<Swap>,
}

/// One replacement of the file by a draft.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Swap {
    /// The content that the swap is expected to take out.
    pub old: Stored,
    /// The content that the swap puts in.
    pub new: Stored,
    /// The inode of the draft. While this inode has the temporary name, the swap has not happened.
    pub draft: Option<u64>,
}

impl Edit {
    pub fn new(from: Stored, to: Stored, on_clash: OnClash) -> Self {
        Self { from, to, on_clash, verdict: Verdict::Done, swap: None }
    }

    /// Whether giving up now could lose something of the user's.
    pub fn has_begun(&self) -> bool {
        self.swap.is_some() || self.on_clash == OnClash::KeepBoth
    }
}

/// A [`Content`] whose bytes are in a file of the records, named by their digest.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Stored {
    Missing,
    File(String),
    Link(String),
}

/// The folder that holds a plan, its progress, and the contents that they refer to.
pub(super) struct Records {
    folder: PathBuf,
}

impl Records {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    /// Makes the folder, empty, for a new plan.
    pub fn begin(&self) -> io::Result<()> {
        folders::remove(&self.folder)?;
        make_private(&self.folder)
    }

    pub fn has_plan(&self) -> bool {
        self.folder.join("plan").exists()
    }

    pub fn write_plan(&self, plan: &WritePlan) -> io::Result<()> {
        write_record(&self.folder.join("plan"), plan)
    }

    pub fn write_progress(&self, progress: &Progress) -> io::Result<()> {
        write_record(&self.folder.join("progress"), progress)
    }

    pub fn read(&self) -> io::Result<Option<(WritePlan, Progress)>> {
        let progress = read_record(&self.folder.join("progress"))?.unwrap_or_default();
        Ok(read_record(&self.folder.join("plan"))?.map(|plan| (plan, progress)))
    }

    /// Removes the folder. The plan goes first, because the other files mean nothing without it.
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
            // A kill may have left only a part of the file.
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
