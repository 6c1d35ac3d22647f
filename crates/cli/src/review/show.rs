//! `posse sessions show`: a session's results, or one agent's transcript.

use std::collections::HashMap;

use posse::{AgentId, Entry, MapProgress, Message, text};
use posse_core::{Record, Step};
use posse_report::{Group, Line, Review, Role, Row, RowKind, Transcripts, lines_of};
use serde_json::{Value, json};

use super::Stored;
use crate::arguments::Format;
use crate::output::{WORKERS_COLUMN, table};
use crate::setup::{CommandResult, Failure, Listed, list_table};

const RESULT_CHARS: usize = 160;
const SCRIPT_RESULT_BYTES: usize = 4000;

pub fn show(stored: &Stored, format: Format) -> CommandResult {
    let review = stored.review(Transcripts::LeftOut)?;
    let listed = Listed::of_review(stored.summary.clone(), &review);
    let items = || review.rows.iter().filter(|row| row.kind == RowKind::Item);
    if format == Format::Json {
        let mut shown = listed.to_json();
        shown["usage"] = json!(review.state.usage());
        shown["sub_agents"] = sub_agents_to_json(&review);
        shown["items"] = items().map(to_json).collect();
        if let Some(workflow) = &review.workflow {
            shown["workflow"] = workflow_to_json(workflow);
        }
        return Ok(shown.to_string());
    }
    let mut parts = vec![list_table(&[listed])];
    let is_agent =
        |row: &&Row| matches!(row.kind, RowKind::Agent | RowKind::Map | RowKind::Workflow);
    let agents: Vec<_> =
        review.rows.iter().filter(is_agent).filter(|row| row.id != review.map).collect();
    if !agents.is_empty() {
        parts.push(agents_table(&review, &agents));
    }
    let (calls, map_items): (Vec<_>, Vec<_>) = items().partition(|row| row.call.is_some());
    if !map_items.is_empty() {
        parts.push(items_table(map_items.into_iter()));
    }
    if review.workflows().any(|workflow| !workflow.phases.is_empty()) {
        parts.push(phases_table(&review));
    }
    if !calls.is_empty() {
        parts.push(calls_table(&calls));
    }
    parts.extend(review.workflow.as_ref().map(script_ending));
    let mut conversation = String::new();
    stored.store.visit_entries(&stored.summary, Some(AgentId::MAIN), |entry| {
        conversation += &brief_lines(&entry);
    })?;
    parts.push(conversation.trim_end().to_owned());
    parts.push(next_steps(&review));
    parts.retain(|part| !part.is_empty());
    Ok(text::printable(&parts.join("\n\n")))
}

fn cost(row: &Row) -> String {
    match row.usage.cost_usd {
        _ if row.id.is_none() => String::new(),
        Some(_) => text::cost_apart(row.usage.cost_usd, row.usage.unconfirmed_usd),
        None => text::counted(row.usage.tokens(), "token"),
    }
}

fn id_of(row: &Row) -> String {
    row.id.map(|id| id.to_string()).unwrap_or_default()
}

fn agents_table(review: &Review, agents: &[&Row]) -> String {
    let rows = agents.iter().map(|row| {
        let agent_type = row.id.map(|id| review.state.info_of(id).agent_type).unwrap_or_default();
        let cause = if row.group == Group::Passed { String::new() } else { row.summary.clone() };
        let turns = row.turns.to_string();
        let label = row.label.clone();
        [
            id_of(row),
            row.name.clone(),
            agent_type,
            label,
            turns,
            cost(row),
            row.describe_files(),
            row.describe_workers(),
            cause,
        ]
    });
    table(
        ["AGENT", "NAME", "TYPE", "STATUS", "TURNS", "COST", "CHANGES", WORKERS_COLUMN, "CAUSE"],
        rows,
    )
}

