//! The host's end of a socket that carries frames.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use nix::errno::Errno;
use tokio::io::{AsyncReadExt, Interest};
use tokio::net::UnixStream;

use crate::descriptor;
use crate::wire::{CHUNK, Frame};

pub(crate) struct Channel {
    socket: UnixStream,
    received: Vec<u8>,
}

impl Channel {
    /// Returns the host's end of a new socket, and the other end.
    pub fn pair() -> io::Result<(Self, std::os::unix::net::UnixStream)> {
        let (socket, theirs) = std::os::unix::net::UnixStream::pair()?;
        socket.set_nonblocking(true)?;
        Ok((Self { socket: UnixStream::from_std(socket)?, received: Vec::new() }, theirs))
    }

    /// Sends `frame`. A frame of a few bytes is written in one call, so several tasks may send such
    /// frames at once.
    pub async fn send(
        &self,
        frame: &Frame,
        mut attached: Option<BorrowedFd<'_>>,
    ) -> io::Result<()> {
        let mut bytes = Vec::new();
        frame.encode(&mut bytes);
        let mut unsent = bytes.as_slice();
        while !unsent.is_empty() {
            let write = || descriptor::send(self.socket.as_fd(), unsent, attached);
            let written = self.socket.async_io(Interest::WRITABLE, write).await?;
            unsent = &unsent[written..];
            attached = None;
        }
        Ok(())
    }

    /// Returns the next frame. This is cancel-safe: dropping the future loses nothing.
    pub async fn receive(&mut self) -> io::Result<Frame> {
        loop {
            if let Some(frame) = Frame::take(&mut self.received)? {
                return Ok(frame);
            }
            self.received.reserve(if self.received.is_empty() { 4096 } else { CHUNK });
            if self.socket.read_buf(&mut self.received).await? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
    }

    /// Returns the descriptor that comes with the next frame. That frame must be the last.
    pub async fn receive_descriptor(self) -> io::Result<OwnedFd> {
        let mut attached = None;
        let read = || descriptor::receive(self.socket.as_fd(), &mut [0; 64], &mut attached);
        if self.socket.async_io(Interest::READABLE, read).await? == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        // The system drops a descriptor that the receiver has no room for.
        attached.ok_or(Errno::EMFILE.into())
    }
}
