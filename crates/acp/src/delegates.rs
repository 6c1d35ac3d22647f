//! Sub-agents, maps and workflows, as an editor is shown them.
//!
//! Each task of one is a tool call with live progress. If the editor knows sub-agents, each also is
//! a session of its own, which that call leads to. The agents of items are never shown, as a map can
//! have thousands. Their questions are asked where their map is.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use posse_core::{AgentId, AgentLabel, Event, EventKind, Outcome, Status, text};
use posse_protocol::Snapshot;

use crate::acp::{self, SessionUpdate};
use crate::calls;
use crate::view::{View, chunk};

pub(crate) struct Delegates {
    view: Rc<View>,
    has_child_sessions: bool,
    names: HashMap<AgentId, String>,
    /// The map of each item's agent that is at work.
    maps: HashMap<AgentId, AgentId>,
    at_work: BTreeMap<AgentId, Task>,
    cards_made: u64,
    /// Sets this run's cards apart from any that the editor has kept of an earlier one.
    opened_at: u64,
}

#[derive(Default)]
struct Task {
    card: String,
    /// What the agent did last, or a map's counts.
    doing: String,
    /// A workflow's phases.
    phases: String,
    /// A workflow's latest line.
    logged: String,
    has_news: bool,
}

impl Delegates {
    pub fn new(view: Rc<View>, snapshot: &Snapshot) -> Self {
        let has_child_sessions = view.server.capabilities.borrow().subagents.is_some();
        Self {
            view,
            has_child_sessions,
            names: snapshot.agents.iter().map(|agent| (agent.id, agent.name.clone())).collect(),
            maps: HashMap::new(),
            at_work: BTreeMap::new(),
            cards_made: 0,
            opened_at: snapshot.seq,
        }
    }

    fn child_session(&self, agent: AgentId) -> String {
        format!("{}/{agent}", self.view.id)
    }

    /// The editor's session that shows the text and the calls of `agent`, if one does.
    pub fn session_of(&self, agent: AgentId) -> Option<String> {
        if agent == AgentId::MAIN {
            return Some(self.view.id.clone());
        }
        (self.has_child_sessions && self.at_work.contains_key(&agent))
            .then(|| self.child_session(agent))
    }

    /// The editor's session in which `agent` asks its questions.
    pub fn session_for_question(&self, agent: AgentId) -> String {
        let shown = self.maps.get(&agent).copied().unwrap_or(agent);
        self.session_of(shown).unwrap_or_else(|| self.view.id.clone())
    }

    /// Takes in an event that is not about the main agent.
    pub async fn follow(&mut self, Event { agent, kind, .. }: &Event) {
        if let EventKind::Created(label) | EventKind::Resumed(label) = kind {
            self.learn(label);
        }
        match kind {
            EventKind::Completed { outcome, .. } | EventKind::Failed { outcome, .. } => {
                self.maps.remove(agent);
                return self.end(*agent, outcome).await;
            }
            EventKind::Created(_)
            | EventKind::Resumed(_)
            | EventKind::Started(_)
            | EventKind::TaskQueued { .. }
            | EventKind::MapProgress(_) => self.begin(*agent).await,
            _ => {}
        }
        let child = self.session_of(*agent);
        let Some(task) = self.at_work.get_mut(agent) else { return };
        match kind {
            EventKind::TaskQueued { text: Some(text) }
            | EventKind::Steered { message: text, .. } => {
                if let Some(child) = child {
                    self.view
                        .server
                        .editor
                        .update(&child, SessionUpdate::UserMessageChunk(chunk(text)))
                        .await;
                }
                return;
            }
            EventKind::Started(_) | EventKind::Resumed(_) => "thinking".clone_into(&mut task.doing),
            EventKind::ToolCalled { name, arguments, .. } => {
                task.doing = self.view.server.host.describe_call(name, arguments);
            }
            EventKind::Retrying { error, .. } => {
                task.doing = text::one_line(&format!("retrying: {error}"), 200)
            }
            EventKind::MapProgress(counts) => task.doing = counts.to_string(),
            EventKind::Phases { phases } => {
                task.phases = Vec::from_iter(phases.iter().map(ToString::to_string)).join(", ");
            }
            EventKind::Logged { text } => task.logged = text::one_line(text, 200),
            _ => return,
        }
        task.has_news = true;
    }

