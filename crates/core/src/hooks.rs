use async_trait::async_trait;
use serde::Deserialize;

use crate::{Action, AgentId, CallContext, ToolCall, ToolResult};

/// Follows and shapes agents' tasks. The methods stand in the order in which a task meets them.
///
/// Each is awaited before the task goes on, and is dropped if the agent is stopped. A *silent* task
/// is one of the main agent's that the user did not ask for, such as a schedule's.
#[async_trait]
pub trait Hooks: Send + Sync {
    /// Whether it acts for agents of this persona: `main`, or the name of an agent type.
    fn applies_to(&self, _persona: &str) -> bool {
        true
    }

    /// Gives the user's message as it is to be sent, or what to tell them instead of sending it.
    async fn before_user_message(&self, text: String) -> Result<String, String> {
        Ok(text)
    }

    /// Gives additions to the prompt for a whole task. A silent task keeps those of the one before.
    async fn prompt_contributions(&self, _context: &CallContext) -> Vec<Contribution> {
        Vec::new()
    }

    /// Gives additions for one request. A task's rounds are counted from 1.
    async fn before_request(&self, _context: &CallContext, _round: u32) -> Vec<Contribution> {
        Vec::new()
    }

    /// Hears more of a reply. What streams while it is busy comes as one chunk.
    async fn after_chunk(&self, _context: &CallContext, _chunk: &str) {}

    /// This runs **before** the call does: "after" means after the model has asked for it. It gives a
    /// reason to block the call, before the gate sees it. A call that will fail has no `action`.
    async fn after_tool_call(
        &self,
        _context: &CallContext,
        _call: &ToolCall,
        _action: Option<&Action>,
    ) -> Option<String> {
        None
    }

    /// Sees a call's result before the model does, and may add to its output or its images.
    async fn after_tool_result(
        &self,
        _context: &CallContext,
        _call: &ToolCall,
        _result: &mut ToolResult,
    ) {
    }

    /// Hears a task's answer. If it steers the agent meanwhile, the task goes on.
    async fn after_message(&self, _context: &CallContext, _text: &str) {}

    /// Lets go of what it keeps for the task of `agent`, however that has ended.
    fn release(&self, _agent: AgentId) {}

    /// Hears that everything has been stopped.
    async fn after_emergency_stop(&self) {}
}

/// Text for a prompt.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct Contribution {
    /// Where it goes.
    pub placement: Placement,
    /// The text.
    pub text: String,
    /// In one place, lower ones come first.
    #[serde(default)]
    pub priority: f64,
}

impl Contribution {
    /// One of priority 0.
    pub fn new(placement: Placement, text: impl Into<String>) -> Self {
        Self { placement, text: text.into(), priority: 0.0 }
    }
}

/// The places in a request, first to last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Placement {
    /// The start of the system prompt.
    SystemPre,
    /// After what the agent is, and before its surroundings.
    PersonaPost,
    /// After those, for advice on tools.
    ToolGuidance,
    /// The section *Current Resources*.
    #[serde(skip)]
    Resources,
    /// The section *User Information*.
    #[serde(skip)]
    User,
    /// The end of the system prompt.
    SystemPost,
    /// After the conversation, where it spoils no cache. It is not kept.
    #[serde(skip)]
    RequestEnd,
}
