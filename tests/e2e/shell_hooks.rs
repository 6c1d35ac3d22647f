//! Shell hooks in Claude Code's shape.

mod agent_types;
mod delegation;
mod guards;
mod other_events;

use posse_testkit::{Response, Seen, SeenMessage};
use serde_json::{Value, json};

use crate::rig::*;

/// Appends the hook's input to a file in the user's folder.
const LOG: &str = r#"cat >> "$HOME/log""#;

/// The value of `hooks` for one command.
fn hook(event: &str, matcher: &str, command: &str) -> Value {
    json!({event: [{"matcher": matcher, "hooks": [{"type": "command", "command": command}]}]})
}

/// A command that refuses any input that has `word`.
fn refusing(word: &str) -> String {
    format!("if grep -q '{word}'; then echo 'not that' >&2; exit 2; fi")
}

fn printing(output: Value) -> String {
    format!("echo '{output}'")
}

fn deciding(decision: &str) -> String {
    let fields = json!({"permissionDecision": decision, "permissionDecisionReason": "my reason"});
    printing(json!({"hookSpecificOutput": fields}))
}

fn set_hooks(rig: &Rig, hooks: Value) {
    rig.write("~/.posse/settings.json", json!({"hooks": hooks}).to_string());
}

fn logged(rig: &Rig) -> Vec<Value> {
    rig.read("~/log").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The next of `calls`, or after the last all their results, as [`step`] gives them.
fn next_call(calls: &[(&str, Value)], seen: &Seen) -> Response {
    let results = seen.messages.iter().filter(|one| matches!(one, SeenMessage::Tool { .. }));
    match calls.get(seen.turn()) {
        Some((tool, arguments)) => Response::call(*tool, arguments.clone()),
        None => Response::text(results.map(SeenMessage::text).collect::<Vec<_>>().join("\x0c")),
    }
}

fn making(calls: Vec<(&'static str, Value)>) -> Rig {
    Rig::new(move |seen| next_call(&calls, seen))
}

fn bash(command: &str) -> (&'static str, Value) {
    ("bash", json!({"command": command}))
}

fn create(path: &str, content: &str) -> (&'static str, Value) {
    ("edit", json!({"path": path, "old_string": "", "new_string": content}))
}
