//! The `agents` tool on a map: starting one, and merging the work of its items.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use posse_core::{
    Action, AgentId, AgentInfo, CallContext, Control, Described, Lane, MapSpec, Permit, Prepared,
    ToolError, ToolOutput, WorkspaceError, Workspaces, tags, text,
};

use super::caller::{CallerKind, control_of};
use super::operations::report_or_wait;
use super::report::refusal;

const MAX_DIFF_BYTES: usize = 200_000;
const MAX_FAILURES_NAMED: usize = 30;

pub(super) fn start(
    described: Described,
    mut map: MapSpec,
    lane: Lane,
    caller: CallerKind,
    context: &CallContext,
) -> Result<Prepared, ToolError> {
    map.validate().map_err(refusal)?;
    if described.spec.worktree.is_some() {
        map.make_relative(&context.workspace);
    }
    let control = control_of(context)?;
    let cancel = context.cancel.clone();
    // The gate sees the item as a shell variable, so that no rule can mistake it for a harmless
    // word.
    let action = map.check.as_ref().map_or(Action::Internal, |check| Action::Command {
        line: check.as_judged("\"$item\""),
        workdir: context.workspace.to_path_buf(),
        escalate: false,
    });
    Ok(Prepared::new(action, move |permit| {
        let started = control.map(described.spec, map, permit);
        async move {
            let started = started.await.map_err(refusal)?;
            let reporting = report_or_wait(&*control, caller, &started, lane);
            let mut output = cancel
                .run_until_cancelled(reporting)
                .await
                .ok_or_else(|| ToolError::new("Interrupted. The map goes on."))?
                .map_err(refusal)?;
            output.text =
                format!("{} {}", output.text, described.notes.join(" ")).trim().to_owned();
            Ok(output)
        }
    }))
}

/// Plans to merge the work of every item that passed. The gate judges all of it at once.
pub(super) async fn plan_merge(
    workspaces: Arc<dyn Workspaces>,
    control: &dyn Control,
    map: &AgentInfo,
) -> Result<Prepared, ToolError> {
    map.worktree_to_merge().map_err(refusal)?;
    let mut worktrees = Vec::new();
    let mut all_paths = BTreeSet::new();
    let mut all_diffs = String::new();
    for item in control.items(&map.id.to_string(), 0, usize::MAX).await.map_err(refusal)? {
        let Some(id) = item.id.filter(|_| item.status.passed()) else { continue };
        let agent = control.info(&id.to_string()).await.map_err(refusal)?;
        // Not every agent of a workflow is isolated.
        let Some(name) = agent.worktree else { continue };
        if let Ok(Action::Merge { paths, diff }) =
            workspaces.plan_merge(&name).await.as_ref().map(Prepared::action)
        {
            all_paths.extend(paths.iter().cloned());
            all_diffs += diff;
            all_diffs.push('\n');
            if all_diffs.len() > MAX_DIFF_BYTES {
                all_diffs =
                    format!("{}\n[The rest is not shown.]", text::head(&all_diffs, MAX_DIFF_BYTES));
            }
        }
        worktrees.push((item.item, id, name));
    }
    let action = Action::Merge { paths: all_paths.iter().cloned().collect(), diff: all_diffs };
    Ok(Prepared::new(action, |permit| async move {
        let (merged, failures) = merge_all(&*workspaces, &worktrees, &all_paths, &permit).await;
        let named = failures[..failures.len().min(MAX_FAILURES_NAMED)].concat();
        let said = format!(
            "Of {} items that passed, {} are merged.{named}",
            worktrees.len(),
            merged.len()
        );
        let mut output = ToolOutput::from(tags::escape_body(&said));
        output.merged = merged;
        Ok(output)
    }))
}

/// Merges the `worktrees`, each of which comes with its item and its agent. Returns the agents whose
/// work is merged, and a line for each item that failed.
async fn merge_all(
    workspaces: &dyn Workspaces,
    worktrees: &[(Arc<str>, AgentId, String)],
    approved: &BTreeSet<PathBuf>,
    permit: &Permit,
) -> (Vec<AgentId>, Vec<String>) {
    let mut merged = Vec::new();
    let mut waiting: Vec<_> = worktrees.iter().collect();
    // An item may build on one that passed earlier but comes later in the list. So the failed
    // merges are tried again for as long as a round makes progress.
    loop {
        let mut failed = Vec::new();
        let mut failures = Vec::new();
        for &worktree @ (item, agent, name) in &waiting {
            if let Err(cause) = merge_one(workspaces, name, approved, permit).await {
                let item = text::one_line(item, 200);
                let cause = cause.lines().next().unwrap_or_default().trim_end_matches('.');
                failures
                    .push(format!("\n{item}: {cause}. Its work is on the branch posse/{name}."));
                failed.push(worktree);
            } else {
                merged.push(*agent);
            }
        }
        if failed.is_empty() || failed.len() == waiting.len() {
            return (merged, failures);
        }
        waiting = failed;
    }
}

/// Plans one merge again and runs it. The earlier plan is out of date, because each merge changes
/// the files that the next one starts from.
async fn merge_one(
    workspaces: &dyn Workspaces,
    name: &str,
    approved: &BTreeSet<PathBuf>,
    permit: &Permit,
) -> Result<(), String> {
    let plan =
        workspaces.plan_merge(name).await.map_err(|error: WorkspaceError| error.to_string())?;
    if let Action::Merge { paths, .. } = plan.action()
        && !paths.iter().all(|path| approved.contains(path))
    {
        return Err("it now changes other files than were approved".to_owned());
    }
    plan.run(permit.for_one_part()).await.map(drop).map_err(|error| error.to_string())
}
