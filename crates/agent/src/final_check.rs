//! A map's final check: before any work, and then on the work of all of its items together.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::{StreamExt, stream};
use posse_core::{
    AgentId, AgentSpec, Assignment, Check, Ending, FinalCheckTask, HeldItem, Hitch, Link, MapSpec,
    QueueTerms, SendBack, WorkspaceError,
};
use posse_workspace::{HeldLine, ItemKey, MergeQueue, Overlaps};

use crate::TurnLoop;
use crate::check::{CheckFailure, Checker};

/// How often the work is checked again because the user changed its files during the check. After
/// that, the work is delivered if it merges cleanly.
const MAX_RECHECKS: usize = 2;
const MAX_DELIVERIES: usize = 10;

/// The items that go back to their agents, by index.
type Rejected = HashMap<u32, Rejection>;

enum Rejection {
    /// The text says how the final check failed.
    BrokeFinalCheck(Arc<str>),
    FailsOwnCheck,
}

/// What a check is run for.
enum Subject<'a> {
    All,
    /// One item, with the map's check for items.
    Item(&'a Check, &'a str),
}

/// Runs one map's final check on commits.
struct FinalCheck<'a> {
    shared: &'a TurnLoop,
    queue: Arc<MergeQueue>,
    owner: AgentId,
    spec: &'a AgentSpec,
    check: &'a Check,
    /// The map's link. A map that has not begun has none.
    link: Option<&'a dyn Link>,
}

impl TurnLoop {
    /// Looks for anything that would keep the work of `map` from landing, before anything is spent
    /// on it. Returns a warning for the user, if there is one.
    ///
    /// # Errors
    ///
    /// Fails if the map's branch cannot be used, or if its final check fails before any change.
    pub async fn examine_map(
        &self,
        spec: &AgentSpec,
        map: &MapSpec,
    ) -> Result<Option<String>, WorkspaceError> {
        // The map has no id yet, so its processes borrow one that no agent will reach.
        let number = self.examined_maps.fetch_add(1, Ordering::Relaxed);
        let owner = AgentId::new(AgentId::SESSION.number() - 1 - number);
        let queue = self.queue_of(AgentId::SESSION, spec, &QueueTerms::of(map)).await?;
        let start = queue.destination_now().await?;
        let mut warning = None;
        if let Some(branch) = &map.branch
            && queue.has_uncommitted_changes().await?
        {
            warning =
                Some(format!("your uncommitted changes are not on {branch}, so no item sees them"));
        }
        if let Some(check) = &map.final_check {
            FinalCheck { shared: self, queue, owner, spec, check, link: None }
                .must_pass_at_start(&start)
                .await?;
        }
        Ok(warning)
    }

    /// Checks the work of the held items of a map, and delivers it if it passes. Otherwise
    /// the ending names the items that go back to their agents.
    pub(crate) async fn run_final_check(&self, assignment: &Assignment, link: &dyn Link) -> Ending {
        let id = assignment.agent;
        let spec = &*assignment.spec;
        let mut ending = Ending::completed("");
        let Some(task) = &assignment.final_check_of else { return ending };
        let Some(check) = &task.map.final_check else { return ending };
        let checked = async {
            let queue = self.queue_of(id, spec, &QueueTerms::of(&task.map)).await?;
            FinalCheck { shared: self, queue, owner: id, spec, check, link: Some(link) }
                .check_and_deliver(task)
                .await
        };
        match checked.await {
            Ok(sent_back) => ending.sent_back = sent_back,
            Err(error) => ending = Ending::hitched(Hitch::Machine, error),
        }
        ending
    }
}

