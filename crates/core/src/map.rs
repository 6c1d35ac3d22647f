use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::stored::FileChange;
use crate::workflow::CallTerms;
use crate::{AgentId, ControlError, Outcome, QueueTerms, Status, Usage, tags, text};

const PLACEHOLDER: &str = "{item}";
const MAX_ITEM_BYTES: usize = 64 << 10;

/// One task over many items, with an agent for each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MapSpec {
    /// The task, in which `{item}` stands for the item.
    pub task: String,
    /// The items.
    pub items: Vec<Arc<str>>,
    /// What each answer must pass. In its command, `{item}` is one shell word.
    pub check: Option<Check>,
    /// Whether the work of isolated agents is merged as soon as it has passed.
    pub merges: bool,
    /// A git branch that gets a commit for each item that passed, in place of the workspace's
    /// files. It needs isolated agents and `merges`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// What the work of all items together must pass, before any of it is merged or counts as
    /// passed. It needs isolated agents and `merges`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub final_check: Option<Check>,
    /// Whether each item builds on those that passed before it, although the map merges nothing.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stacks: bool,
}

/// A command that runs in an agent's workspace after its answer, and must exit with 0.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Check {
    /// The command line.
    pub command: String,
    /// Whether the command was allowed only inside a sandbox, and so needs one in every mode but
    /// `bypass`.
    pub is_confined: bool,
}

impl Check {
    /// Creates a check that runs in the mode's sandbox, if the mode has one.
    pub fn new(command: impl Into<String>) -> Self {
        Self { command: command.into(), is_confined: false }
    }

    /// Whether the command has an `{item}`.
    #[doc(hidden)]
    pub fn names_item(&self) -> bool {
        self.command.contains(PLACEHOLDER)
    }

    /// The command as rules see it, with `word` in the place of each `{item}`.
    #[doc(hidden)]
    pub fn as_judged(&self, word: &str) -> String {
        self.command.replace(PLACEHOLDER, word)
    }

    /// The command for a shell. The item is only ever a variable's value, so it is never syntax.
    #[doc(hidden)]
    pub fn for_item(&self, item: &str) -> String {
        if !self.names_item() {
            return self.command.clone();
        }
        let mut line = format!("POSSE_ITEM={}; ", text::shell_word(item));
        let mut rest = &*self.command;
        // The quotes and parentheses that are open.
        let mut open = Vec::new();
        while let Some(character) = rest.chars().next() {
            let inside = open.last().copied();
            if let Some(after) = rest.strip_prefix(PLACEHOLDER) {
                line += match inside {
                    Some('"') => "${POSSE_ITEM}",
                    Some('\'') => r#"'"${POSSE_ITEM}"'"#,
                    _ => r#""${POSSE_ITEM}""#,
                };
                rest = after;
                continue;
            }
            let mut length = character.len_utf8();
            match (character, inside) {
                ('\'', Some('\'')) | ('"', Some('"')) | ('`', Some('`')) | (')', Some('(')) => {
                    open.pop();
                }
                (_, Some('\'')) => {}
                ('#', None | Some('(')) if line.ends_with(char::is_whitespace) => {
                    length = rest.find('\n').unwrap_or(rest.len())
                }
                ('\\', _) => length += rest[1..].chars().next().map_or(0, char::len_utf8),
                ('(', Some('"')) if !line.ends_with('$') => {}
                ('\'', Some('"')) => {}
                ('\'' | '"' | '`' | '(', _) => open.push(character),
                _ => {}
            }
            line += &rest[..length];
            rest = &rest[length..];
        }
        line
    }
}

impl MapSpec {
    /// The most items that a map takes.
    pub const MAX_ITEMS: usize = 100_000;

    /// A map with no check. Blank items are left out.
    pub fn new(
        task: impl Into<String>,
        items: impl IntoIterator<Item = impl Into<Arc<str>>>,
    ) -> Self {
        let items =
            items.into_iter().map(Into::into).filter(|item: &Arc<str>| !item.trim().is_empty());
        Self {
            task: task.into(),
            items: items.take(Self::MAX_ITEMS + 1).collect(),
            check: None,
            merges: false,
            branch: None,
            final_check: None,
            stacks: false,
        }
    }

    /// Checks that the map can run.
    ///
    /// # Errors
    ///
    /// Returns [`ControlError::Invalid`] if the task has no `{item}`, if there are no items or too
    /// many, or if an item is over 64 KiB or holds a NUL.
    pub fn validate(&self) -> Result<(), ControlError> {
        let invalid = |message: String| Err(ControlError::Invalid(message));
        if !self.task.contains(PLACEHOLDER) {
            return invalid(format!(
                "the task has no {PLACEHOLDER}, so every agent would do the same. Put that where the item belongs"
            ));
        }
        if self.items.is_empty() {
            return invalid("there are no items".to_owned());
        }
        if self.items.len() > Self::MAX_ITEMS {
            return invalid(
                "there are over 100,000 items. Split them over several maps".to_owned(),
            );
        }
        let is_bad = |item: &Arc<str>| item.len() > MAX_ITEM_BYTES || item.contains('\0');
        if let Some(index) = self.items.iter().position(is_bad) {
            return invalid(format!("item {} is over 64 KiB, or holds a NUL", index + 1));
        }
        Ok(())
    }

    /// Rewrites the items that are paths in `workspace` as relative paths. Isolated agents need
    /// this, because their files and checks are in their own copies of `workspace`.
    #[doc(hidden)]
    pub fn make_relative(&mut self, workspace: &std::path::Path) {
        let start = format!("{}/", workspace.display());
        for item in &mut self.items {
            if let Some(inner) = item.strip_prefix(&start) {
                *item = format!("./{inner}").into();
            }
        }
    }

