//! Decides on a call, from the session's mode and rules and the agent's policy.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::RwLock;
use posse_core::{Action, Permit, Sandbox, Stance};

use crate::evaluation::Evaluation;
use crate::read_only::only_reads;
use crate::rule::{BASH, EDIT};
use crate::verdict::allowed;
use crate::{Call, Mode, Policy, Rule, Verdict, proposal, refusal};

/// The most rules that are proposed for one merge.
const MAX_PROPOSED: usize = 16;

/// A sandbox, or the reason why it is not available.
type SandboxResult = Result<Arc<Sandbox>, String>;

/// A session's mode and rules.
#[derive(Debug)]
pub struct Gate {
    mode: RwLock<Mode>,
    allow: RwLock<Vec<Rule>>,
    /// Whether the user has allowed the edits that `auto` allows, whatever the mode.
    allows_edits: AtomicBool,
    deny: Vec<Rule>,
}

impl Gate {
    /// A gate in which `deny` decides first, then `allow`, then `mode`.
    pub fn new(mode: Mode, allow: Vec<Rule>, deny: Vec<Rule>) -> Self {
        Self {
            mode: RwLock::new(mode),
            allow: RwLock::new(allow),
            allows_edits: false.into(),
            deny,
        }
    }

    /// Decides on one call of an agent that has no policy of its own.
    pub fn judge(&self, call: &Call) -> Verdict {
        self.judge_under(&Policy::default(), call)
    }

    /// Decides on a call that the user has approved in advance. The verdict is never
    /// [`Verdict::Ask`].
    #[doc(hidden)]
    pub fn judge_as_approved(&self, call: &Call) -> Verdict {
        match self.judge(call) {
            refused @ Verdict::Deny(_) => refused,
            _ => allowed(),
        }
    }

    /// Like [`Gate::judge_as_approved`], but the mode does not apply either. Only a deny rule can
    /// refuse the call.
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
        let mut deny = call.applicable(&self.deny);
        // A user who denies `write(.env)` does not want `edit` to create that file either.
        if call.kind() == EDIT {
            deny.extend(
                self.deny.iter().filter(|rule| rule.tool() == "write" && !rule.has_no_pattern()),
            );
        }
        if let Some(rule) = deny.iter().find(|rule| rule.has_no_pattern()) {
            return refusal::denied(rule);
        }
        // A rule that allows `agents`, `jobs` or `window` does not allow them to run commands, so
        // their commands are judged as calls of `bash`.
        let is_command = matches!(
            (call.tool, call.action),
            ("agents" | "jobs" | "window", Action::Command { .. })
        );
        let call = &Call { tool: if is_command { BASH } else { call.tool }, ..*call };
        let rules = self.allow.read();
        let allow = call.applicable(&rules);
        let mode = self.mode();
        let skips_approval = mode == Mode::Bypass || allow.iter().any(|rule| rule.has_no_pattern());
        let read_only = policy.read_only || mode == Mode::Plan;
        let sandbox = sandbox_of(mode, policy);
        let evaluation = Evaluation {
            call,
            policy,
            deny,
            allow,
            skips_approval,
            read_only,
            uses_sandbox: sandbox.is_some(),
            allows_edits: sandbox.is_some() || self.allows_edits(),
        };
        match call.action {
            Action::Command { line, escalate, .. } => {
                let placement =
                    if *escalate { Placement::OutsideSandbox } else { Placement::Usual };
                judge_command(evaluation, line, placement, sandbox)
            }
            Action::Input { text, keys, sandbox: actual, .. } => {
                judge_input(&evaluation, &as_typed(text, keys), sandbox, actual.as_ref())
            }
            Action::Read { path } | Action::Edit { path, .. } => evaluation.judge_path(path),
            Action::Fetch { host, port, .. } => {
                let sandbox = sandbox.and_then(|sandbox| sandbox.as_deref().ok());
                evaluation.judge_fetch(host, *port, sandbox)
            }
            action => match policy.stance(call) {
                Stance::Deny => refusal::denied_by_policy(),
                Stance::Allow => allowed(),
                Stance::Neutral if *action == Action::Internal => allowed(),
                _ if skips_approval => allowed(),
                _ => refusal::ask(proposal::for_tool(call.tool)),
            },
        }
    }

    /// Judges a merge as an edit of each of its paths.
    fn judge_merge(&self, policy: &Policy, paths: &[PathBuf], workspace: &Path) -> Verdict {
        let mut needs_approval = false;
        let mut rules = Vec::new();
        for path in paths {
            let action = &Action::Edit { path: path.clone(), diff: String::new() };
            match self.judge_under(policy, &Call { tool: EDIT, action, workspace }) {
                Verdict::Allow(_) => {}
                Verdict::Ask { proposed, .. } => {
                    needs_approval = true;
                    rules.extend(proposed);
                }
                refused @ Verdict::Deny(_) => return refused,
            }
        }
        if !needs_approval {
            return allowed();
        }
        refusal::ask((rules.len() <= MAX_PROPOSED).then_some(rules))
    }

    /// The permit to use if a call whose verdict was [`Verdict::Ask`] is approved.
    pub fn permit_if_approved(&self, policy: &Policy, action: &Action) -> Permit {
        match (action, sandbox_of(self.mode(), policy)) {
            (Action::Command { escalate: false, .. }, Some(Ok(sandbox))) => {
                Permit::within(sandbox.clone())
            }
            _ => Permit::grant(),
        }
    }

    /// The current mode.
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

    /// The allow rules: those that the gate began with, and then those that were added.
    #[doc(hidden)]
    pub fn allow_rules(&self) -> Vec<Rule> {
        self.allow.read().clone()
    }

    /// Removes an allow rule for every later call, and returns whether the gate had it.
    #[doc(hidden)]
    pub fn remove_allow_rule(&self, rule: &Rule) -> bool {
        let mut allow = self.allow.write();
        let count = allow.len();
        allow.retain(|other| other != rule);
        allow.len() < count
    }

    /// Whether edits in the workspace are allowed as they are in `auto`.
    #[doc(hidden)]
    pub fn allows_edits(&self) -> bool {
        self.allows_edits.load(Ordering::Relaxed)
    }

    /// Changes that for every later call.
    #[doc(hidden)]
    pub fn set_allows_edits(&self, allows_edits: bool) {
        self.allows_edits.store(allows_edits, Ordering::Relaxed);
    }

    /// Whether `call` would run unasked after [`Gate::set_allows_edits`] had allowed edits.
    #[doc(hidden)]
    pub fn would_allow_with_all_edits(&self, policy: &Policy, call: &Call) -> bool {
        if !matches!(call.action, Action::Edit { .. } | Action::Merge { .. }) {
            return false;
        }
        let lenient = Self::new(self.mode(), self.allow_rules(), self.deny.clone());
        lenient.set_allows_edits(true);
        matches!(lenient.judge_under(policy, call), Verdict::Allow(_))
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

    /// Whether a deny rule with no pattern names `tool`, or the `kind` of its calls. Such a tool is
    /// not worth offering to the model.
    pub fn denies_wholly(&self, tool: &str, kind: &str) -> bool {
        self.deny.iter().any(|rule| rule.has_no_pattern() && rule.applies_to(tool, kind))
    }
}

