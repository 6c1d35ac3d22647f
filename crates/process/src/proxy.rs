//! An HTTP proxy between a sandbox and what lies outside it. The host runs it.
//!
//! An *outward* proxy leads from inside to the hosts of `sandbox.allowHosts`. An *inward* proxy
//! leads a browser from outside to the sandbox's own loopback.

mod forward;
mod refusals;
mod route;

use std::ffi::OsString;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Weak};
use std::time::Duration;

use posse_core::{AllowedHost, CancellationToken};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_util::sync::DropGuard;

pub use self::forward::read_recorded_destination;
pub(crate) use self::refusals::ReportingRefusals;
use self::route::{Direction, Router};
use crate::sandbox::Keeper;

/// The header that marks an answer which a browser got from the machine's own loopback.
pub const FROM_OUTSIDE_HEADER: &str = "posse-outside-sandbox";

/// Further connections wait, so that one command cannot use up the host's open files.
const MAX_CONNECTIONS: usize = 128;
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);
const ANY_LOCAL_PORT: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 0);

/// A running proxy. Dropping it closes all of its connections.
pub(crate) struct Proxy {
    pub address: SocketAddr,
    router: Arc<Router>,
    _stop_when_dropped: DropGuard,
}

impl Proxy {
    /// Starts a proxy for a sandbox's commands. With a keeper `inside`, a connection to `localhost`
    /// tries that keeper's loopback first.
    pub fn outward(
        listener: TcpListener,
        allowed: Vec<AllowedHost>,
        inside: Option<Weak<Keeper>>,
    ) -> io::Result<Self> {
        Self::start(listener, Router::new(Direction::Outward, allowed, inside))
    }

    /// Starts a proxy for a browser. It leads to the loopback of the keeper `inside`, or else to
    /// the machine's.
    pub fn inward(inside: Weak<Keeper>) -> io::Result<Self> {
        let router = Router::new(Direction::Inward, vec![AllowedHost::localhost()], Some(inside));
        Self::start(listen_outside()?, router)
    }

    fn start(listener: TcpListener, router: Router) -> io::Result<Self> {
        let address = listener.local_addr()?;
        let router = Arc::new(router);
        let stop = CancellationToken::new();
        spawn_until(&stop, accept(listener, router.clone(), stop.clone()));
        Ok(Self { address, router, _stop_when_dropped: stop.drop_guard() })
    }

    /// The variables that send programs to this proxy.
    pub fn variables(&self) -> Vec<(&'static str, OsString)> {
        let url = format!("http://{}", self.address);
        // A local service that is allowed can only be reached by way of the proxy.
        let direct = if self.router.allows_loopback() { "" } else { "localhost,127.0.0.1,::1" };
        let mut variables = vec![("NO_PROXY", direct.into()), ("no_proxy", direct.into())];
        for name in
            ["HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"]
        {
            variables.push((name, url.clone().into()));
        }
        variables.push(("NODE_USE_ENV_PROXY", "1".into()));
        variables
    }
}

/// Listens on the machine's loopback.
pub(crate) fn listen_outside() -> io::Result<TcpListener> {
    let listener = std::net::TcpListener::bind(ANY_LOCAL_PORT)?;
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

/// Listens on the loopback of the sandbox that `keeper` is in.
pub(crate) async fn listen_inside(keeper: &Keeper) -> io::Result<TcpListener> {
    let socket = keeper.tcp_socket(ANY_LOCAL_PORT.into()).await?;
    socket.bind(ANY_LOCAL_PORT.into())?;
    socket.listen(1024)
}

async fn accept(listener: TcpListener, router: Arc<Router>, stop: CancellationToken) {
    let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(permit) = permits.clone().acquire_owned().await {
        match listener.accept().await {
            Ok((client, _)) => {
                spawn_until(&stop, forward::serve(client, router.clone(), permit, stop.clone()));
            }
            Err(error) => {
                tracing::warn!(%error, "a sandbox's proxy could not take a connection");
                tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            }
        }
    }
}

/// Runs `work` as a task, which is dropped when `stop` fires.
fn spawn_until<T: Send + 'static>(
    stop: &CancellationToken,
    work: impl Future<Output = T> + Send + 'static,
) {
    tokio::spawn(stop.clone().run_until_cancelled_owned(work));
}
