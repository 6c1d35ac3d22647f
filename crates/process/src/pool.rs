//! The idle supervisors, and who the busy ones work for.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use posse_core::{AgentId, CancellationToken, ProcessError};
use tokio::time::timeout;

use crate::connection::Connection;
use crate::wire::Frame;

const MAX_IDLE: usize = 16;
/// How long a supervisor has to start, or to start a command.
const START_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct Pool {
    watchdog: Option<PathBuf>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    idle: Vec<Connection>,
    busy: HashMap<u64, Busy>,
    next_id: u64,
}

struct Busy {
    owner: AgentId,
    evicted: CancellationToken,
    gone: CancellationToken,
}

/// A command's place in the pool, held until all that it started is gone.
pub(crate) struct Seat {
    pub pool: Arc<Pool>,
    /// Fires when the command must end, whether or not anybody reads its output.
    pub evicted: CancellationToken,
    id: u64,
}

impl Drop for Seat {
    fn drop(&mut self) {
        if let Some(busy) = self.pool.state().busy.remove(&self.id) {
            busy.gone.cancel();
        }
    }
}

/// Why a command did not start.
pub(crate) enum StartError {
    Shell(io::Error),
    Supervisor(ProcessError),
}

impl Pool {
    pub fn new(watchdog: Option<PathBuf>) -> Arc<Self> {
        Arc::new(Self { watchdog, state: Mutex::default() })
    }

    pub fn seat(self: &Arc<Self>, owner: AgentId) -> Seat {
        let (evicted, gone) = (CancellationToken::new(), CancellationToken::new());
        let mut state = self.state();
        state.next_id += 1;
        let id = state.next_id;
        state.busy.insert(id, Busy { owner, evicted: evicted.clone(), gone });
        Seat { pool: self.clone(), evicted, id }
    }

    /// Ends the commands of the `chosen` owners. Each token fires when one of them is gone.
    pub fn evict(&self, chosen: impl Fn(AgentId) -> bool) -> Vec<CancellationToken> {
        let state = self.state();
        let chosen = state.busy.values().filter(|busy| chosen(busy.owner));
        chosen.inspect(|busy| busy.evicted.cancel()).map(|busy| busy.gone.clone()).collect()
    }

    /// Hands `request` to an idle supervisor, or else to a new one.
    pub async fn start(&self, request: &Frame) -> Result<Connection, StartError> {
        loop {
            let idle = self.state().idle.pop();
            let reused = idle.is_some();
            let mut connection = match idle {
                Some(connection) => connection,
                None => self.open().await.map_err(|error| self.cannot_supervise(&error))?,
            };
            let exchange = async {
                connection.send(request).await?;
                match connection.receive().await {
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
                // A command may kill its watchdog before that has replied. Reading on finds out.
                Ok(Ok(_)) => return Ok(connection),
                Ok(Err(undelivered)) => undelivered,
                Err(elapsed) => {
                    connection.abandon().await;
                    return Err(self.cannot_supervise(&elapsed.into()));
                }
            };
            connection.close().await;
            if !reused {
                return Err(self.cannot_supervise(&error));
            }
        }
    }

    /// Keeps an idle supervisor for a later command, if there is room.
    pub async fn put_back(&self, connection: Connection) {
        let surplus = {
            let mut state = self.state();
            state.idle.push(connection);
            (state.idle.len() > MAX_IDLE).then(|| state.idle.remove(0))
        };
        if let Some(connection) = surplus {
            connection.close().await;
        }
    }

    pub async fn close_idle(&self) {
        let idle = std::mem::take(&mut self.state().idle);
        let closing: Vec<_> = idle.into_iter().map(Connection::close).collect();
        for closed in closing {
            closed.await;
        }
    }

    async fn open(&self) -> io::Result<Connection> {
        let mut connection = Connection::open(self.watchdog.as_deref())?;
        if let Ok(Ok(Frame::Idle)) = timeout(START_TIMEOUT, connection.receive()).await {
            return Ok(connection);
        }
        connection.close().await;
        Err(io::Error::other(match self.watchdog {
            Some(_) => "it did not answer; its `main` must first call `serve_if_watchdog`",
            None => "it ran out of threads or open files",
        }))
    }

    fn cannot_supervise(&self, error: &io::Error) -> StartError {
        StartError::Supervisor(ProcessError::new(match &self.watchdog {
            Some(path) => {
                format!("The watchdog {} could not run the command: {error}.", path.display())
            }
            None => format!("The host could not run the command: {error}."),
        }))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }
}
