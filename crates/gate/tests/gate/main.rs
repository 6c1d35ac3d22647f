//! The gate's verdicts, through its public API.
#![cfg(test)]

mod allowing;
mod denying;
mod hosts;
mod limits;
mod looking;
mod paths;
mod precedence;
mod proposals;
mod real_bash;
mod rules;

use std::path::Path;

use posse_core::Action;
use posse_gate::{Call, Gate, Mode, Rule, Verdict};

const WORKSPACE: &str = "/home/u/project";

/// A verdict without its contents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Allow,
    Ask,
    Deny,
}

fn kind(verdict: &Verdict) -> Kind {
    match verdict {
        Verdict::Allow(_) => Kind::Allow,
        Verdict::Ask { .. } => Kind::Ask,
        Verdict::Deny(_) => Kind::Deny,
    }
}

fn rules(texts: &[&str]) -> Vec<Rule> {
    texts.iter().map(|text| text.parse().unwrap()).collect()
}

fn gate(mode: Mode, allow: &[&str], deny: &[&str]) -> Gate {
    Gate::new(mode, rules(allow), rules(deny))
}

fn allowing(allow: &[&str]) -> Gate {
    gate(Mode::Default, allow, &[])
}

/// A gate that allows all but what `deny` names.
fn denying(deny: &[&str]) -> Gate {
    gate(Mode::Bypass, &[], deny)
}

fn judge(gate: &Gate, tool: &str, action: &Action) -> Verdict {
    gate.judge(&Call { tool, action, workspace: Path::new(WORKSPACE) })
}

fn command(line: &str) -> Action {
    Action::Command { line: line.into(), workdir: WORKSPACE.into(), escalate: false }
}

fn edit(path: &str) -> Action {
    Action::Edit { path: Path::new(WORKSPACE).join(path), diff: String::new() }
}

fn read(path: &str) -> Action {
    Action::Read { path: Path::new(WORKSPACE).join(path) }
}

fn other() -> Action {
    Action::Other { summary: "deploys".into() }
}

fn judge_line(gate: &Gate, line: &str) -> Verdict {
    judge(gate, "bash", &command(line))
}

/// Fails with every line that gets another verdict than `expected`.
#[track_caller]
fn assert_lines(gate: &Gate, expected: Kind, lines: &[impl AsRef<str>]) {
    let verdicts = lines.iter().map(|line| (line.as_ref(), judge_line(gate, line.as_ref())));
    let wrong: Vec<_> = verdicts
        .filter(|(_, verdict)| kind(verdict) != expected)
        .map(|(line, verdict)| format!("{line:?}: {verdict:?}"))
        .collect();
    assert!(wrong.is_empty(), "expected {expected:?} for\n{}", wrong.join("\n"));
}

/// The proposed rules, and the message for when nobody can be asked.
#[track_caller]
fn question(verdict: Verdict) -> (Vec<String>, String) {
    let Verdict::Ask { proposed, unattended } = verdict else { panic!("{verdict:?}") };
    (proposed.iter().map(Rule::to_string).collect(), unattended)
}
