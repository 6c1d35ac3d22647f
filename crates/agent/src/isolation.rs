//! A task in a worktree of its own.

use std::sync::Arc;

use posse_core::{Assignment, CancellationToken, Ending, Link, Status};

use crate::TurnLoop;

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
        let is_first = match link.history().await {
            Ok(steps) => steps.is_empty(),
            Err(halt) => return halt.into(),
        };
        let snapshot = spec.worktree.as_ref().and_then(|worktree| worktree.snapshot.as_deref());
        let opening = workspaces.open(&name, snapshot.filter(|_| is_first));
        let mut ending = match cancel.run_until_cancelled(opening).await {
            Some(Ok(place)) => self.work(assignment, Some(&place), link, cancel).await,
            Some(Err(error)) => {
                return Ending::failed(Status::Error, format!("it got no worktree: {error}"));
            }
            None => crate::turn::stopped(),
        };
        // After an outage the task goes on where it is.
        if !ending.is_outage {
            self.parts.processes.end_all_of(agent).await;
            // This finishes even if the registry gives up waiting for a stopped agent.
            ending.changes =
                tokio::spawn(async move { workspaces.put_away(&name).await }).await.ok();
        }
        ending
    }
}
