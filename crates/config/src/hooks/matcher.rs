use std::fmt;

use posse_core::text::one_line;
use regex::Regex;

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
            format!("the matcher `{}` cannot be read: {cause}", one_line(text, 80))
        })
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
