//! One agent on a worker: its files go there with each call, and come back with the result.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use posse_core::{CancellationToken, Relocation};
use posse_workspace::{Entrant, FileState, Replica};
use tokio::sync::Mutex;

use super::leases::{Lease, Leases};
use crate::messages::{Change, Done, Failure, Offered, Operation, Outcome, Work};
use crate::temporal::Ended;
use crate::{Error, random_name};

/// The user is not told of a setup that ends within this time.
const SHORT_SETUP: Duration = Duration::from_secs(3);

pub(super) struct RemoteAgent {
    leases: Arc<Leases>,
    name: String,
    /// The top of the agent's worktree here.
    top: PathBuf,
    on_placed: Box<dyn Fn(&str) + Send + Sync>,
    /// One call at a time has this. It is `None` once the agent has left.
    files: Mutex<Option<Replica>>,
    slot: parking_lot::Mutex<Option<Slot>>,
    calls: AtomicU64,
    /// Whether a process on the worker may change files between calls.
    is_busy: AtomicBool,
    /// Whether the agent has moved to another slot, and has not been told.
    has_moved: AtomicBool,
    has_left: CancellationToken,
}

/// A lease whose worktree is ready.
#[derive(Clone)]
struct Slot {
    lease: Arc<Lease>,
    top: PathBuf,
    /// The objects of the last state that travelled as git objects. The next pack builds on them.
    shared: Vec<String>,
    /// Whether the worker's files are surely those of the last exchange, as a small change needs.
    is_in_step: bool,
}

/// A call that has ended, and whose changes are in the worktree here.
pub(super) struct Finished {
    pub outcome: Outcome,
    /// Points the worker's paths at the worktree here.
    pub to_session: Relocation,
    /// The lease and the id of the call, unless it ran for an earlier run of the session.
    pub call: Option<(Arc<Lease>, String)>,
}

/// Interrupts a call whose caller has stopped waiting.
struct InterruptOnDrop<'a>(Option<(&'a Lease, &'a str)>);

impl Drop for InterruptOnDrop<'_> {
    fn drop(&mut self) {
        if let Some((lease, id)) = self.0 {
            lease.interrupt(id);
        }
    }
}

impl RemoteAgent {
    pub async fn enter(leases: Arc<Leases>, entrant: Entrant) -> Result<Self, Error> {
        let Entrant { mut replica, name, on_placed } = entrant;
        let mut agent = Self {
            leases,
            name,
            top: replica.top().to_owned(),
            on_placed,
            files: Mutex::default(),
            slot: parking_lot::Mutex::default(),
            calls: AtomicU64::new(0),
            is_busy: AtomicBool::new(false),
            has_moved: AtomicBool::new(false),
            has_left: CancellationToken::new(),
        };
        let state = replica.state().await.map_err(Error::new)?;
        agent.slot_for(&replica, &state).await?;
        agent.files = Mutex::new(Some(replica));
        Ok(agent)
    }

    /// Frees the slot. No call changes the worktree after this, as another agent may get it.
    pub fn leave(&self) {
        self.has_left.cancel();
        if let Some(slot) = self.slot.lock().take() {
            slot.lease.release();
        }
        if let Ok(mut files) = self.files.try_lock() {
            *files = None;
        }
    }

    /// The id of a model's call, which is the same in every run of the session.
    pub fn id_of(&self, place: Option<(u64, u32, usize)>) -> String {
        let Some((task, turn, position)) = place else { return random_name() };
        format!("{}/{}/{task}.{turn}.{position}", self.leases.options.session, self.name)
    }

    /// Whether the agent has moved since this was last asked.
    pub fn take_move(&self) -> bool {
        self.has_moved.swap(false, Ordering::Relaxed)
    }

    pub async fn ignores(&self, path: &Path) -> bool {
        match &*self.files.lock().await {
            Some(replica) => replica.ignores(path).await,
            None => false,
        }
    }

    /// Returns the agent's slot, or else waits for a new one and puts the files of `state` there.
    async fn slot_for(&self, replica: &Replica, state: &FileState) -> Result<Slot, Error> {
        let earlier = self.slot.lock().clone();
        if let Some(slot) = earlier.clone().filter(|slot| !slot.lease.has_ended()) {
            return Ok(slot);
        }
        loop {
            let lease = self.leases.claim().await?;
            match self.open(&lease, replica, state).await {
                Ok(top) => {
                    (self.on_placed)(&lease.worker);
                    self.has_moved.fetch_or(earlier.is_some(), Ordering::Relaxed);
                    self.is_busy.store(false, Ordering::Relaxed);
                    let slot = Slot { lease, top, shared: state.objects(), is_in_step: true };
                    return Ok(self.slot.lock().insert(slot).clone());
                }
                Err(Failure::Gone | Failure::Lost) => {}
                Err(Failure::Failed(cause)) => {
                    return Err(Error(format!(
                        "the worker {} cannot take it: {cause}",
                        lease.worker
                    )));
                }
            }
        }
    }

