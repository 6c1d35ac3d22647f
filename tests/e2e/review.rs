//! Reviewing a session: `sessions show`, `report`, `revert`, and a map's `--retry` and `--limit`.

mod old_sessions;
mod page;
mod redo;
mod show;

use posse_testkit::{Response, Seen, SeenMessage};
use serde_json::{Value, json};

use crate::rig::{Ran, Rig, assert_has};

/// What the agent of each item does. Advice from the user is a command too, and takes its place.
const JOBS: [(&str, &str); 4] = [
    ("idle", "true"),
    ("one", "sed -i s/1/one/ numbers"),
    ("bad", "echo oops >bad; echo more >>notes"),
    ("two", "sed -i s/9/nine/ numbers; printf 'a\\nb\\n' >new"),
];
const CHECK: &str = "echo checking {item}; ! test -e bad || { echo 'ValueError: it is bad'; echo 1 failed; exit 1; }";

/// Answers at once if it has run a command or is told of a failed check.
fn work(seen: &Seen) -> Response {
    let (item, advice) = (seen.task().lines().next().unwrap(), seen.task().lines().last().unwrap());
    if matches!(seen.messages.last(), Some(SeenMessage::Tool { .. })) || seen.turn() > 0 {
        return Response::text(format!("Did {item}.")).usage(2000, 100);
    }
    let usual = JOBS.iter().find(|job| job.0 == item).map_or("true", |job| job.1);
    let command = advice.strip_prefix("run: ").unwrap_or(usual);
    Response::call("bash", json!({"command": command})).usage(1000, 100)
}

fn project_with(script: impl Fn(&Seen) -> Response + Send + Sync + 'static) -> Rig {
    let rig = Rig::new(script);
    rig.set_models(json!([{"id": "coder", "cost": {"input": 10, "output": 100}}]));
    rig.sh("git init -q; seq 9 >numbers; echo notes >notes; git add .; git commit -qm First");
    rig
}

fn map_all(rig: &Rig, flags: &[&str]) -> Ran {
    let start = ["map", "-y", "--isolate", "-j1", "--session-id", "s", "--check", CHECK];
    rig.run(&[&start, flags, &["{item}"], &JOBS.map(|job| job.0)].concat())
}

/// A project after a map in which `bad` failed, `idle` changed nothing, and the others were merged.
fn reviewed() -> Rig {
    let rig = project_with(work);
    map_all(&rig, &[]).ends(1, &["3 passed and 1 failed", "posse report s"]);
    rig
}

#[track_caller]
fn show(rig: &Rig, arguments: &[&str]) -> String {
    rig.run(&[&["sessions", "show"], arguments].concat()).ends(0, &[]).stdout.clone()
}

#[track_caller]
fn show_json(rig: &Rig, arguments: &[&str]) -> Value {
    serde_json::from_str(&show(rig, &[arguments, &["--json"]].concat())).unwrap()
}

/// The words of the line in `text` that has `word`, with one space between them.
#[track_caller]
fn line_with(text: &str, word: &str) -> String {
    let line = text.lines().find(|line| line.split(' ').any(|one| one == word));
    line.unwrap_or_else(|| panic!("no `{word}` in {text}"))
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}
