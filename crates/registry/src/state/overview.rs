//! What a screen needs of the state when it has missed the events, as after a resume.

use posse_core::{AgentId, JobEnding, JobKind, JobLabel, Notice, Usage};

use super::State;

/// How far a sub-agent has come with its task.
pub struct TaskOverview<'a> {
    /// The sub-agent.
    pub agent: AgentId,
    /// The start of the task's text.
    pub description: &'a str,
    /// How many replies the task has had.
    pub turns: u32,
    /// How many of its calls have a result.
    pub tool_uses: u32,
    /// What the task has used.
    pub usage: Usage,
    /// How many tokens the latest request and its reply had.
    pub context_tokens: u64,
}

impl State {
    /// The task of each sub-agent and map that has one.
    #[doc(hidden)]
    pub fn task_overviews(&self) -> impl Iterator<Item = TaskOverview<'_>> {
        self.listed().filter_map(|agent| {
            let task = agent.task()?;
            Some(TaskOverview {
                agent: agent.id,
                description: &task.description,
                turns: task.turns,
                tool_uses: task.tool_uses,
                usage: task.usage,
                context_tokens: task.context_tokens,
            })
        })
    }

    /// The monitors that have ended, and whose agents have not been told yet.
    #[doc(hidden)]
    pub fn ended_monitors(&self) -> impl Iterator<Item = (&JobLabel, &JobEnding)> {
        let owners = self.agents.first().into_iter().chain(self.listed());
        owners.flat_map(|agent| agent.inbox.values()).filter_map(|notice| match notice {
            Notice::JobEnded(label, ending) if label.kind == JobKind::Monitor => {
                Some((&**label, &**ending))
            }
            _ => None,
        })
    }

    /// The map, the name and the usage of each agent of an item. An item that was done again has
    /// several agents.
    #[doc(hidden)]
    pub fn item_usages(&self) -> impl Iterator<Item = (AgentId, &str, Usage)> {
        self.agents
            .iter()
            .filter_map(|agent| Some((agent.kind.map()?, &*agent.spec.name, agent.usage)))
    }
}
