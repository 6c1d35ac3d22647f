use std::fmt;

use posse_core::text::one_line;
use regex::Regex;

/// The tools whose rules take a pattern in Claude Code.
const TOOLS_WITH_PATTERNS: [&str; 10] =
    ["Bash", "Read", "Edit", "MultiEdit", "Write", "Grep", "Glob", "WebFetch", "Task", "Agent"];

/// Selects the names for which a hook runs.
#[derive(Clone, Debug)]
pub enum Matcher {
    /// Every name.
    All,
    /// These whole names. Case is ignored, so that posse's `bash` finds `Bash` too.
    Names(Vec<String>),
    /// The names in which this expression is found.
    Pattern(Regex),
}

impl Matcher {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.is_empty() || text == "*" {
            return Ok(Self::All);
        }
        if text.chars().all(|c| c.is_ascii_alphanumeric() || "_-|, ".contains(c)) {
            let names = text.split(['|', ',']).map(|name| name.trim().to_owned());
            return Ok(Self::Names(names.collect()));
        }
        Regex::new(text).map(Self::Pattern).map_err(|error| {
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            let advice =
                Self::mistaken_rule(text).map_or(String::new(), |text| format!("; {text}"));
            format!("the matcher `{}` cannot be read: {cause}{advice}", one_line(text, 80))
        })
    }

    /// Says what is wrong if `text` has a rule such as `Bash(git push:*)` in place of a name.
    pub(super) fn mistaken_rule(text: &str) -> Option<String> {
        let mut tools = text.split('|').filter_map(|part| Some(part.split_once('(')?.0.trim()));
        // `Bash(.*)` looks like a rule, but does match its tool.
        let is_matched = |tool| Regex::new(text).is_ok_and(|pattern| pattern.is_match(tool));
        let tool = tools.find(|tool| TOOLS_WITH_PATTERNS.contains(tool) && !is_matched(*tool))?;
        Some(format!(
            "the matcher `{}` never selects {tool}, as a matcher sees only a tool's name. Write \
             `{tool}` there, and put the rule into the hook's `if`",
            one_line(text, 80)
        ))
    }

    /// Whether the hook runs for `name`.
    pub fn matches(&self, name: &str) -> bool {
        match self {
            Self::All => true,
            Self::Names(names) => names.iter().any(|listed| listed.eq_ignore_ascii_case(name)),
            Self::Pattern(pattern) => pattern.is_match(name),
        }
    }
}

impl fmt::Display for Matcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => f.write_str("*"),
            Self::Names(names) => f.write_str(&names.join("|")),
            Self::Pattern(pattern) => write!(f, "{}", serde_json::Value::from(pattern.as_str())),
        }
    }
}

impl PartialEq for Matcher {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::All, Self::All) => true,
            (Self::Names(own), Self::Names(others)) => own == others,
            (Self::Pattern(own), Self::Pattern(other)) => own.as_str() == other.as_str(),
            _ => false,
        }
    }
}
