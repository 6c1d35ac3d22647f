//! What a model is told about a call that did not run.

use crate::shell::quote;
use crate::{Rule, Verdict};

const UNATTENDED: &str = "Refused: this call needs approval, and there is nobody to ask.";
const ADVICE: &str = "Do not retry it or work around it. Go on with what you can do without it, \
                      and report the refusal";

/// A refusal without its advice for a model, to be shown to a person.
pub fn without_advice(refusal: &str) -> &str {
    refusal.split_once(ADVICE).map_or(refusal, |(cause, _)| cause.trim_end())
}

pub(crate) fn denied(rule: &Rule) -> Verdict {
    Verdict::Deny(format!("Refused: the user's deny rule `{rule}` forbids this call. {ADVICE}."))
}

pub(crate) fn denied_by_policy() -> Verdict {
    Verdict::Deny(format!("Refused: the `permission` of your type forbids this call. {ADVICE}."))
}

pub(crate) fn read_only() -> Verdict {
    Verdict::Deny(format!("Refused: you are read-only. {ADVICE}."))
}

/// Asks about a read-only agent's command when there is no sandbox. Only a sandbox ensures that an
/// unknown command changes nothing, so no rule is proposed.
pub(crate) fn ask_for_read_only(cause: &str) -> Verdict {
    let unattended = format!(
        "{UNATTENDED} You are read-only and there is no sandbox ({cause}), so no flag allows it. Use your other tools, or a line that only looks, with programs such as ls, cat, grep, find and git log."
    );
    Verdict::Ask { proposed: Vec::new(), unattended }
}

/// Asks about a command that would run outside the sandbox, which no rule allows in `auto`. `cause`
/// is why there is no sandbox, if there is none.
pub(crate) fn ask_to_leave_sandbox(cause: Option<&str>) -> Verdict {
    let cause = cause.map(|cause| format!(", as there is none ({cause})")).unwrap_or_default();
    let unattended = format!(
        "{UNATTENDED} It would run outside the sandbox{cause}. The user can allow that with `-y`. {ADVICE} and that flag."
    );
    Verdict::Ask { proposed: Vec::new(), unattended }
}

pub(crate) fn too_long() -> Verdict {
    Verdict::Deny(
        "Refused: a command line over 1 MiB cannot be checked against the user's deny rules. \
         Send a shorter one."
            .into(),
    )
}

/// Asks, proposing the rules that would allow the call, if there are any.
pub(crate) fn ask(proposed: Option<Vec<Rule>>) -> Verdict {
    let proposed = proposed.unwrap_or_default();
    let flags: Vec<_> =
        proposed.iter().map(|rule| format!("--allow {}", quote(&rule.to_string()))).collect();
    let flags = if flags.is_empty() { "-y".to_owned() } else { flags.join(" ") };
    let unattended =
        format!("{UNATTENDED} The user can allow it with `{flags}`. {ADVICE} and that flag.");
    Verdict::Ask { proposed, unattended }
}

/// Asks about a command line that no pattern is proposed for. `reason` follows "the line".
pub(crate) fn ask_for_line(reason: &str) -> Verdict {
    let unattended = format!(
        "{UNATTENDED} No pattern covers it, because the line {reason}. The user can allow it with \
         `-y`, or with `--allow 'bash'` for all commands. {ADVICE} and that flag."
    );
    Verdict::Ask { proposed: Vec::new(), unattended }
}
