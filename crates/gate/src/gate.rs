use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::RwLock;
use posse_core::{Action, Permit, Sandbox, Stance};

use crate::case::Case;
use crate::looking::only_looks;
use crate::rule::{BASH, EDIT, READ};
use crate::{Mode, Policy, Rule, proposal, refusal};

const MAX_PROPOSED: usize = 16;

/// A session's mode and rules.
#[derive(Debug)]
pub struct Gate {
    mode: RwLock<Mode>,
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
        Self { mode: RwLock::new(mode), allow: RwLock::new(allow), deny }
    }

    /// Decides on one call of an agent that has no policy of its own.
    pub fn judge(&self, call: &Call) -> Verdict {
        self.judge_under(&Policy::default(), call)
    }

    /// Decides on a call that the user has asked for beforehand. It is allowed or denied.
    #[doc(hidden)]
    pub fn judge_as_approved(&self, call: &Call) -> Verdict {
        match self.judge(call) {
            refused @ Verdict::Deny(_) => refused,
            _ => allowed(),
        }
    }

    /// The same for a call that not even the mode binds.
    #[doc(hidden)]
    pub fn judge_by_deny_rules(&self, call: &Call) -> Verdict {
        Self::new(Mode::Bypass, Vec::new(), self.deny.clone()).judge_as_approved(call)
    }

    /// Decides on one call of an agent that has `policy`.
    pub fn judge_under(&self, policy: &Policy, call: &Call) -> Verdict {
        if let Action::Merge { paths, .. } = call.action {
            return self.judge_merge(policy, paths, call.workspace);
        }
        for bound in &policy.bounds {
            let lenient = Self::new(Mode::Bypass, Vec::new(), Vec::new());
            if let refused @ Verdict::Deny(_) = lenient.judge_under(bound, call) {
                return refused;
            }
        }
        let mut deny = call.select(&self.deny);
        // Whoever denies `write(.env)` does not want `edit` to make that file either.
        let is_about_writing = |rule: &&Rule| rule.tool() == "write" && !rule.is_bare();
        deny.extend(self.deny.iter().filter(|_| call.kind() == EDIT).filter(is_about_writing));
        if let Some(rule) = deny.iter().find(|rule| rule.is_bare()) {
            return refusal::denied(rule);
        }
        // Permission to delegate, to make schedules or to browse is none to run commands.
        let is_command = matches!(
            (call.tool, call.action),
            ("agents" | "jobs" | "window", Action::Command { .. })
        );
        let call = &Call { tool: if is_command { BASH } else { call.tool }, ..*call };
        let rules = self.allow.read();
        let allow = call.select(&rules);
        let mode = self.mode();
        let unasked = mode == Mode::Bypass || allow.iter().any(|rule| rule.is_bare());
        let read_only = policy.read_only || mode == Mode::Plan;
        let sandbox = sandbox_of(mode, policy);
        let case =
            Case { call, policy, deny, allow, unasked, read_only, is_confined: sandbox.is_some() };
        match call.action {
            Action::Command { line, escalate, .. } => match (case.judge_line(line), sandbox) {
                (verdict @ Verdict::Deny(_), _) | (verdict, None) => verdict,
                // Nothing hides the keys from it, so it needs approval as in the mode `default`.
                (_, Some(Err(_))) if read_only && only_looks(line) => {
                    Case { is_confined: false, ..case }.judge_line(line)
                }
                (_, Some(Err(cause))) if read_only => refusal::ask_for_read_only(cause),
                (_, Some(Err(cause))) => refusal::ask_to_leave_sandbox(Some(cause)),
                _ if *escalate && read_only => refusal::read_only(),
                _ if *escalate => refusal::ask_to_leave_sandbox(None),
                (Verdict::Allow(_), Some(Ok(sandbox))) => {
                    Verdict::Allow(Permit::within(sandbox.clone()))
                }
                (asks, _) => asks,
            },
            Action::Input { text, keys, sandbox: held, .. } => {
                let is_held =
                    matches!((sandbox, held), (Some(Ok(due)), Some(held)) if **due == *held);
                // No pattern allows input, since nobody knows what the program makes of it.
                match case.judge_line(&as_typed(text, keys)) {
                    refused @ Verdict::Deny(_) => refused,
                    _ if read_only && !is_held => match sandbox {
                        Some(Err(cause)) => refusal::ask_for_read_only(cause),
                        _ => refusal::read_only(),
                    },
                    _ if unasked => allowed(),
                    _ => match policy.stance(call) {
                        Stance::Allow => allowed(),
                        Stance::Neutral if is_held => allowed(),
                        _ => refusal::ask(proposal::for_tool(call.tool)),
                    },
                }
            }
            Action::Read { path } | Action::Edit { path, .. } => case.judge_path(path),
            action => match policy.stance(call) {
                Stance::Deny => refusal::denied_by_policy(),
                Stance::Allow => allowed(),
                Stance::Neutral if *action == Action::Internal => allowed(),
                _ if unasked => allowed(),
                _ => refusal::ask(proposal::for_tool(call.tool)),
            },
        }
    }

    fn judge_merge(&self, policy: &Policy, paths: &[PathBuf], workspace: &Path) -> Verdict {
        let mut needed = None::<Vec<Rule>>;
        for path in paths {
            let action = &Action::Edit { path: path.clone(), diff: String::new() };
            match self.judge_under(policy, &Call { tool: EDIT, action, workspace }) {
                Verdict::Allow(_) => {}
                Verdict::Ask { proposed, .. } => needed.get_or_insert_default().extend(proposed),
                refused @ Verdict::Deny(_) => return refused,
            }
        }
        needed.map_or_else(allowed, |rules| {
            refusal::ask((rules.len() <= MAX_PROPOSED).then_some(rules))
        })
    }

    /// The permit of a call that asks, for when it is approved.
    pub fn permit_if_approved(&self, policy: &Policy, action: &Action) -> Permit {
        match (action, sandbox_of(self.mode(), policy)) {
            (Action::Command { escalate: false, .. }, Some(Ok(sandbox))) => {
                Permit::within(sandbox.clone())
            }
            _ => Permit::grant(),
        }
    }

    /// The mode.
    pub fn mode(&self) -> Mode {
        *self.mode.read()
    }

    /// Changes the mode for every later call.
    pub fn set_mode(&self, mode: Mode) {
        *self.mode.write() = mode;
    }

    /// The deny rules.
    pub fn deny_rules(&self) -> &[Rule] {
        &self.deny
    }

    /// Adds allow rules for as long as this gate lives.
    pub fn allow_for_session(&self, rules: &[Rule]) {
        let mut allow = self.allow.write();
        for rule in rules {
            if !allow.contains(rule) {
                allow.push(rule.clone());
            }
        }
    }

    /// Whether a deny rule with no pattern names `tool` or the `kind` of its calls, so that it is
    /// not worth offering.
    pub fn denies_wholly(&self, tool: &str, kind: &str) -> bool {
        self.deny.iter().any(|rule| rule.is_bare() && rule.binds(tool, kind))
    }
}

