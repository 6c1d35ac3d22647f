//! The limit on open files.

use std::io;
use std::sync::OnceLock;

use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// The limit that this process began with. It is set only if the limit has been raised.
static FIRST_LIMIT: OnceLock<u64> = OnceLock::new();

/// macOS refuses a limit above one of its own, which is at least this.
const MACOS_OPEN_MAX: u64 = 10_240;

/// Lets this process open as many files as the system allows. Commands that run under a watchdog
/// keep the old limit, because a program that uses `select` breaks on a high descriptor.
pub fn raise_open_file_limit() {
    let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else { return };
    let raise = |limit| limit > soft && setrlimit(Resource::RLIMIT_NOFILE, limit, hard).is_ok();
    if raise(hard) || raise(MACOS_OPEN_MAX) {
        let _ = FIRST_LIMIT.set(soft);
    }
}

/// The limit for commands, if it is not this process's.
pub(crate) fn limit_for_commands() -> Option<u64> {
    FIRST_LIMIT.get().copied()
}

pub(crate) fn lower_limit(soft: u64) -> io::Result<()> {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    Ok(setrlimit(Resource::RLIMIT_NOFILE, soft.min(hard), hard)?)
}

/// Whether `error` says that this process, or the whole system, can open no more files.
pub(crate) fn have_run_out(error: &io::Error) -> bool {
    matches!(error.raw_os_error().map(Errno::from_raw), Some(Errno::EMFILE | Errno::ENFILE))
}
