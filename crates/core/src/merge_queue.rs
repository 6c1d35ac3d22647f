//! What the registry and the turn loop tell each other about a map's merge queue.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{AgentId, Check, MapSpec};

/// What an item must know of its map's merge queue.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueueTerms {
    /// The value of [`MapSpec::branch`].
    pub branch: Option<String>,
    /// The value of [`MapSpec::final_check`].
    pub final_check: Option<Check>,
    /// The value of [`MapSpec::stacks`].
    pub stacks: bool,
    /// How many items the map has.
    pub item_count: usize,
}

impl QueueTerms {
    /// The terms of `map`.
    pub fn of(map: &MapSpec) -> Self {
        Self {
            branch: map.branch.clone(),
            final_check: map.final_check.clone(),
            stacks: map.stacks,
            item_count: map.items.len(),
        }
    }
}

/// An item that has passed its own check, and waits for its map's final check.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeldItem {
    /// The item's position in the map, from 0.
    pub index: u32,
    /// How often the item has passed before.
    pub round: u32,
    /// The item's agent.
    pub agent: AgentId,
    /// The name of that agent's worktree.
    pub worktree: String,
    /// Whether the agent changed any file, so that the queue must have a commit of it.
    pub has_changes: bool,
    /// Whether the map has been given another check for its items since this one passed.
    pub has_new_check: bool,
}

/// The input of the attempt that runs a map's final check.
#[derive(Clone, Debug, PartialEq)]
pub struct FinalCheckTask {
    /// The map.
    pub map: Arc<MapSpec>,
    /// The items that wait for the final check.
    pub held: Vec<HeldItem>,
    /// How many items' own checks may run at once.
    pub width: usize,
}

/// A held item that was taken out of the queue, and whose agent has to bring it in again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SendBack {
    /// The item's agent.
    pub agent: AgentId,
    /// How the final check failed, if this item broke it.
    pub failure: Option<Arc<str>>,
}

/// Why an agent's answer was not accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Setback {
    /// A check failed.
    CheckFailed,
    /// The agent's changes conflict with those that landed meanwhile.
    Conflict,
    /// The agent had been told of a conflict, and had not resolved it.
    Unresolved,
}
