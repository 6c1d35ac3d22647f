//! What a sandbox has of its own: a loopback, shared memory, pseudo-terminals and overlays.

#![expect(unsafe_code, reason = "`fork` and a network device's flags have no safe API")]

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::libc;
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, unshare};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, fork, getegid, geteuid, getpid};

use super::files::{by_descriptor, open_path};
use crate::sandbox::rules::Overlay;
use crate::sandbox::{Failure, Rules};

/// A command in namespaces may write to these, since what it finds there is its sandbox's own.
pub(crate) const OWN_DEVICES: [&str; 3] = [SHARED_MEMORY, TERMINALS, "/dev/ptmx"];
const SHARED_MEMORY: &str = "/dev/shm";
const TERMINALS: &str = "/dev/pts";

/// Moves this process, which has one thread, to new namespaces. Returns the `overlays` that it got.
pub(crate) fn enter_namespaces(
    rules: &Rules,
    mut overlays: Vec<Overlay>,
) -> Result<Vec<Overlay>, Failure> {
    let mut kinds = CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWIPC;
    kinds.set(CloneFlags::CLONE_NEWNET, !rules.network);
    // Root mostly needs no user namespace, and sees files' real owners without one.
    if unshare(kinds).is_err() {
        step("making a user namespace", enter_user_namespace())?;
        step("making namespaces", unshare(kinds))?;
    }
    // Nothing that is mounted from here on shows outside.
    let one_way = MsFlags::MS_REC | MsFlags::MS_SLAVE;
    step("mounting", mount(None::<&str>, "/", None::<&str>, one_way, None::<&str>))?;

    let mut covered = vec![Path::new(SHARED_MEMORY), Path::new(TERMINALS)];
    covered.extend(overlays.iter().map(|overlay| Path::new(&overlay.folder)));
    let is_covered = |path: &&PathBuf| covered.iter().any(|folder| path.starts_with(folder));
    let still_writable: Vec<_> = (rules.writable.iter().filter(is_covered))
        .filter_map(|path| Some((path, open_path(path).ok()?)))
        .collect();

    // Some file systems cannot hold a layer. The host then gives the tool another folder.
    overlays.retain(|overlay| mount_overlay(overlay).is_ok());
    step("mounting /dev/shm", mount_new("tmpfs", SHARED_MEMORY, "mode=1777"))?;
    step("mounting /dev/pts", mount_new("devpts", TERMINALS, "ptmxmode=0666,mode=0600"))?;
    for (path, original) in still_writable {
        step("uncovering a writable path", uncover(path, &original))?;
    }
    if !rules.network {
        step("starting the loopback", start_loopback())?;
    }
    Ok(overlays)
}

/// An overlay remembers which names it did not find, and which file each other name meant. It
/// forgets that when it is mounted again.
pub(crate) fn refresh(overlay: &Overlay) {
    let again = MsFlags::MS_REMOUNT | MsFlags::MS_NOSUID;
    // This fails if the user has removed the folder, and the overlay with it.
    let _ = mount(None::<&str>, overlay.folder.as_os_str(), None::<&str>, again, None::<&str>);
}

/// Says what a sandbox lacks because of `obstacle`, and how to get it.
pub(super) fn advice(obstacle: &str) -> String {
    let is = |setting: &str, value: &str| {
        fs::read_to_string(Path::new("/proc/sys").join(setting)).is_ok_and(|is| is.trim() == value)
    };
    let remedy = if is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        "give posse an AppArmor profile with `userns,`, or run \
         `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`"
    } else if is("kernel/unprivileged_userns_clone", "0") {
        "run `sudo sysctl kernel.unprivileged_userns_clone=1`"
    } else if is("user/max_user_namespaces", "0") {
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

fn step(what: &str, outcome: Result<(), impl Into<io::Error>>) -> Result<(), Failure> {
    outcome.map_err(|error| format!("{what}: {}", error.into()).into())
}

fn enter_user_namespace() -> io::Result<()> {
    let (user, group) = (geteuid(), getegid());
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

/// Root in a container often works in a folder of another user's, whom the namespace must know.
/// Only a process outside it can say so.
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
                let _ = fs::write(this_process.join(name), unchanged(&known.unwrap_or_default()));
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

/// A map of ids that gives each id which the map `known` has its own number.
fn unchanged(known: &str) -> String {
    let ranges = known.lines().filter_map(|line| {
        let [first, _outside, count] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(format!("{first} {first} {count}\n"))
    });
    ranges.collect()
}

fn mount_new(kind: &str, folder: &str, options: &str) -> nix::Result<()> {
    match mount(Some(kind), folder, Some(kind), MsFlags::MS_NOSUID, Some(options)) {
        // A machine that lacks the folder has no program that needs it.
        Err(Errno::ENOENT) => Ok(()),
        outcome => outcome,
    }
}

fn mount_overlay(overlay: &Overlay) -> io::Result<()> {
    let folder = Path::new(&overlay.folder);
    let original = open_path(folder)?;
    if let Some(layer) = &overlay.layer {
        return mount_with_layer(folder, &original, Path::new(layer));
    }
    // The overlay then covers the memory that holds its layer.
    mount(Some("tmpfs"), folder, Some("tmpfs"), MsFlags::MS_NOSUID, None::<&str>)?;
    mount_with_layer(folder, &original, folder).inspect_err(|_| {
        let _ = umount2(folder, MntFlags::MNT_DETACH);
    })
}

fn mount_with_layer(folder: &Path, original: &File, layer: &Path) -> io::Result<()> {
    let [changes, work] = ["changes", "work"].map(|name| layer.join(name));
    fs::create_dir_all(&changes)?;
    fs::create_dir_all(&work)?;
    // Named by their descriptors, the folders need no escaping, and none is a link.
    let (changes, work) = (open_path(&changes)?, open_path(&work)?);
    let [lower, upper, scratch] = [original, &changes, &work].map(by_descriptor);
    fs::set_permissions(&upper, original.metadata()?.permissions())?;
    // Without `volatile`, closing a sandbox would write the whole disk's pending data.
    let options =
        format!("lowerdir={lower},upperdir={upper},workdir={scratch},userxattr,index=off,volatile");
    mount(Some("overlay"), folder, Some("overlay"), MsFlags::MS_NOSUID, Some(options.as_str()))?;
    // This mark of `volatile` would keep the next sandbox from using the layer.
    let _ = fs::remove_dir_all(Path::new(&scratch).join("work/incompat"));
    Ok(())
}

/// Makes `path` name its `original` again, after another folder was mounted over it.
fn uncover(path: &Path, original: &File) -> io::Result<()> {
    let kind = original.metadata()?.file_type();
    if kind.is_symlink() {
        return Ok(());
    }
    if kind.is_dir() {
        fs::create_dir_all(path)?;
    } else if !path.exists() {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        File::create(path)?;
    }
    let bind = MsFlags::MS_BIND | MsFlags::MS_REC;
    Ok(mount(Some(by_descriptor(original).as_str()), path, None::<&str>, bind, None::<&str>)?)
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