    /// The task of the agent for `item`.
    #[doc(hidden)]
    pub fn task_for(&self, item: &str) -> String {
        self.task.replace(PLACEHOLDER, &tags::escape_body(item))
    }
}

/// The item of a map that an agent works on, with the map's settings that the agent needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ItemOf {
    /// The map.
    pub map: AgentId,
    /// The item's position in the map, from 0.
    pub index: u32,
    /// The item.
    pub item: Arc<str>,
    /// The value of [`MapSpec::check`].
    pub check: Option<Check>,
    /// The value of [`MapSpec::merges`].
    pub merges: bool,
    /// How the item's work joins that of the other items.
    #[doc(hidden)]
    #[serde(skip)]
    pub queue: QueueTerms,
    /// The agents that had this item before.
    #[doc(hidden)]
    #[serde(skip)]
    pub replaces: Vec<AgentId>,
    /// How the map's final check failed, each time that this agent's work broke it.
    #[doc(hidden)]
    #[serde(skip)]
    pub final_failures: Vec<Arc<str>>,
    /// How often the item has passed before. The user can have an item that passed done again.
    #[doc(hidden)]
    #[serde(skip)]
    pub round: u32,
    /// This is set if the item is a call of a workflow.
    #[doc(hidden)]
    #[serde(skip)]
    pub call: Option<CallTerms>,
}

impl ItemOf {
    /// The item at `index` of the map `id`, if there is one.
    #[doc(hidden)]
    pub fn new(id: AgentId, map: &MapSpec, index: u32) -> Option<Self> {
        let item = map.items.get(index as usize)?.clone();
        Some(Self {
            map: id,
            index,
            item,
            check: map.check.clone(),
            merges: map.merges,
            queue: QueueTerms::of(map),
            replaces: Vec::new(),
            final_failures: Vec::new(),
            round: 0,
            call: None,
        })
    }
}

/// The kind of a task's failure, where its [`Status`] does not say enough.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Hitch {
    /// The task's check kept failing.
    CheckFailed,
    /// The task's changes conflict with the workspace.
    Conflict,
    /// The provider was down. An item is tried again when its map goes on.
    Outage,
    /// Something is wrong on this machine that would fail the other items too, such as a full
    /// disk or a workspace that is gone.
    Machine,
}

/// How far an item has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ItemStatus {
    /// The item's check kept failing.
    CheckFailed,
    /// The item's changes could not be merged, and are on its branch.
    Conflict,
    /// The status of the item's agent, or `queued` if the item has no agent.
    #[serde(untagged)]
    Agent(Status),
}

impl ItemStatus {
    /// The status of an item whose agent ended with `outcome`.
    #[doc(hidden)]
    pub fn of(outcome: &Outcome) -> Self {
        match outcome.hitch {
            Some(Hitch::CheckFailed) => Self::CheckFailed,
            Some(Hitch::Conflict) => Self::Conflict,
            _ => Self::Agent(outcome.status),
        }
    }

    /// Whether the item has ended successfully.
    pub fn passed(self) -> bool {
        matches!(self, Self::Agent(status) if status.answered())
    }

    /// Whether the item has yet to end.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Agent(status) if status.is_open())
    }
}

impl fmt::Display for ItemStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CheckFailed => f.pad("check_failed"),
            Self::Conflict => f.pad("conflict"),
            Self::Agent(status) => status.fmt(f),
        }
    }
}

/// One item of a map, as it stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MapItem {
    /// The item's position in the map, from 0.
    pub index: u32,
    /// The item.
    pub item: Arc<str>,
    /// The item's status.
    pub status: ItemStatus,
    /// The item's latest agent.
    pub id: Option<AgentId>,
    /// The answer. If there is none, this is the last thing that the item's agent said.
    pub answer: String,
    /// Why the item failed.
    pub error: Option<String>,
    /// What the item's agent changed in its worktree, and where the changes are.
    pub changes: Option<String>,
    /// What all of the item's agents have used.
    #[doc(hidden)]
    pub usage: Usage,
    /// The files that the item has changed, or `None` if that is not known.
    #[doc(hidden)]
    pub files: Option<Vec<FileChange>>,
    /// How long the item's latest task took.
    #[doc(hidden)]
    #[serde(skip)]
    pub duration_ms: u64,
    /// The title of the item's phase, if the item is a workflow's call and has one.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<Arc<str>>,
    /// Whether the item is a workflow's call whose result is that of an earlier run.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reused: bool,
    /// Whether the item is a call that the workflow's script no longer makes.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dropped: bool,
}

impl MapItem {
    /// Creates an item that has no agent, answer or error.
    pub fn new(index: u32, item: Arc<str>, status: ItemStatus) -> Self {
        Self {
            index,
            item,
            status,
            id: None,
            answer: String::new(),
            error: None,
            changes: None,
            usage: Usage::default(),
            files: None,
            duration_ms: 0,
            phase: None,
            reused: false,
            dropped: false,
        }
    }
}

/// How many of a map's items are in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MapProgress {
    /// The number of all items.
    pub total: u32,
    /// The items that have ended successfully.
    pub passed: u32,
    /// The items that have ended with a failure.
    pub failed: u32,
    /// The items that have passed their own check, and wait for the map's final check.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub held: u32,
    /// The calls of a workflow that have ended in an earlier run, and were not run again.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "is_zero")]
    pub reused: u32,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl fmt::Display for MapProgress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{} passed, {} failed", self.passed, self.total, self.failed)?;
        if self.held > 0 {
            write!(f, ", {} held for the final check", self.held)?;
        }
        if self.reused > 0 {
            write!(f, ", {} reused", self.reused)?;
        }
        Ok(())
    }
}
