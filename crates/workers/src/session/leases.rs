//! A session's leases: claiming a slot, keeping it, and giving up a worker that has gone silent.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use posse_core::CancellationToken;
use posse_core::time_limit::timeout_awake;
use posse_workspace::MAX_PACK_BYTES;
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;
use tokio_util::task::TaskTracker;

use super::SessionOptions;
use crate::directory::claims_queue;
use crate::identity::parse_identity;
use crate::messages::{Claimed, Failure, Operation, PIECE_BYTES, Request};
use crate::{Activity, Error, Message, Temporal, random_name};

/// Nothing that a worker does takes this long, so Temporal may then forget the request.
const LONGEST_OPERATION: Duration = Duration::from_secs(2 * 60 * 60);
/// How long a session that ends waits for its last messages. Its leases would lapse anyway.
const LAST_MESSAGES_TIMEOUT: Duration = Duration::from_secs(3);
/// So many renewals in a row must go unanswered before a worker is given up.
const MISSED_RENEWALS: u32 = 2;

pub(super) struct Leases {
    pub temporal: Temporal,
    pub options: Arc<SessionOptions>,
    run: String,
    /// The leases on each worker, by its queue. Each entry has a task that renews them.
    held: Mutex<HashMap<String, HashMap<String, CancellationToken>>>,
    repositories: Mutex<HashMap<String, Arc<KnownObjects>>>,
    has_told_of_wait: AtomicBool,
    has_told_of_setup: AtomicBool,
    /// The messages that nobody waits for.
    notices: TaskTracker,
}

/// What the session's repository on one worker is known to have.
#[derive(Default)]
pub(super) struct KnownObjects {
    /// The first lease sends the history, and the others wait for that.
    pub first: OnceCell<Vec<String>>,
    /// The commit that the latest lease began with.
    pub latest: Mutex<Option<String>>,
}

/// One slot on a worker.
pub(super) struct Lease {
    leases: Arc<Leases>,
    id: String,
    queue: String,
    /// The worker's name.
    pub worker: String,
    pub known: Arc<KnownObjects>,
    /// Fires once the lease is released, or known to have ended.
    ended: CancellationToken,
}

impl Leases {
    pub fn new(temporal: Temporal, options: Arc<SessionOptions>) -> Self {
        Self {
            temporal,
            options,
            run: random_name(),
            held: Mutex::default(),
            repositories: Mutex::default(),
            has_told_of_wait: AtomicBool::new(false),
            has_told_of_setup: AtomicBool::new(false),
            notices: TaskTracker::new(),
        }
    }

    /// Waits for a free slot, however long that takes.
    pub async fn claim(self: &Arc<Self>) -> Result<Arc<Lease>, Error> {
        let SessionOptions { queue, timeout, .. } = &*self.options;
        loop {
            let id = random_name();
            let request =
                Request::Claim { lease: id.clone(), run: self.run.clone(), timeout: *timeout };
            // A claim expires soon, or those of a session that was killed would take slots for long.
            match self.ask::<Claimed>(&claims_queue(queue), "claim", &request, *timeout).await {
                Ok(claimed) => return Ok(self.hold(id, claimed)),
                Err(Failure::Failed(cause)) => return Err(Error(cause)),
                Err(Failure::Gone | Failure::Lost) => {}
            }
            if self.held.lock().is_empty() && !self.has_told_of_wait.swap(true, Ordering::Relaxed) {
                (self.options.warn)(&format!("waiting for a free worker on the queue {queue}"));
            }
        }
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        queue: &str,
        kind: &str,
        request: &Request,
        deadline: Duration,
    ) -> Result<T, Failure> {
        let input = &Message::of(request, Vec::new())?;
        let redelivery = self.options.timeout / 4;
        let activity = Activity { id: &random_name(), queue, kind, input, redelivery, deadline };
        let (reply, _) =
            self.temporal.request(activity).await?.ok_or(Failure::Lost)?.into_reply()?;
        Ok(reply)
    }

