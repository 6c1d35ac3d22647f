//! The folders of which a sandbox has its own version: shared memory, pseudo-terminals and
//! overlays.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sys::statvfs::statvfs;

use super::files::{by_descriptor, open_path};
use super::mount_table::mount_points;
use super::step;
use crate::sandbox::rules::Overlay;
use crate::sandbox::{Failure, Rules};

/// A command in namespaces may write to these, since what it finds there is its sandbox's own.
pub(crate) const OWN_DEVICES: [&str; 3] = [SHARED_MEMORY, TERMINALS, "/dev/ptmx"];
const SHARED_MEMORY: &str = "/dev/shm";
const TERMINALS: &str = "/dev/pts";

/// Mounts the sandbox's own folders, and returns the `overlays` that could be mounted. This process
/// must have its own mount namespace.
pub(super) fn mount_own_folders(
    rules: &Rules,
    mut overlays: Vec<Overlay>,
) -> Result<Vec<Overlay>, Failure> {
    // Nothing that is mounted from here on shows outside.
    let one_way = MsFlags::MS_REC | MsFlags::MS_SLAVE;
    step("mounting", mount(None::<&str>, "/", None::<&str>, one_way, None::<&str>))?;

    // The new mounts cover some paths that the rules allow. Those are opened now, so that they can
    // be mounted on top again afterwards.
    let mut covered = vec![Path::new(SHARED_MEMORY), Path::new(TERMINALS)];
    covered.extend(overlays.iter().map(|overlay| Path::new(&overlay.folder)));
    let is_covered = |path: &&PathBuf| covered.iter().any(|folder| path.starts_with(folder));
    let hold_covered = |paths: &[PathBuf]| -> Vec<(PathBuf, File)> {
        let covered = paths.iter().filter(is_covered).filter(|path| !path.is_symlink());
        covered.filter_map(|path| Some((path.clone(), open_path(path).ok()?))).collect()
    };
    let readable = hold_covered(&rules.readable);
    let writable = hold_covered(&rules.writable);

    // An overlay would hide what is mounted in its folder, and some file systems cannot hold a
    // layer. The host then gives the tool another folder.
    let table = if overlays.is_empty() { Vec::new() } else { fs::read("/proc/self/mounts")? };
    let mounts = mount_points(&table);
    let has_mount_inside =
        |folder: &Path| mounts.iter().any(|point| point != folder && point.starts_with(folder));
    overlays.retain(|overlay| {
        !has_mount_inside(overlay.folder.as_ref()) && mount_overlay(overlay).is_ok()
    });
    step("mounting /dev/shm", mount_new("tmpfs", SHARED_MEMORY, "mode=1777"))?;
    step("mounting /dev/pts", mount_new("devpts", TERMINALS, "ptmxmode=0666,mode=0600"))?;
    // All that lies in a folder of the sandbox's own can be read, whatever the rules say. So a path
    // that holds something hidden stays covered.
    let holds_hidden = |path: &Path| rules.hidden.iter().any(|hidden| hidden.starts_with(path));
    for (path, original) in readable.iter().filter(|(path, _)| !holds_hidden(path)) {
        step(
            "uncovering the workspace",
            uncover(path, original).and_then(|()| make_read_only(path)),
        )?;
    }
    for (path, original) in &writable {
        step("uncovering a writable path", uncover(path, original))?;
    }
    Ok(overlays)
}

/// Makes an overlay show its folder as it is now. An overlay remembers which names it did not find,
/// and which file each other name meant. It forgets that when it is remounted.
pub(crate) fn refresh(overlay: &Overlay) {
    let again = MsFlags::MS_REMOUNT | MsFlags::MS_NOSUID;
    // This fails if the user has removed the folder, and the overlay with it.
    let _ = mount(None::<&str>, overlay.folder.as_os_str(), None::<&str>, again, None::<&str>);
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
    // The layer is a tmpfs on the folder itself, which the overlay then covers.
    mount(Some("tmpfs"), folder, Some("tmpfs"), MsFlags::MS_NOSUID, None::<&str>)?;
    mount_with_layer(folder, &original, folder).inspect_err(|_| {
        let _ = umount2(folder, MntFlags::MNT_DETACH);
    })
}

fn mount_with_layer(folder: &Path, original: &File, layer: &Path) -> io::Result<()> {
    let [changes, work] = ["changes", "work"].map(|name| layer.join(name));
    fs::create_dir_all(&changes)?;
    fs::create_dir_all(&work)?;
    // The options name the folders by their descriptors, so that no path needs escaping and none is
    // a link.
    let changes = open_path(&changes)?;
    let work = open_path(&work)?;
    let [lower, upper, scratch] = [original, &changes, &work].map(by_descriptor);
    fs::set_permissions(&upper, original.metadata()?.permissions())?;
    // Without `volatile`, closing a sandbox would write the whole disk's pending data.
    let options =
        format!("lowerdir={lower},upperdir={upper},workdir={scratch},userxattr,index=off,volatile");
    mount(Some("overlay"), folder, Some("overlay"), MsFlags::MS_NOSUID, Some(options.as_str()))?;
    // `volatile` leaves this mark, which would keep the next sandbox from using the layer.
    let _ = fs::remove_dir_all(Path::new(&scratch).join("work/incompat"));
    Ok(())
}

/// Makes `path` name its `original` again, after another folder was mounted over it.
fn uncover(path: &Path, original: &File) -> io::Result<()> {
    if original.metadata()?.is_dir() {
        fs::create_dir_all(path)?;
    } else if !path.exists() {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        File::create(path)?;
    }
    let bind = MsFlags::MS_BIND | MsFlags::MS_REC;
    Ok(mount(Some(by_descriptor(original).as_str()), path, None::<&str>, bind, None::<&str>)?)
}

fn make_read_only(path: &Path) -> io::Result<()> {
    // In a user namespace, a mount must keep these flags. Both types give them the same bits.
    let locked = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    let kept = MsFlags::from_bits_truncate(statvfs(path)?.flags().bits()) & locked;
    let flags = MsFlags::MS_REMOUNT | MsFlags::MS_BIND | MsFlags::MS_RDONLY | kept;
    Ok(mount(None::<&str>, path, None::<&str>, flags, None::<&str>)?)
}
