//! An allow or deny rule, and its syntax.

use std::fmt;
use std::str::FromStr;

use posse_core::text::{names_tool, one_line};

use crate::pattern::{CommandPattern, HostPattern, PathPattern};

const MAX_BYTES: usize = 4096;

/// Rules with this tool name apply to every command, whatever tool runs it.
pub(crate) const BASH: &str = "bash";
/// Rules with this tool name apply to every edit.
pub(crate) const EDIT: &str = "edit";
/// Rules with this tool name apply to every read.
pub(crate) const READ: &str = "read";
/// The patterns of this tool may name the hosts that it fetches from.
pub(crate) const WINDOW: &str = "window";

/// A tool (`bash`), or a tool with a pattern (`bash(cargo test *)`, `edit(src/**)`).
#[derive(Clone, Debug)]
pub struct Rule {
    tool: String,
    pattern: Option<Pattern>,
}

/// A rule's pattern. For a tool other than `bash`, `edit` and `read`, only a call shows whether the
/// pattern means a command or a path, so both forms are kept.
#[derive(Clone, Debug)]
struct Pattern {
    text: String,
    command: Option<CommandPattern>,
    path: Option<PathPattern>,
    host: Option<HostPattern>,
}

/// Text that is not a valid [`Rule`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{rule}` is no rule: {cause}")]
pub struct RuleError {
    rule: String,
    cause: String,
}

impl RuleError {
    /// What is wrong, without the rule itself.
    pub fn cause(&self) -> &str {
        &self.cause
    }
}

impl Rule {
    /// The name of the rule's tool, in lower case. This crate does not check that the tool exists.
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// Whether the rule applies to `tool`, or to all calls of that tool's `kind`. A rule for
    /// `mcp__files` applies to `mcp__files__read` too.
    pub(crate) fn applies_to(&self, tool: &str, kind: &str) -> bool {
        names_tool(&self.tool, tool) || self.tool == kind || self.tool == "*"
    }

    /// Makes the rule of a policy's entry. Only in a policy may the tool be `*`.
    pub(crate) fn of_policy(tool: &str, pattern: Option<&str>) -> Result<Self, RuleError> {
        let name = if tool == "*" { "any" } else { tool };
        let text = pattern.map_or(name.to_owned(), |pattern| format!("{name}({pattern})"));
        Ok(Self { tool: tool.trim_end_matches("__*").to_ascii_lowercase(), ..text.parse()? })
    }

    /// Whether the rule has no pattern, and so covers every call of its tool.
    pub(crate) fn has_no_pattern(&self) -> bool {
        self.pattern.is_none()
    }

    pub(crate) fn command(&self) -> Option<&CommandPattern> {
        self.pattern.as_ref()?.command.as_ref()
    }

    pub(crate) fn path(&self) -> Option<&PathPattern> {
        self.pattern.as_ref()?.path.as_ref()
    }

    /// Whether the rule has a pattern that covers a fetch from `port` of `host`.
    pub(crate) fn covers_host(&self, host: &str, port: u16) -> bool {
        let pattern = self.pattern.as_ref().and_then(|pattern| pattern.host.as_ref());
        pattern.is_some_and(|pattern| pattern.matches(host, port))
    }

    /// Like [`Rule::covers_host`], but the host may be named in a looser form. A deny rule that did
    /// nothing would look like a guard.
    pub(crate) fn denies_host(&self, host: &str, port: u16) -> bool {
        let pattern = self.pattern.as_ref().filter(|_| self.tool == WINDOW);
        let loose = pattern.and_then(|pattern| HostPattern::parse_loosely(&pattern.text));
        self.covers_host(host, port) || loose.is_some_and(|loose| loose.matches(host, port))
    }

    fn parse(text: &str) -> Result<Self, String> {
        if text.len() > MAX_BYTES {
            return Err(format!("it is longer than {MAX_BYTES} bytes"));
        }
        let (tool, rest) = match text.split_once('(') {
            Some((tool, rest)) => (tool, Some(rest)),
            None => (text, None),
        };
        let tool = tool.trim().trim_end_matches("__*").to_ascii_lowercase();
        if tool.is_empty() || !tool.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
        {
            return Err("write one tool's name, alone or with a pattern, as in `bash`, \
                        `bash(cargo test *)` or `edit(src/**)`"
                .into());
        }
        let Some(rest) = rest else { return Ok(Self { tool, pattern: None }) };
        let text = rest.strip_suffix(')').ok_or("it must end with the `)` of its pattern")?.trim();
        if text.is_empty() {
            return Err(format!("its pattern is empty; `{tool}` alone covers every call"));
        }
        // A command pattern refuses a bare `)` itself, but a path may have one.
        if tool != BASH && closes_early(text) {
            return Err("it looks like several rules. Give each by itself, and write a lone `)` \
                        in a path as `\\)`"
                .into());
        }
        let host = if tool == WINDOW { HostPattern::parse(text)? } else { None };
        let (command, path) = match tool.as_str() {
            BASH => (Some(text.parse()?), None),
            EDIT | READ => (None, Some(text.parse()?)),
            _ => match (text.parse(), text.parse()) {
                (Err(_), Err(cause)) => return Err(cause),
                (command, path) => (command.ok(), path.ok()),
            },
        };
        Ok(Self { tool, pattern: Some(Pattern { text: text.to_owned(), command, path, host }) })
    }
}

/// Whether a `)` in `pattern` closes the rule's own `(`, as in `edit(a),edit(b)`.
fn closes_early(pattern: &str) -> bool {
    let mut depth = 0;
    let mut characters = pattern.chars();
    while depth >= 0 {
        match characters.next() {
            Some('\\') => {
                characters.next();
            }
            Some('(') => depth += 1,
            Some(')') => depth -= 1,
            Some(_) => {}
            None => return false,
        }
    }
    true
}

impl FromStr for Rule {
    type Err = RuleError;

    fn from_str(text: &str) -> Result<Self, RuleError> {
        Self::parse(text.trim()).map_err(|cause| RuleError { rule: one_line(text, 200), cause })
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.pattern {
            Some(pattern) => write!(f, "{}({})", self.tool, pattern.text),
            None => f.write_str(&self.tool),
        }
    }
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        self.tool == other.tool
            && self.pattern.as_ref().map(|p| &p.text) == other.pattern.as_ref().map(|p| &p.text)
    }
}

impl Eq for Rule {}
