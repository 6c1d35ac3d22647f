//! What a model is told about its agents.

use std::fmt::Write;

use posse_core::{
    AgentInfo, AgentResult, InboxItem, Message, Report, Status, ToolOutput, Waited, tags, text,
};

use super::operations::CallerKind;

/// A line of names stays readable however many agents there are.
const MOST_NAMED: usize = 20;
const MOST_LISTED: usize = 200;

fn title(agent: &AgentInfo) -> String {
    format!("{} ({})", agent.id, tags::escape_body(&agent.name))
}

fn names(agents: &[AgentInfo]) -> String {
    let named = agents.iter().take(MOST_NAMED);
    let mut names: Vec<_> = named.map(|one| format!("{} {}", title(one), one.status)).collect();
    if let more @ 1.. = agents.len().saturating_sub(MOST_NAMED) {
        names.push(format!("and {more} more"));
    }
    names.join(", ")
}

pub(super) fn delivering(results: Vec<InboxItem>, text: String) -> ToolOutput {
    let mut output = ToolOutput::from(text);
    output.delivers = results;
    output
}

fn promise(caller: CallerKind) -> &'static str {
    match caller {
        CallerKind::Agent => "Its result will come to you.",
        CallerKind::Host => "Call wait for its result.",
    }
}

pub(super) fn started(agent: &AgentInfo, caller: CallerKind) -> String {
    let verb = if agent.status == Status::Queued { "Queued" } else { "Started" };
    format!("{verb} {}. {}", title(agent), promise(caller))
}

pub(super) fn steered(agent: &AgentInfo) -> String {
    format!("{} will read it in its next turn.", title(agent))
}

pub(super) fn waited(waited: Waited) -> ToolOutput {
    let text = match (&waited.results[..], &waited.working[..], &waited.ended[..]) {
        ([], [], []) => "No agent is working, and you have had every result.".to_owned(),
        ([], [], ended) => format!("Ended, and you have had the result: {}.", names(ended)),
        ([], working, _) => format!("No new result yet. Still working: {}.", names(working)),
        (_, [], _) => String::new(),
        (_, working, _) => format!("Still working: {}.", names(working)),
    };
    delivering(waited.results, text)
}

pub(super) fn closed(closed: Waited) -> ToolOutput {
    let text = match &closed.ended[..] {
        [] => "Stopped; it now has the task that you sent.".to_owned(),
        ended => format!("Closed: {}.", names(ended)),
    };
    delivering(closed.results, text)
}

pub(super) fn list(agents: &[AgentInfo]) -> String {
    if agents.is_empty() {
        return "You have started no agent.".to_owned();
    }
    // Where not all fit, the unfinished ones and then the newest are the ones that matter.
    let mut listed: Vec<_> = agents.iter().rev().collect();
    listed.sort_by_key(|agent| !agent.status.is_open());
    listed.truncate(MOST_LISTED);
    listed.sort_by_key(|agent| agent.id);
    let mut lines: Vec<_> = listed.into_iter().map(summary).collect();
    if let more @ 1.. = agents.len() - lines.len() {
        lines.push(format!("[{more} older agents are not shown.]"));
    }
    lines.join("\n")
}

pub(super) fn summary(agent: &AgentInfo) -> String {
    let AgentInfo { agent_type, status, turns, usage, .. } = agent;
    let cost = text::cost(usage.cost_usd);
    let (title, tokens) = (title(agent), usage.tokens());
    let counts = agent.map.map(|counts| format!(", a map with {counts}")).unwrap_or_default();
    format!("{title}: {agent_type}, {status}{counts}, {turns} turns, {tokens} tokens, {cost}")
}

/// The first time, the answer is delivered in its tag. Any later look at it is plain text.
pub(super) fn answer(report: Report, caller: CallerKind, offset: usize) -> ToolOutput {
    if !report.results.is_empty() && offset == 0 {
        let still_open = report.agent.status.is_open().then(|| summary(&report.agent));
        return delivering(report.results, still_open.unwrap_or_default());
    }
    let mut text = summary(&report.agent);
    match &report.outcome {
        Some(outcome) if offset > 0 || !report.agent.status.is_open() => {
            if let Some(error) = &outcome.error {
                let _ = write!(text, "\n[No answer: {}]", tags::escape_body(error));
            }
            let _ = write!(text, "\n{}", page(&outcome.result, offset));
            text.extend(
                outcome
                    .changes
                    .as_ref()
                    .map(|changes| format!("\n[{}]", tags::escape_body(changes))),
            );
        }
        _ => text.extend(["\nIt has not finished. ", promise(caller)]),
    }
    delivering(report.results, text)
}

pub(super) fn conversation(report: Report, messages: &[Message], offset: usize) -> ToolOutput {
    let whole: String = messages.iter().map(|message| format!("{message}\n")).collect();
    delivering(report.results, format!("{}\n{}", summary(&report.agent), page(&whole, offset)))
}

fn page(whole: &str, offset: usize) -> String {
    if whole.is_empty() {
        return "[It is empty.]".to_owned();
    }
    if offset >= whole.len() {
        return format!("[Nothing is at offset {offset}: there are {} bytes.]", whole.len());
    }
    let start = whole.floor_char_boundary(offset);
    let shown = text::head(&whole[start..], AgentResult::MAX_BODY);
    let (end, mut page) = (start + shown.len(), tags::escape_body(shown));
    if let missing @ 1.. = whole.len() - end {
        let _ = write!(page, "\n[{missing} more bytes: ask again with offset {end}.]");
    }
    page
}
