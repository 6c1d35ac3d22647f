//! Starting the shell on a terminal.
//!
//! `posix_spawn` cannot make a terminal the controlling one on every system, so this forks.

#![expect(unsafe_code, reason = "the child sets itself up between `fork` and `exec`")]

use std::ffi::{CStr, CString, OsStr};
use std::io;
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::unistd::{Pid, setsid};

use super::inheritable_descriptors;
use crate::wire::Launch;

/// Starts `program` as the leader of a session that `terminal` controls.
#[expect(clippy::disallowed_methods, reason = "this is what `Processes` is built on")]
pub(super) fn spawn(
    launch: &Launch,
    program: &CStr,
    arguments: &[CString],
    input: &OwnedFd,
    terminal: &OwnedFd,
) -> io::Result<Pid> {
    let mut command = Command::new(os_text(program));
    if let Some((name, rest)) = arguments.split_first() {
        command.arg0(os_text(name)).args(rest.iter().map(|argument| os_text(argument)));
    }
    command.env_clear().envs(launch.environment.iter().filter_map(|pair| name_and_value(pair)));
    command.current_dir(os_text(&launch.workdir));
    command.stdin(input.try_clone()?).stdout(terminal.try_clone()?).stderr(terminal.try_clone()?);
    let inherited = inheritable_descriptors();
    // SAFETY: `take_terminal` makes only async-signal-safe calls, and allocates nothing.
    unsafe { command.pre_exec(move || take_terminal(&inherited)) };
    Ok(Pid::from_raw(command.spawn()?.id() as i32))
}

fn take_terminal(inherited: &[RawFd]) -> io::Result<()> {
    setsid()?;
    // SAFETY: this request takes no memory.
    Errno::result(unsafe { libc::ioctl(libc::STDOUT_FILENO, libc::TIOCSCTTY as _, 0) })?;
    for kind in Signal::iterator() {
        // SAFETY: no handler is installed. KILL and STOP refuse, and have their default anyway.
        let _ = unsafe { signal(kind, SigHandler::SigDfl) };
    }
    for descriptor in inherited {
        // SAFETY: this only marks the descriptor, and fails if it has been closed.
        unsafe { libc::fcntl(*descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
    Ok(SigSet::empty().thread_set_mask()?)
}

fn os_text(text: &CStr) -> &OsStr {
    OsStr::from_bytes(text.to_bytes())
}

fn name_and_value(pair: &CStr) -> Option<(&OsStr, &OsStr)> {
    let mut parts = pair.to_bytes().splitn(2, |byte| *byte == b'=').map(OsStr::from_bytes);
    parts.next().zip(parts.next())
}
