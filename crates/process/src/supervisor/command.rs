//! One command, from its start until the last thing that it started is gone.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, getpid};
use posse_core::Exit;

use super::output::Output;
use super::reaper::Reaper;
use super::spawn::{self, Leads};
use crate::family::Family;
use crate::open_files;
use crate::wire::{Attachment, Frame, Launch};

/// From TERM to KILL.
const GRACE: Duration = Duration::from_secs(1);
/// From TERM to giving up on a process that KILL does not end, such as another user's.
const GIVE_UP: Duration = Duration::from_secs(2);
/// How long an exit waits for children that are about to follow, such as the `tee` in `>(tee log)`.
const LINGER: Duration = Duration::from_millis(50);
/// The same for a pipe that no known descendant holds. While another thread of the host starts a
/// process, that has a copy of every pipe, and on a busy machine it keeps it for longer than `LINGER`.
const LINGER_FOR_STRANGER: Duration = Duration::from_secs(2);
const QUICK_CHECK: Duration = Duration::from_millis(10);
/// How often leftovers are looked for where no signal tells of their end.
const SLOW_CHECK: Duration = Duration::from_secs(1);

pub(super) enum Progress {
    Running,
    Gone,
    Unkillable,
}

/// What remains of a command.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Left {
    Nothing,
    Family,
    HeldPipe,
}

pub(super) struct RunningCommand {
    pub output: Output,
    shell: Pid,
    family: Family,
    exited: Option<(Option<ExitStatus>, Instant)>,
    /// Whether the shell was seen to leave anything, where orphans cannot be adopted.
    left_a_trace: bool,
    reported: bool,
    ending_since: Option<Instant>,
    next_check: Option<Instant>,
}

impl RunningCommand {
    pub fn start(launch: &Launch, attached: Option<OwnedFd>, reaper: &Reaper) -> io::Result<Self> {
        // In the watchdog's session, the host can find a command whose watchdog was killed.
        // Only the leader of a session can have a terminal, whose closing then does that work.
        let has_terminal = launch.setup.attachment == Some(Attachment::Terminal);
        let leads =
            if reaper.is_watchdog() && !has_terminal { Leads::Group } else { Leads::Session };
        if let Some(limit) = launch.setup.open_file_limit.filter(|_| reaper.is_watchdog()) {
            open_files::lower_limit(limit)?;
        }
        let (output, writers) = Output::new()?;
        let shell = spawn::shell(launch, attached, writers, leads)?;
        reaper.expect(shell);
        Ok(Self {
            output,
            shell,
            family: Family::of_session(if reaper.is_watchdog() { getpid() } else { shell }),
            exited: None,
            left_a_trace: false,
            reported: false,
            ending_since: None,
            next_check: None,
        })
    }

    /// Sends TERM, and has [`RunningCommand::check`] follow it with KILL.
    pub fn end(&mut self) {
        if self.ending_since.is_none() {
            // A stopped process acts on TERM only once it goes on.
            self.family.signal(&[Signal::SIGTERM, Signal::SIGCONT]);
            self.left_a_trace = true;
            self.ending_since = Some(Instant::now());
            self.next_check = self.ending_since;
        }
    }

    /// When [`RunningCommand::check`] is due, even if no child ends before then.
    pub fn time_to_check(&self) -> Option<Duration> {
        self.next_check.map(|time| time.saturating_duration_since(Instant::now()))
    }

    /// Sees what has ended, and appends what the host should hear to `unsent`.
    pub fn check(&mut self, reaper: &Reaper, buffer: &mut [u8], unsent: &mut Vec<u8>) -> Progress {
        let reaped = reaper.reap(self.shell);
        if let (None, Some(status)) = (self.exited, reaped.shell) {
            self.exited = Some((status, Instant::now()));
        }
        let left = match (self.exited, reaped.descendants) {
            (None, _) | (_, Some(true)) => Left::Family,
            (_, Some(false)) => Left::Nothing,
            (_, None) => self.look_for_leftovers(),
        };
        if left == Left::Nothing {
            if self.reported {
                Frame::Idle.encode(unsent);
            }
            self.report(false, buffer, unsent);
            return Progress::Gone;
        }

        let linger = if left == Left::Family { LINGER } else { LINGER_FOR_STRANGER };
        if let Some(waited) = self.ending_since.map(|since| since.elapsed()) {
            if waited >= GRACE {
                self.family.signal(&[Signal::SIGKILL]);
            }
            if waited >= GIVE_UP {
                self.report(true, buffer, unsent);
                return Progress::Unkillable;
            }
        } else if self.exited.is_some_and(|(_, time)| time.elapsed() >= linger) {
            self.report(true, buffer, unsent);
        }

        let pause = if self.ending_since.is_some() || (self.exited.is_some() && !self.reported) {
            Some(QUICK_CHECK)
        } else {
            (self.reported && reaped.descendants.is_none()).then_some(SLOW_CHECK)
        };
        self.next_check = pause.map(|pause| Instant::now() + pause);
        Progress::Running
    }

    /// Reads the process table only if the shell's group or its pipes are still in use.
    fn look_for_leftovers(&mut self) -> Left {
        let pipes_held = self.output.has_writers();
        self.left_a_trace = self.left_a_trace || pipes_held || killpg(self.shell, None).is_ok();
        if self.left_a_trace && self.family.is_alive() {
            Left::Family
        } else if pipes_held {
            Left::HeldPipe
        } else {
            Left::Nothing
        }
    }

    fn report(&mut self, left_running: bool, buffer: &mut [u8], unsent: &mut Vec<u8>) {
        if std::mem::replace(&mut self.reported, true) {
            return;
        }
        self.output.finish(buffer, unsent);
        let status = self.exited.and_then(|(status, _)| status);
        let mut exit = Exit::default();
        exit.code = status.and_then(|status| status.code());
        exit.signal = status.and_then(|status| status.signal());
        exit.left_running = left_running;
        Frame::Exited(exit).encode(unsent);
    }
}
