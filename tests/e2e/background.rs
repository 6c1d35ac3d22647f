//! Sessions that go on without their terminal: `--detach`, `/detach`, `ps`, `attach`, `wait`, `send`
//! and `stop`.

mod guards;
#[cfg(target_os = "linux")]
mod kills;
mod runs;
mod terminals;

use std::path::PathBuf;

use posse_testkit::{Response, Seen};
use serde_json::{Value, json};

use crate::rig::{Rig, assert_has, eventually};

/// Stops the session `s`, so that a test that fails leaves nothing running.
struct Detached<'a>(&'a Rig);

impl Drop for Detached<'_> {
    fn drop(&mut self) {
        self.0.run(&["stop", "s"]);
    }
}

#[track_caller]
fn detach<'a>(rig: &'a Rig, command: &str, arguments: &[&str]) -> Detached<'a> {
    let name: &[&str] = if arguments.contains(&"--resume") { &[] } else { &["--session-id", "s"] };
    let ran = rig.run(&[&[command, "--detach"], name, arguments].concat());
    assert_eq!(ran.ends(0, &[]).stdout, "s\n");
    Detached(rig)
}

/// A command that makes the file `NAME.began`, and ends once there is a file `NAME`.
fn held_command(name: &str) -> Response {
    let command = format!("echo >>{name}.began; until test -e {name}; do sleep 0.01; done");
    Response::call("bash", json!({"command": command}))
}

fn held_work(seen: &Seen) -> Response {
    match seen.turn() {
        0 => held_command(seen.task().lines().next().unwrap()),
        _ => Response::text(format!("Did {}.", seen.task().lines().next().unwrap())),
    }
}

fn begun(rig: &Rig, name: &str) {
    eventually(name, || rig.path(&format!("{name}.began")).exists());
}

#[track_caller]
fn comes_to(rig: &Rig, state: &str) {
    eventually(state, || rig.ps_json().first().is_some_and(|line| line["state"] == state));
}

fn running_files(rig: &Rig, extension: &str) -> Vec<PathBuf> {
    let files = std::fs::read_dir(rig.path("~/.posse/sessions/running")).unwrap().flatten();
    files.map(|file| file.path()).filter(|path| path.extension().unwrap() == extension).collect()
}

fn notifying(rig: &Rig, more: Value) {
    let mut settings = more;
    settings["notify"] = json!("echo $POSSE_SESSION $POSSE_EVENT >>notified");
    rig.write("~/.posse/settings.json", settings.to_string());
    rig.write("notified", "");
}

#[track_caller]
fn leaves_nothing(rig: &Rig) {
    eventually("no process is left", || rig.processes().is_empty());
    assert_eq!(running_files(rig, "sock"), [] as [PathBuf; 0]);
}
