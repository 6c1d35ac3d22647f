//! The agents widget. It follows events to show which agents and jobs work, and on what.

mod agent;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use posse_core::{AgentId, Event, EventKind, JobId, JobInfo, JobKind, Status, text};
use posse_protocol::Snapshot;
use ratatui_core::text::Span;

use self::agent::{Agent, WRITING};
use crate::blocks::call_summary;
use crate::cells::{self, ACCENT, BOLD, DIM, JOB, PLAIN, Row, WARN, span};
use crate::waits::Waits;

pub(crate) const MAX_ROWS: usize = 12;
pub(crate) const FRAME: Duration = Duration::from_millis(100);
#[derive(Default)]
pub(crate) struct Board {
    /// Every agent of the session, including the main agent.
    pub agents: BTreeMap<AgentId, Agent>,
    pub jobs: BTreeMap<JobId, JobInfo>,
    pub selected: Option<Item>,
    waits: Waits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Item {
    Agent(AgentId),
    Job(JobId),
}

impl Board {
    /// Makes a board that starts with the agents of a resumed session.
    pub fn of(snapshot: &Snapshot) -> Self {
        let agents = snapshot.agents.iter().cloned().map(|info| {
            let status = Some(if info.status.is_open() { Status::Queued } else { info.status });
            (
                info.id,
                Agent {
                    name: info.name,
                    agent_type: info.agent_type,
                    status,
                    map: info.map,
                    phases: info.phases,
                    ..Agent::default()
                },
            )
        });
        let mut board = Self { agents: agents.collect(), ..Self::default() };
        for task in &snapshot.tasks {
            let agent = board.agents.entry(task.agent).or_default();
            agent.task = text::one_line(&task.description, 200);
            agent.turns = task.turns;
            agent.tool_uses = task.tool_uses;
            agent.tokens = task.tokens;
            agent.context_tokens = task.context_tokens;
        }
        board
    }

    /// Makes the board of a session that is at work already. Times count from `now`.
    pub fn of_running(snapshot: &Snapshot, now: Instant) -> Self {
        let mut board = Self::of(snapshot);
        let running = snapshot.agents.iter().filter(|info| info.status == Status::Running);
        let main = snapshot.main_has_task.then_some(AgentId::MAIN);
        for id in running.map(|info| info.id).chain(main) {
            let agent = board.agents.entry(id).or_default();
            agent.status = Some(Status::Running);
            agent.since = Some(now);
            agent.doing = "working".into();
        }
        board
    }

    pub fn follow(&mut self, event: &Event, now: Instant) {
        self.waits.follow(&event.kind);
        let agent = self.agents.entry(event.agent).or_default();
        // A client that fell behind may have lost the event that the task started.
        if agent.status == Some(Status::Queued)
            && matches!(event.kind, EventKind::TurnCompleted { .. })
        {
            agent.status = Some(Status::Running);
            agent.since = Some(now);
        }
        match &event.kind {
            EventKind::Created(label) => {
                agent.name.clone_from(&label.name);
                agent.agent_type.clone_from(&label.agent_type);
            }
            EventKind::TaskQueued { text } if !agent.is_running() => {
                agent.status = Some(Status::Queued);
                agent.task =
                    text::one_line(text::head(text.as_deref().unwrap_or_default(), 400), 200);
            }
            &EventKind::TaskStarted { context_window, turns, max_turns } => {
                if !agent.is_running() {
                    agent.since = Some(now);
                }
                agent.status = Some(Status::Running);
                agent.doing = "thinking".into();
                agent.turns = turns;
                agent.max_turns = max_turns;
                agent.context_window = context_window;
            }
            EventKind::MapProgress(counts) => {
                if !agent.is_running() {
                    agent.status = Some(Status::Running);
                    agent.since = Some(now);
                }
                agent.map = Some(*counts);
            }
            EventKind::Phases { phases } => agent.phases = Some(phases.clone()),
            EventKind::Logged { text } => agent.logged = Some(text::one_line(text, 200)),
            EventKind::Text { .. } => WRITING.clone_into(&mut agent.doing),
            EventKind::Reasoning { .. } => "thinking".clone_into(&mut agent.doing),
            EventKind::Retrying { error, .. } => {
                agent.doing = text::one_line(&format!("retrying: {error}"), 120)
            }
            EventKind::TurnCompleted { usage, .. } => {
                agent.turns += 1;
                agent.tokens += usage.tokens();
                agent.context_tokens = usage.tokens();
                agent.doing = "waiting".into();
            }
            EventKind::Compacted { tokens_after, .. } => agent.context_tokens = *tokens_after,
            EventKind::ToolCalled { name, arguments, .. } => {
                agent.doing = call_summary(name, arguments)
            }
            EventKind::ToolFinished { .. } => {
                agent.tool_uses += 1;
                agent.doing = "thinking".into();
            }
            EventKind::Suspended { .. } if agent.status.is_some() => {
                agent.status = Some(Status::Queued)
            }
            EventKind::Completed { outcome, .. }
            | EventKind::Failed { outcome, .. }
            | EventKind::TaskEnded(outcome) => {
                agent.status = Some(outcome.status);
                agent.logged = None;
                agent.tool_uses = 0;
                agent.tokens = 0;
                agent.since = Some(now);
            }
            EventKind::JobStarted(job) => {
                self.jobs.insert(job.label.id, job.clone());
            }
            EventKind::JobDue { label, next_ms, .. } => {
                self.jobs.entry(label.id).and_modify(|job| job.due_ms = *next_ms);
            }
            EventKind::JobEnded { label, .. } => {
                self.jobs.remove(&label.id);
            }
            _ => {}
        }
        let has_ended = matches!(
            event.kind,
            EventKind::Completed { .. } | EventKind::Failed { .. } | EventKind::TaskEnded(_)
        );
        // After an interrupt, no agent is left to report that a wait is over.
        if has_ended && self.waits.first().is_some() && !self.agents.values().any(Agent::is_running)
        {
            self.waits = Waits::default();
        }
    }

