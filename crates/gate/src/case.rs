//! Judges one path or one command line by the rules that bear on it.

use std::path::Path;

use posse_core::Stance;

use crate::pattern::allow_step;
use crate::rule::EDIT;
use crate::shell::Reading;
use crate::{Policy, Rule, proposal, refusal};

use crate::gate::allowed;
use crate::{Call, Verdict};

/// A longer command line is not even searched for denied commands.
const MAX_SEARCHED_BYTES: usize = 1 << 20;
/// What is in these decides what runs later, outside any sandbox.
const GUARDED_FOLDERS: [&str; 2] = [".git", ".posse"];

/// A call, and all that bears on it.
pub(crate) struct Case<'a> {
    pub call: &'a Call<'a>,
    pub policy: &'a Policy,
    pub deny: Vec<&'a Rule>,
    pub allow: Vec<&'a Rule>,
    /// The mode, or an allow rule with no pattern, skips any question.
    pub unasked: bool,
    pub read_only: bool,
    /// What the policy leaves to the mode needs no question.
    pub is_confined: bool,
}

impl Case<'_> {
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
            Stance::Neutral if self.is_confined && !is_guarded(path, call.workspace) => allowed(),
            _ if self.unasked || patterns.any(|p| p.allows(path, call.workspace)) => allowed(),
            _ if is_edit => refusal::ask(proposal::for_edit(path, call.workspace)),
            _ => refusal::ask(proposal::for_tool(call.tool)),
        }
    }

    pub fn judge_line(&self, line: &str) -> Verdict {
        let Self { call, policy, deny, .. } = self;
        let has_patterns = !deny.is_empty() || policy.has_patterns(call);
        let settle = |stance| {
            if self.is_confined && stance == Stance::Neutral { Stance::Allow } else { stance }
        };
        match settle(policy.stance(call)) {
            _ if has_patterns && line.len() > MAX_SEARCHED_BYTES => return refusal::too_long(),
            _ if has_patterns => {}
            Stance::Deny => return refusal::denied_by_policy(),
            stance if stance == Stance::Allow || self.unasked => return allowed(),
            _ if line.len() > MAX_SEARCHED_BYTES => return refusal::ask_for_line("is too long"),
            _ => {}
        }
        let reading = Reading::of(line);
        if let Some(rule) = deny.iter().find(|r| r.command().is_some_and(|p| p.denies(&reading))) {
            return refusal::denied(rule);
        }
        let stances: Vec<_> =
            reading.steps.iter().map(|s| settle(policy.stance_on_step(call, s))).collect();
        let hazard = reading.hazard.as_deref().or(stances.is_empty().then_some("names no command"));
        let on_hazard = hazard.map(|_| settle(policy.stance_on_hazard(call, &reading)));
        let mut all = stances.iter().chain(&on_hazard);
        if all.clone().any(|stance| *stance == Stance::Deny) {
            return refusal::denied_by_policy();
        }
        if self.unasked || all.all(|stance| *stance == Stance::Allow) {
            return allowed();
        }
        if let Some(hazard) = hazard {
            return refusal::ask_for_line(hazard);
        }
        let patterns: Vec<_> = self.allow.iter().filter_map(|rule| rule.command()).collect();
        let open: Vec<_> = (reading.steps.iter().zip(stances))
            .filter(|(step, stance)| *stance != Stance::Allow && !allow_step(&patterns, step))
            .map(|(step, _)| step)
            .collect();
        if open.is_empty() {
            return allowed();
        }
        match proposal::for_steps(&open) {
            Some(rules) => refusal::ask(Some(rules)),
            None => refusal::ask_for_line("is too long, or has several lines in one argument"),
        }
    }
}

fn is_guarded(path: &Path, workspace: &Path) -> bool {
    let is_one = |name: &std::ffi::OsStr| {
        GUARDED_FOLDERS.iter().any(|folder| name.eq_ignore_ascii_case(folder))
    };
    path.strip_prefix(workspace).map_or(true, |inner| inner.iter().any(is_one))
}
