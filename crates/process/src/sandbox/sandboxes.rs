//! The sandboxes of all agents.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use posse_core::{AgentId, Command, Process, Sandbox};
use tokio::sync::RwLock;

use super::agent::{AgentSandbox, OpenError, Plan};
use super::caches::{Caches, Stores};
use super::scratch::Scratch;
use super::{Rules, system};
use crate::connection::{Connection, Source};
use crate::pool::{Pool, StartError};
use crate::proxy::NamingRefusals;
use crate::running::Running;
use crate::seats::{Seat, Seats};
use crate::wire::Launch;
use crate::{environment, open_files};

pub(crate) struct Sandboxes {
    /// The watchdogs that keepers run under.
    outside: Arc<Pool>,
    keepers: Arc<Seats>,
    /// An agent has more than one only if its bounds have changed, as with the mode.
    by_owner: Mutex<HashMap<AgentId, Vec<Arc<Slot>>>>,
    /// Whether the first sandbox got namespaces, or why not. The later ones are made like it.
    namespaces: OnceLock<Result<(), String>>,
    plans_made: AtomicU64,
    pub scratch: Scratch,
}

/// The place of one sandbox, which is made for its first command.
struct Slot {
    owner: AgentId,
    bounds: Sandbox,
    sandbox: RwLock<Option<AgentSandbox>>,
}

/// Sandboxes that no new command will use.
pub(crate) struct Retired(Vec<Arc<Slot>>);

impl Retired {
    pub async fn close(self) {
        let mut closing = tokio::task::JoinSet::new();
        for slot in self.0 {
            closing.spawn(async move { slot.close().await });
        }
        closing.join_all().await;
    }
}

impl Slot {
    async fn close(&self) {
        // The lock is held meanwhile, so that no successor uses the same caches yet.
        let mut sandbox = self.sandbox.write().await;
        if let Some(sandbox) = sandbox.take() {
            sandbox.close().await;
        }
    }
}

impl Sandboxes {
    pub fn new(outside: Arc<Pool>) -> Arc<Self> {
        Arc::new(Self {
            outside,
            keepers: Arc::default(),
            by_owner: Mutex::default(),
            namespaces: OnceLock::new(),
            plans_made: AtomicU64::new(0),
            scratch: Scratch::default(),
        })
    }

    /// Whether an agent's commands can share a sandbox. That takes a keeper, and so a watchdog.
    pub fn can_be_shared(&self) -> bool {
        matches!(self.outside.source, Source::Watchdog(_))
    }

    /// Starts `launch` in the sandbox that `owner` has with these `bounds`.
    pub async fn start(
        self: &Arc<Self>,
        seat: Seat,
        owner: AgentId,
        bounds: &Sandbox,
        launch: Launch,
        terminal: Option<OwnedFd>,
    ) -> Result<Box<dyn Process>, StartError> {
        let slot = self.slot(owner, bounds);
        let starting = self.clone().start_in(slot.clone(), launch, terminal);
        let process = Box::new(Running::start(seat, starting).await?);
        let sandbox = slot.sandbox.read().await;
        Ok(match sandbox.as_ref().and_then(|sandbox| sandbox.outward_proxy.as_ref()) {
            Some(proxy) => Box::new(NamingRefusals::new(process, proxy)),
            None => process,
        })
    }

    /// Gives `launch` a sandbox for itself alone, which has no namespaces.
    pub fn confine_one(
        &self,
        launch: &mut Launch,
        command: &Command,
        bounds: &Sandbox,
    ) -> io::Result<()> {
        let Plan { mut rules, variables, caches, .. } = self.plan(command.owner, bounds)?;
        environment::set(&mut launch.environment, &variables);
        environment::set(&mut launch.environment, &caches.substitutes(&[])?);
        rules.writable.extend(command.terminal.clone());
        launch.setup.rules = Some(rules);
        Ok(())
    }

    /// See [`AgentSandbox::localhost_proxy`]. It is that of the sandbox which `owner` used last.
    pub fn localhost_proxy(&self, owner: AgentId) -> Option<SocketAddr> {
        let slot = self.by_owner.lock().get(&owner)?.last()?.clone();
        let proxy = slot.sandbox.try_read().ok()?.as_ref()?.localhost_proxy();
        proxy.inspect_err(|error| tracing::warn!(%error, "no proxy leads to a sandbox")).ok()?
    }

    /// What sandboxes lack on this machine, as far as one has been made.
    pub fn shortcomings(&self) -> Vec<String> {
        let obstacle = self.namespaces.get().and_then(|outcome| outcome.as_ref().err());
        system::shortcomings(obstacle.map(String::as_str))
    }

