//! [`Processes`] on this machine.

use std::ffi::CString;
use std::fs::OpenOptions;
use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use posse_core::{AgentId, Command, Permit, Process, ProcessError, Processes, async_trait};
use tokio::time::{sleep, timeout};

use crate::active::ActiveCommands;
use crate::connection::Source;
use crate::pool::{Pool, StartError};
use crate::running::Running;
use crate::sandbox::{self, Sandboxes};
use crate::shell::Shell;
use crate::wire::{Attachment, Frame, Launch, Request, Setup};
use crate::{environment, open_files, watchdog};

const MAX_COMMAND_MIB: usize = 16;
/// How long a command waits to start while no more files can be opened.
const WAIT_FOR_FILES: Duration = Duration::from_secs(60);
const PAUSE_FOR_FILES: Duration = Duration::from_millis(100);

/// How [`LocalProcesses`] runs commands.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// The name or path of a POSIX-like shell. The default is bash, else `sh`.
    pub shell: Option<String>,
    /// An executable whose `main` first calls [`serve_if_watchdog`](crate::serve_if_watchdog),
    /// usually [`own_executable`](crate::own_executable). Without one, commands outlive a host
    /// that is killed, an orphan that has left its command's session is not found, and each
    /// sandboxed command has a bare sandbox to itself.
    pub watchdog: Option<PathBuf>,
}

/// Runs commands on this machine. Dropping it ends them.
///
/// It needs a tokio runtime with I/O and time enabled.
pub struct LocalProcesses {
    shell: Shell,
    portable_shell: Shell,
    /// The names of the environment variables that commands do not get.
    hidden: Mutex<Vec<String>>,
    commands: Arc<ActiveCommands>,
    /// The supervisors that are in no sandbox.
    pool: Arc<Pool>,
    sandboxes: Arc<Sandboxes>,
    /// Commands that wait for free file descriptors try again one at a time, under this lock.
    waiting_for_files: tokio::sync::Mutex<()>,
}

impl LocalProcesses {
    /// Finds the shell. Nothing is started before the first command.
    ///
    /// # Errors
    ///
    /// Fails if the configured shell does not exist, or if this program was started as a watchdog.
    pub fn new(options: Options) -> Result<Self, ProcessError> {
        // A watchdog that ran the host's `main` would start more watchdogs, without end.
        if watchdog::started_as_watchdog() {
            return Err(ProcessError::new(
                "This program was started as a watchdog. Call `serve_if_watchdog` first in `main`.",
            ));
        }
        let pool = Pool::new(options.watchdog.map_or(Source::Thread, Source::Watchdog));
        Ok(Self {
            shell: Shell::find(options.shell.as_deref())?,
            portable_shell: Shell::portable(),
            hidden: Mutex::default(),
            commands: Arc::default(),
            sandboxes: Sandboxes::new(pool.clone()),
            pool,
            waiting_for_files: tokio::sync::Mutex::default(),
        })
    }

    /// Makes a sandbox, and says what it lacks on this machine and how to get each part.
    ///
    /// # Errors
    ///
    /// Fails if no command can run in a sandbox.
    pub async fn sandbox_shortcomings(&self) -> Result<Vec<String>, ProcessError> {
        let permit = Permit::within(Arc::default());
        let mut process = self.start(Command::new(AgentId::SESSION, "true", "/"), &permit).await?;
        process.next().await;
        drop(process);
        Ok(self.sandboxes.shortcomings())
    }

    /// Puts the `$TMPDIR` and the caches of each sandbox in `folder`, and not in the system's
    /// temporary folder, which all sandboxes can read. Call this before the first command. The folder
    /// is removed at the end.
    pub fn keep_scratch_in(&self, folder: PathBuf) {
        self.sandboxes.scratch.set_top(folder);
    }

    /// Whether a command of `owner` runs, or has left a process running.
    pub fn is_busy(&self, owner: AgentId) -> bool {
        self.commands.count(owner) > 0
    }

    fn shell_for(&self, command: &Command) -> &Shell {
        if command.is_portable { &self.portable_shell } else { &self.shell }
    }

    /// Turns `command` into the request for a supervisor.
    fn launch(&self, command: &Command) -> Result<Launch, ProcessError> {
        let shell = self.shell_for(command);
        let has_terminal = command.terminal.is_some();
        let mut line = command.line.clone();
        if has_terminal {
            // The shell's input holds the command's text, so the command must be pointed at the
            // terminal for its own input.
            line.insert_str(0, "exec <&1; ");
        }
        if command.is_portable {
            // The portable shell reads its script straight from its input. The command must not
            // read from there too.
            line = format!("{{ {line}\n}} </dev/null");
        }
        if line.len() > MAX_COMMAND_MIB << 20 {
            return Err(ProcessError::new(format!(
                "The command is longer than {MAX_COMMAND_MIB} MiB. Put its data in a file."
            )));
        }
        let line = CString::new(line).map_err(|_| {
            ProcessError::new(
                "The command contains a NUL character, which a shell cannot read. \
                 Write it as an escape, such as printf '\\0'.",
            )
        })?;
        let c_path = |path: &Path| {
            let absolute = std::path::absolute(path)?;
            io::Result::Ok(CString::new(absolute.as_os_str().as_bytes())?)
        };
        let cannot_start = |error| self.explain(command, &StartError::Shell(error));
        Ok(Launch {
            shell: c_path(&shell.path).map_err(cannot_start)?,
            arguments: shell.arguments.clone(),
            workdir: c_path(&command.workdir).map_err(cannot_start)?,
            line,
            environment: environment::for_command(&self.hidden.lock(), has_terminal),
            setup: Setup {
                rules: None,
                attachment: has_terminal.then_some(Attachment::Terminal),
                open_file_limit: open_files::limit_for_commands(),
            },
        })
    }

