//! What is at a path in the user's checkout, read only while nobody is writing it.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::{OFlag, readlinkat};
use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};

use crate::git::Blob;
use crate::open::PinnedPath;

/// How long another program may keep a file open for writing before a merge gives up.
pub(crate) const MAX_WAIT_FOR_WRITER: Duration = Duration::from_secs(10);

/// What is at one path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Content {
    /// No file is there, though a folder may be.
    Missing,
    /// A regular file with these bytes.
    File(Arc<[u8]>),
    /// A symbolic link with this target.
    Link(Arc<[u8]>),
}

impl Content {
    /// The content of `blob`, which git has written to `file`.
    pub fn of_blob(blob: Option<&Blob>, file: &Path) -> io::Result<Self> {
        Ok(match blob {
            None => Self::Missing,
            Some(blob) if blob.is_link() => Self::Link(fs::read(file)?.into()),
            Some(_) => Self::File(fs::read(file)?.into()),
        })
    }

    /// Whether this content is `blob`, byte for byte. For a file that git filters, the answer can
    /// be `false` even though git would store the file as that blob.
    pub fn is(&self, blob: Option<&Blob>) -> bool {
        match (self, blob) {
            (Self::Missing, None) => true,
            (Self::File(bytes), Some(blob)) => !blob.is_link() && has_id(bytes, &blob.id),
            (Self::Link(target), Some(blob)) => blob.is_link() && has_id(target, &blob.id),
            _ => false,
        }
    }
}

/// Whether git would give a blob of `bytes` this `id`. An id of 40 digits is SHA-1, and a longer
/// one is SHA-256.
fn has_id(bytes: &[u8], id: &str) -> bool {
    let mut hash = Context::new(if id.len() == 40 { &SHA1_FOR_LEGACY_USE_ONLY } else { &SHA256 });
    hash.update(format!("blob {}\0", bytes.len()).as_bytes());
    hash.update(bytes);
    hex(hash.finish().as_ref()) == id
}

/// The first half of the SHA-256 of `bytes`. Checkpoints store this, so it must not change.
pub(crate) fn digest_of(bytes: &[u8]) -> [u64; 2] {
    let digest = digest(&SHA256, bytes);
    let (words, _) = digest.as_ref().as_chunks();
    [u64::from_be_bytes(words[0]), u64::from_be_bytes(words[1])]
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Waits until no program is saving `path`, and reads what is there. It follows no link. Fails with
/// [`ErrorKind::ResourceBusy`] after [`MAX_WAIT_FOR_WRITER`].
pub(crate) fn read_saved(path: &Path) -> io::Result<Content> {
    read_saved_within(path, MAX_WAIT_FOR_WRITER)
}

/// Like [`read_saved`], but waits only for `patience`.
pub(crate) fn read_saved_within(path: &Path, patience: Duration) -> io::Result<Content> {
    let deadline = Instant::now() + patience;
    loop {
        if let Some(content) = read_unless_open(path)? {
            return Ok(content);
        }
        if Instant::now() > deadline {
            let cause = format!("another program keeps {} open for writing", path.display());
            return Err(io::Error::new(ErrorKind::ResourceBusy, cause));
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Reads what is at `path`. Returns `None` if some program has the file open for writing, or
/// changed it during the read.
pub(crate) fn read_unless_open(path: &Path) -> io::Result<Option<Content>> {
    let pinned = match PinnedPath::find(path) {
        Err(error) if is_not_there(&error) => return Ok(Some(Content::Missing)),
        pinned => pinned?,
    };
    if let Ok(target) = readlinkat(&pinned.folder, pinned.name) {
        return Ok(Some(Content::Link(target.into_vec().into())));
    }
    let mut file = match pinned.open(OFlag::O_RDONLY) {
        Err(error) if is_not_there(&error) => return Ok(Some(Content::Missing)),
        file => file?,
    };
    let before = file.metadata()?;
    if !before.is_file() {
        return Ok(Some(Content::Missing));
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    let is_open = is_open_for_writing(&file);
    let after = file.metadata()?;
    let is_unchanged =
        after.len() == bytes.len() as u64 && after.modified()? == before.modified()?;
    if is_open || !is_unchanged {
        return Ok(None);
    }
    Ok(Some(Content::File(bytes.into())))
}

/// Whether `error` says that a path is missing, or that a file or a link stands in the way of it.
pub(crate) fn is_not_there(error: &io::Error) -> bool {
    let errno = error.raw_os_error().map(Errno::from_raw);
    matches!(errno, Some(Errno::ENOENT | Errno::ENOTDIR | Errno::ELOOP))
}

/// Linux refuses a read lease on a file that is open for writing, so asking for a lease is the
/// test. The test always says `false` for a file that another user owns, or on a network file
/// system.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "nix does not bind leases")]
fn is_open_for_writing(file: &File) -> bool {
    use std::os::fd::AsRawFd;

    use nix::libc::{F_RDLCK, F_SETLEASE, F_UNLCK, SIGURG, c_int, fcntl};
    use nix::sys::statfs::{NFS_SUPER_MAGIC, fstatfs};

    const F_SETSIG: c_int = 10;
    // SAFETY: these commands take a number and no memory, and the descriptor is open.
    let control = |command, number: c_int| unsafe { fcntl(file.as_raw_fd(), command, number) };
    // Opening a leased file sends a signal to the lease's holder. The default signal would end
    // posse, while SIGURG is ignored.
    control(F_SETSIG, SIGURG);
    let lease = Errno::result(control(F_SETLEASE, F_RDLCK));
    control(F_SETLEASE, F_UNLCK);
    // A network file system returns the same error when it simply cannot give a lease.
    let is_remote = || {
        const SMB: [u32; 2] = [0xFF53_4D42, 0xFE53_4D42];
        let kind = fstatfs(file).map(|found| found.filesystem_type());
        kind.is_ok_and(|kind| kind == NFS_SUPER_MAGIC || SMB.contains(&(kind.0 as u32)))
    };
    lease == Err(Errno::EAGAIN) && !is_remote()
}

#[cfg(not(target_os = "linux"))]
fn is_open_for_writing(_: &File) -> bool {
    false
}
