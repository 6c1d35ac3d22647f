//! Learning that children have ended.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::mpsc::{Receiver, Sender, channel};

use nix::errno::Errno;
use nix::libc;
use nix::unistd::Pid;

use super::RunsIn;

const CHILD_ENDED: u8 = libc::SIGCHLD as u8;

/// Collects a supervisor's children. Its descriptor is readable when a child has ended or a signal
/// has come.
pub(super) struct Reaper {
    /// Each byte on this socket is a signal's number.
    wakeups: UnixStream,
    /// A supervisor on a thread must not take the host's SIGCHLD, or reap the host's other
    /// children. So a second thread waits for each shell by its id. A watchdog has no waiter.
    waiter: Option<Waiter>,
}

struct Waiter {
    shells: Sender<Pid>,
    statuses: Receiver<Option<ExitStatus>>,
}

pub(super) struct Reaped {
    /// This is `Some` if the shell has ended. The inner status is missing if the host reaped the
    /// shell itself, or ignores SIGCHLD.
    pub shell: Option<Option<ExitStatus>>,
    /// Whether any descendant is left. It is `None` unless this process adopts orphans.
    pub descendants: Option<bool>,
}

impl Reaper {
    pub fn new(runs_in: RunsIn) -> io::Result<Self> {
        if let RunsIn::Watchdog { signals } = runs_in {
            return Ok(Self { wakeups: signals, waiter: None });
        }
        let (wakeups, mut waker) = UnixStream::pair()?;
        wakeups.set_nonblocking(true)?;
        let (shells, awaited) = channel();
        let (results, statuses) = channel();
        std::thread::Builder::new().name("posse-waiter".into()).spawn(move || {
            for shell in awaited {
                let status = wait(shell, 0).ok().map(|(_, status)| status);
                if results.send(status).is_err() || waker.write_all(&[CHILD_ENDED]).is_err() {
                    break;
                }
            }
        })?;
        Ok(Self { wakeups, waiter: Some(Waiter { shells, statuses }) })
    }

    pub fn is_watchdog(&self) -> bool {
        self.waiter.is_none()
    }

    /// Watches for the end of `shell`.
    pub fn expect(&self, shell: Pid) {
        if let Some(waiter) = &self.waiter {
            // The thread lives as long as this sender.
            let _ = waiter.shells.send(shell);
        }
    }

    /// Takes the pending wake-ups, and says whether one was a signal to quit.
    pub fn told_to_quit(&mut self) -> bool {
        let mut signals = [0; 64];
        let count = self.wakeups.read(&mut signals).unwrap_or(0);
        signals[..count].iter().any(|signal| *signal != CHILD_ENDED)
    }

    /// Collects the children that have ended, without blocking.
    pub fn reap(&self, shell: Pid) -> Reaped {
        if let Some(waiter) = &self.waiter {
            return Reaped { shell: waiter.statuses.try_recv().ok(), descendants: None };
        }
        let mut shell_status = None;
        let children_left = loop {
            match wait(Pid::from_raw(-1), libc::WNOHANG) {
                Ok((pid, _)) if pid.as_raw() == 0 => break true,
                Ok((pid, status)) if pid == shell => shell_status = Some(Some(status)),
                Ok(_) => {}
                Err(_) => break false,
            }
        };
        let descendants = cfg!(target_os = "linux").then_some(children_left);
        Reaped { shell: shell_status, descendants }
    }
}

impl AsFd for Reaper {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.wakeups.as_fd()
    }
}

#[expect(unsafe_code, reason = "nix loses the status of a child that a real-time signal ended")]
fn wait(pid: Pid, flags: libc::c_int) -> Result<(Pid, ExitStatus), Errno> {
    loop {
        let mut status = 0;
        // SAFETY: `status` is writable.
        match Errno::result(unsafe { libc::waitpid(pid.as_raw(), &mut status, flags) }) {
            Err(Errno::EINTR) => {}
            result => return Ok((Pid::from_raw(result?), ExitStatus::from_raw(status))),
        }
    }
}
