//! The worker's side: it polls its queues, and keeps its leases.
//!
//! - `replies` makes sure that a request which is delivered again is not carried out again.
//! - `slot` carries out the operations of one lease, and `output` reads its commands.
//! - `repositories` has each session's repository.
//! - `confinement` decides what commands can reach, and `own_commands` applies that to its own git.

mod confinement;
mod output;
mod own_commands;
mod replies;
mod repositories;
mod slot;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use posse_config::{Home, Settings};
use posse_core::{AgentId, CancellationToken, Processes, text};
use posse_process::LocalProcesses;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::task::TaskTracker;

use self::confinement::Confinement;
use self::replies::Replies;
use self::repositories::Repositories;
use self::slot::Slot;
use crate::directory::{check_queue, claims_queue};
use crate::identity::new_identity;
use crate::messages::{Claimed, Failure, Operation, Request};
use crate::temporal::Delivery;
use crate::{Error, Message, Status, Temporal};

/// How many polls of the worker's own queue are open at once. A poll takes one request.
const POLLS: usize = 4;
const TICK: Duration = Duration::from_millis(200);
/// A lease ends after this long without a renewal, even while Temporal cannot be reached.
const LONGEST_SILENCE: Duration = Duration::from_secs(10 * 60);

/// How a worker runs.
pub struct WorkerOptions {
    /// The queue that it takes work from.
    pub queue: String,
    /// What sessions call it.
    pub name: String,
    /// How many agents it takes at once.
    pub slots: usize,
    /// Whether it confines every command, whatever the session's mode is.
    pub is_sandboxed: bool,
    /// Holds its repositories.
    pub home: Home,
    /// Its shell, and the most that its sandbox allows.
    pub settings: Settings,
    /// Gets a line for the worker's operator.
    pub log: Arc<dyn Fn(&str) + Send + Sync>,
}

/// A worker that is connected to Temporal.
pub struct Worker {
    options: WorkerOptions,
    temporal: Temporal,
    identity: String,
    machine: Arc<Machine>,
    free_slots: Arc<Semaphore>,
    slots: Mutex<HashMap<String, Arc<Slot>>>,
    owners: AtomicU32,
    replies: Replies,
    draining: CancellationToken,
    /// The requests that are being answered, and the slots that are being cleared.
    tasks: TaskTracker,
}

/// What all slots share.
struct Machine {
    processes: Arc<LocalProcesses>,
    confinement: Confinement,
    repositories: Repositories,
}

impl Worker {
    /// Checks that a worker can run here, and connects it.
    ///
    /// # Errors
    ///
    /// Fails if Temporal cannot be used, if git is too old, or if commands cannot be confined.
    pub async fn new(options: WorkerOptions) -> Result<Arc<Self>, Error> {
        check_queue(&options.queue)?;
        let start_processes = || {
            let shell = options.settings.shell.clone();
            let watchdog = posse_process::own_executable();
            LocalProcesses::new(posse_process::Options { shell, watchdog })
                .map(Arc::new)
                .map_err(Error::new)
        };
        let processes = start_processes()?;
        posse_workspace::check_git(&*processes).await.map_err(Error::new)?;
        let identity = new_identity(&options.name);
        let log = options.log.clone();
        let temporal = Temporal::connect(&identity, move |text| log(text)).await?;
        let repositories = Repositories::new(options.home.dir(), start_processes()?).await?;
        processes.keep_scratch_in(repositories.folder().join("tmp"));
        let confinement = Confinement::new(&options, &processes)?;
        Ok(Arc::new(Self {
            machine: Arc::new(Machine { processes, confinement, repositories }),
            free_slots: Arc::new(Semaphore::new(options.slots)),
            slots: Mutex::default(),
            owners: AtomicU32::new(1),
            replies: Replies::default(),
            draining: CancellationToken::new(),
            tasks: TaskTracker::new(),
            options,
            temporal,
            identity,
        }))
    }

    /// Has the worker take no more work. [`Worker::run`] returns once the calls under way have ended.
    pub fn drain(&self) {
        self.draining.cancel();
    }

    /// Works until the worker has drained.
    ///
    /// # Errors
    ///
    /// Fails if Temporal refuses the worker, as when its key has been revoked.
    pub async fn run(self: &Arc<Self>) -> Result<(), Error> {
        let own_queue = try_join_all((0..POLLS).map(|_| self.serve_own_queue()));
        let ran = tokio::select! {
            served = own_queue => served.map(drop),
            claimed = self.serve_claims() => claimed,
            listed = self.stay_listed() => listed,
            () = self.keep_leases() => Ok(()),
        };
        self.slots.lock().drain().for_each(|(_, slot)| slot.end());
        self.machine.processes.shut_down().await;
        self.machine.repositories.shut_down().await;
        ran
    }

    async fn stay_listed(&self) -> Result<(), Error> {
        let WorkerOptions { queue, name, slots, log, .. } = &self.options;
        // A script may start a session as soon as it sees this line.
        let announcing = async {
            while !self.temporal.pollers(queue).await?.contains(&self.identity) {
                tokio::time::sleep(TICK).await;
            }
            log(&format!("{name} has {} on the queue {queue}", text::counted(slots, "slot")));
            Ok::<_, Error>(())
        };
        tokio::try_join!(self.poll_listed_queue(), announcing).map(|((), ())| ())
    }

