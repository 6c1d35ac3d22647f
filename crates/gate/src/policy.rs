//! An agent's own policy: ordered entries, of which the last that matches decides.

use std::sync::Arc;

use posse_core::{Action, Permission, Role, Sandbox, Stance};

use crate::pattern::allows_invocation;
use crate::shell::{Analysis, Invocation};
use crate::{Call, Rule, RuleError};

/// What an agent's type adds to the session's rules. The default adds nothing.
#[derive(Debug, Default)]
pub struct Policy {
    pub(crate) read_only: bool,
    entries: Vec<Entry>,
    /// Further policies that can only restrict. A call that any of them refuses is refused.
    pub(crate) bounds: Vec<Policy>,
    /// The sandboxes that the agent's commands can run in.
    pub sandboxes: Sandboxes,
}

/// Each kind of sandbox, or the reason why it is not available.
#[derive(Debug)]
pub struct Sandboxes {
    /// The sandbox for the mode `auto`.
    pub workspace: Result<Arc<Sandbox>, String>,
    /// The sandbox for an agent that is read-only.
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
    ///
    /// # Errors
    ///
    /// Fails if an entry of the role's permissions or bounds is not a valid rule.
    pub fn of(role: &Role) -> Result<Self, RuleError> {
        let bounds = role.bounds.iter().map(|bound| Self::of_entries(bound));
        let bounds = bounds.collect::<Result<_, _>>()?;
        Ok(Self { read_only: role.read_only, bounds, ..Self::of_entries(&role.permissions)? })
    }

    /// Whether the agent may change nothing.
    #[doc(hidden)]
    pub fn is_read_only(&self) -> bool {
        self.read_only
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
        let mut entries =
            self.entries.iter().rev().filter(|entry| entry.rule.applies_to(tool, kind));
        let last =
            entries.find(|entry| entry.rule.has_no_pattern() || entry.stance != Stance::Deny);
        (self.read_only && kind == crate::rule::EDIT)
            || last.is_some_and(|entry| entry.stance == Stance::Deny)
            || self.bounds.iter().any(|bound| bound.denies_wholly(tool, kind))
    }

    pub(crate) fn has_patterns(&self, call: &Call) -> bool {
        self.applicable(call).any(|entry| !entry.rule.has_no_pattern())
    }

    /// The policy's stance on a call. For a command, this is the stance when no pattern matches.
    pub(crate) fn stance(&self, call: &Call) -> Stance {
        self.last_match(call, |entry| match (call.action, entry.rule.path()) {
            (Action::Read { path } | Action::Edit { path, .. }, Some(pattern)) => {
                pattern.allows(path, call.workspace)
                    || (entry.restricts() && pattern.denies(path, call.workspace))
            }
            (Action::Fetch { host, port, .. }, _) => {
                entry.rule.covers_host(host, *port)
                    || (entry.restricts() && entry.rule.denies_host(host, *port))
            }
            _ => false,
        })
    }

    /// The policy's stance on one command of a line.
    pub(crate) fn stance_on_invocation(&self, call: &Call, invocation: &Invocation) -> Stance {
        self.last_match(call, |entry| match entry.rule.command() {
            Some(pattern) if entry.restricts() => pattern.denies_invocation(invocation),
            Some(pattern) => allows_invocation(&[pattern], invocation),
            None => false,
        })
    }

    /// The policy's stance on the parts of a line that could not be analysed with certainty.
    pub(crate) fn stance_on_hazard(&self, call: &Call, analysis: &Analysis) -> Stance {
        self.last_match(call, |entry| {
            entry.restricts()
                && entry.rule.command().is_some_and(|p| p.denies_uncertain_text(analysis))
        })
    }

    /// The stance of the last entry that has no pattern or that `matches`.
    fn last_match(&self, call: &Call, matches: impl Fn(&Entry) -> bool) -> Stance {
        let found =
            self.applicable(call).rfind(|entry| entry.rule.has_no_pattern() || matches(entry));
        found.map_or(Stance::Neutral, |entry| entry.stance)
    }

    fn applicable(&self, call: &Call) -> impl DoubleEndedIterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.rule.applies_to(call.tool, call.kind()))
    }
}

impl Entry {
    /// Whether the entry asks or denies. Its pattern then matches broadly, like a deny rule's.
    fn restricts(&self) -> bool {
        !matches!(self.stance, Stance::Allow | Stance::Neutral)
    }
}
