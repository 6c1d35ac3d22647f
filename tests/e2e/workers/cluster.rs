//! A Temporal server on loopback, and workers that each have a home of their own.

use std::cell::RefCell;
use std::fs::File;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use posse_testkit::Response;
use tempfile::TempDir;

use crate::rig::{Ran, Rig, eventually, finish, needs};

pub const QUEUE: &str = "builds";
const HOST: &str = "127.0.0.1";
/// A kill of the server must lose nothing, but the machine itself never fails.
const UNSYNCED: &[&str] =
    &["--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=OFF"];

pub struct Cluster {
    /// Has the server's database.
    machine: Rig,
    program: PathBuf,
    flags: &'static [&'static str],
    pub port: u16,
    server: Option<Child>,
}

pub struct Worker {
    /// The worker's machine. Its model is never asked.
    pub machine: Rig,
    pub process: Child,
}

/// A session that runs while the test does something else.
pub struct Session {
    process: RefCell<Child>,
    output: TempDir,
}

impl Cluster {
    /// Gives `None` if Temporal's command is not installed.
    pub fn start() -> Option<Self> {
        Self::start_with(UNSYNCED)
    }

    /// The server gets `flags`, beside those that the docs give.
    pub fn start_with(flags: &'static [&'static str]) -> Option<Self> {
        let installed =
            PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../tests/temporal/bin/temporal");
        let program =
            Some(installed).filter(|path| path.exists()).or(which::which("temporal").ok());
        needs("temporal", program.is_some());
        let mut cluster =
            Self { machine: machine(), program: program?, flags, port: 0, server: None };
        // Another test may take the port first.
        let has_started = (0..5).any(|_| {
            cluster.port = TcpListener::bind((HOST, 0)).unwrap().local_addr().unwrap().port();
            cluster.try_to_start()
        });
        assert!(has_started, "{}", cluster.machine.read("log"));
        Some(cluster)
    }

    fn try_to_start(&mut self) -> bool {
        let mut command = self.machine.program(self.program.to_str().unwrap());
        command.args(["server", "start-dev", "--headless", "--db-filename", "temporal.db"]);
        command.args(["--ip", HOST, "--port", &self.port.to_string()]);
        command.args(self.flags);
        let log = File::create(self.machine.path("log")).unwrap();
        let server = command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        let server = RefCell::new(self.server.insert(server));
        let has_exited = || server.borrow_mut().try_wait().unwrap().is_some();
        let log = self.machine.path("log");
        let is_ready = || std::fs::read_to_string(&log).unwrap().contains("Server:");
        eventually("the server starts", || is_ready() || has_exited());
        !has_exited()
    }

    pub fn kill_server(&mut self) {
        if let Some(mut server) = self.server.take() {
            let _ = server.kill();
            server.wait().unwrap();
        }
    }

    pub fn restart_server(&mut self) {
        self.kill_server();
        assert!(self.try_to_start(), "{}", self.machine.read("log"));
    }

    pub fn address(&self) -> String {
        format!("{HOST}:{}", self.port)
    }

    /// A posse command in `rig` that knows of this server.
    pub fn command(&self, rig: &Rig, arguments: &[&str]) -> Command {
        let mut command = rig.command(arguments);
        command.env("TEMPORAL_ADDRESS", self.address());
        command
    }

    pub fn run(&self, rig: &Rig, arguments: &[&str]) -> Ran {
        finish(self.command(rig, arguments).spawn().unwrap())
    }

    /// Runs a map of `tasks` on the workers.
    pub fn map(&self, rig: &Rig, flags: &[&str], tasks: &[&str]) -> Ran {
        self.run(rig, &[&["map", "--workers", QUEUE], flags, &["{item}"], tasks].concat())
    }

    /// Starts such a map as the session `s`.
    pub fn start_map(&self, rig: &Rig, flags: &[&str], tasks: &[&str]) -> Session {
        let first = ["map", "--workers", QUEUE, "--session-id", "s"];
        self.start_session(rig, &[&first, flags, &["{item}"], tasks].concat())
    }

    pub fn start_session(&self, rig: &Rig, arguments: &[&str]) -> Session {
        let output = tempfile::tempdir().unwrap();
        let file = |name| File::create(output.path().join(name)).unwrap();
        let mut command = self.command(rig, arguments);
        let process = command.stdout(file("stdout")).stderr(file("stderr")).spawn().unwrap();
        Session { process: process.into(), output }
    }

    /// The lines of the file `$STAGE/NAME.runs`, to which commands on all workers can add.
    pub fn runs(&self, name: &str) -> Vec<String> {
        let text = std::fs::read_to_string(self.machine.path(&format!("~/{name}.runs")));
        text.unwrap_or_default().lines().map(str::to_owned).collect()
    }

    /// Waits until the held command `name` has begun.
    #[track_caller]
    pub fn begins(&self, name: &str) {
        eventually(name, || !self.runs(name).is_empty());
    }

    /// Lets the held command `name` end.
    pub fn release(&self, name: &str) {
        self.machine.write(&format!("~/{name}"), "");
    }

    /// Whether `text` is in the server's database.
    pub fn has_stored(&self, text: &str) -> bool {
        !self.machine.sh(&format!("grep -lF '{text}' temporal.db* || test $? = 1")).is_empty()
    }

    /// Starts a worker, whose commands have its name in `$WORKER`.
    pub fn worker(&self, name: &str, flags: &[&str]) -> Worker {
        let machine = machine();
        let command = self
            .command(&machine, &[&["worker", "--queue", QUEUE, "--name", name], flags].concat());
        self.start_worker(machine, command, name)
    }

    /// Runs `command`, which starts the worker `name` on `machine`, and waits until that is listed.
    pub fn start_worker(&self, machine: Rig, mut command: Command, name: &str) -> Worker {
        let log = File::create(machine.path("log")).unwrap();
        command.env("STAGE", self.machine.path("~/"));
        let process =
            command.env("WORKER", name).stdout(Stdio::null()).stderr(log).spawn().unwrap();
        let worker = Worker { machine, process };
        eventually("the worker is ready", || {
            let log = worker.machine.read("log");
            assert!(!log.contains("error"), "{log}");
            log.contains("on the queue")
        });
        worker
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.kill_server();
    }
}