impl Call<'_> {
    /// The name under which rules bind every call with such an action.
    pub(crate) fn kind(&self) -> &str {
        match self.action {
            Action::Command { .. } | Action::Input { .. } => BASH,
            Action::Edit { .. } => EDIT,
            Action::Read { .. } => READ,
            _ => kind_of(self.tool),
        }
    }

    fn select<'r>(&self, rules: &'r [Rule]) -> Vec<&'r Rule> {
        rules.iter().filter(|rule| rule.binds(self.tool, self.kind())).collect()
    }
}

/// The name under which rules bind every call of a built-in tool, beside its own.
pub fn kind_of(tool: &str) -> &str {
    match tool {
        "write" => EDIT,
        "grep" | "find" | "ls" => READ,
        "subagent" | "get_subagent_result" | "steer_subagent" => "agents",
        _ => tool,
    }
}

/// The sandbox that commands are meant to run in, if any is.
fn sandbox_of(mode: Mode, policy: &Policy) -> Option<&Result<Arc<Sandbox>, String>> {
    match mode {
        _ if policy.read_only || mode == Mode::Plan => Some(&policy.sandboxes.read_only),
        Mode::Auto => Some(&policy.sandboxes.workspace),
        _ => None,
    }
}

/// What deny rules are tried on. Any key that types nothing may end a command.
fn as_typed(text: &str, keys: &[String]) -> String {
    let pressed = keys.iter().map(|key| match key.chars().count() {
        1 => key,
        _ if key.eq_ignore_ascii_case("Space") => " ",
        _ => "\n",
    });
    std::iter::once(text).chain(pressed).collect()
}

pub(crate) fn allowed() -> Verdict {
    Verdict::Allow(Permit::grant())
}
