//! Opening files without following links.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, openat};
use nix::sys::stat::{Mode, mkdirat};

/// The flag for opening a folder on the way to a file. On Linux it needs no right to list the
/// folder.
#[cfg(target_os = "linux")]
const ENTER: OFlag = OFlag::O_PATH;
#[cfg(not(target_os = "linux"))]
const ENTER: OFlag = OFlag::O_RDONLY;

/// These flags follow no link, wait for no pipe or device, and take no controlling terminal.
const SAFE_FLAGS: OFlag =
    OFlag::O_NOFOLLOW.union(OFlag::O_NONBLOCK).union(OFlag::O_NOCTTY).union(OFlag::O_CLOEXEC);

/// The identity of a file, which is the same under all of its names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    /// The identity of the file that `metadata` describes.
    pub fn of(metadata: &Metadata) -> Self {
        Self { device: metadata.dev(), inode: metadata.ino() }
    }
}

/// Reads the first `limit` bytes of a file that [`open`] can open.
pub(crate) fn read_at_most(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)?.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Opens a resolved path for reading. It follows no link, and waits for no pipe or device.
///
/// # Errors
///
/// Fails as opening any file can, and also if any part of `path` is a symbolic link.
pub fn open(path: &Path) -> io::Result<File> {
    #[cfg(target_os = "linux")]
    {
        use nix::fcntl::{OpenHow, ResolveFlag, openat2};
        let how = OpenHow::new()
            .flags(OFlag::O_RDONLY | SAFE_FLAGS)
            .resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
        // Old kernels and some containers lack this call. Any other error is not lost either: the
        // walk below meets it again.
        if let Ok(file) = openat2(AT_FDCWD, path, how) {
            return Ok(file.into());
        }
    }
    PinnedPath::find(path)?.open(OFlag::O_RDONLY)
}

/// A file's name, and its folder held open. Renaming a folder above the file, or replacing one with
/// a link, then cannot redirect an operation on the file.
pub(crate) struct PinnedPath<'a> {
    pub(crate) folder: OwnedFd,
    pub(crate) name: &'a OsStr,
}

impl<'a> PinnedPath<'a> {
    /// Opens the folder of `path`. Fails if a link is on the way.
    pub(crate) fn find(path: &'a Path) -> io::Result<Self> {
        Self::walk(path, enter)
    }

    /// Like [`PinnedPath::find`], but makes the folders that are missing on the way.
    pub(crate) fn make(path: &'a Path) -> io::Result<Self> {
        Self::walk(path, |folder, name| match enter(folder, name) {
            Err(Errno::ENOENT) => match mkdirat(folder, name, Mode::from_bits_truncate(0o777)) {
                Ok(()) | Err(Errno::EEXIST) => enter(folder, name),
                Err(error) => Err(error),
            },
            entered => entered,
        })
    }

    fn walk(
        path: &'a Path,
        step: impl Fn(&OwnedFd, &OsStr) -> nix::Result<OwnedFd>,
    ) -> io::Result<Self> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::IsADirectory)?;
        let mut folder = openat(AT_FDCWD, "/", ENTER | OFlag::O_CLOEXEC, Mode::empty())?;
        for part in parent.iter().skip(1) {
            folder = step(&folder, part)?;
        }
        Ok(Self { folder, name })
    }

    pub(crate) fn open(&self, access: OFlag) -> io::Result<File> {
        Ok(openat(&self.folder, self.name, access | SAFE_FLAGS, Mode::empty())?.into())
    }
}

fn enter(folder: &OwnedFd, name: &OsStr) -> nix::Result<OwnedFd> {
    let flags = ENTER | OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
    openat(folder, name, flags, Mode::empty())
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn no_link_is_followed() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        fs::create_dir(root.join("real")).unwrap();
        fs::write(root.join("real/file"), "text").unwrap();
        symlink("real", root.join("folder-link")).unwrap();
        symlink("real/file", root.join("file-link")).unwrap();

        assert_eq!(io::read_to_string(open(&root.join("real/file")).unwrap()).unwrap(), "text");
        assert!(open(&root.join("folder-link/file")).is_err());
        assert!(open(&root.join("file-link")).is_err());
        assert!(PinnedPath::make(&root.join("folder-link/new/file")).is_err());
        assert!(!root.join("real/new").exists());
    }
}
