//! Shell hooks as settings and agent files give them, in Claude Code's shape.

mod condition;
mod matcher;
mod parse;

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

pub use self::condition::Condition;
pub use self::matcher::Matcher;

/// The moments at which a hook can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookEvent {
    /// A call is planned, and the gate has yet to see it.
    PreToolUse,
    /// A call has worked.
    PostToolUse,
    /// The user has sent the main agent a message.
    UserPromptSubmit,
    /// A session has begun or has been resumed.
    SessionStart,
    /// The main agent has answered.
    Stop,
    /// A sub-agent or the agent of a map's item has answered.
    SubagentStop,
}

impl HookEvent {
    /// Every event.
    pub const ALL: [Self; 6] = [
        Self::PreToolUse,
        Self::PostToolUse,
        Self::UserPromptSubmit,
        Self::SessionStart,
        Self::Stop,
        Self::SubagentStop,
    ];

    /// The name that settings and scripts use.
    pub fn name(self) -> &'static str {
        match self {
            Self::PreToolUse => "PreToolUse",
            Self::PostToolUse => "PostToolUse",
            Self::UserPromptSubmit => "UserPromptSubmit",
            Self::SessionStart => "SessionStart",
            Self::Stop => "Stop",
            Self::SubagentStop => "SubagentStop",
        }
    }

    /// Whether the event is about a tool call.
    pub fn is_about_a_call(self) -> bool {
        matches!(self, Self::PreToolUse | Self::PostToolUse)
    }
}

/// One command, and when it runs.
#[derive(Clone, Debug, PartialEq)]
pub struct Hook {
    /// When the command runs.
    pub event: HookEvent,
    /// Selects tools, agent types or kinds of start, depending on the event.
    pub matcher: Matcher,
    /// A rule such as `Bash(git *)` that a call must match too. [`Condition`] reads it.
    pub condition: Option<String>,
    /// The text for the shell.
    pub command: String,
    /// How long the command may take.
    pub timeout: Duration,
    /// The folder of the project that has the hook, or `None` for a hook of the user's.
    pub project: Option<PathBuf>,
}

/// This text is what a user trusts, so a change to its form ends the trust in agent files' hooks.
impl fmt::Display for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} for {}", self.event.name(), self.matcher)?;
        if let Some(condition) = &self.condition {
            write!(f, ", if {}", Value::from(condition.as_str()))?;
        }
        // The quotes keep one command from passing for several harmless lines.
        write!(f, ": {}", Value::from(self.command.as_str()))
    }
}

/// What the key `hooks` of one or more files says.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HookSet {
    /// The hooks that can run, in order.
    pub hooks: Vec<Hook>,
    /// What posse cannot do, until it has been made into warnings.
    pub(crate) ignored: Vec<String>,
}

impl HookSet {
    /// Turns what was ignored in `file` into warnings.
    pub(crate) fn report(&mut self, file: &Path, warnings: &mut Vec<String>) {
        warnings.extend(self.ignored.drain(..).map(|what| format!("{}: {what}", file.display())));
    }

    pub(crate) fn set_project(&mut self, folder: &Path) {
        for hook in &mut self.hooks {
            hook.project = Some(folder.to_owned());
        }
    }
}

impl<'de> Deserialize<'de> for HookSet {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        Self::parse(&Value::deserialize(value)?).map_err(de::Error::custom)
    }
}
