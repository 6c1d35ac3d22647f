//! Telling whether the store is on a disk that other machines may share.

use std::path::Path;

/// A warning, if `folder` is on a network file system. SQLite's log is shared through memory, which
/// two machines cannot share.
pub fn network_disk_warning(folder: &Path) -> Option<String> {
    let disk = folder.ancestors().find_map(|folder| rustix::fs::statfs(folder).ok())?;
    is_remote(&disk).then(|| {
        format!(
            "the sessions in {} are on a network file system, and are damaged if two machines use \
             them at once; set POSSE_HOME to a folder on a local disk",
            folder.display()
        )
    })
}

#[cfg(target_os = "linux")]
fn is_remote(disk: &rustix::fs::StatFs) -> bool {
    const NFS: u32 = 0x6969;
    const SMB: [u32; 3] = [0x517b, 0xfe53_4d42, 0xff53_4d42];
    const AFS: [u32; 2] = [0x5346_414f, 0x6b41_4653];
    const CEPH: u32 = 0x00c3_6400;
    const LUSTRE: u32 = 0x0bd0_0bd0;
    const GPFS: u32 = 0x4750_4653;
    let kind = disk.f_type as u32;
    [NFS, CEPH, LUSTRE, GPFS].iter().chain(&SMB).chain(&AFS).any(|remote| *remote == kind)
}

#[cfg(target_os = "macos")]
fn is_remote(disk: &rustix::fs::StatFs) -> bool {
    const MNT_LOCAL: u32 = 0x1000;
    disk.f_flags & MNT_LOCAL == 0
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn nfs_is_remote_and_memory_is_not() {
        assert_eq!(network_disk_warning(Path::new("/dev/shm/not/made/yet")), None);
        let mut disk = rustix::fs::statfs("/dev/shm").unwrap();
        disk.f_type = rustix::fs::NFS_SUPER_MAGIC;
        assert!(is_remote(&disk));
    }
}