    pub fn main(&self) -> Option<&Agent> {
        self.agents.get(&AgentId::MAIN).filter(|main| main.is_running())
    }

    fn sub_agents(&self) -> impl Iterator<Item = (AgentId, &Agent)> {
        self.agents.iter().filter(|(id, _)| **id != AgentId::MAIN).map(|(id, agent)| (*id, agent))
    }

    pub fn open_agents(&self) -> usize {
        self.sub_agents().filter(|(_, agent)| agent.status.is_some_and(Status::is_open)).count()
    }

    /// When the rows next change by themselves, if they do.
    pub fn next_change(&self, now: Instant) -> Option<Instant> {
        let moves =
            self.agents.values().any(|agent| agent.is_running() || agent.has_just_ended(now));
        moves.then_some(now + FRAME)
    }

    /// Lists what has a row: the running agents, the jobs, and then the agents that have just
    /// ended.
    pub fn items(&self, now: Instant) -> Vec<Item> {
        let running = self.sub_agents().filter(|(_, agent)| agent.is_running());
        let is_kept =
            |id, agent: &Agent| agent.has_just_ended(now) || self.selected == Some(Item::Agent(id));
        let ended =
            self.sub_agents().filter(|(id, agent)| !agent.is_running() && is_kept(*id, agent));
        let monitors = self.jobs.values().filter(|job| job.label.kind == JobKind::Monitor);
        let schedules = self.jobs.values().filter(|job| job.label.kind == JobKind::Schedule);
        let jobs = monitors
            .chain(schedules.filter(|job| job.due_ms.is_some()).min_by_key(|job| job.due_ms));
        let agent = |(id, _)| Item::Agent(id);
        running
            .map(agent)
            .chain(jobs.map(|job| Item::Job(job.label.id)))
            .chain(ended.map(agent))
            .collect()
    }

    /// Returns at most `most` rows, which include the selected row.
    pub fn rows(&self, columns: usize, most: usize, now: Instant) -> Vec<Row> {
        let wait = self.waits.first().filter(|_| most > 0).map(|wait| {
            let cause = text::one_line(&wait.error, 200);
            let words = format!("  ◷ {}: {cause}", Waits::describe(wait));
            cells::clip(cells::row(words, WARN), columns)
        });
        let mut rows = Vec::from_iter(wait);
        rows.extend(self.rows_of_work(columns, most - rows.len(), now));
        rows
    }

