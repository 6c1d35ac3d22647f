//! The types of the requests that look into a session.

use serde::{Deserialize, Serialize};

/// What fills the main agent's context window.
#[derive(Serialize, Deserialize)]
pub struct Context {
    /// About how many tokens the next request has.
    pub tokens: u64,
    /// How many the model takes.
    pub window: u64,
    /// The parts of the request with their tokens, the largest first.
    pub parts: Vec<(String, u64)>,
}

/// One of the gate's rules.
#[derive(Serialize, Deserialize)]
pub struct ListedRule {
    /// The rule as users write it.
    pub text: String,
    /// Where it comes from.
    pub origin: RuleOrigin,
}

/// The kind of a rule, and so what removing it means.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum RuleOrigin {
    /// It denies, and cannot be removed while the session runs.
    Deny,
    /// It allows, and is in a settings file.
    Settings,
    /// It allows, and was saved for the project by an answer.
    Project,
    /// It allows, by a flag or an answer, until the run ends.
    Session,
}

/// An MCP server.
#[derive(Serialize, Deserialize)]
pub struct ServerInfo {
    /// Its name in the settings.
    pub name: String,
    /// The names of its tools, or why it has none.
    pub tools: Result<Vec<String>, String>,
}
