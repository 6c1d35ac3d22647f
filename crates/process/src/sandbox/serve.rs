//! What a keeper does. It has one thread, so it can fork safely.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use nix::sys::signal::{SigHandler, Signal, signal};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use nix::unistd::{ForkResult, fork, getpid};

use super::orders::{Order, Reply};
use super::rules::{Overlay, Rules};
use super::{Failure, system};
use crate::wire::Frame;
use crate::{descriptor, watchdog};

/// Carries out the orders of the `host`, until the host hangs up.
pub(crate) fn serve_as_keeper(host: UnixStream) -> io::Result<()> {
    let mut host = Host::new(host);
    loop {
        let outcome = match host.next_order()? {
            Order::EnterNamespaces { rules, overlays } => enter_namespaces(&rules, overlays),
            Order::Refresh(overlays) => {
                for overlay in &overlays {
                    system::refresh(overlay);
                }
                Ok(Reply::Done)
            }
            Order::Isolate { rules, has_namespaces } => isolate(&rules, has_namespaces, &host),
            Order::RestrictFiles(rules) => restrict_files(&rules, host.attached.pop_front()),
            Order::Fork => {
                let socket = host.attached.pop_front().ok_or(ErrorKind::InvalidData)?;
                if is_child_after_fork() {
                    host = Host::new(socket.into());
                }
                continue;
            }
            Order::SendSocket { is_ipv6 } => {
                let family = if is_ipv6 { AddressFamily::Inet6 } else { AddressFamily::Inet };
                let socket = socket(family, SockType::Stream, SockFlag::empty(), None)?;
                return host.reply(Reply::Done, Some(socket.as_fd()));
            }
            Order::Supervise => {
                system::refuse_signals_from_descendants().map_err(io::Error::other)?;
                host.reply(Reply::Supervising(getpid().as_raw()), None)?;
                return watchdog::supervise(host.socket);
            }
        };
        match outcome.unwrap_or_else(|cause| Reply::Failed(cause.to_string())) {
            // The keeper quits after a failure, because one that is only partly confined must never
            // fork.
            last @ (Reply::Failed(_) | Reply::NoNamespaces(_)) => return host.reply(last, None),
            reply => host.reply(reply, None)?,
        }
    }
}

fn enter_namespaces(rules: &Rules, overlays: Vec<Overlay>) -> Result<Reply, Failure> {
    let overlays = match system::enter_namespaces(rules, overlays) {
        Ok(overlays) => overlays,
        Err(cause) => return Ok(Reply::NoNamespaces(cause.to_string())),
    };
    // This cannot come earlier: an undumpable process cannot set up its own user namespace.
    watchdog::make_undumpable();
    Ok(Reply::Entered(overlays))
}

fn isolate(rules: &Rules, has_namespaces: bool, host: &Host) -> Result<Reply, Failure> {
    watchdog::make_undumpable();
    system::isolate(rules, has_namespaces, host.socket.as_raw_fd())?;
    // The system then reaps this keeper's children as they end.
    set_child_signal(SigHandler::SigIgn)?;
    Ok(Reply::Done)
}

fn restrict_files(rules: &Rules, terminal: Option<OwnedFd>) -> Result<Reply, Failure> {
    system::restrict_files(rules, terminal)?;
    // The system no longer reaps children by itself. While a watchdog is not reaped, the host can
    // be sure that its id names no other process.
    set_child_signal(SigHandler::SigDfl)?;
    Ok(Reply::Done)
}

#[expect(unsafe_code, reason = "a signal's disposition has no safe API")]
fn set_child_signal(disposition: SigHandler) -> nix::Result<()> {
    // SAFETY: both callers pass a disposition that runs no code.
    unsafe { signal(Signal::SIGCHLD, disposition) }.map(drop)
}

/// Forks, and returns whether this is the child. If the fork fails, the parent closes the child's
/// socket, and the host learns of the failure from that.
#[expect(unsafe_code, reason = "only `fork` passes a sandbox on without starting a program")]
fn is_child_after_fork() -> bool {
    // SAFETY: this process has one thread, so the child finds no lock held.
    matches!(unsafe { fork() }, Ok(ForkResult::Child))
}

/// The keeper's end of its socket.
struct Host {
    socket: UnixStream,
    received: Vec<u8>,
    /// The descriptors of the orders that have not been carried out, oldest first.
    attached: VecDeque<OwnedFd>,
}

impl Host {
    fn new(socket: UnixStream) -> Self {
        Self { socket, received: Vec::new(), attached: VecDeque::new() }
    }

    fn next_order(&mut self) -> io::Result<Order> {
        loop {
            match Frame::take(&mut self.received)? {
                Some(Frame::Order(order)) => return Ok(order),
                Some(_) => return Err(ErrorKind::InvalidData.into()),
                None => {}
            }
            let mut buffer = [0; 8192];
            let mut attached = None;
            match descriptor::receive(self.socket.as_fd(), &mut buffer, &mut attached)? {
                0 => return Err(ErrorKind::UnexpectedEof.into()),
                length => self.received.extend_from_slice(&buffer[..length]),
            }
            if let Some(descriptor) = attached {
                self.attached.push_back(descriptor);
            }
        }
    }

    fn reply(&self, reply: Reply, mut attached: Option<BorrowedFd>) -> io::Result<()> {
        let mut unsent = Vec::new();
        Frame::Reply(reply).encode(&mut unsent);
        while !unsent.is_empty() {
            let written = descriptor::send(self.socket.as_fd(), &unsent, attached.take())?;
            unsent.drain(..written);
        }
        Ok(())
    }
}
