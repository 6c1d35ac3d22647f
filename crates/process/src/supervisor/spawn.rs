//! Starting the shell.
//!
//! `std::process` would have to fork the whole process to give the shell a session or default
//! signals, so this calls `posix_spawn`.

#![expect(unsafe_code, reason = "nix binds neither `addchdir` nor `fcntl` on a bare descriptor")]

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io::{self, PipeWriter};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::fs::FileExt;

use nix::errno::Errno;
use nix::libc;
use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawn};
use nix::sys::signal::SigSet;
use nix::unistd::Pid;

use crate::wire::{Attachment, Launch};

#[cfg(target_os = "linux")]
const NEW_SESSION: libc::c_int = libc::POSIX_SPAWN_SETSID as libc::c_int;
/// `POSIX_SPAWN_SETSID` in `<sys/spawn.h>`, which the libc crate lacks.
#[cfg(target_os = "macos")]
const NEW_SESSION: libc::c_int = 0x0400;

/// What the shell becomes the leader of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Leads {
    /// A process group in the session of its watchdog, which has no terminal.
    Group,
    /// A session, which separates the shell from the host's terminal.
    Session,
}

/// Starts the shell, writing to `stdout` and `stderr` unless a terminal is `attached`.
pub(super) fn shell(
    launch: &Launch,
    attached: Option<OwnedFd>,
    [stdout, stderr]: [PipeWriter; 2],
    leads: Leads,
) -> io::Result<Pid> {
    let (input, terminal) = match (launch.setup.attachment, attached) {
        (None, _) => (file_with(&launch.line)?, None),
        (Some(Attachment::Terminal), Some(terminal)) => (file_with(&launch.line)?, Some(terminal)),
        (Some(Attachment::Input), Some(input)) => (input, None),
        // The system drops a descriptor that the receiver has no room for.
        (Some(_), None) => return Err(Errno::EMFILE.into()),
    };
    let start = |program: CString, arguments: Vec<CString>| match &terminal {
        Some(terminal) => super::terminal::spawn(launch, &program, &arguments, &input, terminal),
        None => {
            let streams = [input.as_raw_fd(), stdout.as_raw_fd(), stderr.as_raw_fd()];
            spawn(launch, program, arguments, streams, leads)
        }
    };
    let shell = launch.shell.clone();
    let arguments = launch.arguments.clone();
    match &launch.setup.rules {
        Some(rules) => crate::sandbox::confine_one(rules, shell, arguments, start),
        None => start(shell, arguments),
    }
}

fn file_with(text: &CStr) -> io::Result<OwnedFd> {
    let file = nameless_file()?;
    file.write_all_at(text.to_bytes(), 0)?;
    Ok(file.into())
}

fn spawn(
    launch: &Launch,
    program: CString,
    arguments: Vec<CString>,
    streams: [RawFd; 3],
    leads: Leads,
) -> io::Result<Pid> {
    let mut actions = PosixSpawnFileActions::init()?;
    for (stream, standard) in streams.into_iter().zip(0..) {
        actions.add_dup2(stream, standard)?;
    }
    add_chdir(&mut actions, &launch.workdir)?;

    let mut flags =
        PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF | PosixSpawnFlags::POSIX_SPAWN_SETSIGMASK;
    flags |= match leads {
        Leads::Group => PosixSpawnFlags::POSIX_SPAWN_SETPGROUP,
        Leads::Session => PosixSpawnFlags::from_bits_retain(NEW_SESSION),
    };
    #[cfg(target_os = "macos")]
    flags.insert(PosixSpawnFlags::from_bits_retain(libc::POSIX_SPAWN_CLOEXEC_DEFAULT));
    // Only a new session needs this. A shell that leads a group has a watchdog, which closed these
    // descriptors when it started.
    #[cfg(target_os = "linux")]
    if leads == Leads::Session {
        for descriptor in inheritable_descriptors() {
            actions.add_close(descriptor)?;
        }
    }

    let mut attributes = PosixSpawnAttr::init()?;
    attributes.set_flags(flags)?;
    attributes.set_sigdefault(&SigSet::all())?;
    attributes.set_sigmask(&SigSet::empty())?;

    Ok(posix_spawn(&*program, &actions, &attributes, &arguments, &launch.environment)?)
}

/// The descriptors past stderr that would stay open in a child.
pub(crate) fn inheritable_descriptors() -> Vec<RawFd> {
    let folder = if cfg!(target_os = "linux") { "/proc/self/fd" } else { "/dev/fd" };
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter(|descriptor| *descriptor > libc::STDERR_FILENO)
        // SAFETY: reading a descriptor's flags changes nothing, and fails if it has been closed.
        .filter(|descriptor| unsafe { libc::fcntl(*descriptor, libc::F_GETFD) } == 0)
        .collect()
}

fn add_chdir(actions: &mut PosixSpawnFileActions, folder: &CStr) -> io::Result<()> {
    let actions = std::ptr::from_mut(actions).cast();
    // SAFETY: nix's type is a transparent wrapper of the C one, and the call copies `folder`.
    match unsafe { libc::posix_spawn_file_actions_addchdir_np(actions, folder.as_ptr()) } {
        0 => Ok(()),
        errno => Err(io::Error::from_raw_os_error(errno)),
    }
}

/// Makes the file for a command's text. Unlike a pipe, a file takes any length at once, and bash
/// reads it in blocks.
#[cfg(target_os = "linux")]
fn nameless_file() -> io::Result<File> {
    use nix::sys::memfd::{MFdFlags, memfd_create};
    Ok(memfd_create(c"command", MFdFlags::MFD_CLOEXEC)?.into())
}

#[cfg(target_os = "macos")]
fn nameless_file() -> io::Result<File> {
    tempfile::tempfile()
}