    fn learn(&mut self, label: &AgentLabel) {
        if let Some(map) = label.map {
            self.maps.insert(label.id, map);
        } else {
            self.names.insert(label.id, label.name.clone());
        }
    }

    /// Shows a task of `agent`, unless one is shown or the agent is an item's.
    async fn begin(&mut self, agent: AgentId) {
        let Some(name) = self.names.get(&agent).filter(|_| !self.at_work.contains_key(&agent))
        else {
            return;
        };
        self.cards_made += 1;
        let card = format!("agent-{}-{}", self.opened_at, self.cards_made);
        if self.has_child_sessions {
            let can_cancel = acp::SubagentSessionCapabilities::new()
                .cancel(acp::SessionCancelCapabilities::new());
            let child = acp::SubagentUpdate::new(self.child_session(agent))
                .title(name.clone())
                .capabilities(can_cancel)
                .state(acp::StateUpdate::Running(acp::RunningStateUpdate::new()));
            self.view.send(SessionUpdate::SubagentUpdate(child)).await;
        }
        let call = acp::ToolCall::new(card.clone(), format!("[{name}]"))
            .kind(acp::ToolKind::Think)
            .status(acp::ToolCallStatus::InProgress)
            .content(self.content(agent, "queued"));
        self.view.send(SessionUpdate::ToolCall(call)).await;
        self.at_work.insert(agent, Task { card, ..Task::default() });
    }

    async fn end(&mut self, agent: AgentId, outcome: &Outcome) {
        let Some(task) = self.at_work.remove(&agent) else { return };
        let parts = [outcome.error.as_deref(), Some(&*outcome.result), outcome.changes.as_deref()];
        let said: Vec<_> =
            parts.into_iter().flatten().filter(|part| !part.trim().is_empty()).collect();
        let fields = acp::ToolCallUpdateFields::new()
            .status(calls::status(!outcome.status.answered()))
            .content(self.content(agent, &said.join("\n")));
        self.view.send(calls::change(task.card, fields)).await;
        if self.has_child_sessions {
            let idle = acp::IdleStateUpdate::new().stop_reason(stop_reason(outcome));
            let child = acp::SubagentUpdate::new(self.child_session(agent))
                .state(acp::StateUpdate::Idle(idle));
            self.view.send(SessionUpdate::SubagentUpdate(child)).await;
        }
    }

    fn content(&self, agent: AgentId, text: &str) -> Vec<acp::ToolCallContent> {
        let mut content = vec![calls::verbatim(text)];
        if self.has_child_sessions {
            content.push(acp::ToolCallContent::Session(acp::SessionReference::new(
                self.child_session(agent),
            )));
        }
        content
    }

    pub fn has_news(&self) -> bool {
        self.at_work.values().any(|task| task.has_news)
    }

    /// Sends the progress that has changed. Many events may have led to it.
    pub async fn send_progress(&mut self) {
        for (&agent, task) in self.at_work.iter().filter(|(_, task)| task.has_news) {
            let lines = [&*task.doing, &*task.phases, &*task.logged];
            let progress =
                Vec::from_iter(lines.into_iter().filter(|line| !line.is_empty())).join("\n");
            let fields = acp::ToolCallUpdateFields::new().content(self.content(agent, &progress));
            self.view.send(calls::change(task.card.clone(), fields)).await;
        }
        self.at_work.values_mut().for_each(|task| task.has_news = false);
    }
}

fn stop_reason(outcome: &Outcome) -> acp::IdleStopReason {
    match outcome.status {
        status if status.answered() => acp::IdleStopReason::EndTurn,
        Status::Stopped => acp::IdleStopReason::Cancelled,
        Status::Aborted => acp::IdleStopReason::MaxTurnRequests,
        _ => acp::IdleStopReason::Error(acp::ErrorStopReason::new()),
    }
}
