//! The host's hold on one keeper.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};

use nix::unistd::Pid;
use serde::{Deserialize, Serialize};
use tokio::net::TcpSocket;
use tokio::time::timeout;

use super::rules::{Overlay, Rules};
use crate::channel::Channel;
use crate::pool::START_TIMEOUT;
use crate::wire::Frame;

/// What a host tells a keeper.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Order {
    /// Enter new namespaces, and mount what the sandbox has of its own.
    EnterNamespaces { rules: Rules, overlays: Vec<Overlay> },
    /// Make the overlays show their folders as those are now. Only an unbound keeper can.
    Refresh(Vec<Overlay>),
    /// Be bound by all but the rules on files.
    Isolate { rules: Rules, has_namespaces: bool },
    /// Be bound by the rules on files too. A terminal that is attached can still be opened.
    RestrictFiles(Rules),
    /// Fork. The child takes its orders from the attached socket. There is no reply.
    Fork,
    /// Send a new TCP socket, which belongs to the sandbox's network, and quit.
    SendSocket { is_ipv6: bool },
    /// Become a watchdog.
    Supervise,
}

/// What a keeper answers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Reply {
    Done,
    /// It has entered the namespaces, which have these of the overlays.
    Entered(Vec<Overlay>),
    /// It is now the watchdog with this process id.
    Supervising(i32),
    /// The system refused it namespaces, for this reason. It quits.
    NoNamespaces(String),
    /// It quits, for this reason.
    Failed(String),
}

/// Dropping it makes the keeper quit. What the keeper has forked goes on.
pub(crate) struct Keeper(pub Channel);

impl Keeper {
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

    /// A keeper that is also bound by the `rules` on files.
    pub async fn fork_restricted(
        &self,
        rules: Rules,
        terminal: Option<BorrowedFd<'_>>,
    ) -> io::Result<Self> {
        let mut child = self.fork().await?;
        child.ask(Order::RestrictFiles(rules), terminal).await?;
        Ok(child)
    }

    /// The socket and the process id of a new watchdog.
    pub async fn fork_watchdog(&self) -> io::Result<(Channel, Pid)> {
        let mut child = self.fork().await?;
        match child.ask(Order::Supervise, None).await? {
            Reply::Supervising(id) => Ok((child.0, Pid::from_raw(id))),
            _ => Err(ErrorKind::InvalidData.into()),
        }
    }

    /// A socket with which the host can listen on or connect to `address` inside the sandbox.
    pub async fn tcp_socket(&self, address: SocketAddr) -> io::Result<TcpSocket> {
        let Self(child) = self.fork().await?;
        child.send(&Frame::Order(Order::SendSocket { is_ipv6: address.is_ipv6() }), None).await?;
        let socket = timeout(START_TIMEOUT, child.receive_descriptor()).await??;
        let socket = std::net::TcpStream::from(socket);
        socket.set_nonblocking(true)?;
        Ok(TcpSocket::from_std_stream(socket))
    }

    /// A keeper that is bound as this one is.
    pub async fn fork(&self) -> io::Result<Self> {
        let (channel, theirs) = Channel::pair()?;
        self.0.send(&Frame::Order(Order::Fork), Some(theirs.as_fd())).await?;
        Ok(Self(channel))
    }
}
