use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Once, mpsc};
use std::time::{Duration, Instant};

use nix::sys::signal::{SigHandler, Signal, kill, signal};
use nix::unistd::Pid;
use posse_testkit::{DEADLINE, MockServer, Response, Seen, SeenMessage};
use serde_json::{Value, json};
use tempfile::TempDir;

/// Benchmarks use the rig too, and some of their commands run for several minutes.
const LONGEST_RUN: Duration = Duration::from_secs(20 * 60);

/// A scratch home and a project, with a server behind the home's only model.
pub struct Rig {
    pub server: MockServer,
    root: TempDir,
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Rig {
    pub fn new(script: impl Fn(&Seen) -> Response + Send + Sync + 'static) -> Self {
        Self::with(MockServer::start(script))
    }

    pub fn with(server: MockServer) -> Self {
        static ONCE: Once = Once::new();
        ONCE.call_once(let_children_hear_hangups);
        let rig = Self { server, root: tempfile::tempdir().unwrap() };
        fs::create_dir(rig.path("")).unwrap();
        fs::create_dir(rig.root.path().join("tmp")).unwrap();
        rig.write("~/.posse/models.json", rig.server.models_json().to_string());
        rig
    }

    /// A model that makes one call and then answers with its result.
    pub fn calling(tool: &'static str, arguments: Value) -> Self {
        Self::new(move |seen| match seen.turn() {
            0 => Response::call(tool, arguments.clone()),
            _ => Response::text(seen.last()),
        })
    }

    /// A model that makes each of these calls in turn, and then answers with all their results.
    pub fn stepping(tool: &'static str, calls: Vec<Value>) -> Self {
        Self::new(move |seen| step(tool, &calls, seen))
    }

    /// `name` is in the project, or after `~/` in the user's folder.
    pub fn path(&self, name: &str) -> PathBuf {
        match name.strip_prefix("~/") {
            Some(rest) => self.root.path().join("user").join(rest),
            None => self.root.path().join("project").join(name),
        }
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Any program, in the project, with none of this machine's environment.
    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("HOME", self.path("~/")).env("PATH", PATH);
        // What a killed posse leaves behind must not show in another test.
        command.env("TMPDIR", self.root.path().join("tmp"));
        command.current_dir(self.path(""));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// The output of a shell line that must work, for a user whom git knows.
    #[track_caller]
    pub fn sh(&self, line: &str) -> String {
        self.write(
            "~/.gitconfig",
            "[user]\nname = Tester\nemail = tester@localhost\n[init]\ndefaultBranch = main\n",
        );
        finish(self.program("sh").args(["-ec", line]).spawn().unwrap()).ends(0, &[]).stdout.clone()
    }

    /// Whether commands can be confined here. In CI they must be.
    pub fn has_sandbox(&self) -> bool {
        needs("sandbox", self.run(&["doctor"]).stdout.contains("can be confined"))
    }

    /// Whether a sandbox has all of its parts here. In CI it must.
    pub fn has_namespaces(&self) -> bool {
        let findings = self.run(&["doctor"]).stdout;
        needs(
            "user namespaces",
            findings.contains("can be confined") && !findings.contains("namespaces"),
        )
    }

    /// The id and the command line of each process that has this rig's folders in its environment
    /// or its arguments.
    pub fn processes(&self) -> Vec<(String, String)> {
        let root = self.root.path().to_str().unwrap();
        let all = fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|entry| {
            let read = |name| {
                Some(
                    String::from_utf8_lossy(&fs::read(entry.path().join(name)).ok()?)
                        .replace('\0', " "),
                )
            };
            let line = read("cmdline")?;
            (line.contains(root) || read("environ")?.contains(root))
                .then(|| (entry.file_name().into_string().unwrap(), line))
        });
        all.collect()
    }

    /// Changes what `models.json` says of the server's models.
    pub fn set_models(&self, models: Value) {
        let mut file = self.server.models_json();
        file["providers"]["mock"]["models"] = models;
        self.write("~/.posse/models.json", file.to_string());
    }

    /// Runs the posse that Cargo has built, or the one whose absolute path is in `POSSE_BIN`.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(std::env::var("POSSE_BIN").as_deref().unwrap_or(POSSE));
        command.args(arguments);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        finish(self.command(arguments).spawn().unwrap())
    }

    /// Runs posse up to three times while stderr has `too_late`, with which posse says that it has
    /// stopped waiting for an answer. On a busy machine, any answer can be late.
    #[track_caller]
    pub fn run_in_time(&self, arguments: &[&str], too_late: &str) -> Ran {
        let mut runs = (0..3).map(|_| self.run(arguments));
        runs.find(|ran| !ran.stderr.contains(too_late)).expect("no answer came in time")
    }

    /// What `posse ps` prints once every running session has answered it.
    #[track_caller]
    pub fn ps(&self, flags: &[&str]) -> String {
        let ran = self.run_in_time(&[&["ps"], flags].concat(), "does not answer");
        ran.ends(0, &[]).stdout.clone()
    }

    #[track_caller]
    pub fn ps_json(&self) -> Vec<Value> {
        serde_json::from_str(&self.ps(&["--json"])).unwrap()
    }

