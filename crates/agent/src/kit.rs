//! What one agent works with, and the factory that builds it.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use posse_core::{AgentId, AgentSpec, Hooks, Link, Model, Place, Thinking};
use posse_gate::{Mode, Policy};

use crate::Toolbox;

/// Everything that one agent works with: its model, prompt, tools and rules.
#[derive(Clone)]
pub struct Kit {
    /// The agent's model.
    pub model: Arc<dyn Model>,
    /// How hard the model thinks.
    pub thinking: Option<Thinking>,
    /// The system prompt.
    pub system: Arc<str>,
    /// The mode that the system prompt names.
    pub stated_mode: Mode,
    /// The tools that the agent is offered.
    pub tools: Arc<Toolbox>,
    /// The hooks that apply to the agent's persona, in order.
    pub hooks: Arc<[Arc<dyn Hooks>]>,
    /// The agent's own rules for the gate.
    pub policy: Arc<Policy>,
    /// The folder in which the agent works.
    pub workspace: Arc<Path>,
    /// The value that [`Kits::edition`] had when the tools were chosen.
    pub edition: u64,
}

/// A factory that builds a [`Kit`] from an agent's description, which is plain data.
#[async_trait]
pub trait Kits: Send + Sync {
    /// Starts the sources of tools that are not available at once, such as MCP servers, and waits a
    /// moment for them. Their warnings are published through `link`.
    async fn get_ready(&self, link: &Arc<dyn Link>);

    /// Stops everything that [`Kits::get_ready`] started.
    async fn shut_down(&self);

    /// A version number that rises whenever the available tools may have changed.
    fn edition(&self) -> u64;

    /// Builds the kit of `agent`, which works in `worktree` if it has one.
    ///
    /// # Errors
    ///
    /// Returns a message that says why the agent cannot have a kit.
    fn kit(
        &self,
        agent: AgentId,
        spec: &AgentSpec,
        worktree: Option<&Place>,
    ) -> Result<Kit, String>;
}