/// Where a command asks to run.
#[derive(Clone, Copy, PartialEq)]
enum Placement {
    Usual,
    OutsideSandbox,
}

/// Judges a command, and then decides which sandbox it runs in.
fn judge_command(
    evaluation: Evaluation,
    line: &str,
    placement: Placement,
    sandbox: Option<&SandboxResult>,
) -> Verdict {
    let verdict = evaluation.judge_line(line);
    if matches!(verdict, Verdict::Deny(_)) {
        return verdict;
    }
    let sandbox = match sandbox {
        None => return verdict,
        Some(Ok(sandbox)) => sandbox,
        // Without a sandbox nothing hides the keys from the command, so it needs approval as in the
        // mode `default`.
        Some(Err(_)) if evaluation.read_only && only_reads(line) => {
            return Evaluation { uses_sandbox: false, ..evaluation }.judge_line(line);
        }
        Some(Err(cause)) if evaluation.read_only => return refusal::ask_for_read_only(cause),
        Some(Err(cause)) => return refusal::ask_to_leave_sandbox(Some(cause)),
    };
    if placement == Placement::OutsideSandbox {
        return if evaluation.read_only {
            refusal::read_only()
        } else {
            refusal::ask_to_leave_sandbox(None)
        };
    }
    match verdict {
        Verdict::Allow(_) => Verdict::Allow(Permit::within(sandbox.clone())),
        ask => ask,
    }
}

/// Judges input to a program that is running. No pattern allows input, because nobody knows what
/// the program will do with it.
///
/// `required` is the sandbox that commands are meant to run in, and `actual` is the program's.
fn judge_input(
    evaluation: &Evaluation,
    typed: &str,
    required: Option<&SandboxResult>,
    actual: Option<&Sandbox>,
) -> Verdict {
    if let refused @ Verdict::Deny(_) = evaluation.judge_line(typed) {
        return refused;
    }
    let is_in_required_sandbox = match required {
        Some(Ok(required)) => actual == Some(&**required),
        _ => false,
    };
    if evaluation.read_only && !is_in_required_sandbox {
        return match required {
            Some(Err(cause)) => refusal::ask_for_read_only(cause),
            _ => refusal::read_only(),
        };
    }
    if evaluation.skips_approval {
        return allowed();
    }
    match evaluation.policy.stance(evaluation.call) {
        Stance::Allow => allowed(),
        Stance::Neutral if is_in_required_sandbox => allowed(),
        _ => refusal::ask(proposal::for_tool(evaluation.call.tool)),
    }
}

/// The sandbox that commands are meant to run in. `None` if they run without one.
fn sandbox_of(mode: Mode, policy: &Policy) -> Option<&SandboxResult> {
    match mode {
        _ if policy.read_only || mode == Mode::Plan => Some(&policy.sandboxes.read_only),
        Mode::Auto => Some(&policy.sandboxes.workspace),
        _ => None,
    }
}

/// The input as text, for deny rules to be matched against. A key that types no character may end a
/// command, so it counts as a line break.
fn as_typed(text: &str, keys: &[String]) -> String {
    let pressed = keys.iter().map(|key| match key.chars().count() {
        1 => key,
        _ if key.eq_ignore_ascii_case("Space") => " ",
        _ => "\n",
    });
    std::iter::once(text).chain(pressed).collect()
}
