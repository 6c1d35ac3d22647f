//! The host's connection to one keeper.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};

use nix::unistd::Pid;
use tokio::net::TcpSocket;
use tokio::time::timeout;

use super::orders::{Order, Reply};
use super::rules::Rules;
use crate::channel::Channel;
use crate::pool::START_TIMEOUT;
use crate::wire::Frame;

/// The connection to one keeper. Dropping it makes the keeper quit, but not the processes that the
/// keeper has forked.
pub(crate) struct Keeper(pub Channel);

impl Keeper {
    /// Sends `order`, and waits for the reply. [`Reply::Failed`] becomes an error.
    pub async fn ask(
        &mut self,
        order: Order,
        attached: Option<BorrowedFd<'_>>,
    ) -> io::Result<Reply> {
        self.0.send(&Frame::Order(order), attached).await?;
        match timeout(START_TIMEOUT, self.0.receive()).await?? {
            Frame::Reply(Reply::Failed(cause)) => Err(io::Error::other(cause)),
            Frame::Reply(reply) => Ok(reply),
            _ => Err(ErrorKind::InvalidData.into()),
        }
    }

    /// Forks a keeper that is also confined by the `rules` on files.
    pub async fn fork_restricted(
        &self,
        rules: Rules,
        terminal: Option<BorrowedFd<'_>>,
    ) -> io::Result<Self> {
        let mut child = self.fork().await?;
        child.ask(Order::RestrictFiles(rules), terminal).await?;
        Ok(child)
    }

    /// Forks a watchdog, and returns its socket and its process id.
    pub async fn fork_watchdog(&self) -> io::Result<(Channel, Pid)> {
        let mut child = self.fork().await?;
        match child.ask(Order::Supervise, None).await? {
            Reply::Supervising(id) => Ok((child.0, Pid::from_raw(id))),
            _ => Err(ErrorKind::InvalidData.into()),
        }
    }

    /// Returns a socket with which the host can listen on `address`, or connect to it, inside the
    /// sandbox.
    pub async fn tcp_socket(&self, address: SocketAddr) -> io::Result<TcpSocket> {
        let Self(child) = self.fork().await?;
        child.send(&Frame::Order(Order::SendSocket { is_ipv6: address.is_ipv6() }), None).await?;
        let socket = timeout(START_TIMEOUT, child.receive_descriptor()).await??;
        let socket = std::net::TcpStream::from(socket);
        socket.set_nonblocking(true)?;
        Ok(TcpSocket::from_std_stream(socket))
    }

    /// Forks a keeper that is confined in the same way as this one.
    pub async fn fork(&self) -> io::Result<Self> {
        let (channel, theirs) = Channel::pair()?;
        self.0.send(&Frame::Order(Order::Fork), Some(theirs.as_fd())).await?;
        Ok(Self(channel))
    }
}
