use std::net::SocketAddr;
use std::path::PathBuf;

use async_trait::async_trait;

use crate::{AgentId, AllowedHost, Permit};

/// Starts shell commands, and is responsible for every process that they start.
#[async_trait]
pub trait Processes: Send + Sync {
    /// The shell's name, such as `bash`, for the model.
    fn shell(&self) -> &str;

    /// Hides an environment variable from every later command.
    fn hide_variable(&self, name: &str);

    /// Checks that commands can be confined to a [`Sandbox`] here. If they cannot, no permit names
    /// a sandbox.
    ///
    /// # Errors
    ///
    /// The error says why there is no sandbox.
    fn check_sandbox(&self) -> Result<(), ProcessError> {
        Err(ProcessError::new("this host has none"))
    }

    /// Starts `command`, in the permit's sandbox if it has one. The command has no input unless it
    /// has a terminal.
    ///
    /// # Errors
    ///
    /// Fails only if the command cannot start. A command's own failure arrives as its [`Exit`].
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
    /// The agent that owns the command.
    pub owner: AgentId,
    /// The text for the shell.
    pub line: String,
    /// The folder in which the command runs.
    pub workdir: PathBuf,
    /// The device of a pseudo-terminal. It becomes the command's controlling terminal, and carries
    /// its input and all of its output.
    pub terminal: Option<PathBuf>,
    /// Whether any POSIX shell can run the command, so that the shell that starts fastest may be
    /// used.
    #[doc(hidden)]
    pub is_portable: bool,
    /// Where the command runs if its owner works on a worker.
    #[doc(hidden)]
    pub site: Site,
}

/// Where a command runs if its owner works on another machine.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Site {
    /// The command needs the session's machine, as the user's hooks do.
    Session,
    /// The command runs on the worker. Only the end of its output is needed, once it has exited.
    Worker,
    /// The command runs on the worker, and its output is needed as it comes.
    WorkerStreaming,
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
            site: Site::Session,
        }
    }
}

/// The limits on what a command may reach. A command may always write in its owner's temporary
/// folder.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sandbox {
    /// The folders and files that the command may change.
    pub writable: Vec<PathBuf>,
    /// The folders and files that the command may not even read. None of them lies in a writable
    /// folder.
    pub hidden: Vec<PathBuf>,
    /// Whether the command may use the network.
    pub network: bool,
    /// The main checkout, for a command in a worktree. The command may read only the parts of it
    /// that are `readable` or `writable`.
    #[doc(hidden)]
    pub other_checkout: Option<PathBuf>,
    /// The paths that the command must be able to read, even in `other_checkout`, unless they are
    /// hidden.
    #[doc(hidden)]
    pub readable: Vec<PathBuf>,
    /// The paths in which the command may connect to the Unix sockets of other programs.
    #[doc(hidden)]
    pub sockets: Vec<PathBuf>,
    /// The hosts that the command may reach through a proxy, if it may not use the network.
    #[doc(hidden)]
    pub allowed_hosts: Vec<AllowedHost>,
    /// Where the caches of the command's tools are kept, if they must outlast the command's owner.
    /// The folder must lie outside all that is `writable`.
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
    /// The command wrote these bytes to its standard output.
    Stdout(Vec<u8>),
    /// The command wrote these bytes to its standard error.
    Stderr(Vec<u8>),
    /// The command's shell ended.
    Exited(Exit),
}

/// How a command's shell ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Exit {
    /// The exit code, if the shell exited by itself.
    pub code: Option<i32>,
    /// The signal that ended the shell, if one did.
    pub signal: Option<i32>,
    /// Whether a process that the command started still runs.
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
