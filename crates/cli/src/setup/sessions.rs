//! `posse sessions`: what is in the store.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use posse::{AgentId, Entry, Message, State, text};
use posse_core::{Record, Step};
use posse_store::{Store, Summary};
use serde_json::{Value, json};

use super::{CommandResult, home};
use crate::arguments::{Sessions, SessionsAction};
use crate::output::{table, warn};

const RESULT_CHARS: usize = 160;

pub fn sessions(arguments: &Sessions) -> CommandResult {
    let home = home()?;
    let open = || Store::open_with_listener(&home.sessions_dir(), Arc::new(warn));
    let here = arguments.workspace.canonicalize().unwrap_or_else(|_| arguments.workspace.clone());
    Ok(match &arguments.action {
        None if arguments.json => {
            format!("{}\n", Value::from_iter(open()?.list()?.iter().map(to_json)))
        }
        None => list(&open()?.list()?),
        Some(SessionsAction::Show { id }) => {
            let store = open()?;
            let session = store.find(id, &here)?;
            let entries = store.entries(&session)?;
            let state = State::replay(&entries)
                .map_err(|error| format!("the session is damaged: {error}"))?;
            if arguments.json {
                show_as_json(&session, &state)
            } else {
                show_as_text(&session, &state, &entries)
            }
        }
        Some(SessionsAction::Export { id }) => {
            let store = open()?;
            let entries = store.entries(&store.find(id, &here)?)?;
            entries.iter().map(|entry| format!("{}\n", json!(entry))).collect()
        }
        Some(SessionsAction::Delete { id }) => {
            let deleted = Store::delete(
                &home.sessions_dir(),
                id,
                &here,
                |id| home.artifacts_dir(id),
                Arc::new(warn),
            )?;
            format!("Deleted {deleted}.\n")
        }
    })
}

fn time(time_ms: u64) -> String {
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(time_ms)).to_string()
}

fn to_json(session: &Summary) -> Value {
    json!({
        "id": session.id,
        "workspace": session.workspace.to_string_lossy(),
        "created": time(session.created_ms),
        "used": time(session.used_ms),
        "task": session.task,
        "status": session.status,
        "agents": session.agents,
        "cost_usd": session.cost_usd,
        "unconfirmed_usd": session.unconfirmed_usd,
    })
}

fn list(sessions: &[Summary]) -> String {
    if sessions.is_empty() {
        return "There are no sessions yet.\n".to_owned();
    }
    let rows = sessions.iter().map(|session| {
        [
            session.id.clone(),
            time(session.used_ms),
            session.status.clone().unwrap_or_default(),
            session.agents.to_string(),
            text::cost_apart(session.cost_usd, session.unconfirmed_usd),
            session.workspace.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            text::one_line(&session.task, 50),
        ]
    });
    table(["ID", "USED", "STATUS", "AGENTS", "COST", "FOLDER", "TASK"], rows)
}

fn show_as_json(session: &Summary, state: &State) -> String {
    let mut shown = to_json(session);
    shown["usage"] = json!(state.usage());
    shown["sub_agents"] = json!(Vec::from_iter(state.sub_agents()));
    format!("{shown}\n")
}

fn show_as_text(session: &Summary, state: &State, entries: &[Entry]) -> String {
    let mut parts = vec![list(std::slice::from_ref(session))];
    let agents = state.sub_agents().map(|agent| {
        [
            agent.id.to_string(),
            agent.name,
            agent.agent_type,
            agent.status.to_string(),
            agent.turns.to_string(),
            text::cost_apart(agent.usage.cost_usd, agent.usage.unconfirmed_usd),
        ]
    });
    if session.agents > 0 {
        parts.push(table(["AGENT", "NAME", "TYPE", "STATUS", "TURNS", "COST"], agents));
    }
    parts.push(
        entries.iter().filter(|entry| entry.agent == AgentId::MAIN).flat_map(lines).collect(),
    );
    text::printable(&parts.join("\n\n"))
}

/// Returns the lines of a message. Each call and each result is cut to one short line.
fn message_lines(message: &Message) -> Vec<String> {
    let whole = message.to_string();
    let brief = |text: &str| text::one_line(text, RESULT_CHARS) + "\n";
    if matches!(message, Message::Tool(_)) {
        return vec![brief(&whole)];
    }
    let shown =
        |line: &str| if line.starts_with("[called] ") { brief(line) } else { format!("{line}\n") };
    whole.lines().map(shown).collect()
}

fn lines(entry: &Entry) -> Vec<String> {
    match &entry.record {
        Record::Stepped(Step::Compacted { .. }) => vec!["[compacted]\n".to_owned()],
        Record::Stepped(step) => step.message().iter().flat_map(message_lines).collect(),
        Record::Ended(outcome) => Vec::from_iter(
            outcome.error.as_ref().map(|error| format!("[{}] {error}\n", outcome.status)),
        ),
        _ => Vec::new(),
    }
}
