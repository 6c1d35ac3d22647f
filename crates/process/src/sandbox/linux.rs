//! The sandbox on Linux: Landlock for files, signals and Unix sockets, seccomp for the network, and
//! namespaces for the sandbox's own loopback and folders.

#![expect(unsafe_code, reason = "nix does not bind Landlock's version query")]

#[path = "linux/calls.rs"]
mod calls;
#[path = "linux/connect_guard.rs"]
mod connect_guard;
#[path = "linux/files.rs"]
mod files;
#[path = "linux/mount_table.rs"]
mod mount_table;
#[path = "linux/mounts.rs"]
mod mounts;
#[path = "linux/namespaces.rs"]
mod namespaces;

use std::ffi::{CString, OsString};
use std::io;
use std::os::fd::RawFd;
use std::path::Path;

use landlock::{ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreated, RulesetStatus, Scope};
use nix::errno::Errno;
use nix::libc;

pub(super) use self::calls::refuse_signals_from_descendants;
use self::calls::{Sockets, UnixSockets};
pub(super) use self::files::{Fingerprint, fingerprint, restrict_files};
pub(super) use self::mounts::{OWN_DEVICES, refresh};
pub(super) use self::namespaces::enter_namespaces;
use super::{Failure, Rules};

const NEWEST: ABI = ABI::V9;
/// Before this version of Landlock, any file could be truncated.
const OLDEST_VERSION: i64 = 3;
/// From this version on, Landlock decides which processes can be signalled.
const VERSION_WITH_SIGNALS: i64 = 6;
/// From this version on, Landlock also decides which Unix sockets can be reached.
const VERSION_WITH_SOCKETS: i64 = 9;

fn landlock_version() -> i64 {
    const ASK_FOR_VERSION: u32 = 1;
    // SAFETY: with this flag the kernel reads no memory, and makes no descriptor.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0_usize, 0_usize, ASK_FOR_VERSION) }
}

/// Says why this machine can have no sandbox, if it cannot.
pub(crate) fn check() -> Result<(), String> {
    // SAFETY: it takes no memory, and only reads a setting.
    let has_seccomp = unsafe { libc::prctl(libc::PR_GET_SECCOMP) } >= 0;
    match landlock_version() {
        ..=0 => Err("Landlock is off, or is blocked by the container; it needs Linux 6.2 or later, with `landlock` among its `lsm=` options".into()),
        1..OLDEST_VERSION => Err("this kernel's Landlock is too old; it needs Linux 6.2 or later".into()),
        _ if !has_seccomp => Err("this kernel has no seccomp".into()),
        _ => seccompiler::TargetArch::try_from(std::env::consts::ARCH).map(drop).map_err(|error| error.to_string()),
    }
}

/// Lists what sandboxes lack on this machine, and how to get each part. `obstacle` is the reason
/// why they have no namespaces, if they have none.
pub(super) fn shortcomings(obstacle: Option<&str>) -> Vec<String> {
    let mut lacking = Vec::from_iter(obstacle.map(namespaces::advice));
    if obstacle.is_some() && landlock_version() < VERSION_WITH_SOCKETS {
        lacking
            .push("commands have no Unix sockets; allow namespaces, or use Linux 7.1".to_owned());
    }
    if landlock_version() < VERSION_WITH_SIGNALS {
        lacking.push("commands can signal your other processes; Linux 6.12 stops that".to_owned());
    }
    lacking
}

/// Does nothing, because Linux's own programs all work in a sandbox.
pub(super) fn provide_programs(_folder: &Path) -> io::Result<Option<(&'static str, OsString)>> {
    Ok(None)
}

/// Calls `start` with `program` on a new thread that has confined itself. Whatever the thread
/// starts is confined too.
pub(crate) fn confine_one<T: Send>(
    rules: &Rules,
    program: CString,
    arguments: Vec<CString>,
    start: impl FnOnce(CString, Vec<CString>) -> io::Result<T> + Send,
) -> io::Result<T> {
    let sockets = Sockets { internet: rules.network, unix: unix_sockets_under_landlock() };
    let confine_and_start = || {
        confine(rules, &sockets).map_err(io::Error::other)?;
        restrict_files(rules, None).map_err(io::Error::other)?;
        start(program, arguments)
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, confine_and_start)?;
        thread.join().unwrap_or(Err(Errno::EIO.into()))
    })
}

/// Confines a keeper by all rules except those on files. `host` is the socket that the keeper takes
/// orders from.
pub(super) fn isolate(rules: &Rules, has_namespaces: bool, host: RawFd) -> Result<(), Failure> {
    let mut unix = unix_sockets_under_landlock();
    if unix == UnixSockets::None && has_namespaces && connect_guard::start(rules, host).is_ok() {
        unix = UnixSockets::Connected;
    }
    confine(rules, &Sockets { internet: rules.network || has_namespaces, unix })
}

/// A Unix socket can lead to Docker, an ssh agent or the user's tmux. So Unix sockets are allowed
/// only if Landlock can limit which ones are reached.
fn unix_sockets_under_landlock() -> UnixSockets {
    if landlock_version() >= VERSION_WITH_SOCKETS { UnixSockets::All } else { UnixSockets::None }
}

/// Confines this thread by the rules on signals, sockets and system calls.
fn confine(rules: &Rules, sockets: &Sockets) -> Result<(), Failure> {
    check()?;
    let mut ruleset = Ruleset::default()
        .handle_access(AccessFs::Refer | AccessFs::ResolveUnix)?
        .scope(Scope::from_all(NEWEST))?
        .create()?;
    // Every ruleset forbids moving files between folders, unless it grants that.
    files::grant(&mut ruleset, Path::new("/"), AccessFs::Refer.into())?;
    if sockets.unix == UnixSockets::All {
        for path in &rules.sockets {
            files::grant(&mut ruleset, path, AccessFs::ResolveUnix.into())?;
        }
    }
    enforce(ruleset)?;
    calls::keep_only(calls::FILE_CAPABILITIES)?;
    calls::restrict(sockets)
}

fn enforce(ruleset: RulesetCreated) -> Result<(), Failure> {
    match ruleset.restrict_self()?.ruleset {
        RulesetStatus::NotEnforced => Err("Landlock did not take effect".into()),
        _ => Ok(()),
    }
}

/// Adds `what` was being done to the error in `outcome`.
fn step(what: &str, outcome: Result<(), impl Into<io::Error>>) -> Result<(), Failure> {
    outcome.map_err(|error| format!("{what}: {}", error.into()).into())
}
