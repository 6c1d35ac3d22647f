//! Serves a session to the other posse commands of the same user.

use std::io;
use std::os::fd::IntoRawFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use posse::{AgentId, Posse};
use posse_config::Home;
use posse_core::time_limit::timeout_awake;
use posse_protocol::{Request, socket};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::greeting::{Purpose, welcome};
use super::{Address, RunLog};

/// How long a session that has ended lets its terminals take their last updates.
const LAST_UPDATES_TIMEOUT: Duration = Duration::from_secs(1);
/// A failure to accept, such as a lack of descriptors, would come again at once.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

/// Whether a client has told this process to stop.
static IS_STOPPING: AtomicBool = AtomicBool::new(false);

/// Dropping this ends every connection, and removes the address.
pub struct Listener {
    pub posse: Posse,
    address: Address,
    /// How many terminals are attached.
    terminals: watch::Sender<usize>,
    _accepting: JoinSet<()>,
}

impl Listener {
    /// Listens with tasks on the current runtime.
    pub fn start(home: &Home, posse: &Posse) -> io::Result<Self> {
        // `posse wait` must not take an earlier run's log for this one's.
        RunLog::remove(home, posse.session_id());
        let (address, socket) = Address::bind(home, posse.session_id())?;
        let terminals = watch::Sender::new(0);
        let host = Host {
            posse: posse.clone(),
            token: address.token.clone(),
            terminals: terminals.clone(),
        };
        let mut accepting = JoinSet::new();
        accepting.spawn(host.accept(socket));
        Ok(Self { posse: posse.clone(), address, terminals, _accepting: accepting })
    }

    pub fn terminals(&self) -> watch::Receiver<usize> {
        self.terminals.subscribe()
    }

    /// Call this once the session has ended.
    pub async fn finish(&self) {
        let mut terminals = self.terminals();
        let all_gone = terminals.wait_for(|count| *count == 0);
        let _ = timeout_awake(LAST_UPDATES_TIMEOUT, all_gone).await;
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.address.remove();
    }
}

#[derive(Clone)]
struct Host {
    posse: Posse,
    token: String,
    terminals: watch::Sender<usize>,
}

impl Host {
    async fn accept(self, socket: UnixListener) {
        let mut clients = JoinSet::new();
        loop {
            tokio::select! {
                accepted = socket.accept() => match accepted {
                    Ok((stream, _)) => drop(clients.spawn(self.clone().serve(stream))),
                    Err(error) => {
                        tracing::warn!(%error, "a client could not be accepted");
                        tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
                    }
                },
                Some(served) = clients.join_next() => {
                    if let Ok(Err(error)) = served {
                        tracing::debug!(%error, "a client's connection has ended");
                    }
                }
            }
        }
    }

    async fn serve(self, mut stream: UnixStream) -> io::Result<()> {
        let purpose = welcome(&mut stream, &self.token).await?;
        if purpose == Purpose::Stop {
            // The kernel closes the socket when this process is gone, which the client waits for.
            let _kept_open = stream.into_std()?.into_raw_fd();
            // A second signal would end this process before its commands.
            if !IS_STOPPING.swap(true, Ordering::Relaxed) {
                kill(Pid::this(), Signal::SIGTERM)?;
            }
            return Ok(());
        }
        let _counted = (purpose == Purpose::Attach).then(|| Attached::count(&self.terminals));
        let connection = self.posse.connect().await.map_err(io::Error::other)?;
        let is_map = connection.snapshot.is_for_map;
        let refusal = if connection.snapshot.agents.iter().any(|agent| agent.phases.is_some()) {
            "this session is a workflow, and has no main agent. Steer one of its agents"
        } else {
            "this session is a map, and has no main agent. Steer one of its items"
        };
        socket::serve(stream, connection, |request| {
            (is_map && is_for_main_agent(request)).then_some(refusal)
        })
        .await
    }
}

fn is_for_main_agent(request: &Request) -> bool {
    matches!(
        request,
        Request::Tell { .. }
            | Request::Fork {}
            | Request::Compact {}
            | Request::Steer { agent: AgentId::MAIN, .. }
    )
}

/// Counts one terminal for as long as it lives.
struct Attached<'a>(&'a watch::Sender<usize>);

impl<'a> Attached<'a> {
    fn count(terminals: &'a watch::Sender<usize>) -> Self {
        terminals.send_modify(|count| *count += 1);
        Self(terminals)
    }
}

impl Drop for Attached<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}
