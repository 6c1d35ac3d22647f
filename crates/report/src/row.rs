//! One agent, map, workflow or item of a review.

use std::sync::Arc;

use posse_core::stored::{CheckRun, FileChange, Patch};
use posse_core::workflow::PhaseProgress;
use posse_core::{AgentId, AgentKind, ItemStatus, MapItem, Status, Usage, changes, text};
use posse_registry::State;
use serde::Serialize;

use crate::causes;
use crate::reader::Trace;
use crate::timeline::{Phase, Span};
use crate::transcript::Line;

const MAX_SUMMARY_CHARS: usize = 200;
/// How every release begins to say that an isolated agent changed nothing.
const NO_CHANGE: &str = "It changed no file";

/// What a [`Row`] stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the names say it all")]
pub enum RowKind {
    Main,
    Agent,
    Map,
    Workflow,
    Item,
}

impl RowKind {
    /// Whether its work is done by the agents of its items.
    pub fn has_items(self) -> bool {
        matches!(self, Self::Map | Self::Workflow)
    }
}

/// What sets a workflow's call apart from a map's item.
#[derive(Serialize)]
pub struct Call {
    /// The title of its phase.
    pub phase: Option<Arc<str>>,
    /// Whether its result is that of an earlier run.
    pub reused: bool,
    /// Whether the script no longer makes it. It then counts only for the cost.
    pub dropped: bool,
    /// Whether its work is merged once it has passed.
    pub merges: bool,
}

/// How a [`Row`] stands, in the order in which a reviewer wants to see them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Group {
    /// It ended without an answer, or its answer did not pass.
    Failed,
    /// It is still to be done.
    Open,
    /// It is done, and all is well.
    Passed,
    /// The user, its parent or its script no longer wanted it.
    Stopped,
}

/// One agent or map, or one item with all the agents that it has had.
pub struct Row {
    /// Its latest agent. An item that has not begun has none.
    pub id: Option<AgentId>,
    /// All of its agents, oldest first.
    pub agents: Vec<AgentId>,
    /// The agent's name, or the whole item.
    pub name: String,
    /// What the row stands for.
    pub kind: RowKind,
    /// An item's map, and its index there.
    pub item_of: Option<(AgentId, u32)>,
    /// This is set if the item is a call of a workflow.
    pub call: Option<Call>,
    /// A workflow's phases, in order.
    pub phases: Vec<PhaseProgress>,
    /// The status as events have it.
    pub status: ItemStatus,
    /// The status for a person. It can also be `held`, `interrupted`, `reverted` or `dropped`.
    pub label: String,
    /// How it stands.
    pub group: Group,
    /// The cause of a failure, or else the start of the answer.
    pub summary: String,
    /// The latest answer, or with none the last thing that its agent said.
    pub answer: String,
    /// The whole cause of a failure.
    pub error: Option<String>,
    /// Says where its changes are.
    pub changes: Option<String>,
    /// The replies of its agents' models.
    pub turns: u32,
    /// What its agents used.
    pub usage: Usage,
    /// How long its agents worked.
    pub duration_ms: u64,
    /// The files that it has changed, or `None` if that is not known.
    pub files: Option<Vec<FileChange>>,
    /// Its changes, oldest first. If all have been reverted, these are the reverted ones.
    pub patches: Vec<Arc<Patch>>,
    /// Whether the user has reverted all of its changes.
    pub is_reverted: bool,
    /// Whether its latest agent made the last of those patches.
    pub has_own_patch: bool,
    /// Whether the patches are known to have all of its changes.
    pub is_tracked: bool,
    /// Whether it worked in a worktree.
    pub is_isolated: bool,
    /// The workers that its commands have run on, in order. It is empty if they ran at the session.
    pub workers: Vec<Arc<str>>,
    /// The runs of its checks, oldest first.
    pub checks: Vec<Arc<CheckRun>>,
    pub(crate) spans: Vec<Span>,
    pub(crate) transcript: Vec<Line>,
}

/// Makes rows from a session's state, and takes what it needs out of the traces.
pub(crate) struct RowMaker<'a> {
    pub state: &'a State,
    pub traces: &'a mut [Trace],
    pub is_running: bool,
    pub now_ms: u64,
}