    /// Prepares the worktree of a new lease, and returns its top folder.
    async fn open(
        &self,
        lease: &Lease,
        replica: &Replica,
        state: &FileState,
    ) -> Result<PathBuf, Failure> {
        let first =
            lease.known.first.get_or_try_init(|| self.send_history(lease, replica, &state.head));
        let mut known = first.await?.clone();
        known.extend(lease.known.latest.lock().clone());
        let pack = replica.pack(state, &known).await.map_err(Failure::of)?;
        let path = path_entries_in(replica.checkout());
        let operation = Operation::Open { files: state.clone(), path };
        let mut opening = std::pin::pin!(lease.ask(operation, &pack));
        let top = match tokio::time::timeout(SHORT_SETUP, &mut opening).await {
            Ok(opened) => opened?,
            Err(_slow) => {
                if replica.has_setup() {
                    self.leases.tell_of_setup(&lease.worker);
                }
                opening.await?
            }
        };
        *lease.known.latest.lock() = Some(state.head.clone());
        Ok(top)
    }

    /// Has the worker fetch what the remote has, and sends it the rest of the commit `head`.
    async fn send_history(
        &self,
        lease: &Lease,
        replica: &Replica,
        head: &str,
    ) -> Result<Vec<String>, Failure> {
        let info = replica.repository(head).await.map_err(Failure::of)?;
        let mut known = info.published.clone();
        let Offered { present, fetch_failure } = lease.ask(Operation::Offer(info), &[]).await?;
        known.retain(|id| present.contains(id));
        let fetch_failure = fetch_failure.map(|cause| posse_core::text::one_line(&cause, 600));
        let refs = replica.refs_below(head).await.map_err(Failure::of)?;
        let wanted = refs.iter().map(|one| one.id.clone()).chain([head.to_owned()]).collect();
        let pack =
            replica.pack_history(wanted, &known).await.map_err(|error| match &fetch_failure {
                Some(cause) => Failure::of(format!("{error}, as its {cause}")),
                None => Failure::of(format!(
                    "{error}. Push them to a remote that the worker can fetch from"
                )),
            })?;
        if let Some(cause) = fetch_failure {
            let worker = &lease.worker;
            (self.leases.options.warn)(&format!(
                "the worker {worker} gets the whole repository through Temporal, as its {cause}"
            ));
        }
        lease.ask::<()>(Operation::Receive(refs), &pack).await?;
        known.push(head.to_owned());
        Ok(known)
    }

    /// Does `work` on the agent's files, as the call `id`. `work` is given the way to point this
    /// machine's paths at the worker's. `cancel` ends a command early, and its result still comes.
    ///
    /// A call that has not begun when its lease ends goes to another worker. One that may have begun
    /// gives [`Failure::Lost`], and the files here are then as they were before it.
    pub async fn call(
        &self,
        id: &str,
        work: impl Fn(&Relocation) -> Work,
        cancel: &CancellationToken,
    ) -> Result<Finished, Failure> {
        let calling = async {
            let mut files = self.files.lock().await;
            let replica = files.as_mut().ok_or(Failure::Gone)?;
            let mut tries = 0;
            loop {
                match self.try_call(replica, format!("{id}.{tries}"), &work, cancel).await {
                    Err(Failure::Gone) if !cancel.is_cancelled() => tries += 1,
                    finished => return finished,
                }
            }
        };
        self.has_left.run_until_cancelled(calling).await.unwrap_or(Err(Failure::Gone))
    }

    async fn try_call(
        &self,
        replica: &mut Replica,
        id: String,
        work: &impl Fn(&Relocation) -> Work,
        cancel: &CancellationToken,
    ) -> Result<Finished, Failure> {
        let (Slot { lease, top, .. }, change, pack) = self.outgoing_change(replica, cancel).await?;
        let sent = change.state().cloned();
        let number = self.calls.fetch_add(1, Ordering::Relaxed);
        let work = work(&relocation(&self.top, &top));
        let operation = Operation::Call { number, change, work };

        let (done, first_piece): (Done, _) = {
            let mut guard = InterruptOnDrop(Some((&lease, &id)));
            let mut sending = std::pin::pin!(lease.send(&id, operation, &pack));
            let reply = match cancel.run_until_cancelled(&mut sending).await {
                Some(reply) => reply,
                None => {
                    lease.interrupt(&id);
                    sending.await
                }
            };
            guard.0 = None;
            reply?
        };
        let pack = lease.download(first_piece, done.pack_bytes).await?;
        let shared = done.change.state().cloned().or(sent);
        if let Err(error) = done.change.apply(replica, pack).await {
            // The worker's files can no longer be brought into line, so the agent gets a new slot.
            lease.release();
            return Err(Failure::of(format!("what it changed was refused: {error}")));
        }
        if let Some(slot) = &mut *self.slot.lock() {
            slot.is_in_step = !done.is_busy;
            if let Some(state) = shared {
                slot.shared = state.objects();
            }
        }
        self.is_busy.store(done.is_busy, Ordering::Relaxed);
        let to_session = relocation(&done.top, &self.top);
        Ok(Finished { outcome: done.outcome, to_session, call: Some((lease, id)) })
    }

