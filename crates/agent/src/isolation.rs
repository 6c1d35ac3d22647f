//! A task in a worktree that has the agent's own name, as a sub-agent's has.
//!
//! The items of a map come here only if they have no merge queue: when a host's map merges nothing,
//! or when the host has its own workspaces.

use std::sync::Arc;

use posse_core::{
    Action, AgentId, Assignment, CancellationToken, Ending, Link, Permit, Status, Step, ToolCall,
    WorkspaceError,
};

use crate::notes::note_work;
use crate::queued_item::answered;
use crate::review::not_merged;
use crate::{Authority, Dispatcher, Kit, TurnLoop, turn};

/// How often a merge is planned afresh because the user's files changed under it.
const MAX_PLANS: usize = 3;

impl TurnLoop {
    /// Whether the branch of the worktree `name` has work that is not merged.
    pub async fn has_unmerged_work(&self, name: &str) -> bool {
        let Some(git) = &self.parts.worktrees else { return false };
        git.has_unmerged_work(name).await.unwrap_or(false)
    }

    /// Runs the task in the worktree `name`, saves its changes, and merges them if its map asks for
    /// that.
    pub(crate) async fn work_isolated(
        &self,
        name: String,
        assignment: Assignment,
        link: Arc<dyn Link>,
        cancel: CancellationToken,
    ) -> Ending {
        let spec = assignment.spec.clone();
        let workspaces = self.parts.workspaces.clone();
        let merges = spec.item.as_ref().is_some_and(|item| item.merges);
        let git = self.parts.worktrees.as_ref();
        // The patch that this task leaves then has the earlier work in it too.
        let mut continues_work = true;
        let mut ending = match link.history().await.map(|mut steps| steps.pop()) {
            Err(halt) => return halt.into(),
            // The agent's work may be merged already, and must not be judged or done again.
            Ok(Some(Step::Passed { status, answer })) => answered(status, &answer),
            Ok(last) => {
                continues_work = match git {
                    Some(git) if last.is_some() => {
                        git.has_unmerged_work(&name).await.unwrap_or(true)
                    }
                    _ => false,
                };
                let snapshot =
                    spec.worktree.as_ref().and_then(|worktree| worktree.snapshot.as_deref());
                let opening = workspaces.open(&name, snapshot.filter(|_| last.is_none()));
                let ending = match cancel.run_until_cancelled(opening).await {
                    Some(Ok(place)) => {
                        self.work(
                            assignment.clone(),
                            Some(&place),
                            None,
                            link.clone(),
                            cancel.clone(),
                        )
                        .await
                    }
                    Some(Err(error)) => {
                        return Ending::failed(
                            Status::Error,
                            format!("it got no worktree: {error}"),
                        );
                    }
                    None => turn::stopped(),
                };
                if merges && ending.status.answered() {
                    // If a message arrived together with the answer, the registry starts another
                    // attempt, so nothing is merged yet.
                    if ending.status == Status::Completed
                        && link.inbox().await.is_ok_and(|items| !items.is_empty())
                    {
                        return ending;
                    }
                    let passed = Step::Passed {
                        status: ending.status,
                        answer: ending.answer.clone().unwrap_or_default(),
                    };
                    if let Err(halt) = link.commit(vec![passed]).await {
                        return halt.into();
                    }
                }
                ending
            }
        };
        self.processes().end_all_of(assignment.agent).await;
        // A spawned task finishes even if the registry gives up waiting for a stopped agent.
        let kept = name.clone();
        let put_away = tokio::spawn(async move { workspaces.put_away(&kept).await }).await;
        if put_away.is_err() {
            tracing::warn!("the task that saves a worktree's changes did not finish");
        }
        ending.changes = put_away.ok();
        if let Some(git) = git {
            note_work(&*link, git.unmerged_patch(&name).await, continues_work);
        }
        if merges && ending.status.answered() {
            match self.merge(&name, &assignment, &cancel).await {
                Ok(report) => ending.changes = Some(report),
                Err(mut failed) => {
                    failed.answer = ending.answer;
                    failed.changes = ending.changes;
                    return failed;
                }
            }
        }
        ending
    }

    async fn merge(
        &self,
        name: &str,
        assignment: &Assignment,
        cancel: &CancellationToken,
    ) -> Result<String, Ending> {
        let _one_at_a_time =
            cancel.run_until_cancelled(self.merging.lock()).await.ok_or_else(turn::stopped)?;
        let kit = self.parts.kits.kit(assignment.agent, &assignment.spec, None).map_err(refused)?;
        let mut plans = 0;
        loop {
            plans += 1;
            let plan = self.parts.workspaces.plan_merge(name).await.map_err(not_merged)?;
            let permit = self.approve_merge(assignment.agent, &kit, plan.action()).await?;
            match plan.run(permit).await {
                Ok(output) => return Ok(output.text),
                Err(error) if error.is_stale() && plans < MAX_PLANS => {}
                Err(error) => return Err(refused(error.to_string())),
            }
        }
    }

    /// Gets the permit for an item's merge. The host has asked for the merge, so only a hook or a
    /// deny rule can refuse it.
    pub(crate) async fn approve_merge(
        &self,
        agent: AgentId,
        kit: &Kit,
        action: &Action,
    ) -> Result<Permit, Ending> {
        let authority = Authority::ApprovedInAdvance;
        let mut context = self.context(agent, kit, Authority::Agent);
        context.workspace = self.parts.workspace.clone();
        let dispatcher =
            Dispatcher { shared: self, kit, context: &context, authority, name: "", link: None };
        let call = ToolCall::new("", "agents", r#"{"action": "merge"}"#);
        dispatcher.approve(&call, action).await.map_err(refused)
    }
}

fn refused(cause: String) -> Ending {
    not_merged(WorkspaceError::Failed(cause))
}
