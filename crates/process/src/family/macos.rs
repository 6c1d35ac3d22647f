//! The process table, from libproc.

#![expect(unsafe_code, reason = "libproc has no safe binding")]

use std::mem::MaybeUninit;

use nix::libc;
use nix::unistd::{Pid, getsid};

use super::Entry;

/// macOS gives out no higher process id.
const MAX_PID: usize = 99_999;

pub(super) fn read() -> Vec<Entry> {
    let mut pids: Vec<libc::pid_t> = vec![0; MAX_PID];
    let size = size_of_val(pids.as_slice()) as libc::c_int;
    // SAFETY: the buffer is writable for `size` bytes.
    let count = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size) };
    pids.into_iter().take(count.max(0) as usize).filter(|pid| *pid > 0).filter_map(entry).collect()
}

fn entry(pid: libc::pid_t) -> Option<Entry> {
    let mut info = MaybeUninit::<libc::proc_bsdinfo>::zeroed();
    let size = size_of_val(&info) as libc::c_int;
    // SAFETY: `info` is writable for `size` bytes.
    let filled = unsafe {
        libc::proc_pidinfo(pid, libc::PROC_PIDTBSDINFO, 0, info.as_mut_ptr().cast(), size)
    };
    // SAFETY: the struct holds only integers, and began as zeros.
    let info = (filled == size).then(|| unsafe { info.assume_init() })?;
    let pid = Pid::from_raw(pid);
    Some(Entry {
        pid,
        parent: Pid::from_raw(info.pbi_ppid as libc::pid_t),
        group: Pid::from_raw(info.pbi_pgid as libc::pid_t),
        session: getsid(Some(pid)).ok()?,
        zombie: info.pbi_status == libc::SZOMB,
    })
}