    /// Nothing is sent to this queue. Its pollers are the list of workers.
    async fn poll_listed_queue(&self) -> Result<(), Error> {
        loop {
            self.temporal.next(&self.options.queue).await?;
        }
    }

    async fn serve_own_queue(self: &Arc<Self>) -> Result<(), Error> {
        loop {
            let delivery = self.temporal.next(&self.identity).await?;
            self.tasks.spawn(self.clone().answer(delivery, None));
        }
    }

    async fn serve_claims(self: &Arc<Self>) -> Result<(), Error> {
        let queue = claims_queue(&self.options.queue);
        let serving = async {
            loop {
                let room = self.free_slots.clone().acquire_owned().await.map_err(Error::new)?;
                let delivery = self.temporal.next(&queue).await?;
                self.tasks.spawn(self.clone().answer(delivery, Some(room)));
            }
        };
        match self.draining.run_until_cancelled(serving).await {
            Some(failed) => failed,
            None => std::future::pending().await,
        }
    }

    /// `room` is the free slot that a claim takes.
    async fn answer(
        self: Arc<Self>,
        Delivery { id, input, token }: Delivery,
        room: Option<OwnedSemaphorePermit>,
    ) {
        let carrying_out = async {
            let reply = self.carry_out(&id, input, room).await;
            reply.unwrap_or_else(|failure| Message::of_failure(&failure))
        };
        let reply = self.replies.once(&id, carrying_out).await;
        if self.temporal.reply(&token, &reply).await {
            self.replies.note_delivered(&id);
        }
    }

    async fn carry_out(
        &self,
        id: &str,
        input: Message,
        room: Option<OwnedSemaphorePermit>,
    ) -> Result<Message, Failure> {
        let request = serde_json::from_slice(&input.json).map_err(Failure::of)?;
        match request {
            Request::Status => Message::of_reply(self.status(), Vec::new()),
            Request::Claim { lease, run, timeout } => {
                let room = room.filter(|_| !self.draining.is_cancelled()).ok_or(Failure::Gone)?;
                let repository = self.machine.repositories.of_run(&run, self.new_owner());
                let claimed = Claimed {
                    worker: self.identity.clone(),
                    repository: repository.name().to_owned(),
                };
                let owner = self.new_owner();
                let slot = Slot::new(self.machine.clone(), repository, owner, timeout, room);
                self.slots.lock().insert(lease, Arc::new(slot));
                Message::of_reply(claimed, Vec::new())
            }
            Request::Renew(mut leases) => {
                let slots = self.slots.lock();
                leases.retain(|lease| slots.get(lease).inspect(|slot| slot.renew()).is_some());
                Message::of_reply(leases, Vec::new())
            }
            Request::Lease(lease, Operation::Release) => {
                self.end_lease(&lease);
                Message::of_reply((), Vec::new())
            }
            Request::Lease(lease, operation) => {
                let slot = self.slots.lock().get(&lease).cloned().ok_or(Failure::Gone)?;
                let begins_work = matches!(
                    operation,
                    Operation::Offer(_) | Operation::Open { .. } | Operation::Call { .. }
                );
                if begins_work && self.draining.is_cancelled() {
                    return Err(Failure::Gone);
                }
                slot.carry_out(id, operation, input.attachment).await
            }
        }
    }

    fn new_owner(&self) -> AgentId {
        AgentId::new(self.owners.fetch_add(1, Ordering::Relaxed))
    }

    fn status(&self) -> Status {
        Status {
            slots: self.options.slots,
            busy: self.slots.lock().len(),
            is_sandboxed: self.options.is_sandboxed,
            is_draining: self.draining.is_cancelled(),
        }
    }

    fn end_lease(&self, lease: &str) {
        let slot = self.slots.lock().remove(lease);
        if let Some(slot) = slot {
            slot.end();
            self.tasks.spawn(async move { slot.clear().await });
        }
    }

    /// Ends the leases that have lapsed, and returns once the worker has drained.
    async fn keep_leases(&self) {
        // Sessions must hear that their leases have ended, or their next calls would count as lost.
        let mut stays_until = tokio::time::Instant::now();
        loop {
            tokio::time::sleep(TICK).await;
            let slots: Vec<_> =
                self.slots.lock().iter().map(|(id, slot)| (id.clone(), slot.clone())).collect();
            for (lease, slot) in &slots {
                let silence = slot.silence();
                if silence.min(self.temporal.healthy_for()) > slot.timeout
                    || silence > LONGEST_SILENCE.max(slot.timeout)
                {
                    (self.options.log)("a session has gone silent, so a lease of its has ended");
                    self.end_lease(lease);
                } else if self.draining.is_cancelled() && slot.is_idle() {
                    stays_until = stays_until
                        .max(tokio::time::Instant::now() + slot.timeout.min(LONGEST_SILENCE) / 2);
                    self.end_lease(lease);
                }
            }
            self.replies.forget_old();
            for removal in self.machine.repositories.take_unused(&self.machine.processes) {
                self.tasks.spawn(removal);
            }
            let is_done = slots.is_empty()
                && self.tasks.is_empty()
                && stays_until <= tokio::time::Instant::now();
            if self.draining.is_cancelled() && is_done {
                return;
            }
        }
    }
}
