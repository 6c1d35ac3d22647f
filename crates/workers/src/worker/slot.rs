//! One lease on a worker: its worktree, its processes and its calls.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use posse_core::text::shell_word;
use posse_core::{
    Action, AgentId, CallContext, CancellationToken, Command, Permit, Place, Processes, Tool,
    ToolError, ToolOutput,
};
use posse_tools::{Bash, Files, Read};
use posse_workspace::{FileState, MAX_PACK_BYTES, Replica, WorktreeProcesses};
use serde_json::Value;
use tokio::sync::{Mutex as AsyncMutex, OwnedSemaphorePermit};

use super::Machine;
use super::output::Running;
use super::repositories::Repository;
use crate::Message;
use crate::messages::{Bounds, Change, Done, Failure, Operation, Outcome, PIECE_BYTES, Work};

/// The worker's own git settings are hidden, and git would warn of that in every command.
pub(super) const PRELUDE: &str = "export GIT_CONFIG_GLOBAL=/dev/null; ";

pub(super) struct Slot {
    machine: Arc<Machine>,
    repository: Arc<Repository>,
    /// Owns the slot's processes.
    owner: AgentId,
    /// How long the lease lasts without a renewal.
    pub timeout: Duration,
    renewed: Mutex<Instant>,
    ended: CancellationToken,
    /// One operation at a time has the files.
    worktree: AsyncMutex<Option<Worktree>>,
    /// The pieces that have arrived, by their request. The session may have given one up halfway.
    inbound: Mutex<HashMap<String, Vec<u8>>>,
    /// The last call's pack, until its last piece has been fetched.
    outbound: Mutex<Vec<u8>>,
    /// What ends the command of each call. An interrupt can arrive before its call does.
    interrupts: Mutex<HashMap<String, CancellationToken>>,
    followed: Mutex<HashMap<String, Arc<AsyncMutex<Running>>>>,
    room: Mutex<Option<OwnedSemaphorePermit>>,
}

struct Worktree {
    replica: Replica,
    /// The last state that travelled as git objects. The next pack builds on it.
    shared: FileState,
    next_call: u64,
    place: Place,
    processes: Arc<dyn Processes>,
    bash: Bash,
}

impl Worktree {
    /// The files as git objects, after a call that had this `outcome`.
    async fn pack_change(&mut self, outcome: &Outcome) -> Result<(Change, Vec<u8>), Failure> {
        let dropped = |error| {
            let output = match outcome {
                Outcome::Tool { result: Ok(text) | Err(text), .. } => text,
                _ => "",
            };
            Failure::of(format!(
                "it ran, but its changes are dropped, as {error}. Have git ignore large files.\n{output}"
            ))
        };
        let state = self.replica.state().await.map_err(dropped)?;
        let pack = self.replica.pack(&state, &self.shared.objects()).await.map_err(dropped)?;
        self.shared = state.clone();
        Ok((Change::To(state), pack))
    }
}

impl Slot {
    pub fn new(
        machine: Arc<Machine>,
        repository: Arc<Repository>,
        owner: AgentId,
        timeout: Duration,
        room: OwnedSemaphorePermit,
    ) -> Self {
        Self {
            machine,
            repository,
            owner,
            timeout,
            renewed: Mutex::new(Instant::now()),
            ended: CancellationToken::new(),
            worktree: AsyncMutex::default(),
            inbound: Mutex::default(),
            outbound: Mutex::default(),
            interrupts: Mutex::default(),
            followed: Mutex::default(),
            room: Mutex::new(Some(room)),
        }
    }

    pub fn renew(&self) {
        *self.renewed.lock() = Instant::now();
    }

    /// How long ago the lease was renewed.
    pub fn silence(&self) -> Duration {
        self.renewed.lock().elapsed()
    }

    /// Whether ending the lease now would lose no call's result.
    pub fn is_idle(&self) -> bool {
        self.worktree.try_lock().is_ok() && self.outbound.lock().is_empty()
    }

    /// Drops the operations that are under way, and with them their commands.
    pub fn end(&self) {
        self.ended.cancel();
    }

    /// Ends the slot's processes, and frees it for another lease.
    pub async fn clear(&self) {
        let worktree = self.worktree.lock().await.take();
        self.followed.lock().clear();
        self.machine.processes.end_all_of(self.owner).await;
        self.machine.processes.remove_temporary_folder(self.owner).await;
        if let Some((worktree, made)) = worktree.zip(self.repository.made().ok()) {
            made.replicas.give_back(worktree.replica).await;
        }
        self.room.lock().take();
    }

