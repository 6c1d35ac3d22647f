//! What a session and a worker say to each other. Both are of the same version.

use std::path::PathBuf;
use std::time::Duration;

use posse_core::{AllowedHost, Image, Permit, WorkspaceError};
use posse_workspace::{ChangedFile, FileState, NamedObject, Replica, RepositoryInfo};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

// The fuzzer compiles this file too, in a module of its own, so that it needs no Temporal client.
use super::{Error, Message};

/// Temporal takes 2 MB in one payload. A larger pack travels in pieces of this size.
pub(crate) const PIECE_BYTES: usize = 1 << 20;
/// This leaves room for a piece.
pub(crate) const MAX_JSON_BYTES: usize = 900_000;

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// Gives a [`Status`].
    Status,
    /// Takes a slot, and gives [`Claimed`].
    Claim {
        lease: String,
        /// Names one run of one session. Its leases share a repository.
        run: String,
        /// How long the lease lasts without a renewal.
        timeout: Duration,
    },
    /// Gives those of these leases that the worker still has.
    Renew(Vec<String>),
    /// Acts on the lease of this name.
    Lease(String, Operation),
}

/// An operation that takes a pack gets the pieces so far, and then its own attachment.
#[derive(Serialize, Deserialize)]
pub(crate) enum Operation {
    /// Makes the session's repository, and gives [`Offered`].
    Offer(RepositoryInfo),
    /// Keeps its attachment as the next piece of the pack of the request with this id.
    Piece(String),
    /// Takes a pack, stores its objects, and makes these refs.
    Receive(Vec<NamedObject>),
    /// Takes a pack, and prepares the slot's worktree. It gives that worktree's top folder.
    Open {
        files: FileState,
        /// The session's `PATH` entries that are in its checkout, from the top of that.
        path: Vec<PathBuf>,
    },
    /// Takes the pack of `change`, does `work`, and gives [`Done`] with the first piece of a pack.
    Call {
        /// Rises with each call, so that one which was given up cannot undo a later one's change.
        number: u64,
        change: Change,
        work: Work,
    },
    /// Attaches the piece of the last call's pack that starts at this byte.
    Download(usize),
    /// Gives the next [`Output`] of the command that this call has started.
    Follow(String),
    /// Ends the command of this call.
    Interrupt(String),
    /// Ends the lease and its processes.
    Release,
}

/// How one side's files have changed.
#[derive(Serialize, Deserialize)]
pub(crate) enum Change {
    /// The files are now these, whatever they were. The pack has git objects.
    To(FileState),
    /// Only these files differ from the last exchange. The pack has their contents.
    Small(Vec<ChangedFile>),
}

impl Change {
    pub async fn apply(self, replica: &mut Replica, pack: Vec<u8>) -> Result<(), WorkspaceError> {
        match self {
            Self::To(state) => replica.take(&state, &pack).await,
            Self::Small(files) => replica.take_small_change(files, pack).await,
        }
    }

    /// The state whose objects both sides have once this is applied, if it brings objects.
    pub fn state(&self) -> Option<&FileState> {
        match self {
            Self::To(state) => Some(state),
            Self::Small(_) => None,
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Work {
    Bash {
        arguments: Value,
        bounds: Bounds,
    },
    Read {
        arguments: Value,
        takes_images: bool,
    },
    /// Runs a command to its end.
    Run {
        line: String,
        workdir: PathBuf,
        bounds: Bounds,
    },
    /// Starts a command, to be followed.
    Start {
        line: String,
        workdir: PathBuf,
        bounds: Bounds,
    },
    /// Only exchanges the files.
    Nothing,
    /// Ends all that earlier commands have left running.
    EndAll,
}

/// What the session's sandbox would allow a command. A worker may allow less.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Bounds {
    None,
    Sandbox { is_read_only: bool, network: bool, allowed_hosts: Vec<AllowedHost> },
}

impl Bounds {
    pub fn of(permit: &Permit) -> Self {
        permit.sandbox().map_or(Self::None, |sandbox| Self::Sandbox {
            is_read_only: sandbox.writable.is_empty(),
            network: sandbox.network,
            allowed_hosts: sandbox.allowed_hosts.clone(),
        })
    }
}

/// Why a request has no reply.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Failure {
    /// The lease had ended, so the request had no effect.
    Gone,
    /// The lease ended while the request may have been under way.
    Lost,
    /// The request failed for this reason.
    Failed(String),
}

impl Failure {
    pub fn of(cause: impl ToString) -> Self {
        Self::Failed(cause.to_string())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Failed(error.0)
    }
}

/// How a worker stands.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    /// How many agents it takes at once.
    pub slots: usize,
    /// How many of its slots are taken.
    pub busy: usize,
    /// Whether it confines every command.
    pub is_sandboxed: bool,
    /// Whether it is about to exit, and takes no more work.
    pub is_draining: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Claimed {
    /// The worker's own queue.
    pub worker: String,
    /// Names the session's repository on the worker. A new name means that it is empty again.
    pub repository: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Offered {
    /// The published commits that the worker has.
    pub present: Vec<String>,
    pub fetch_failure: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Done {
    pub outcome: Outcome,
    /// The commit that the agent had checked out when the call began.
    pub head_before: String,
    pub change: Change,
    pub pack_bytes: usize,
    /// Whether a process still runs, and so may change files between calls.
    pub is_busy: bool,
    /// The top of the worker's worktree, as paths in the outcome have it.
    pub top: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Outcome {
    Tool {
        /// The text of a call that worked, or why it failed.
        result: Result<String, String>,
        images: Vec<Image>,
        /// The file that was read, with links resolved.
        read: Option<PathBuf>,
    },
    Ran(Output),
    Nothing,
}

/// Some output of a command, in base64.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Output {
    pub stdout: String,
    pub stderr: String,
    /// The command's exit code and signal, once it has exited.
    pub exit: Option<(Option<i32>, Option<i32>)>,
}

impl Message {
    pub(crate) fn of(value: &impl Serialize, attachment: Vec<u8>) -> Result<Self, Failure> {
        let json = serde_json::to_vec(value).map_err(Failure::of)?;
        if json.len() > MAX_JSON_BYTES {
            return Err(Failure::of(
                "it is too large to pass between machines; the limit is 900 KB",
            ));
        }
        Ok(Self { json, attachment })
    }

    pub(crate) fn of_failure(failure: &Failure) -> Self {
        let json = serde_json::to_vec(&Err::<(), _>(failure)).unwrap_or_default();
        Self { json, attachment: Vec::new() }
    }

    pub(crate) fn of_reply(value: impl Serialize, attachment: Vec<u8>) -> Result<Self, Failure> {
        Self::of(&Ok::<_, Failure>(value), attachment)
    }

    /// Reads a reply, and its attachment.
    pub(crate) fn into_reply<T: DeserializeOwned>(self) -> Result<(T, Vec<u8>), Failure> {
        let reply: Result<T, Failure> = serde_json::from_slice(&self.json)
            .map_err(|error| Failure::of(format!("its reply is not valid: {error}")))?;
        Ok((reply?, self.attachment))
    }
}
