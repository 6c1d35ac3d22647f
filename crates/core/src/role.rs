use serde::{Deserialize, Serialize};

/// What an agent's type makes of it. The default is an agent like its parent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Role {
    /// Its own part of the system prompt.
    pub prompt: String,
    /// Whether that stands in place of its parent's prompt, not after it.
    pub replaces_prompt: bool,
    /// The tools that it is offered.
    pub tools: Tools,
    /// Names that are taken away from those.
    pub disallowed_tools: Vec<String>,
    /// Whether it may change nothing, whatever the mode and the rules.
    pub read_only: bool,
    /// Its own policy. Of the entries that match a call, the last decides.
    pub permissions: Vec<Permission>,
    /// More such lists, of which only the refusals count. Nothing lifts those.
    pub bounds: Vec<Vec<Permission>>,
}

impl Role {
    pub(crate) fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

/// Which tools an agent is offered. A sub-agent gets none that delegates or questions the user.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Tools {
    /// Its parent's.
    #[default]
    Inherited,
    /// Its parent's, and `write`, `grep`, `find` and `ls`.
    Extended,
    /// Those of these names that exist. Case is ignored.
    Only(Vec<String>),
}

/// One entry of an agent's own policy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Permission {
    /// A tool's name, or `*` for all.
    pub tool: String,
    /// A pattern, as in a rule. With none, the entry covers every call.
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

/// What a policy says of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stance {
    /// It runs unasked.
    Allow,
    /// The session's rules and mode decide.
    Neutral,
    /// It asks, unless an allow rule or the mode `bypass` covers it.
    Ask,
    /// It is refused.
    Deny,
}

/// Whose files an agent works in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Isolation {
    /// Its parent's.
    #[default]
    None,
    /// A git worktree of its own.
    Worktree,
}