    pub async fn carry_out(
        &self,
        id: &str,
        operation: Operation,
        attachment: Vec<u8>,
    ) -> Result<Message, Failure> {
        let done = self.ended.run_until_cancelled(self.operate(id, operation, attachment)).await;
        done.unwrap_or(Err(Failure::Lost))
    }

    async fn operate(
        &self,
        id: &str,
        operation: Operation,
        attachment: Vec<u8>,
    ) -> Result<Message, Failure> {
        let nothing = || Message::of_reply((), Vec::new());
        match operation {
            Operation::Offer(info) => {
                Message::of_reply(self.repository.offer(&self.machine, &info).await?, Vec::new())
            }
            Operation::Piece(request) => {
                self.add_piece(&request, attachment).and_then(|()| nothing())
            }
            Operation::Receive(refs) => {
                let pack = self.take_pack(id, attachment)?;
                self.repository.made()?.replicas.receive(&pack, refs).await.map_err(Failure::of)?;
                nothing()
            }
            Operation::Open { files, path } => {
                let top = self.open(&files, &self.take_pack(id, attachment)?, &path).await?;
                Message::of_reply(top, Vec::new())
            }
            Operation::Call { number, change, work } => {
                self.call(id, number, change, self.take_pack(id, attachment)?, work).await
            }
            Operation::Download(start) => Message::of_reply((), self.piece_from(start)),
            Operation::Follow(call) => {
                let running = self.followed.lock().get(&call).cloned();
                let running = running.ok_or_else(|| Failure::of("the command has ended"))?;
                let output = running.lock().await.batch().await;
                if output.exit.is_some() {
                    self.followed.lock().remove(&call);
                }
                Message::of_reply(output, Vec::new())
            }
            Operation::Interrupt(call) => {
                self.interrupt_of(&call).cancel();
                nothing()
            }
            Operation::Release => nothing(),
        }
    }

    fn add_piece(&self, request: &str, piece: Vec<u8>) -> Result<(), Failure> {
        let mut inbound = self.inbound.lock();
        if inbound.values().map(Vec::len).sum::<usize>() + piece.len() > MAX_PACK_BYTES {
            inbound.clear();
            return Err(Failure::of("the files that were sent are over 100 MiB"));
        }
        inbound.entry(request.to_owned()).or_default().extend(piece);
        Ok(())
    }

    fn take_pack(&self, request: &str, last_piece: Vec<u8>) -> Result<Vec<u8>, Failure> {
        self.add_piece(request, last_piece)?;
        let mut all = std::mem::take(&mut *self.inbound.lock());
        Ok(all.remove(request).unwrap_or_default())
    }

    fn piece_from(&self, start: usize) -> Vec<u8> {
        let mut outbound = self.outbound.lock();
        let rest = outbound.get(start..).unwrap_or_default();
        let piece = rest[..rest.len().min(PIECE_BYTES)].to_owned();
        if piece.len() == rest.len() {
            *outbound = Vec::new();
        }
        piece
    }

    fn interrupt_of(&self, call: &str) -> CancellationToken {
        self.interrupts.lock().entry(call.to_owned()).or_default().clone()
    }

    /// Prepares the worktree, and returns its top folder. The folders of `path` go first in `PATH`.
    async fn open(
        &self,
        files: &FileState,
        pack: &[u8],
        path: &[PathBuf],
    ) -> Result<PathBuf, Failure> {
        let mut worktree = self.worktree.lock().await;
        let mut replica =
            self.repository.made()?.replicas.open(files, pack).await.map_err(Failure::of)?;
        let place = replica.place().map_err(Failure::of)?;
        let top = replica.top().to_owned();
        let mut prelude = format!("{PRELUDE}{}", place.separation.prelude);
        for folder in path.iter().rev() {
            prelude += &format!(
                "export PATH={}:\"$PATH\"; ",
                shell_word(&top.join(folder).to_string_lossy())
            );
        }
        let processes = WorktreeProcesses::new(self.machine.processes.clone(), &place.folder);
        let processes: Arc<dyn Processes> = Arc::new(processes.with_prelude(self.owner, prelude));
        let bash = Bash::new(processes.clone()).saving_in(replica.state_folder().to_owned());
        *worktree =
            Some(Worktree { replica, shared: files.clone(), next_call: 0, place, processes, bash });
        Ok(top)
    }

