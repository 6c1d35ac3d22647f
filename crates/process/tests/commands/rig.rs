//! A workspace with commands, and ways to watch processes from outside.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use posse_core::{
    AgentId, CallContext, Command, Exit, Permit, Process, ProcessEvent, Processes, Tool, ToolError,
};
use posse_process::{LocalProcesses, Options, own_executable};
use posse_tools::Bash;
use serde_json::{Value, json};
use tempfile::TempDir;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Watchdog,
    Plain,
}

impl Mode {
    pub fn options(self) -> Options {
        Options { shell: None, watchdog: own_executable().filter(|_| self == Self::Watchdog) }
    }
}

pub struct Rig {
    pub processes: Arc<LocalProcesses>,
    pub bash: Bash,
    pub context: CallContext,
    pub folder: Folder,
}

impl Rig {
    pub fn new(mode: Mode) -> Self {
        Self::with(mode.options())
    }

    pub fn with(options: Options) -> Self {
        let processes = Arc::new(LocalProcesses::new(options).unwrap());
        let folder = Folder::new();
        let context = CallContext::new(AgentId::MAIN, folder.path());
        Self { bash: Bash::new(processes.clone()), processes, context, folder }
    }

    pub async fn call(&self, arguments: Value) -> Result<String, ToolError> {
        let prepared = self.bash.prepare(arguments, &self.context).await?;
        Ok(prepared.run(Permit::grant()).await?.text)
    }

    /// What the model is told about `command`.
    pub async fn run(&self, command: &str) -> String {
        self.call(json!({"command": command})).await.unwrap()
    }

    pub async fn start(&self, owner: AgentId, line: &str) -> Box<dyn Process> {
        let command = Command::new(owner, line, self.folder.path());
        self.processes.start(command, &Permit::grant()).await.unwrap()
    }
}

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self) -> PathBuf {
        self.0.path().canonicalize().unwrap()
    }

    pub fn has(&self, name: &str) -> bool {
        self.path().join(name).exists()
    }

    /// The process whose id a command writes to the file `name`.
    pub async fn pid(&self, name: &str) -> Watched {
        let path = self.path().join(name);
        let read = || std::fs::read_to_string(&path).ok().filter(|text| text.ends_with('\n'));
        until(name, || read().is_some()).await;
        Watched::parse(&read().unwrap())
    }
}

/// A process that a test started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Watched(Pid);

impl Watched {
    pub fn parse(id: &str) -> Self {
        Self(Pid::from_raw(id.trim().parse().unwrap()))
    }

    pub fn proc(self) -> PathBuf {
        Path::new("/proc").join(self.0.to_string())
    }

    /// A field of its /proc status.
    pub fn status(self, field: &str) -> Option<String> {
        let status = std::fs::read_to_string(self.proc().join("status")).ok()?;
        let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
        Some(value.trim().to_owned())
    }

    pub fn is_alive(self) -> bool {
        self.status("State").is_some_and(|state| !state.starts_with(['Z', 'X']))
    }

    pub fn signal(self, signal: Signal) {
        kill(self.0, signal).unwrap();
    }

    pub async fn dies(self) {
        until("a process to end", || !self.is_alive()).await;
    }
}

pub async fn until(what: &str, condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}

/// The rest of both streams, and the exit.
pub async fn finish(process: &mut Box<dyn Process>) -> (String, Exit) {
    let mut output = Vec::new();
    loop {
        match process.next().await {
            ProcessEvent::Stdout(bytes) | ProcessEvent::Stderr(bytes) => output.extend(bytes),
            ProcessEvent::Exited(exit) => return (String::from_utf8(output).unwrap(), exit),
            other => panic!("unexpected {other:?}"),
        }
    }
}
