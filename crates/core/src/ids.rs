use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Names an agent for a whole session: `main`, then `a1`, `a2` and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct AgentId(u32);

impl AgentId {
    /// The agent that the user talks to.
    pub const MAIN: Self = Self(0);

    /// The owner of the processes that serve the whole session, and so outlive every agent. No
    /// agent has this id.
    pub const SESSION: Self = Self(u32::MAX);

    /// The session's `number`th sub-agent, or the main agent for 0.
    pub const fn new(number: u32) -> Self {
        Self(number)
    }

    /// The number that [`AgentId::new`] takes.
    pub const fn number(self) -> u32 {
        self.0
    }
}

impl fmt::Display for AgentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            0 => f.pad("main"),
            number => f.pad(&format!("a{number}")),
        }
    }
}

impl FromStr for AgentId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = text.strip_prefix('a').and_then(|digits| digits.parse().ok()).unwrap_or(0);
        let id = Self(number);
        if id.to_string() == text { Ok(id) } else { Err(format!("`{text}` is not an agent id")) }
    }
}

impl From<AgentId> for String {
    fn from(id: AgentId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for AgentId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// Names a job for a whole session: `job-1`, `job-2` and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct JobId(u32);

impl JobId {
    /// The session's `number`th job.
    pub const fn new(number: u32) -> Self {
        Self(number)
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("job-{}", self.0))
    }
}

impl FromStr for JobId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let id = text.strip_prefix("job-").and_then(|digits| digits.parse().ok()).map(Self);
        id.filter(|id| id.to_string() == text).ok_or_else(|| format!("`{text}` is not a job id"))
    }
}

impl From<JobId> for String {
    fn from(id: JobId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for JobId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// Names an inbox item. It is the `seq` of the journal entry that made the item.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct InboxId(pub u64);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_has_one_spelling() {
        assert_eq!("main".parse(), Ok(AgentId::MAIN));
        assert_eq!("a12".parse(), Ok(AgentId::new(12)));
        for text in ["a0", "a01", "a+1", "a", "auth", "", "12"] {
            assert!(text.parse::<AgentId>().is_err(), "{text}");
        }
    }
}