    pub fn pipe(&self, input: &[u8], arguments: &[&str]) -> Ran {
        let (reader, mut writer) = std::io::pipe().unwrap();
        // posse skips a pipe that stays silent, so the start is there before posse is.
        let (start, rest) = input.split_at(input.len().min(nix::libc::PIPE_BUF));
        writer.write_all(start).unwrap();
        let child = self.command(arguments).stdin(reader).spawn().unwrap();
        // posse stops reading input that is too long.
        let _ = writer.write_all(rest);
        drop(writer);
        finish(child)
    }
}

pub const POSSE: &str = env!("CARGO_BIN_EXE_posse");
const PATH: &str = "/usr/bin:/bin";
pub const IN_CI: bool = option_env!("CI").is_some();

/// Whether a test can run that needs `what`. In CI it must.
pub fn needs(what: &str, is_here: bool) -> bool {
    assert!(is_here || !IN_CI, "there is no {what}");
    if !is_here {
        let _ = writeln!(std::io::stderr(), "skipped: this machine has no {what}");
    }
    is_here
}

/// The same for a program on the `PATH` that tests give posse.
pub fn has(program: &str) -> bool {
    needs(program, which::which_in(program, Some(PATH), "/").is_ok())
}

/// The next of `calls`, or after the last all their results, with a form feed between any two.
pub fn step(tool: &str, calls: &[Value], seen: &Seen) -> Response {
    let results =
        seen.messages.iter().filter(|message| matches!(message, SeenMessage::Tool { .. }));
    match calls.get(seen.turn()) {
        Some(call) => Response::call(tool, call.clone()),
        None => Response::text(results.map(SeenMessage::text).collect::<Vec<_>>().join("\x0c")),
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}

pub fn finish(child: Child) -> Ran {
    let id = Pid::from_raw(child.id() as i32);
    let (sender, ended) = mpsc::channel();
    std::thread::spawn(move || sender.send(child.wait_with_output()));
    let Ok(output) = ended.recv_timeout(LONGEST_RUN) else {
        kill(id, Signal::SIGKILL).unwrap();
        panic!("the command never ended: {:?}", ended.recv_timeout(DEADLINE));
    };
    let output = output.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

impl Ran {
    /// Checks the exit code, and that stderr has each of `parts`.
    #[track_caller]
    pub fn ends(&self, code: i32, parts: &[&str]) -> &Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        assert!(!self.stderr.contains("panicked"), "{self:#?}");
        for part in parts {
            assert!(self.stderr.contains(part), "no `{part}` in {self:#?}");
        }
        self
    }

    /// The lines of `--json`, checked for what every run has.
    #[track_caller]
    pub fn events(&self) -> Vec<Value> {
        let events: Vec<Value> =
            self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        for (seq, event) in (1..).zip(&events) {
            assert!(event["seq"] == seq && event["agent"].is_string(), "{event}");
            assert_eq!(event["type"] == "run:completed", seq == events.len(), "{event}");
        }
        events
    }

    /// The results of a run of [`step`] with `--json`.
    #[track_caller]
    pub fn results(&self) -> Vec<String> {
        self.ends(0, &[]).completed()["answer"]
            .as_str()
            .unwrap()
            .split('\x0c')
            .map(str::to_owned)
            .collect()
    }

    #[track_caller]
    pub fn completed(&self) -> Value {
        self.events().pop().unwrap()
    }
}

pub fn spawn(name: &str) -> Value {
    json!({"action": "spawn", "name": name, "task": name})
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < DEADLINE, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// For a test in which something must happen before one of posse's own time limits passes. Calls
/// `attempt` with a limit of `first_ms`, and then with longer ones, until it has happened.
#[track_caller]
pub fn with_enough_time(what: &str, first_ms: u64, mut attempt: impl FnMut(u64) -> bool) {
    let mut limit_ms = first_ms;
    while !attempt(limit_ms) {
        limit_ms *= 4;
        assert!(Duration::from_millis(limit_ms) < DEADLINE, "never happened: {what}");
    }
}

/// For a test in which something must happen before a fixed limit of posse's passes. `round` says
/// whether it happened, and must itself fail unless the limit explains why not. More rounds would
/// hide a rare fault.
#[track_caller]
pub fn in_three_rounds(what: &str, mut round: impl FnMut() -> bool) {
    assert!((0..3).any(|_| round()), "never happened: {what}");
}

/// Stops `child` for `time`, as an overloaded machine might. `meanwhile` runs during the stop.
pub fn stall(child: &Child, time: Duration, meanwhile: impl FnOnce()) {
    let id = Pid::from_raw(child.id() as i32);
    kill(id, Signal::SIGSTOP).unwrap();
    meanwhile();
    std::thread::sleep(time);
    kill(id, Signal::SIGCONT).unwrap();
}

/// Under `nohup` they would inherit an ignored SIGHUP. A handler is not inherited.
#[expect(unsafe_code, reason = "no safe API sets a signal's disposition")]
fn let_children_hear_hangups() {
    extern "C" fn carry_on(_: i32) {}
    // SAFETY: the handler does nothing, and no test sets another.
    unsafe {
        if matches!(signal(Signal::SIGHUP, SigHandler::SigDfl), Ok(SigHandler::SigIgn)) {
            signal(Signal::SIGHUP, SigHandler::Handler(carry_on)).unwrap();
        }
    }
}
