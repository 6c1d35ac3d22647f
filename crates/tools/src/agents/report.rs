//! What a model is told about its agents.

use std::fmt::Write;

use posse_core::{
    AgentInfo, AgentResult, Control, ControlError, InboxItem, Message, Report, Status, ToolError,
    ToolOutput, Waited, tags, text,
};

use super::caller::CallerKind;

/// This limit keeps a line of names readable however many agents there are.
const MAX_NAMED: usize = 20;
const MAX_LISTED: usize = 200;
const MAX_PAGE_ITEMS: usize = 100;
const MAX_PAGE_BYTES: usize = 30_000;
const MAX_ITEM_ANSWER_BYTES: usize = 2000;

/// The error for an operation that the runtime refused.
pub(super) fn refusal(error: ControlError) -> ToolError {
    let cause = error.to_string();
    ToolError::new(format!("Not done: {cause}{}", if cause.ends_with('?') { "" } else { "." }))
}

fn title(agent: &AgentInfo) -> String {
    format!("{} ({})", agent.id, tags::escape_body(&agent.name))
}

fn names(agents: &[AgentInfo]) -> String {
    let named = agents.iter().take(MAX_NAMED);
    let mut names: Vec<_> = named.map(|one| format!("{} {}", title(one), one.status)).collect();
    let more = agents.len().saturating_sub(MAX_NAMED);
    if more > 0 {
        names.push(format!("and {more} more"));
    }
    names.join(", ")
}

/// An output that says `text` and also delivers `results` from the caller's inbox.
pub(super) fn delivering(results: Vec<InboxItem>, text: String) -> ToolOutput {
    let mut output = ToolOutput::from(text);
    output.delivers = results;
    output
}

fn delivery_hint(caller: CallerKind) -> &'static str {
    match caller {
        CallerKind::Agent => "Its result will come to you.",
        CallerKind::Host => "Call wait for its result.",
    }
}

pub(super) fn started(agent: &AgentInfo, caller: CallerKind) -> String {
    let verb = if agent.status == Status::Queued { "Queued" } else { "Started" };
    format!("{verb} {}. {}", title(agent), delivery_hint(caller))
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
    // If not all agents fit, the unfinished ones are kept first, and then the newest.
    let mut listed: Vec<_> = agents.iter().rev().collect();
    listed.sort_by_key(|agent| !agent.status.is_open());
    listed.truncate(MAX_LISTED);
    listed.sort_by_key(|agent| agent.id);
    let mut lines: Vec<_> = listed.into_iter().map(summary).collect();
    let more = agents.len() - lines.len();
    if more > 0 {
        lines.push(format!("[{more} older agents are not shown.]"));
    }
    lines.join("\n")
}

fn summary(agent: &AgentInfo) -> String {
    let AgentInfo { agent_type, status, turns, usage, .. } = agent;
    let cost = text::cost(usage.cost_usd);
    let title = title(agent);
    let tokens = usage.tokens();
    let kind = if agent.phases.is_some() { "workflow" } else { "map" };
    let counts = agent.map.map(|counts| format!(", a {kind} with {counts}")).unwrap_or_default();
    format!("{title}: {agent_type}, {status}{counts}, {turns} turns, {tokens} tokens, {cost}")
}

/// An agent's status and answer. The first call delivers the answer in its tag. Later calls get it
/// as plain text.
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
            if let Some(changes) = &outcome.changes {
                let _ = write!(text, "\n[{}]", tags::escape_body(changes));
            }
        }
        _ => {
            let _ = write!(text, "\nIt has not finished. {}", delivery_hint(caller));
        }
    }
    delivering(report.results, text)
}

pub(super) fn conversation(report: Report, messages: &[Message], offset: usize) -> ToolOutput {
    let whole: String = messages.iter().map(|message| format!("{message}\n")).collect();
    delivering(report.results, format!("{}\n{}", summary(&report.agent), page(&whole, offset)))
}

/// A map's summary, and as many of its items from `offset` on as fit on a page.
pub(super) async fn map_items(
    control: &dyn Control,
    map: &AgentInfo,
    offset: usize,
) -> Result<String, ControlError> {
    let mut page = summary(map);
    let mut next = offset;
    for item in control.items(&map.id.to_string(), offset, MAX_PAGE_ITEMS).await? {
        let agent = item.id.map(|id| format!(" ({id})")).unwrap_or_default();
        let answer = item.error.as_deref().unwrap_or(&item.answer);
        let is_cut = answer.len() > MAX_ITEM_ANSWER_BYTES;
        let cut_note = if is_cut { " [cut: its agent's result has the rest]" } else { "" };
        let entry = format!(
            "\n{} {}{agent}: {}{cut_note}",
            item.status,
            text::one_line(&item.item, 200),
            text::head(answer.trim(), MAX_ITEM_ANSWER_BYTES)
        );
        if page.len() + entry.len() > MAX_PAGE_BYTES {
            break;
        }
        page += &tags::escape_body(entry.trim_end_matches([':', ' ']));
        next += 1;
    }
    let more = map.map.map_or(0, |counts| counts.total as usize).saturating_sub(next);
    if more > 0 {
        let _ = write!(page, "\n[{more} more items: ask again with offset {next}.]");
    }
    Ok(page)
}

/// The part of `whole` from the byte `offset` on that fits in one result.
fn page(whole: &str, offset: usize) -> String {
    if whole.is_empty() {
        return "[It is empty.]".to_owned();
    }
    if offset >= whole.len() {
        return format!("[Nothing is at offset {offset}: there are {} bytes.]", whole.len());
    }
    let start = whole.floor_char_boundary(offset);
    let shown = text::head(&whole[start..], AgentResult::MAX_BODY);
    let end = start + shown.len();
    let mut page = tags::escape_body(shown);
    let missing = whole.len() - end;
    if missing > 0 {
        let _ = write!(page, "\n[{missing} more bytes: ask again with offset {end}.]");
    }
    page
}
