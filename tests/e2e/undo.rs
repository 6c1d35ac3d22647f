//! Undo, redo, rewind and fork, in the terminal and after `exec`.

mod agents;
mod collisions;
mod conversation;
mod files;
#[cfg(target_os = "linux")]
mod kills;

use posse_testkit::{Response, Seen, SeenMessage};
use serde_json::json;

use crate::pty::{IDLE, Tty};
use crate::rig::Rig;

const CLEAR_DRAFT: &str = "\x15";

/// The last line that the user has written.
fn prompt_of(seen: &Seen) -> &str {
    let users = seen.messages.iter().filter(|message| matches!(message, SeenMessage::User(_)));
    let lines = users.flat_map(|message| message.text().lines());
    lines.rev().find(|line| !line.starts_with('<')).unwrap_or_default()
}

fn has_result(seen: &Seen) -> bool {
    matches!(seen.messages.last(), Some(SeenMessage::Tool { .. }))
}

/// Obeys `run LINE` and `edit PATH OLD NEW`, and then answers with `Did` and the prompt.
fn obey(seen: &Seen) -> Response {
    let prompt = prompt_of(seen);
    match prompt.split(' ').collect::<Vec<_>>()[..] {
        _ if has_result(seen) => Response::text(format!("Did {prompt}.")),
        ["run", ..] => Response::call("bash", json!({"command": prompt[4..]})),
        ["edit", path, old, new] => {
            Response::call("edit", json!({"path": path, "old_string": old, "new_string": new}))
        }
        _ => Response::text(format!("Did {prompt}.")),
    }
}

fn open(rig: &Rig, arguments: &[&str]) -> Tty {
    let tty = Tty::start(&rig.command(&[arguments, &["-y"]].concat()), 120, 200);
    tty.sees("mock/coder");
    tty
}

/// Gives a task, and waits for its end.
#[track_caller]
fn task(tty: &Tty, prompt: &str) {
    tty.say(prompt).sees(&format!("Did {prompt}.")).sees(IDLE);
}

fn last_request(rig: &Rig) -> String {
    rig.server.requests().pop().unwrap().text()
}