    async fn call(
        &self,
        id: &str,
        number: u64,
        change: Change,
        pack: Vec<u8>,
        work: Work,
    ) -> Result<Message, Failure> {
        let mut guard = self.worktree.lock().await;
        let worktree = guard.as_mut().ok_or_else(|| Failure::of("the slot has no worktree"))?;
        if number < worktree.next_call {
            return Err(Failure::of("a later call has overtaken it"));
        }
        worktree.next_call = number.saturating_add(1);
        if let Some(state) = change.state() {
            worktree.shared = state.clone();
        }
        change.apply(&mut worktree.replica, pack).await.map_err(Failure::of)?;
        let head_before = worktree.shared.head.clone();
        let outcome = self.work(id, worktree, work).await?;

        // This comes first, as a process may change a file and end while the files are read.
        let is_busy = self.machine.processes.is_busy(self.owner);
        let small = if is_busy { None } else { worktree.replica.small_change().await };
        let (change, pack) = match small {
            Some((files, contents)) => (Change::Small(files), contents),
            None => worktree.pack_change(&outcome).await?,
        };
        let done = Done {
            outcome,
            head_before,
            change,
            pack_bytes: pack.len(),
            is_busy,
            top: worktree.replica.top().to_owned(),
        };
        *self.outbound.lock() = pack;
        Message::of_reply(done, self.piece_from(0))
    }

    async fn work(&self, id: &str, worktree: &Worktree, work: Work) -> Result<Outcome, Failure> {
        let mut context = CallContext::new(self.owner, worktree.place.folder.as_path());
        context.cancel = self.interrupt_of(id);
        let start = async |line, workdir, bounds: Bounds| {
            let permit = self.permit(&bounds, worktree)?;
            let started =
                worktree.processes.start(Command::new(self.owner, line, workdir), &permit).await;
            Ok::<_, Failure>(Running::new(started.map_err(Failure::of)?, self.interrupt_of(id)))
        };
        Ok(match work {
            Work::Bash { arguments, bounds } => {
                let permit = self.permit(&bounds, worktree)?;
                let running =
                    async { worktree.bash.prepare(arguments, &context).await?.run(permit).await };
                outcome_of(running.await, None)
            }
            Work::Read { arguments, takes_images } => {
                context.takes_images = takes_images;
                self.read(worktree, arguments, &context).await
            }
            Work::Run { line, workdir, bounds } => {
                Outcome::Ran(start(line, workdir, bounds).await?.tail().await)
            }
            Work::Start { line, workdir, bounds } => {
                let running = start(line, workdir, bounds).await?;
                self.followed.lock().insert(id.to_owned(), Arc::new(AsyncMutex::new(running)));
                Outcome::Nothing
            }
            Work::Nothing => Outcome::Nothing,
            Work::EndAll => {
                self.machine.processes.end_all_of(self.owner).await;
                Outcome::Nothing
            }
        })
    }

    fn permit(&self, bounds: &Bounds, worktree: &Worktree) -> Result<Permit, Failure> {
        let cache = self.repository.made()?.cache.as_deref();
        self.machine.confinement.permit(bounds, &worktree.place, cache)
    }

    /// No sandbox confines this, so it reads only the slot's own folders.
    async fn read(&self, worktree: &Worktree, arguments: Value, context: &CallContext) -> Outcome {
        let tool = Read::new(Files::new(self.machine.confinement.hidden()));
        let prepared = match tool.prepare(arguments, context).await {
            Ok(prepared) => prepared,
            Err(error) => return outcome_of(Err(error), None),
        };
        let own = [worktree.replica.top(), worktree.replica.state_folder()];
        match prepared.action().clone() {
            Action::Read { path } if own.iter().any(|folder| path.starts_with(folder)) => {
                outcome_of(prepared.run(Permit::unchecked()).await, Some(path))
            }
            _ => {
                let advice = "That path is not here. For the worker's files outside your worktree, use a command.";
                outcome_of(Err(ToolError::new(advice)), None)
            }
        }
    }
}

fn outcome_of(result: Result<ToolOutput, ToolError>, read: Option<PathBuf>) -> Outcome {
    match result {
        Ok(output) => Outcome::Tool { result: Ok(output.text), images: output.images, read },
        Err(error) => Outcome::Tool { result: Err(error.to_string()), images: Vec::new(), read },
    }
}
