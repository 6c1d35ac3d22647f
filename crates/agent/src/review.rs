//! What an item's answer must get through: its checks, and then its map's merge queue.

use posse_core::{
    Action, AgentSpec, CallContext, Ending, Hitch, ItemOf, Link, Setback, Status, Step,
    WorkspaceError, text,
};
use posse_workspace::{Landing, Overlaps, QueuedItem};

use crate::check::{CheckFailure, Checker};

/// How often an agent may try again after a failed check, and after leaving a conflict unresolved.
const MAX_RETRIES: usize = 2;
/// How often an agent may get a new conflict. An item keeps its turn in the merge queue, so only
/// the user's own saves can cause a second conflict.
const MAX_CONFLICTS: usize = 10;
/// How often one answer is checked again. As with conflicts, only the user's own saves can cause a
/// second recheck. After the last one, the work lands if it merges cleanly.
const MAX_RECHECKS: usize = 3;
/// How often a landing is planned again because the user saved one of its files at that moment.
const MAX_PLANS: usize = 20;
const MAX_SUBJECT_CHARS: usize = 72;
const MAX_BODY_BYTES: usize = 8000;

/// The result of reviewing an answer.
pub(crate) enum Decision {
    Accepted,
    /// The agent has a message that it must read first.
    HasMessage,
    Objection(Objection),
}

/// Why an answer goes back to its agent.
pub(crate) struct Objection {
    pub setback: Setback,
    /// What the agent is told.
    pub notice: String,
    /// How the task ends if the agent gets no more tries.
    pub ending: Ending,
}

impl Objection {
    /// Whether an agent that has had the `earlier` setbacks in its task gets another try.
    pub fn allows_retry(&self, earlier: &[Setback]) -> bool {
        let most = if self.setback == Setback::Conflict { MAX_CONFLICTS } else { MAX_RETRIES };
        earlier.iter().filter(|setback| **setback == self.setback).count() < most
    }

    fn conflict(setback: Setback, files: Vec<String>, notice: String) -> Decision {
        let ending = Ending::hitched(Hitch::Conflict, WorkspaceError::Conflict(files));
        Decision::Objection(Self { setback, notice, ending })
    }

    fn unresolved(files: Vec<String>) -> Decision {
        let notice = format!(
            "The conflicts in {} are not resolved yet. Change those files so that they have both \
             sides' changes and none of git's markers, and give your whole answer again.",
            text::one_line(&files.join(", "), 2000)
        );
        Self::conflict(Setback::Unresolved, files, notice)
    }
}

/// The review of one answer.
pub(crate) struct Review<'a> {
    pub checker: Checker<'a>,
    pub link: &'a dyn Link,
    pub spec: &'a AgentSpec,
    pub item: &'a ItemOf,
    /// How the task ends if the answer is accepted.
    pub ending: &'a Ending,
}