impl RowMaker<'_> {
    pub fn of_agent(&mut self, id: AgentId) -> Row {
        let info = self.state.info_of(id);
        let kind = match self.state.kind(id) {
            AgentKind::Main => RowKind::Main,
            AgentKind::SubAgent => RowKind::Agent,
            AgentKind::Map => RowKind::Map,
            AgentKind::Workflow => RowKind::Workflow,
            AgentKind::Item { .. } => RowKind::Item,
        };
        let mut row = self.make(info.name, kind, ItemStatus::Agent(info.status), vec![id]);
        if let Some(progress) = info.map {
            if !row.is_failed_script() {
                row.summary = progress.to_string();
            }
            row.files = None;
        }
        row.phases = info.phases.unwrap_or_default();
        row
    }

    /// `map_began_ms` is when the item began to wait for a slot.
    pub fn of_item(&mut self, map: AgentId, item: MapItem, map_began_ms: u64) -> Row {
        let agents = item.id.map(|id| self.state.agents_of_item(id)).unwrap_or_default();
        let status = match item.id {
            // A dropped call with no result is queued only in case the script makes it again.
            Some(id) if item.dropped && item.status.is_open() => {
                ItemStatus::Agent(self.state.info_of(id).status)
            }
            _ => item.status,
        };
        let mut row = self.make(item.item.to_string(), RowKind::Item, status, agents);
        row.item_of = Some((map, item.index));
        if item.dropped {
            row.group = Group::Stopped;
            if !row.is_reverted {
                "dropped".clone_into(&mut row.label);
            }
        }
        if self.state.kind(map) == AgentKind::Workflow {
            let merges = item.id.is_some_and(|id| self.state.merges_work_of(id));
            row.call = Some(Call {
                phase: item.phase,
                reused: item.reused,
                dropped: item.dropped,
                merges,
            });
            // A script makes its calls as it goes, so they have not waited since it began.
            return row;
        }
        if item.id.is_some_and(|id| self.state.is_held(id)) {
            "held".clone_into(&mut row.label);
        }
        let began_ms = row.spans.iter().map(|span| span.start_ms).min().unwrap_or(self.now_ms);
        if map_began_ms < began_ms {
            row.spans
                .insert(0, Span { phase: Phase::Queued, start_ms: map_began_ms, end_ms: began_ms });
        }
        row
    }

    fn make(
        &mut self,
        name: String,
        kind: RowKind,
        status: ItemStatus,
        agents: Vec<AgentId>,
    ) -> Row {
        let mut row = Row {
            id: agents.last().copied(),
            agents: Vec::new(),
            name,
            kind,
            item_of: None,
            call: None,
            phases: Vec::new(),
            status,
            label: status.to_string(),
            group: group_of(status, kind),
            summary: String::new(),
            answer: String::new(),
            error: None,
            changes: None,
            turns: 0,
            usage: Usage::default(),
            duration_ms: 0,
            files: None,
            patches: Vec::new(),
            is_reverted: false,
            has_own_patch: false,
            is_tracked: false,
            is_isolated: false,
            workers: Vec::new(),
            checks: Vec::new(),
            spans: Vec::new(),
            transcript: Vec::new(),
        };
        for id in agents {
            self.add_agent(&mut row, id);
        }
        if let Some(id) = row.id {
            self.add_outcome(&mut row, id);
            self.add_changes(&mut row, id);
        }
        if status == ItemStatus::Agent(Status::Running) && !self.is_running {
            "interrupted".clone_into(&mut row.label);
        }
        row
    }

    fn add_agent(&mut self, row: &mut Row, id: AgentId) {
        let info = self.state.info_of(id);
        let trace = &mut self.traces[id.number() as usize];
        if !row.agents.is_empty() && !trace.transcript.is_empty() {
            row.transcript.push(Line::of_new_agent(id));
        }
        row.agents.push(id);
        row.turns += info.turns;
        row.usage += info.usage;
        row.is_isolated = info.worktree.is_some();
        trace.timeline.close(self.now_ms);
        let work = trace.timeline.spans.iter().filter(|span| span.phase == Phase::Working);
        row.duration_ms += work.map(|span| span.end_ms - span.start_ms).sum::<u64>();
        row.spans.extend(&trace.timeline.spans);
        row.workers.append(&mut trace.workers);
        row.workers.dedup();
        row.checks.append(&mut trace.checks);
        row.transcript.append(&mut trace.transcript);
    }

    fn add_outcome(&self, row: &mut Row, id: AgentId) {
        let Some(outcome) = &self.traces[id.number() as usize].outcome else { return };
        // The outcome is that of an earlier task, unless the item only waits for the final check.
        if row.status.is_open() && !self.state.is_held(id) {
            return;
        }
        row.answer.clone_from(&outcome.result);
        row.error.clone_from(&outcome.error);
        row.changes.clone_from(&outcome.changes);
        row.summary = match &outcome.error {
            // A script's error begins with its file and line, and is no output of a check.
            Some(error) if row.kind == RowKind::Workflow => {
                text::one_line(error, MAX_SUMMARY_CHARS)
            }
            Some(error) => causes::brief(error),
            None => text::one_line(&outcome.result, MAX_SUMMARY_CHARS),
        };
    }

    fn add_changes(&self, row: &mut Row, id: AgentId) {
        let sources = self.state.change_sources(id);
        let changes = || sources.agents.iter().map(|id| &self.traces[id.number() as usize].changes);
        row.patches = changes().flat_map(|changes| changes.current()).cloned().collect();
        let latest = &self.traces[id.number() as usize].changes;
        if row.patches.is_empty() && !latest.reverted().is_empty() {
            row.patches = changes().flat_map(|changes| changes.reverted()).cloned().collect();
            row.is_reverted = true;
            "reverted".clone_into(&mut row.label);
        }
        let says_no_change = row.changes.as_ref().is_some_and(|said| said.starts_with(NO_CHANGE));
        row.has_own_patch = !latest.current().is_empty();
        row.is_tracked = sources.are_complete || says_no_change;
        // A command that is under way may have changed files already.
        if (row.is_tracked && row.group != Group::Open) || !row.patches.is_empty() {
            row.files = Some(changes::files_of(&row.patches));
        }
        if !sources.are_complete && !row.is_isolated && !row.kind.has_items() {
            let untracked =
                "It worked in the workspace itself, so what its commands changed is not recorded.";
            row.changes.get_or_insert_with(|| untracked.to_owned());
        }
    }
}

