//! `posse ps`: the sessions that run, and those that died with work left.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use posse::{MapProgress, Usage, text};
use posse_core::workflow::PhaseProgress;
use posse_protocol::{Connection, Placement, Snapshot};
use posse_report::{Review, Transcripts};
use posse_store::{Store, Summary};
use posse_tui::describe_phases;
use serde::Serialize;

use super::block_on;
use crate::arguments::Ps;
use crate::background::{self, Address, Purpose};
use crate::output::{WORKERS_COLUMN, table, warn};
use crate::review::{open_store, read_review};
use crate::setup::{CommandResult, home};

/// A list must not wait long for one session.
const PATIENCE: Duration = Duration::from_secs(3);
const PHASES_COLUMNS: usize = 56;
const WORKERS_CHARS: usize = 100;

#[derive(Serialize)]
struct Line {
    id: String,
    workspace: String,
    state: &'static str,
    /// The counts of the session's map, if it is for one.
    progress: Option<MapProgress>,
    /// The counts of each phase, if that map is a workflow.
    #[serde(skip_serializing_if = "Option::is_none")]
    phases: Option<Vec<PhaseProgress>>,
    /// How many agents and maps have a task.
    open_agents: usize,
    /// Those of them that are on workers, or were when the session died.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    placements: Vec<Placement>,
    cost_usd: Option<f64>,
    unconfirmed_usd: f64,
    resume: Option<String>,
}

pub fn ps(arguments: &Ps) -> CommandResult {
    let home = home()?;
    let store = open_store(&home)?;
    let is_running = |id: &str| Store::has_writer(&home.sessions_dir(), id);
    let mut lines = Vec::new();
    // Each of these gives no answer of its own, so its journal must say how it stands.
    let mut silent = BTreeMap::new();
    for address in Address::all(&home) {
        if is_running(&address.session) {
            match block_on(ask(&address))? {
                Ok(line) => {
                    lines.push(line);
                    continue;
                }
                Err(cause) if is_running(&address.session) => warn(&cause),
                Err(_has_just_ended) => {}
            }
        }
        silent.insert(address.session.clone(), address);
    }
    for summary in store.list()? {
        let address = silent.get(&summary.id);
        let is_listed = lines.iter().any(|line| line.id == summary.id);
        if is_listed || (address.is_none() && !may_have_work(&store, &summary)) {
            continue;
        }
        match read_review(&store, &summary, Transcripts::LeftOut) {
            Ok(review)
                if review.session.is_running || review.state.unfinished().next().is_some() =>
            {
                // The address stays, as it is what marks the session as interrupted.
                if let Some(address) = silent.remove(&summary.id)
                    && !review.session.is_running
                {
                    address.remove_socket();
                }
                lines.push(Line::of_review(&review));
            }
            Ok(_) => {}
            Err(failure) => warn(&format!("{}: {}", summary.id, failure.into_cause())),
        }
    }
    // What is left was killed with nothing to do.
    for address in silent.values().filter(|address| !is_running(&address.session)) {
        address.remove();
    }
    lines.sort_by(|one, other| (&one.resume, &one.id).cmp(&(&other.resume, &other.id)));
    if arguments.json {
        return Ok(serde_json::to_string_pretty(&lines)?);
    }
    if lines.is_empty() {
        return Ok("No session is running.".to_owned());
    }
    Ok(table(
        ["ID", "STATE", "PROGRESS", "COST", "FOLDER", WORKERS_COLUMN, "TO RESUME"],
        lines.iter().map(Line::cells),
    ))
}

async fn ask(address: &Address) -> Result<Line, String> {
    let asking = async {
        let Connection { client, snapshot, .. } =
            background::connect(address, Purpose::Ask).await?;
        let is_suspended = snapshot.has_task() && client.is_suspended().await.unwrap_or(false);
        Ok(Line::of_snapshot(snapshot, is_suspended))
    };
    let id = &address.session;
    let silence = |_| format!("the session {id} does not answer; Ctrl-Z may have stopped it");
    tokio::time::timeout(PATIENCE, asking).await.map_err(silence)?
}