impl Review<'_> {
    /// Runs the item's checks. An error ends the task at once.
    pub async fn check(&self) -> Result<Decision, Ending> {
        let ItemOf { item, check, queue, final_failures, .. } = self.item;
        if let Some(check) = check
            && let Err(failure) = self.checker.check_item(check, item).await
        {
            return objection_to(&failure, "its check");
        }
        // An item that has broken the final check must now pass that too.
        if !final_failures.is_empty()
            && let Some(check) = &queue.final_check
            && let Err(failure) = self.checker.check_all(check).await
        {
            return objection_to(&failure, "the final check");
        }
        Ok(Decision::Accepted)
    }

    /// Runs the item's checks, and lands its work. An error ends the task at once.
    pub async fn check_and_land(&self, queued: &mut QueuedItem) -> Result<Decision, Ending> {
        let unresolved = queued.unresolved().await.map_err(not_merged)?;
        if !unresolved.is_empty() {
            return Ok(Objection::unresolved(unresolved));
        }
        let has_checks = self.item.check.is_some() || !self.item.final_failures.is_empty();
        let mut needs_check = has_checks;
        let mut rechecks = 0;
        let asks_to_merge = self.item.call.as_ref().is_some_and(|call| call.asks_to_merge);
        let mut approved_paths = Vec::new();
        let processes = self.checker.shared.processes();
        for _ in 0..MAX_PLANS {
            if needs_check {
                needs_check = false;
                // What lands must be what was checked, so nothing may go on writing.
                processes.end_all_of(self.checker.owner).await;
                let decision = queued.during_check(self.check()).await.map_err(not_merged)??;
                if !matches!(decision, Decision::Accepted) {
                    queued.tidy_after_failed_check().await.map_err(not_merged)?;
                    return Ok(decision);
                }
            }
            if self.ending.status == Status::Completed && !self.link.inbox().await?.is_empty() {
                return Ok(Decision::HasMessage);
            }
            processes.end_all_of(self.checker.owner).await;
            let may_check_again = has_checks && rechecks < MAX_RECHECKS;
            let overlaps = if may_check_again { Overlaps::NeedCheck } else { Overlaps::Accept };
            let ready = match queued.plan_landing(overlaps).await.map_err(not_merged)? {
                Landing::Ready(ready) => ready,
                Landing::NothingToLand => return Ok(Decision::Accepted),
                Landing::Unresolved(files) => return Ok(Objection::unresolved(files)),
                Landing::Conflict { files, notice } => {
                    return Ok(Objection::conflict(Setback::Conflict, files, notice));
                }
                Landing::CheckAgain => {
                    needs_check = true;
                    rechecks += 1;
                    continue;
                }
            };
            if self.item.merges {
                let Checker { shared, kit, owner, .. } = self.checker;
                let with_diff = asks_to_merge || !kit.hooks.is_empty();
                let action = queued.action_of(&ready, with_diff).await.map_err(not_merged)?;
                if asks_to_merge
                    && let Action::Merge { paths, .. } = &action
                    && *paths != approved_paths
                {
                    // The plan holds the merge lock, which nobody must keep while the user thinks.
                    drop(ready);
                    self.ask_to_merge(&action).await?;
                    approved_paths.clone_from(paths);
                    continue;
                }
                shared.approve_merge(owner, kit, &action).await?;
            }
            let answer = self.ending.answer.clone().unwrap_or_default();
            let message = commit_message(&self.item.item, &answer);
            // This is recorded before the landing, so that a resume can recover the answer.
            self.link.commit(vec![Step::Landing { status: self.ending.status, answer }]).await?;
            if queued.land(ready, &message).await.map_err(not_merged)? {
                return Ok(Decision::Accepted);
            }
        }
        Err(Ending::hitched(Hitch::Conflict, "nothing was merged, as its files kept changing"))
    }

    /// Has the gate judge a merge as if the agent edited the user's files itself.
    async fn ask_to_merge(&self, action: &Action) -> Result<(), Ending> {
        let Checker { shared, owner, .. } = self.checker;
        let refused = |cause| not_merged(WorkspaceError::Failed(cause));
        let kit = shared.parts.kits.kit(owner, self.spec, None).map_err(refused)?;
        let context = CallContext::new(owner, kit.workspace.clone());
        let dispatcher = shared.dispatcher(&kit, &context, &self.spec.name, Some(self.link));
        dispatcher.decide("agents", action).await.map(drop).map_err(refused)
    }
}

fn objection_to(failure: &CheckFailure, name: &str) -> Result<Decision, Ending> {
    if matches!(failure, CheckFailure::NotStarted(_)) {
        return Err(Ending::failed(Status::Error, failure.cause(name)));
    }
    let ending = Ending::hitched(Hitch::CheckFailed, failure.cause(name));
    if matches!(failure, CheckFailure::Refused(_)) {
        return Err(ending);
    }
    let notice = format!(
        "Your work fails {name}. Fix that, and give your whole answer again. {}",
        failure.for_agent()
    );
    Ok(Decision::Objection(Objection { setback: Setback::CheckFailed, notice, ending }))
}

/// The ending of an item whose work could not be merged.
pub(crate) fn not_merged(error: WorkspaceError) -> Ending {
    match error {
        WorkspaceError::Conflict(_) | WorkspaceError::ConflictShown(..) => {
            Ending::hitched(Hitch::Conflict, error)
        }
        other => Ending::failed(Status::Error, format!("its work is not merged: {other}")),
    }
}

/// The subject has the item and the start of the answer. The body has whatever did not fit.
fn commit_message(item: &str, answer: &str) -> String {
    let answer = text::printable(text::head(answer.trim(), MAX_BODY_BYTES));
    let first_line = answer.lines().next().unwrap_or("Done");
    let whole = format!("{}: {first_line}", text::one_line(item, MAX_BODY_BYTES));
    let subject = text::one_line(&whole, MAX_SUBJECT_CHARS);
    if subject == whole && answer.lines().count() <= 1 {
        return subject;
    }
    format!("{subject}\n\n{answer}\n\nItem: {}", text::one_line(item, MAX_BODY_BYTES))
}
