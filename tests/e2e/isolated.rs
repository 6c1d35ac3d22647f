//! Isolated maps and agents: a pass is true, and no work is lost.

mod branch;
mod clean;
mod conflicts;
mod dependencies;
mod ecosystems;
mod final_check;
mod old_release;
mod races;
mod repositories;

use posse_testkit::{Response, Seen, SeenMessage};
use serde_json::json;

use crate::rig::{Ran, Rig};

/// Resolves every conflict by keeping both sides.
const KEEP_BOTH: &str =
    r"git grep --no-color -lz '^<<<<<<< ' | xargs -0r sed -i -E '/^([<=>])\1{6}/d'";

/// A model for which each task is a command to run. To anything else that it is told, it reacts
/// with the command that `react` makes of the task and the news, or with its answer.
fn workers(react: impl Fn(&str, &str) -> Option<String> + Send + Sync + 'static) -> Rig {
    Rig::new(move |seen: &Seen| {
        let command = match seen.messages.last() {
            Some(SeenMessage::Tool { .. }) => None,
            _ if seen.turn() == 0 => Some(seen.task().to_owned()),
            _ => react(seen.task(), &seen.since_reply()),
        };
        match command {
            Some(command) => Response::call("bash", json!({"command": command})),
            None => Response::text("It is done."),
        }
    })
}

/// Workers who do their task and nothing more, in a repository of the files that `make` makes.
fn project(make: &str) -> Rig {
    committed(workers(|_, _| None), make)
}

fn committed(rig: Rig, make: &str) -> Rig {
    rig.sh(&format!("git init -q; {make}; git add .; git commit -qm First"));
    rig
}

/// A command that ends once `count` of them have begun, so that all start from the same files.
fn meet(count: usize) -> String {
    format!(
        "mkdir -p ~/met; touch ~/met/$$; until [ $(ls ~/met | wc -l) -ge {count} ]; do sleep 0.01; done"
    )
}

/// A command that ends once `condition` holds in the user's checkout.
fn wait_until(condition: &str) -> String {
    format!("until (cd ~/../project; {condition}); do sleep 0.01; done")
}

fn map_arguments<'a>(flags: &[&'a str], items: &[&'a str]) -> Vec<&'a str> {
    [&["map"], flags, &["{item}"], items].concat()
}

/// Runs an isolated map of `items` under `-y`.
fn map(rig: &Rig, flags: &[&str], items: &[&str]) -> Ran {
    rig.run(&map_arguments(&[&["-y", "--isolate"], flags].concat(), items))
}

fn statuses(ran: &Ran) -> Vec<&str> {
    ran.stdout.lines().map(|line| line.split('\t').next().unwrap()).collect()
}

/// How many requests have ended in a message with `words` in it.
fn times_told(rig: &Rig, words: &str) -> usize {
    rig.server.requests().iter().filter(|seen| seen.since_reply().contains(words)).count()
}

#[track_caller]
fn assert_nothing_is_left(rig: &Rig) {
    assert_eq!(rig.run(&["clean", "--dry-run"]).stdout, "There is nothing to clean.\n");
    assert_eq!(
        rig.sh("git worktree list | wc -l; git for-each-ref refs/posse 'refs/heads/posse[-/]*'"),
        "1\n"
    );
}
