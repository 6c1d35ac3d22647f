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

/// How long after TERM a command gets KILL.
const GRACE: Duration = Duration::from_secs(1);
/// How long after TERM the supervisor gives up on a process that KILL does not end, such as another
/// user's.
const GIVE_UP: Duration = Duration::from_secs(2);
/// How long an exit waits for children that are about to follow, such as the `tee` in `>(tee log)`.
const LINGER: Duration = Duration::from_millis(50);
/// How long an exit waits for a pipe that no known descendant holds. While another thread of the
/// host starts a process, that process has a copy of every pipe. On a busy machine it keeps the
/// copies for longer than `LINGER`.
const LINGER_FOR_PIPE: Duration = Duration::from_secs(2);
/// How often a command is checked while it is being ended, or while its exit waits.
const QUICK_CHECK: Duration = Duration::from_millis(10);
/// How often leftover processes are looked for, where no signal says that they have ended.
const SLOW_CHECK: Duration = Duration::from_secs(1);
/// A longer gap between two checks is a stall, in which the command may have had no turn either.
const LONGEST_GAP: Duration = Duration::from_millis(250);

pub(super) enum Progress {
    /// The shell, or something that it started, is still running.
    Running,
    /// Nothing of the command is left, so the supervisor is idle.
    Gone,
    /// Something has survived KILL, so the supervisor gives up and quits.
    Unkillable,
}

/// What remains of a command.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Remains {
    Nothing,
    /// The shell or one of its descendants.
    Family,
    /// No known process, but something still holds one of the output pipes open.
    HeldPipe,
}

/// The time since a command got TERM, not counting stalls.
struct EndingTime {
    last_read: Instant,
    counted: Duration,
}

impl EndingTime {
    fn read(&mut self) -> Duration {
        let now = Instant::now();
        self.counted += (now - self.last_read).min(LONGEST_GAP);
        self.last_read = now;
        self.counted
    }
}

pub(super) struct RunningCommand {
    pub output: Output,
    shell: Pid,
    family: Family,
    /// The shell's status, if that is known, and when its end was noticed.
    exited: Option<(Option<ExitStatus>, Instant)>,
    /// Whether there has been a sign that the shell left a process behind. This matters only where
    /// the supervisor cannot adopt orphans.
    may_have_leftovers: bool,
    /// Whether the host has been told of the exit.
    reported: bool,
    ending: Option<EndingTime>,
    next_check: Option<Instant>,
}

impl RunningCommand {
    pub fn start(launch: &Launch, attached: Option<OwnedFd>, reaper: &Reaper) -> io::Result<Self> {
        // A command that stays in its watchdog's session can be found by the host if the watchdog
        // is killed. But only the leader of a session can have a terminal. Such a command gets its
        // own session, and closing the terminal ends it.
        let has_terminal = launch.setup.attachment == Some(Attachment::Terminal);
        let leads =
            if reaper.is_watchdog() && !has_terminal { Leads::Group } else { Leads::Session };
        if reaper.is_watchdog()
            && let Some(limit) = launch.setup.open_file_limit
        {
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
            may_have_leftovers: false,
            reported: false,
            ending: None,
            next_check: None,
        })
    }

    /// Sends TERM, and has [`RunningCommand::check`] follow it with KILL.
    pub fn end(&mut self) {
        if self.ending.is_none() {
            // A stopped process acts on TERM only once it is continued.
            self.family.signal(&[Signal::SIGTERM, Signal::SIGCONT]);
            self.may_have_leftovers = true;
            let now = Instant::now();
            self.ending = Some(EndingTime { last_read: now, counted: Duration::ZERO });
            self.next_check = Some(now);
        }
    }

    /// When [`RunningCommand::check`] is due, even if no child ends before then.
    pub fn time_to_check(&self) -> Option<Duration> {
        self.next_check.map(|time| time.saturating_duration_since(Instant::now()))
    }

    /// Finds out what has ended, and appends the frames for the host to `unsent`.
    pub fn check(&mut self, reaper: &Reaper, buffer: &mut [u8], unsent: &mut Vec<u8>) -> Progress {
        let reaped = reaper.reap(self.shell);
        if self.exited.is_none()
            && let Some(status) = reaped.shell
        {
            self.exited = Some((status, Instant::now()));
        }
        let left = if self.exited.is_none() {
            Remains::Family
        } else {
            match reaped.descendants {
                Some(true) => Remains::Family,
                Some(false) => Remains::Nothing,
                None => self.look_for_leftovers(),
            }
        };
        if left == Remains::Nothing {
            if self.reported {
                Frame::Idle.encode(unsent);
            }
            self.report_exit(left, buffer, unsent);
            return Progress::Gone;
        }

        let linger = if left == Remains::Family { LINGER } else { LINGER_FOR_PIPE };
        if let Some(waited) = self.ending.as_mut().map(EndingTime::read) {
            if waited >= GRACE {
                self.family.signal(&[Signal::SIGKILL]);
            }
            if waited >= GIVE_UP {
                self.report_exit(left, buffer, unsent);
                return Progress::Unkillable;
            }
        } else if self.exited.is_some_and(|(_, time)| time.elapsed() >= linger) {
            self.report_exit(left, buffer, unsent);
        }

        let pause = if self.ending.is_some() || (self.exited.is_some() && !self.reported) {
            Some(QUICK_CHECK)
        } else if self.reported && reaped.descendants.is_none() {
            Some(SLOW_CHECK)
        } else {
            None
        };
        self.next_check = pause.map(|pause| Instant::now() + pause);
        Progress::Running
    }

    /// Finds what is left where the supervisor cannot adopt orphans. The process table is slow to
    /// read, so it is read only if the shell's group or its pipes have been seen in use.
    fn look_for_leftovers(&mut self) -> Remains {
        let pipes_held = self.output.has_writers();
        self.may_have_leftovers =
            self.may_have_leftovers || pipes_held || killpg(self.shell, None).is_ok();
        if self.may_have_leftovers && self.family.is_alive() {
            Remains::Family
        } else if pipes_held {
            Remains::HeldPipe
        } else {
            Remains::Nothing
        }
    }

    /// Tells the host that the command has exited, unless the host knows that already.
    fn report_exit(&mut self, left: Remains, buffer: &mut [u8], unsent: &mut Vec<u8>) {
        if self.reported {
            return;
        }
        self.reported = true;
        self.output.finish(buffer, unsent);
        let status = self.exited.and_then(|(status, _)| status);
        let mut exit = Exit::default();
        exit.code = status.and_then(|status| status.code());
        exit.signal = status.and_then(|status| status.signal());
        exit.left_running = left != Remains::Nothing;
        Frame::Exited(exit).encode(unsent);
    }
}
