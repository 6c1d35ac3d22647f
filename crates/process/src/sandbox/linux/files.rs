//! Landlock's rules on files.

use std::fs::{File, OpenOptions};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use landlock::{
    Access, AccessFs, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr,
};
use nix::libc;

use super::{NEWEST, enforce};
use crate::sandbox::{Failure, Rules};

/// The devices that a sandbox may use. The rest of `/dev` is denied: it has the user's terminal,
/// and the disks that hold the hidden files.
const DEVICES: [&str; 6] = ["null", "zero", "full", "random", "urandom", "tty"];

/// Confines this thread, and so all that it starts, by the rules on files.
pub(crate) fn restrict_files(rules: &Rules, terminal: Option<OwnedFd>) -> Result<(), Failure> {
    // Sockets are left to the rules that all of an agent's commands share.
    let all = AccessFs::from_all(NEWEST) & !AccessFs::ResolveUnix;
    let mut ruleset = Ruleset::default().handle_access(all)?.create()?;
    grant(&mut ruleset, Path::new("/"), AccessFs::ReadDir.into())?;
    let denied: Vec<PathBuf> = rules.unreadable().cloned().chain(["/dev".into()]).collect();
    grant_reading(&mut ruleset, Path::new("/"), &denied)?;
    for path in &rules.readable {
        let is_hidden = rules.hidden.iter().any(|hidden| path.starts_with(hidden));
        if !is_hidden && !has_link_on_the_way(path) {
            grant_reading(&mut ruleset, path, &rules.hidden)?;
        }
    }
    for device in DEVICES {
        grant(&mut ruleset, &Path::new("/dev").join(device), all)?;
    }
    for path in &rules.writable {
        grant(&mut ruleset, path, all & !(AccessFs::MakeBlock | AccessFs::MakeChar))?;
    }
    if let Some(terminal) = terminal {
        grant_open(&mut ruleset, terminal.into(), all)?;
    }
    enforce(ruleset)
}

pub(crate) type Fingerprint = Vec<Option<[i64; 3]>>;

/// Returns numbers that change when [`restrict_files`] would grant something different.
///
/// A rule holds for the file that a path named when the rule was made. So the numbers say which
/// file each path names. For a folder whose entries are granted one by one, they also say when the
/// folder last changed.
pub(crate) fn fingerprint(rules: &Rules) -> Fingerprint {
    let mut listed: Vec<&Path> =
        rules.unreadable().flat_map(|path| path.ancestors().skip(1)).collect();
    listed.push(Path::new("/"));
    listed.sort();
    listed.dedup();
    let listed = listed.into_iter().map(|folder| {
        let found = folder.symlink_metadata().ok()?;
        Some([found.ino() as i64, found.mtime(), found.mtime_nsec()])
    });
    let named = rules.readable.iter().chain(&rules.writable);
    let named = named.map(|path| Some([path.symlink_metadata().ok()?.ino() as i64, 0, 0]));
    listed.chain(named).collect()
}

/// Whether `path` or a folder above it is a link. Such a link could lead to what is hidden.
fn has_link_on_the_way(path: &Path) -> bool {
    path.ancestors().any(Path::is_symlink)
}

/// Grants reading of `path`, except for the `denied` paths in it. Landlock can only grant, so a
/// path is denied by granting all that lies beside it and beside its ancestors.
fn grant_reading(
    ruleset: &mut RulesetCreated,
    path: &Path,
    denied: &[PathBuf],
) -> Result<(), Failure> {
    if !denied.iter().any(|denied| denied.starts_with(path)) {
        return grant(ruleset, path, AccessFs::from_read(NEWEST));
    }
    if !denied.iter().any(|denied| denied == path) {
        for entry in path.read_dir().into_iter().flatten().flatten() {
            grant_reading(ruleset, &entry.path(), denied)?;
        }
    }
    Ok(())
}

/// Grants `access` to `path`. A link is skipped, because it could lead to what is denied. A missing
/// path is skipped too.
pub(super) fn grant(
    ruleset: &mut RulesetCreated,
    path: &Path,
    access: BitFlags<AccessFs>,
) -> Result<(), Failure> {
    match open_path(path) {
        Ok(file) => grant_open(ruleset, file, access),
        Err(_) => Ok(()),
    }
}

fn grant_open(
    ruleset: &mut RulesetCreated,
    file: File,
    access: BitFlags<AccessFs>,
) -> Result<(), Failure> {
    let kind = file.metadata()?.file_type();
    let access = if kind.is_dir() { access } else { access & AccessFs::from_file(NEWEST) };
    if !kind.is_symlink() {
        ruleset.add_rule(PathBeneath::new(file, access))?;
    }
    Ok(())
}

/// Opens a handle on `path`, without reading it and without following it if it is a link.
pub(super) fn open_path(path: &Path) -> std::io::Result<File> {
    OpenOptions::new().read(true).custom_flags(libc::O_PATH | libc::O_NOFOLLOW).open(path)
}

/// A path that names the open `file`, even if its own path is renamed or covered by a mount.
pub(super) fn by_descriptor(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}
