//! Writing a file so that nobody sees half of its content.

use std::fs::{File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{OFlag, openat, renameat};
use nix::sys::stat::Mode;
use nix::unistd::{AccessFlags, UnlinkatFlags, access, unlinkat};

use crate::FileId;
use crate::open::PinnedPath;

const SET_ID_BITS: u32 = 0o6000;

/// Why a file was not written.
#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    /// The file is not meant to be changed.
    #[error("it has no write permission")]
    ReadOnly,
    /// The path now names another file than the one that was read.
    #[error("it was replaced meanwhile")]
    Replaced,
    /// No new file can be made in the folder, and an atomic write needs one.
    #[error("no file can be made in its folder: {0}")]
    Folder(io::Error),
    /// The system refused a step.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Checks that `file`, found at `path`, is meant to be changed. The system alone would let root
/// write a read-only file, and would let anyone who may write its folder replace it.
///
/// # Errors
///
/// Returns [`WriteError::ReadOnly`] if the file has no write permission.
pub fn check_writable(path: &Path, file: &Metadata) -> Result<(), WriteError> {
    if file.permissions().readonly() || access(path, AccessFlags::W_OK).is_err() {
        return Err(WriteError::ReadOnly);
    }
    Ok(())
}

/// Makes a file, and any missing folders, at a resolved path. The file appears in one step.
///
/// # Errors
///
/// Returns [`WriteError::Folder`] if no file can be made in the folder, and [`WriteError::Io`] if
/// another step fails. The file is not made then, but new folders stay.
pub fn create(path: &Path, content: &[u8]) -> Result<(), WriteError> {
    let pinned = PinnedPath::make(path)?;
    let mut draft = Draft::new(&pinned, Mode::from_bits_truncate(0o666))?;
    draft.file.write_all(content)?;
    Ok(draft.publish()?)
}

/// Gives `original`, the file at a resolved path, new content. The caller must hold the file's
/// [`Turn`](crate::Turn).
///
/// The file is replaced in one step. It keeps its mode and, where the system allows, its owner. A
/// file with hard links is overwritten in place instead, because replacing it would separate it
/// from its other names.
///
/// # Errors
///
/// [`WriteError`] lists the ways to fail. The file then has its old content, unless it has hard
/// links and the system failed in the middle of overwriting it.
pub fn replace(path: &Path, original: &Metadata, content: &[u8]) -> Result<(), WriteError> {
    check_writable(path, original)?;
    let pinned = PinnedPath::find(path)?;
    if original.nlink() > 1 {
        return overwrite(&pinned, original, content);
    }
    let mut draft = Draft::new(&pinned, Mode::S_IRUSR | Mode::S_IWUSR)?;
    draft.file.write_all(content)?;
    copy_owner_and_mode(original, &draft.file)?;
    Ok(draft.publish()?)
}

pub(crate) fn copy_owner_and_mode(original: &Metadata, file: &File) -> io::Result<()> {
    let mut mode = original.mode() & 0o7777;
    if fchown(file, Some(original.uid()), Some(original.gid())).is_err() {
        // Only root may change a file's owner. The group can still be set, if this user is in it.
        let _ = fchown(file, None, Some(original.gid()));
        mode &= !SET_ID_BITS;
    }
    // Some file systems have one mode for all files, and refuse to set it.
    if file.metadata()?.mode() & 0o7777 != mode {
        file.set_permissions(Permissions::from_mode(mode))?;
    }
    Ok(())
}

fn overwrite(pinned: &PinnedPath, original: &Metadata, content: &[u8]) -> Result<(), WriteError> {
    let file = pinned.open(OFlag::O_WRONLY)?;
    let current = file.metadata()?;
    if FileId::of(&current) != FileId::of(original) {
        return Err(WriteError::Replaced);
    }
    // The part that needs new space goes first, so that a full disk leaves the old content.
    let (start, growth) = content.split_at(current.len().min(content.len() as u64) as usize);
    if let Err(error) = file.write_all_at(growth, current.len()) {
        if let Err(error) = file.set_len(current.len()) {
            tracing::warn!(%error, "a file could not be cut back after a failed write");
        }
        return Err(error.into());
    }
    file.write_all_at(start, 0)?;
    file.set_len(content.len() as u64)?;
    Ok(file.sync_data()?)
}

/// A temporary file beside the file that it is to become. Dropping it removes it, unless it was
/// published.
struct Draft<'a> {
    pinned: &'a PinnedPath<'a>,
    name: String,
    file: File,
    published: bool,
}

impl<'a> Draft<'a> {
    fn new(pinned: &'a PinnedPath<'a>, mode: Mode) -> Result<Self, WriteError> {
        let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
        let mut attempt = 0_u64;
        loop {
            let name = format!(".posse-{}-{attempt}.tmp", std::process::id());
            match openat(&pinned.folder, name.as_str(), flags, mode) {
                Ok(file) => return Ok(Self { pinned, name, file: file.into(), published: false }),
                Err(Errno::EEXIST) => attempt += 1,
                Err(error) => return Err(WriteError::Folder(error.into())),
            }
        }
    }

    fn publish(mut self) -> io::Result<()> {
        // Otherwise a power cut could leave the name on a file whose content never reached the
        // disk.
        self.file.sync_data()?;
        let PinnedPath { folder, name } = self.pinned;
        renameat(folder, self.name.as_str(), folder, *name)?;
        self.published = true;
        Ok(())
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        if !self.published {
            let _ = unlinkat(&self.pinned.folder, self.name.as_str(), UnlinkatFlags::NoRemoveDir);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_failed_write_leaves_no_temporary_file() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        fs::create_dir(root.join("folder")).unwrap();
        assert!(matches!(create(&root.join("folder"), b"text"), Err(WriteError::Io(_))));
        assert_eq!(fs::read_dir(&root).unwrap().count(), 1);
    }

    #[test]
    fn a_new_file_gets_the_usual_mode() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        fs::write(root.join("usual"), "").unwrap();
        create(&root.join("a/b/new"), b"text").unwrap();
        let mode = |name| root.join(name).metadata().unwrap().mode();
        assert_eq!(mode("a/b/new"), mode("usual"));
    }

    #[test]
    fn another_file_under_the_same_name_is_not_overwritten() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let path = root.join("file");
        fs::write(&path, "first").unwrap();
        fs::hard_link(&path, root.join("link")).unwrap();
        let original = path.metadata().unwrap();
        fs::remove_file(&path).unwrap();
        fs::write(&path, "second").unwrap();
        assert!(matches!(replace(&path, &original, b"x"), Err(WriteError::Replaced)));
        assert_eq!(fs::read(&path).unwrap(), b"second");
    }
}