    fn hold(
        self: &Arc<Self>,
        id: String,
        Claimed { worker: queue, repository }: Claimed,
    ) -> Arc<Lease> {
        self.has_told_of_wait.store(false, Ordering::Relaxed);
        let ended = CancellationToken::new();
        let mut held = self.held.lock();
        let on_worker = held.entry(queue.clone()).or_insert_with(|| {
            tokio::spawn(self.clone().renew(queue.clone()));
            HashMap::new()
        });
        on_worker.insert(id.clone(), ended.clone());
        let known =
            self.repositories.lock().entry(format!("{queue} {repository}")).or_default().clone();
        let worker = parse_identity(&queue).map(|(_, name)| name).unwrap_or_default();
        Arc::new(Lease { leases: self.clone(), id, queue, worker, known, ended })
    }

    /// Renews the leases on one worker until there are none.
    async fn renew(self: Arc<Self>, queue: String) {
        let timeout = self.options.timeout;
        let mut missed = 0;
        loop {
            if missed == 0 {
                tokio::time::sleep(timeout / 4).await;
            }
            let Some(ids) = self.leases_to_renew(&queue) else { return };
            let request = Request::Renew(ids.clone());
            let kept = match self.ask::<Vec<String>>(&queue, "renew", &request, timeout / 2).await {
                Ok(kept) => kept,
                // The worker may only have been kept from Temporal, as this session was.
                Err(_) if self.temporal.healthy_for() < timeout => continue,
                Err(_) if missed + 1 < MISSED_RENEWALS => {
                    missed += 1;
                    continue;
                }
                Err(_) => Vec::new(),
            };
            if kept.is_empty() && missed > 0 {
                let (_, name) = parse_identity(&queue).unwrap_or_default();
                (self.options.warn)(&format!(
                    "the worker {name} does not answer, so its agents move to others"
                ));
            }
            missed = 0;
            let held = self.held.lock();
            let lost = ids.iter().filter(|id| !kept.contains(id));
            lost.filter_map(|id| held.get(&queue)?.get(id)).for_each(CancellationToken::cancel);
        }
    }

    /// Forgets the worker if none of its leases is left.
    fn leases_to_renew(&self, queue: &str) -> Option<Vec<String>> {
        let mut held = self.held.lock();
        let on_worker = held.get_mut(queue)?;
        on_worker.retain(|_, ended| !ended.is_cancelled());
        if on_worker.is_empty() {
            held.remove(queue);
            return None;
        }
        Some(on_worker.keys().cloned().collect())
    }

    /// Says that an agent waits for the setup on `worker`. Once is enough for a whole run.
    pub fn tell_of_setup(&self, worker: &str) {
        if !self.has_told_of_setup.swap(true, Ordering::Relaxed) {
            (self.options.warn)(&format!(
                "waiting for the worker {worker} to make a worktree and run `worktree.setup`"
            ));
        }
    }

    /// Keeps a call that was given up from running on a worker that comes back.
    pub fn withdraw(&self, id: String) {
        let temporal = self.temporal.clone();
        self.notices.spawn(async move { temporal.terminate(&id).await });
    }

    pub async fn finish(&self) {
        self.notices.close();
        let _ = timeout_awake(LAST_MESSAGES_TIMEOUT, self.notices.wait()).await;
    }
}

impl Lease {
    pub fn has_ended(&self) -> bool {
        self.ended.is_cancelled()
    }

