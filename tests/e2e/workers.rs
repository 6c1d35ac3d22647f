//! Isolated agents on workers, through a real Temporal server.

mod calls;
mod cluster;
mod faults;
mod forged;
mod guards;
mod kills;
mod networks;
mod repositories;
mod screens;
mod small_changes;

use posse_testkit::{Response, Seen, SeenMessage};
use serde_json::{Value, json};

use self::cluster::Cluster;
use crate::rig::{Ran, Rig, assert_has, eventually};

/// Each line of the task is a call: a tool's name and its JSON, or else a command. The answer has
/// all results, with ` | ` between them.
fn obey(seen: &Seen) -> Response {
    let results =
        seen.messages.iter().filter(|message| matches!(message, SeenMessage::Tool { .. }));
    let Some(line) = seen.task().lines().nth(seen.turn()) else {
        return Response::text(
            results.map(|result| result.text().trim()).collect::<Vec<_>>().join(" | "),
        );
    };
    let call = line
        .split_once(' ')
        .and_then(|(tool, json)| Some((tool, serde_json::from_str::<Value>(json).ok()?)));
    match call.filter(|(_, arguments)| arguments.is_object()) {
        Some((tool, arguments)) => Response::call(tool, arguments),
        None => Response::call("bash", json!({"command": line})),
    }
}

/// A repository with the file `a`, in which git ignores `ignored`.
fn project(script: impl Fn(&Seen) -> Response + Send + Sync + 'static) -> Rig {
    with_repository(Rig::new(script))
}

fn with_repository(rig: Rig) -> Rig {
    rig.sh(
        "git init -q; echo /ignored >.gitignore; echo first >a; git add .; git commit -qm First",
    );
    rig
}

/// The results that [`obey`] has answered with, in a map of one item that has passed.
#[track_caller]
fn answers(ran: &Ran) -> Vec<&str> {
    answers_in(ran.ends(0, &[]).stdout.trim_end())
}

/// The same for one line of a map's output.
fn answers_in(line: &str) -> Vec<&str> {
    line.rsplit('\t').next().unwrap().split(" | ").collect()
}

/// A command that notes its start for [`Cluster::runs`], and ends after [`Cluster::release`]. It
/// must not be confined.
fn held(name: &str) -> String {
    format!("echo $WORKER >>$STAGE/{name}.runs; {}", waiting_for(&format!("$STAGE/{name}")))
}

/// A command that waits for a file. It has a shell of its own, so that its text shows in a process list.
fn waiting_for(path: &str) -> String {
    format!("sh -c 'until test -e {path}; do sleep 0.05; done'")
}
