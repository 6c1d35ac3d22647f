//! [`Processes`] on this machine.

use std::ffi::CString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use posse_core::{
    AgentId, Command, Permit, Process, ProcessError, Processes, Sandbox, async_trait,
};
use tempfile::TempDir;

use crate::pool::{Pool, StartError};
use crate::running::Running;
use crate::shell::Shell;
use crate::wire::{Frame, Launch};
use crate::{environment, watchdog};

const MAX_COMMAND_MIB: usize = 16;

/// How [`LocalProcesses`] runs commands.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// The name or path of a POSIX-like shell. The default is bash, else `sh`.
    pub shell: Option<String>,
    /// An executable whose `main` first calls [`serve_if_watchdog`](crate::serve_if_watchdog),
    /// usually [`own_executable`](crate::own_executable). Without one, commands outlive a host
    /// that is killed, and an orphan that has left its command's session is not found.
    pub watchdog: Option<PathBuf>,
}

/// Runs commands on this machine. Dropping it ends them.
///
/// It needs a tokio runtime with I/O and time enabled.
pub struct LocalProcesses {
    shell: Shell,
    portable_shell: Shell,
    hidden: Mutex<Vec<String>>,
    pool: Arc<Pool>,
    /// Holds each agent's temporary folder, once a command has run in a sandbox.
    scratch: Mutex<Option<TempDir>>,
}

impl LocalProcesses {
    /// Finds the shell. Nothing is started before the first command.
    pub fn new(options: Options) -> Result<Self, ProcessError> {
        // Going on would start watchdogs that each start more.
        if watchdog::started_as_watchdog() {
            return Err(ProcessError::new(
                "This program was started as a watchdog. Call `serve_if_watchdog` first in `main`.",
            ));
        }
        Ok(Self {
            shell: Shell::find(options.shell.as_deref())?,
            portable_shell: Shell::portable(),
            hidden: Mutex::default(),
            pool: Pool::new(options.watchdog),
            scratch: Mutex::default(),
        })
    }

    fn shell_for(&self, command: &Command) -> &Shell {
        if command.is_portable { &self.portable_shell } else { &self.shell }
    }

    fn launch(&self, command: &Command) -> Result<Launch, ProcessError> {
        let (shell, terminal) = (self.shell_for(command), command.terminal.as_deref());
        let mut line = command.line.clone();
        if terminal.is_some() {
            // The shell's own input is how the command reaches it.
            line.insert_str(0, "exec <&1; ");
        }
        if command.is_portable {
            // No loader stands between the command and the shell's input.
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
        let cannot_start = |error| self.cannot_start(command, &error);
        Ok(Launch {
            shell: c_path(&shell.path).map_err(cannot_start)?,
            arguments: shell.arguments.clone(),
            workdir: c_path(&command.workdir).map_err(cannot_start)?,
            line,
            environment: environment::for_command(&self.hidden(), terminal.is_some()),
            sandbox: None,
            terminal: terminal.map(c_path).transpose().map_err(cannot_start)?,
        })
    }

    fn confine(&self, launch: &mut Launch, mut sandbox: Sandbox, owner: AgentId) -> io::Result<()> {
        let mut scratch = self.scratch.lock();
        let scratch = match &mut *scratch {
            Some(scratch) => scratch,
            none => none.insert(
                tempfile::Builder::new()
                    .prefix(&posse_core::text::temporary_prefix())
                    .permissions(PermissionsExt::from_mode(0o700))
                    .tempdir()?,
            ),
        };
        let folder = scratch.path().canonicalize()?.join(owner.to_string());
        std::fs::create_dir_all(&folder)?;
        launch.environment.retain(|pair| !pair.as_bytes().starts_with(b"TMPDIR="));
        launch
            .environment
            .push(CString::new([b"TMPDIR=", folder.as_os_str().as_bytes()].concat())?);
        sandbox.writable.push(folder);
        launch.sandbox = Some(sandbox);
        Ok(())
    }

    fn cannot_start(&self, command: &Command, error: &io::Error) -> ProcessError {
        let (shell, folder) = (self.shell_for(command).path.display(), command.workdir.display());
        ProcessError::new(if command.workdir.is_dir() {
            format!("Could not start {shell} in {folder}: {error}.")
        } else {
            format!("There is no folder {folder} to run the command in. Choose one that exists.")
        })
    }

    async fn end(&self, chosen: impl Fn(AgentId) -> bool) {
        for gone in self.pool.evict(chosen) {
            gone.cancelled().await;
        }
    }

    fn hidden(&self) -> MutexGuard<'_, Vec<String>> {
        self.hidden.lock()
    }
}

#[async_trait]
impl Processes for LocalProcesses {
    fn shell(&self) -> &str {
        &self.shell.name
    }

    fn hide_variable(&self, name: &str) {
        let mut hidden = self.hidden();
        if !hidden.iter().any(|known| known == name) {
            hidden.push(name.to_owned());
        }
    }

    fn check_sandbox(&self) -> Result<(), ProcessError> {
        crate::sandbox::check().map_err(ProcessError::new)
    }

    async fn start(
        &self,
        command: Command,
        permit: &Permit,
    ) -> Result<Box<dyn Process>, ProcessError> {
        let mut launch = self.launch(&command)?;
        if let Some(sandbox) = permit.sandbox() {
            let mut sandbox = sandbox.clone();
            sandbox.writable.extend(command.terminal.clone());
            self.confine(&mut launch, sandbox, command.owner).map_err(|error| {
                ProcessError::new(format!("The sandbox has no temporary folder: {error}."))
            })?;
        }
        let request = Frame::Run(launch);
        match Running::start(self.pool.seat(command.owner), request).await {
            Ok(running) => Ok(Box::new(running)),
            Err(StartError::Shell(error)) => Err(self.cannot_start(&command, &error)),
            Err(StartError::Supervisor(error)) => Err(error),
        }
    }

    async fn end_all_of(&self, owner: AgentId) {
        self.end(|other| other == owner).await;
    }

    async fn remove_temporary_folder(&self, owner: AgentId) {
        let folder = self.scratch.lock().as_ref().map(|all| all.path().join(owner.to_string()));
        if let Some(folder) = folder.filter(|folder| folder.exists()) {
            // What cannot be removed now goes with the session's folder.
            let _ = tokio::task::spawn_blocking(move || std::fs::remove_dir_all(folder)).await;
        }
    }

    async fn shut_down(&self) {
        self.end(|_| true).await;
        self.pool.close_idle().await;
        self.scratch.lock().take();
    }
}

impl Drop for LocalProcesses {
    fn drop(&mut self) {
        self.pool.evict(|_| true);
    }
}
