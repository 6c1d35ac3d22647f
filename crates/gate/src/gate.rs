use std::path::Path;
use std::sync::{PoisonError, RwLock};

use posse_core::{Action, Permit};

use crate::pattern::allow_step;
use crate::rule::{BASH, EDIT, READ};
use crate::shell::Reading;
use crate::{Mode, Rule, proposal, refusal};

/// A longer command line is not even searched for denied commands.
const MAX_SEARCHED_BYTES: usize = 1 << 20;

/// A session's mode and rules.
#[derive(Debug)]
pub struct Gate {
    mode: Mode,
    allow: RwLock<Vec<Rule>>,
    deny: Vec<Rule>,
}

/// A prepared call.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    /// The tool's name.
    pub tool: &'a str,
    /// What it would do.
    pub action: &'a Action,
    /// The caller's workspace, which path patterns start in: absolute, with links resolved.
    pub workspace: &'a Path,
}

/// The gate's decision on a [`Call`].
#[derive(Debug)]
pub enum Verdict {
    /// It may run.
    Allow(Permit),
    /// It may run if someone approves.
    Ask {
        /// Rules that, added together, would allow it. Empty if only a sweeping one could.
        proposed: Vec<Rule>,
        /// What the model is told when there is nobody to ask.
        unattended: String,
    },
    /// It may not run, and the model is told this.
    Deny(String),
}

impl Gate {
    /// A gate in which `deny` decides first, then `allow`, then `mode`.
    pub fn new(mode: Mode, allow: Vec<Rule>, deny: Vec<Rule>) -> Self {
        Self { mode, allow: RwLock::new(allow), deny }
    }

    /// Decides on one call.
    pub fn judge(&self, call: &Call) -> Verdict {
        let deny = call.select(&self.deny);
        if let Some(rule) = deny.iter().find(|rule| rule.is_bare()) {
            return refusal::denied(rule);
        }
        let rules = self.allow.read().unwrap_or_else(PoisonError::into_inner);
        let allow = call.select(&rules);
        let unasked = self.mode == Mode::Bypass || allow.iter().any(|rule| rule.is_bare());
        match call.action {
            Action::Command { .. } if unasked && deny.is_empty() => allowed(),
            Action::Command { line, .. } => judge_line(line, &deny, &allow, unasked),
            Action::Read { path } => denied_path(path, call, &deny).unwrap_or_else(allowed),
            Action::Edit { path, .. } => denied_path(path, call, &deny).unwrap_or_else(|| {
                let mut patterns = allow.iter().filter_map(|rule| rule.path());
                if unasked || patterns.any(|pattern| pattern.allows(path, call.workspace)) {
                    return allowed();
                }
                refusal::ask(proposal::for_edit(path, call.workspace))
            }),
            Action::Internal => allowed(),
            _ if unasked => allowed(),
            _ => refusal::ask(proposal::for_tool(call.tool)),
        }
    }

    /// Adds allow rules for as long as this gate lives.
    pub fn allow_for_session(&self, rules: &[Rule]) {
        let mut allow = self.allow.write().unwrap_or_else(PoisonError::into_inner);
        for rule in rules {
            if !allow.contains(rule) {
                allow.push(rule.clone());
            }
        }
    }

    /// Whether a deny rule names `tool` with no pattern, so that it is not worth offering.
    pub fn denies_wholly(&self, tool: &str) -> bool {
        self.deny.iter().any(|rule| rule.is_bare() && rule.names(tool))
    }
}

impl Call<'_> {
    /// The rules under the tool's own name, and those for its kind of action.
    fn select<'r>(&self, rules: &'r [Rule]) -> Vec<&'r Rule> {
        let kind = match self.action {
            Action::Command { .. } => BASH,
            Action::Edit { .. } => EDIT,
            Action::Read { .. } => READ,
            _ => self.tool,
        };
        rules.iter().filter(|rule| rule.names(self.tool) || rule.names(kind)).collect()
    }
}

fn allowed() -> Verdict {
    Verdict::Allow(Permit::grant())
}

fn denied_path(path: &Path, call: &Call, deny: &[&Rule]) -> Option<Verdict> {
    let hits = |rule: &Rule| rule.path().is_some_and(|p| p.denies(path, call.workspace));
    deny.iter().find(|rule| hits(rule)).map(|rule| refusal::denied(rule))
}

fn judge_line(line: &str, deny: &[&Rule], allow: &[&Rule], unasked: bool) -> Verdict {
    if line.len() > MAX_SEARCHED_BYTES {
        return if deny.is_empty() {
            refusal::ask_for_line("is too long")
        } else {
            refusal::too_long()
        };
    }
    let reading = Reading::of(line);
    if let Some(rule) = deny.iter().find(|rule| rule.command().is_some_and(|p| p.denies(&reading)))
    {
        return refusal::denied(rule);
    }
    if unasked {
        return allowed();
    }
    if let Some(hazard) = &reading.hazard {
        return refusal::ask_for_line(hazard);
    }
    if reading.steps.is_empty() {
        return refusal::ask_for_line("names no command");
    }
    let patterns: Vec<_> = allow.iter().filter_map(|rule| rule.command()).collect();
    let open: Vec<_> = reading.steps.iter().filter(|step| !allow_step(&patterns, step)).collect();
    if open.is_empty() {
        return allowed();
    }
    match proposal::for_steps(&open) {
        Some(rules) => refusal::ask(Some(rules)),
        None => refusal::ask_for_line("is too long, or has several lines in one argument"),
    }
}
