//! A task in a worktree of its own.

use std::sync::Arc;

use posse_core::{
    Assignment, CancellationToken, Ending, Hitch, Link, Permit, Status, Step, ToolCall,
    WorkspaceError,
};
use posse_gate::{Call, Verdict};

use crate::{TurnLoop, turn};

/// How often a merge is planned afresh because the user's files changed under it.
const MAX_PLANS: usize = 3;

impl TurnLoop {
    pub(crate) async fn work_isolated(
        &self,
        name: String,
        assignment: Assignment,
        link: Arc<dyn Link>,
        cancel: CancellationToken,
    ) -> Ending {
        let (agent, spec, workspaces) =
            (assignment.agent, assignment.spec.clone(), self.parts.workspaces.clone());
        let merges = spec.item.as_ref().is_some_and(|item| item.merges);
        let mut ending = match link.history().await.map(|mut steps| steps.pop()) {
            Err(halt) => return halt.into(),
            // Its work may be merged already, and must not be judged or done again.
            Ok(Some(Step::Passed { status, answer })) => {
                let mut ending = Ending::completed(answer);
                ending.status = status;
                ending
            }
            Ok(last) => {
                let snapshot =
                    spec.worktree.as_ref().and_then(|worktree| worktree.snapshot.as_deref());
                let ending = match cancel
                    .run_until_cancelled(
                        workspaces.open(&name, snapshot.filter(|_| last.is_none())),
                    )
                    .await
                {
                    Some(Ok(place)) => {
                        self.work(assignment.clone(), Some(&place), link.clone(), cancel.clone())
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
                    // For a message that came with the answer, the registry starts another attempt.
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
        self.parts.processes.end_all_of(agent).await;
        // This finishes even if the registry gives up waiting for a stopped agent.
        let kept = name.clone();
        ending.changes = tokio::spawn(async move { workspaces.put_away(&kept).await }).await.ok();
        if merges && ending.status.answered() {
            match self.merge(&name, &assignment, &cancel).await {
                Ok(report) => ending.changes = Some(report),
                Err(mut failed) => {
                    (failed.answer, failed.changes) = (ending.answer, ending.changes);
                    return failed;
                }
            }
        }
        ending
    }

    /// The host has asked for it, so only a hook or a deny rule stands in its way.
    async fn merge(
        &self,
        name: &str,
        assignment: &Assignment,
        cancel: &CancellationToken,
    ) -> Result<String, Ending> {
        let failed = |cause: &dyn std::fmt::Display| {
            Ending::failed(Status::Error, format!("its work is not merged: {cause}"))
        };
        let _one_at_a_time =
            cancel.run_until_cancelled(self.merging.lock()).await.ok_or_else(turn::stopped)?;
        let kit = self
            .parts
            .kits
            .kit(assignment.agent, &assignment.spec, None)
            .map_err(|cause| failed(&cause))?;
        let (context, call) = (
            self.context(assignment.agent, &kit),
            ToolCall::new("", "agents", r#"{"action": "merge"}"#),
        );
        let mut plans = 0;
        loop {
            plans += 1;
            let plan =
                self.parts.workspaces.plan_merge(name).await.map_err(|error| match error {
                    WorkspaceError::Conflict(_) => Ending::hitched(Hitch::Conflict, error),
                    other => failed(&other),
                })?;
            for hooks in kit.hooks.iter() {
                hooks
                    .after_tool_call(&context, &call, Some(plan.action()))
                    .await
                    .map_or(Ok(()), |reason| Err(failed(&reason)))?;
            }
            if let Verdict::Deny(reason) = self.parts.gate.judge(&Call {
                tool: &call.name,
                action: plan.action(),
                workspace: &kit.workspace,
            }) {
                return Err(failed(&reason));
            }
            match plan.run(Permit::grant()).await {
                Ok(output) => return Ok(output.text),
                Err(error) if error.is_stale() && plans < MAX_PLANS => {}
                Err(error) => return Err(failed(&error)),
            }
        }
    }
}
