//! The idle supervisors of one source.

use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::timeout;

use crate::connection::{Connection, Source};
use crate::wire::{Frame, Request};

const MAX_IDLE: usize = 16;
/// How long a supervisor has to start, or to start a command.
pub(crate) const START_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct Pool {
    pub source: Source,
    idle: Mutex<Vec<Connection>>,
}

/// Which part kept a command from starting.
pub(crate) enum StartError {
    Shell(io::Error),
    Supervisor(io::Error),
    Sandbox(io::Error),
}

impl StartError {
    pub fn cause(&self) -> &io::Error {
        let (Self::Shell(cause) | Self::Supervisor(cause) | Self::Sandbox(cause)) = self;
        cause
    }
}

impl Pool {
    pub fn new(source: Source) -> Arc<Self> {
        Arc::new(Self { source, idle: Mutex::default() })
    }

    /// Hands `request` to an idle supervisor, or else to a new one. Returns the supervisor, and the
    /// pool that it goes back to. An idle supervisor may have died, so a request that it never read
    /// goes to the next one.
    pub async fn start(
        self: Arc<Self>,
        request: Request,
    ) -> Result<(Connection, Arc<Self>), StartError> {
        loop {
            let idle = self.idle.lock().pop();
            let reused = idle.is_some();
            let mut connection = match idle {
                Some(connection) => connection,
                None => self.open().await.map_err(|error| self.cannot_supervise(error))?,
            };
            // The outer result says whether the request was delivered. The inner one is the reply.
            let exchange = async {
                let attached = request.descriptor.as_ref().map(AsFd::as_fd);
                connection.channel.send(&request.frame, attached).await?;
                match connection.channel.receive().await {
                    // A reset means that the request was never read.
                    Err(error) if error.kind() == ErrorKind::ConnectionReset => Err(error),
                    reply => Ok(reply),
                }
            };
            let error = match timeout(START_TIMEOUT, exchange).await {
                Ok(Ok(Ok(Frame::Failed(errno)))) => {
                    self.put_back(connection).await;
                    return Err(StartError::Shell(io::Error::from_raw_os_error(errno)));
                }
                // A command may kill its watchdog before the watchdog has replied. The caller finds
                // that out when it reads on.
                Ok(Ok(_)) => return Ok((connection, self)),
                Ok(Err(undelivered)) => undelivered,
                Err(elapsed) => {
                    connection.abandon().await;
                    return Err(StartError::Supervisor(elapsed.into()));
                }
            };
            connection.close().await;
            if !reused {
                return Err(self.cannot_supervise(error));
            }
        }
    }

    /// Keeps an idle supervisor for a later command, if there is room.
    pub async fn put_back(&self, connection: Connection) {
        let surplus = {
            let mut idle = self.idle.lock();
            idle.push(connection);
            if idle.len() > MAX_IDLE { Some(idle.remove(0)) } else { None }
        };
        if let Some(connection) = surplus {
            connection.close().await;
        }
    }

    pub async fn close_idle(&self) {
        let idle = std::mem::take(&mut *self.idle.lock());
        let closing: Vec<_> = idle.into_iter().map(Connection::close).collect();
        for closed in closing {
            closed.await;
        }
    }

    /// Starts a supervisor, and waits until it says that it is idle.
    async fn open(&self) -> io::Result<Connection> {
        let mut connection = Connection::open(&self.source).await?;
        if let Ok(Ok(Frame::Idle)) = timeout(START_TIMEOUT, connection.channel.receive()).await {
            return Ok(connection);
        }
        connection.close().await;
        Err(io::Error::other(match self.source {
            Source::Thread => "it ran out of threads or open files",
            Source::Watchdog(_) => {
                "it did not answer; its `main` must first call `serve_if_watchdog`"
            }
            Source::Sandbox(_) => "its watchdog did not answer",
        }))
    }

    fn cannot_supervise(&self, error: io::Error) -> StartError {
        match self.source {
            Source::Sandbox(_) => StartError::Sandbox(error),
            _ => StartError::Supervisor(error),
        }
    }
}
