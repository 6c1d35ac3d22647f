//! Isolated agents on workers, through a real Temporal server.

mod calls;
mod cluster;
mod repositories;

use posse_testkit::{Response, Seen, SeenMessage};
use serde_json::{Value, json};

use self::cluster::Cluster;
use crate::rig::{Rig, assert_has, eventually};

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
    let rig = Rig::new(script);
    rig.sh(
        "git init -q; echo /ignored >.gitignore; echo first >a; git add .; git commit -qm First",
    );
    rig
}