impl FinalCheck<'_> {
    /// Delivers the held work if all of it passes. Otherwise delivers nothing, and returns the items
    /// to send back.
    async fn check_and_deliver(
        &self,
        task: &FinalCheckTask,
    ) -> Result<Vec<SendBack>, WorkspaceError> {
        for attempt in 0..MAX_DELIVERIES {
            let mut line = self.queue.held_line().await?;
            let mut rejected = self.take_out_all_that_fail(&mut line, task).await?;
            line.save(&task.held).await?;
            let mut sent_back = Vec::new();
            for item in &task.held {
                let key = ItemKey { index: item.index, round: item.round };
                let is_missing = item.has_changes && !self.queue.has_item(key).await?;
                let failure = match rejected.remove(&item.index) {
                    Some(Rejection::BrokeFinalCheck(failure)) => Some(failure),
                    Some(Rejection::FailsOwnCheck) => None,
                    None if is_missing => None,
                    None => continue,
                };
                sent_back.push(SendBack { agent: item.agent, failure });
            }
            let users_changes =
                if attempt < MAX_RECHECKS { Overlaps::NeedCheck } else { Overlaps::Accept };
            if !sent_back.is_empty() || line.deliver(users_changes).await? {
                return Ok(sent_back);
            }
        }
        Err(WorkspaceError::Failed("nothing was merged, as the files kept changing".to_owned()))
    }

    /// Takes commits out of `line` until the line passes the final check, and each item that is
    /// left passes its own check.
    async fn take_out_all_that_fail(
        &self,
        line: &mut HeldLine,
        task: &FinalCheckTask,
    ) -> Result<Rejected, WorkspaceError> {
        let mut rejected = Rejected::new();
        let mut doubtful: Vec<_> = task.held.iter().filter(|item| item.has_new_check).collect();
        loop {
            self.take_out_culprits(line, &mut rejected).await?;
            doubtful.extend(line.take_items_to_recheck(&task.held));
            doubtful.sort_by_key(|item| item.index);
            doubtful.dedup();
            doubtful.retain(|item| {
                !rejected.contains_key(&item.index) && !line.has_taken_out(item.index)
            });
            let tip = line.commit_after(line.count());
            let failing = self.failing_own_check(std::mem::take(&mut doubtful), tip, task).await?;
            if failing.is_empty() {
                return Ok(rejected);
            }
            rejected.extend(failing.iter().map(|index| (*index, Rejection::FailsOwnCheck)));
            line.take_out(&failing).await?;
        }
    }

    /// Bisects `line` to find each commit that breaks the final check, and takes those commits out.
    async fn take_out_culprits(
        &self,
        line: &mut HeldLine,
        rejected: &mut Rejected,
    ) -> Result<(), WorkspaceError> {
        // The line passes with its first `good` commits, and fails with its first `bad` ones.
        let mut good = 0;
        while good < line.count() {
            let mut bad = line.count();
            let Some(mut failure) = self.run_on(line.commit_after(bad)).await? else { break };
            while bad - good > 1 {
                let middle = good.midpoint(bad);
                match self.run_on(line.commit_after(middle)).await? {
                    Some(earlier) => {
                        bad = middle;
                        failure = earlier;
                    }
                    None => good = middle,
                }
            }
            // Before the first commit is blamed, the base must be known to pass.
            let is_own_failure =
                |rejection: &Rejection| matches!(rejection, Rejection::FailsOwnCheck);
            if good == 0 && rejected.values().all(is_own_failure) {
                self.must_pass_at_start(line.commit_after(0)).await?;
            }
            let culprit = line.item_at(good);
            rejected.insert(culprit, Rejection::BrokeFinalCheck(failure.for_agent().into()));
            line.take_out(&[culprit]).await?;
        }
        Ok(())
    }

    /// The indexes of those `items` whose own check fails on `commit`.
    async fn failing_own_check(
        &self,
        items: Vec<&HeldItem>,
        commit: &str,
        task: &FinalCheckTask,
    ) -> Result<Vec<u32>, WorkspaceError> {
        let Some(check) = &task.map.check else { return Ok(Vec::new()) };
        let mut checks = Vec::new();
        for item in items {
            let subject = Subject::Item(check, &task.map.items[item.index as usize]);
            checks.push(async move { (item.index, self.run(item.agent, subject, commit).await) });
        }
        let mut results = stream::iter(checks).buffer_unordered(task.width);
        let mut failing = Vec::new();
        while let Some((index, result)) = results.next().await {
            if result?.is_err() {
                failing.push(index);
            }
        }
        Ok(failing)
    }

    async fn must_pass_at_start(&self, commit: &str) -> Result<(), WorkspaceError> {
        let Some(failure) = self.run_on(commit).await? else { return Ok(()) };
        Err(WorkspaceError::Failed(format!(
            "the final check fails before any change. {}\nFix that, or give another final check",
            failure.for_agent().trim_end()
        )))
    }

    /// Runs the final check on `commit`. Returns the failure, or `None` if the check passed.
    async fn run_on(&self, commit: &str) -> Result<Option<CheckFailure>, WorkspaceError> {
        match self.run(self.owner, Subject::All, commit).await? {
            Err(not_run @ (CheckFailure::Refused(_) | CheckFailure::NotStarted(_))) => {
                Err(WorkspaceError::Failed(not_run.cause("the final check")))
            }
            checked => Ok(checked.err()),
        }
    }

    /// Runs a check in a worktree that holds `commit`, with `owner` as the owner of its processes.
    async fn run(
        &self,
        owner: AgentId,
        subject: Subject<'_>,
        commit: &str,
    ) -> Result<Result<(), CheckFailure>, WorkspaceError> {
        let shared = self.shared;
        let worktree = self.queue.worktree_for_check(commit).await?;
        let place = &worktree.place;
        let kit =
            shared.parts.kits.kit(owner, self.spec, Some(place)).map_err(WorkspaceError::Failed)?;
        let entered = shared.enter(owner, "check".to_owned(), place, None).await?;
        let checker = Checker {
            shared,
            kit: &kit,
            owner,
            worktree: Some(place),
            link: self.link,
            asks_as: None,
        };
        let checked = match subject {
            Subject::All => checker.check_all(self.check).await,
            Subject::Item(check, item) => checker.check_item(check, item).await,
        };
        shared.processes().end_all_of(owner).await;
        shared.processes().remove_temporary_folder(owner).await;
        drop(entered);
        worktree.finish().await;
        Ok(checked)
    }
}
