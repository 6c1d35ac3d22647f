//! The data that the page's script reads. `page/report.d.ts` says what each field means.

use std::sync::Arc;

use posse_core::stored::{CheckRun, FileChange};
use posse_core::workflow::PhaseProgress;
use posse_core::{AgentId, Usage, changes, text};
use serde::Serialize;
use serde_json::{Value, json};

use crate::causes::Cause;
use crate::overview::{Attention, Counts, Overview, Verdict};
use crate::reader::Transcripts;
use crate::review::Review;
use crate::row::{Call, Group, Row, RowKind};
use crate::timeline::Span;
use crate::transcript::{Line, cut_middle};

const MAX_SPENDING_POINTS: usize = 500;
const MAX_NAME_BYTES: usize = 500;
const MAX_TASK_BYTES: usize = 20_000;
const MAX_RESULT_BYTES: usize = 256 << 10;

#[derive(Serialize)]
pub(super) struct Report<'a> {
    version: &'static str,
    session: &'a str,
    workspace: String,
    model: Option<&'a str>,
    task: &'a str,
    began_ms: u64,
    written_ms: u64,
    duration_ms: u64,
    state: Verdict,
    headline: &'a str,
    answer: Option<&'a str>,
    script: Option<Value>,
    phases: Vec<WorkflowPhase<'a>>,
    counts: Counts,
    usage: Usage,
    budget: Value,
    changes: Option<Value>,
    attention: &'a [Attention],
    causes: &'a [Cause],
    spending: Vec<(u64, Option<f64>, u64)>,
    notices: &'a [String],
    rows: Vec<TableRow<'a>>,
}

#[derive(Serialize)]
struct WorkflowPhase<'a> {
    map: Option<&'a str>,
    #[serde(flatten)]
    progress: &'a PhaseProgress,
}

#[derive(Serialize)]
struct TableRow<'a> {
    id: Option<AgentId>,
    name: &'a str,
    kind: RowKind,
    map: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    call: Option<&'a Call>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    workers: &'a [Arc<str>],
    status: &'a str,
    group: Group,
    summary: &'a str,
    turns: u32,
    tries: usize,
    cost_usd: Option<f64>,
    tokens: u64,
    duration_ms: u64,
    files: Option<&'a [FileChange]>,
    spans: &'a [Span],
}

#[derive(Serialize)]
pub(super) struct Detail<'a> {
    answer: &'a str,
    error: Option<&'a str>,
    changes: Option<&'a str>,
    patch: String,
    is_patch_cut: bool,
    checks: &'a [Arc<CheckRun>],
    transcript: Option<&'a [Line]>,
    commands: Vec<Command>,
}

#[derive(Serialize)]
struct Command {
    label: &'static str,
    command: String,
}

pub(super) fn report<'a>(
    review: &'a Review,
    overview: &'a Overview,
    notices: &'a [String],
) -> Report<'a> {
    let budget = review.state.budget();
    // Counting from the end keeps the last point, which is the total.
    let step = review.spending.len().div_ceil(MAX_SPENDING_POINTS).max(1);
    let spending = review.spending.iter().rev().step_by(step).rev();
    let answer = review.main_row().map(|main| main.error.as_deref().unwrap_or(&main.answer));
    Report {
        version: env!("CARGO_PKG_VERSION"),
        session: &review.session.id,
        // The page may be passed on, and the rest of the path often names its user.
        workspace: review.session.workspace.file_name().unwrap_or_default().display().to_string(),
        model: review.state.setup()["model"].as_str(),
        task: text::head(&review.task, MAX_TASK_BYTES),
        began_ms: review.session.began_ms,
        written_ms: review.session.now_ms,
        duration_ms: review.duration_ms,
        state: overview.verdict,
        headline: &overview.headline,
        answer: answer.filter(|answer| !answer.is_empty()),
        script: review.workflow.as_ref().map(script_ending),
        phases: review.workflows().flat_map(|workflow| phases_of(review, workflow)).collect(),
        counts: overview.counts,
        usage: review.state.usage(),
        budget: json!({"usd": budget.usd, "tokens": budget.tokens}),
        changes: overview
            .files
            .as_deref()
            .map(|files| totals(files, overview.may_have_more_changes)),
        attention: &overview.attention,
        causes: &overview.causes,
        spending: spending.map(|point| (point.time_ms, point.usd, point.tokens)).collect(),
        notices,
        rows: review.rows.iter().map(|row| table_row(review, row)).collect(),
    }
}

fn script_ending(workflow: &Row) -> Value {
    let mut result = match serde_json::from_str(&workflow.answer) {
        Ok(Value::String(text)) => text,
        Ok(value) => format!("{value:#}"),
        Err(_) => workflow.answer.clone(),
    };
    cut_middle(&mut result, MAX_RESULT_BYTES);
    let error = workflow.error.as_ref().filter(|_| workflow.is_failed_script());
    json!({"result": result, "error": error})
}

fn phases_of<'a>(review: &Review, workflow: &'a Row) -> Vec<WorkflowPhase<'a>> {
    let map = (workflow.id != review.map).then_some(workflow.name.as_str());
    workflow.phases.iter().map(|progress| WorkflowPhase { map, progress }).collect()
}

fn totals(files: &[FileChange], may_be_more: bool) -> Value {
    let added: u64 = files.iter().filter_map(|file| file.added).sum();
    let removed: u64 = files.iter().filter_map(|file| file.removed).sum();
    json!({"files": files.len(), "added": added, "removed": removed, "may_be_more": may_be_more})
}

fn table_row<'a>(review: &Review, row: &'a Row) -> TableRow<'a> {
    let other_map = row.item_of.map(|(map, _)| map).filter(|&map| Some(map) != review.map);
    TableRow {
        id: row.id,
        name: text::head(&row.name, MAX_NAME_BYTES),
        kind: row.kind,
        map: other_map.map(|map| review.state.info_of(map).name),
        call: row.call.as_ref(),
        workers: &row.workers,
        status: &row.label,
        group: row.group,
        summary: &row.summary,
        turns: row.turns,
        tries: row.agents.len(),
        cost_usd: row.usage.cost_usd,
        tokens: row.usage.tokens(),
        duration_ms: row.duration_ms,
        files: row.files.as_deref(),
        spans: &row.spans,
    }
}

pub(super) fn detail<'a>(review: &Review, row: &'a Row) -> Detail<'a> {
    let commands = review.commands_for(row).into_iter();
    Detail {
        answer: &row.answer,
        error: row.error.as_deref(),
        changes: row.changes.as_deref(),
        patch: changes::text_of(&row.patches),
        is_patch_cut: row.patches.iter().any(|patch| !patch.is_whole),
        checks: &row.checks,
        transcript: (review.transcripts == Transcripts::Kept).then_some(&row.transcript),
        commands: commands.map(|(label, command)| Command { label, command }).collect(),
    }
}