    fn rows_of_work(&self, columns: usize, most: usize, now: Instant) -> Vec<Row> {
        let items = self.items(now);
        let queued =
            self.sub_agents().filter(|(_, agent)| agent.status == Some(Status::Queued)).count();
        let most = most.min(MAX_ROWS);
        let room = if queued > 0 || items.len() > most { most.saturating_sub(1) } else { most };
        let selected = items.iter().position(|item| Some(*item) == self.selected);
        let shown: Vec<_> = items
            .iter()
            .skip(selected.map_or(0, |at| (at + 1).saturating_sub(room)))
            .take(room)
            .collect();
        let names = shown.iter().filter_map(|item| match item {
            Item::Agent(id) => Some(span(&self.agents[id].name, PLAIN).width()),
            Item::Job(_) => None,
        });
        let name_width = names.max().unwrap_or(0).min(columns / 4);
        let row = |item: &&Item| {
            let mark = span(if Some(**item) == self.selected { "❯ " } else { "  " }, ACCENT);
            let spans = match item {
                Item::Agent(id) => self.agents[id].row(name_width, columns, now),
                Item::Job(id) => job_row(&self.jobs[id]),
            };
            cells::clip([vec![mark], spans].concat().into(), columns)
        };
        let mut rows = Vec::new();
        let mut spare_rows = room - shown.len();
        for item in &shown {
            rows.push(row(item));
            if let Item::Agent(id) = item
                && let Some(line) = &self.agents[id].logged
                && spare_rows > 0
            {
                spare_rows -= 1;
                rows.push(cells::clip(cells::row(format!("    └ {line}"), DIM), columns));
            }
        }

        let mut counts = Vec::new();
        let hidden = items.len() - shown.len();
        if hidden > 0 {
            counts.push(format!("+{hidden} more"));
        }
        if queued > 0 {
            counts.push(format!("{queued} queued"));
        }
        if most > 0 && !counts.is_empty() {
            let row = cells::row(format!("    {}", counts.join(" · ")), DIM);
            rows.push(cells::clip(row, columns));
        }
        rows
    }
}

/// A job's row has no countdown, so that an idle session has nothing to redraw.
fn job_row(job: &JobInfo) -> Vec<Span<'static>> {
    let (icon, state) = match job.due_ms.filter(|_| job.label.kind == JobKind::Schedule) {
        Some(due) => ("◷ ", format!("due {}", cells::clock_time(due, "%H:%M"))),
        None => ("◉ ", "watching".to_owned()),
    };
    let text = text::one_line(text::head(&job.text, 400), 200);
    vec![
        span(icon, JOB),
        span(&job.label.name, BOLD),
        span(format!(" {state}"), PLAIN),
        span(format!("  {text}"), DIM),
    ]
}

#[cfg(test)]
mod tests {
    use posse_core::AgentSpec;
    use posse_core::{AgentLabel, Outcome, Usage};

    use super::*;

    fn busy(names: &[&str], running: usize, now: Instant) -> Board {
        let mut board = Board::default();
        for (number, name) in (1..).zip(names) {
            let (id, mut spec) = (AgentId::new(number), AgentSpec::new(*name));
            spec.agent_type = "Explore".into();
            let label = AgentLabel::new(id, &spec);
            let events = [
                EventKind::Created(label.clone()),
                EventKind::TaskQueued { text: Some("Find every caller\nof the parser".into()) },
                EventKind::TaskStarted { context_window: 100_000, turns: 0, max_turns: 20 },
                EventKind::TurnCompleted {
                    text: String::new(),
                    model: String::new(),
                    usage: Usage::new(12_000, 300),
                },
                EventKind::ToolCalled {
                    call: String::new(),
                    name: "grep".into(),
                    arguments: serde_json::json!({"pattern": name}),
                },
                EventKind::Failed { label, outcome: Outcome::new(Status::Error, "").into() },
            ];
            let count = if number == 1 {
                6
            } else if number as usize <= running {
                5
            } else {
                2
            };
            events
                .into_iter()
                .take(count)
                .for_each(|kind| board.follow(&Event::new(id, kind), now));
        }
        board
    }

    #[test]
    fn rows_give_up_detail_as_the_screen_narrows() {
        let now = Instant::now();
        let board = busy(&["broken", "parser", "語語", "next", "last"], 3, now);
        let screens = [130, 80, 40, 20]
            .map(|columns| cells::shown(&board.rows(columns, 12, now + Duration::from_secs(5))));
        insta::assert_snapshot!(screens.join("\n\n"));
        assert!(
            !cells::shown(&board.rows(80, 12, now + agent::SHOWN_AFTER_END)).contains("broken")
        );
    }

    #[test]
    fn odd_names_are_clipped_by_cells_and_the_rest_are_counted() {
        let now = Instant::now();
        let mut board =
            busy(&["語".repeat(40).as_str(), "👩‍👩‍👧🦀", "a\tb", "\x1b[31mred"].repeat(5), 20, now);
        board.selected = Some(Item::Agent(AgentId::new(19)));
        for columns in 1..=120 {
            let rows = board.rows(columns, 99, now);
            assert!(rows.len() == 12 && rows.iter().all(|row| cells::width(row) <= columns));
            assert!(!cells::shown(&rows).contains(['\x1b', '\t']));
        }
        let shown = cells::shown(&board.rows(80, 99, now));
        assert!(shown.ends_with("+9 more") && shown.contains('❯'), "{shown}");
    }
}
