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

use super::agent::{AgentSandbox, OpenError, SandboxPlan};
use super::caches::{Caches, Stores};
use super::scratch::Scratch;
use super::{Rules, system};
use crate::active::{ActiveCommands, Registration};
use crate::connection::{Connection, Source};
use crate::pool::{Pool, StartError};
use crate::proxy::ReportingRefusals;
use crate::running::Running;
use crate::wire::Launch;
use crate::{environment, open_files};

pub(crate) struct Sandboxes {
    /// The watchdogs that keepers run under.
    outside: Arc<Pool>,
    /// The first keeper of each sandbox, as a command of its agent.
    keepers: Arc<ActiveCommands>,
    /// Each agent's sandboxes, with the one that was used last at the end. An agent has more than
    /// one only if its policy has changed, as happens when the mode changes.
    by_owner: Mutex<HashMap<AgentId, Vec<Arc<Slot>>>>,
    /// Whether the first sandbox got namespaces, or why not. Later sandboxes are made like the
    /// first.
    namespaces: OnceLock<Result<(), String>>,
    /// Gives each sandbox's fresh cache folder a number of its own.
    plans_made: AtomicU64,
    pub scratch: Scratch,
}

/// Holds one sandbox, which is made for the first command that needs it.
struct Slot {
    owner: AgentId,
    policy: Sandbox,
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
        // The lock is held while the sandbox closes, so that the next sandbox does not use the same
        // caches yet.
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

    /// Whether an agent's commands can share a sandbox. Sharing needs a keeper, and a keeper needs
    /// a watchdog executable.
    pub fn can_be_shared(&self) -> bool {
        matches!(self.outside.source, Source::Watchdog(_))
    }

    /// Starts `launch` in the sandbox that `owner` has with this `policy`.
    pub async fn start(
        self: &Arc<Self>,
        registration: Registration,
        owner: AgentId,
        policy: &Sandbox,
        launch: Launch,
        terminal: Option<OwnedFd>,
    ) -> Result<Box<dyn Process>, StartError> {
        let slot = self.slot(owner, policy);
        let starting = self.clone().start_in(slot.clone(), launch, terminal);
        let process = Box::new(Running::start(registration, starting).await?);
        let sandbox = slot.sandbox.read().await;
        Ok(match sandbox.as_ref().and_then(|sandbox| sandbox.outward_proxy.as_ref()) {
            Some(proxy) => Box::new(ReportingRefusals::new(process, proxy)),
            None => process,
        })
    }

    /// Gives `launch` a sandbox for itself alone, which has no namespaces.
    pub fn confine_one(
        &self,
        launch: &mut Launch,
        command: &Command,
        policy: &Sandbox,
    ) -> io::Result<()> {
        let SandboxPlan { mut rules, variables, caches, .. } = self.plan(command.owner, policy)?;
        environment::set(&mut launch.environment, &variables);
        environment::set(&mut launch.environment, &caches.substitutes(&[])?);
        if let Some(terminal) = &command.terminal {
            rules.writable.push(terminal.clone());
        }
        launch.setup.rules = Some(rules);
        Ok(())
    }

    /// Returns the [`AgentSandbox::localhost_proxy`] of the sandbox that `owner` used last.
    pub fn localhost_proxy(&self, owner: AgentId) -> Option<SocketAddr> {
        let slot = self.by_owner.lock().get(&owner)?.last()?.clone();
        let proxy = slot.sandbox.try_read().ok()?.as_ref()?.localhost_proxy();
        proxy.inspect_err(|error| tracing::warn!(%error, "no proxy leads to a sandbox")).ok()?
    }

    /// Lists what sandboxes lack on this machine. A lack of namespaces is known only once a sandbox
    /// has been made.
    pub fn shortcomings(&self) -> Vec<String> {
        let obstacle = self.namespaces.get().and_then(|outcome| outcome.as_ref().err());
        system::shortcomings(obstacle.map(String::as_str))
    }

    /// Takes the sandboxes of the `chosen` owners out of use.
    pub fn retire(&self, chosen: &dyn Fn(AgentId) -> bool) -> Retired {
        let mut by_owner = self.by_owner.lock();
        let taken = by_owner.extract_if(|owner, _| chosen(*owner));
        Retired(taken.flat_map(|(_, slots)| slots).collect())
    }