pub fn items_table<'a>(items: impl Iterator<Item = &'a Row>) -> String {
    let rows = items.map(|row| {
        let turns = if row.id.is_some() { row.turns.to_string() } else { String::new() };
        let summary = row.summary.clone();
        [
            id_of(row),
            row.label.clone(),
            row.name.clone(),
            turns,
            cost(row),
            row.describe_files(),
            row.describe_workers(),
            summary,
        ]
    });
    table(
        ["AGENT", "STATUS", "ITEM", "TURNS", "COST", "CHANGES", WORKERS_COLUMN, "CAUSE OR ANSWER"],
        rows,
    )
}

fn phases_table(review: &Review) -> String {
    let rows = review.workflows().flat_map(|workflow| {
        workflow.phases.iter().map(|phase| {
            let MapProgress { total, passed, failed, reused, .. } = phase.counts;
            let [total, passed, failed, reused] =
                [total, passed, failed, reused].map(|count| count.to_string());
            [workflow.name.clone(), phase.title.to_string(), total, passed, failed, reused]
        })
    });
    table(["WORKFLOW", "PHASE", "AGENTS", "PASSED", "FAILED", "REUSED"], rows)
}

fn calls_table(calls: &[&Row]) -> String {
    let rows = calls.iter().map(|row| {
        let turns = if row.id.is_some() { row.turns.to_string() } else { String::new() };
        [
            id_of(row),
            row.describe_status(),
            row.phase().to_owned(),
            row.name.clone(),
            turns,
            cost(row),
            row.describe_files(),
            row.describe_workers(),
            row.summary.clone(),
        ]
    });
    table(
        [
            "AGENT",
            "STATUS",
            "PHASE",
            "LABEL",
            "TURNS",
            "COST",
            "CHANGES",
            WORKERS_COLUMN,
            "CAUSE OR ANSWER",
        ],
        rows,
    )
}

/// The script's result, or why it has none. This is empty while the script runs.
fn script_ending(workflow: &Row) -> String {
    if let Some(error) = &workflow.error {
        return format!("The script has no result: {error}");
    }
    match text::head(&workflow.answer, SCRIPT_RESULT_BYTES) {
        "" => String::new(),
        start if start.len() < workflow.answer.len() => {
            format!("Result: {start}… (--json has all of it)")
        }
        whole => format!("Result: {whole}"),
    }
}

fn sub_agents_to_json(review: &Review) -> Value {
    let on_workers = review.rows.iter().filter(|row| !row.workers.is_empty());
    let workers_by_agent: HashMap<_, _> = on_workers.map(|row| (row.id, &row.workers)).collect();
    let agents = review.state.sub_agents().map(|agent| {
        let mut shown = json!(agent);
        if let Some(workers) = workers_by_agent.get(&Some(agent.id)) {
            shown["workers"] = json!(workers);
        }
        shown
    });
    agents.collect()
}

fn workflow_to_json(workflow: &Row) -> Value {
    json!({
        "name": workflow.name,
        "status": workflow.status,
        "phases": workflow.phases,
        "result": serde_json::from_str::<Value>(&workflow.answer).ok(),
        "error": workflow.error,
    })
}

fn next_steps(review: &Review) -> String {
    let overview = review.overview();
    let mut lines = vec![format!("{}.", overview.headline)];
    for need in overview.attention {
        lines.push(match need.command {
            Some(command) => format!("{} To go on: {command}", need.text),
            None => need.text,
        });
    }
    let id = &review.session.id;
    if overview.counts.total > 0 {
        lines.push(format!(
            "For one transcript: posse sessions show {id} NAME, and --diff for its patch."
        ));
    }
    lines.push(format!("For all of it on a page: posse report {id}"));
    lines.join("\n")
}

