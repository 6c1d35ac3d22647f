//! Decides whether a call meets a hook's `if`.

use std::path::Path;

use posse_gate::{Call, Gate, Mode, Rule, RuleError, Verdict};

use crate::import::{Decision, translate_rule};

/// A hook's `if`. It is one of Claude Code's rules, so it is translated as an import would.
pub struct Condition {
    as_deny_rules: Vec<Rule>,
    as_allow_rules: Vec<Rule>,
}

impl Condition {
    /// Translates `text`, in which `~` stands for `user_dir`.
    ///
    /// # Errors
    ///
    /// Returns the cause if posse has no deny rule with that meaning.
    pub fn parse(text: &str, user_dir: Option<&Path>) -> Result<Self, String> {
        let rules = |decision| -> Result<Vec<Rule>, String> {
            let texts = translate_rule(decision, text.trim(), user_dir)?;
            let parsed: Result<_, RuleError> = texts.iter().map(|text| text.parse()).collect();
            parsed.map_err(|error| error.cause().to_owned())
        };
        Ok(Self {
            as_deny_rules: rules(Decision::Deny)?,
            as_allow_rules: rules(Decision::Allow).unwrap_or_default(),
        })
    }

    /// Whether any part of `call` may be meant. That is enough for the hook to run.
    pub fn may_match(self, call: &Call) -> bool {
        let gate = Gate::new(Mode::Bypass, Vec::new(), self.as_deny_rules);
        matches!(gate.judge(call), Verdict::Deny(_))
    }

    /// Whether all of `call` is surely meant. Only then may the hook approve it.
    pub fn covers(self, call: &Call) -> bool {
        // The gate allows a read even with no rule.
        if self.as_allow_rules.is_empty() {
            return false;
        }
        let gate = Gate::new(Mode::Default, self.as_allow_rules, Vec::new());
        matches!(gate.judge(call), Verdict::Allow(_))
    }
}
