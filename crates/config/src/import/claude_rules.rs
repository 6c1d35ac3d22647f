//! Translates one of Claude Code's rules. Where the meanings differ, an allow rule gets narrower
//! and a deny rule wider.

use std::path::Path;

use super::findings::{Decision, Findings, Item};
use super::sources::resolved;

const GLOB_CHARACTERS: &str = "*?[]{}\\";

/// The folders that paths start in.
pub(super) struct Anchors<'a> {
    /// The folder that `~/x` starts in.
    pub user_dir: Option<&'a Path>,
    /// The folder that `/x` starts in. For a project's file there is none: it is the workspace.
    pub settings_dir: Option<&'a Path>,
}

/// A rule that posse has nothing for.
struct Untranslatable {
    cause: &'static str,
    /// A rule that covers all of posse's calls that the original could mean, if it could mean any.
    reach: Option<String>,
}

impl From<&'static str> for Untranslatable {
    fn from(cause: &'static str) -> Self {
        Self { cause, reach: None }
    }
}

pub(super) fn add_rule(decision: Decision, rule: &str, anchors: &Anchors, findings: &mut Findings) {
    let label = format!("{} {rule}", decision.key());
    let (tool, pattern) = split(decision, rule);
    let pattern = pattern.as_deref();
    match translate(decision, tool, pattern, anchors) {
        Ok(rules) => {
            for rule in rules {
                let entry = findings.add(label.clone(), Item::Rule(decision, rule), None);
                // The path of the user's folder is wrong for everyone else on the project.
                if pattern.is_some_and(|pattern| pattern.starts_with('~')) {
                    entry.destination = entry.destination.private();
                }
            }
        }
        Err(Untranslatable { cause, reach }) => {
            let rule = reach.unwrap_or_else(|| format!("unknown({rule})"));
            findings.add(label, Item::Rule(decision, rule), Some(cause));
        }
    }
}

/// posse's rules for `rule`, in which `/x` starts in the workspace, or why there are none.
pub(crate) fn translate_rule(
    decision: Decision,
    rule: &str,
    user_dir: Option<&Path>,
) -> Result<Vec<String>, &'static str> {
    let (tool, pattern) = split(decision, rule);
    let anchors = Anchors { user_dir, settings_dir: None };
    translate(decision, tool, pattern.as_deref(), &anchors).map_err(|failure| failure.cause)
}

/// The rule's tool and its pattern.
fn split(decision: Decision, rule: &str) -> (&str, Option<String>) {
    let Some((tool, pattern)) = rule.strip_suffix(')').and_then(|rule| rule.split_once('(')) else {
        return (rule, None);
    };
    let (tool, pattern) = (tool.trim(), pattern.trim());
    // Claude Code expands no variable, but a deny rule that has this one plainly means `~`.
    match pattern.strip_prefix("$HOME/") {
        Some(rest) if decision == Decision::Deny && tool != "Bash" => {
            (tool, Some(format!("~/{rest}")))
        }
        _ => (tool, Some(pattern.to_owned())),
    }
}

fn translate(
    decision: Decision,
    tool: &str,
    pattern: Option<&str>,
    anchors: &Anchors,
) -> Result<Vec<String>, Untranslatable> {
    let allows = decision == Decision::Allow;
    let path = |pattern| translate_path(decision, pattern, anchors);
    let rule = match (tool, pattern) {
        ("Bash", None | Some("*")) => "bash".to_owned(),
        ("Bash", Some(command)) => translate_command(decision, command)?,
        ("Read" | "Glob" | "Grep" | "LS" | "Task" | "Agent" | "AskUserQuestion", _) if allows => {
            return Err("posse does this without asking".into());
        }
        // Claude Code does not edit a file that it may not read.
        ("Read", Some(pattern)) if decision == Decision::Deny => {
            let path = path(pattern)?;
            return Ok(vec![format!("read({path})"), format!("edit({path})")]);
        }
        ("Read" | "Glob" | "Grep" | "LS", Some(pattern)) => format!("read({})", path(pattern)?),
        ("Read" | "Grep" | "LS" | "Edit", None) => tool.to_ascii_lowercase(),
        ("Glob", None) => "find".to_owned(),
        ("Write", None) if decision == Decision::Deny => "write".to_owned(),
        ("Write" | "MultiEdit", None) => "edit".to_owned(),
        ("Edit" | "Write" | "MultiEdit", Some(pattern)) => format!("edit({})", path(pattern)?),
        ("NotebookEdit", None) => "edit(**/*.ipynb)".to_owned(),
        ("NotebookEdit", Some(pattern)) if !allows => format!("edit({})", path(pattern)?),
        ("WebFetch", None | Some("*")) => "window(fetch *)".to_owned(),
        ("WebFetch", Some(pattern)) => match pattern.strip_prefix("domain:") {
            Some(host) => format!("window(fetch {})", host.trim().to_ascii_lowercase()),
            None => {
                let reach = Some("window(fetch *)".to_owned());
                return Err(Untranslatable {
                    cause: "its pattern must begin with `domain:`",
                    reach,
                });
            }
        },
        ("Task" | "Agent", None) => "agents".to_owned(),
        ("Task" | "Agent", Some(_)) => return Err("posse has no rule for one type of agent".into()),
        ("AskUserQuestion", None) => "ask".to_owned(),
        ("mcp__*", None) if !allows => tool.to_owned(),
        _ if tool.trim_end_matches("__*").contains('*') || tool == "mcp__*" => {
            let cause = "in posse, `*` cannot stand for a part of a tool's name";
            return Err(Untranslatable { cause, reach: Some(tool.to_owned()) });
        }
        (_, None) if tool.starts_with("mcp__") => tool.to_owned(),
        (_, Some(_)) if tool.starts_with("mcp__") => {
            let cause = "posse has no patterns for a server's tools";
            return Err(Untranslatable { cause, reach: Some(tool.to_owned()) });
        }
        _ => return Err("posse has no such tool".into()),
    };
    Ok(vec![rule])
}

