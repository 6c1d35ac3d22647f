//! A copy of each kept file, for the moment when a command turns out to have changed it.
//!
//! All sessions of a workspace share the cache, and no stored span needs it. It has two files:
//!
//! - `copies` begins with a random id, and is only appended to. A process keeps it open, and so can
//!   still use it after another process has replaced or removed it.
//! - `index` begins with the same id, and then has a tree. It saves a later run from copying the
//!   files again. It may be out of date, as each file's stamp is checked.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::{Builder, NamedTempFile};

use super::notices::Notices;
use super::tree::{Entry, Folder, Reason};
use super::version::{Saved, Version};
use crate::folders;
use crate::stamp::Stamp;

/// When old copies take this much more space than the current ones, the cache begins anew.
const MAX_WASTED_BYTES: u64 = 50_000_000;
const FILE: u64 = 1;
const FOLDER: u64 = 2;
const END_OF_FOLDER: u64 = 3;

pub(super) struct Cache {
    folder: PathBuf,
    copies: File,
    id: u64,
    /// Whether the index is yet to be brought up to date in this run.
    is_index_due: bool,
}

impl Cache {
    /// Opens or makes the cache in `folder`, and returns it with the tree of its index.
    pub fn open(folder: &Path) -> io::Result<(Self, Arc<Folder>)> {
        if let Some(found) = Self::open_existing(folder) {
            return Ok(found);
        }
        let id = fastrand::u64(..);
        let mut draft = Builder::new().append(true).tempfile_in(folder)?;
        draft.write_all(&id.to_le_bytes())?;
        let copies = draft.persist(folder.join("copies"))?;
        Ok((Self { folder: folder.to_owned(), copies, id, is_index_due: true }, Arc::default()))
    }

    fn open_existing(folder: &Path) -> Option<(Self, Arc<Folder>)> {
        let copies = File::options().read(true).append(true).open(folder.join("copies")).ok()?;
        let mut id = [0; 8];
        copies.read_exact_at(&mut id, 0).ok()?;
        let index = fs::read(folder.join("index")).ok()?;
        let mut reader = Reader { rest: index.strip_prefix(&id)?, used_bytes: 0 };
        let tree = reader.folder()?;
        let usable = reader.used_bytes
            ..=reader.used_bytes.saturating_mul(2).saturating_add(MAX_WASTED_BYTES);
        if !usable.contains(&copies.metadata().ok()?.len()) {
            return None;
        }
        let id = u64::from_le_bytes(id);
        Some((Self { folder: folder.to_owned(), copies, id, is_index_due: true }, tree))
    }

    /// Reads the copy of a file. If that is damaged, the next [`Cache::open`] begins anew.
    pub fn load(&self, copy: Option<Saved>) -> io::Result<Version> {
        Version::load(&self.copies, copy).inspect_err(|_| {
            let _ = folders::remove(&self.folder.join("index"));
        })
    }

    /// Copies the unread files of `tree`, which is that of `workspace`.
    pub fn fill(
        &mut self,
        tree: &mut Arc<Folder>,
        workspace: &Path,
        notices: &Notices,
    ) -> io::Result<()> {
        let is_index_due = std::mem::take(&mut self.is_index_due) && tree.has_unread;
        self.fill_folder(tree, workspace, Path::new(""), notices)?;
        if is_index_due {
            let mut index = self.id.to_le_bytes().to_vec();
            encode(tree, &mut index);
            let mut draft = NamedTempFile::new_in(&self.folder)?;
            draft.write_all(&index)?;
            draft.persist(self.folder.join("index"))?;
        }
        Ok(())
    }

    fn fill_folder(
        &self,
        folder: &mut Arc<Folder>,
        workspace: &Path,
        path: &Path,
        notices: &Notices,
    ) -> io::Result<()> {
        if !folder.has_unread {
            return Ok(());
        }
        let folder = Arc::make_mut(folder);
        folder.has_unread = false;
        let mut gone = Vec::new();
        for (name, entry) in &mut folder.entries {
            match entry {
                Entry::Folder(inner) => {
                    self.fill_folder(inner, workspace, &path.join(name), notices)?
                }
                Entry::Unread { stamp, earlier } => {
                    match Version::read(&workspace.join(path).join(name)) {
                        Ok(version) => match version.save(&self.copies, *earlier)? {
                            Some(copy) => *entry = Entry::Kept { stamp: *stamp, copy },
                            None => gone.push(name.clone()),
                        },
                        Err(error) => {
                            notices.add_left_out(&path.join(name), &error.to_string());
                            *entry = Entry::LeftOut(Reason::Other);
                        }
                    }
                }
                Entry::Kept { .. } | Entry::LeftOut(_) => {}
            }
        }
        for name in gone {
            folder.entries.remove(&name);
        }
        Ok(())
    }
}

/// Writes the files and folders of `folder`. JSON would take longer to read than a whole walk.
fn encode(folder: &Folder, index: &mut Vec<u8>) {
    let put = |index: &mut Vec<u8>, numbers: &[u64]| {
        for number in numbers {
            index.extend_from_slice(&number.to_le_bytes());
        }
    };
    for (name, entry) in &folder.entries {
        match entry {
            Entry::Kept { stamp, copy } => {
                put(index, &[FILE, name.len() as u64]);
                index.extend_from_slice(name.as_bytes());
                put(index, &[stamp.inode, stamp.size, stamp.mode, stamp.modified, stamp.changed]);
                put(index, &[stamp.is_recent.into(), copy.mode.into(), copy.offset, copy.length]);
                put(index, &copy.digest);
            }
            Entry::Folder(inner) => {
                put(index, &[FOLDER, name.len() as u64]);
                index.extend_from_slice(name.as_bytes());
                encode(inner, index);
            }
            Entry::Unread { .. } | Entry::LeftOut(_) => {}
        }
    }
    put(index, &[END_OF_FOLDER]);
}

/// Reads what [`encode`] wrote. Each method returns `None` if the index is damaged.
struct Reader<'a> {
    rest: &'a [u8],
    /// The size of the copies that the index names.
    used_bytes: u64,
}

impl Reader<'_> {
    fn number(&mut self) -> Option<u64> {
        let (number, rest) = self.rest.split_first_chunk()?;
        self.rest = rest;
        Some(u64::from_le_bytes(*number))
    }

    fn folder(&mut self) -> Option<Arc<Folder>> {
        let mut entries = Vec::new();
        loop {
            let kind = self.number()?;
            if kind == END_OF_FOLDER {
                return Some(Arc::new(Folder {
                    entries: entries.into_iter().collect(),
                    ..Folder::default()
                }));
            }
            let length = self.number()? as usize;
            let name = OsStr::from_bytes(self.rest.split_off(..length)?).to_owned();
            let entry = match kind {
                FILE => self.file()?,
                FOLDER => Entry::Folder(self.folder()?),
                _ => return None,
            };
            entries.push((name, entry));
        }
    }

    fn file(&mut self) -> Option<Entry> {
        let stamp = Stamp {
            inode: self.number()?,
            size: self.number()?,
            mode: self.number()?,
            modified: self.number()?,
            changed: self.number()?,
            is_recent: self.number()? != 0,
        };
        let copy = Saved {
            mode: self.number()? as u32,
            offset: self.number()?,
            length: self.number()?,
            digest: [self.number()?, self.number()?],
        };
        self.used_bytes = self.used_bytes.checked_add(copy.length)?;
        Some(Entry::Kept { stamp, copy })
    }
}
