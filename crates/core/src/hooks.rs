use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{Action, AgentId, CallContext, ToolCall, ToolResult};

/// Observes and changes agents' tasks. The methods are listed in the order in which a task calls
/// them.
///
/// Each method is awaited before the task goes on, and is dropped if the agent is stopped. A
/// *silent* task is a task of the main agent that the user did not ask for, such as a schedule's.
#[async_trait]
pub trait Hooks: Send + Sync {
    /// Whether these hooks apply to agents of this persona, which is `main` or the name of an agent
    /// type.
    fn applies_to(&self, _persona: &str) -> bool {
        true
    }

    /// Returns the user's message as it is to be sent.
    ///
    /// # Errors
    ///
    /// An error blocks the message, and its text is shown to the user.
    async fn before_user_message(&self, text: String) -> Result<String, String> {
        Ok(text)
    }

    /// Returns additions to the prompt for a whole task. A silent task keeps the additions of the
    /// task before it.
    async fn prompt_contributions(&self, _context: &CallContext) -> Vec<Contribution> {
        Vec::new()
    }

    /// Returns additions for one request. A task's rounds are counted from 1.
    async fn before_request(&self, _context: &CallContext, _round: u32) -> Vec<Contribution> {
        Vec::new()
    }

    /// Returns notices that join the conversation before the next request, and stay in it.
    #[doc(hidden)]
    async fn take_notices(&self, _context: &CallContext) -> Vec<String> {
        Vec::new()
    }

    /// Receives more text of a reply. Text that streams while this method runs comes as one chunk.
    async fn after_chunk(&self, _context: &CallContext, _chunk: &str) {}

    /// Rules on `action` before the gate does. There is no `call` if posse itself is about to act,
    /// as with a map's checks and merges.
    #[doc(hidden)]
    async fn rule_on(
        &self,
        _context: &CallContext,
        _call: Option<&ToolCall>,
        _action: &Action,
    ) -> Ruling {
        Ruling::default()
    }

    /// This runs **before** the call does: "after" means after the model has asked for the call.
    /// Return a reason to block the call before the gate sees it. A call that will fail has no
    /// `action`.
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

    /// Whether these hooks may change files when they get the result of `call`, or with no call,
    /// when they get an answer. An undo must cover those changes too.
    #[doc(hidden)]
    fn may_change_files(&self, _context: &CallContext, _call: Option<&ToolCall>) -> bool {
        false
    }

    /// Returns a reason to send the agent back to work. `earlier_objections` counts how often that
    /// has happened in this task.
    #[doc(hidden)]
    async fn object_to_answer(
        &self,
        _context: &CallContext,
        _answer: &str,
        _earlier_objections: u32,
    ) -> Option<String> {
        None
    }

    /// Receives a task's answer. If the hook steers the agent meanwhile, the task goes on.
    async fn after_message(&self, _context: &CallContext, _text: &str) {}

    /// Releases the state that is kept for the task of `agent`, however the task has ended.
    fn release(&self, _agent: AgentId) {}

    /// This runs after everything has been stopped.
    async fn after_emergency_stop(&self) {}
}

/// What hooks say about a call.
#[doc(hidden)]
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ruling {
    /// Whether the call may run.
    pub kind: RulingKind,
    /// The arguments with which the call is to be planned again.
    pub arguments: Option<Map<String, Value>>,
}

/// Whether a call may run. Where hooks differ, the later variant wins.
#[doc(hidden)]
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum RulingKind {
    /// The gate decides alone.
    #[default]
    Neutral,
    /// The user need not be asked. The gate can still refuse the call.
    Allow,
    /// The user must be asked, for this reason.
    Ask(String),
    /// The call is refused, for this reason.
    Deny(String),
}

impl Ruling {
    /// Adds what another hook says. Two different rewrites refuse the call, as either may be a guard.
    pub fn add(&mut self, other: Self) {
        self.kind = std::mem::take(&mut self.kind).max(other.kind);
        match (&self.arguments, other.arguments) {
            (Some(own), Some(others)) if *own != others => {
                let reason = "two of the user's hooks change this call in different ways";
                self.kind = RulingKind::Deny(reason.to_owned());
            }
            (None, others) => self.arguments = others,
            _ => {}
        }
    }
}

/// Text that a hook adds to a prompt.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct Contribution {
    /// Where in the request the text goes.
    pub placement: Placement,
    /// The text.
    pub text: String,
    /// Among the contributions with one placement, lower priorities come first.
    #[serde(default)]
    pub priority: f64,
}

impl Contribution {
    /// Creates a contribution of priority 0.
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
    /// After the description of what the agent is, and before its surroundings.
    PersonaPost,
    /// After the agent's surroundings. It is meant for advice on tools.
    ToolGuidance,
    /// The section *Current Resources*.
    #[serde(skip)]
    Resources,
    /// The section *User Information*.
    #[serde(skip)]
    User,
    /// The end of the system prompt.
    SystemPost,
    /// After the conversation, where the text does not invalidate the cache. The text is not kept
    /// in the history.
    #[serde(skip)]
    RequestEnd,
}
