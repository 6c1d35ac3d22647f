//! An agent's own policy: ordered entries, of which the last that matches decides.

use std::sync::Arc;

use posse_core::{Action, Permission, Role, Sandbox, Stance};

use crate::pattern::allow_step;
use crate::shell::{Reading, Step};
use crate::{Call, Rule, RuleError};

/// What an agent's type adds to the session's rules. The default adds nothing.
#[derive(Debug, Default)]
pub struct Policy {
    pub(crate) read_only: bool,
    entries: Vec<Entry>,
    /// Whatever one of these refuses is refused.
    pub(crate) bounds: Vec<Policy>,
    /// What its commands can be held to.
    pub sandboxes: Sandboxes,
}

/// Each kind of sandbox, or why there is none.
#[derive(Debug)]
pub struct Sandboxes {
    /// For the mode `auto`.
    pub workspace: Result<Arc<Sandbox>, String>,
    /// For an agent that is read-only.
    pub read_only: Result<Arc<Sandbox>, String>,
}

impl Default for Sandboxes {
    fn default() -> Self {
        let none = || Err("none is set up".to_owned());
        Self { workspace: none(), read_only: none() }
    }
}

#[derive(Debug)]
struct Entry {
    rule: Rule,
    stance: Stance,
}

impl Policy {
    /// The policy of `role`.
    pub fn of(role: &Role) -> Result<Self, RuleError> {
        let bounds = role.bounds.iter().map(|bound| Self::of_entries(bound));
        let bounds = bounds.collect::<Result<_, _>>()?;
        Ok(Self { read_only: role.read_only, bounds, ..Self::of_entries(&role.permissions)? })
    }

    fn of_entries(permissions: &[Permission]) -> Result<Self, RuleError> {
        let entries = permissions.iter().map(|permission| {
            let rule = Rule::of_policy(&permission.tool, permission.pattern.as_deref())?;
            Ok(Entry { rule, stance: permission.stance })
        });
        Ok(Self { entries: entries.collect::<Result<_, _>>()?, ..Self::default() })
    }

    /// Whether every call to `tool`, whose calls are of `kind`, would be refused.
    pub fn denies_wholly(&self, tool: &str, kind: &str) -> bool {
        let mut entries = self.entries.iter().rev().filter(|entry| entry.rule.binds(tool, kind));
        let last = entries.find(|entry| entry.rule.is_bare() || entry.stance != Stance::Deny);
        (self.read_only && kind == crate::rule::EDIT)
            || last.is_some_and(|entry| entry.stance == Stance::Deny)
            || self.bounds.iter().any(|bound| bound.denies_wholly(tool, kind))
    }

    pub(crate) fn has_patterns(&self, call: &Call) -> bool {
        self.select(call).any(|entry| !entry.rule.is_bare())
    }

    /// What it says of a call. Of a command, that is what holds where no pattern matches.
    pub(crate) fn stance(&self, call: &Call) -> Stance {
        self.last(call, |entry| match (call.action, entry.rule.path()) {
            (Action::Read { path } | Action::Edit { path, .. }, Some(pattern)) => {
                pattern.allows(path, call.workspace)
                    || (entry.restricts() && pattern.denies(path, call.workspace))
            }
            _ => false,
        })
    }

    /// What it says of one command of a line.
    pub(crate) fn stance_on_step(&self, call: &Call, step: &Step) -> Stance {
        self.last(call, |entry| match entry.rule.command() {
            Some(pattern) if entry.restricts() => pattern.denies_step(step),
            Some(pattern) => allow_step(&[pattern], step),
            None => false,
        })
    }

    /// What it says of the parts of a line that no pattern can vouch for.
    pub(crate) fn stance_on_hazard(&self, call: &Call, reading: &Reading) -> Stance {
        self.last(call, |entry| {
            entry.restricts() && entry.rule.command().is_some_and(|p| p.denies_loosely(reading))
        })
    }

    fn last(&self, call: &Call, matches: impl Fn(&Entry) -> bool) -> Stance {
        let found = self.select(call).rfind(|entry| entry.rule.is_bare() || matches(entry));
        found.map_or(Stance::Neutral, |entry| entry.stance)
    }

    fn select(&self, call: &Call) -> impl DoubleEndedIterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.rule.binds(call.tool, call.kind()))
    }
}

impl Entry {
    /// Such a pattern reads widely, as that of a deny rule does.
    fn restricts(&self) -> bool {
        !matches!(self.stance, Stance::Allow | Stance::Neutral)
    }
}
