//! The loop that runs one command at a time for a host.
//!
//! The loop blocks only in `poll`, so it can end a command even while the host reads nothing.

mod command;
mod output;
mod reaper;
mod spawn;
mod terminal;

use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use self::command::{Progress, RunningCommand};
use self::reaper::Reaper;
pub(crate) use self::spawn::inheritable_descriptors;
use crate::descriptor;
use crate::wire::{CHUNK, Frame, Launch};

/// How long a supervisor that is told to quit waits for the host to take the last output.
const LAST_WRITE: Duration = Duration::from_secs(1);

/// Where a supervisor runs.
pub(crate) enum RunsIn {
    /// In a process that leads a session and has no other children. Each signal that the process
    /// catches arrives as a byte on `signals`.
    Watchdog { signals: UnixStream },
    /// On a thread of the host.
    Thread,
}

/// Serves `host` until it hangs up or a signal says to quit, and then until the last command is
/// gone.
pub(crate) fn serve(host: UnixStream, runs_in: RunsIn) -> io::Result<()> {
    host.set_nonblocking(true)?;
    let mut supervisor = Supervisor {
        host: Some(host),
        received: Vec::new(),
        attached: None,
        unsent: Vec::new(),
        buffer: vec![0; CHUNK],
        reaper: Reaper::new(runs_in)?,
        command: None,
        quitting: false,
    };
    Frame::Idle.encode(&mut supervisor.unsent);
    while !supervisor.quitting || supervisor.command.is_some() {
        supervisor.step();
    }
    let Some(mut host) = supervisor.host else { return Ok(()) };
    host.set_nonblocking(false)?;
    host.set_write_timeout(Some(LAST_WRITE))?;
    host.write_all(&supervisor.unsent)
}

struct Supervisor {
    /// The socket to the host. It is `None` once the host has hung up.
    host: Option<UnixStream>,
    received: Vec<u8>,
    /// The descriptor that came with the request that is being read.
    attached: Option<OwnedFd>,
    unsent: Vec<u8>,
    buffer: Vec<u8>,
    reaper: Reaper,
    command: Option<RunningCommand>,
    quitting: bool,
}

/// What `poll` found to be readable.
#[derive(Default)]
struct Ready {
    reaper: bool,
    host: bool,
    output: bool,
}

impl Supervisor {
    fn step(&mut self) {
        self.send();
        let ready = self.wait();
        if ready.reaper && self.reaper.told_to_quit() {
            self.quit();
        }
        if ready.host && self.receive().is_err() {
            self.lose_host();
        }
        let Some(command) = &mut self.command else { return };
        if ready.output {
            command.output.relay(&mut self.buffer, &mut self.unsent);
        }
        if ready.reaper || command.time_to_check() == Some(Duration::ZERO) {
            match command.check(&self.reaper, &mut self.buffer, &mut self.unsent) {
                Progress::Running => {}
                Progress::Gone => self.command = None,
                Progress::Unkillable => {
                    self.command = None;
                    self.quitting = true;
                }
            }
        }
    }

    fn wait(&self) -> Ready {
        let mut polled = vec![PollFd::new(self.reaper.as_fd(), PollFlags::POLLIN)];
        let mut wanted = PollFlags::POLLIN;
        wanted.set(PollFlags::POLLOUT, !self.unsent.is_empty());
        if let Some(host) = &self.host {
            polled.push(PollFd::new(host.as_fd(), wanted));
        }
        let first_pipe = polled.len();
        // While the host is behind, the pipes are not read. They fill up and so slow the command
        // down.
        if let Some(command) = &self.command
            && (self.unsent.is_empty() || command.output.is_discarded())
        {
            polled.extend(command.output.pipes().map(|pipe| PollFd::new(pipe, PollFlags::POLLIN)));
        }
        let timeout = self.command.as_ref().and_then(RunningCommand::time_to_check);
        let timeout = timeout.map(|time| time.as_micros().div_ceil(1000) as u16);
        if poll(&mut polled, PollTimeout::from(timeout)) == Err(Errno::EINTR) {
            return Ready::default();
        }
        // Any event other than "writable", such as a hang-up or an error, is found out by reading.
        let readable = |fd: &PollFd| fd.revents().is_none_or(|e| !PollFlags::POLLOUT.contains(e));
        Ready {
            reaper: readable(&polled[0]),
            host: polled[1..first_pipe].iter().any(readable),
            output: polled[first_pipe..].iter().any(readable),
        }
    }

    fn send(&mut self) {
        let Some(host) = &mut self.host else {
            self.unsent.clear();
            return;
        };
        if self.unsent.is_empty() {
            return;
        }
        match host.write(&self.unsent) {
            Ok(written) => {
                self.unsent.drain(..written);
            }
            Err(error) if is_transient(&error) => {}
            // The host is gone, which the next read finds too.
            Err(_) => self.unsent.clear(),
        }
    }

    fn receive(&mut self) -> io::Result<()> {
        // A supervisor that is quitting leaves a request unread. The host then knows that the
        // request did not run, and can send it to another supervisor.
        if self.quitting && self.command.is_none() {
            return Ok(());
        }
        let Some(host) = &mut self.host else { return Ok(()) };
        match descriptor::receive(host.as_fd(), &mut self.buffer, &mut self.attached) {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok(length) => self.received.extend_from_slice(&self.buffer[..length]),
            Err(error) if is_transient(&error) => {}
            Err(error) => return Err(error),
        }
        while let Some(frame) = Frame::take(&mut self.received)? {
            match (frame, &mut self.command) {
                (Frame::Run(launch), None) => self.start_command(&launch),
                (Frame::End, Some(command)) => command.end(),
                (Frame::End, None) => {}
                _ => return Err(ErrorKind::InvalidData.into()),
            }
        }
        Ok(())
    }

    fn start_command(&mut self, launch: &Launch) {
        let reply = match RunningCommand::start(launch, self.attached.take(), &self.reaper) {
            Ok(command) => {
                self.command = Some(command);
                Frame::Started
            }
            Err(error) => Frame::Failed(error.raw_os_error().unwrap_or(Errno::EIO as i32)),
        };
        reply.encode(&mut self.unsent);
    }

    fn lose_host(&mut self) {
        self.host = None;
        self.quit();
    }

    fn quit(&mut self) {
        self.quitting = true;
        if let Some(command) = &mut self.command {
            command.end();
        }
    }
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}
