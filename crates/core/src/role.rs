use serde::{Deserialize, Serialize};

/// The prompt, tools and policy that an agent gets from its type. The default is an agent like its
/// parent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Role {
    /// The agent's own part of the system prompt.
    pub prompt: String,
    /// Whether `prompt` replaces the parent's prompt. Otherwise it is added after that prompt.
    pub replaces_prompt: bool,
    /// The tools that the agent is offered.
    pub tools: Tools,
    /// The names of tools that are removed from `tools`.
    pub disallowed_tools: Vec<String>,
    /// Whether the agent may change nothing, whatever the mode and the rules allow.
    pub read_only: bool,
    /// The agent's own policy. Of the entries that match a call, the last one decides.
    pub permissions: Vec<Permission>,
    /// Further policies, of which only the refusals count. Nothing overrides those refusals.
    pub bounds: Vec<Vec<Permission>>,
}

impl Role {
    pub(crate) fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

/// Which tools an agent is offered. A sub-agent never gets a tool that starts agents or asks the
/// user.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Tools {
    /// The parent's tools.
    #[default]
    Inherited,
    /// The parent's tools, and also `write`, `grep`, `find` and `ls`.
    Extended,
    /// The existing tools that have these names. Case is ignored.
    Only(Vec<String>),
}

/// One entry of an agent's own policy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Permission {
    /// A tool's name, or `*` for all.
    pub tool: String,
    /// A pattern, as in a rule. Without one, the entry covers every call to the tool.
    pub pattern: Option<String>,
    /// What becomes of a call that matches.
    pub stance: Stance,
}

impl Permission {
    /// An entry for calls to `tool` that match `pattern`.
    pub fn new(tool: impl Into<String>, pattern: Option<String>, stance: Stance) -> Self {
        Self { tool: tool.into(), pattern, stance }
    }
}

/// The decision that an entry of an agent's own policy makes about a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stance {
    /// The call runs without asking the user.
    Allow,
    /// The session's rules and mode decide.
    Neutral,
    /// The user is asked, unless an allow rule or the mode `bypass` covers the call.
    Ask,
    /// The call is refused.
    Deny,
}

/// Whose files an agent works in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Isolation {
    /// The agent works in its parent's files.
    #[default]
    None,
    /// The agent works in a git worktree of its own.
    Worktree,
}