    /// Takes the sandboxes of the `chosen` owners out of use.
    pub fn take(&self, chosen: &dyn Fn(AgentId) -> bool) -> Retired {
        let mut by_owner = self.by_owner.lock();
        let taken = by_owner.extract_if(|owner, _| chosen(*owner));
        Retired(taken.flat_map(|(_, slots)| slots).collect())
    }

    /// Ends the keepers of sandboxes that were dropped and not closed, and waits for them.
    pub async fn end_keepers(&self) {
        let gone = self.keepers.evict(&|_| true);
        gone.await;
    }

    fn slot(&self, owner: AgentId, bounds: &Sandbox) -> Arc<Slot> {
        let mut by_owner = self.by_owner.lock();
        let slots = by_owner.entry(owner).or_default();
        let slot = match slots.iter().position(|slot| slot.bounds == *bounds) {
            Some(position) => slots.remove(position),
            None => Arc::new(Slot { owner, bounds: bounds.clone(), sandbox: RwLock::default() }),
        };
        slots.push(slot.clone());
        slot
    }

    async fn start_in(
        self: Arc<Self>,
        slot: Arc<Slot>,
        launch: Launch,
        terminal: Option<OwnedFd>,
    ) -> Result<(Connection, Arc<Pool>), StartError> {
        if let Some(sandbox) = &*slot.sandbox.read().await {
            let terminal = terminal.as_ref().map(OwnedFd::try_clone).transpose();
            match sandbox.start(launch.clone(), terminal.map_err(StartError::Shell)?).await {
                // A command has killed a keeper, as `pkill posse` does.
                Err(StartError::Sandbox(cause)) if !open_files::have_run_out(&cause) => {
                    tracing::warn!(%cause, "a sandbox was lost, and is made again");
                    sandbox.mark_as_lost();
                }
                outcome => return outcome,
            }
        }
        let mut place = slot.sandbox.write().await;
        if let Some(lost) = place.take_if(|sandbox| sandbox.is_lost()) {
            lost.close().await;
        }
        let sandbox = match &mut *place {
            Some(sandbox) => sandbox,
            empty => empty.insert(self.open(&slot).await?),
        };
        sandbox.start(launch, terminal).await
    }

    async fn open(&self, slot: &Slot) -> Result<AgentSandbox, StartError> {
        let Source::Watchdog(executable) = &self.outside.source else {
            return Err(StartError::Sandbox(io::Error::other("it needs a watchdog")));
        };
        loop {
            let plan = self.plan(slot.owner, &slot.bounds).map_err(StartError::Sandbox)?;
            let (outside, seat) = (self.outside.clone(), self.keepers.take(slot.owner));
            match AgentSandbox::open(plan, executable, outside, seat).await {
                Ok(sandbox) => {
                    let _ = self.namespaces.set(Ok(()));
                    return Ok(sandbox);
                }
                Err(OpenError::Failed(error)) => return Err(error),
                Err(OpenError::NoNamespaces(cause)) => {
                    // A test must not fail for a lack that the other agents' sandboxes do not have.
                    if self.namespaces.get_or_init(|| Err(cause.clone())).is_ok() {
                        return Err(StartError::Sandbox(io::Error::other(cause)));
                    }
                }
            }
        }
    }

    fn plan(&self, owner: AgentId, bounds: &Sandbox) -> io::Result<Plan> {
        let mut rules = Rules::of(bounds);
        let support = self.scratch.support_folder(owner)?;
        // Two sandboxes that run at once must not share a layer.
        let kind = if bounds.writable.is_empty() { "read-only-caches" } else { "caches" };
        let stores = Stores {
            lasting: bounds.cache_folder.clone().unwrap_or_else(|| support.join(kind)),
            fresh: support
                .join(format!("downloads-{}", self.plans_made.fetch_add(1, Ordering::Relaxed))),
        };
        let temporary_folder = self.scratch.temporary_folder(owner)?;
        rules.writable.push(temporary_folder.clone());
        let mut variables = vec![("TMPDIR", temporary_folder.into())];
        variables.extend(system::provide_programs(&support)?);
        let caches = Caches::find(&mut rules, stores)?;
        // An overlay would let a read-only agent seem to change a workspace in that folder.
        let may_write_to_tmp = !bounds.writable.is_empty();
        Ok(Plan {
            rules,
            variables,
            caches,
            may_write_to_tmp,
            with_namespaces: cfg!(target_os = "linux")
                && self.namespaces.get().is_none_or(Result::is_ok),
            allowed_hosts: bounds.allowed_hosts.clone(),
        })
    }
}