    async fn start_once(
        &self,
        command: &Command,
        mut launch: Launch,
        permit: &Permit,
    ) -> Result<Box<dyn Process>, StartError> {
        let registration = self.commands.register(command.owner);
        let terminal = command.terminal.as_deref().map(open_terminal);
        let terminal = terminal.transpose().map_err(StartError::Shell)?;
        match permit.sandbox() {
            Some(sandbox) if self.sandboxes.can_be_shared() => {
                return self
                    .sandboxes
                    .start(registration, command.owner, sandbox, launch, terminal)
                    .await;
            }
            Some(sandbox) => {
                let confined = self.sandboxes.confine_one(&mut launch, command, sandbox);
                confined.map_err(StartError::Sandbox)?;
            }
            None => {}
        }
        let request = Request { frame: Frame::Run(launch), descriptor: terminal };
        Ok(Box::new(Running::start(registration, self.pool.clone().start(request)).await?))
    }

    /// Tries to start the command again and again, while other commands end and close their files.
    async fn start_when_files_are_free(
        &self,
        command: &Command,
        permit: &Permit,
    ) -> Result<Box<dyn Process>, ProcessError> {
        // An agent with no other command gives up its sandbox while it waits. If every waiting
        // agent kept a part of a sandbox, none might ever get enough descriptors for the rest.
        if self.commands.count(command.owner) == 1 {
            self.sandboxes.retire(&|owner| owner == command.owner).close().await;
        }
        let _one_at_a_time = self.waiting_for_files.lock().await;
        loop {
            self.pool.close_idle().await;
            match self.start_once(command, self.launch(command)?, permit).await {
                Err(error) if open_files::have_run_out(error.cause()) => {
                    sleep(PAUSE_FOR_FILES).await
                }
                outcome => return outcome.map_err(|error| self.explain(command, &error)),
            }
        }
    }

    /// Turns `error` into a message that says what failed and what to do.
    fn explain(&self, command: &Command, error: &StartError) -> ProcessError {
        let shell = self.shell_for(command).path.display();
        let folder = command.workdir.display();
        ProcessError::new(match (error, &self.pool.source) {
            _ if open_files::have_run_out(error.cause()) => {
                "The command could not start, as posse \
                may open no more files. Raise `ulimit -Hn`, or run fewer agents at once."
                    .to_owned()
            }
            (StartError::Shell(_), _) if !command.workdir.is_dir() => {
                format!(
                    "There is no folder {folder} to run the command in. Choose one that exists."
                )
            }
            (StartError::Shell(cause), _) => {
                format!("Could not start {shell} in {folder}: {cause}.")
            }
            (StartError::Sandbox(cause), _) => format!("The sandbox could not be made: {cause}."),
            (StartError::Supervisor(cause), Source::Watchdog(path)) => {
                format!("The watchdog {} could not run the command: {cause}.", path.display())
            }
            (StartError::Supervisor(cause), _) => {
                format!("The host could not run the command: {cause}.")
            }
        })
    }

    /// Ends the commands and the sandboxes of the `chosen` agents, and waits until they are gone.
    async fn end(&self, chosen: impl Fn(AgentId) -> bool) {
        // A command that starts from here on gets a new sandbox.
        let sandboxes = self.sandboxes.retire(&chosen);
        let commands_gone = self.commands.end_all_of(&chosen);
        commands_gone.await;
        sandboxes.close().await;
    }
}

fn open_terminal(device: &Path) -> io::Result<OwnedFd> {
    let mut options = OpenOptions::new();
    options.read(true).write(true).custom_flags(nix::libc::O_NOCTTY);
    Ok(options.open(device)?.into())
}

#[async_trait]
impl Processes for LocalProcesses {
    fn shell(&self) -> &str {
        &self.shell.name
    }

    fn hide_variable(&self, name: &str) {
        let mut hidden = self.hidden.lock();
        if !hidden.iter().any(|known| known == name) {
            hidden.push(name.to_owned());
        }
    }

    fn check_sandbox(&self) -> Result<(), ProcessError> {
        sandbox::check().map_err(ProcessError::new)
    }

    async fn start(
        &self,
        command: Command,
        permit: &Permit,
    ) -> Result<Box<dyn Process>, ProcessError> {
        // This registration spans all attempts, so that an agent which is ended meanwhile starts
        // nothing.
        let waiting = self.commands.register(command.owner);
        let error = match self.start_once(&command, self.launch(&command)?, permit).await {
            Ok(process) => return Ok(process),
            Err(error) if open_files::have_run_out(error.cause()) => error,
            Err(error) => return Err(self.explain(&command, &error)),
        };
        let retrying = self.start_when_files_are_free(&command, permit);
        let outcome = waiting.must_end.run_until_cancelled(timeout(WAIT_FOR_FILES, retrying)).await;
        match outcome {
            Some(Ok(started)) => started,
            _ => Err(self.explain(&command, &error)),
        }
    }

    async fn end_all_of(&self, owner: AgentId) {
        self.end(|other| other == owner).await;
    }

    async fn remove_temporary_folder(&self, owner: AgentId) {
        self.sandboxes.scratch.remove_folder_of(owner).await;
    }

    fn localhost_proxy(&self, owner: AgentId) -> Option<SocketAddr> {
        self.sandboxes.localhost_proxy(owner)
    }

    async fn shut_down(&self) {
        self.end(|_| true).await;
        self.sandboxes.end_keepers().await;
        self.pool.close_idle().await;
        self.sandboxes.scratch.remove_all();
    }
}

impl Drop for LocalProcesses {
    fn drop(&mut self) {
        // The commands are told to end at once. Only the wait for them is dropped.
        drop(self.commands.end_all_of(&|_| true));
    }
}
