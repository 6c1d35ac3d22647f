//! A whole session, ready to be shown.

use std::path::PathBuf;
use std::sync::Arc;

use posse_core::stored::Patch;
use posse_core::{AgentId, text};
use posse_registry::{Inconsistent, State};

use crate::reader::{Reader, Spending, Trace, Transcripts};
use crate::row::{Row, RowKind, RowMaker};

/// What the store knows of a session, beside its journal.
pub struct Session {
    /// Its id.
    pub id: String,
    /// Where it began.
    pub workspace: PathBuf,
    /// When it began, in milliseconds since 1970.
    pub began_ms: u64,
    /// Whether a posse runs it now.
    pub is_running: bool,
    /// The time of the review, in milliseconds since 1970.
    pub now_ms: u64,
}

/// A session's results.
pub struct Review {
    /// Which session this is.
    pub session: Session,
    /// What its journal adds up to.
    pub state: State,
    /// Its first task.
    pub task: Arc<str>,
    /// The map that the session is for, if `posse map` or `posse run` began it. That map has no row.
    pub map: Option<AgentId>,
    /// If that map is a workflow, this has its phases, and its script's result or error.
    pub workflow: Option<Row>,
    /// Failures come first, and otherwise the order is that of the session.
    pub rows: Vec<Row>,
    /// The time in which posse ran and had work.
    pub duration_ms: u64,
    /// What has reached the workspace or the map's branch and is still there, in that order.
    pub patches: Vec<Arc<Patch>>,
    /// Whether to suggest the commands that resume, retry and revert.
    pub suggests_commands: bool,
    pub(crate) spending: Vec<Spending>,
    pub(crate) transcripts: Transcripts,
    pub(crate) has_cut_message: bool,
}

impl Review {
    /// Finishes the reading of a journal.
    ///
    /// # Errors
    ///
    /// Fails if an entry did not follow from those before it.
    pub fn new(mut reader: Reader, session: Session) -> Result<Self, Inconsistent> {
        if let Some(damage) = reader.damage.take() {
            return Err(damage);
        }
        if session.is_running {
            reader.pass_time_until(session.now_ms);
        }
        let Reader { state, mut traces, working_ms, .. } = reader;
        let map = state.session_map();
        let mut maker = RowMaker {
            state: &state,
            traces: &mut traces,
            is_running: session.is_running,
            now_ms: working_ms,
        };
        let mut rows = Vec::new();
        let mut workflow = None;
        if state.has_had_main_task() {
            rows.push(maker.of_agent(AgentId::MAIN));
        }
        for id in state.sub_agents().map(|agent| agent.id) {
            let row = maker.of_agent(id);
            let began_ms = row.spans.iter().map(|span| span.start_ms).min().unwrap_or(0);
            if Some(id) == map && row.kind == RowKind::Workflow {
                workflow = Some(row);
            } else if Some(id) != map || !row.checks.is_empty() {
                // The runs of a final check belong to no item, so a map that has any keeps its row.
                rows.push(row);
            }
            let items = state.items(id).filter(|item| !item.dropped || item.id.is_some());
            rows.extend(items.map(|item| maker.of_item(id, item, began_ms)));
        }
        rows.sort_by_key(|row| row.group);
        Ok(Self {
            patches: delivered_patches(&state, &traces),
            session,
            state,
            task: reader.task.unwrap_or_default(),
            map,
            workflow,
            rows,
            duration_ms: working_ms,
            suggests_commands: true,
            spending: reader.spending,
            transcripts: reader.transcripts,
            has_cut_message: reader.has_cut_message,
        })
    }

    /// The row of the agent or item `name`, which may also be an agent's id.
    ///
    /// # Errors
    ///
    /// Fails with a sentence for the user if no row has that name, or if several have.
    pub fn find(&self, name: &str) -> Result<&Row, String> {
        let plain = |path: &str| {
            let workspace = format!("{}/", self.session.workspace.display());
            path.strip_prefix(&workspace).unwrap_or(path).trim_start_matches("./").to_owned()
        };
        let id = name.parse::<AgentId>().ok();
        let plain_name = plain(name);
        let ways: [&dyn Fn(&Row) -> bool; 3] = [
            &|row| row.name == name,
            &|row| id.is_some_and(|id| row.agents.contains(&id)),
            &|row| plain(&row.name) == plain_name,
        ];
        let shown = text::one_line(name, 200);
        for is_meant in ways {
            let mut found: Vec<_> = self.rows.iter().filter(|row| is_meant(row)).collect();
            // An edited call often keeps the label of the one that it replaces.
            if !found.iter().all(|row| row.is_dropped()) {
                found.retain(|row| !row.is_dropped());
            }
            match found[..] {
                [] => {}
                [row] => return Ok(row),
                ref several => {
                    let ids = several.iter().filter_map(|row| row.id).take(10);
                    let ids: Vec<_> = ids.map(|id| id.to_string()).collect();
                    return Err(format!(
                        "`{shown}` names several; give one's id: {}",
                        ids.join(", ")
                    ));
                }
            }
        }
        let session = &self.session.id;
        Err(format!(
            "{session} has no agent or item `{shown}`; `posse sessions show {session}` lists them"
        ))
    }

    /// The rows that the counts are of: items and sub-agents.
    pub fn counted_rows(&self) -> impl Iterator<Item = &Row> {
        let rows = self.rows.iter().filter(|row| !row.is_dropped());
        rows.filter(|row| matches!(row.kind, RowKind::Item | RowKind::Agent))
    }

    /// The workflow that the session is for, or those that its main agent has started.
    pub fn workflows(&self) -> impl Iterator<Item = &Row> {
        self.workflow.iter().chain(self.rows.iter().filter(|row| row.kind == RowKind::Workflow))
    }
}

/// Work arrives by an edit in the workspace, by a parent's `merge`, or through a map's merge queue.
fn delivered_patches(state: &State, traces: &[Trace]) -> Vec<Arc<Patch>> {
    let mut patches = Vec::new();
    for (id, trace) in (0..).map(AgentId::new).zip(traces) {
        let info = state.info_of(id);
        patches.extend(trace.still_merged().cloned());
        if info.worktree.is_none() {
            patches.extend(trace.edits.iter().cloned());
        } else if state.merges_work_of(id) && info.status.answered() && !state.is_held(id) {
            let seq = trace.landed_at.unwrap_or(u64::MAX);
            patches.extend(trace.changes.current().iter().map(|patch| (seq, patch.clone())));
        }
    }
    patches.sort_by_key(|(seq, _)| *seq);
    patches.into_iter().map(|(_, patch)| patch).collect()
}
