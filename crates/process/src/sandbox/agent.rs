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
use super::keeper::Keeper;
use super::orders::{Order, Reply};
use super::overlays::Overlays;
use super::rules::{Overlay, Rules};
use super::system;
use super::watchdogs::Watchdogs;
use crate::active::Registration;
use crate::channel::Channel;
use crate::connection::Connection;
use crate::pool::{Pool, StartError};
use crate::proxy::{self, Proxy};
use crate::running::Running;
use crate::wire::{Attachment, Frame, Launch, Request, Setup};
use crate::{environment, watchdog};

/// How long a keeper that was told to quit has before it is ended.
const TIME_TO_QUIT: Duration = Duration::from_secs(1);

/// What a sandbox is made from.
pub(super) struct SandboxPlan {
    pub rules: Rules,
    /// The variables to set for each command in the sandbox.
    pub variables: Vec<(&'static str, OsString)>,
    pub caches: Caches,
    pub may_write_to_tmp: bool,
    pub with_namespaces: bool,
    pub allowed_hosts: Vec<AllowedHost>,
}

impl SandboxPlan {
    fn needs_proxy(&self) -> bool {
        !self.rules.network && !self.allowed_hosts.is_empty()
    }

    /// If the sandbox needs a proxy, listens for it on the machine's loopback. The rules then allow
    /// the proxy's port, and the ports of the allowed local hosts.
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

    /// Moves `keeper` to new namespaces, if the plan has them. The rules then allow writes to the
    /// namespaces' own devices and overlays. Returns the overlays that were mounted.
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
    /// The system refused namespaces, for this reason. A sandbox without them may still work.
    NoNamespaces(String),
    Failed(StartError),
}

impl From<io::Error> for OpenError {
    fn from(error: io::Error) -> Self {
        Self::Failed(StartError::Sandbox(error))
    }
}

/// One agent's sandbox. Dropping it ends all that runs in it.
pub(super) struct AgentSandbox {
    /// The middle keeper, which is confined by all rules except those on files.
    keeper: Arc<Keeper>,
    /// The first keeper, as a command of the watchdog outside the sandbox.
    keeper_process: Running,
    mounts: Option<Mounts>,
    rules: Rules,
    variables: Vec<(&'static str, OsString)>,
    has_own_network: bool,
    is_lost: AtomicBool,
    watchdogs: tokio::sync::Mutex<Watchdogs>,
    /// The proxy that leads from inside the sandbox to the allowed hosts.
    pub outward_proxy: Option<Proxy>,
    /// The proxy that leads from outside to the sandbox's loopback. It is made when a browser first
    /// needs it.
    inward_proxy: Mutex<Option<Proxy>>,
}

/// The sandbox's overlays, and a keeper in its namespaces that stays unconfined so that it can
/// refresh them.
struct Mounts {
    keeper: tokio::sync::Mutex<Keeper>,
    overlays: Vec<Overlay>,
}

impl AgentSandbox {
    /// Starts a keeper from `executable`, as a command of a watchdog in the `outside` pool.
    pub async fn open(
        mut plan: SandboxPlan,
        executable: &Path,
        outside: Arc<Pool>,
        registration: Registration,
    ) -> Result<Self, OpenError> {
        let mut listener = None;
        let mut setup = Setup { attachment: Some(Attachment::Input), ..Setup::default() };
        if cfg!(target_os = "macos") {
            // On macOS a process is confined once, as it starts, and has no loopback of its own.
            listener = plan.listen_on_shared_loopback()?;
            setup.rules = Some(plan.rules.clone());
        }
        let launch = keeper_launch(executable, setup, &plan.variables)?;
        let (mut keeper, keeper_process) = start_keeper(launch, outside, registration).await?;
        let overlays = plan.enter_namespaces(&mut keeper).await?;
        let needs_proxy = plan.needs_proxy();
        let SandboxPlan { rules, mut variables, caches, allowed_hosts, with_namespaces, .. } = plan;
        variables.extend(caches.substitutes(&overlays)?);
        let mut mounts = None;
        if !overlays.is_empty() {
            let child = keeper.fork().await?;
            let unconfined = std::mem::replace(&mut keeper, child);
            mounts = Some(Mounts { keeper: unconfined.into(), overlays });
        }
        let isolate = Order::Isolate { rules: rules.clone(), has_namespaces: with_namespaces };
        keeper.ask(isolate, None).await?;
        let keeper = Arc::new(keeper);
        let has_own_network = with_namespaces && !rules.network;
        if needs_proxy && has_own_network {
            listener = Some(proxy::listen_inside(&keeper).await?);
        }
        let inside = has_own_network.then(|| Arc::downgrade(&keeper));
        let mut outward_proxy = None;
        if let Some(listener) = listener {
            let proxy = Proxy::outward(listener, allowed_hosts, inside)?;
            variables.extend(proxy.variables());
            outward_proxy = Some(proxy);
        }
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
            // The user, or a command outside the sandbox, may have added files to a cache since the
            // last command. The overlays show those only after a refresh.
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

    /// Closes the sandbox, and returns once nothing runs in it. End its commands first.
    pub async fn close(self) {
        let Self { keeper, mut keeper_process, mounts, watchdogs, .. } = self;
        // Each process quits when its socket closes, which is far cheaper than finding them all.
        drop((keeper, mounts, watchdogs));
        let exit =
            async { while !matches!(keeper_process.next().await, ProcessEvent::Exited(_)) {} };
        if timeout(TIME_TO_QUIT, exit).await.is_err() {
            tracing::debug!("a sandbox's keeper did not quit in time, and is ended");
        }
        keeper_process.end_completely().await;
    }
}

/// Builds the request that starts a keeper. On macOS, the keeper's watchdogs need the `TMPDIR` in
/// `variables`, because each command's text goes through a temporary file.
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
    registration: Registration,
) -> Result<(Keeper, Running), OpenError> {
    let (channel, theirs) = Channel::pair()?;
    let request = Request { frame: Frame::Run(launch), descriptor: Some(theirs.into()) };
    match Running::start(registration, outside.start(request)).await {
        Ok(process) => Ok((Keeper(channel), process)),
        Err(StartError::Shell(cause)) => Err(cause.into()),
        Err(other) => Err(OpenError::Failed(other)),
    }
}
