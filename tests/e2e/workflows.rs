//! `posse run`, and the `agents` action `workflow`.

mod examples;
mod files;
mod models;
mod resumes;
mod screens;
mod scripts;

use posse_testkit::{Response, Seen, SeenMessage};
use serde_json::{Value, json};

use crate::rig::{Ran, Rig};

const META: &str = "export const meta = { name: 'test', description: 'A test' };\n";

/// The last thing that a script or a check has told the agent.
fn prompt(seen: &Seen) -> &str {
    let told = seen.messages.iter().filter(|message| matches!(message, SeenMessage::User { .. }));
    told.map(SeenMessage::text)
        .rfind(|text| !text.starts_with("<posse_notice>Your worktree is /"))
        .unwrap()
}

/// Runs the prompt's last line if it begins with `$`, refuses one that has `refuse`, and repeats any other.
fn obey(seen: &Seen) -> Response {
    if matches!(seen.messages.last(), Some(SeenMessage::Tool { .. })) {
        return Response::text(seen.last().trim());
    }
    let told = prompt(seen);
    match told.lines().find_map(|line| line.strip_prefix("$ ")) {
        Some(command) => Response::call("bash", json!({"command": command})),
        None if told.contains("refuse") => Response::status(400, "This is refused."),
        None => Response::text(format!("<{told}>")),
    }
}

/// Runs a script whose second line is the first of `body`.
fn run(rig: &Rig, body: &str, flags: &[&str]) -> Ran {
    rig.write("w.js", format!("{META}{body}"));
    rig.run(&[&["run", "w.js"], flags].concat())
}

#[track_caller]
fn result(ran: &Ran) -> Value {
    serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("no result in {ran:#?}"))
}

fn prompts(rig: &Rig) -> Vec<String> {
    rig.server.requests().iter().map(|seen| prompt(seen).to_owned()).collect()
}

fn repository(script: fn(&Seen) -> Response) -> Rig {
    let rig = Rig::new(script);
    rig.sh("git init -q; echo w.js >.gitignore; echo first >a; git add .; git commit -qm First");
    rig
}
