//! A short summary for a pull request or a CI job.

use std::collections::{BTreeMap, BTreeSet};

use posse_core::{MapProgress, changes, text};

use crate::review::Review;
use crate::row::{Group, Row};

const MAX_FAILURES: usize = 20;
const MAX_WORKERS: usize = 20;
const MAX_AGENTS_OF_WORKER: usize = 5;
const MAX_TASK_CHARS: usize = 300;
const MAX_NAME_CHARS: usize = 80;
const MAX_ANSWER_CHARS: usize = 1000;

/// Text from a session is always in a code span, so it can make no link, image, tag or mention.
pub fn markdown(review: &Review) -> String {
    let overview = review.overview();
    let usage = review.state.usage();
    let mut figures = vec![text::cost_apart(usage.cost_usd, usage.unconfirmed_usd)];
    if let Some(budget) = review.state.budget().usd {
        figures[0] += &format!(" of {}", text::cost(Some(budget)));
    }
    figures.push(text::counted(usage.tokens(), "token"));
    figures.push(text::duration(review.duration_ms));
    let or_more = if overview.may_have_more_changes { " or more" } else { "" };
    figures.extend(overview.files.as_deref().map(|files| changes::describe(files) + or_more));

    let mut blocks = vec![
        format!("### posse: {}", overview.headline),
        code(&review.task, MAX_TASK_CHARS),
        // Two dollar signs in one line would be read as a formula.
        figures.join(" · ").replace('$', "\\$"),
    ];
    let script_error = review.workflow.as_ref().and_then(|workflow| workflow.error.as_ref());
    let answer = script_error.or(review.answering_row().map(|row| &row.answer));
    if let Some(answer) = answer.filter(|answer| !answer.trim().is_empty()) {
        blocks.push(format!("> {}", code(answer, MAX_ANSWER_CHARS)));
    }
    blocks.extend(review.workflows().filter(|row| !row.phases.is_empty()).map(phases_table));
    blocks.push(workers_table(review));
    let needs = overview.attention.iter().map(|need| match &need.command {
        Some(command) => format!("- {} {}", need.text, code(command, usize::MAX)),
        None => format!("- {}", need.text),
    });
    blocks.push(needs.collect::<Vec<_>>().join("\n"));

    let failures: Vec<_> = review.rows.iter().filter(|row| row.group == Group::Failed).collect();
    if !failures.is_empty() {
        let mut table = "| Failed | Status | Cause |\n|---|---|---|".to_owned();
        for row in failures.iter().take(MAX_FAILURES) {
            let mut name = cell(&row.name, MAX_NAME_CHARS);
            if !row.phase().is_empty() {
                name += &format!(" in {}", cell(row.phase(), MAX_NAME_CHARS));
            }
            if !row.workers.is_empty() {
                name += &format!(" on {}", cell(&row.describe_workers(), MAX_NAME_CHARS));
            }
            table += &format!(
                "\n| {name} | {} | {} |",
                row.describe_status(),
                cell(&row.summary, usize::MAX)
            );
        }
        blocks.push(table);
    }
    if let more @ 1.. = failures.len().saturating_sub(MAX_FAILURES) {
        blocks.push(format!("{more} more failed."));
    }
    if review.suggests_commands {
        blocks.push(format!("All of it: `posse report {}`", review.session.id));
    }
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n") + "\n"
}

fn phases_table(workflow: &Row) -> String {
    let name = cell(&workflow.name, MAX_NAME_CHARS);
    let mut table =
        format!("| Phase of {name} | Agents | Passed | Failed | Reused |\n|---|---|---|---|---|");
    for phase in &workflow.phases {
        let title = cell(&phase.title, MAX_NAME_CHARS);
        let MapProgress { total, passed, failed, reused, .. } = phase.counts;
        table += &format!("\n| {title} | {total} | {passed} | {failed} | {reused} |");
    }
    table
}

/// This is empty if nothing ran on a worker.
fn workers_table(review: &Review) -> String {
    let mut rows_by_worker = BTreeMap::<_, Vec<_>>::new();
    for row in &review.rows {
        for worker in BTreeSet::from_iter(&row.workers) {
            rows_by_worker.entry(worker).or_default().push(row);
        }
    }
    if rows_by_worker.is_empty() {
        return String::new();
    }
    let mut table = "| Worker | Ran |\n|---|---|".to_owned();
    for (worker, rows) in rows_by_worker.iter().take(MAX_WORKERS) {
        let named = rows.iter().take(MAX_AGENTS_OF_WORKER);
        let mut names: Vec<_> = named.map(|row| cell(&row.name, MAX_NAME_CHARS)).collect();
        if let more @ 1.. = rows.len().saturating_sub(MAX_AGENTS_OF_WORKER) {
            names.push(format!("and {more} more"));
        }
        table += &format!("\n| {} | {} |", cell(worker, MAX_NAME_CHARS), names.join(", "));
    }
    if let more @ 1.. = rows_by_worker.len().saturating_sub(MAX_WORKERS) {
        table += &format!("\n| and {more} more | |");
    }
    table
}

/// In a table, a bar ends its cell even inside a code span.
fn cell(said: &str, max_chars: usize) -> String {
    code(&said.replace('|', "¦"), max_chars)
}

fn code(said: &str, max_chars: usize) -> String {
    let line = text::one_line(said, max_chars);
    if line.is_empty() {
        return line;
    }
    let longest_ticks = line.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_ticks + 1);
    let padding = if longest_ticks > 0 { " " } else { "" };
    format!("{fence}{padding}{line}{padding}{fence}")
}
