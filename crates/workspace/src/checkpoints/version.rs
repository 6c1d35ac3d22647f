//! One version of a file, in memory and in a file of posse's.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use nix::fcntl::readlinkat;
use serde::{Deserialize, Serialize};

use crate::content::{Content, digest_of, is_not_there};
use crate::open::PinnedPath;

/// Larger files are left out.
pub(super) const MAX_FILE_BYTES: u64 = 10_000_000;
pub(super) const TOO_LARGE: &str = "over 10 MB";
pub(super) const LINK_MODE: u32 = 0o120_000;

/// What is at one path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Version {
    pub content: Content,
    /// The type and the permissions, as `stat` gives them. A link has no permissions.
    pub mode: u32,
}

impl Version {
    pub const MISSING: Self = Self { content: Content::Missing, mode: 0 };

    /// Reads what is at `path`, and follows no link. A folder counts as missing. Unlike a merge,
    /// this does not wait for a program that is writing the file, as a server may never stop.
    ///
    /// Fails with [`ErrorKind::FileTooLarge`] for a file that is left out for its size.
    pub fn read(path: &Path) -> io::Result<Self> {
        match Self::read_existing(path) {
            Err(error) if is_not_there(&error) => Ok(Self::MISSING),
            read => read,
        }
    }

    fn read_existing(path: &Path) -> io::Result<Self> {
        let found = fs::symlink_metadata(path)?;
        if found.is_symlink() {
            let pinned = PinnedPath::find(path)?;
            let target = readlinkat(&pinned.folder, pinned.name)?.into_vec();
            return Ok(Self { content: Content::Link(target.into()), mode: LINK_MODE });
        }
        if found.is_dir() {
            return Ok(Self::MISSING);
        }
        if !found.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        let too_large = || io::Error::new(ErrorKind::FileTooLarge, TOO_LARGE);
        if found.len() > MAX_FILE_BYTES {
            return Err(too_large());
        }
        let mut bytes = Vec::with_capacity(found.len() as usize);
        if crate::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64
            > MAX_FILE_BYTES
        {
            return Err(too_large());
        }
        Ok(Self { content: Content::File(bytes.into()), mode: found.mode() })
    }

    /// The file's content, or the link's target.
    pub fn bytes(&self) -> &[u8] {
        match &self.content {
            Content::Missing => &[],
            Content::File(bytes) | Content::Link(bytes) => bytes,
        }
    }

    pub fn is_missing(&self) -> bool {
        self.content == Content::Missing
    }

    /// The mode, if this is a regular file.
    pub fn file_mode(&self) -> Option<u32> {
        matches!(self.content, Content::File(_)).then_some(self.mode)
    }

    /// Appends the bytes to `file`, unless it has them already as `earlier`. Returns `None` for a
    /// missing file.
    pub fn save(&self, mut file: &File, earlier: Option<Saved>) -> io::Result<Option<Saved>> {
        if self.is_missing() {
            return Ok(None);
        }
        let digest = digest_of(self.bytes());
        if let Some(earlier) = earlier.filter(|earlier| earlier.digest == digest) {
            return Ok(Some(Saved { mode: self.mode, ..earlier }));
        }
        file.write_all(self.bytes())?;
        let length = self.bytes().len() as u64;
        // The position is asked for after the write, because other processes append too.
        let offset = file.stream_position()?.saturating_sub(length);
        Ok(Some(Saved { mode: self.mode, offset, length, digest }))
    }

    /// Reads what [`Version::save`] wrote.
    pub fn load(file: &File, saved: Option<Saved>) -> io::Result<Self> {
        let Some(saved) = saved else { return Ok(Self::MISSING) };
        let mut bytes = vec![0; saved.length.min(MAX_FILE_BYTES) as usize];
        // After a power cut, a file may have its name and not its content.
        if file.read_exact_at(&mut bytes, saved.offset).is_err()
            || digest_of(&bytes) != saved.digest
        {
            return Err(io::Error::new(ErrorKind::InvalidData, "a stored copy is damaged"));
        }
        let bytes = bytes.into();
        let content =
            if saved.mode == LINK_MODE { Content::Link(bytes) } else { Content::File(bytes) };
        Ok(Self { content, mode: saved.mode })
    }
}

/// Where a [`Version`] is in a file of posse's. The names of the fields are a file format.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Saved {
    pub mode: u32,
    pub offset: u64,
    pub length: u64,
    /// The first half of the SHA-256 of the bytes.
    pub digest: [u64; 2],
}

/// Two are equal if they hold the same version, wherever that is.
impl PartialEq for Saved {
    fn eq(&self, other: &Self) -> bool {
        self.mode == other.mode && self.digest == other.digest
    }
}
