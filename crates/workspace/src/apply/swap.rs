//! Replacing a file so that its old version can still be read afterwards.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;

use nix::fcntl::OFlag;
use rustix::fs::{
    AtFlags, Mode, OFlags, RenameFlags, linkat, openat, renameat, renameat_with, statat, symlinkat,
    unlinkat,
};
use rustix::io::Errno;

use crate::content::Content;
use crate::git::path_of;
use crate::open::PinnedPath;
use crate::write::copy_owner_and_mode;

/// What becomes of a file's permissions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Permissions {
    Unchanged,
    Executable(bool),
    Exactly(u32),
}

impl Permissions {
    /// The new mode of a file that has `mode`.
    pub fn applied_to(self, mode: u32) -> u32 {
        match self {
            Self::Unchanged => mode,
            Self::Executable(true) => mode | (mode & 0o444) >> 2,
            Self::Executable(false) => mode & !0o111,
            Self::Exactly(mode) => mode,
        }
    }
}

/// A file's path, and a temporary name beside it. The temporary name holds the new content (the
/// *draft*) before the swap, and the old content after it.
pub(super) struct Slot<'a> {
    pub pinned: PinnedPath<'a>,
    pub temporary: &'a str,
}

impl Slot<'_> {
    /// A third name, which the old file has for a moment on a file system that cannot swap two
    /// names.
    fn spare(&self) -> String {
        format!("{}.old", self.temporary)
    }

    /// Writes `content` under the temporary name. Returns the open draft if `content` is a regular
    /// file.
    pub fn write_draft(
        &self,
        content: &Content,
        permissions: Permissions,
    ) -> io::Result<Option<File>> {
        let bytes = match content {
            Content::Missing => return Ok(None),
            Content::Link(target) => {
                symlinkat(path_of(target), &self.pinned.folder, self.temporary)?;
                return Ok(None);
            }
            Content::File(bytes) => bytes,
        };
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let draft = openat(&self.pinned.folder, self.temporary, flags, Mode::from_raw_mode(0o666));
        let mut draft = File::from(draft?);
        if let Ok(old) = self.pinned.open(OFlag::O_RDONLY).and_then(|old| old.metadata())
            && old.is_file()
        {
            copy_owner_and_mode(&old, &draft)?;
        }
        let mode = draft.metadata()?.permissions().mode();
        if permissions.applied_to(mode) != mode {
            // Some file systems have one mode for all files, and refuse to set it.
            let _ = draft.set_permissions(fs::Permissions::from_mode(permissions.applied_to(mode)));
        }
        draft.write_all(bytes)?;
        Ok(Some(draft))
    }

    /// The inode under the temporary name, if the name exists.
    pub fn temporary_inode(&self) -> Option<u64> {
        let found = statat(&self.pinned.folder, self.temporary, AtFlags::SYMLINK_NOFOLLOW);
        found.ok().map(|found| found.st_ino)
    }

    /// Gives the draft the file's name, and the file the temporary one.
    pub fn exchange(&self) -> Result<(), Errno> {
        let PinnedPath { folder, name } = &self.pinned;
        match renameat_with(folder, self.temporary, folder, *name, RenameFlags::EXCHANGE) {
            Err(error) if is_unsupported(error) => {
                linkat(folder, *name, folder, self.spare(), AtFlags::empty())
                    .or_else(|_| renameat(folder, *name, folder, self.spare()))?;
                renameat(folder, self.temporary, folder, *name)?;
                self.finish_exchange();
                Ok(())
            }
            done => done,
        }
    }

    /// Completes or undoes an exchange that took several steps, which a kill may have cut short.
    /// Usually the spare name does not exist, and each call here fails harmlessly.
    pub fn finish_exchange(&self) {
        let PinnedPath { folder, name } = &self.pinned;
        if self.temporary_inode().is_none() {
            // The draft is in place, so the old file gets the temporary name.
            let _ = renameat(folder, self.spare(), folder, self.temporary);
        } else if statat(folder, *name, AtFlags::SYMLINK_NOFOLLOW).is_err() {
            // The old file was moved away but the draft was not moved in, so the old file goes
            // back.
            let _ = renameat(folder, self.spare(), folder, *name);
        } else {
            // The old file still has its own name, so the spare name is only a second link.
            let _ = unlinkat(folder, self.spare(), AtFlags::empty());
        }
    }

    /// Renames the temporary file to `name`. Fails with `EXIST` if that name is taken.
    pub fn publish_as(&self, name: &OsStr) -> Result<(), Errno> {
        let folder = &self.pinned.folder;
        match renameat_with(folder, self.temporary, folder, name, RenameFlags::NOREPLACE) {
            Err(error) if is_unsupported(error) => {
                match statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) {
                    Ok(_) => Err(Errno::EXIST),
                    Err(_) => renameat(folder, self.temporary, folder, name),
                }
            }
            done => done,
        }
    }

    /// Gives the file the temporary name, and leaves nothing in its place.
    pub fn withdraw(&self) -> Result<(), Errno> {
        renameat(&self.pinned.folder, self.pinned.name, &self.pinned.folder, self.temporary)
    }

    pub fn remove_temporary(&self) -> io::Result<()> {
        match unlinkat(&self.pinned.folder, self.temporary, AtFlags::empty()) {
            Err(Errno::NOENT) => Ok(()),
            removed => Ok(removed?),
        }
    }

    /// Gives the temporary file a lasting name, such as `logo.png.posse-saved-1`.
    pub fn keep_temporary(&self) -> io::Result<()> {
        for number in 1.. {
            let mut name = self.pinned.name.to_owned();
            name.push(format!(".posse-saved-{number}"));
            match self.publish_as(&name) {
                Err(Errno::EXIST) => {}
                kept => return Ok(kept?),
            }
        }
        Ok(())
    }
}

fn is_unsupported(error: Errno) -> bool {
    [Errno::INVAL, Errno::NOSYS, Errno::NOTSUP].contains(&error)
}
