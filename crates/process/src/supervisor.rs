//! The loop that runs one command at a time for a host.
//!
//! It blocks only in `poll`, so it can end a command however far behind the host's reading is.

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
use crate::wire::{CHUNK, Frame};

/// How long a supervisor that is told to quit waits for the host to take the last output.
const LAST_WRITE: Duration = Duration::from_secs(1);

/// Where a supervisor runs.
pub(crate) enum Post {
    /// In a process that leads a session and has no other children.
    Watchdog { signals: UnixStream },
    /// On a thread of the host.
    Thread,
}

/// Serves `host` until it hangs up or a signal says to quit, and the last command is gone.
pub(crate) fn serve(host: UnixStream, post: Post) -> io::Result<()> {
    host.set_nonblocking(true)?;
    let mut supervisor = Supervisor {
        host: Some(host),
        received: Vec::new(),
        attached: None,
        unsent: Vec::new(),
        buffer: vec![0; CHUNK],
        reaper: Reaper::new(post)?,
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
    /// `None` once it has hung up.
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
                Progress::Unkillable => (self.command, self.quitting) = (None, true),
            }
        }
    }

    fn wait(&self) -> Ready {
        let mut polled = vec![PollFd::new(self.reaper.as_fd(), PollFlags::POLLIN)];
        let mut wanted = PollFlags::POLLIN;
        wanted.set(PollFlags::POLLOUT, !self.unsent.is_empty());
        polled.extend(self.host.iter().map(|host| PollFd::new(host.as_fd(), wanted)));
        let first_pipe = polled.len();
        // While the host is behind, the pipes fill up and hold the command back.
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
        let readable = |fd: &PollFd| fd.revents().is_none_or(|e| !PollFlags::POLLOUT.contains(e));
        Ready {
            reaper: readable(&polled[0]),
            host: polled[1..first_pipe].iter().any(readable),
            output: polled[first_pipe..].iter().any(readable),
        }
    }

    fn send(&mut self) {
        let Some(host) = &mut self.host else { return self.unsent.clear() };
        if self.unsent.is_empty() {
            return;
        }
        match host.write(&self.unsent) {
            Ok(written) => drop(self.unsent.drain(..written)),
            Err(error) if is_transient(&error) => {}
            // The host is gone, which the next read finds too.
            Err(_) => self.unsent.clear(),
        }
    }

    fn receive(&mut self) -> io::Result<()> {
        // A request left unread tells the host that it did not run, and may go elsewhere.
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
                (Frame::Run(launch), None) => {
                    let reply =
                        match RunningCommand::start(&launch, self.attached.take(), &self.reaper) {
                            Ok(command) => {
                                self.command = Some(command);
                                Frame::Started
                            }
                            Err(error) => {
                                Frame::Failed(error.raw_os_error().unwrap_or(Errno::EIO as i32))
                            }
                        };
                    reply.encode(&mut self.unsent);
                }
                (Frame::End, Some(command)) => command.end(),
                (Frame::End, None) => {}
                _ => return Err(ErrorKind::InvalidData.into()),
            }
        }
        Ok(())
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
