use std::net::SocketAddr;
use std::path::PathBuf;

use async_trait::async_trait;

use crate::{AgentId, AllowedHost, Permit};

/// Starts shell commands and answers for everything that they start in turn.
#[async_trait]
pub trait Processes: Send + Sync {
    /// The shell's name, such as `bash`, for the model.
    fn shell(&self) -> &str;

    /// Keeps an environment variable from every later command.
    fn hide_variable(&self, name: &str);

    /// Whether commands can be held to a [`Sandbox`] here, or why not. Unless they can, no permit
    /// names one.
    fn check_sandbox(&self) -> Result<(), ProcessError> {
        Err(ProcessError::new("this host has none"))
    }

    /// Starts `command`, in the permit's sandbox if it has one. But for a terminal, it has no input.
    async fn start(
        &self,
        command: Command,
        permit: &Permit,
    ) -> Result<Box<dyn Process>, ProcessError>;

    /// Ends whatever the commands of `owner` left running, and returns once it is gone.
    async fn end_all_of(&self, owner: AgentId);

    /// Removes the temporary folder of `owner`, whose commands have all ended.
    #[doc(hidden)]
    async fn remove_temporary_folder(&self, _owner: AgentId) {}

    /// An HTTP proxy that leads to the `localhost` of `owner`, if its sandbox has one of its own.
    #[doc(hidden)]
    fn localhost_proxy(&self, _owner: AgentId) -> Option<SocketAddr> {
        None
    }

    /// Ends every process, and returns once they are gone.
    async fn shut_down(&self);
}

/// A command line to run.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Command {
    /// The agent whose command it is.
    pub owner: AgentId,
    /// The text for the shell.
    pub line: String,
    /// Where it runs.
    pub workdir: PathBuf,
    /// A pseudo-terminal's device, which then controls it and has its input and all of its output.
    pub terminal: Option<PathBuf>,
    /// Whether any POSIX shell can run it, so that the one that starts fastest may.
    #[doc(hidden)]
    pub is_portable: bool,
}

impl Command {
    /// The command `line` of `owner`, to run in `workdir`.
    pub fn new(owner: AgentId, line: impl Into<String>, workdir: impl Into<PathBuf>) -> Self {
        Self {
            owner,
            line: line.into(),
            workdir: workdir.into(),
            terminal: None,
            is_portable: false,
        }
    }
}

/// The bounds of a command. It may always write in a temporary folder of its owner's.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sandbox {
    /// The folders and files that it may change.
    pub writable: Vec<PathBuf>,
    /// Those that it may not even read. None lies in a writable folder.
    pub hidden: Vec<PathBuf>,
    /// Whether it may use the network.
    pub network: bool,
    /// The main checkout, for a command in a worktree. Of that it may read only what is
    /// `readable` or writable.
    #[doc(hidden)]
    pub other_checkout: Option<PathBuf>,
    /// What it must be able to read, also in `other_checkout`, unless that is hidden.
    #[doc(hidden)]
    pub readable: Vec<PathBuf>,
    /// The paths in which it may connect to the Unix sockets of other programs.
    #[doc(hidden)]
    pub sockets: Vec<PathBuf>,
    /// The hosts that it may reach through a proxy, if it may not use the network.
    #[doc(hidden)]
    pub allowed_hosts: Vec<AllowedHost>,
    /// Where its tools' caches are kept, if they are to outlast its owner. The folder must lie
    /// outside all that is `writable`.
    #[doc(hidden)]
    pub cache_folder: Option<PathBuf>,
}

/// A running command. Dropping it before its exit ends it and all of its descendants.
#[async_trait]
pub trait Process: Send {
    /// The next output, or the exit, which comes last and is repeated if asked for again.
    /// Dropping the future loses nothing.
    async fn next(&mut self) -> ProcessEvent;

    /// Ends the command and its descendants: TERM, then KILL after two seconds at most. The rest
    /// of the output and the exit still come from [`Process::next`].
    fn terminate(&mut self);
}

/// Something that a command did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ProcessEvent {
    /// It wrote these bytes to its standard output.
    Stdout(Vec<u8>),
    /// It wrote these bytes to its standard error.
    Stderr(Vec<u8>),
    /// Its shell ended.
    Exited(Exit),
}

/// How a command's shell ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Exit {
    /// The exit code, if it exited by itself.
    pub code: Option<i32>,
    /// The signal that ended it, if one did.
    pub signal: Option<i32>,
    /// Whether something that it started still runs.
    pub left_running: bool,
}

/// Why a command could not start.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ProcessError(String);

impl ProcessError {
    /// A failure with this message.
    pub fn new(message: impl ToString) -> Self {
        Self(message.to_string())
    }
}
