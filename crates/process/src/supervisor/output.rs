//! The pipes that a command writes to.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, BorrowedFd};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::is_transient;
use crate::wire::{CHUNK, Frame};

/// The largest size that a command can give a pipe without privileges.
const LARGEST_PIPE: usize = 1024 * 1024;

pub(super) struct Output {
    /// The streams that have not reached their end.
    streams: Vec<Stream>,
    /// Whether further output is read and dropped, because the exit has been reported.
    discarded: bool,
}

struct Stream {
    pipe: PipeReader,
    frame: fn(Vec<u8>) -> Frame,
}

impl Output {
    /// Also returns the pipes' other ends, which become the command's stdout and stderr.
    pub fn new() -> io::Result<(Self, [PipeWriter; 2])> {
        let (stdout, stdout_writer) = Stream::new(Frame::Stdout)?;
        let (stderr, stderr_writer) = Stream::new(Frame::Stderr)?;
        let output = Self { streams: vec![stdout, stderr], discarded: false };
        Ok((output, [stdout_writer, stderr_writer]))
    }

    pub fn pipes(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.streams.iter().map(|stream| stream.pipe.as_fd())
    }

    pub fn is_discarded(&self) -> bool {
        self.discarded
    }

    pub fn has_writers(&self) -> bool {
        let mut polled: Vec<_> =
            self.pipes().map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        while poll(&mut polled, PollTimeout::ZERO) == Err(Errno::EINTR) {}
        polled.iter().any(|pipe| pipe.revents().is_some_and(|e| !e.contains(PollFlags::POLLHUP)))
    }

    /// Moves one chunk from each pipe to `unsent`, and says whether there was any.
    pub fn relay(&mut self, buffer: &mut [u8], unsent: &mut Vec<u8>) -> bool {
        let mut any = false;
        self.streams.retain_mut(|stream| match stream.pipe.read(buffer) {
            Ok(0) => false,
            Ok(length) => {
                if !self.discarded {
                    (stream.frame)(buffer[..length].to_vec()).encode(unsent);
                }
                any = true;
                true
            }
            Err(error) => is_transient(&error),
        });
        any
    }

    /// Relays what the pipes hold now. What comes later is read and dropped, so that a leftover
    /// process neither blocks nor dies of SIGPIPE.
    pub fn finish(&mut self, buffer: &mut [u8], unsent: &mut Vec<u8>) {
        for _ in 0..LARGEST_PIPE / CHUNK {
            if !self.relay(buffer, unsent) {
                break;
            }
        }
        self.discarded = true;
    }
}

impl Stream {
    fn new(frame: fn(Vec<u8>) -> Frame) -> io::Result<(Self, PipeWriter)> {
        let (pipe, writer) = io::pipe()?;
        fcntl(&pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Ok((Self { pipe, frame }, writer))
    }
}
