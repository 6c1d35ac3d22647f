use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

/// The limits on sub-agents: the numbers of `subagents.json`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Limits {
    /// How many background agents run at once. Foreground agents have as many slots of their own.
    pub max_concurrent: u32,
    /// How many agents may be running or queued.
    pub max_open: u32,
    /// The turn limit of an agent that has none of its own; 0 is unlimited.
    pub default_max_turns: u32,
    /// How many more turns an agent gets after it was told to wrap up.
    pub grace_turns: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_concurrent: 4, max_open: 64, default_max_turns: 0, grace_turns: 5 }
    }
}

impl Limits {
    /// Checks every number against its allowed range.
    ///
    /// # Errors
    ///
    /// Returns a message that names the first setting that is out of range.
    pub fn check(&self) -> Result<(), String> {
        within("maxConcurrent", self.max_concurrent, 1..=1024)?;
        within("maxOpen", self.max_open, 1..=100_000)?;
        within("defaultMaxTurns", self.default_max_turns, 0..=10_000)?;
        within("graceTurns", self.grace_turns, 1..=1000)
    }
}

fn within(key: &str, value: u32, range: RangeInclusive<u32>) -> Result<(), String> {
    if range.contains(&value) {
        return Ok(());
    }
    Err(format!("{key} is {value}, but must be from {} to {}", range.start(), range.end()))
}
