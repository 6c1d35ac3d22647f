//! The sandbox on Linux: Landlock for files and signals, and seccomp for the network.

#![expect(unsafe_code, reason = "nix binds neither `capset` nor Landlock's version query")]

use std::collections::BTreeMap;
use std::error::Error;
use std::ffi::CString;
use std::fs::OpenOptions;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetStatus, Scope,
};
use nix::errno::Errno;
use nix::libc;
use posse_core::Sandbox;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

type Failure = Box<dyn Error + Send + Sync>;

const NEWEST: ABI = ABI::V9;
/// Before this version of Landlock, any file could be truncated.
const OLDEST_VERSION: i64 = 3;
/// From this one on, it also decides which Unix sockets can be reached.
const VERSION_WITH_SOCKETS: i64 = 9;
/// The rest of `/dev` stays shut: it has the user's terminal, and disks that hold the hidden files.
const DEVICES: [&str; 6] = ["null", "zero", "full", "random", "urandom", "tty"];

fn landlock_version() -> i64 {
    const ASK_FOR_VERSION: u32 = 1;
    // SAFETY: with this flag the kernel reads no memory, and makes no descriptor.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0_usize, 0_usize, ASK_FOR_VERSION) }
}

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

/// Has `start` start `program`, on a thread that has bound itself and so whatever it starts.
pub(crate) fn confine<T: Send>(
    sandbox: &Sandbox,
    program: CString,
    arguments: Vec<CString>,
    start: impl FnOnce(CString, Vec<CString>) -> io::Result<T> + Send,
) -> io::Result<T> {
    let bind = || -> Result<(), Failure> {
        check()?;
        restrict_files(sandbox)?;
        drop_privileges()?;
        Ok(seccompiler::apply_filter(&filter(sandbox.network)?)?)
    };
    std::thread::scope(|scope| {
        let bound = || bind().map_err(io::Error::other).and_then(|()| start(program, arguments));
        std::thread::Builder::new()
            .spawn_scoped(scope, bound)?
            .join()
            .unwrap_or(Err(Errno::EIO.into()))
    })
}

fn restrict_files(sandbox: &Sandbox) -> Result<(), Failure> {
    let all = AccessFs::from_all(NEWEST);
    let mut rules =
        Ruleset::default().handle_access(all)?.scope(Scope::from_all(NEWEST))?.create()?;
    grant(&mut rules, Path::new("/"), AccessFs::ReadDir.into())?;
    let shut = [&sandbox.hidden[..], sandbox.other_checkout.as_slice(), &["/dev".into()]].concat();
    grant_reading(&mut rules, Path::new("/"), &shut)?;
    for path in &sandbox.readable {
        let is_hidden = sandbox.hidden.iter().any(|hidden| path.starts_with(hidden));
        if !is_hidden && !has_link_on_the_way(path) {
            grant_reading(&mut rules, path, &sandbox.hidden)?;
        }
    }
    for device in DEVICES {
        grant(&mut rules, &Path::new("/dev").join(device), all)?;
    }
    for path in &sandbox.writable {
        grant(&mut rules, path, all & !(AccessFs::MakeBlock | AccessFs::MakeChar))?;
    }
    match rules.restrict_self()?.ruleset {
        RulesetStatus::NotEnforced => Err("Landlock did not take effect".into()),
        _ => Ok(()),
    }
}

/// A link that has taken the place of one of its folders could lead to what is hidden.
fn has_link_on_the_way(path: &Path) -> bool {
    path.ancestors().any(Path::is_symlink)
}

/// Landlock only grants, so a path is `shut` by granting all that lies beside it and its ancestors.
fn grant_reading(rules: &mut RulesetCreated, path: &Path, shut: &[PathBuf]) -> Result<(), Failure> {
    if !shut.iter().any(|shut| shut.starts_with(path)) {
        return grant(rules, path, AccessFs::from_read(NEWEST));
    }
    if !shut.iter().any(|shut| shut == path) {
        for entry in path.read_dir().into_iter().flatten().flatten() {
            grant_reading(rules, &entry.path(), shut)?;
        }
    }
    Ok(())
}

/// A link is skipped, as it could lead to what is shut. So is a path that is gone.
fn grant(
    rules: &mut RulesetCreated,
    path: &Path,
    access: BitFlags<AccessFs>,
) -> Result<(), Failure> {
    let opened =
        OpenOptions::new().read(true).custom_flags(libc::O_PATH | libc::O_NOFOLLOW).open(path);
    let Ok(file) = opened else { return Ok(()) };
    let kind = file.metadata()?.file_type();
    let access = if kind.is_dir() { access } else { access & AccessFs::from_file(NEWEST) };
    if !kind.is_symlink() {
        rules.add_rule(PathBeneath::new(file, access))?;
    }
    Ok(())
}

/// Root keeps only what it needs to work in a folder that another user owns.
fn drop_privileges() -> io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    const CHOWN_DAC_OVERRIDE_FOWNER: u32 = 0b1011;
    // The version and this thread; then twice the effective, permitted and inheritable sets.
    let (mut header, mut sets) = ([VERSION_3, 0], [0_u32; 6]);
    // SAFETY: both arrays have the size and the layout that this version names.
    Errno::result(unsafe { libc::syscall(libc::SYS_capget, &raw mut header, &raw mut sets) })?;
    sets = [sets[0] & CHOWN_DAC_OVERRIDE_FOWNER, sets[1] & CHOWN_DAC_OVERRIDE_FOWNER, 0, 0, 0, 0];
    // SAFETY: as above.
    Errno::result(unsafe { libc::syscall(libc::SYS_capset, &raw mut header, &raw mut sets) })?;
    Ok(())
}

fn filter(network: bool) -> Result<BpfProgram, Failure> {
    // A Unix socket leads to Docker, an ssh agent or the user's tmux, unless Landlock guards it.
    let unix = (landlock_version() >= VERSION_WITH_SOCKETS).then_some(libc::AF_UNIX);
    let internet =
        [libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK].into_iter().filter(|_| network);
    let is_not =
        |family| SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, family as u64);
    let is_other = internet.chain(unix).map(is_not).collect::<Result<Vec<_>, _>>()?;
    let sockets = if is_other.is_empty() { Vec::new() } else { vec![SeccompRule::new(is_other)?] };

    // io_uring opens sockets without a system call, and the others reach into the binding thread.
    let always = [
        libc::SYS_io_uring_setup,
        libc::SYS_ptrace,
        libc::SYS_process_vm_readv,
        libc::SYS_process_vm_writev,
    ];
    let mut refused = BTreeMap::from(always.map(|call| (call, Vec::new())));
    refused.insert(libc::SYS_socket, sockets);
    // The same calls under their numbers in the x32 ABI.
    #[cfg(target_arch = "x86_64")]
    refused.extend([41, 425, 521, 539, 540].map(|call| (0x4000_0000 | call, Vec::new())));
    let (arch, refusal) =
        (std::env::consts::ARCH.try_into()?, SeccompAction::Errno(libc::EPERM as u32));
    Ok(SeccompFilter::new(refused, SeccompAction::Allow, refusal, arch)?.try_into()?)
}
