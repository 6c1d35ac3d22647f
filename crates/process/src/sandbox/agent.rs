//! One agent's sandbox, as the host holds it.

use std::ffi::{CString, OsString};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use posse_core::{AllowedHost, Process, ProcessEvent};
use tokio::net::TcpListener;
use tokio::time::timeout;

use super::caches::Caches;
use super::keeper::{Keeper, Order, Reply};
use super::overlays::Overlays;
use super::rules::{Overlay, Rules};
use super::system;
use super::watchdogs::Watchdogs;
use crate::channel::Channel;
use crate::connection::Connection;
use crate::pool::{Pool, StartError};
use crate::proxy::{self, Proxy};
use crate::running::Running;
use crate::seats::Seat;
use crate::wire::{Attachment, Frame, Launch, Request, Setup};
use crate::{environment, watchdog};

/// How long a keeper that was told to quit has before it is ended.
const TIME_TO_QUIT: Duration = Duration::from_secs(1);

/// What a sandbox is made from.
pub(super) struct Plan {
    pub rules: Rules,
    /// What its commands' environment gets.
    pub variables: Vec<(&'static str, OsString)>,
    pub caches: Caches,
    pub may_write_to_tmp: bool,
    pub with_namespaces: bool,
    pub allowed_hosts: Vec<AllowedHost>,
}

impl Plan {
    fn needs_proxy(&self) -> bool {
        !self.rules.network && !self.allowed_hosts.is_empty()
    }

    /// Opens the proxy's port, if there is to be a proxy, and the allowed local ones to the sandbox.
    fn listen_on_shared_loopback(&mut self) -> io::Result<Option<TcpListener>> {
        if !self.needs_proxy() {
            return Ok(None);
        }
        let listener = proxy::listen_outside()?;
        let local = self.allowed_hosts.iter().filter(|host| host.is_loopback());
        self.rules.local_ports = local.map(AllowedHost::port).collect();
        self.rules.local_ports.push(Some(listener.local_addr()?.port()));
        Ok(Some(listener))
    }

    /// Moves `keeper` to new namespaces, if there are to be any, and lets the rules write to what
    /// those have of their own. Returns their overlays.
    async fn enter_namespaces(&mut self, keeper: &mut Keeper) -> Result<Vec<Overlay>, OpenError> {
        if !self.with_namespaces {
            return Ok(Vec::new());
        }
        let mut wanted = Overlays::new(&self.rules);
        self.caches.add_overlays(&mut wanted);
        if self.may_write_to_tmp {
            wanted.add_tmp();
        }
        let order = Order::EnterNamespaces { rules: self.rules.clone(), overlays: wanted.chosen };
        let overlays = match keeper.ask(order, None).await? {
            Reply::Entered(overlays) => overlays,
            Reply::NoNamespaces(cause) => return Err(OpenError::NoNamespaces(cause)),
            _ => return Err(io::Error::from(ErrorKind::InvalidData).into()),
        };
        self.rules.writable.extend(system::OWN_DEVICES.map(PathBuf::from));
        self.rules.writable.extend(overlays.iter().map(|overlay| PathBuf::from(&overlay.folder)));
        Ok(overlays)
    }
}

/// Why a sandbox was not made.
pub(super) enum OpenError {
    /// The system refused namespaces, for this reason. One without them may still be made.
    NoNamespaces(String),
    Failed(StartError),
}

impl From<io::Error> for OpenError {
    fn from(error: io::Error) -> Self {
        Self::Failed(StartError::Sandbox(error))
    }
}

/// Dropping it ends all that runs in it.
pub(super) struct AgentSandbox {
    keeper: Arc<Keeper>,
    /// The keeper as a command of the watchdog outside.
    keeper_process: Running,
    mounts: Option<Mounts>,
    rules: Rules,
    variables: Vec<(&'static str, OsString)>,
    has_own_network: bool,
    is_lost: AtomicBool,
    watchdogs: tokio::sync::Mutex<Watchdogs>,
    /// Leads from inside to the allowed hosts.
    pub outward_proxy: Option<Proxy>,
    /// Leads from outside to the sandbox's loopback, once a browser has needed that.
    inward_proxy: Mutex<Option<Proxy>>,
}

/// The sandbox's overlays, and a keeper in its namespaces that has stayed unbound to refresh them.
struct Mounts {
    keeper: tokio::sync::Mutex<Keeper>,
    overlays: Vec<Overlay>,
}

impl AgentSandbox {
    /// Starts a keeper from `executable`, as a command of a watchdog in the `outside` pool.
    pub async fn open(
        mut plan: Plan,
        executable: &Path,
        outside: Arc<Pool>,
        seat: Seat,
    ) -> Result<Self, OpenError> {
        let mut listener = None;
        let mut setup = Setup { attachment: Some(Attachment::Input), ..Setup::default() };
        if cfg!(target_os = "macos") {
            // There a process is bound once, as it starts, and has no loopback of its own.
            listener = plan.listen_on_shared_loopback()?;
            setup.rules = Some(plan.rules.clone());
        }
        let launch = keeper_launch(executable, setup, &plan.variables)?;
        let (mut keeper, keeper_process) = start_keeper(launch, outside, seat).await?;
        let overlays = plan.enter_namespaces(&mut keeper).await?;
        let needs_proxy = plan.needs_proxy();
        let Plan { rules, mut variables, caches, allowed_hosts, with_namespaces, .. } = plan;
        variables.extend(caches.substitutes(&overlays)?);
        let mut mounts = None;
        if !overlays.is_empty() {
            let child = keeper.fork().await?;
            let unbound = std::mem::replace(&mut keeper, child);
            mounts = Some(Mounts { keeper: unbound.into(), overlays });
        }
        let isolate = Order::Isolate { rules: rules.clone(), has_namespaces: with_namespaces };
        keeper.ask(isolate, None).await?;
        let keeper = Arc::new(keeper);
        let has_own_network = with_namespaces && !rules.network;
        if needs_proxy && has_own_network {
            listener = Some(proxy::listen_inside(&keeper).await?);
        }
        let inside = has_own_network.then(|| Arc::downgrade(&keeper));
        let outward_proxy =
            listener.map(|listener| Proxy::outward(listener, allowed_hosts, inside));
        let outward_proxy = outward_proxy.transpose()?;
        variables.extend(outward_proxy.iter().flat_map(Proxy::variables));
        Ok(Self {
            keeper,
            keeper_process,
            mounts,
            rules,
            variables,
            has_own_network,
            is_lost: AtomicBool::new(false),
            watchdogs: tokio::sync::Mutex::default(),
            outward_proxy,
            inward_proxy: Mutex::default(),
        })
    }

