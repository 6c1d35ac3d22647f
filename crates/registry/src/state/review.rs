//! What a review of a session needs from its state. None of it is part of the public API.

use posse_core::stored::Note;
use posse_core::{AgentId, AgentInfo, AgentKind, BuiltInTool, CallStatus, MapItem, ToolResult};

use super::{Agent, State};

/// How much an agent's notes say of what it has changed.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ChangeCoverage {
    has_patch: bool,
    /// Whether it has made a call that may have changed files of which there is no note.
    has_gap: bool,
    /// How many edits have a note, and no result yet.
    edits_awaiting_result: u32,
}

impl ChangeCoverage {
    pub fn follow_note(&mut self, note: &Note) {
        match note {
            Note::Edited { .. } => {
                self.has_patch = true;
                self.edits_awaiting_result += 1;
            }
            Note::Worked { .. } => {
                self.has_patch = true;
                self.has_gap = false;
            }
            _ => {}
        }
    }

    pub fn follow_result(&mut self, result: &ToolResult) {
        use BuiltInTool::*;
        match BuiltInTool::named(&result.name) {
            _ if result.status == CallStatus::Refused => {}
            Some(Edit | Write) if result.status != CallStatus::Ok => {}
            // Releases before notes made such calls too.
            Some(Edit | Write) if self.edits_awaiting_result == 0 => self.has_gap = true,
            Some(Edit | Write) => self.edits_awaiting_result -= 1,
            Some(Read | Grep | Find | Ls | Ask) => {}
            Some(Agents | Subagent | GetSubagentResult | SteerSubagent) => {}
            Some(Bash | Jobs | Window) | None => self.has_gap = true,
        }
    }
}

impl Agent {
    pub(super) fn follow_note(&mut self, note: &Note) {
        self.coverage.follow_note(note);
        self.waiting_attempt = self.attempt().filter(|_| *note == Note::Waiting);
        if let Note::Placed(worker) = note {
            self.placement = self.attempt().map(|attempt| (attempt, worker.clone()));
        }
    }

    fn attempt(&self) -> Option<u64> {
        self.task()?.attempt
    }
}

/// Where to find what an agent, or an item with all of its agents, has changed.
#[derive(Clone, Debug, Default)]
pub struct ChangeSources {
    /// The agents whose notes have the changes, oldest first.
    pub agents: Vec<AgentId>,
    /// Whether those notes have every change. Outside a worktree, what a command changes is unknown.
    pub are_complete: bool,
}

#[doc(hidden)]
impl State {
    /// The kind of the agent `id`, which must exist.
    pub fn kind(&self, id: AgentId) -> AgentKind {
        self.agent(id).kind
    }

    /// Whether every sub-agent and item at work waits for its provider. With none, the main agent counts.
    pub fn waits_for_provider(&self) -> bool {
        let agents = self.unfinished().map(|id| self.agent(id));
        let at_work = agents.filter(|agent| !agent.kind.has_items() && agent.attempt().is_some());
        let at_work: Vec<_> = at_work.collect();
        let waits = |agent: &&Agent| agent.waiting_attempt == agent.attempt();
        at_work.iter().any(waits)
            && at_work.iter().all(|agent| waits(agent) || agent.kind == AgentKind::Main)
    }

    /// The id, the name and the worker's name of each agent whose open attempt is on a worker.
    pub fn placements(&self) -> impl Iterator<Item = (AgentId, &str, &str)> {
        self.unfinished().map(|id| self.agent(id)).filter_map(|agent| {
            let (attempt, worker) = agent.placement.as_ref()?;
            (agent.attempt() == Some(*attempt)).then_some((agent.id, &*agent.spec.name, &**worker))
        })
    }

    /// How the agent `id` stands, which must exist.
    pub fn info_of(&self, id: AgentId) -> AgentInfo {
        self.info(id)
    }

    /// The map that the session is for: one that the host began, with no task for the main agent.
    pub fn session_map(&self) -> Option<AgentId> {
        self.maps.keys().next().copied().filter(|_| !self.has_had_main_task())
    }

    /// The items of `map`, without their answers. Another kind of agent has none.
    pub fn items(&self, map: AgentId) -> impl Iterator<Item = MapItem> {
        let map = self.maps.get(&map);
        (0..).map_while(move |index| map?.item(index))
    }

    /// Whether `id` is the agent of an item whose work is merged as soon as it has passed.
    pub fn merges_work_of(&self, id: AgentId) -> bool {
        self.agent(id).spec.item.as_ref().is_some_and(|item| item.merges)
    }

    /// Whether `id` is the agent of an item that waits for its map's final check.
    pub fn is_held(&self, id: AgentId) -> bool {
        self.kind(id).map().is_some_and(|map| self.maps[&map].held.contains(&id))
    }

    /// The agents that the item of `id` had before it, and then `id` itself.
    pub fn agents_of_item(&self, id: AgentId) -> Vec<AgentId> {
        let earlier = self.agent(id).spec.item.iter().flat_map(|item| &item.replaces);
        earlier.copied().chain([id]).collect()
    }

    /// Says where the changes of `id` are, and those of its item's earlier agents.
    pub fn change_sources(&self, id: AgentId) -> ChangeSources {
        let mut sources = ChangeSources { agents: Vec::new(), are_complete: true };
        for agent in self.agents_of_item(id).into_iter().map(|id| self.agent(id)) {
            // The work that an earlier agent failed with has stayed in its worktree.
            if agent.id != id && agent.spec.worktree.is_some() && !agent.has_answered() {
                continue;
            }
            sources.are_complete &= !agent.coverage.has_gap;
            if agent.coverage.has_patch {
                sources.agents.push(agent.id);
            }
        }
        sources
    }
}