    /// Ends the keepers of sandboxes that were dropped and not closed, and waits for them.
    pub async fn end_keepers(&self) {
        let gone = self.keepers.end_all_of(&|_| true);
        gone.await;
    }

    /// Finds or adds the slot of `owner` with this `policy`, and marks it as the one used last.
    fn slot(&self, owner: AgentId, policy: &Sandbox) -> Arc<Slot> {
        let mut by_owner = self.by_owner.lock();
        let slots = by_owner.entry(owner).or_default();
        let slot = match slots.iter().position(|slot| slot.policy == *policy) {
            Some(position) => slots.remove(position),
            None => Arc::new(Slot { owner, policy: policy.clone(), sandbox: RwLock::default() }),
        };
        slots.push(slot.clone());
        slot
    }

    /// Starts `launch` in the sandbox of `slot`. The sandbox is made first if it is missing or
    /// lost.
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
        let mut current = slot.sandbox.write().await;
        if let Some(lost) = current.take_if(|sandbox| sandbox.is_lost()) {
            lost.close().await;
        }
        let sandbox = match &mut *current {
            Some(sandbox) => sandbox,
            empty => empty.insert(self.open(&slot).await?),
        };
        sandbox.start(launch, terminal).await
    }

    /// Makes a sandbox. If the first sandbox gets no namespaces, this tries again without them.
    async fn open(&self, slot: &Slot) -> Result<AgentSandbox, StartError> {
        let Source::Watchdog(executable) = &self.outside.source else {
            return Err(StartError::Sandbox(io::Error::other("it needs a watchdog")));
        };
        loop {
            let plan = self.plan(slot.owner, &slot.policy).map_err(StartError::Sandbox)?;
            let registration = self.keepers.register(slot.owner);
            match AgentSandbox::open(plan, executable, self.outside.clone(), registration).await {
                Ok(sandbox) => {
                    let _ = self.namespaces.set(Ok(()));
                    return Ok(sandbox);
                }
                Err(OpenError::Failed(error)) => return Err(error),
                Err(OpenError::NoNamespaces(cause)) => {
                    // If an earlier sandbox got namespaces, this one fails instead of doing
                    // without. An agent's tests must not fail for the lack of something that the
                    // other agents have.
                    if self.namespaces.get_or_init(|| Err(cause.clone())).is_ok() {
                        return Err(StartError::Sandbox(io::Error::other(cause)));
                    }
                    tracing::debug!(%cause, "sandboxes are made without namespaces");
                }
            }
        }
    }

    fn plan(&self, owner: AgentId, policy: &Sandbox) -> io::Result<SandboxPlan> {
        let mut rules = Rules::of(policy);
        let support = self.scratch.support_folder(owner)?;
        if policy.other_checkout.as_ref().is_some_and(|covered| support.starts_with(covered)) {
            std::fs::create_dir_all(&support)?;
            rules.readable.push(support.clone());
        }
        // Two sandboxes that run at once must not share a layer.
        let kind = if policy.writable.is_empty() { "read-only-caches" } else { "caches" };
        let stores = Stores {
            lasting: policy.cache_folder.clone().unwrap_or_else(|| support.join(kind)),
            fresh: support
                .join(format!("downloads-{}", self.plans_made.fetch_add(1, Ordering::Relaxed))),
        };
        let temporary_folder = self.scratch.temporary_folder(owner)?;
        rules.writable.push(temporary_folder.clone());
        let mut variables = vec![("TMPDIR", temporary_folder.into())];
        variables.extend(system::provide_programs(&support)?);
        let caches = Caches::find(&mut rules, stores)?;
        // An overlay would let a read-only agent seem to change a workspace in that folder.
        let may_write_to_tmp = !policy.writable.is_empty();
        Ok(SandboxPlan {
            rules,
            variables,
            caches,
            may_write_to_tmp,
            with_namespaces: cfg!(target_os = "linux")
                && self.namespaces.get().is_none_or(Result::is_ok),
            allowed_hosts: policy.allowed_hosts.clone(),
        })
    }
}
