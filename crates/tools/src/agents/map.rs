//! The `agents` tool on a map: starting one, paging its items, and merging their work.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::PathBuf;
use std::sync::Arc;

use posse_core::{
    Action, AgentInfo, CallContext, Control, ControlError, Described, MapSpec, Permit, Prepared,
    ToolError, WorkspaceError, Workspaces, tags, text,
};

use super::operations::{CallerKind, refusal};
use super::report;

const PAGE_ITEMS: usize = 100;
const PAGE_BYTES: usize = 30_000;
const ANSWER_BYTES: usize = 2000;
const MAX_DIFF_BYTES: usize = 200_000;
const MOST_NAMED: usize = 30;

pub(super) fn start(
    described: Described,
    mut map: MapSpec,
    waits: bool,
    caller: CallerKind,
    context: &CallContext,
) -> Result<Prepared, ToolError> {
    map.validate().map_err(refusal)?;
    if described.spec.worktree.is_some() {
        map.make_relative(&context.workspace);
    }
    let (control, cancel) = (control_of(context)?, context.cancel.clone());
    // A variable is what no rule can take for a harmless word.
    let action = map.check.as_ref().map_or(Action::Internal, |check| Action::Command {
        line: check.as_judged("\"$item\""),
        workdir: context.workspace.to_path_buf(),
        escalate: false,
    });
    Ok(Prepared::new(action, move |permit| {
        let started = control.map(described.spec, map, permit);
        async move {
            let started = started.await.map_err(refusal)?;
            let lane =
                if waits { posse_core::Lane::Foreground } else { posse_core::Lane::Background };
            let followed = cancel
                .run_until_cancelled(super::operations::follow(&*control, caller, &started, lane))
                .await;
            let mut output = followed
                .ok_or_else(|| ToolError::new("Interrupted. The map goes on."))?
                .map_err(refusal)?;
            output.text =
                format!("{} {}", output.text, described.notes.join(" ")).trim().to_owned();
            Ok(output)
        }
    }))
}

pub(super) fn control_of(context: &CallContext) -> Result<Arc<dyn Control>, ToolError> {
    context.control.clone().ok_or_else(|| ToolError::new("Agents cannot be started here."))
}

/// The items from `offset` on, as many as fit.
pub(super) async fn page(
    control: &dyn Control,
    map: &AgentInfo,
    offset: usize,
) -> Result<String, ControlError> {
    let (mut page, mut next) = (report::summary(map), offset);
    for item in control.items(&map.id.to_string(), offset, PAGE_ITEMS).await? {
        let agent = item.id.map(|id| format!(" ({id})")).unwrap_or_default();
        let said = item.error.as_deref().unwrap_or(&item.answer);
        let cut =
            if said.len() > ANSWER_BYTES { " [cut: its agent's result has the rest]" } else { "" };
        let entry = format!(
            "\n{} {}{agent}: {}{cut}",
            item.status,
            text::one_line(&item.item, 200),
            text::head(said.trim(), ANSWER_BYTES)
        );
        if page.len() + entry.len() > PAGE_BYTES {
            break;
        }
        page += &tags::escape_body(entry.trim_end_matches([':', ' ']));
        next += 1;
    }
    if let more @ 1.. = map.map.map_or(0, |counts| counts.total as usize).saturating_sub(next) {
        let _ = write!(page, "\n[{more} more items: ask again with offset {next}.]");
    }
    Ok(page)
}

/// Plans to merge the work of every item that passed. The gate judges all of it at once.
pub(super) async fn plan_merge(
    workspaces: Arc<dyn Workspaces>,
    control: &dyn Control,
    map: &AgentInfo,
) -> Result<Prepared, ToolError> {
    map.worktree_to_merge().map_err(refusal)?;
    let (mut copies, mut all_paths, mut all_diffs) = (Vec::new(), BTreeSet::new(), String::new());
    for item in control.items(&map.id.to_string(), 0, usize::MAX).await.map_err(refusal)? {
        let Some(id) = item.id.filter(|_| item.status.passed()) else { continue };
        let agent = control.info(&id.to_string()).await.map_err(refusal)?;
        let name = agent.worktree.unwrap_or_default();
        if let Ok(Action::Merge { paths, diff }) =
            workspaces.plan_merge(&name).await.as_ref().map(Prepared::action)
        {
            all_paths.extend(paths.iter().cloned());
            all_diffs += diff;
            if all_diffs.len() > MAX_DIFF_BYTES {
                all_diffs =
                    format!("{}\n[The rest is not shown.]", text::head(&all_diffs, MAX_DIFF_BYTES));
            }
        }
        copies.push((item.item, name));
    }
    let action = Action::Merge { paths: all_paths.iter().cloned().collect(), diff: all_diffs };
    Ok(Prepared::new(action, |permit| async move {
        let faults = merge_all(&*workspaces, &copies, &all_paths, &permit).await;
        let (merged, named) =
            (copies.len() - faults.len(), faults[..faults.len().min(MOST_NAMED)].concat());
        Ok(tags::escape_body(&format!(
            "Of {} items that passed, {merged} are merged.{named}",
            copies.len()
        ))
        .into())
    }))
}

/// Merges the `copies` of some items, and says what became of each that failed.
async fn merge_all(
    workspaces: &dyn Workspaces,
    copies: &[(Arc<str>, String)],
    approved: &BTreeSet<PathBuf>,
    permit: &Permit,
) -> Vec<String> {
    let mut waiting: Vec<_> = copies.iter().collect();
    // An item may build on one that comes later in the list and passed earlier.
    loop {
        let mut failed = Vec::new();
        let mut faults = Vec::new();
        for &copy @ (item, name) in &waiting {
            if let Err(cause) = merge_one(workspaces, name, approved, permit).await {
                let (item, cause) =
                    (text::one_line(item, 200), cause.lines().next().unwrap_or_default());
                let cause = cause.trim_end_matches('.');
                faults.push(format!("\n{item}: {cause}. Its work is on the branch posse/{name}."));
                failed.push(copy);
            }
        }
        if failed.is_empty() || failed.len() == waiting.len() {
            return faults;
        }
        waiting = failed;
    }
}

/// Each merge changes what the next begins from, so each is planned again.
async fn merge_one(
    workspaces: &dyn Workspaces,
    name: &str,
    approved: &BTreeSet<PathBuf>,
    permit: &Permit,
) -> Result<(), String> {
    let plan =
        workspaces.plan_merge(name).await.map_err(|error: WorkspaceError| error.to_string())?;
    if matches!(plan.action(), Action::Merge { paths, .. } if !paths.iter().all(|path| approved.contains(path)))
    {
        return Err("it now changes other files than were approved".to_owned());
    }
    plan.run(permit.for_one_part()).await.map(drop).map_err(|error| error.to_string())
}
