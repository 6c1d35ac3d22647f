//! Deny rules decide first, then allow rules, then the mode.

use posse_core::Action;
use posse_gate::{Gate, Mode, Verdict};

use crate::Kind::{self, Allow, Ask, Deny};
use crate::{allowing, command, denying, edit, gate, judge, judge_line, kind, other, read, rules};

/// The verdicts on a read, an internal call, an edit, a command and a host's own tool.
fn verdicts(gate: &Gate) -> [Kind; 5] {
    let calls = [
        ("read", read("a")),
        ("agents", Action::Internal),
        ("edit", edit("a")),
        ("bash", command("ls")),
        ("deploy", other()),
    ];
    calls.map(|(tool, action)| kind(&judge(gate, tool, &action)))
}

const TOOLS: &[&str] = &["read", "agents", "edit", "bash", "deploy"];

#[test]
fn without_rules_the_mode_decides() {
    assert_eq!(verdicts(&gate(Mode::Default, &[], &[])), [Allow, Allow, Ask, Ask, Ask]);
    assert_eq!(verdicts(&gate(Mode::Bypass, &[], &[])), [Allow; 5]);
}

#[test]
fn an_allow_rule_covers_only_its_own_tool() {
    assert_eq!(verdicts(&allowing(&["edit"])), [Allow, Allow, Allow, Ask, Ask]);
    assert_eq!(verdicts(&allowing(&["bash(*)"])), [Allow, Allow, Ask, Allow, Ask]);
    assert_eq!(verdicts(&allowing(&["Deploy"])), [Allow, Allow, Ask, Ask, Allow]);
    assert_eq!(verdicts(&allowing(&["read", "deploy(*)"])), [Allow, Allow, Ask, Ask, Ask]);
}

#[test]
fn a_deny_rule_beats_allow_rules_in_every_mode() {
    for &mode in Mode::ALL {
        assert_eq!(verdicts(&gate(mode, TOOLS, TOOLS)), [Deny; 5]);
        let patterns = gate(mode, TOOLS, &["read(a)", "edit(a)", "bash(ls)"]);
        assert_eq!(verdicts(&patterns), [Deny, Allow, Deny, Deny, Allow]);
        assert_eq!(kind(&judge_line(&gate(mode, &["bash(ls)"], &["bash(*)"]), "ls")), Deny);
    }
}

#[test]
fn rules_follow_the_kind_of_action_into_other_tools() {
    let calls = [("jobs", command("ls")), ("write", edit("a")), ("grep", read("a"))];
    for (tool, action) in &calls {
        assert_eq!(kind(&judge(&denying(&["bash", "edit", "read"]), tool, action)), Deny);
        assert_eq!(kind(&judge(&allowing(&["bash(ls)", "edit(a)"]), tool, action)), Allow);
    }
    let own = denying(&["jobs(ls)", "write(a)", "grep(a)"]);
    assert!(calls.iter().all(|(tool, action)| kind(&judge(&own, tool, action)) == Deny));
    // `edit` could do what `write` was denied, so that rule alone reaches further.
    assert_eq!(verdicts(&own), [Allow, Allow, Deny, Allow, Allow]);
}

#[test]
fn rules_for_the_session_do_not_lift_a_deny_rule() {
    let gate = gate(Mode::Default, &[], &["edit(a)"]);
    gate.allow_for_session(&rules(&["edit", "bash(ls *)"]));
    assert_eq!(verdicts(&gate), [Allow, Allow, Deny, Allow, Ask]);
}

#[test]
fn only_a_rule_without_a_pattern_denies_a_tool_wholly() {
    let gate = denying(&["Bash", "edit(**)"]);
    assert_eq!(
        ["bash", "edit", "read"].map(|tool| gate.denies_wholly(tool, tool)),
        [true, false, false]
    );
}

#[test]
fn a_denial_names_its_rule() {
    let verdict = judge_line(&denying(&["bash(ls)", "bash(git push *)"]), "git push");
    let Verdict::Deny(message) = verdict else { panic!("{verdict:?}") };
    assert_eq!(
        message,
        "Refused: the user's deny rule `bash(git push *)` forbids this call. Do not retry it or \
         work around it. Go on with what you can do without it, and report the refusal."
    );
}