    /// Sends `operation` as the activity `id`, after all but the last piece of `pack`.
    pub async fn send<T: DeserializeOwned>(
        &self,
        id: &str,
        operation: Operation,
        pack: &[u8],
    ) -> Result<(T, Vec<u8>), Failure> {
        let mut pieces = pack.chunks(PIECE_BYTES);
        let last = pieces.next_back().unwrap_or_default();
        for piece in pieces {
            let sent =
                self.send_whole::<()>(&random_name(), Operation::Piece(id.to_owned()), piece).await;
            // The operation itself has not been sent, so it has had no effect.
            sent.map_err(
                |failure| if matches!(failure, Failure::Lost) { Failure::Gone } else { failure },
            )?;
        }
        self.send_whole(id, operation, last).await
    }

    /// Sends an operation that no resume will look for.
    pub async fn ask<T: DeserializeOwned>(
        &self,
        operation: Operation,
        pack: &[u8],
    ) -> Result<T, Failure> {
        Ok(self.send(&random_name(), operation, pack).await?.0)
    }

    async fn send_whole<T: DeserializeOwned>(
        &self,
        id: &str,
        operation: Operation,
        attachment: &[u8],
    ) -> Result<(T, Vec<u8>), Failure> {
        if self.has_ended() {
            return Err(Failure::Gone);
        }
        let kind = kind_of(&operation);
        let activity = Activity {
            id,
            queue: &self.queue,
            kind,
            input: &Message::of(
                &Request::Lease(self.id.clone(), operation),
                attachment.to_owned(),
            )?,
            redelivery: self.leases.options.timeout,
            deadline: LONGEST_OPERATION,
        };
        // A worker that drains ends a lease right after its last reply, which may still be on its way.
        let given_up = async {
            self.ended.cancelled().await;
            tokio::time::sleep(self.leases.options.timeout / 8).await;
        };
        let reply = tokio::select! {
            biased;
            reply = self.leases.temporal.request(activity) => reply?,
            () = given_up => None,
        };
        if reply.is_none() {
            self.leases.withdraw(id.to_owned());
        }
        let reply = reply.ok_or(Failure::Lost).and_then(Message::into_reply);
        if matches!(reply, Err(Failure::Gone | Failure::Lost)) {
            self.ended.cancel();
        }
        reply
    }

    /// Fetches the rest of a pack of `length` bytes that begins with `pack`.
    pub async fn download(&self, mut pack: Vec<u8>, length: usize) -> Result<Vec<u8>, Failure> {
        while pack.len() < length.min(MAX_PACK_BYTES) {
            let sent = self.send::<()>(&random_name(), Operation::Download(pack.len()), &[]).await;
            match sent {
                Ok(((), piece)) if !piece.is_empty() => pack.extend(piece),
                // The call has run, and its files are lost with the lease.
                _ => return Err(Failure::Lost),
            }
        }
        Ok(pack)
    }

    /// Ends the command of the call `id`, and does not wait for that.
    pub fn interrupt(&self, id: &str) {
        if !self.has_ended() {
            self.notify(Operation::Interrupt(id.to_owned()));
        }
    }

    /// Frees the slot, and does not wait for that.
    pub fn release(&self) {
        if !self.has_ended() {
            self.ended.cancel();
            self.notify(Operation::Release);
        }
    }

    fn notify(&self, operation: Operation) {
        // A runtime that is shutting down takes no more tasks, and the lease then lapses.
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let leases = self.leases.clone();
        let queue = self.queue.clone();
        let kind = kind_of(&operation);
        let request = Request::Lease(self.id.clone(), operation);
        let sending =
            async move { leases.ask::<()>(&queue, kind, &request, leases.options.timeout).await };
        self.leases.notices.spawn_on(sending, &runtime);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.release();
    }
}

fn kind_of(operation: &Operation) -> &'static str {
    match operation {
        Operation::Offer(_) => "offer",
        Operation::Piece(_) => "piece",
        Operation::Receive(_) => "receive",
        Operation::Open { .. } => "open",
        Operation::Call { .. } => "call",
        Operation::Download(_) => "download",
        Operation::Follow(_) => "follow",
        Operation::Interrupt(_) => "interrupt",
        Operation::Release => "release",
    }
}