fn translate_command(decision: Decision, command: &str) -> Result<String, Untranslatable> {
    // Claude Code escapes the parentheses of a command that it saves.
    let command = command.replace("\\(", "(").replace("\\)", ")");
    let rule = format!("bash({command})");
    let is_assignment = |word: &&str| word.contains('=');
    if command.split_whitespace().next().as_ref().is_some_and(is_assignment) {
        let rest: Vec<_> = command.split_whitespace().skip_while(is_assignment).collect();
        let reach = Some(format!("bash({})", rest.join(" ")));
        return Err(Untranslatable { cause: "a rule cannot name a command's variables", reach });
    }
    let mut quoted_parts = command.split(['"', '\'']).skip(1).step_by(2);
    if decision != Decision::Allow && quoted_parts.any(|part| part.contains('*')) {
        return Err(Untranslatable {
            cause: "in posse, a quoted `*` is literal",
            reach: Some(rule),
        });
    }
    Ok(rule)
}

/// Claude Code's paths are those of `.gitignore`, with four ways to say where they start.
fn translate_path(
    decision: Decision,
    pattern: &str,
    anchors: &Anchors,
) -> Result<String, &'static str> {
    let allows = decision == Decision::Allow;
    if pattern.starts_with('!') {
        return Err("posse has no exceptions to a rule");
    }
    if allows && pattern.split('/').any(|part| part == "..") {
        return Err("Claude Code matches nothing with `..`, and posse would");
    }
    // Braces are literal in Claude Code.
    let pattern = if allows { &escape(pattern, "{}") } else { pattern };
    let below = |folder: &Path, rest| absolute(decision, folder, rest);
    if let Some(rest) = pattern.strip_prefix("//") {
        return Ok(below(Path::new("/"), rest));
    }
    if let Some(rest) = pattern.strip_prefix("~/") {
        return Ok(below(anchors.user_dir.ok_or("HOME is not set")?, rest));
    }
    if let Some(rest) = pattern.strip_prefix('/') {
        return Ok(anchors.settings_dir.map_or(format!("./{rest}"), |folder| below(folder, rest)));
    }
    let relative = pattern.strip_prefix("./").unwrap_or(pattern);
    let is_one_name = |text: &str| !matches!(text, "" | "." | ".." | "**") && !text.contains('/');
    let matches_at_any_depth = if allows {
        is_one_name(pattern.trim_end_matches('/'))
    } else {
        is_one_name(relative.trim_end_matches("/**").trim_end_matches('/'))
    };
    Ok(if matches_at_any_depth { format!("**/{relative}") } else { pattern.to_owned() })
}

/// posse matches paths with their links resolved, so a deny rule must name a link's target.
fn absolute(decision: Decision, folder: &Path, glob: &str) -> String {
    let mut base = resolved(folder);
    let mut parts = glob.split('/').peekable();
    let is_literal = |part: &&str| !part.contains(|c| GLOB_CHARACTERS.contains(c));
    while let Some(part) = parts.next_if(|part| decision != Decision::Allow && is_literal(part)) {
        base = resolved(&base.join(part));
    }
    let base = escape(&base.to_string_lossy(), GLOB_CHARACTERS);
    parts.fold(base, |path, part| format!("{}/{part}", path.trim_end_matches('/')))
}

fn escape(text: &str, special: &str) -> String {
    let escaped = text.chars().flat_map(|c| [special.contains(c).then_some('\\'), Some(c)]);
    escaped.flatten().collect()
}