pub fn machine() -> Rig {
    Rig::new(|_| Response::status(400, "A worker asks no model."))
}

impl Worker {
    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.process.id() as i32), signal).unwrap();
    }

    /// Waits for the worker's exit, and gives its code.
    #[track_caller]
    pub fn exit_code(&mut self) -> Option<i32> {
        let process = RefCell::new(&mut self.process);
        eventually("the worker exits", || process.borrow_mut().try_wait().unwrap().is_some());
        self.process.wait().unwrap().code()
    }

    /// Whether a process on this worker's machine has `text` in its command line.
    pub fn runs(&self, text: &str) -> bool {
        self.machine.processes().iter().any(|(_, line)| line.contains(text))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Session {
    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.process.borrow().id() as i32), signal).unwrap();
    }

    pub fn has_ended(&self) -> bool {
        self.process.borrow_mut().try_wait().unwrap().is_some()
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.output.path().join(name)).unwrap()
    }

    #[track_caller]
    pub fn warns(&self, text: &str) {
        eventually(text, || self.read("stderr").contains(text));
    }

    #[track_caller]
    pub fn finish(self) -> Ran {
        eventually("the session ends", || self.has_ended());
        let code = self.process.borrow_mut().wait().unwrap().code();
        Ran { code, stdout: self.read("stdout"), stderr: self.read("stderr") }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.process.get_mut().kill();
        let _ = self.process.get_mut().wait();
        if std::thread::panicking() {
            eprintln!("The session said:\n{}", self.read("stderr"));
        }
    }
}
