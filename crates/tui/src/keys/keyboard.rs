//! Waits for the bytes of the terminal, and gives them as events.

use std::io::{self, PipeReader};
use std::os::fd::AsFd;
use std::time::Duration;

use crossterm::event::Event;
use nix::errno::Errno;
use nix::sys::select::{FdSet, select};
use nix::sys::time::{TimeVal, TimeValLike};

use super::decoder::Decoder;

pub(super) struct Keyboard {
    decoder: Decoder,
    /// Closing the other end of this pipe ends any wait with an error.
    stop: PipeReader,
}

impl Keyboard {
    pub fn new(stop: PipeReader) -> Self {
        Self { decoder: Decoder::default(), stop }
    }

    /// Returns the next event, or `None` if no byte comes for `timeout`.
    pub fn next(&mut self, timeout: Option<Duration>) -> io::Result<Option<Event>> {
        loop {
            if let Some(event) = self.decoder.next() {
                return Ok(Some(event));
            }
            // A terminal sends a whole sequence at once, so an Esc with nothing after it is a key.
            let ends_in_esc = self.decoder.ends_in_esc();
            if !self.has_input(if ends_in_esc { Some(Duration::ZERO) } else { timeout })? {
                return Ok(ends_in_esc.then(|| self.decoder.take_esc()));
            }
            // The standard library's buffer would hide bytes from `select`.
            let mut bytes = [0; 4096];
            match nix::unistd::read(io::stdin(), &mut bytes) {
                Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Ok(count) => self.decoder.push(&bytes[..count]),
                Err(Errno::EINTR | Errno::EAGAIN) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// This uses `select`, because `poll` does not work on every terminal of macOS.
    fn has_input(&self, timeout: Option<Duration>) -> io::Result<bool> {
        let terminal = io::stdin();
        loop {
            let mut readable = FdSet::new();
            readable.insert(terminal.as_fd());
            readable.insert(self.stop.as_fd());
            let mut timeout = timeout.map(|time| TimeVal::microseconds(time.as_micros() as i64));
            match select(None, &mut readable, None, None, timeout.as_mut()) {
                Ok(_) if readable.contains(self.stop.as_fd()) => {
                    return Err(io::ErrorKind::BrokenPipe.into());
                }
                Ok(count) => return Ok(count > 0),
                Err(Errno::EINTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
}
