//! The kinds of agent, and what sets them apart.

use crate::{AgentId, AgentSpec, Assignment};

/// Every kind has an id, a task and a result. Code that treats them differently matches on this
/// type without a wildcard, so that a new kind does not compile until each such place has an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AgentKind {
    /// The agent that the user talks to.
    Main,
    /// An agent that was spawned by the main agent, the host or a schedule.
    SubAgent,
    /// One task over many items. A map runs no model itself.
    Map,
    /// A map whose items are the calls of a script. The script is what its attempts run.
    Workflow,
    /// The agent that works on one item of a map, or on one call of a workflow.
    Item {
        /// The map or the workflow.
        map: AgentId,
    },
}

impl AgentKind {
    /// The kind of an agent as it is created. A map is a sub-agent until it is given its items.
    pub fn at_creation(id: AgentId, spec: &AgentSpec) -> Self {
        match &spec.item {
            Some(item) => Self::Item { map: item.map },
            None if id == AgentId::MAIN => Self::Main,
            None => Self::SubAgent,
        }
    }

    /// Whether the agent's task counts against the cap on agents that run at once.
    pub fn takes_slot(self) -> bool {
        match self {
            Self::SubAgent | Self::Item { .. } => true,
            Self::Main | Self::Map | Self::Workflow => false,
        }
    }

    /// Whether someone started the agent by name, and so finds it in lists, waits for it and gets
    /// its result. An item is reached only through its map.
    pub fn is_listed(self) -> bool {
        match self {
            Self::SubAgent | Self::Map | Self::Workflow => true,
            Self::Main | Self::Item { .. } => false,
        }
    }

    /// Whether the agent's processes and tabs outlast a task. A server that the user asked for must
    /// keep running.
    pub fn keeps_processes(self) -> bool {
        match self {
            Self::Main => true,
            Self::SubAgent | Self::Map | Self::Workflow | Self::Item { .. } => false,
        }
    }

    /// The map that the agent works for, if the agent is an item.
    pub fn map(self) -> Option<AgentId> {
        match self {
            Self::Item { map } => Some(map),
            Self::Main | Self::SubAgent | Self::Map | Self::Workflow => None,
        }
    }

    /// Whether the agent's work is done by the agents of its items, so that it runs no model.
    pub fn has_items(self) -> bool {
        match self {
            Self::Map | Self::Workflow => true,
            Self::Main | Self::SubAgent | Self::Item { .. } => false,
        }
    }
}

impl Assignment {
    /// The kind of the agent to run.
    #[doc(hidden)]
    pub fn kind(&self) -> AgentKind {
        if self.final_check_of.is_some() {
            AgentKind::Map
        } else if self.script.is_some() {
            AgentKind::Workflow
        } else {
            AgentKind::at_creation(self.agent, &self.spec)
        }
    }
}