    /// Hands `launch` to a watchdog in the sandbox.
    pub async fn start(
        &self,
        mut launch: Launch,
        terminal: Option<OwnedFd>,
    ) -> Result<(Connection, Arc<Pool>), StartError> {
        environment::set(&mut launch.environment, &self.variables);
        if let Some(Mounts { keeper, overlays }) = &self.mounts {
            // The user, or a command outside the sandbox, may have fetched what was missing.
            let refreshed = keeper.lock().await.ask(Order::Refresh(overlays.clone()), None).await;
            refreshed.map_err(StartError::Sandbox)?;
        }
        let pool = {
            let mut watchdogs = self.watchdogs.lock().await;
            let line = launch.line.as_bytes();
            watchdogs.pool_for(line, terminal.as_ref(), &self.keeper, &self.rules).await
        };
        let request = Request { frame: Frame::Run(launch), descriptor: terminal };
        pool.map_err(StartError::Sandbox)?.start(request).await
    }

    /// Notes that a keeper no longer answers.
    pub fn mark_as_lost(&self) {
        self.is_lost.store(true, Ordering::Relaxed);
    }

    pub fn is_lost(&self) -> bool {
        self.is_lost.load(Ordering::Relaxed)
    }

    /// The address of a proxy that leads to the sandbox's loopback, if it has its own.
    pub fn localhost_proxy(&self) -> io::Result<Option<SocketAddr>> {
        let mut proxy = self.inward_proxy.lock();
        if proxy.is_none() && self.has_own_network {
            *proxy = Some(Proxy::inward(Arc::downgrade(&self.keeper))?);
        }
        Ok(proxy.as_ref().map(|proxy| proxy.address))
    }

    /// Returns once nothing runs in it. Its commands should have been ended before.
    pub async fn close(self) {
        let Self { keeper, mut keeper_process, mounts, watchdogs, .. } = self;
        // Each process quits when its socket closes, which is far cheaper than finding them all.
        drop((keeper, mounts, watchdogs));
        let exit =
            async { while !matches!(keeper_process.next().await, ProcessEvent::Exited(_)) {} };
        let _ = timeout(TIME_TO_QUIT, exit).await;
        keeper_process.end_completely().await;
    }
}

/// On macOS a watchdog needs the `TMPDIR` among the `variables`, for each command's text.
fn keeper_launch(
    executable: &Path,
    setup: Setup,
    variables: &[(&str, OsString)],
) -> io::Result<Launch> {
    let c_text = |text: &[u8]| CString::new(text).map_err(io::Error::from);
    let mut launch = Launch {
        shell: c_text(executable.as_os_str().as_bytes())?,
        arguments: vec![c"posse".into(), c_text(watchdog::KEEPER_FLAG.as_bytes())?],
        workdir: c"/".into(),
        line: CString::default(),
        environment: Vec::new(),
        setup,
    };
    environment::set(&mut launch.environment, &Vec::from_iter(watchdog::environment()));
    environment::set(&mut launch.environment, variables);
    Ok(launch)
}

async fn start_keeper(
    launch: Launch,
    outside: Arc<Pool>,
    seat: Seat,
) -> Result<(Keeper, Running), OpenError> {
    let (channel, theirs) = Channel::pair()?;
    let request = Request { frame: Frame::Run(launch), descriptor: Some(theirs.into()) };
    match Running::start(seat, outside.start(request)).await {
        Ok(process) => Ok((Keeper(channel), process)),
        Err(StartError::Shell(cause)) => Err(cause.into()),
        Err(other) => Err(OpenError::Failed(other)),
    }
}