fn may_have_work(store: &Store, summary: &Summary) -> bool {
    if summary.is_workflow {
        return store.script_status(summary).ok().is_none_or(|status| status.is_open());
    }
    let has_open_items =
        summary.items.is_none_or(|items| items.passed + items.failed < items.total);
    summary.status.as_deref() == Some("unfinished") || (summary.is_map && has_open_items)
}

impl Line {
    fn new(id: &str, workspace: &Path, state: &'static str, usage: Usage) -> Self {
        Self {
            id: id.to_owned(),
            workspace: workspace.to_string_lossy().into_owned(),
            state,
            progress: None,
            phases: None,
            open_agents: 0,
            placements: Vec::new(),
            cost_usd: usage.cost_usd,
            unconfirmed_usd: usage.unconfirmed_usd,
            resume: None,
        }
    }

    fn of_snapshot(snapshot: Snapshot, is_suspended: bool) -> Self {
        let state = if !snapshot.questions.is_empty() {
            "asking"
        } else if snapshot.waits_for_provider || is_suspended {
            "waiting"
        } else if snapshot.has_task() {
            "working"
        } else {
            "idle"
        };
        let map = snapshot.agents.iter().find(|agent| snapshot.is_for_map && agent.map.is_some());
        Self {
            progress: map.and_then(|map| map.map),
            phases: map.and_then(|map| map.phases.clone()),
            open_agents: snapshot.others_with_task + usize::from(snapshot.main_has_task),
            placements: snapshot.placements,
            ..Self::new(&snapshot.session.id, &snapshot.session.workspace, state, snapshot.usage)
        }
    }

    fn of_review(review: &Review) -> Self {
        let session = &review.session;
        let open_agents = review.state.unfinished().count();
        let state = match (session.is_running, open_agents) {
            (false, _) => "interrupted",
            (true, 0) => "idle",
            (true, _) => "working",
        };
        Self {
            progress: review.map.and_then(|map| review.state.info_of(map).map),
            phases: review.workflow.as_ref().map(|workflow| workflow.phases.clone()),
            open_agents,
            placements: review.state.placements().map(Into::into).collect(),
            resume: (!session.is_running).then(|| review.resume_command()),
            ..Self::new(&session.id, &session.workspace, state, review.state.usage())
        }
    }

    /// Such as `one (a2 a4), two (a3)`. More than fit into a cell are only counted.
    fn describe_workers(&self) -> String {
        let mut agents_by_worker = BTreeMap::<_, Vec<_>>::new();
        for Placement { agent, worker, .. } in &self.placements {
            agents_by_worker.entry(worker).or_default().push(agent.to_string());
        }
        let parts = agents_by_worker
            .iter()
            .map(|(worker, agents)| format!("{worker} ({})", agents.join(" ")));
        let listed = parts.collect::<Vec<_>>().join(", ");
        if listed.chars().count() <= WORKERS_CHARS {
            return listed;
        }
        let agents = text::counted(self.placements.len(), "agent");
        let workers = text::counted(agents_by_worker.len(), "worker");
        format!("{agents} on {workers}; --json lists them")
    }

    fn cells(&self) -> [String; 7] {
        let mut progress = match self.progress {
            Some(counts) => counts.to_string(),
            None => format!("{} with a task", text::counted(self.open_agents, "agent")),
        };
        if let Some(phases) = self.phases.as_ref().filter(|phases| !phases.is_empty()) {
            progress += &format!(": {}", describe_phases(phases, PHASES_COLUMNS));
        }
        let folder = Path::new(&self.workspace).file_name().unwrap_or_default();
        [
            self.id.clone(),
            self.state.to_owned(),
            progress,
            text::cost_apart(self.cost_usd, self.unconfirmed_usd),
            folder.to_string_lossy().into_owned(),
            self.describe_workers(),
            self.resume.clone().unwrap_or_default(),
        ]
    }
}