    /// The slot for the next call, and the change and the pack that bring its files up to date. The
    /// slot is out of step until that call's reply has been applied.
    async fn outgoing_change(
        &self,
        replica: &mut Replica,
        cancel: &CancellationToken,
    ) -> Result<(Slot, Change, Vec<u8>), Failure> {
        let earlier = self.slot.lock().clone();
        self.note_out_of_step();
        if let Some(slot) = earlier.filter(|slot| slot.is_in_step && !slot.lease.has_ended())
            && !cancel.is_cancelled()
            && let Some((files, contents)) = replica.small_change().await
        {
            return Ok((slot, Change::Small(files), contents));
        }
        let state = replica.state().await.map_err(Failure::of)?;
        let slot = cancel.run_until_cancelled(self.slot_for(replica, &state)).await;
        let slot = slot.ok_or(Failure::Gone)??;
        self.note_out_of_step();
        let pack = replica.pack(&state, &slot.shared).await.map_err(Failure::of)?;
        Ok((slot, Change::To(state), pack))
    }

    fn note_out_of_step(&self) {
        if let Some(slot) = &mut *self.slot.lock() {
            slot.is_in_step = false;
        }
    }

    /// The result of the call `id` of a run that was killed, if the call has finished.
    pub async fn collect(&self, id: &str) -> Option<Finished> {
        self.has_moved.store(true, Ordering::Relaxed);
        let (done, pack) = self.earlier_reply(id).await?;
        let mut files = self.files.lock().await;
        self.note_out_of_step();
        let replica = files.as_mut()?;
        // The kill may have come before, during or after the change of the files.
        let head = replica.state().await.ok()?.head;
        let fits =
            head == done.head_before || done.change.state().is_some_and(|state| head == state.head);
        // The rest of a larger pack has gone with the lease.
        if !fits || pack.len() < done.pack_bytes {
            return None;
        }
        done.change.apply(replica, pack).await.ok()?;
        Some(Finished {
            outcome: done.outcome,
            to_session: relocation(&done.top, &self.top),
            call: None,
        })
    }

    async fn earlier_reply(&self, id: &str) -> Option<(Done, Vec<u8>)> {
        // By then its lease has lapsed, and a worker that lives has replied.
        let patience = self.leases.options.timeout * 2;
        for tries in 0.. {
            let id = format!("{id}.{tries}");
            match tokio::time::timeout(patience, self.leases.temporal.outcome(&id)).await {
                Ok(Ok(Ended::Replied(reply))) => match reply.into_reply() {
                    Err(Failure::Gone) => {}
                    reply => return reply.ok(),
                },
                Ok(_) => break,
                Err(_silence) => {
                    self.leases.withdraw(id);
                    break;
                }
            }
        }
        None
    }

    /// Fetches what a process that was left running has changed.
    pub async fn catch_up(&self) {
        self.if_busy(Work::Nothing).await;
    }

    pub async fn end_processes(&self) {
        self.if_busy(Work::EndAll).await;
    }

    async fn if_busy(&self, work: Work) {
        let has_lease = self.slot.lock().as_ref().is_some_and(|slot| !slot.lease.has_ended());
        if has_lease
            && self.is_busy.load(Ordering::Relaxed)
            && let Err(failure) = self.call(&random_name(), |_| work.clone(), &self.has_left).await
        {
            tracing::debug!(?failure, "the changes of a process on a worker are lost");
        }
    }
}

fn relocation(from: &Path, to: &Path) -> Relocation {
    let mut relocation = Relocation::default();
    // The worker names one of these, and an empty or a root path would match all text.
    if from.components().count() > 1 && from.is_absolute() {
        relocation.add(from, to);
    }
    relocation
}

/// The entries of `PATH` that are in `checkout`, such as an active Python environment's.
fn path_entries_in(checkout: &Path) -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let entries = std::env::split_paths(&path);
    entries.filter_map(|entry| Some(entry.strip_prefix(checkout).ok()?.to_owned())).collect()
}
