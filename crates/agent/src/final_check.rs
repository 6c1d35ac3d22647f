//! A map's final check: before any work, and then on the work of all of its items together.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use posse_core::{
    AgentId, AgentSpec, Check, Ending, HeldItem, Hitch, MapSpec, QueueTerms, SendBack,
    WorkspaceError,
};
use posse_workspace::{HeldLine, MergeQueue, Overlaps};

use crate::TurnLoop;
use crate::check::{CheckFailure, Checker};

/// How often the work is checked again because the user changed its files during the check. After
/// that it is delivered if it merges cleanly.
const MAX_RECHECKS: usize = 2;
const MAX_DELIVERIES: usize = 10;

/// Runs one map's final check on commits.
struct FinalCheck<'a> {
    shared: &'a TurnLoop,
    queue: Arc<MergeQueue>,
    owner: AgentId,
    spec: &'a AgentSpec,
    check: &'a Check,
}

impl TurnLoop {
    /// Looks for what would keep the work of `map` from landing, before anything is spent on it. It
    /// gives a warning, if there is cause for one.
    ///
    /// # Errors
    ///
    /// It fails if the map's branch cannot be used, or if its final check fails as things are.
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
            FinalCheck { shared: self, queue, owner, spec, check }
                .must_pass_at_start(&start)
                .await?;
        }
        Ok(warning)
    }

    /// Checks the work of the `held` items of the map `id`, and delivers it if it passes. Otherwise
    /// the ending names the items that go back to their agents.
    pub(crate) async fn run_final_check(
        &self,
        id: AgentId,
        spec: &AgentSpec,
        map: &MapSpec,
        held: &[HeldItem],
    ) -> Ending {
        let mut ending = Ending::completed("");
        let Some(check) = &map.final_check else { return ending };
        let settled = async {
            let queue = self.queue_of(id, spec, &QueueTerms::of(map)).await?;
            let overlaps = if map.check.is_some() { Overlaps::NeedCheck } else { Overlaps::Accept };
            FinalCheck { shared: self, queue, owner: id, spec, check }.settle(held, overlaps).await
        };
        match settled.await {
            Ok(sent_back) => ending.sent_back = sent_back,
            Err(error) => ending = Ending::hitched(Hitch::Machine, error),
        }
        ending
    }
}

impl FinalCheck<'_> {
    /// `overlaps` says what becomes of an item that shares a file with one that is taken out.
    async fn settle(
        &self,
        held: &[HeldItem],
        overlaps: Overlaps,
    ) -> Result<Vec<SendBack>, WorkspaceError> {
        for attempt in 0..MAX_DELIVERIES {
            let mut line = self.queue.held_line().await?;
            let mut failures = self.take_out_culprits(&mut line, overlaps).await?;
            line.save(held).await?;
            let mut sent_back = Vec::new();
            for item in held {
                let failure = failures.remove(&item.index);
                let is_missing = item.has_changes && !self.queue.has_item(item.index).await?;
                if failure.is_some() || is_missing {
                    sent_back.push(SendBack { agent: item.agent, failure });
                }
            }
            let users_changes =
                if attempt < MAX_RECHECKS { Overlaps::NeedCheck } else { Overlaps::Accept };
            if !sent_back.is_empty() || line.deliver(users_changes).await? {
                return Ok(sent_back);
            }
        }
        Err(WorkspaceError::Failed("nothing was merged, as the files kept changing".to_owned()))
    }

    /// Takes commits out of `line` until it passes. It gives how each made it fail, by its item.
    async fn take_out_culprits(
        &self,
        line: &mut HeldLine,
        overlaps: Overlaps,
    ) -> Result<HashMap<u32, Arc<str>>, WorkspaceError> {
        let mut failures = HashMap::new();
        // The line passes with its first `good` commits, and fails with its first `bad` ones.
        let mut good = 0;
        while good < line.count() {
            let mut bad = line.count();
            let Some(mut failure) = self.run_on(line.after(bad)).await? else { break };
            while bad - good > 1 {
                let middle = good.midpoint(bad);
                match self.run_on(line.after(middle)).await? {
                    Some(earlier) => {
                        bad = middle;
                        failure = earlier;
                    }
                    None => good = middle,
                }
            }
            if good == 0 && failures.is_empty() {
                self.must_pass_at_start(line.after(0)).await?;
            }
            failures.insert(line.take_out(good, overlaps).await?, failure.for_agent().into());
        }
        Ok(failures)
    }

    async fn must_pass_at_start(&self, commit: &str) -> Result<(), WorkspaceError> {
        let Some(failure) = self.run_on(commit).await? else { return Ok(()) };
        Err(WorkspaceError::Failed(format!(
            "the final check fails before any change. {}\nFix that, or give another final check",
            failure.for_agent().trim_end()
        )))
    }

    /// Runs the check in a worktree that holds `commit`, and gives how it failed, if it did.
    async fn run_on(&self, commit: &str) -> Result<Option<CheckFailure>, WorkspaceError> {
        let Self { shared, owner, .. } = *self;
        let probe = self.queue.probe(commit).await?;
        let place = &probe.place;
        let kit =
            shared.parts.kits.kit(owner, self.spec, Some(place)).map_err(WorkspaceError::Failed)?;
        let entered = shared.parts.processes.enter(owner, place);
        let checked =
            Checker { shared, kit: &kit, owner, worktree: Some(place) }.check_all(self.check).await;
        shared.processes().end_all_of(owner).await;
        shared.processes().remove_temporary_folder(owner).await;
        drop(entered);
        probe.finish().await;
        match checked {
            Err(refused @ CheckFailure::Refused(_)) => {
                Err(WorkspaceError::Failed(refused.cause("the final check")))
            }
            checked => Ok(checked.err()),
        }
    }
}
