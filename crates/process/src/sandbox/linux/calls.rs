//! The system calls that a sandbox refuses, through seccomp and root's capabilities.

#![expect(unsafe_code, reason = "nix does not bind `capset`")]

use std::collections::BTreeMap;
use std::io;

use nix::errno::Errno;
use nix::libc;
use nix::unistd::getpid;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use crate::sandbox::Failure;

/// `CAP_CHOWN`, `CAP_DAC_OVERRIDE` and `CAP_FOWNER`: what root needs to work in a folder that
/// another user owns.
pub(super) const FILE_CAPABILITIES: u32 = 0b1011;
/// `CAP_SYS_PTRACE`.
pub(super) const TRACE_CAPABILITY: u32 = 1 << 19;

/// The kinds of socket that a sandbox may make.
pub(super) struct Sockets {
    pub internet: bool,
    pub unix: UnixSockets,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum UnixSockets {
    None,
    /// Only the kinds that send nothing before a `connect`.
    Connected,
    All,
}

/// Drops all of this thread's capabilities except those in the mask `capabilities`.
pub(super) fn keep_only(capabilities: u32) -> io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    // The version and this thread; then twice the effective, permitted and inheritable sets.
    let (mut header, mut sets) = ([VERSION_3, 0], [0_u32; 6]);
    // SAFETY: both arrays have the size and the layout that this version names.
    Errno::result(unsafe { libc::syscall(libc::SYS_capget, &raw mut header, &raw mut sets) })?;
    sets = [sets[0] & capabilities, sets[1] & capabilities, 0, 0, 0, 0];
    // SAFETY: as above.
    Errno::result(unsafe { libc::syscall(libc::SYS_capset, &raw mut header, &raw mut sets) })?;
    Ok(())
}

/// Refuses every kind of socket that `sockets` does not allow, and the system calls that would get
/// around the sandbox.
pub(super) fn restrict(sockets: &Sockets) -> Result<(), Failure> {
    // io_uring opens sockets without a system call, and the others reach into posse's processes.
    let always = [
        libc::SYS_io_uring_setup,
        libc::SYS_ptrace,
        libc::SYS_process_vm_readv,
        libc::SYS_process_vm_writev,
    ];
    let mut refused = BTreeMap::from(always.map(|call| (call, Vec::new())));
    refused.insert(libc::SYS_socket, rules_against_other(sockets)?);
    // The same calls under their numbers in the x32 ABI.
    #[cfg(target_arch = "x86_64")]
    refused.extend([41, 42, 425, 521, 539, 540].map(|call| (0x4000_0000 | call, Vec::new())));
    refuse(refused)
}

fn rules_against_other(sockets: &Sockets) -> Result<Vec<SeccompRule>, Failure> {
    let mut families = Vec::new();
    if sockets.internet {
        families.extend([libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK]);
    }
    if sockets.unix != UnixSockets::None {
        families.push(libc::AF_UNIX);
    }
    if families.is_empty() {
        return Ok(Vec::new());
    }
    let is_not = |family| first_argument(SeccompCmpOp::Ne, family);
    let is_other = families.into_iter().map(is_not).collect::<Result<_, _>>()?;
    let mut rules = vec![SeccompRule::new(is_other)?];
    if sockets.unix == UnixSockets::Connected {
        // Only the low four bits are the socket's type. The bits above them are flags.
        let kind_is = SeccompCmpOp::MaskedEq(0xf);
        for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
            let is_unix = first_argument(SeccompCmpOp::Eq, libc::AF_UNIX)?;
            let is_kind =
                SeccompCondition::new(1, SeccompCmpArgLen::Dword, kind_is.clone(), kind as u64)?;
            rules.push(SeccompRule::new(vec![is_unix, is_kind])?);
        }
    }
    Ok(rules)
}

/// Keeps a command from ending or stopping its own watchdog by mistake, as with `kill $PPID`. A
/// command that finds another way loses its own output, and is still ended with the sandbox.
pub(crate) fn refuse_signals_from_descendants() -> Result<(), Failure> {
    let is_for_this_process = first_argument(SeccompCmpOp::Eq, getpid().as_raw())?;
    refuse(BTreeMap::from([(libc::SYS_kill, vec![SeccompRule::new(vec![is_for_this_process])?])]))
}

fn first_argument(is: SeccompCmpOp, value: libc::c_int) -> Result<SeccompCondition, Failure> {
    Ok(SeccompCondition::new(0, SeccompCmpArgLen::Dword, is, value as u64)?)
}

/// Makes each of `calls` fail with `EPERM` when one of its rules matches. A call with no rules
/// always fails.
fn refuse(calls: BTreeMap<i64, Vec<SeccompRule>>) -> Result<(), Failure> {
    let refusal = SeccompAction::Errno(libc::EPERM as u32);
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(calls, SeccompAction::Allow, refusal, architecture)?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}
