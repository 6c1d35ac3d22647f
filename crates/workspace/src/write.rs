use std::fs::{File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{OFlag, openat, renameat};
use nix::sys::stat::Mode;
use nix::unistd::{AccessFlags, UnlinkatFlags, access, unlinkat};

use crate::FileId;
use crate::open::Place;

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
    /// The folder takes no new file, which a write in one step needs.
    #[error("no file can be made in its folder: {0}")]
    Folder(io::Error),
    /// The system refused a step.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Fails if `file`, found at `path`, has no write permission. The system would let root write it,
/// and would let anyone who may write its folder replace it.
pub fn check_writable(path: &Path, file: &Metadata) -> Result<(), WriteError> {
    if file.permissions().readonly() || access(path, AccessFlags::W_OK).is_err() {
        return Err(WriteError::ReadOnly);
    }
    Ok(())
}

/// Makes a file and its folders at a resolved path. The file appears whole.
pub fn create(path: &Path, content: &[u8]) -> Result<(), WriteError> {
    let place = Place::make(path)?;
    let mut draft = Draft::new(&place, Mode::from_bits_truncate(0o666))?;
    draft.file.write_all(content)?;
    Ok(draft.publish()?)
}

/// Gives `original`, the file at a resolved path, new content. The caller holds its turn.
///
/// It is replaced in one step, with its mode and, where the system allows, its owner. A file with
/// hard links is overwritten instead, since replacing it would part them.
pub fn replace(path: &Path, original: &Metadata, content: &[u8]) -> Result<(), WriteError> {
    check_writable(path, original)?;
    let place = Place::find(path)?;
    if original.nlink() > 1 {
        return overwrite(&place, original, content);
    }
    let mut draft = Draft::new(&place, Mode::S_IRUSR | Mode::S_IWUSR)?;
    draft.file.write_all(content)?;
    copy_owner_and_mode(original, &draft.file)?;
    Ok(draft.publish()?)
}

pub(crate) fn copy_owner_and_mode(original: &Metadata, file: &File) -> io::Result<()> {
    let mut mode = original.mode() & 0o7777;
    if fchown(file, Some(original.uid()), Some(original.gid())).is_err() {
        // Only root gives files away. The group may still be one of ours.
        let _ = fchown(file, None, Some(original.gid()));
        mode &= !SET_ID_BITS;
    }
    // Some file systems have one mode for all files, and refuse to set it.
    if file.metadata()?.mode() & 0o7777 != mode {
        file.set_permissions(Permissions::from_mode(mode))?;
    }
    Ok(())
}

fn overwrite(place: &Place, original: &Metadata, content: &[u8]) -> Result<(), WriteError> {
    let file = place.open(OFlag::O_WRONLY)?;
    let current = file.metadata()?;
    if FileId::of(&current) != FileId::of(original) {
        return Err(WriteError::Replaced);
    }
    // The part that needs new space goes first, so that a full disk leaves the old content.
    let (start, growth) = content.split_at(current.len().min(content.len() as u64) as usize);
    if let Err(error) = file.write_all_at(growth, current.len()) {
        let _ = file.set_len(current.len());
        return Err(error.into());
    }
    file.write_all_at(start, 0)?;
    file.set_len(content.len() as u64)?;
    Ok(file.sync_data()?)
}

/// A temporary file beside the one that it is to become. It is removed unless published.
struct Draft<'a> {
    place: &'a Place<'a>,
    name: String,
    file: File,
    published: bool,
}

impl<'a> Draft<'a> {
    fn new(place: &'a Place<'a>, mode: Mode) -> Result<Self, WriteError> {
        let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
        let mut attempt = 0_u64;
        loop {
            let name = format!(".posse-{}-{attempt}.tmp", std::process::id());
            match openat(&place.folder, name.as_str(), flags, mode) {
                Ok(file) => return Ok(Self { place, name, file: file.into(), published: false }),
                Err(Errno::EEXIST) => attempt += 1,
                Err(error) => return Err(WriteError::Folder(error.into())),
            }
        }
    }

    fn publish(mut self) -> io::Result<()> {
        // Otherwise a power cut could leave the name on a file whose content never reached the disk.
        self.file.sync_data()?;
        let Place { folder, name } = self.place;
        renameat(folder, self.name.as_str(), folder, *name)?;
        self.published = true;
        Ok(())
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        if !self.published {
            let _ = unlinkat(&self.place.folder, self.name.as_str(), UnlinkatFlags::NoRemoveDir);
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
