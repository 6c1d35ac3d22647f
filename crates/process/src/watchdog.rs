//! Turning a fresh copy of the host's executable into a watchdog, or a sandbox's keeper.

#![expect(unsafe_code, reason = "signal handlers and inherited descriptors have no safe API")]

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, IntoRawFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::atomic::{AtomicI32, Ordering};

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use nix::unistd::{dup2_stdin, setsid};

use crate::sandbox;
use crate::supervisor::{self, RunsIn};

/// The only argument of a watchdog.
pub(crate) const FLAG: &str = "--posse-watchdog";
/// The only argument of a keeper.
pub(crate) const KEEPER_FLAG: &str = "--posse-sandbox";

/// The descriptor that the signal handler writes to. Only a watchdog process sets it.
static SIGNALS: AtomicI32 = AtomicI32::new(-1);

/// Serves as a watchdog and never returns, if this process was started as one. In an ordinary
/// start it returns at once.
///
/// Call it first in `main`, before any file is opened or thread started.
pub fn serve_if_watchdog() {
    if started_as_watchdog() {
        std::process::exit(serve().is_err().into());
    }
}

/// A path that starts this program again, for [`Options::watchdog`](crate::Options::watchdog).
/// On Linux it works even after the program's file was replaced or deleted.
pub fn own_executable() -> Option<PathBuf> {
    if cfg!(target_os = "linux") {
        Some(PathBuf::from("/proc/self/exe")).filter(|path| path.exists())
    } else {
        std::env::current_exe().ok()
    }
}

/// On Linux, keeps processes of the same user from reading this one's memory and environment, and
/// so its keys. Elsewhere it does nothing.
pub fn make_undumpable() {
    #[cfg(target_os = "linux")]
    if let Err(error) = nix::sys::prctl::set_dumpable(false) {
        tracing::warn!(%error, "commands may be able to read this process's memory");
    }
}

/// Takes what this process has inherited past stderr. Call it once, before anything else is opened.
pub fn take_inherited_descriptors() -> Vec<std::os::fd::OwnedFd> {
    // SAFETY: nothing else owns these, as they were open before `main` began.
    let own = |descriptor| unsafe { std::os::fd::FromRawFd::from_raw_fd(descriptor) };
    supervisor::inheritable_descriptors().into_iter().map(own).collect()
}

pub(crate) fn started_as_watchdog() -> bool {
    started_with(FLAG) || started_with(KEEPER_FLAG)
}

fn started_with(flag: &str) -> bool {
    std::env::args_os().skip(1).eq([flag])
}

/// The only variables of the host's that a watchdog or a keeper gets. The dynamic loader may need
/// them.
pub(crate) fn environment() -> impl Iterator<Item = (&'static str, OsString)> {
    let names = ["LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "DYLD_FALLBACK_LIBRARY_PATH"];
    names.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)))
}

fn serve() -> io::Result<()> {
    // A watchdog must not keep a folder in use.
    std::env::set_current_dir("/")?;
    drop(take_inherited_descriptors());
    let host = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    dup2_stdin(File::open("/dev/null")?)?;
    if !started_with(KEEPER_FLAG) {
        return supervise(host);
    }
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_name(c"posse-sandbox")?;
    sandbox::serve_as_keeper(host)
}

/// Makes this process a watchdog. It must have one thread and no children.
pub(crate) fn supervise(host: UnixStream) -> io::Result<()> {
    setsid()?;
    // A watchdog's memory holds the environments of earlier commands, including variables that have
    // been hidden since.
    make_undumpable();
    #[cfg(target_os = "linux")]
    {
        nix::sys::prctl::set_child_subreaper(true)?;
        nix::sys::prctl::set_name(c"posse-watchdog")?;
    }
    supervisor::serve(host, RunsIn::Watchdog { signals: catch_signals()? })
}

/// Returns a socket on which each caught signal arrives as a byte.
fn catch_signals() -> io::Result<UnixStream> {
    let (receiver, sender) = UnixStream::pair()?;
    receiver.set_nonblocking(true)?;
    sender.set_nonblocking(true)?;
    SIGNALS.store(sender.into_raw_fd(), Ordering::Relaxed);

    let flags = SaFlags::SA_RESTART | SaFlags::SA_NOCLDSTOP;
    let action = SigAction::new(SigHandler::Handler(forward), flags, SigSet::empty());
    for signal in [Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGINT] {
        // SAFETY: the handler is async-signal-safe.
        unsafe { sigaction(signal, &action) }?;
    }
    // The mask is inherited from whichever thread of the host started this process.
    SigSet::from(Signal::SIGPIPE).thread_set_mask()?;
    Ok(receiver)
}

/// The signal handler. It writes the signal's number to [`SIGNALS`].
extern "C" fn forward(signal: libc::c_int) {
    let errno = Errno::last_raw();
    let byte = signal as u8;
    // SAFETY: the socket is never closed, and `byte` is readable.
    unsafe { libc::write(SIGNALS.load(Ordering::Relaxed), (&raw const byte).cast(), 1) };
    Errno::set_raw(errno);
}