fn group_of(status: ItemStatus, kind: RowKind) -> Group {
    match status {
        _ if status.is_open() => Group::Open,
        _ if status.passed() => Group::Passed,
        // A map counts an item that was stopped as failed, and can retry it.
        ItemStatus::Agent(Status::Stopped) if kind != RowKind::Item => Group::Stopped,
        // A spent budget only suspends a script.
        ItemStatus::Agent(Status::Aborted) if kind == RowKind::Workflow => Group::Stopped,
        _ => Group::Failed,
    }
}

impl Row {
    /// Whether it passed, and is known to have changed nothing. Most of a workflow's calls only
    /// read, so of those only the ones that merge count.
    pub fn is_unchanged(&self) -> bool {
        self.group == Group::Passed
            && self.files.as_ref().is_some_and(Vec::is_empty)
            && self.call.as_ref().is_none_or(|call| call.merges)
    }

    /// Whether it is a call that its workflow's script no longer makes.
    pub fn is_dropped(&self) -> bool {
        self.call.as_ref().is_some_and(|call| call.dropped)
    }

    /// Whether it is a workflow whose script has thrown.
    pub fn is_failed_script(&self) -> bool {
        self.kind == RowKind::Workflow && self.group == Group::Failed
    }

    /// The label, which also says if the result is that of an earlier run.
    pub fn describe_status(&self) -> String {
        let is_reused = self.call.as_ref().is_some_and(|call| call.reused);
        if is_reused { format!("{}, reused", self.label) } else { self.label.clone() }
    }

    /// The title of its phase, which is empty if it has none.
    pub fn phase(&self) -> &str {
        self.call.as_ref().and_then(|call| call.phase.as_deref()).unwrap_or_default()
    }

    /// Whether it may have changed files that its patches do not show.
    pub fn has_untracked_changes(&self) -> bool {
        self.id.is_some() && !self.kind.has_items() && !self.is_tracked
    }

    /// Such as `one`, or `one, then two` if it has moved.
    pub fn describe_workers(&self) -> String {
        self.workers.join(", then ")
    }

    /// Such as `2 files +10 -3`, `no change` or `not tracked`.
    pub fn describe_files(&self) -> String {
        match &self.files {
            Some(files) if self.is_tracked => changes::describe(files),
            Some(files) => format!("{} or more", changes::describe(files)),
            None if self.has_untracked_changes() => "not tracked".to_owned(),
            None => String::new(),
        }
    }
}
