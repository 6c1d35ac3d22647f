//! Telling that a file is unchanged without reading it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::fs::{FileType, Stat};

const NANOS_PER_SECOND: u64 = 1_000_000_000;
/// The times of files come from a clock that moves in steps of up to 10 ms.
const CLOCK_STEP: Duration = Duration::from_millis(25);
/// Some file systems keep only whole seconds, or only the even ones.
const COARSE_CLOCK_STEP: Duration = Duration::from_millis(2025);

/// A time on the clock that files get their times from, in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FileTime(u64);

impl FileTime {
    #[expect(clippy::disallowed_methods, reason = "files get their times from the real clock")]
    pub fn now() -> Self {
        Self::of(SystemTime::now())
    }

    pub fn of(time: SystemTime) -> Self {
        Self(time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64)
    }

    /// Whether a file with this time got it before `moment`, however coarse the file's clock is.
    pub fn is_surely_before(self, moment: Self) -> bool {
        let step =
            if self.0.is_multiple_of(NANOS_PER_SECOND) { COARSE_CLOCK_STEP } else { CLOCK_STEP };
        self.0.saturating_add(step.as_nanos() as u64) < moment.0
    }
}

/// What `stat` said of a file or a folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub inode: u64,
    pub size: u64,
    pub mode: u64,
    pub modified: u64,
    pub changed: u64,
    /// Whether the file was so fresh that another change could have left its times as they are.
    pub is_recent: bool,
}

impl Stamp {
    /// `now` must have been read before `stat` was.
    #[allow(clippy::unnecessary_cast, reason = "the types differ between systems")]
    pub fn of(stat: &Stat, now: FileTime) -> Self {
        let nanos = |seconds: u64, rest| seconds.wrapping_mul(NANOS_PER_SECOND).wrapping_add(rest);
        let changed = nanos(stat.st_ctime as u64, stat.st_ctime_nsec as u64);
        Self {
            inode: stat.st_ino as u64,
            size: stat.st_size as u64,
            mode: stat.st_mode as u64,
            modified: nanos(stat.st_mtime as u64, stat.st_mtime_nsec as u64),
            changed,
            is_recent: !FileTime(changed).is_surely_before(now),
        }
    }

    /// Whether the file is certain to be the same when it has the stamp `later`.
    pub fn still_holds(&self, later: &Self) -> bool {
        !self.is_recent && self == later
    }

    /// Whether `stat` said the same both times. That proves nothing if this stamp is recent.
    pub fn looks_like(&self, later: &Self) -> bool {
        *self == Self { is_recent: self.is_recent, ..*later }
    }

    pub fn file_type(&self) -> FileType {
        FileType::from_raw_mode(self.mode as _)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stamp_proves_nothing_until_the_clock_of_its_file_system_has_moved_on() {
        let mut stat = rustix::fs::stat("/").unwrap();
        stat.st_ctime = 100;
        for (nanos, millis_later, holds) in
            [(1, 5, false), (1, 100, true), (0, 1500, false), (0, 3000, true)]
        {
            stat.st_ctime_nsec = nanos;
            let stamp = Stamp::of(&stat, FileTime((100_000 + millis_later) * 1_000_000));
            assert_eq!(stamp.still_holds(&stamp), holds, "{nanos} ns, {millis_later} ms later");
        }
    }
}
