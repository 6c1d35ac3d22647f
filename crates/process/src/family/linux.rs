//! The process table, from /proc.

use std::fs::File;
use std::io::Read;

use nix::unistd::Pid;

use super::Entry;

pub(super) fn read() -> Vec<Entry> {
    let folders = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let entries = folders.filter_map(|folder| {
        let pid = Pid::from_raw(folder.file_name().to_str()?.parse().ok()?);
        let mut stat = [0; 256];
        let length = File::open(folder.path().join("stat")).ok()?.read(&mut stat).ok()?;
        parse(pid, &stat[..length])
    });
    entries.collect()
}

fn parse(pid: Pid, stat: &[u8]) -> Option<Entry> {
    // The name before these fields may hold any byte, parentheses too.
    let after_name = stat.rsplit(|byte| *byte == b')').next()?;
    let mut fields = str::from_utf8(after_name).ok()?.split_whitespace();
    let zombie = matches!(fields.next()?, "Z" | "X");
    // A process in its last moment has no group or session, which shows as 0 or -1.
    let mut id = || fields.next()?.parse().ok().filter(|id| *id > 0).map(Pid::from_raw);
    Some(Entry { pid, parent: id()?, group: id()?, session: id()?, zombie })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pose_as_the_fields_after_it() {
        let [pid, parent, group, session] = [7, 4, 5, 6].map(Pid::from_raw);
        let entry = parse(pid, b"7 (\xff) Z 1 1 1) S 4 5 6 0 -1");
        assert_eq!(entry, Some(Entry { pid, parent, group, session, zombie: false }));
    }
}
