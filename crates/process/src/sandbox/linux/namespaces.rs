//! Giving a sandbox its own namespaces, with a loopback.

#![expect(unsafe_code, reason = "`fork` and a network device's flags have no safe API")]

use std::fs;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::libc;
use nix::sched::{CloneFlags, unshare};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, fork, getegid, geteuid, getpid};

use super::mounts::mount_own_folders;
use super::step;
use crate::sandbox::rules::Overlay;
use crate::sandbox::{Failure, Rules};

/// Moves this process, which must have one thread, to new namespaces. Returns the `overlays` that
/// could be mounted.
pub(crate) fn enter_namespaces(
    rules: &Rules,
    overlays: Vec<Overlay>,
) -> Result<Vec<Overlay>, Failure> {
    let mut kinds = CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWIPC;
    kinds.set(CloneFlags::CLONE_NEWNET, !rules.network);
    // Root mostly needs no user namespace, and sees files' real owners without one.
    if unshare(kinds).is_err() {
        step("making a user namespace", enter_user_namespace())?;
        step("making namespaces", unshare(kinds))?;
    }
    let overlays = mount_own_folders(rules, overlays)?;
    if !rules.network {
        step("starting the loopback", start_loopback())?;
    }
    Ok(overlays)
}

/// Says what a sandbox lacks because of `obstacle`, and how to get it.
pub(super) fn advice(obstacle: &str) -> String {
    let is_set_to = |setting: &str, value: &str| {
        fs::read_to_string(Path::new("/proc/sys").join(setting))
            .is_ok_and(|found| found.trim() == value)
    };
    let remedy = if is_set_to("kernel/apparmor_restrict_unprivileged_userns", "1") {
        "give posse an AppArmor profile with `userns,`, or run \
         `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`"
    } else if is_set_to("kernel/unprivileged_userns_clone", "0") {
        "run `sudo sysctl kernel.unprivileged_userns_clone=1`"
    } else if is_set_to("user/max_user_namespaces", "0") {
        "run `sudo sysctl user.max_user_namespaces=10000`"
    } else {
        "in Docker, add `--security-opt seccomp=unconfined --security-opt apparmor=unconfined`"
    };
    format!(
        "user namespaces are not allowed ({obstacle}), so commands have no localhost, /tmp, \
         /dev/shm, pseudo-terminals or `sandbox.allowHosts`, and their caches start empty\n\
         to allow them, {remedy}\n\
         or share the machine's own: `sandbox.network`, and /dev/shm, /dev/ptmx and /dev/pts in \
         `sandbox.writable`"
    )
}

fn enter_user_namespace() -> io::Result<()> {
    let user = geteuid();
    let group = getegid();
    if user.is_root() {
        unshare_with_every_user()?;
    } else {
        unshare(CloneFlags::CLONE_NEWUSER)?;
    }
    if fs::read("/proc/self/uid_map")?.is_empty() {
        fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    }
    if fs::read("/proc/self/gid_map")?.is_empty() {
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    }
    Ok(())
}

/// Enters a user namespace that maps every user. Root in a container often works in a folder of
/// another user, whom the namespace must know. Only a process outside the namespace may write such
/// a map, so a child does that.
fn unshare_with_every_user() -> io::Result<()> {
    let this_process = PathBuf::from(format!("/proc/{}", getpid()));
    let (mut wait_for_parent, tell_child) = io::pipe()?;
    // SAFETY: this process has one thread, so the child finds no lock held.
    match unsafe { fork() }? {
        ForkResult::Child => {
            drop(tell_child);
            let _ = wait_for_parent.read(&mut [0]);
            for name in ["uid_map", "gid_map"] {
                let known = fs::read_to_string(Path::new("/proc/self").join(name));
                let _ =
                    fs::write(this_process.join(name), identity_map(&known.unwrap_or_default()));
            }
            std::process::exit(0)
        }
        ForkResult::Parent { child } => {
            let unshared = unshare(CloneFlags::CLONE_NEWUSER);
            drop(tell_child);
            waitpid(child, None)?;
            Ok(unshared?)
        }
    }
}

/// Builds an id map that maps each id in the map `known` to itself.
fn identity_map(known: &str) -> String {
    let ranges = known.lines().filter_map(|line| {
        let [first, _outside, count] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(format!("{first} {first} {count}\n"))
    });
    ranges.collect()
}

fn start_loopback() -> nix::Result<()> {
    let socket = socket(AddressFamily::Inet, SockType::Datagram, SockFlag::empty(), None)?;
    let mut name = [0; libc::IFNAMSIZ];
    name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
    let flags = libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as libc::c_short };
    let request = libc::ifreq { ifr_name: name, ifr_ifru: flags };
    // SAFETY: `request` is what this call reads.
    let outcome = unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) };
    Errno::result(outcome).map(drop)
}
