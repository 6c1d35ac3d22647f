//! Judges one path, host or command line by the rules that apply to it.

use std::path::Path;

use posse_core::{Sandbox, Stance};

use crate::pattern::allows_invocation;
use crate::rule::EDIT;
use crate::shell::Analysis;
use crate::verdict::allowed;
use crate::{Call, Policy, Rule, Verdict, proposal, refusal};

/// A command line longer than this is not searched for denied commands.
const MAX_SEARCHED_BYTES: usize = 1 << 20;
/// The files in these folders decide what runs later, outside any sandbox, so `auto` does not allow
/// edits to them by itself.
const GUARDED_FOLDERS: [&str; 2] = [".git", ".posse"];

/// One call, with the rules and settings that apply to it.
pub(crate) struct Evaluation<'a> {
    pub call: &'a Call<'a>,
    pub policy: &'a Policy,
    pub deny: Vec<&'a Rule>,
    pub allow: Vec<&'a Rule>,
    /// Whether no approval is needed, because of the mode or an allow rule with no pattern.
    pub skips_approval: bool,
    pub read_only: bool,
    /// Whether commands are meant to run in a sandbox. If so, a call on which the policy is neutral
    /// needs no approval.
    pub uses_sandbox: bool,
    /// Whether an edit on which the policy is neutral needs no approval, unless its path is guarded.
    pub allows_edits: bool,
}

impl Evaluation<'_> {
    /// Judges a read or an edit of `path`.
    pub fn judge_path(&self, path: &Path) -> Verdict {
        let Self { call, policy, .. } = self;
        let hits = |rule: &&&Rule| rule.path().is_some_and(|p| p.denies(path, call.workspace));
        if let Some(rule) = self.deny.iter().find(hits) {
            return refusal::denied(rule);
        }
        let is_edit = call.kind() == EDIT;
        let mut patterns = self.allow.iter().filter_map(|rule| rule.path());
        match policy.stance(call) {
            _ if is_edit && self.read_only => refusal::read_only(),
            Stance::Deny => refusal::denied_by_policy(),
            Stance::Allow => allowed(),
            Stance::Neutral if !is_edit => allowed(),
            Stance::Neutral if self.allows_edits && !is_guarded(path, call.workspace) => allowed(),
            _ if self.skips_approval || patterns.any(|p| p.allows(path, call.workspace)) => {
                allowed()
            }
            _ if is_edit => refusal::ask(proposal::for_edit(path, call.workspace)),
            _ => refusal::ask(proposal::for_tool(call.tool)),
        }
    }

    /// Judges a fetch from `port` of `host`. `sandbox` is the one that commands run in, if any.
    ///
    /// A read-only agent may fetch, as that changes no file. It still asks, because an address can
    /// carry away what the agent has read.
    pub fn judge_fetch(&self, host: &str, port: u16, sandbox: Option<&Sandbox>) -> Verdict {
        if let Some(rule) = self.deny.iter().find(|rule| rule.denies_host(host, port)) {
            return refusal::denied(rule);
        }
        let has_rule = self.allow.iter().any(|rule| rule.covers_host(host, port));
        match self.policy.stance(self.call) {
            Stance::Deny => refusal::denied_by_policy(),
            Stance::Allow => allowed(),
            Stance::Neutral if sandbox.is_some_and(|s| is_open_to(s, host, port)) => allowed(),
            _ if self.skips_approval || has_rule => allowed(),
            _ => refusal::ask(proposal::for_host(host, port)),
        }
    }

    /// Judges a command line. It is allowed only if every command in it is allowed.
    pub fn judge_line(&self, line: &str) -> Verdict {
        let Self { call, policy, deny, .. } = self;
        let is_too_long = line.len() > MAX_SEARCHED_BYTES;
        if !deny.is_empty() || policy.has_patterns(call) {
            if is_too_long {
                return refusal::too_long();
            }
        } else {
            // No pattern can deny the line, so it may be possible to decide without parsing it.
            let stance = self.effective(policy.stance(call));
            if stance == Stance::Deny {
                return refusal::denied_by_policy();
            }
            if stance == Stance::Allow || self.skips_approval {
                return allowed();
            }
            if is_too_long {
                return refusal::ask_for_line("is too long");
            }
        }

        let analysis = Analysis::of(line);
        if let Some(rule) = deny.iter().find(|r| r.command().is_some_and(|p| p.denies(&analysis))) {
            return refusal::denied(rule);
        }
        let stances: Vec<_> = analysis
            .invocations
            .iter()
            .map(|s| self.effective(policy.stance_on_invocation(call, s)))
            .collect();
        let hazard =
            analysis.hazard.as_deref().or(stances.is_empty().then_some("names no command"));
        let on_hazard = hazard.map(|_| self.effective(policy.stance_on_hazard(call, &analysis)));
        let mut all = stances.iter().chain(&on_hazard);
        if all.clone().any(|stance| *stance == Stance::Deny) {
            return refusal::denied_by_policy();
        }
        if self.skips_approval || all.all(|stance| *stance == Stance::Allow) {
            return allowed();
        }
        if let Some(hazard) = hazard {
            return refusal::ask_for_line(hazard);
        }
        let patterns: Vec<_> = self.allow.iter().filter_map(|rule| rule.command()).collect();
        let mut not_allowed = Vec::new();
        for (invocation, stance) in analysis.invocations.iter().zip(stances) {
            if stance != Stance::Allow && !allows_invocation(&patterns, invocation) {
                not_allowed.push(invocation);
            }
        }
        if not_allowed.is_empty() {
            return allowed();
        }
        match proposal::for_invocations(&not_allowed) {
            Some(rules) => refusal::ask(Some(rules)),
            None => refusal::ask_for_line("is too long, or has several lines in one argument"),
        }
    }
    /// In a sandbox, a command on which the policy is neutral is allowed.
    fn effective(&self, stance: Stance) -> Stance {
        if self.uses_sandbox && stance == Stance::Neutral { Stance::Allow } else { stance }
    }
}

/// Whether any command in `sandbox` could reach the host unasked. A wildcard does not count: the
/// sandbox's proxy checks where such a name leads, and a fetch does not pass that proxy.
fn is_open_to(sandbox: &Sandbox, host: &str, port: u16) -> bool {
    let mut named = sandbox.allowed_hosts.iter().filter(|entry| !entry.is_wildcard());
    sandbox.network || named.any(|entry| entry.allows(host, port))
}

/// Whether `path` is outside the workspace, or inside one of the [`GUARDED_FOLDERS`].
fn is_guarded(path: &Path, workspace: &Path) -> bool {
    let Ok(inner) = path.strip_prefix(workspace) else { return true };
    inner.iter().any(|name| GUARDED_FOLDERS.iter().any(|folder| name.eq_ignore_ascii_case(folder)))
}