/// The main agent's conversation has each call and each result on one short line.
fn brief_lines(entry: &Entry) -> String {
    let brief = |line: &str| text::one_line(line, RESULT_CHARS) + "\n";
    let shown =
        |line: &str| if line.starts_with("[called] ") { brief(line) } else { format!("{line}\n") };
    match &entry.record {
        Record::Stepped(Step::Compacted { .. }) => "[compacted]\n".to_owned(),
        Record::Stepped(step) => match step.message() {
            Some(result @ Message::Tool(_)) => brief(&result.to_string()),
            Some(message) => message.to_string().lines().map(shown).collect(),
            None => String::new(),
        },
        Record::Ended(outcome) => match &outcome.error {
            Some(error) => format!("[{}] {error}\n", outcome.status),
            None => String::new(),
        },
        _ => String::new(),
    }
}

fn to_json(row: &Row) -> Value {
    let mut shown = json!({
        "id": row.id,
        "status": row.status,
        "answer": row.answer,
        "error": row.error,
        "changes": row.changes,
        "turns": row.turns,
        "duration_ms": row.duration_ms,
        "usage": row.usage,
        "files": row.files,
        "reverted": row.is_reverted,
    });
    match row.item_of {
        Some((map, index)) => {
            shown["item"] = json!(row.name);
            shown["index"] = json!(index);
            shown["map"] = json!(map);
        }
        None => shown["name"] = json!(row.name),
    }
    if !row.workers.is_empty() {
        shown["workers"] = json!(row.workers);
    }
    if let Some(call) = &row.call {
        shown["phase"] = json!(call.phase);
        shown["reused"] = json!(call.reused);
        shown["dropped"] = json!(call.dropped);
    }
    shown
}

/// Shows the agent or item `name`, with its whole transcript.
pub fn show_one(stored: &Stored, name: &str, format: Format) -> CommandResult {
    let review = stored.review(Transcripts::LeftOut)?;
    let row = review.find(name)?;
    let transcript = read_transcript(stored, row)?;
    if format == Format::Json {
        let mut shown = to_json(row);
        shown["checks"] = json!(row.checks);
        shown["transcript"] = json!(transcript);
        return Ok(shown.to_string());
    }
    let mut figures = vec![row.describe_status()];
    if !row.phase().is_empty() {
        figures.push(format!("phase {}", row.phase()));
    }
    if row.id.is_some() {
        figures.extend([
            text::counted(row.turns, "turn"),
            cost(row),
            text::duration(row.duration_ms),
        ]);
        figures.push(row.describe_files());
    }
    if !row.workers.is_empty() {
        figures.push(format!("on {}", row.describe_workers()));
    }
    figures.retain(|figure| !figure.is_empty());
    let mut parts = vec![format!("{}: {}", text::one_line(&row.name, 200), figures.join(", "))];
    parts.extend(transcript.iter().map(line_as_text));
    parts.extend(row.changes.clone());
    let commands = review.commands_for(row).into_iter();
    parts.push(commands.map(|(label, command)| format!("{label}: {command}\n")).collect());
    Ok(text::printable(&parts.join("\n\n")))
}

fn read_transcript(stored: &Stored, row: &Row) -> Result<Vec<Line>, Failure> {
    let mut lines = Vec::new();
    for &agent in &row.agents {
        if !lines.is_empty() {
            lines.push(Line::of_new_agent(agent));
        }
        let add = |entry: Entry| lines.extend(lines_of(&entry.record));
        stored.store.visit_entries(&stored.summary, Some(agent), add)?;
    }
    Ok(lines)
}

/// The text is indented, so that none of it can pass for the next line's heading.
fn line_as_text(line: &Line) -> String {
    let tool = text::one_line(line.tool.as_deref().unwrap_or_default(), 80);
    let heading = match line.role {
        Role::User => "told".to_owned(),
        Role::Assistant => "said".to_owned(),
        Role::Call => format!("called {tool}"),
        Role::Result if line.failed => format!("{tool} failed"),
        Role::Result => format!("{tool} gave"),
        Role::Note => "posse".to_owned(),
    };
    format!("[{heading}]\n  {}", line.text.trim_end().replace('\n', "\n  "))
}
